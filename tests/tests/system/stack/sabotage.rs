//! Bugs put in on purpose, to show that the fault run would catch them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use evenkeel_local::wire::{Call, Layer, Next, Reply, reply};
use futures::future::{BoxFuture, join_all};
use jiff::Timestamp;
use serde_json::Value;

use crate::stack::fault_run::verdict;

/// Breaks one of the design's rules, as a bug would.
#[derive(Clone, Copy, Debug)]
pub enum Sabotage {
    /// Readers take the sources from an eventually consistent read.
    StaleSources,
    /// A stream record is acknowledged before its reading is in S3.
    LostObjects,
    /// A match is written without checking that both likes are live.
    UncheckedMatches,
    /// The record of sources is saved over whatever another writer has just put there.
    UnlockedSources,
    /// A writer does not open a day again once it has been sealed.
    UnopenedDays,
    /// The archiver does not apply past deletions.
    ForgottenDeletions,
    /// Packs that are sent after a deletion have the keys of those before it.
    UnchangedGeneration,
    /// All replacing writes have one arrival, so that the greatest value wins.
    EqualArrivals,
    /// A roster is saved over whatever another gateway has just put there, so that two devices get one number.
    UnlockedRosters,
}

impl Layer for Sabotage {
    fn call(&self, call: Call, next: Next) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            let mut request = call.json();
            match (self, call.function, call.operation()) {
                (Self::LostObjects, "archiver", None) => reply(200, ""),
                (Self::StaleSources, "api", Some("Query")) if request.to_string().contains(r#""shards""#) => {
                    request["ConsistentRead"] = false.into();
                    next.send(call.with("Query", &request)).await
                }
                (Self::UnlockedSources, "api", Some(operation @ ("PutItem" | "UpdateItem")))
                    if request["Item"]["sk"]["S"] == "sources" || request["Key"]["sk"]["S"] == "sources" =>
                {
                    let lock = request["ConditionExpression"].as_str().unwrap();
                    let always = format!("attribute_exists(pk) OR attribute_not_exists(pk) OR {lock}");
                    request["ConditionExpression"] = always.into();
                    next.send(call.with(operation, &request)).await
                }
                (Self::UnopenedDays, "api", Some("UpdateItem"))
                    if request["Key"]["sk"]["S"] == "sources#openings" =>
                {
                    reply(200, "{}")
                }
                (Self::ForgottenDeletions, "archiver", Some("Query")) => {
                    with_changed_items(call, next, "deleted", |item| {
                        item["to"]["S"] = "0001-01-01T00:00:00Z".into()
                    })
                    .await
                }
                (Self::UnchangedGeneration, "api", Some("Query")) => {
                    with_changed_items(call, next, "generation", |item| item["generation"]["N"] = "0".into())
                        .await
                }
                // A lone device's single pack is always sent so.
                (Self::EqualArrivals, "api", Some("PutItem")) => {
                    forget_arrival(&mut request["Item"]);
                    next.send(call.with("PutItem", &request)).await
                }
                (Self::UnlockedRosters, "api", Some("TransactWriteItems")) => {
                    let steps = request["TransactItems"].as_array_mut().unwrap().iter_mut();
                    let updates = steps.filter_map(|step| step.get_mut("Update"));
                    for update in updates.filter(|update| update["Key"]["sk"]["S"] == "roster") {
                        let lock = update["ConditionExpression"].as_str().unwrap();
                        update["ConditionExpression"] = format!("attribute_exists(pk) OR {lock}").into();
                    }
                    next.send(call.with("TransactWriteItems", &request)).await
                }
                (Self::UncheckedMatches, "matcher", Some("TransactWriteItems")) => {
                    request["TransactItems"].as_array_mut().unwrap().retain(|step| step.get("Put").is_some());
                    next.send(call.with("TransactWriteItems", &request)).await
                }
                _ => next.send(call).await,
            }
        })
    }
}

/// A pack with series ends in its arrival and a checksum.
fn forget_arrival(item: &mut Value) {
    let mut data = STANDARD.decode(item["data"]["B"].as_str().unwrap_or_default()).unwrap();
    if !matches!(data[..], [3 | 4, ..]) || data[data.len() - 12..][..8] == [0; 8] {
        return;
    }
    data.splice(data.len() - 12.., 1_u64.to_be_bytes());
    let key = Vec::from_iter(item["sk"]["S"].as_str().unwrap().split('#'));
    let first = key[0].parse::<Timestamp>().unwrap().as_nanosecond().to_be_bytes();
    data.extend(crc32fast::hash(&[&first[..], &hex::decode(key[1]).unwrap(), &data].concat()).to_be_bytes());
    item["data"]["B"] = STANDARD.encode(data).into();
}

/// A query's answer, with a change to each item of one type.
async fn with_changed_items(call: Call, next: Next, type_name: &str, change: fn(&mut Value)) -> Reply {
    let (status, mut answer) = next.exchange(call).await?;
    let items = answer.get_mut("Items").and_then(Value::as_array_mut).into_iter().flatten();
    for item in items.filter(|item| item["type"]["S"] == type_name) {
        // A bug would have written a checksum that matches.
        item.as_object_mut().unwrap().remove("checksum");
        change(item);
    }
    reply(status, answer)
}

#[tokio::test]
async fn the_checker_catches_a_broken_invariant() {
    let catch = async |(sabotage, complaint): (Sabotage, &str)| {
        for seed in 0..30 {
            if let Some(found) = verdict(seed, Some(sabotage)).await {
                return assert!(
                    complaint.split('|').any(|words| found.contains(words)),
                    "{sabotage:?} gave {found}"
                );
            }
        }
        panic!("{sabotage:?} went unnoticed");
    };
    let cases = [
        (Sabotage::StaleSources, "lost"),
        (Sabotage::LostObjects, "it is missing"),
        (Sabotage::UnopenedDays, "lost"),
        (Sabotage::UncheckedMatches, "matches"),
        (Sabotage::UnlockedSources, "lost"),
        (Sabotage::ForgottenDeletions, "came back"),
        (Sabotage::UnchangedGeneration, "lost"),
        (Sabotage::EqualArrivals, "replaced"),
        // Two members get one number, and either may be read first.
        (Sabotage::UnlockedRosters, "a foreign reading|lost"),
    ];
    join_all(cases.map(|case| Box::pin(catch(case)))).await;
}
