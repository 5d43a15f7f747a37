//! The code that a struct's declaration expands to.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use crate::declaration::Declaration;
use crate::field::{Field, Role};
use crate::key_form::Spelling;
use crate::keys::{self, distinct_fields};
use crate::naming::constant_name;
use crate::{conversion, description};

pub fn expand(entity: &Declaration) -> TokenStream {
    let Declaration { ident, table, .. } = entity;
    let name = entity.name.as_ref().map_or(ident.to_string(), |name| name.value());
    let needs_no_name = entity.name.is_none().then(|| {
        quote_spanned! {ident.span()=>
            const _: () = assert!(
                <#table as ::evenkeel_table::Schema>::TYPE_ATTRIBUTE.is_none(),
                "the table has a type attribute, so add #[entity(name = \"...\")]",
            );
        }
    });
    let (key_items, key_assertions) = (keys::items(entity), keys::assertions(entity));
    let key_fields = distinct_fields(entity, entity.keys.parts()).into_iter().map(|field| &field.ident);
    let constants = entity.attributes().map(|field| attribute_constant(entity, field));
    let declaration = description::constant(entity, &name);
    let (to_item, from_item) = (conversion::to_item(entity), conversion::from_item(entity));
    let has_shape = conversion::has_shape(entity);
    let projections = entity.projections.iter().map(|projection| conversion::projection(entity, projection));

    let with_role = |role| entity.fields.iter().find(|field| field.role == role);
    let hiding = with_role(Role::Expiry { hides: true });
    let hidden_from = hiding.map_or(quote!(None), expiry_of);
    let shown_expiries =
        entity.fields.iter().filter(|field| field.role == Role::Expiry { hides: false }).map(expiry_of);
    let versioned = with_role(Role::Version).map(|Field { ident: field, name, is_defaulted, .. }| {
        quote! {
            impl ::evenkeel_table::Versioned for #ident {
                const VERSION_ATTRIBUTE: &'static str = #name;
                const MAY_LACK_VERSION: bool = #is_defaulted;
                fn version(&self) -> u64 { self.#field }
                fn set_version(&mut self, version: u64) { self.#field = version; }
            }
        }
    });

    quote! {
        #needs_no_name
        #key_assertions

        #[allow(dead_code)]
        impl #ident {
            #(#constants)*
            #key_items
            #has_shape
        }

        impl ::evenkeel_table::Entity for #ident {
            const TYPE: &'static str = #name;
            #declaration
        }

        impl ::evenkeel_table::Stored for #ident {
            type Table = #table;

            fn declarations(visit: &mut dyn FnMut(&'static ::evenkeel_table::codec::Declaration)) {
                visit(<Self as ::evenkeel_table::Entity>::DECLARATION);
            }

            fn primary_key(&self) -> ::evenkeel_table::Key<Self> {
                Self::key(#(&self.#key_fields),*)
            }

            fn hidden_from(&self) -> ::core::option::Option<::evenkeel_table::Expiry> {
                #(let _ = #shown_expiries;)*
                #hidden_from
            }

            #to_item
            #from_item
        }

        #versioned
        #(#projections)*
    }
}

/// It compiles only for an `Expiry`, which alone is stored in the form that DynamoDB's TTL reads.
fn expiry_of(Field { ident, ty, .. }: &Field) -> TokenStream {
    quote!(::evenkeel_table::codec::expiry::<#ty>(self.#ident))
}

fn attribute_constant(entity: &Declaration, field: &Field) -> TokenStream {
    let (name, visibility, ty) = (&field.name, &entity.visibility, field.value_type());
    let (constant, spelling) = (constant_name(&field.ident), Spelling::tokens(field.spelling.as_ref()));
    // An update cannot see the other parts of an index key, so it may not change any of them.
    // What a method reads is unknown here, so an entity that uses one is only ever put whole.
    let feeds_index = entity.indexes.iter().any(|index| {
        entity.composed(index).any(|form| form.uses(&field.ident))
            || index.when.is_some()
            || index.keys.parts().any(|part| part.is_method)
    });
    let is_read_only = feeds_index || entity.keys.uses(&field.ident) || field.role == Role::Version;
    let access = if is_read_only { quote!(ReadOnly) } else { quote!(Updatable) };
    let doc = format!("The `{name}` attribute, for conditions, filters and updates.");
    quote! {
        #[doc = #doc]
        #visibility const #constant: ::evenkeel_table::Attribute<#ty, ::evenkeel_table::#access> =
            ::evenkeel_table::codec::spelled(#name, #spelling);
    }
}
