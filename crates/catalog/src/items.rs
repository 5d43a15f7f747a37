//! The item types. A new one is a struct, a variant of [`Item`], and a line in `TYPES`.

use evenkeel_table::{Entity, Error, Id, Index, Query, Result, Schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

#[derive(Debug)]
pub struct CatalogTable;

impl Schema for CatalogTable {
    const SORT_KEY: Option<&'static str> = None;
}

const BY_TYPE: Index = Index::new("by_type", "type_pk", "type_sk");

#[derive(Clone, Debug, PartialEq, Entity, Serialize, Deserialize, ToSchema)]
#[entity(table = CatalogTable, name = "book", partition(id), index(all = BY_TYPE, partition("book"), sort(id)))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Book {
    #[schema(value_type = String, read_only)]
    pub id: Id,
    pub title: Title,
    #[schema(maximum = 4_294_967_295_u32, format = Int64)]
    pub total_pages: u32,
}

#[derive(Clone, Debug, PartialEq, Entity, Serialize, Deserialize, ToSchema)]
#[entity(table = CatalogTable, name = "video", partition(id), index(all = BY_TYPE, partition("video"), sort(id)))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Video {
    #[schema(value_type = String, read_only)]
    pub id: Id,
    pub title: Title,
    #[schema(maximum = 4_294_967_295_u32, format = Int64)]
    pub total_seconds: u32,
}

#[derive(Clone, Debug, PartialEq, Entity, Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
#[schema(as = CatalogItem)]
#[non_exhaustive]
pub enum Item {
    Book(Book),
    Video(Video),
}

pub(crate) static TYPES: &[Type] = &[
    Type { name: Book::TYPE, all: || Book::all().collection(), parse: |json| fields(json).map(Item::Book) },
    Type {
        name: Video::TYPE,
        all: || Video::all().collection(),
        parse: |json| fields(json).map(Item::Video),
    },
];

pub(crate) struct Type {
    name: &'static str,
    pub all: fn() -> Query<Item>,
    parse: fn(Value) -> Result<Item>,
}

impl Type {
    pub fn named(name: &str) -> Result<&'static Self> {
        let names = || TYPES.iter().map(|known| known.name).collect::<Vec<_>>().join(", ");
        let found = TYPES.iter().find(|known| known.name == name);
        found.ok_or_else(|| Error::Invalid(format!("type: must be one of {}", names())))
    }
}

impl Item {
    /// Reads a client's JSON. A field of another type is refused, and so is an `id` that is not `id`.
    pub fn parse(id: &Id, mut json: Map<String, Value>) -> Result<Self> {
        let known = Type::named(json.remove("type").as_ref().and_then(Value::as_str).unwrap_or_default())?;
        match json.insert("id".into(), id.as_str().into()) {
            Some(given) if given != id.as_str() => {
                Err(Error::Invalid("id: differs from the id in the path".into()))
            }
            _ => (known.parse)(json.into()),
        }
    }
}

fn fields<T: DeserializeOwned>(json: Value) -> Result<T> {
    serde_path_to_error::deserialize(json).map_err(|error| Error::Invalid(error.to_string()))
}

/// 1 to 500 characters, which keeps a full page under 4 MB.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(min_length = 1, max_length = 500)]
pub struct Title(String);

impl Title {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Title {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if (1..=500).contains(&text.chars().count()) {
            Ok(Self(text))
        } else {
            Err("must be 1 to 500 characters")
        }
    }
}
