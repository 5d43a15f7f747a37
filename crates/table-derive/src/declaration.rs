//! Reads what a struct's `#[entity(...)]` attributes declare.

use syn::meta::ParseNestedMeta;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{
    Attribute, DataStruct, DeriveInput, Error, Ident, LitStr, Path, Result, Token, Visibility, braced,
    parenthesized,
};

use crate::description::summary;
use crate::field::{Field, StoredIn, each_setting};
use crate::key_form::{KeyForm, Part, Style};
use crate::naming::Naming;

pub struct Declaration {
    pub ident: Ident,
    pub visibility: Visibility,
    pub summary: String,
    pub table: Path,
    pub name: Option<LitStr>,
    pub keys: Keys,
    pub indexes: Vec<Index>,
    pub projections: Vec<Projection>,
    pub fields: Vec<Field>,
    pub has_lowercase_keys: bool,
}

#[derive(Default)]
pub struct Keys {
    /// One form for each attribute. A local index has none.
    pub partition: Vec<KeyForm>,
    pub sort: Vec<KeyForm>,
}

pub struct Index {
    /// The name of the generated function that queries this index.
    pub query: Ident,
    pub constant: Path,
    pub keys: Keys,
    pub when: Option<Ident>,
}

pub struct Projection {
    pub attributes: Vec<Attribute>,
    pub ident: Ident,
    pub fields: Vec<Ident>,
}

impl Declaration {
    pub fn parse(input: &DeriveInput, data: &DataStruct) -> Result<Self> {
        let (mut table, mut name, mut stored, mut has_lowercase_keys) = (None, None, None, false);
        let (mut keys, mut naming) = (Keys::default(), Naming::UNCHANGED);
        let (mut indexes, mut projections) = (Vec::new(), Vec::new());
        each_setting(&input.attrs, "entity", |meta| {
            match meta.path.require_ident()?.to_string().as_str() {
                "table" => table = Some(meta.value()?.parse()?),
                "name" => name = Some(meta.value()?.parse()?),
                "partition" => KeyForm::parse_into(&meta, &mut keys.partition)?,
                "sort" => KeyForm::parse_into(&meta, &mut keys.sort)?,
                "index" => indexes.push(Index::parse(&meta)?),
                "projection" => projections.push(meta.input.parse()?),
                "rename_all" => naming = Naming::parse(&meta.value()?.parse()?)?,
                "stored" if StoredIn::parse(&meta)? == StoredIn::Attribute => stored = Some(StoredIn::Attribute),
                "stored" => return Err(meta.error(r#"only a field can say `stored = "key"`"#)),
                "lowercase_keys" => (has_lowercase_keys, stored) = (true, Some(StoredIn::Attribute)),
                _ => return Err(meta.error(
                    "expected `table`, `name`, `partition`, `sort`, `index`, `projection`, `rename_all`, `stored` or `lowercase_keys`",
                )),
            }
            Ok(())
        })?;

        let missing = |what| Error::new_spanned(&input.ident, format!("add #[entity({what})]"));
        if keys.partition.is_empty() {
            return Err(missing("partition(...)"));
        }
        let field = |field| {
            Field::parse(field, naming).map(|field| Field { stored: field.stored.or(stored), ..field })
        };
        Ok(Self {
            ident: input.ident.clone(),
            visibility: input.vis.clone(),
            summary: summary(&input.attrs),
            table: table.ok_or_else(|| missing("table = ..."))?,
            name,
            keys,
            indexes,
            projections,
            fields: data.fields.iter().map(field).collect::<Result<_>>()?,
            has_lowercase_keys,
        })
    }

    /// The field that a part holds. A method has none.
    pub fn field_of(&self, part: &Part) -> Option<&Field> {
        self.fields.iter().find(|field| part.is_field(&field.ident))
    }

    pub fn field(&self, ident: &Ident) -> Option<&Field> {
        self.fields.iter().find(|field| field.ident == *ident)
    }

    /// Whether the field is stored as an attribute. The others are read back from a key.
    pub fn has_attribute(&self, field: &Field) -> bool {
        field.stored.map_or(!self.keys.uses(&field.ident), |stored| stored == StoredIn::Attribute)
    }

    pub fn attributes(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| self.has_attribute(field))
    }

    /// The keys of an index that the entity has to write. A bare field's attribute is the key already.
    pub fn composed<'a>(&'a self, index: &'a Index) -> impl Iterator<Item = &'a KeyForm> + Clone {
        let is_attribute = |part| self.field_of(part).is_some_and(|field| self.has_attribute(field));
        index.keys.forms().filter(move |form| form.style != Style::Bare || !form.parts().all(is_attribute))
    }
}

impl Keys {
    pub fn forms(&self) -> impl Iterator<Item = &KeyForm> + Clone {
        self.partition.iter().chain(&self.sort)
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> + Clone {
        self.forms().flat_map(KeyForm::parts)
    }

    pub fn uses(&self, field: &Ident) -> bool {
        self.forms().any(|form| form.uses(field))
    }
}

impl Index {
    fn parse(meta: &ParseNestedMeta) -> Result<Self> {
        let (mut named, mut when) = (None, None);
        let mut keys = Keys::default();
        meta.parse_nested_meta(|inner| {
            let word = inner.path.require_ident()?;
            match word.to_string().as_str() {
                "when" => when = Some(inner.value()?.parse()?),
                "partition" => KeyForm::parse_into(&inner, &mut keys.partition)?,
                "sort" => KeyForm::parse_into(&inner, &mut keys.sort)?,
                _ if named.is_some() => return Err(inner.error("expected `partition`, `sort` or `when`")),
                _ => named = Some((word.clone(), inner.value()?.parse()?)),
            }
            Ok(())
        })?;
        match named {
            Some((query, constant)) if keys.forms().next().is_some() => {
                Ok(Self { query, constant, keys, when })
            }
            _ => Err(meta.error("expected index(query_name = INDEX, partition(...), sort(...))")),
        }
    }
}

/// `(#[derive(Debug)] Name { field, ... })`
impl Parse for Projection {
    fn parse(input: ParseStream) -> Result<Self> {
        let (inside, fields);
        parenthesized!(inside in input);
        let (attributes, ident) = (inside.call(Attribute::parse_outer)?, inside.parse()?);
        braced!(fields in inside);
        let fields = Punctuated::<Ident, Token![,]>::parse_terminated(&fields)?.into_iter().collect();
        Ok(Self { attributes, ident, fields })
    }
}
