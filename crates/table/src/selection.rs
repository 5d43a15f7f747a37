//! Which attributes a read asks for.

use std::collections::{BTreeSet, HashMap};

use aws_sdk_dynamodb::types::Select;

use crate::key_attribute::primary_key;
use crate::placeholders::Placeholders;
use crate::{Error, Index, Readable, Result, Schema};

#[derive(Debug)]
pub(crate) struct Selection {
    /// `None` asks for the whole item. DynamoDB refuses a projection that names an attribute twice.
    attributes: Option<BTreeSet<&'static str>>,
    /// Whether the items come with the table's type attribute.
    pub holds_type: bool,
}

impl Selection {
    /// Refuses an index that lacks some of an `E`, which would otherwise be read with fields left empty.
    pub fn of<E: Readable>(index: Option<Index>) -> Result<Self> {
        let lacks = |attribute: &str| index.is_some_and(|index| !index.gives::<E::Schema>(attribute));
        let refusal = |problem: &str| {
            Error::Invalid(format!("index {} does not hold {problem}", index.map_or("", |index| index.name)))
        };
        let cure = "read a projection of what it does hold";
        let Some(projected) = E::projected() else {
            if index.is_some_and(|index| !index.gives_whole_items()) {
                return Err(refusal(&format!("whole items; {cure}")));
            }
            return Ok(Self { attributes: None, holds_type: true });
        };
        if let Some(lacking) = projected.iter().find(|attribute| lacks(attribute)) {
            return Err(refusal(&format!("attribute {lacking}; {cure}")));
        }
        let type_attribute = E::Schema::TYPE_ATTRIBUTE.filter(|attribute| !lacks(attribute));
        if index.is_some_and(|index| index.mixes_types::<E::Schema>()) {
            let cure = "if a query of it finds only one type, declare it with `of_one_type()`";
            return Err(refusal(&format!("the type attribute; {cure}")));
        }
        let keys = primary_key::<E::Schema>().chain(index.iter().flat_map(Index::keys)).map(|key| key.name);
        let attributes = projected.into_iter().chain(keys).chain(type_attribute).collect();
        Ok(Self { attributes: Some(attributes), holds_type: type_attribute.is_some() })
    }

    /// Also the attributes that have all of a time, where a range needs more of it than the key holds.
    pub fn with_times<S: Schema>(
        mut self,
        index: Option<Index>,
        times: impl Iterator<Item = &'static str>,
    ) -> Result<Self> {
        for attribute in times {
            if let Some(Index { name, .. }) = index.filter(|index| !index.gives::<S>(attribute)) {
                let problem = "so a range can start and end only where its key changes";
                return Err(Error::Invalid(format!(
                    "index {name} does not hold attribute {attribute}, {problem}"
                )));
            }
            if let Some(attributes) = &mut self.attributes {
                attributes.insert(attribute);
            }
        }
        Ok(self)
    }

    /// Without it, an index that holds less than was declared would give entities with fields missing.
    pub fn select(&self, index: Option<Index>) -> Option<Select> {
        (index.is_some() && self.attributes.is_none()).then_some(Select::AllAttributes)
    }

    pub fn render(&self, placeholders: &mut Placeholders) -> Option<String> {
        let names = self.attributes.as_ref()?.iter().map(|name| placeholders.name(name));
        Some(Vec::from_iter(names).join(", "))
    }

    /// The expression and its names, for a request that has no other expression.
    pub fn alone(&self) -> (Option<String>, Option<HashMap<String, String>>) {
        let mut placeholders = Placeholders::default();
        (self.render(&mut placeholders), placeholders.finish().0)
    }
}
