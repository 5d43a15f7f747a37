//! A model's table as a CloudFormation template.

use serde_json::json;

use super::definition::{IndexDefinition, KeySchema};
use crate::{Error, Model, Result, Schema};

impl<S: Schema> Model<S> {
    /// A template in YAML whose one resource is the table. It is billed on demand, has point-in-time recovery, and
    /// outlives its stack.
    pub fn cloud_formation(&self, logical_id: &str) -> Result<String> {
        if logical_id.is_empty() || !logical_id.chars().all(|letter| letter.is_ascii_alphanumeric()) {
            return Err(Error::Invalid(format!(
                "a logical id is letters and digits, and {logical_id:?} is not"
            )));
        }
        let table = self.definition()?;
        let mut properties = vec![
            "BillingMode: PAY_PER_REQUEST".to_owned(),
            "PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}".into(),
            "AttributeDefinitions:".into(),
        ];
        // A JSON string is a YAML string too, and keeps a name such as `on` or `a: b` as text.
        for (name, attribute_type) in table.key_attributes() {
            properties
                .push(format!("  - {{AttributeName: {}, AttributeType: \"{attribute_type}\"}}", json!(name)));
        }
        properties.extend(key_schema(&table.primary));
        for (heading, is_local) in [("GlobalSecondaryIndexes:", false), ("LocalSecondaryIndexes:", true)] {
            let mut indexes = table.indexes.iter().filter(|(_, index)| index.is_local == is_local).peekable();
            properties.extend(indexes.peek().map(|_| heading.into()));
            for (name, index) in indexes {
                properties.push(format!("  - IndexName: {}", json!(name)));
                properties.extend(
                    key_schema(&index.keys).chain([projection(index)]).map(|line| format!("    {line}")),
                );
            }
        }
        if let Some(attribute) = &table.expiry {
            properties.push(format!(
                "TimeToLiveSpecification: {{AttributeName: {}, Enabled: true}}",
                json!(attribute)
            ));
        }
        Ok(format!(
            "Resources:
  {logical_id}:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      {}
",
            properties.join("\n      ")
        ))
    }
}

fn key_schema(keys: &KeySchema) -> impl Iterator<Item = String> {
    let elements = keys.elements();
    let elements =
        elements.map(|(key, role)| format!("  - {{AttributeName: {}, KeyType: {role}}}", json!(key.name)));
    ["KeySchema:".into()].into_iter().chain(elements)
}

fn projection(index: &IndexDefinition) -> String {
    let included = index.non_key_attributes().map(|names| format!(", NonKeyAttributes: {}", json!(names)));
    format!("Projection: {{ProjectionType: {}{}}}", index.projection(), included.unwrap_or_default())
}
