//! `#[derive(Entity)]`. Use it through `evenkeel-table`, which documents it.

mod collection;
mod declaration;
mod entity;

use proc_macro::TokenStream;
use syn::{Data, DeriveInput, parse_macro_input};

/// Declares a struct as an entity, or an enum of entities as an item collection.
#[proc_macro_derive(Entity, attributes(entity))]
pub fn derive_entity(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    let expanded = match &input.data {
        Data::Struct(data) => {
            declaration::Declaration::parse(&input, data).map(|parsed| entity::expand(&parsed))
        }
        Data::Enum(data) => collection::expand(&input.ident, data),
        Data::Union(_) => Err(syn::Error::new_spanned(&input, "a union cannot be an entity")),
    };
    expanded.unwrap_or_else(syn::Error::into_compile_error).into()
}
