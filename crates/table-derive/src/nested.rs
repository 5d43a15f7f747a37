//! A struct that serde stores as a map, whose fields conditions and updates can reach.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DataStruct, DeriveInput, Error, Result};

use crate::field::inside_option;
use crate::naming::{Naming, constant_name};
use crate::serde_settings::{serde_settings, text_of};

/// With one of these, a field is not stored under its name as its type would be.
const NOT_A_MEMBER: [&str; 5] = ["flatten", "skip", "skip_serializing", "with", "serialize_with"];

pub fn expand(input: &DeriveInput, data: &DataStruct) -> Result<TokenStream> {
    let naming = text_of(&serde_settings(&input.attrs)?, "rename_all")?.map(|rule| Naming::parse(&rule));
    let naming = naming.transpose()?.unwrap_or(Naming::UNCHANGED);
    let mut constants = Vec::new();
    for field in &data.fields {
        let ident = field.ident.as_ref().ok_or_else(|| Error::new_spanned(field, "name this field"))?;
        let settings = serde_settings(&field.attrs)?;
        if settings.iter().any(|setting| NOT_A_MEMBER.iter().any(|word| setting.path().is_ident(word))) {
            continue;
        }
        if inside_option(&field.ty).is_some() && text_of(&settings, "skip_serializing_if")?.is_none() {
            let cure = r#"add `#[serde(skip_serializing_if = "Option::is_none")]`"#;
            let problem = format!("updates would take a stored null for a value; {cure}");
            return Err(Error::new_spanned(ident, problem));
        }
        let name = text_of(&settings, "rename")?.map_or_else(|| naming.apply(ident), |name| name.value());
        let (visibility, constant, ty) =
            (&input.vis, constant_name(ident), inside_option(&field.ty).unwrap_or(&field.ty));
        let doc = format!("The `{name}` member, for conditions, filters and updates.");
        constants.push(quote! {
            #[doc = #doc]
            #visibility const #constant: ::evenkeel_table::Member<Self, #ty> = ::evenkeel_table::codec::member(#name);
        });
    }
    let (ident, (generics, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        #[allow(dead_code)]
        impl #generics #ident #arguments #bounds { #(#constants)* }
    })
}
