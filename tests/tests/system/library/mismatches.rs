//! A declaration or a value that does not fit the table gets an error that names the cause.

use evenkeel_table::{
    Ambient, Database, Entity, Error, Index, PageRequest, Result, Schema, Stored, Transaction,
};
use evenkeel_tests::{Design, Fault, ForeignTable, World};
use jiff::Timestamp;
use serde_json::json;

use crate::library::existing_tables::{assert_invalid, at};

struct Plant;
impl Schema for Plant {}

async fn plant() -> (World, ForeignTable<Plant>) {
    let world = World::new().await;
    let plant = Design::keyed(&["pk", "sk"]).index("by-owner", &["owner"]).create(&world.stack).await;
    (world, plant)
}

#[derive(Debug, Entity)]
#[entity(table = Plant, name = "tick", partition = "ticks", sort = "t#{at}")]
struct Tick {
    #[entity(stored = "attribute", spelling = "%FT%T")]
    at: Timestamp,
}

#[derive(Debug, Entity)]
#[entity(table = Plant, name = "listed", partition("listed"), sort(at))]
struct ListedTick {
    #[entity(stored = "attribute", spelling = "epoch_seconds")]
    at: Timestamp,
}

#[derive(Debug, Entity)]
#[entity(table = Plant, name = "daily", partition = "daily", sort = "{at:%F}")]
struct DailyTick {
    #[entity(stored = "attribute")]
    at: Timestamp,
}

#[derive(Debug, PartialEq, Entity)]
#[entity(table = Plant, name = "split", partition = "day#{at:%F}", sort = "{at:%T}")]
struct SplitTick {
    #[entity(stored = "attribute")]
    at: Timestamp,
}

#[tokio::test]
async fn two_times_never_share_a_primary_key() -> Result<()> {
    let (_world, plant) = plant().await;
    let (whole, finer) = (at("2020-06-21T10:00:00"), at("2020-06-21T10:00:00.9"));
    assert_invalid(plant.put(&Tick { at: finer }).await, "round it");
    assert_invalid(plant.put_all(&[Tick { at: whole }, Tick { at: finer }]).await, "round it");
    assert_invalid(plant.put(&ListedTick { at: finer }).await, "round it");
    assert_invalid(plant.put(&DailyTick { at: whole }).await, "round it");
    assert_invalid(plant.put(&SplitTick { at: finer }).await, "round it");
    assert_eq!(plant.raw().await.len(), 0);

    plant.put(&Tick { at: whole }).await?;
    assert_invalid(plant.get(Tick::key(finer)).await, "round it");
    assert_invalid(plant.delete(Tick::key(finer)).await, "round it");
    plant.put(&SplitTick { at: whole }).await?;
    assert_eq!(plant.all(SplitTick::query(finer)).await?, [SplitTick { at: whole }]);

    plant.put_plain(json!({"pk": "daily", "sk": "2020-06-21", "type": "daily", "at": finer})).await;
    assert_eq!(plant.all(DailyTick::query()).await?[0].at, finer);
    Ok(())
}

const BY_OWNER: Index = Index::unsorted("by-owner", "owner");
const MISNAMED: Index = Index::unsorted("by-onwer", "owner");

#[derive(Debug, Entity)]
#[entity(table = Plant, name = "pump", partition = "site#{site}", sort = "pump#{id}")]
#[entity(index(by_owner = BY_OWNER, partition = owner), index(misnamed = MISNAMED, partition = owner))]
#[entity(projection(#[derive(Debug)] Owner { owner }))]
struct Pump {
    site: String,
    id: String,
    owner: String,
}

#[derive(Debug, Entity)]
#[entity(table = Plant, name = "link", partition = from, sort = to)]
struct Link {
    from: String,
    to: String,
    weight: u32,
}

