//! `KeyPart` and `FromKeyPart`, for an enum of names or a struct around one key part.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DataEnum, DataStruct, DeriveInput, Error, Fields, Result, Type};

use crate::naming::variant_name;
use crate::serde_settings::{serde_settings, text_of};

pub fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let (writing, reading) = match &input.data {
        Data::Enum(data) => of_enum(input, data)?,
        Data::Struct(DataStruct { fields: Fields::Unnamed(fields), .. }) if fields.unnamed.len() == 1 => {
            of_newtype(&fields.unnamed[0].ty)
        }
        _ => {
            return Err(Error::new_spanned(
                &input.ident,
                "expected an enum, or a struct like `OrderId(Uuid)`",
            ));
        }
    };
    let ident = &input.ident;
    Ok(quote! {
        impl ::evenkeel_table::KeyPart for #ident { #writing }
        impl ::evenkeel_table::FromKeyPart for #ident { #reading }
    })
}

/// A variant has the name that serde gives it, so that it reads the same in a key and in an attribute.
fn of_enum(input: &DeriveInput, data: &DataEnum) -> Result<(TokenStream, TokenStream)> {
    let rule = text_of(&serde_settings(&input.attrs)?, "rename_all")?;
    let (mut variants, mut names) = (Vec::new(), Vec::new());
    for variant in &data.variants {
        if !matches!(variant.fields, Fields::Unit) {
            return Err(Error::new_spanned(&variant.ident, "a variant that holds data cannot be a key part"));
        }
        let name = match text_of(&serde_settings(&variant.attrs)?, "rename")? {
            Some(name) => name.value(),
            None => variant_name(&variant.ident, rule.as_ref())?,
        };
        if names.contains(&name) {
            return Err(Error::new_spanned(
                &variant.ident,
                format!("another variant is written {name:?} too"),
            ));
        }
        variants.push(&variant.ident);
        names.push(name);
    }
    let writing = quote! {
        fn write_part(&self, out: &mut ::std::string::String) {
            out.push_str(match *self { #(Self::#variants => #names,)* });
        }

        fn kind() -> ::evenkeel_table::codec::Kind {
            ::evenkeel_table::codec::Kind::Variant(&[#(#names),*])
        }
    };
    let reading = quote! {
        fn from_part(text: &str) -> ::core::option::Option<Self> {
            match text {
                #(#names => ::core::option::Option::Some(Self::#variants),)*
                _ => ::core::option::Option::None,
            }
        }
    };
    Ok((writing, reading))
}

fn of_newtype(inner: &Type) -> (TokenStream, TokenStream) {
    let writing = quote! {
        fn write_part(&self, out: &mut ::std::string::String) {
            ::evenkeel_table::KeyPart::write_part(&self.0, out);
        }

        fn plain(&self) -> ::evenkeel_table::PlainPart<'_> {
            ::evenkeel_table::KeyPart::plain(&self.0)
        }

        fn kind() -> ::evenkeel_table::codec::Kind {
            <#inner as ::evenkeel_table::KeyPart>::kind()
        }
    };
    let reading = quote! {
        fn from_part(text: &str) -> ::core::option::Option<Self> {
            <#inner as ::evenkeel_table::FromKeyPart>::from_part(text).map(Self)
        }

        fn from_plain(text: &str) -> ::core::option::Option<Self> {
            <#inner as ::evenkeel_table::FromKeyPart>::from_plain(text).map(Self)
        }
    };
    (writing, reading)
}
