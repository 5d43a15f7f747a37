//! What DynamoDB knows of a table: its keys, its indexes and its TTL attribute.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::declaration::{Declaration, Field, Keys, Role};
use crate::declared_key::DeclaredKey;
use crate::key_attribute::is_primary_key;
use crate::{Error, Index, KeyType, Model, Result, Schema};

#[derive(Debug, PartialEq)]
pub(super) struct Definition {
    pub primary: KeySchema,
    pub indexes: BTreeMap<String, IndexDefinition>,
    pub expiry: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct IndexDefinition {
    pub keys: KeySchema,
    pub is_local: bool,
    /// What it holds besides keys. `None` if it holds all attributes.
    pub included: Option<BTreeSet<String>>,
}

#[derive(Debug, PartialEq)]
pub(super) struct KeySchema {
    pub partition: Vec<KeyDefinition>,
    pub sort: Vec<KeyDefinition>,
}

#[derive(Debug, PartialEq)]
pub(super) struct KeyDefinition {
    pub name: String,
    /// `S`, `N` or `B`.
    pub attribute_type: String,
}

impl<S: Schema> Model<S> {
    /// Fails if the entities disagree about their table.
    pub(super) fn definition(&self) -> Result<Definition> {
        let (mut indexes, mut expiry, mut types) = (Claims::default(), Claims::default(), Claims::default());
        for entity in &self.entities {
            for (index, keys) in entity.indexes.iter().filter_map(|keys| Some((keys.index?, keys))) {
                let definition = IndexDefinition::of::<S>(index, keys);
                indexes.add(index.name, definition, entity, || {
                    format!("declare index {} differently", index.name)
                })?;
            }
            for field in entity.fields.iter().filter(|field| matches!(field.role, Role::Expiry { .. })) {
                let problem = || "expire by different attributes, and a table has one for TTL".into();
                expiry.add("", field.attribute.to_owned(), entity, problem)?;
            }
            if S::TYPE_ATTRIBUTE.is_some() {
                let problem = || format!("both have the type {:?}", entity.type_name);
                types.add(entity.type_name, (entity.type_id)(), entity, problem)?;
            }
        }
        self.agree_on_key_types()?;
        let expiry = expiry.into_values().remove("");
        expiry.iter().try_for_each(|attribute| self.expire_only_as_declared(attribute))?;
        Ok(Definition {
            primary: KeySchema::of(&self.entities[0].primary),
            indexes: indexes.into_values(),
            expiry,
        })
    }

    /// TTL goes by the attribute's name, whichever entity has it.
    fn expire_only_as_declared(&self, attribute: &str) -> Result<()> {
        let is_taken_for_one = |field: &Field| {
            let is_expiry = matches!(field.role, Role::Expiry { .. });
            field.attribute == attribute && !is_expiry && (field.attribute_type)() == Some("N")
        };
        match self.entities.iter().find(|entity| entity.fields.iter().any(is_taken_for_one)) {
            Some(Declaration { name, .. }) => Err(Error::Invalid(format!(
                "TTL would delete each {name} by {attribute}, which is another entity's expiry; rename one of the two"
            ))),
            None => Ok(()),
        }
    }

    /// DynamoDB refuses an item that has an index's key attribute with another type.
    fn agree_on_key_types(&self) -> Result<()> {
        let mut types = Claims::default();
        let problem = |name| move || format!("give the key attribute {name} different types");
        for entity in &self.entities {
            for DeclaredKey(key, _) in entity.keys().flat_map(Keys::all) {
                types.add(key.name, abbreviation(key.key_type), entity, problem(key.name))?;
            }
        }
        for entity in &self.entities {
            for field in entity.fields {
                if let Some(own) = (field.attribute_type)().filter(|_| types.0.contains_key(field.attribute))
                {
                    types.add(field.attribute, own, entity, problem(field.attribute))?;
                }
            }
        }
        Ok(())
    }
}

/// For each name, a value that all entities must agree on, and the first entity that gave it.
struct Claims<T>(BTreeMap<&'static str, (T, &'static str)>);

impl<T> Default for Claims<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: PartialEq> Claims<T> {
    fn add(
        &mut self,
        name: &'static str,
        value: T,
        entity: &Declaration,
        problem: impl Fn() -> String,
    ) -> Result<()> {
        match self.0.get(name) {
            Some((earlier, first)) if *earlier != value => {
                let who = if *first == entity.name { "two declarations in" } else { &format!("{first} and") };
                return Err(Error::Invalid(format!("{who} {} {}", entity.name, problem())));
            }
            Some(_) => {}
            None => drop(self.0.insert(name, (value, entity.name))),
        }
        Ok(())
    }

    fn into_values(self) -> BTreeMap<String, T> {
        self.0.into_iter().map(|(name, (value, _))| (name.into(), value)).collect()
    }
}

impl Definition {
    /// The type of each attribute that is in a key.
    pub fn key_attributes(&self) -> BTreeMap<&str, &str> {
        let schemas = [&self.primary].into_iter().chain(self.indexes.values().map(|index| &index.keys));
        schemas.flat_map(KeySchema::elements).map(|(key, _)| (&*key.name, &*key.attribute_type)).collect()
    }
}

impl IndexDefinition {
    fn of<S: Schema>(index: Index, keys: &Keys) -> Self {
        let is_key = |name: &str| is_primary_key::<S>(name) || index.keys().any(|key| key.name == name);
        let others =
            |names: &[&str]| names.iter().filter(|name| !is_key(name)).map(ToString::to_string).collect();
        Self { keys: KeySchema::of(keys), is_local: index.is_local(), included: index.included.map(others) }
    }

    /// Its `ProjectionType`.
    pub fn projection(&self) -> &'static str {
        match &self.included {
            None => "ALL",
            Some(included) if included.is_empty() => "KEYS_ONLY",
            Some(_) => "INCLUDE",
        }
    }

    /// Its `NonKeyAttributes`, which DynamoDB refuses when empty.
    pub fn non_key_attributes(&self) -> Option<Vec<String>> {
        Some(Vec::from_iter(self.included.clone()?)).filter(|included| !included.is_empty())
    }
}

impl KeySchema {
    fn of(keys: &Keys) -> Self {
        let define = |DeclaredKey(key, _): &DeclaredKey| KeyDefinition {
            name: key.name.into(),
            attribute_type: abbreviation(key.key_type).into(),
        };
        Self {
            partition: keys.partition.iter().map(define).collect(),
            sort: keys.sort.iter().map(define).collect(),
        }
    }

    /// Each attribute, with `HASH` or `RANGE`.
    pub fn elements(&self) -> impl Iterator<Item = (&KeyDefinition, &'static str)> {
        let partition = self.partition.iter().map(|key| (key, "HASH"));
        partition.chain(self.sort.iter().map(|key| (key, "RANGE")))
    }
}

impl fmt::Display for KeySchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |keys: &[KeyDefinition]| {
            Vec::from_iter(keys.iter().map(|key| format!("{} ({})", key.name, key.attribute_type))).join(", ")
        };
        match self.sort.is_empty() {
            true => write!(f, "the partition key {} and no sort key", list(&self.partition)),
            false => {
                write!(f, "the partition key {} and the sort key {}", list(&self.partition), list(&self.sort))
            }
        }
    }
}

fn abbreviation(key_type: KeyType) -> &'static str {
    match key_type {
        KeyType::String => "S",
        KeyType::Number => "N",
        KeyType::Binary => "B",
    }
}
