//! What `#[serde(...)]` attributes say.

use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Expr, ExprLit, Lit, LitStr, Meta, Result, Token};

pub fn serde_settings(attributes: &[Attribute]) -> Result<Vec<Meta>> {
    let mut settings = Vec::new();
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("serde")) {
        settings.extend(attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?);
    }
    Ok(settings)
}

pub fn text_of(settings: &[Meta], name: &str) -> Result<Option<LitStr>> {
    let Some(setting) = settings.iter().find(|setting| setting.path().is_ident(name)) else {
        return Ok(None);
    };
    match setting.require_name_value().map(|setting| &setting.value) {
        Ok(Expr::Lit(ExprLit { lit: Lit::Str(text), .. })) => Ok(Some(text.clone())),
        _ => Err(Error::new_spanned(setting, "a stored field has one name, for writing and for reading")),
    }
}
