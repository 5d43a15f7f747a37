//! The match report and reconciling.

use std::collections::BTreeSet;

use evenkeel_functions::Job;
use evenkeel_table::PageRequest;
use evenkeel_tests::{DAY, Fault, World};
use serde_json::{Value, json};

pub async fn match_with_hub(world: &World, names: impl Iterator<Item = usize>) {
    for name in names.map(|number| format!("u{number}")) {
        world.like("hub", &name).await;
        world.like(&name, "hub").await;
    }
}

fn reported(world: &World) -> Vec<Value> {
    let text: String =
        world.objects("archive/matches").iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn reconcile(world: &World) -> (usize, usize) {
    let (mut cursor, mut made, mut removed) = (None, 0, 0);
    loop {
        // A new instance for each step: the cursor is all that resuming needs.
        let step =
            world.stack.instance("reconcile").dating().reconcile(&PageRequest::new(3, cursor)).await.unwrap();
        (cursor, made, removed) = (step.next, made + step.made, removed + step.removed);
        if cursor.is_none() {
            return (made, removed);
        }
    }
}

#[tokio::test]
async fn the_report_catches_up_and_takes_each_match_once() {
    let world = World::new().await;
    match_with_hub(&world, 0..5).await;
    world.drain().await;
    world.put("/v1/users/hub/blocks/u4").await.is(204);
    world.advance(2 * DAY);
    let before = world.all("/v1/users/hub/matches").await;
    assert_eq!((world.run(Job::Digest).await, world.run(Job::Digest).await), (4, 0));
    assert_eq!(world.all("/v1/users/hub/matches").await, before);
    let line = |m: &Value| json!({"id": m["id"], "users": ["hub", m["with"]], "matched_at": m["matched_at"]});
    assert_eq!(reported(&world), before.iter().rev().map(line).collect::<Vec<_>>());
}

#[tokio::test]
async fn the_report_loses_no_match_wherever_it_dies() {
    let world = World::new().await;
    for dies_at in 0.. {
        match_with_hub(&world, 2 * dies_at..2 * dies_at + 2).await;
        world.drain().await;
        let mut calls = 0..;
        world.tap.inject(move |_| (calls.next() >= Some(dies_at)).then_some(Fault::Refused));
        let survived = world.stack.run(Job::Digest).await.is_ok();
        world.tap.heal();
        world.run(Job::Digest).await;
        let ids: BTreeSet<_> = reported(&world).iter().map(|line| line["id"].to_string()).collect();
        assert_eq!(ids.len(), 2 * dies_at + 2);
        if survived {
            return assert!(dies_at > 10);
        }
    }
}

#[tokio::test]
async fn reconcile_makes_missing_matches_and_removes_only_stray_ones() {
    let world = World::new().await;
    match_with_hub(&world, 0..1).await;
    world.drain().await;
    world.advance(91 * DAY);
    world.expire().await;
    match_with_hub(&world, 1..6).await;
    world.like("hub", "aloof").await;
    assert_eq!(reconcile(&world).await, (5, 0));

    world.delete_item("LikeTable", &json!({"pk": {"S": "u3"}, "sk": {"S": "hub"}})).await;
    assert_eq!(reconcile(&world).await, (0, 1));
    assert_eq!(
        world.matches("hub").await.into_iter().collect::<BTreeSet<_>>(),
        ["u0", "u1", "u2", "u4", "u5"].map(String::from).into()
    );
}
