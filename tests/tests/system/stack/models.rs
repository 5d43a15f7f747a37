//! The template's tables are those that evenkeel's own entities declare.

use std::collections::BTreeSet;
use std::path::Path;

use evenkeel_shard::ShardTable;
use evenkeel_table::{Model, Schema};
use evenkeel_tests::World;
use serde_json::Value;
use serde_yaml_ng::Value as Yaml;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn shard_model() -> Model<ShardTable> {
    evenkeel_iot::tables::shard().and(evenkeel_dating::tables::shard())
}

/// What a model decides of a table, with the lists sorted whose order means nothing.
fn definition(template: &str, logical_id: &str) -> Vec<Value> {
    let template: Yaml = serde_yaml_ng::from_str(template).unwrap();
    let property = |name: &str| {
        let mut value = serde_json::to_value(&template["Resources"][logical_id]["Properties"][name]).unwrap();
        value.sort_all_objects();
        if let Some(list) = value.as_array_mut().filter(|_| name != "KeySchema") {
            list.sort_by_key(Value::to_string);
        }
        value
    };
    let indexes = ["GlobalSecondaryIndexes", "LocalSecondaryIndexes"];
    ["KeySchema", "AttributeDefinitions", "TimeToLiveSpecification"]
        .into_iter()
        .chain(indexes)
        .map(property)
        .collect()
}

/// Returns the model's entities.
fn hold_to_template<S: Schema>(logical_id: &str, model: Model<S>) -> Vec<String> {
    let template = std::fs::read_to_string(Path::new(ROOT).join("template.yaml")).unwrap();
    let declared = model.cloud_formation(logical_id).unwrap();
    assert_eq!(definition(&template, logical_id), definition(&declared, logical_id), "{declared}");
    model.entities().map(|entity| format!("{entity} in {logical_id}")).collect()
}

/// Each struct under this folder that names a table.
fn declared_in(folder: &Path, found: &mut BTreeSet<String>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            declared_in(&path, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            for rest in std::fs::read_to_string(&path).unwrap().split("\n#[entity(table = ").skip(1) {
                let (table, rest) = rest.split_once(',').unwrap();
                let entity = rest.split_once("struct ").unwrap().1.split_once(' ').unwrap().0;
                found.insert(format!("{entity} in {table}"));
            }
        }
    }
}

#[test]
fn the_template_has_the_keys_indexes_and_ttl_of_every_entity() {
    let listed = [
        hold_to_template("LikeTable", evenkeel_dating::tables::likes()),
        hold_to_template("MatchTable", evenkeel_dating::tables::matches()),
        hold_to_template("DataTable", evenkeel_iot::tables::data()),
        hold_to_template("ShardTable", shard_model()),
        hold_to_template("CatalogTable", Model::of::<evenkeel_catalog::Item>()),
    ];
    let mut declared = BTreeSet::new();
    for folder in Path::new(ROOT).join("crates").read_dir().unwrap() {
        declared_in(&folder.unwrap().path().join("src"), &mut declared);
    }
    assert_eq!(BTreeSet::from_iter(listed.concat()), declared);
}

/// Whatever the stack has stored is an entity, reads, and would be written back the same. Returns how many items.
pub async fn check_every_item(world: &World) -> usize {
    async fn check<S: Schema>(world: &World, logical_id: &str, model: Model<S>) -> usize {
        let report = model.check(&world.table(logical_id)).sample(usize::MAX).rate(u32::MAX).await.unwrap();
        // A local stack does TTL's work itself, and leaves it off.
        assert!(report.findings.iter().all(|it| it.message.starts_with("TTL is off")), "{report}");
        report.sampled
    }
    check(world, "LikeTable", evenkeel_dating::tables::likes()).await
        + check(world, "MatchTable", evenkeel_dating::tables::matches()).await
        + check(world, "DataTable", evenkeel_iot::tables::data()).await
        + check(world, "ShardTable", shard_model()).await
}
