//! Reads and checks what a struct's `#[entity(...)]` attributes declare.

use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{
    Attribute, DataStruct, DeriveInput, Error, GenericArgument, Ident, LitStr, Path, PathArguments, Result,
    Token, Type, Visibility, parenthesized, token,
};

pub struct Declaration {
    pub ident: Ident,
    pub visibility: Visibility,
    pub table: Path,
    pub name: LitStr,
    pub keys: Keys,
    pub indexes: Vec<Index>,
    pub fields: Vec<Field>,
}

#[derive(Default)]
pub struct Keys {
    pub partition: Vec<Part>,
    pub sort: Vec<Part>,
}

pub struct Index {
    /// The name of the generated function that queries this index.
    pub query: Ident,
    pub constant: Path,
    pub keys: Keys,
    pub when: Option<Ident>,
}

pub enum Part {
    Literal(LitStr),
    Field(Ident),
    Method(Ident),
}

pub struct Field {
    pub ident: Ident,
    pub ty: Type,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    Defaulted,
    Version,
    Expiry { hides: bool },
}

impl Declaration {
    pub fn parse(input: &DeriveInput, data: &DataStruct) -> Result<Self> {
        let (mut table, mut name) = (None, None);
        let mut keys = Keys::default();
        let mut indexes = Vec::new();
        each_setting(&input.attrs, |meta| {
            if meta.path.is_ident("table") {
                table = Some(meta.value()?.parse()?);
            } else if meta.path.is_ident("name") {
                name = Some(meta.value()?.parse()?);
            } else if meta.path.is_ident("index") {
                indexes.push(Index::parse(&meta)?);
            } else if !keys.parse(&meta)? {
                return Err(meta.error("expected `table`, `name`, `partition`, `sort` or `index`"));
            }
            Ok(())
        })?;

        let missing = |what| Error::new_spanned(&input.ident, format!("add #[entity({what})]"));
        if keys.partition.is_empty() {
            return Err(missing("partition(...)"));
        }
        let declaration = Self {
            ident: input.ident.clone(),
            visibility: input.vis.clone(),
            table: table.ok_or_else(|| missing("table = ..."))?,
            name: name.ok_or_else(|| missing("name = \"...\""))?,
            keys,
            indexes,
            fields: data.fields.iter().map(Field::parse).collect::<Result<_>>()?,
        };
        declaration.check()?;
        Ok(declaration)
    }

    pub fn field(&self, ident: &Ident) -> Option<&Field> {
        self.fields.iter().find(|field| field.ident == *ident)
    }

    fn check(&self) -> Result<()> {
        let index_parts = self.indexes.iter().flat_map(|index| index.keys.parts());
        for ident in self.keys.parts().chain(index_parts).filter_map(Part::field) {
            if self.field(ident).is_none() {
                return Err(Error::new_spanned(ident, "the struct has no such field"));
            }
        }
        for part in self.keys.parts() {
            match part {
                Part::Method(ident) => {
                    return Err(Error::new_spanned(ident, "only an index key can call a method"));
                }
                Part::Field(ident) if self.field(ident).and_then(Field::optional).is_some() => {
                    return Err(Error::new_spanned(ident, "only an index key can be optional"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Keys {
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.partition.iter().chain(&self.sort)
    }

    pub fn uses(&self, field: &Ident) -> bool {
        self.parts().any(|part| part.field() == Some(field))
    }

    /// Takes `partition(...)` or `sort(...)`, and says whether the setting was one of them.
    fn parse(&mut self, meta: &ParseNestedMeta) -> Result<bool> {
        let parts = if meta.path.is_ident("partition") {
            &mut self.partition
        } else if meta.path.is_ident("sort") {
            &mut self.sort
        } else {
            return Ok(false);
        };
        let list;
        parenthesized!(list in meta.input);
        parts.extend(Punctuated::<Part, Token![,]>::parse_terminated(&list)?);
        Ok(true)
    }
}

impl Index {
    fn parse(meta: &ParseNestedMeta) -> Result<Self> {
        let (mut named, mut when) = (None, None);
        let mut keys = Keys::default();
        meta.parse_nested_meta(|inner| {
            if inner.path.is_ident("when") {
                when = Some(inner.value()?.parse()?);
            } else if !keys.parse(&inner)? {
                named = Some((inner.path.require_ident()?.clone(), inner.value()?.parse()?));
            }
            Ok(())
        })?;
        match named {
            Some((query, constant)) if !keys.partition.is_empty() && !keys.sort.is_empty() => {
                Ok(Self { query, constant, keys, when })
            }
            _ => Err(meta.error("expected index(query_name = INDEX, partition(...), sort(...))")),
        }
    }
}

impl Part {
    pub fn field(&self) -> Option<&Ident> {
        match self {
            Self::Field(ident) => Some(ident),
            _ => None,
        }
    }
}

impl Parse for Part {
    fn parse(input: ParseStream) -> Result<Self> {
        if input.peek(LitStr) {
            return input.parse().map(Self::Literal);
        }
        let ident = input.parse()?;
        if !input.peek(token::Paren) {
            return Ok(Self::Field(ident));
        }
        let _arguments;
        parenthesized!(_arguments in input);
        Ok(Self::Method(ident))
    }
}

impl Field {
    fn parse(field: &syn::Field) -> Result<Self> {
        let ident = field.ident.clone().ok_or_else(|| Error::new_spanned(field, "name this field"))?;
        let mut role = Role::Plain;
        each_setting(&field.attrs, |meta| {
            role = match meta.path.require_ident()?.to_string().as_str() {
                "default" => Role::Defaulted,
                "version" => Role::Version,
                "expiry" => {
                    let choice: LitStr = meta.value()?.parse()?;
                    match choice.value().as_str() {
                        "hide" => Role::Expiry { hides: true },
                        "show" => Role::Expiry { hides: false },
                        _ => return Err(Error::new_spanned(choice, r#"expected "hide" or "show""#)),
                    }
                }
                _ => return Err(meta.error("expected `default`, `version` or `expiry`")),
            };
            Ok(())
        })?;
        Ok(Self { ident, ty: field.ty.clone(), role })
    }

    /// The `T` of a field of type `Option<T>`.
    pub fn optional(&self) -> Option<&Type> {
        let Type::Path(path) = &self.ty else { return None };
        let last = path.path.segments.last().filter(|last| last.ident == "Option")?;
        let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
        match arguments.args.first()? {
            GenericArgument::Type(inner) => Some(inner),
            _ => None,
        }
    }
}

fn each_setting(
    attributes: &[Attribute],
    mut visit: impl FnMut(ParseNestedMeta) -> Result<()>,
) -> Result<()> {
    attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("entity"))
        .try_for_each(|attribute| attribute.parse_nested_meta(&mut visit))
}
