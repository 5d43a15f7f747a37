//! Days are copied to S3 before TTL takes them, so that no reading is ever out of sight.

use std::time::Duration;

use evenkeel_archive::CompactionLimits;
use evenkeel_functions::Job;
use evenkeel_tests::{DAY, Fault, MINUTE, Seen, World, reading};
use serde_json::Value;
use tokio::time::Instant;

use crate::sensors::archive::unlist;
use crate::sensors::ingest::with_device;

pub const HOUR: Duration = Duration::from_secs(3_600);

/// A sealed object holds 15 readings of one field, which weigh 129 each.
pub async fn with_tiny_objects() -> World {
    let world = World::with(|options| options.compaction = CompactionLimits::new(15 * 129, 256)).await;
    world.register("d").await;
    world
}

/// Lets the writers' openings lapse, and the job do all that is due.
pub async fn seal(world: &World) {
    world.advance(5 * MINUTE);
    world.finish(Job::Compactor).await;
}

pub fn count(calls: &[Seen], operation: &str, resource: &str) -> usize {
    calls.iter().filter(|call| call.operation == operation && call.resource.starts_with(resource)).count()
}

/// Checks that 1970-01-01 has these readings, and that a read takes them from listed objects alone.
pub async fn assert_sealed(world: &World, numbers: impl IntoIterator<Item = i64>) {
    world.tap.take();
    assert_eq!(world.numbers("d", "from=0&to=1970-01-02").await, Vec::from_iter(numbers));
    let calls = world.tap.take();
    assert_eq!((count(&calls, "Query", "DataTable"), count(&calls, "ListBucket", "")), (0, 0), "{calls:?}");
}

/// Lets TTL take all of DynamoDB's readings, and leaves them in the stream.
async fn sweep_all(world: &World) {
    world.stack.sweep().await.unwrap();
    assert_eq!(world.items("DataTable").await.len(), 0);
}

#[tokio::test]
async fn a_quiet_day_is_sealed_an_hour_after_its_end_with_one_put_however_ttl_deletes_it() {
    let world = with_device().await;
    let noon = world.now();
    for n in 0..10 {
        world.store("d", [reading(world.now(), n)]).await;
        world.advance(HOUR);
        world.run(Job::Compactor).await;
    }
    let calls = world.tap.take();
    let by_writers = calls.iter().filter(|call| call.function == "api" && call.resource == "ShardTable");
    assert_eq!(by_writers.filter(|call| call.stores_an_item()).count(), 2, "the device and one opening");

    world.advance(2 * HOUR + 58 * MINUTE);
    world.run(Job::Compactor).await;
    assert_eq!(world.objects("archive").len(), 0);
    world.advance(3 * MINUTE);
    world.run(Job::Compactor).await;
    assert_eq!((world.objects("archive").len(), world.items("DataTable").await.len()), (1, 10));

    world.shift(world.now().duration_until(noon + 90 * DAY + MINUTE));
    for left in (0..10).rev() {
        world.stack.sweep().await.unwrap();
        assert_eq!((world.numbers("d", "").await.len(), world.items("DataTable").await.len()), (10, left));
        world.drain().await;
        world.advance(HOUR);
        world.run(Job::Compactor).await;
    }
    assert_eq!(count(&world.tap.take(), "PutObject", ""), 1);
}

#[tokio::test]
async fn a_late_reading_shows_at_once_and_the_day_is_sealed_again() {
    let world = with_device().await;
    world.store("d", [reading(0, 0), reading(20, 2)]).await;
    world.advance(DAY);
    world.expire().await;
    assert_eq!(world.objects("archive").len(), 0, "an old pack waits a day and an hour for the job");
    seal(&world).await;
    assert_sealed(&world, [0, 2]).await;
    world.advance(HOUR);
    sweep_all(&world).await;

    world.store("d", [reading(10, 1), reading(20, 2)]).await;
    assert_eq!(world.numbers("d", "").await, [0, 1, 2]);
    assert_eq!(world.all("/v1/devices/d/summary?every=1d").await[0]["fields"]["v"]["count"], 3);
    world.advance(16 * MINUTE);
    world.run(Job::Compactor).await;
    assert_sealed(&world, 0..3).await;
    assert_eq!(world.objects("archive").len(), 2, "a reader may still want the old object");
    seal(&world).await;
    world.advance(2 * DAY);
    world.expire().await;
    assert_eq!((world.objects("archive").len(), world.metric("ReadingsArchived")), (1, 0));
}

