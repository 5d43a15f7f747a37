//! Writes to items that other programs write too.

use std::collections::BTreeMap;

use evenkeel_table::{Entity, Index, Nested, Result, Schema, Set, Transaction};
use evenkeel_tests::{Design, ForeignTable, World};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::library::existing_tables::assert_invalid;

struct Crm;
impl Schema for Crm {}

const BY_EMAIL: Index = Index::unsorted("by-email", "email_pk");

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Crm, name = "member", partition = "m#{id}", sort = "profile")]
#[entity(index(by_email = BY_EMAIL, partition = "e#{email}"))]
struct Member {
    id: String,
    email: Option<String>,
    address: Address,
    #[entity(default)]
    visits: BTreeMap<String, u32>,
    #[entity(default)]
    notes: Vec<String>,
    tags: Set<String>,
    #[entity(version, default)]
    version: u64,
}

#[derive(Clone, Debug, PartialEq, Nested, Serialize, Deserialize)]
struct Address {
    city: String,
}

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Crm, name = "counter", partition = "counter", sort = name)]
struct Counter {
    name: String,
    count: u32,
}

/// Ann as another program stored her, with attributes of its own and no version.
fn ann() -> Value {
    json!({
        "pk": "m#ann", "sk": "profile", "type": "member", "email": "ann@example.com",
        "email_pk": "e#ann@example.com", "address": {"city": "Oslo", "floor": 3}, "visits": {}, "loyalty": "gold",
    })
}

async fn crm() -> (World, ForeignTable<Crm>) {
    let world = World::new().await;
    let crm = Design::keyed(&["pk", "sk"]).index("by-email", &["email_pk"]).create(&world.stack).await;
    crm.put_plain(ann()).await;
    (world, crm)
}

#[tokio::test]
async fn save_keeps_what_another_program_wrote_even_after_the_read() -> Result<()> {
    let (_world, crm) = crm().await;
    let mut member = crm.all(Member::by_email("ann@example.com")).await?.remove(0);
    let mut stale = member.clone();
    let mut theirs = ann();
    theirs["added"] = 1.into();
    crm.put_plain(theirs).await;

    member.email = None;
    Transaction::new().with("member", crm.save(&mut member)).await?;
    crm.save(&mut member).await?;
    let expected = json!({
        "pk": "m#ann", "sk": "profile", "type": "member", "address": {"city": "Oslo"}, "visits": {}, "notes": [],
        "version": 2, "loyalty": "gold", "added": 1,
    });
    assert_eq!(crm.plain().await, [expected]);
    assert!(crm.save(&mut stale).await.unwrap_err().is_condition_failed());

    crm.put(&member).await?;
    assert_eq!(crm.plain().await[0]["loyalty"], Value::Null, "only a put replaces the item");
    Ok(())
}

#[tokio::test]
async fn modify_keeps_what_it_does_not_know_inside_a_map_too() -> Result<()> {
    let (_world, crm) = crm().await;
    let moved = |member: Option<Member>| {
        Some(Member {
            address: Address { city: "Lima".into() },
            email: Some("a@example.org".into()),
            ..member?
        })
    };
    let member = crm.modify(Member::key("ann"), moved).await?.unwrap();
    let stored = &crm.plain().await[0];
    assert_eq!(
        (&stored["address"], &stored["loyalty"]),
        (&json!({"city": "Lima", "floor": 3}), &json!("gold"))
    );
    assert_eq!(crm.all(Member::by_email("a@example.org")).await?, [member]);
    let renamed = |member: Option<Member>| Some(Member { id: "bob".into(), ..member? });
    assert_invalid(crm.modify(Member::key("ann"), renamed).await, "keep its primary key");
    Ok(())
}

#[tokio::test]
async fn patches_without_a_version_lose_no_update() -> Result<()> {
    let (_world, crm) = crm().await;
    crm.put_plain(json!({"pk": "counter", "sk": "hits", "type": "counter", "count": 0, "unit": "page"}))
        .await;
    let count_up = |counter: Option<Counter>| counter.map(|it| Counter { count: it.count + 1, ..it });
    futures::future::try_join_all((0..6).map(|_| crm.patch(Counter::key("hits"), count_up))).await?;
    let stored = &crm.plain().await[0];
    assert_eq!((&stored["count"], &stored["unit"]), (&json!(6), &json!("page")));
    Ok(())
}

