//! The code that a struct's declaration expands to.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, Type};

use crate::declaration::{Declaration, Field, Index, Keys, Part, Role};

pub fn expand(entity: &Declaration) -> TokenStream {
    let Declaration { ident, table, name, keys, .. } = entity;
    let has_sort_key = !keys.sort.is_empty();
    let key_fields = distinct_fields(keys.parts());
    let constants = attributes(entity).map(|field| attribute_constant(entity, field));
    let key_function = key_function(entity);
    let query = query_function(entity, &format_ident!("query"), keys, &quote!(None));
    let index_queries = entity.indexes.iter().map(|index| {
        let constant = &index.constant;
        query_function(entity, &index.query, &index.keys, &quote!(Some(#constant)))
    });
    let (to_item, from_item) = (to_item(entity), from_item(entity));

    let with_role = |role| entity.fields.iter().find(|field| field.role == role);
    let (hiding_attribute, hidden_from) = match with_role(Role::Expiry { hides: true }) {
        Some(field) => {
            let (name, ident) = (attribute_name(field), &field.ident);
            (quote!(Some(#name)), quote!(self.#ident.into()))
        }
        None => (quote!(None), quote!(None)),
    };
    let expiry_fields = entity.fields.iter().filter(|field| matches!(field.role, Role::Expiry { .. }));
    let expiry_fields = expiry_fields.map(|field| &field.ident);
    let versioned = with_role(Role::Version).map(|field| {
        let (name, field) = (attribute_name(field), &field.ident);
        quote! {
            impl ::evenkeel_table::Versioned for #ident {
                const VERSION_ATTRIBUTE: &'static str = #name;
                fn version(&self) -> u64 { self.#field }
                fn set_version(&mut self, version: u64) { self.#field = version; }
            }
        }
    });

    quote! {
        const _: () = assert!(
            <#table as ::evenkeel_table::Schema>::SORT_KEY.is_some() == #has_sort_key,
            "an entity declares sort(...) exactly when its table has a sort key",
        );

        #[allow(dead_code)]
        impl #ident {
            #(#constants)*
            #key_function
            #query
            #(#index_queries)*
        }

        impl ::evenkeel_table::Entity for #ident {
            const TYPE: &'static str = #name;
            const HIDING_ATTRIBUTE: ::core::option::Option<&'static str> = #hiding_attribute;
        }

        impl ::evenkeel_table::Stored for #ident {
            type Table = #table;

            fn accepts(type_name: &str) -> bool {
                type_name == #name
            }

            fn primary_key(&self) -> ::evenkeel_table::Key<Self> {
                Self::key(#(&self.#key_fields),*)
            }

            fn hidden_from(&self) -> ::core::option::Option<::evenkeel_table::Expiry> {
                // Only an `Expiry` is stored in the form that DynamoDB's TTL reads.
                #(let _: ::core::option::Option<::evenkeel_table::Expiry> = self.#expiry_fields.into();)*
                #hidden_from
            }

            #to_item
            #from_item
        }

        #versioned
    }
}

/// The fields stored as attributes. The rest are read back from the primary key.
fn attributes(entity: &Declaration) -> impl Iterator<Item = &Field> {
    entity.fields.iter().filter(|field| !entity.keys.uses(&field.ident))
}

fn attribute_name(field: &Field) -> String {
    field.ident.unraw().to_string()
}

fn distinct_fields<'a>(parts: impl Iterator<Item = &'a Part>) -> Vec<&'a Ident> {
    let mut fields = Vec::new();
    for ident in parts.filter_map(Part::field) {
        if !fields.contains(&ident) {
            fields.push(ident);
        }
    }
    fields
}

fn attribute_constant(entity: &Declaration, field: &Field) -> TokenStream {
    let (name, visibility) = (attribute_name(field), &entity.visibility);
    let constant = format_ident!("{}", name.to_uppercase());
    let ty = field.optional().unwrap_or(&field.ty);
    // An update cannot see the other parts of an index key, so it may not change any of them.
    // What a method reads is unknown here, so an entity that uses one is only ever put whole.
    let feeds_index = entity.indexes.iter().any(|index| {
        index.keys.uses(&field.ident)
            || index.when.is_some()
            || index.keys.parts().any(|part| matches!(part, Part::Method(_)))
    });
    let access =
        if feeds_index || field.role == Role::Version { quote!(ReadOnly) } else { quote!(Updatable) };
    let doc = format!("The `{name}` attribute, for conditions and updates.");
    quote! {
        #[doc = #doc]
        #visibility const #constant: ::evenkeel_table::Attribute<#ty, ::evenkeel_table::#access> =
            ::evenkeel_table::Attribute::named(#name);
    }
}

/// A function's parameters for these key parts, and the statements that borrow them.
fn parameters<'a>(
    entity: &Declaration,
    parts: impl Iterator<Item = &'a Part> + Clone,
) -> (TokenStream, TokenStream) {
    let (mut signature, mut borrows) = (TokenStream::new(), TokenStream::new());
    for field in distinct_fields(parts.clone()).into_iter().filter_map(|ident| entity.field(ident)) {
        let (ident, ty) = (&field.ident, field.optional().unwrap_or(&field.ty));
        if matches!(ty, Type::Path(path) if path.path.is_ident("String")) {
            signature.extend(quote!(#ident: &str,));
        } else {
            signature.extend(quote!(#ident: impl ::core::borrow::Borrow<#ty>,));
            borrows.extend(quote!(let #ident: &#ty = ::core::borrow::Borrow::borrow(&#ident);));
        }
    }
    for part in parts {
        if let Part::Method(ident) = part {
            signature.extend(quote!(#ident: impl ::evenkeel_table::KeyPart,));
        }
    }
    (signature, borrows)
}

/// Joins key parts that are in scope as local variables.
fn joined<'a>(parts: impl IntoIterator<Item = &'a Part>) -> TokenStream {
    let parts = parts.into_iter().map(|part| match part {
        Part::Literal(text) => quote!(&#text),
        Part::Field(ident) | Part::Method(ident) => quote!(&#ident),
    });
    quote!(::evenkeel_table::codec::join(&[#(#parts),*]))
}

fn key_function(entity: &Declaration) -> TokenStream {
    let Declaration { visibility, keys, .. } = entity;
    let (signature, borrows) = parameters(entity, keys.partition.iter().chain(&keys.sort));
    let (partition, sort) = (joined(&keys.partition), joined(&keys.sort));
    let sort = if keys.sort.is_empty() { quote!(None) } else { quote!(Some(#sort)) };
    quote! {
        /// The primary key of one such entity.
        #visibility fn key(#signature) -> ::evenkeel_table::Key<Self> {
            #borrows
            ::evenkeel_table::codec::key(#partition, #sort)
        }
    }
}

fn query_function(entity: &Declaration, name: &Ident, keys: &Keys, index: &TokenStream) -> TokenStream {
    let visibility = &entity.visibility;
    let (signature, borrows) = parameters(entity, keys.partition.iter());
    let partition = joined(&keys.partition);
    let prefix = keys.sort.iter().map_while(|part| match part {
        Part::Literal(text) => Some(text),
        _ => None,
    });
    quote! {
        /// The entities of this type under one partition key.
        #visibility fn #name(#signature) -> ::evenkeel_table::Query<Self> {
            #borrows
            ::evenkeel_table::codec::query(#index, #partition)#(.within(&#prefix))*
        }
    }
}

fn to_item(entity: &Declaration) -> TokenStream {
    let writes = attributes(entity).map(|field| {
        let (name, ident) = (attribute_name(field), &field.ident);
        quote!(::evenkeel_table::codec::write(&mut __item, #name, &self.#ident)?;)
    });
    let indexes = entity.indexes.iter().map(|index| index_keys(entity, index));
    quote! {
        fn to_item(&self) -> ::evenkeel_table::Result<::evenkeel_table::Item> {
            let mut __item = ::evenkeel_table::codec::start(self)?;
            #(#writes)*
            #(#indexes)*
            Ok(__item)
        }
    }
}

fn index_keys(entity: &Declaration, index: &Index) -> TokenStream {
    let constant = &index.constant;
    let member = index.when.iter().map(|when| quote!(if !self.#when() { break 'index; }));
    let fields = distinct_fields(index.keys.parts()).into_iter().map(|ident| {
        match entity.field(ident).and_then(Field::optional) {
            Some(_) => quote!(let Some(#ident) = &self.#ident else { break 'index };),
            None => quote!(let #ident = &self.#ident;),
        }
    });
    let methods = index.keys.parts().filter_map(|part| match part {
        Part::Method(ident) => Some(quote!(let #ident = self.#ident();)),
        _ => None,
    });
    let (partition, sort) = (joined(&index.keys.partition), joined(&index.keys.sort));
    quote! {
        #[allow(unused_labels)]
        'index: {
            #(#member)*
            #(#fields)*
            #(#methods)*
            ::evenkeel_table::codec::write_index(&mut __item, #constant, #partition, #sort)?;
        }
    }
}

fn from_item(entity: &Declaration) -> TokenStream {
    let parse = |parts: &[Part], attribute: TokenStream| {
        let steps = parts.iter().map(|part| match part.field().and_then(|ident| entity.field(ident)) {
            Some(Field { ident, ty, .. }) => quote!(let #ident: #ty = __parts.parse()?;),
            None => quote!(__parts.skip();),
        });
        (!parts.is_empty()).then(|| {
            quote! {
                let mut __parts = ::evenkeel_table::codec::Parts::#attribute::<Self>(&__item)?;
                #(#steps)*
            }
        })
    };
    let partition = parse(&entity.keys.partition, quote!(of_partition));
    let sort = parse(&entity.keys.sort, quote!(of_sort));
    let reads = attributes(entity).map(|field| {
        let (name, ident) = (attribute_name(field), &field.ident);
        let read = if field.role == Role::Defaulted { quote!(read_or_default) } else { quote!(read) };
        quote!(let #ident = ::evenkeel_table::codec::#read::<Self, _>(&mut __item, #name)?;)
    });
    let fields = entity.fields.iter().map(|field| &field.ident);
    quote! {
        #[allow(unused_mut, unused_variables)]
        fn from_item(
            mut __item: ::evenkeel_table::Item,
        ) -> ::evenkeel_table::Result<::core::option::Option<Self>> {
            if !::evenkeel_table::codec::holds::<Self>(&__item) {
                return Ok(None);
            }
            #partition
            #sort
            #(#reads)*
            Ok(Some(Self { #(#fields),* }))
        }
    }
}
