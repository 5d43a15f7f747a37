//! The derives of `Entity`, `Nested` and `KeyPart`. Use them through `evenkeel-table`, which documents them.

mod checks;
mod collection;
mod conversion;
mod declaration;
mod description;
mod entity;
mod field;
mod key;
mod key_form;
mod key_part;
mod keys;
mod naming;
mod nested;
mod serde_settings;

use proc_macro::TokenStream;
use syn::{Data, DeriveInput, Error, parse_macro_input};

use crate::declaration::Declaration;

#[proc_macro_derive(Entity, attributes(entity))]
pub fn derive_entity(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    let expanded = match &input.data {
        Data::Struct(data) => Declaration::parse(&input, data)
            .and_then(|declared| checks::check(&declared).map(|()| entity::expand(&declared))),
        Data::Enum(data) => collection::expand(&input.ident, data),
        Data::Union(_) => Err(Error::new_spanned(&input, "a union cannot be an entity")),
    };
    expanded.unwrap_or_else(Error::into_compile_error).into()
}

#[proc_macro_derive(Nested, attributes(serde))]
pub fn derive_nested(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    let expanded = match &input.data {
        Data::Struct(data) => nested::expand(&input, data),
        _ => Err(Error::new_spanned(&input.ident, "only a struct is stored as a map of its fields")),
    };
    expanded.unwrap_or_else(Error::into_compile_error).into()
}

#[proc_macro_derive(KeyPart, attributes(serde))]
pub fn derive_key_part(input: TokenStream) -> TokenStream {
    key_part::expand(&parse_macro_input!(input as DeriveInput))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}
