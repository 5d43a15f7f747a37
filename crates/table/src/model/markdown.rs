//! A model as a page for people.

use super::definition::{Definition, KeyDefinition, KeySchema};
use crate::declaration::{Declaration, Field, Keys, Role};
use crate::declared_key::DeclaredKey;
use crate::{Model, Result, Schema};

impl<S: Schema> Model<S> {
    /// A Markdown page of the table's keys, its access patterns, and each entity's attributes.
    pub fn markdown(&self, title: &str) -> Result<String> {
        let definition = self.definition()?;
        let patterns =
            self.entities.iter().flat_map(|entity| entity.keys().map(|keys| access_pattern(entity, keys)));
        let mut blocks = vec![format!("# {title}"), "## Keys".into(), keys(&definition)];
        blocks.push(match S::TYPE_ATTRIBUTE {
            Some(attribute) => format!("The attribute {} says which entity an item is.", code(attribute)),
            None => "The shape of its primary key says which entity an item is.".into(),
        });
        blocks
            .extend(definition.expiry.map(|attribute| format!("TTL deletes items by {}.", code(&attribute))));
        blocks.push("## Access patterns".into());
        blocks.push(table(["Query", "Reads", "Partition key", "Sort key", "Only while"], patterns));
        for entity in &self.entities {
            blocks.extend([format!("## {}", entity.name), entity.summary.into()]);
            blocks.extend(S::TYPE_ATTRIBUTE.map(|_| format!("Its type is {}.", code(entity.type_name))));
            if !entity.fields.is_empty() {
                blocks.push(table(["Attribute", "Type", "Notes"], entity.fields.iter().map(attribute)));
            }
        }
        blocks.retain(|block| !block.is_empty());
        Ok(blocks.join("\n\n") + "\n")
    }
}

fn keys(definition: &Definition) -> String {
    let list =
        |keys: &[KeyDefinition]| joined(keys, |key| format!("{} ({})", code(&key.name), key.attribute_type));
    let row = |name, keys: &KeySchema, holds| [name, list(&keys.partition), list(&keys.sort), holds];
    let indexes = definition.indexes.iter().map(|(name, index)| {
        let holds = match (&index.included, index.non_key_attributes()) {
            (None, _) => "All attributes".into(),
            (_, None) => "Keys".into(),
            (_, Some(included)) => format!("Keys, {}", joined(&included, |name| code(name))),
        };
        row(
            format!("{} index {}", if index.is_local { "Local" } else { "Global" }, code(name)),
            &index.keys,
            holds,
        )
    });
    let primary = row("Table".into(), &definition.primary, "All attributes".into());
    table(["", "Partition key", "Sort key", "Holds"], [primary].into_iter().chain(indexes))
}

fn access_pattern(entity: &Declaration, keys: &Keys) -> [String; 5] {
    let patterns = |keys: &[DeclaredKey]| joined(keys, |key| code(&key.1.to_string()));
    let set = keys.needs.iter().map(|field| format!("{} is set", code(field)));
    let conditions = Vec::from_iter(set.chain(keys.when.map(|method| code(&format!("{method}()")))));
    [
        code(&format!("{}::{}", entity.name, keys.query)),
        keys.index.map_or("Table".into(), |index| code(index.name)),
        patterns(keys.partition),
        patterns(keys.sort),
        conditions.join(" and "),
    ]
}

fn attribute(field: &Field) -> [String; 3] {
    let role = match field.role {
        Role::Plain => None,
        Role::Version => Some("Optimistic lock"),
        Role::Expiry { hides: true } => Some("Expiry, which hides the item at once"),
        Role::Expiry { hides: false } => Some("Expiry, after which the item shows until TTL deletes it"),
    };
    let notes = Vec::from_iter(field.is_optional.then_some("Optional").into_iter().chain(role));
    [code(field.attribute), (field.attribute_type)().unwrap_or_default().into(), notes.join(". ")]
}

fn joined<T>(values: &[T], text: impl Fn(&T) -> String) -> String {
    Vec::from_iter(values.iter().map(text)).join(", ")
}

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    // A bar ends a cell also inside code.
    let line = |cells: [String; N]| format!("| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    let top = [line(header.map(String::from)), format!("|{}", "---|".repeat(N))];
    Vec::from_iter(top.into_iter().chain(rows.map(line))).join("\n")
}

/// The fence is longer than any run of backticks in the text.
fn code(text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    let (fence, padding) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{padding}{text}{padding}{fence}")
}
