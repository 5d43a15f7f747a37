//! The code that turns an entity into its item, and an item into an entity or a projection.

use proc_macro2::TokenStream;
use quote::quote;

use crate::declaration::{Declaration, Index, Projection};
use crate::field::{Field, Role};
use crate::key::Key;
use crate::key_form::{KeyForm, Spelling, Style};
use crate::keys::distinct_fields;

pub fn to_item(entity: &Declaration) -> TokenStream {
    let writes = entity.attributes().map(|Field { ident, name, spelling, .. }| {
        let (spelling, field) = (Spelling::tokens(spelling.as_ref()), quote!(&self.#ident));
        let write = if entity.keys.uses(ident) { quote!(write_whole) } else { quote!(write) };
        quote!(::evenkeel_table::codec::#write(&mut __item, #name, #spelling, #field)?;)
    });
    let indexes = entity.indexes.iter().map(|index| index_keys(entity, index));
    quote! {
        fn to_item(&self) -> ::evenkeel_table::Result<::evenkeel_table::Item> {
            let mut __item = ::evenkeel_table::codec::start(self)?;
            #(#writes)*
            #(#indexes)*
            ::evenkeel_table::codec::add_checksum::<Self>(&mut __item);
            Ok(__item)
        }
    }
}

pub fn from_item(entity: &Declaration) -> TokenStream {
    let has_template = entity.keys.forms().any(|form| form.style != Style::List);
    let remember =
        has_template.then(|| quote!(let __key = ::evenkeel_table::codec::stored_key::<Self>(&__item)?;));
    let check = has_template.then(|| quote!(::evenkeel_table::codec::check_key(&__entity, &__key)?;));
    let read = read_fields(entity, &Vec::from_iter(&entity.fields));
    quote! {
        #[allow(unused_mut)]
        fn from_item(mut __item: ::evenkeel_table::Item) -> ::evenkeel_table::Result<::core::option::Option<Self>> {
            // First, because the damage may be in the type.
            ::evenkeel_table::codec::verify::<Self::Table>(&__item)?;
            if !<Self as ::evenkeel_table::Stored>::recognises(&__item) {
                return ::evenkeel_table::codec::pass_over::<Self, _>(&__item, None);
            }
            #remember
            let __entity = #read;
            #check
            Ok(Some(__entity))
        }
    }
}

/// The function that tells this entity's items from others by their primary keys alone.
pub fn has_shape(entity: &Declaration) -> TokenStream {
    let fits = Key::of(entity, None).map(|key| {
        let checks = (0..key.form.parts().count()).map(|position| match key.field_read_from(position) {
            Some(Field { ty, .. }) => quote!(::evenkeel_table::codec::DeclaredKey::may_hold::<#ty>),
            None => quote!(::evenkeel_table::codec::DeclaredKey::any),
        });
        let constant = key.constant();
        quote!(#constant.has_shape(item, &[#(#checks),*]))
    });
    quote! {
        fn __has_shape(item: &::evenkeel_table::Item) -> bool {
            #(#fits)&&*
        }
    }
}

pub fn projection(entity: &Declaration, projection: &Projection) -> TokenStream {
    let (Declaration { ident: source, visibility, table, .. }, Projection { attributes, ident, .. }) =
        (entity, projection);
    let fields = Vec::from_iter(projection.fields.iter().filter_map(|ident| entity.field(ident)));
    let declared = fields.iter().map(|Field { ident, visibility, ty, .. }| {
        let doc = format!("As in `{source}`.");
        quote!(#[doc = #doc] #visibility #ident: #ty)
    });
    let hiding = entity.fields.iter().filter(|field| field.role == Role::Expiry { hides: true });
    let names = fields.iter().copied().chain(hiding).map(|field @ Field { name, .. }| {
        let constant = Key::source_of(entity, field).map(|(key, _)| key.constant());
        constant.map_or(quote!(#name), |constant| quote!(#constant.name()))
    });
    let names = quote!([#(#names),*]);
    let (doc, read) = (format!("Some of the fields of `{source}`."), read_fields(entity, &fields));
    quote! {
        #[doc = #doc]
        #(#attributes)*
        #visibility struct #ident { #(#declared),* }

        impl ::evenkeel_table::Projection<#source> for #ident {}

        impl ::evenkeel_table::Readable for #ident {
            type Schema = #table;

            fn projected() -> ::core::option::Option<::std::vec::Vec<&'static str>> {
                Some(#names.into())
            }

            #[allow(unused_mut)]
            fn read(
                mut __item: ::evenkeel_table::Item,
                __holds_type: bool,
                __clock: &::evenkeel_table::Clock,
            ) -> ::evenkeel_table::Result<::core::option::Option<Self>> {
                let __entity = <#source as ::evenkeel_table::Entity>::DECLARATION;
                if !::evenkeel_table::codec::holds::<#table>(__entity, &__item, __holds_type) {
                    return ::evenkeel_table::codec::pass_over::<#source, _>(&__item, Some(&#names));
                }
                if ::evenkeel_table::codec::is_hidden(__entity, &__item, __clock)? {
                    return Ok(None);
                }
                Ok(Some(#read))
            }
        }
    }
}

/// An expression that makes a `Self` of these fields. Keys come first, as reading an attribute takes it out of the item.
fn read_fields(entity: &Declaration, fields: &[&Field]) -> TokenStream {
    let (source, mut from_keys, mut from_attributes) = (&entity.ident, Vec::new(), Vec::new());
    for field @ Field { ident, name, .. } in fields {
        let ty = field.value_type();
        if let Some((key, position)) = Key::source_of(entity, field) {
            let (constant, read) =
                (key.constant(), if field.is_optional() { quote!(read) } else { quote!(require) });
            from_keys.push(quote!(#ident: #constant.#read::<#source, #ty>(&__item, #position)?));
        } else {
            let (ty, spelling) = (&field.ty, Spelling::tokens(field.spelling.as_ref()));
            let read = if field.is_defaulted { quote!(read_or_default) } else { quote!(read) };
            from_attributes.push(quote!(#ident: ::evenkeel_table::codec::#read::<#source, #ty>(&mut __item, #name, #spelling)?));
        }
    }
    quote!(Self { #(#from_keys,)* #(#from_attributes,)* })
}

fn index_keys(entity: &Declaration, index: &Index) -> TokenStream {
    let parts = || entity.composed(index).flat_map(KeyForm::parts);
    let member = index.when.iter().map(|when| quote!(if !self.#when() { break 'index; }));
    let borrow = |field @ Field { ident, .. }: &Field| match field.is_optional() {
        true => quote!(let Some(#ident) = &self.#ident else { break 'index };),
        false => quote!(let #ident = &self.#ident;),
    };
    let fields = distinct_fields(entity, parts()).into_iter().map(borrow);
    let methods = parts().filter(|part| part.is_method).map(|method| quote!(let #method = self.#method();));
    let writes = Key::composed(entity, index).map(|key| {
        let (constant, values) = (key.constant(), key.values());
        quote!(#constant.write(&mut __item, #values)?;)
    });
    quote! {
        #[allow(unused_labels)]
        'index: {
            #(#member)*
            #(#fields)*
            #(#methods)*
            #(#writes)*
        }
    }
}
