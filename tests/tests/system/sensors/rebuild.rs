//! Getting the readings back after the SHARD table was lost, or restored to an earlier time.

use evenkeel_functions::Job;
use evenkeel_store::Rebuilt;
use evenkeel_tests::{DAY, Fault, MINUTE, World, reading};
use serde_json::Value;

use crate::sensors::damage::{assert_refused, flip_a_bit, name};
use crate::sensors::sealing::{assert_sealed, seal, with_tiny_objects};

pub async fn restore(world: &World, backup: &[Value]) {
    for item in world.items("ShardTable").await {
        world.delete_item("ShardTable", &item).await;
    }
    for item in backup {
        world.put_item("ShardTable", item.clone()).await;
    }
}

pub async fn rebuild(world: &World, owner: Option<&str>) -> Rebuilt {
    let owner = owner.map(|owner| owner.parse().unwrap());
    evenkeel_iot::rebuild(world.stack.instance("rebuild").iot(), owner.as_ref()).await.unwrap().0
}

async fn store_and_let_expire(world: &World, numbers: impl Iterator<Item = i64>) {
    world.store("d", numbers.map(|n| reading(n, n))).await;
    seal(world).await;
    world.advance(2 * DAY);
    world.expire().await;
}

#[tokio::test]
async fn a_lost_table_is_rebuilt_from_the_bucket_and_the_unsealed_packs() {
    let world = with_tiny_objects().await;
    store_and_let_expire(&world, 0..40).await;
    world.set_shards("d", 4).await;
    for first in (40..60).step_by(2) {
        world.store("d", (first..first + 2).map(|n| reading(world.now().as_second() + n, n))).await;
    }
    restore(&world, &[]).await;

    assert!(rebuild(&world, None).await.problems.first().unwrap().contains("name an owner"));
    let (functions, bob) = (world.stack.instance("rebuild"), "bob".parse().unwrap());
    let (rebuilt, devices) = evenkeel_iot::rebuild(functions.iot(), Some(&bob)).await.unwrap();
    assert_eq!((devices.len(), rebuilt.days, rebuilt.problems.len()), (1, 1, 0));
    assert_eq!(world.bearing("user:bob").numbers("d", "").await, Vec::from_iter(0..60));
    seal(&world).await;
    assert_eq!(rebuild(&world, Some("bob")).await.days, 0);
    assert_sealed(&world, 0..40).await;
}

#[tokio::test]
async fn a_restored_table_catches_up_and_passes_over_superseded_objects() {
    let world = with_tiny_objects().await;
    store_and_let_expire(&world, 0..10).await;
    let backup = world.items("ShardTable").await;
    store_and_let_expire(&world, 10..20).await;
    let superseded = world.objects("archive");
    world.store("d", (20..40).map(|n| reading(n, n))).await;
    world.advance(16 * MINUTE);
    world.run(Job::Compactor).await;
    world.advance(2 * DAY);
    world.expire().await;
    restore(&world, &backup).await;
    world.get("/v1/devices/d/readings").await.refuses(500, "missing");

    // Were it not passed over, this would fail every read.
    flip_a_bit(&superseded[0], |_| 100);
    let rebuilt = rebuild(&world, None).await;
    assert_eq!((rebuilt.days, rebuilt.problems.len()), (1, 0));
    assert_eq!(world.numbers("d", "").await, Vec::from_iter(0..40));
    seal(&world).await;
    assert_sealed(&world, 0..40).await;
    assert!(!superseded[0].exists());
}

#[tokio::test]
async fn a_rebuild_reports_a_missing_object_and_does_not_make_its_day_look_whole() {
    let world = with_tiny_objects().await;
    store_and_let_expire(&world, 0..40).await;
    let (backup, objects) = (world.items("ShardTable").await, world.objects("archive"));
    std::fs::remove_file(&objects[0]).unwrap();
    for backup in [&backup[..], &[]] {
        restore(&world, backup).await;
        assert!(rebuild(&world, Some("ann")).await.problems.first().unwrap().contains(name(&objects[0])));
        assert_refused(&world, "readings", &objects[0]).await;
    }
}

#[tokio::test]
async fn packs_that_a_seal_could_not_find_are_sealed_after_a_rebuild() {
    let world = with_tiny_objects().await;
    world.store("d", [reading(0, 0)]).await;
    let backup = world.items("ShardTable").await;
    world.store("d", [reading(1, 1), reading(2, 2)]).await;
    restore(&world, &backup).await;
    seal(&world).await;
    assert_sealed(&world, [0]).await;

    rebuild(&world, None).await;
    world.advance(2 * DAY);
    world.expire().await;
    assert_eq!(world.numbers("d", "").await, [0, 1, 2]);
}

#[tokio::test]
async fn a_job_that_resumes_a_restored_pass_deletes_nothing_that_was_committed() {
    let world = with_tiny_objects().await;
    store_and_let_expire(&world, 30..40).await;
    world.store("d", (0..30).map(|n| reading(n, n))).await;
    world.advance(16 * MINUTE);
    let mut objects = 0;
    world.tap.inject(move |call| {
        objects += usize::from(call.operation == "PutObject");
        (objects == 2).then_some(Fault::Refused)
    });
    world.stack.run(Job::Compactor).await.unwrap_err();
    world.tap.heal();
    let backup = world.items("ShardTable").await;
    seal(&world).await;
    world.advance(2 * DAY);
    world.expire().await;
    let committed = world.objects("archive");

    restore(&world, &backup).await;
    for _ in 0..2 {
        world.advance(11 * MINUTE);
        drop(world.stack.run(Job::Compactor).await);
    }
    assert_eq!(world.objects("archive"), committed);
}
