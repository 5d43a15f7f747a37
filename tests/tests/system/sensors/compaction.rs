use evenkeel_archive::CompactionLimits;
use evenkeel_functions::{Consumer, Job};
use evenkeel_tests::{Fault, MINUTE, World};
use serde_json::Value;

use crate::sensors::archive::expired_records;
use crate::stack::streams::deliver;

const READINGS: i64 = 20;

/// One day in five overlapping objects, and steps of at most three.
async fn scattered() -> World {
    let world =
        World::without_sealing(|options| options.compaction = CompactionLimits::new(1 << 20, 3)).await;
    world.register("d").await;
    let records = expired_records(&world, 0..READINGS, 60).await;
    for offset in 0..5 {
        deliver(&world, Consumer::Archiver, records.iter().skip(offset).step_by(4).cloned().collect()).await;
    }
    assert_eq!(world.objects("archive").len(), 5);
    world
}

async fn assert_whole(world: &World) {
    assert_eq!(world.numbers("d", "limit=7").await, Vec::from_iter(0..READINGS));
}

async fn assert_finished(world: &World) {
    world.finish(Job::Compactor).await;
    assert_whole(world).await;
    assert_eq!(world.objects("archive").len(), 1);
    let types: Vec<_> =
        world.items("ShardTable").await.iter().map(|item| item["type"]["S"].clone()).collect();
    assert_eq!(types, ["list", "device", "sources", "openings"]);
}

#[tokio::test]
async fn inputs_stay_for_the_grace_period() {
    let world = scattered().await;
    assert_eq!(world.run(Job::Compactor).await, 0, "more objects may be coming");
    world.advance(11 * MINUTE);
    world.run(Job::Compactor).await;
    world.advance(9 * MINUTE);
    world.run(Job::Compactor).await;
    assert_eq!(world.objects("archive").len(), 7);
    assert_whole(&world).await;
    assert_finished(&world).await;
}

#[tokio::test]
async fn the_compactor_can_die_at_any_step() {
    for dies_at in 0.. {
        let world = scattered().await;
        let mut calls = 0..;
        let counts = |resource: &str| !resource.ends_with("index/due");
        world.tap.inject(move |call| {
            (counts(&call.resource) && calls.next() >= Some(dies_at)).then_some(Fault::Refused)
        });
        let mut survived = true;
        for _ in 0..4 {
            world.advance(11 * MINUTE);
            survived = survived && world.stack.run(Job::Compactor).await.is_ok();
        }
        world.tap.heal();
        assert_whole(&world).await;
        assert_finished(&world).await;
        if survived {
            return assert!(dies_at > 15, "{dies_at}");
        }
    }
}

#[tokio::test]
async fn two_compactors_share_the_work_and_are_safe_even_when_leases_run_out() {
    let world = scattered().await;
    world.advance(11 * MINUTE);
    tokio::join!(world.run(Job::Compactor), world.run(Job::Compactor));
    assert_eq!(world.objects("archive").len(), 7, "one merge of three objects, and one of it and the rest");

    let compactor = async || {
        for _ in 0..5 {
            world.run(Job::Compactor).await;
        }
    };
    let racing_clock = async {
        for _ in 0..100 {
            world.advance(11 * MINUTE);
            tokio::time::sleep(std::time::Duration::from_millis(3)).await;
        }
    };
    tokio::join!(compactor(), compactor(), racing_clock);
    assert_finished(&world).await;
}

#[tokio::test]
async fn a_reader_paging_beside_the_compactor_gets_each_reading_once() {
    let world = scattered().await;
    let (mut cursor, mut found) = (Value::Null, Vec::new());
    while found.is_empty() || !cursor.is_null() {
        world.advance(11 * MINUTE);
        let (page, _) =
            tokio::join!(world.page("/v1/devices/d/readings?limit=3", &cursor), world.run(Job::Compactor));
        found.extend(
            page["items"].as_array().unwrap().iter().map(|item| item["values"]["v"].as_i64().unwrap()),
        );
        cursor = page["next"].clone();
    }
    assert_eq!((found, world.objects("archive").len()), (Vec::from_iter(0..READINGS), 1));
}

#[tokio::test]
async fn a_reader_whose_listing_goes_stale_lists_again() {
    let world = scattered().await;
    let mut inputs = world.objects("archive");
    world.advance(11 * MINUTE);
    world.run(Job::Compactor).await;
    world.tap.inject(move |call| {
        if call.operation == "GetObject" {
            inputs.drain(..).for_each(|input| std::fs::remove_file(input).unwrap());
        }
        None
    });
    assert_whole(&world).await;
}

#[tokio::test]
async fn steps_keep_within_their_size_and_leave_large_objects_alone() {
    let world =
        World::without_sealing(|options| options.compaction = CompactionLimits::new(8 << 10, 256)).await;
    world.register("d").await;
    for batch in expired_records(&world, 0..180, 60).await.chunks(15) {
        deliver(&world, Consumer::Archiver, batch.to_vec()).await;
    }
    world.finish(Job::Compactor).await;
    assert_eq!(world.objects("archive").len(), 3);
    assert_eq!(world.numbers("d", "order=desc").await, Vec::from_iter((0..180).rev()));
}