#[tokio::test]
async fn the_job_can_die_at_any_step_and_no_read_misses_a_reading() {
    for dies_at in 0.. {
        let world = with_tiny_objects().await;
        world.store("d", (0..20).step_by(2).map(|n| reading(n, n))).await;
        world.advance(16 * MINUTE);
        world.run(Job::Compactor).await;
        world.store("d", (1..20).step_by(2).map(|n| reading(n, n))).await;

        // A death between two calls is the same as one at the next call that changes anything.
        let (mut writes, mut is_dead) = (0.., false);
        world.tap.inject(move |call| {
            let is_write = ["Put", "Update", "Delete"].iter().any(|verb| call.operation.starts_with(verb));
            is_dead |= is_write && writes.next() >= Some(dies_at);
            (is_dead && call.function == "compactor").then_some(Fault::Refused)
        });
        let mut survived = true;
        for _ in 0..2 {
            world.advance(16 * MINUTE);
            survived = survived && world.stack.run(Job::Compactor).await.is_ok();
            assert_eq!(world.numbers("d", "").await, Vec::from_iter(0..20), "died at write {dies_at}");
        }
        world.tap.heal();
        seal(&world).await;
        world.advance(2 * DAY);
        sweep_all(&world).await;
        assert_sealed(&world, 0..20).await;
        assert_eq!(world.all("/v1/devices/d/summary?every=1d").await[0]["fields"]["v"]["sum"], 190);
        assert_eq!(world.objects("archive").len(), 2, "died at write {dies_at}");
        if survived {
            return assert!(dies_at > 7, "{dies_at}");
        }
    }
}

#[tokio::test]
async fn a_large_day_is_sealed_over_several_runs_and_a_reading_behind_the_job_is_not_lost() {
    let world = with_tiny_objects().await;
    world.store("d", (1..300).map(|n| reading(n * 100, n))).await;
    world.advance(16 * MINUTE);
    // Each run's time ends while it writes its first object.
    let (job, time) = (world.stack.instance("compactor"), Duration::from_millis(700));
    let run = async || {
        let deadline = Instant::now() + time;
        world.tap.inject(move |call| {
            if call.operation == "PutObject" {
                std::thread::sleep(deadline.saturating_duration_since(Instant::now()));
            }
            None
        });
        job.iot().store.compactor.run(deadline).await.unwrap();
        world.tap.heal();
    };
    while world.objects("archive").len() < 2 {
        run().await;
    }
    assert_eq!(world.metric("DaysSealed"), 0);
    let written = world.objects("archive");
    world.store("d", [reading(0, 0)]).await;
    world.run(Job::Compactor).await;
    assert_eq!(world.metric("DaysSealed"), 1);
    assert!(world.objects("archive").starts_with(&written) && world.objects("archive").len() == 20);
    assert_eq!(world.numbers("d", "").await, Vec::from_iter(0..300));

    seal(&world).await;
    assert_sealed(&world, 0..300).await;
    let counts =
        world.all("/v1/devices/d/summary").await.into_iter().map(|it| it["fields"]["v"]["count"].clone());
    assert_eq!(Value::from_iter(counts), serde_json::json!([36, 36, 36, 36, 36, 36, 36, 36, 12]));
}

#[tokio::test]
async fn the_archiver_covers_a_job_that_is_stopped_for_longer_than_the_margin() {
    let world = with_device().await;
    world.store("d", (0..5).map(|n| reading(n, n))).await;
    world.advance(2 * DAY);
    world.expire().await;
    assert_eq!((world.items("DataTable").await.len(), world.metric("ReadingsArchived")), (0, 5));
    assert_eq!(world.numbers("d", "").await, Vec::from_iter(0..5));
    world.advance(11 * MINUTE);
    world.run(Job::Compactor).await;
    assert_eq!(world.metric("DaysOverdue"), 1);
    seal(&world).await;
    assert_sealed(&world, 0..5).await;
}

#[tokio::test]
async fn one_run_closes_a_day_that_was_written_to_throughout_a_long_stop_of_the_job() {
    let world = with_device().await;
    for number in 0..3 {
        world.advance(5 * DAY);
        world.store("d", [reading(number, number)]).await;
    }
    world.advance(16 * MINUTE);
    world.run(Job::Compactor).await;
    assert_sealed(&world, 0..3).await;
    seal(&world).await;
    assert_eq!(world.metric("DaysOverdue"), 1);
}

#[tokio::test]
async fn a_sealed_day_is_no_proof_for_a_pack_that_ttl_took_just_before() {
    let world = with_device().await;
    world.store("d", [reading(0, 0)]).await;
    world.advance(25 * HOUR + MINUTE);
    world.store("d", [reading(1, 1)]).await;
    world.stack.sweep().await.unwrap();
    seal(&world).await;
    assert_sealed(&world, [1]).await;
    world.drain().await;
    assert_eq!(world.numbers("d", "").await, [0, 1]);
    assert_eq!(world.all("/v1/devices/d/summary?every=1d").await[0]["fields"]["v"]["count"], 2);
}

#[tokio::test]
async fn a_sealed_day_is_no_proof_for_a_pack_that_arrived_after_it() {
    let world = with_device().await;
    world.store("d", [reading(0, 0)]).await;
    seal(&world).await;
    world.store("d", [reading(1, 1)]).await;
    world.advance(2 * DAY);
    world.expire().await;
    assert_eq!((world.numbers("d", "").await, world.metric("ReadingsArchived")), (vec![0, 1], 1));
}