#[tokio::test]
async fn updates_reach_into_maps_lists_and_sets() -> Result<()> {
    let (_world, crm) = crm().await;
    let member = crm
        .update(Member::key("ann"))
        .set(Member::ADDRESS.field(Address::CITY), String::from("Lima"))
        .add(Member::VISITS.key("example.com[0]"), 2)
        .append(Member::NOTES, ["called".into(), "paid".into()])
        .insert(Member::TAGS, ["new".into(), "vip".into()])
        .when(Member::ADDRESS.field(Address::CITY).starts_with("Os"))
        .await?;
    assert_eq!(member.visits, [("example.com[0]".into(), 2)].into());
    assert_eq!(crm.raw().await[0]["tags"]["SS"].as_array().unwrap().len(), 2);

    let update = || crm.update(Member::key("ann"));
    let tidied = update().remove(Member::NOTES.at(0)).discard(Member::TAGS, ["new".into(), "vip".into()]);
    let member = tidied.set_if_absent(Member::VISITS.key("example.com[0]"), 9).await?;
    assert_eq!(
        (member.notes, member.tags.len(), member.visits["example.com[0]"]),
        (vec!["paid".into()], 0, 2)
    );
    assert_eq!(crm.plain().await[0]["address"], json!({"city": "Lima", "floor": 3}));

    assert_eq!(update().append(Member::NOTES, ["left".into()]).await?.notes, ["paid", "left"]);

    let only_vips =
        update().append(Member::NOTES, ["gift".into()]).when(Member::TAGS.contains(String::from("vip")));
    assert!(only_vips.await.unwrap_err().is_condition_failed());
    let twice = update().insert(Member::TAGS, ["a".into()]).discard(Member::TAGS, ["b".into()]);
    assert_invalid(twice.await, "changed twice");
    Ok(())
}

struct Ledger;

impl Schema for Ledger {
    const CHECKSUM_ATTRIBUTE: Option<&str> = Some("checksum");
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Line {
    amount: f64,
}

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = Ledger, name = "account", partition(id), sort("account"))]
struct Account {
    id: u32,
    line: Line,
    tags: evenkeel_table::Set<String>,
    #[entity(version)]
    version: u64,
}

#[tokio::test(flavor = "multi_thread")]
async fn a_checksum_notices_damage_and_outlasts_other_programs_that_advance_the_version() {
    let world = evenkeel_tests::World::new().await;
    let ledger = world.table::<Ledger>("ShardTable");
    let tags = ["b", "a", "c"].into_iter().map(String::from).collect();
    ledger.save(&mut Account { id: 1, line: Line { amount: 1e21 }, tags, version: 0 }).await.unwrap();
    let edit = async |change: fn(&mut serde_json::Value)| {
        let mut item = world.items("ShardTable").await.remove(0);
        change(&mut item);
        world.put_item("ShardTable", item).await;
        ledger.get(Account::key(1_u32)).await.map(|account| account.unwrap().line.amount)
    };
    assert_eq!(edit(|item| item["other"] = json!({"S": "program's"})).await.unwrap(), 1e21);
    let error = edit(|item| item["line"]["M"]["amount"]["N"] = "2".into()).await.unwrap_err();
    assert!(error.to_string().contains("account does not match its checksum"), "{error}");
    let advance = |item: &mut serde_json::Value| {
        (item["line"]["M"]["note"], item["version"]["N"]) = (json!({"S": "kept"}), "2".into());
    };
    assert_eq!(edit(advance).await.unwrap(), 2.0);

    // The new checksum covers the member that `modify` kept.
    ledger
        .modify(Account::key(1_u32), |it| Some(Account { line: Line { amount: 3.0 }, ..it? }))
        .await
        .unwrap();
    assert_eq!(edit(|_| ()).await.unwrap(), 3.0);
    edit(|item| item["line"]["M"]["note"]["S"] = "lost".into()).await.unwrap_err();
    let updated = ledger.update(Account::key(1_u32)).set(Account::LINE, Line { amount: 4.0 }).await;
    assert_eq!(updated.unwrap().line.amount, 4.0);

    // Another update comes between the read and the write of a `modify` that changes another field.
    let mut update = Some(ledger.update(Account::key(1_u32)).set(Account::LINE, Line { amount: 5.0 }));
    let untag = |account: Option<Account>| {
        if let Some(update) = update.take() {
            tokio::task::block_in_place(|| futures::executor::block_on(update.into_future())).unwrap();
        }
        Some(Account { tags: Default::default(), ..account? })
    };
    ledger.modify(Account::key(1_u32), untag).await.unwrap();
    assert_eq!(edit(|_| ()).await.unwrap(), 5.0);
}
