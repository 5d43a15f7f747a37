//! An enum whose variants each hold one entity of the same table.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DataEnum, Error, Fields, Ident, Result};

pub fn expand(name: &Ident, data: &DataEnum) -> Result<TokenStream> {
    let mut variants = Vec::new();
    let mut types = Vec::new();
    for variant in &data.variants {
        match &variant.fields {
            Fields::Unnamed(fields) if fields.unnamed.len() == 1 => {
                variants.push(&variant.ident);
                types.push(&fields.unnamed[0].ty);
            }
            _ => return Err(Error::new_spanned(variant, "a variant must hold exactly one entity")),
        }
    }
    let first = types.first().ok_or_else(|| Error::new_spanned(name, "the enum has no variants"))?;

    Ok(quote! {
        impl ::evenkeel_table::Stored for #name {
            type Table = <#first as ::evenkeel_table::Stored>::Table;

            fn declarations(visit: &mut dyn FnMut(&'static ::evenkeel_table::codec::Declaration)) {
                #(<#types as ::evenkeel_table::Stored>::declarations(visit);)*
            }

            fn primary_key(&self) -> ::evenkeel_table::Key<Self> {
                match self {
                    #(Self::#variants(entity) => ::evenkeel_table::Stored::primary_key(entity).cast(),)*
                }
            }

            fn hidden_from(&self) -> ::core::option::Option<::evenkeel_table::Expiry> {
                match self {
                    #(Self::#variants(entity) => ::evenkeel_table::Stored::hidden_from(entity),)*
                }
            }

            fn to_item(&self) -> ::evenkeel_table::Result<::evenkeel_table::Item> {
                match self {
                    #(Self::#variants(entity) => ::evenkeel_table::Stored::to_item(entity),)*
                }
            }

            fn from_item(
                item: ::evenkeel_table::Item,
            ) -> ::evenkeel_table::Result<::core::option::Option<Self>> {
                #(if <#types as ::evenkeel_table::Stored>::recognises(&item) {
                    return Ok(<#types as ::evenkeel_table::Stored>::from_item(item)?.map(Self::#variants));
                })*
                ::evenkeel_table::codec::verify::<Self::Table>(&item)?;
                ::evenkeel_table::codec::pass_over::<Self, _>(&item, None)
            }
        }
    })
}