#[derive(Debug, Entity)]
enum Equipment {
    Tick(Tick),
    Pump(Pump),
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(outcome: Result<T>, causes: &[&str]) {
    let text = outcome.unwrap_err().to_string();
    assert!(causes.iter().all(|cause| text.contains(cause)), "{text}");
}

#[tokio::test]
async fn an_entity_s_item_that_lacks_its_type_is_an_error_and_not_passed_over() -> Result<()> {
    let (_world, plant) = plant().await;
    plant.put_plain(json!({"pk": "site#a", "sk": "pump#1", "owner": "ann"})).await;
    let cause = &["pump#1", "TYPE_ATTRIBUTE"];
    assert_says(plant.get(Pump::key("a", "1")).await, cause);
    assert_says(plant.get_all([Pump::key("a", "1")]).await, cause);
    assert_says(plant.all(Pump::query("a")).await, cause);
    assert_says(plant.all(Pump::by_owner("ann").project::<Owner>()).await, cause);
    assert_says(plant.all(Pump::query("a").collection::<Equipment>()).await, cause);
    assert_says(plant.scan::<Pump>(&PageRequest::first(10)).await, cause);

    // Any item has a link's keys, so only one with its attributes is taken for a link.
    assert!(plant.all(Link::query("site#a")).await?.is_empty());
    assert_eq!(plant.count(Link::query("site#a")).await?, 0);
    plant.put_plain(json!({"pk": "a", "sk": "b", "weight": 1})).await;
    assert_says(plant.count(Link::query("a")).await, &["TYPE_ATTRIBUTE"]);
    assert_says(plant.all(Link::query("a")).await, &["TYPE_ATTRIBUTE"]);

    // As a failed transaction may give, from another of its tables.
    assert!(Pump::from_item(serde_dynamo::to_item(json!({"PK": "site#a"})).unwrap())?.is_none());

    plant.put_plain(json!({"pk": "site#b", "sk": "pump#1", "owner": "bob", "type": "Pump"})).await;
    assert_says(plant.all(Pump::query("b")).await, &[r#""Pump""#, r#""pump""#]);
    plant.put_plain(json!({"pk": "site#c", "sk": "pump#1", "type": "valve"})).await;
    plant.put_plain(json!({"pk": "site#c", "sk": "note"})).await;
    plant.put_plain(json!({"pk": "site#c", "sk": "pump#2", "type": "pump", "owner": "cy"})).await;
    assert_eq!(plant.all(Pump::query("c").collection::<Equipment>()).await?.len(), 1);
    assert_eq!(plant.all(Pump::query("c").project::<Owner>()).await?[0].owner, "cy");
    Ok(())
}

#[tokio::test]
async fn a_refusal_says_which_table_and_why() {
    let (world, plant) = plant().await;
    let pump = |owner: &str| Pump { site: "a".into(), id: "1".into(), owner: owner.into() };
    let config = world.stack.dynamodb().config();
    let missing = Database::new(config.clone(), Ambient::system()).table::<Plant>("no-such-table");
    let cause = &["no-such-table", "not found"];
    assert_says(missing.get(Pump::key("a", "1")).await, cause);
    assert_says(missing.put_all(&[pump("ann")]).await, cause);
    assert_says(Transaction::new().with("pump", missing.put(&pump("ann"))).await, cause);

    assert_says(plant.all(Pump::misnamed("ann")).await, &[&plant.name, "by-onwer"]);
    assert_says(plant.put(&pump("")).await, &["owner", "empty"]);
    assert_says(Transaction::new().with("pump", plant.put(&pump(""))).await, &["owner", "empty"]);

    world.tap.inject(|_| Some(Fault::TimedOut));
    assert_says(plant.once().get(Pump::key("a", "1")).await, &["unavailable", "injected"]);
}

#[tokio::test]
async fn a_write_that_meets_another_region_s_is_sent_again() -> Result<()> {
    let (world, plant) = plant().await;
    let pump = Pump { site: "a".into(), id: "1".into(), owner: "ann".into() };
    let mut calls = 0..;
    world.tap.inject(move |_| (calls.next() < Some(3)).then_some(Fault::ReplicatedConflict));
    assert!(matches!(plant.once().put(&pump).await, Err(Error::Contended)));
    plant.put(&pump).await?;
    assert_eq!(plant.raw().await.len(), 1);
    Ok(())
}
