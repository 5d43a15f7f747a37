//! One field of an entity, and what its `#[entity(...)]` attributes say.

use syn::meta::ParseNestedMeta;
use syn::{Attribute, Error, GenericArgument, Ident, LitStr, PathArguments, Result, Type, Visibility};

use crate::key_form::Spelling;
use crate::naming::Naming;

pub struct Field {
    pub ident: Ident,
    pub visibility: Visibility,
    pub ty: Type,
    /// The name of its attribute, if it has one.
    pub name: String,
    pub role: Role,
    pub is_defaulted: bool,
    pub spelling: Option<Spelling>,
    pub stored: Option<StoredIn>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    Version,
    Expiry { hides: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub enum StoredIn {
    Attribute,
    Key,
}

impl StoredIn {
    pub fn parse(meta: &ParseNestedMeta) -> Result<Self> {
        either(meta, ("attribute", Self::Attribute), ("key", Self::Key))
    }
}

impl Field {
    pub fn parse(field: &syn::Field, naming: Naming) -> Result<Self> {
        let ident = field.ident.clone().ok_or_else(|| Error::new_spanned(field, "name this field"))?;
        let mut parsed = Self {
            name: naming.apply(&ident),
            ident,
            visibility: field.vis.clone(),
            ty: field.ty.clone(),
            role: Role::Plain,
            is_defaulted: false,
            spelling: None,
            stored: None,
        };
        each_setting(&field.attrs, "entity", |meta| {
            match meta.path.require_ident()?.to_string().as_str() {
                "default" => parsed.is_defaulted = true,
                "version" => parsed.role = Role::Version,
                "expiry" => {
                    parsed.role = Role::Expiry { hides: either(&meta, ("hide", true), ("show", false))? }
                }
                "rename" => parsed.name = meta.value()?.parse::<LitStr>()?.value(),
                "stored" => parsed.stored = Some(StoredIn::parse(&meta)?),
                "spelling" => {
                    let text: LitStr = meta.value()?.parse()?;
                    let expected =
                        r#"expected a time format like "%FT%T", "epoch_seconds" or "epoch_millis""#;
                    parsed.spelling =
                        Some(Spelling::of_time(&text.value()).ok_or(Error::new(text.span(), expected))?);
                }
                _ => {
                    return Err(meta
                        .error("expected `default`, `version`, `expiry`, `rename`, `spelling` or `stored`"));
                }
            }
            Ok(())
        })?;
        Ok(parsed)
    }

    pub fn is_optional(&self) -> bool {
        inside_option(&self.ty).is_some()
    }

    /// Its type, without the `Option` if it has one.
    pub fn value_type(&self) -> &Type {
        inside_option(&self.ty).unwrap_or(&self.ty)
    }

    pub fn holds(&self, type_name: &str) -> bool {
        matches!(self.value_type(), Type::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == type_name))
    }
}

/// The `T` of an `Option<T>`.
pub fn inside_option(ty: &Type) -> Option<&Type> {
    argument_of("Option", ty)
}

pub fn argument_of<'a>(generic: &str, ty: &'a Type) -> Option<&'a Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == generic)?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    match arguments.args.first()? {
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    }
}

pub fn each_setting(
    attributes: &[Attribute],
    name: &str,
    mut visit: impl FnMut(ParseNestedMeta) -> Result<()>,
) -> Result<()> {
    let mut named = attributes.iter().filter(|attribute| attribute.path().is_ident(name));
    named.try_for_each(|attribute| attribute.parse_nested_meta(&mut visit))
}

fn either<T>(meta: &ParseNestedMeta, first: (&str, T), second: (&str, T)) -> Result<T> {
    let choice: LitStr = meta.value()?.parse()?;
    let expected = Error::new(choice.span(), format!("expected {:?} or {:?}", first.0, second.0));
    let chosen = [first, second].into_iter().find(|(word, _)| *word == choice.value());
    chosen.map(|(_, value)| value).ok_or(expected)
}