#[tokio::test]
async fn a_stuck_clock_s_day_stays_open_and_is_copied_before_its_packs_expire() {
    // A long grace period makes openings long, so that few writes keep the day open.
    let world = World::with(|options| options.set("GRACE_PERIOD", "2h")).await;
    world.register("d").await;
    for n in 0..20 {
        world.store("d", [reading(0, n)]).await;
        world.advance(2 * HOUR);
        world.run(Job::Compactor).await;
        world.stack.sweep().await.unwrap();
        assert_eq!(world.numbers("d", "").await.len() as i64, n + 1);
    }
    assert!(world.items("DataTable").await.len() < 14);
    assert_eq!(world.metric("DaysSealed"), 3);
}

#[tokio::test]
async fn each_day_is_sealed_once_however_long_seal_after_is() {
    let world = World::with(|options| options.set("SEAL_AFTER", "20d")).await;
    world.register("d").await;
    for n in 0..24 {
        world.store("d", [reading(world.now(), n)]).await;
        world.advance(DAY);
        world.run(Job::Compactor).await;
        assert_eq!(world.metric("DaysSealed"), u64::from(n >= 20), "day {n}");
    }
}

#[tokio::test]
async fn a_backfill_of_5000_days_opens_them_with_one_write() {
    let world = with_device().await;
    world.store("d", [reading(world.now(), 0)]).await;
    seal(&world).await;
    world.tap.take();
    world.store("d", (0..5_000).map(|n| reading(n * 2 * 86_400, n))).await;
    let calls = world.tap.take();
    assert_eq!(calls.iter().filter(|call| call.stores_an_item() && call.resource == "ShardTable").count(), 1);
}

#[tokio::test]
async fn a_read_passes_over_sealed_days_in_dynamodb_and_finds_the_open_ones_between() {
    let world = with_device().await;
    world.store_alone("d", (0..120).filter(|n| n / 20 != 3).map(|n| reading(n * 4_320, n))).await;
    seal(&world).await;
    world.store_alone("d", (60..80).chain([25]).map(|n| reading(n * 4_320, n))).await;
    for (query, numbers) in [("asc", Vec::from_iter(0..120)), ("desc", (0..120).rev().collect())] {
        world.tap.take();
        assert_eq!(world.numbers("d", &format!("limit=1000&order={query}")).await, numbers);
        let items = world.tap.take().into_iter().filter(|call| call.resource == "DataTable");
        assert!(items.map(|call| call.amount).sum::<usize>() < 70);
        assert_eq!(world.numbers("d", &format!("limit=7&order={query}")).await, numbers);
    }
}

#[tokio::test]
async fn the_job_seals_a_day_that_release_two_marked_even_with_sealing_off() {
    let world = World::without_sealing(|_| {}).await;
    world.register("d").await;
    world.store("d", [reading(0, 0)]).await;
    world.expire().await;
    unlist(&world).await;
    world.get("/v1/devices/d/readings").await.refuses(500, "evenkeel upgrade");
    let has_mark = async || world.items("ShardTable").await.iter().any(|item| item["type"]["S"] == "day");
    // The mark outlasts the copy by a grace period, for readers that have the old list.
    for is_marked in [true, false] {
        world.advance(11 * MINUTE);
        world.run(Job::Compactor).await;
        assert_eq!((world.numbers("d", "").await, has_mark().await), (vec![0], is_marked));
    }
}

#[tokio::test]
async fn a_new_device_opens_only_the_days_that_it_writes_to() {
    let world = with_device().await;
    world.store("d", [reading(world.now(), 0)]).await;
    world.advance(HOUR);
    assert_eq!(world.run(Job::Compactor).await, 0);
}

#[tokio::test]
async fn a_deleted_device_leaves_nothing_behind_wherever_sealing_had_got_to() {
    let world = with_tiny_objects().await;
    world.store("d", (0..40).map(|n| reading(n * 4_320, n))).await;
    world.advance(16 * MINUTE);
    let mut objects = 0;
    world.tap.inject(move |call| {
        objects += usize::from(call.operation == "PutObject");
        (objects >= 3 && call.stores_an_item()).then_some(Fault::Refused)
    });
    world.stack.run(Job::Compactor).await.unwrap_err();
    world.tap.heal();
    world.delete("/v1/devices/d").await.is(202);
    world.finish(Job::Purger).await;
    assert_eq!((world.objects("archive").len(), world.items("ShardTable").await), (0, vec![]));
}

#[tokio::test]
async fn an_upgrade_without_a_grace_period_trusts_no_copy_that_began_just_after_the_mark() {
    let world = World::with(|options| options.set("READING_RETENTION", "1s")).await;
    world.register("d").await;
    world.store("d", [reading(0, 0)]).await;
    let marked_at = world.now();
    world.advance(16 * MINUTE);
    world.run(Job::Compactor).await;
    let item = async |kind: &str| {
        world.items("ShardTable").await.into_iter().find(|item| item["type"]["S"] == kind).unwrap()
    };
    let list = item("list").await;
    world.store("d", [reading(1, 1)]).await;
    world.expire().await;
    unlist(&world).await;
    let mut mark = item("day").await;
    mark["marked_at"]["S"] = marked_at.to_string().into();
    for item in [mark, list] {
        world.put_item("ShardTable", item).await;
    }
    assert!(world.stack.upgrade().await.unwrap());
    assert_eq!(world.numbers("d", "").await, [0, 1]);
}
