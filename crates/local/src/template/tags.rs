//! Turns a template's YAML into plain JSON. It works out conditions, `!If`, and `!Ref` to a known name.
//! Any other tag, such as `!GetAtt`, is read as the value that follows it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use serde_yaml_ng::Value as Yaml;

pub(super) struct Scope<'a> {
    conditions: &'a Yaml,
    /// What `!Ref` gives for each parameter, table and bucket.
    names: &'a BTreeMap<String, String>,
}

impl<'a> Scope<'a> {
    /// The template without the resources whose condition is false.
    pub fn resolve_template(template: &'a Yaml, names: &'a BTreeMap<String, String>) -> Result<Value> {
        let scope = Self { conditions: &template["Conditions"], names };
        let mut resolved = scope.resolve(template)?;
        let resources = resolved["Resources"].as_object_mut().context("the template has no resources")?;
        for (id, resource) in std::mem::take(resources) {
            if resource["Condition"].as_str().map_or(Ok(true), |name| scope.holds(name))? {
                resources.insert(id, resource);
            }
        }
        Ok(resolved)
    }

    fn holds(&self, condition: &str) -> Result<bool> {
        let outcome = self.resolve(&self.conditions[condition])?.as_bool();
        outcome.with_context(|| format!("the condition {condition} cannot be worked out locally"))
    }

    fn resolve(&self, yaml: &Yaml) -> Result<Value> {
        Ok(match yaml {
            Yaml::Tagged(tagged) => self.apply(&tagged.tag.to_string(), self.resolve(&tagged.value)?)?,
            Yaml::Sequence(items) => {
                let items: Vec<_> = items.iter().map(|item| self.resolve(item)).collect::<Result<_>>()?;
                items.into_iter().filter(|item| !item.is_null()).collect()
            }
            Yaml::Mapping(map) => map
                .iter()
                .map(|(key, value)| Ok((key.as_str().unwrap_or_default(), self.resolve(value)?)))
                .collect::<Result<_>>()?,
            scalar => serde_json::to_value(scalar)?,
        })
    }

    /// `AWS::NoValue` stays as text until an `!If` picks it. It then becomes null, which a list leaves out.
    fn apply(&self, tag: &str, argument: Value) -> Result<Value> {
        let list = argument.as_array().map(Vec::as_slice);
        Ok(match (tag, argument.as_str(), list) {
            ("!Ref", Some(id), _) => self.names.get(id).map_or(id, String::as_str).into(),
            ("!Condition", Some(name), _) => self.holds(name)?.into(),
            ("!Equals", _, Some([left, right])) => (left == right).into(),
            ("!Not", _, Some([Value::Bool(holds)])) => (!holds).into(),
            ("!And", _, Some(parts)) => parts.iter().all(|part| *part == true).into(),
            ("!Or", _, Some(parts)) => parts.contains(&true.into()).into(),
            ("!If", _, Some([Value::String(name), yes, no])) => {
                match if self.holds(name)? { yes } else { no } {
                    picked if picked == "AWS::NoValue" => Value::Null,
                    picked => picked.clone(),
                }
            }
            ("!Condition" | "!Equals" | "!Not" | "!And" | "!If", ..) => {
                bail!("{tag} {argument} cannot be worked out locally")
            }
            _ => argument,
        })
    }
}
