//! A damaged archive never reads as a good one.

use std::path::{Path, PathBuf};

use evenkeel_functions::Job;
use evenkeel_tests::{DAY, World, reading};

use crate::sensors::archive::unsealed_device;
use crate::sensors::ingest::with_device;
use crate::sensors::sealing::{assert_sealed, seal, with_tiny_objects};

pub fn flip_a_bit(object: &Path, at: impl Fn(&[u8]) -> usize) {
    let mut bytes = std::fs::read(object).unwrap();
    let at = at(&bytes);
    bytes[at] ^= 4;
    std::fs::write(object, bytes).unwrap();
}

pub fn name(object: &Path) -> &str {
    object.file_name().unwrap().to_str().unwrap()
}

pub async fn assert_refused(world: &World, path: &str, object: &Path) {
    let problem = world.get(&format!("/v1/devices/d/{path}")).await.refuses(500, name(object));
    assert_eq!(problem["code"], "archive_damaged");
}

async fn sealed_in_three_objects() -> (World, Vec<PathBuf>) {
    let world = with_tiny_objects().await;
    world.store("d", (0..40).map(|n| reading(n, n))).await;
    seal(&world).await;
    let objects = world.objects("archive");
    assert_eq!(objects.len(), 3);
    (world, objects)
}

#[tokio::test]
async fn each_kind_of_damage_is_named_and_then_mended_from_dynamodb() {
    let kinds: [fn(&Path); 5] = [
        |object| std::fs::remove_file(object).unwrap(),
        |object| flip_a_bit(object, |_| 100),
        |object| flip_a_bit(object, |bytes| bytes.len() - 100),
        |object| std::fs::write(object, "").unwrap(),
        |object| {
            _ = std::fs::copy(
                object.parent().unwrap().read_dir().unwrap().map(|it| it.unwrap().path()).max().unwrap(),
                object,
            )
        },
    ];
    let (world, _) = sealed_in_three_objects().await;
    for damage in kinds {
        let object = &world.objects("archive")[1];
        damage(object);
        assert_refused(&world, "readings", object).await;
        assert_refused(&world, "summary?every=1s", object).await;
        world.run(Job::Compactor).await;
        assert_sealed(&world, 0..40).await;
        seal(&world).await;
    }
}

#[tokio::test]
async fn the_error_stays_unless_dynamodb_holds_the_very_same_readings() {
    let (world, objects) = sealed_in_three_objects().await;
    world.advance(2 * DAY);
    world.expire().await;
    std::fs::remove_file(&objects[1]).unwrap();
    let try_to_mend = async || {
        assert_refused(&world, "readings", &objects[1]).await;
        world.advance(DAY / 24);
        world.stack.run(Job::Compactor).await
    };
    try_to_mend().await.unwrap_err();

    // As many readings at the same times, and another day that must be sealed all the same.
    world.store("d", (0..40).map(|n| reading(n, n + i64::from(n == 39))).chain([reading(86_400, 99)])).await;
    try_to_mend().await.unwrap_err();
    assert_eq!(world.metric("DaysSealed"), 2);

    let iot = world.stack.instance("rebuild").iot().clone();
    let (device, day) =
        (iot.devices.get(&"d".parse().unwrap()).await.unwrap(), jiff::civil::date(1970, 1, 1));
    assert_eq!(
        iot.store.rebuilder.rebuild_day(&device.placement().alone(), day, true).await.unwrap().unwrap(),
        [name(&objects[1])]
    );
    seal(&world).await;
    let mut found = world.numbers("d", "").await;
    found.sort();
    assert_eq!(found, Vec::from_iter((0..=40).chain([99])));
}

#[tokio::test]
async fn sending_a_day_again_mends_it() {
    let (world, objects) = sealed_in_three_objects().await;
    world.advance(2 * DAY);
    world.expire().await;
    flip_a_bit(&objects[0], |_| 100);
    world.store("d", (0..40).map(|n| reading(n, n))).await;
    seal(&world).await;
    assert_sealed(&world, 0..40).await;
}

#[tokio::test]
async fn a_damaged_rollup_fails_the_summary() {
    let world = with_device().await;
    world.store("d", (0..300).map(|n| reading(n * 60, n))).await;
    seal(&world).await;
    let object = &world.objects("archive")[0];
    let footer =
        |bytes: &[u8]| u32::from_le_bytes(bytes[bytes.len() - 8..][..4].try_into().unwrap()) as usize + 8;
    flip_a_bit(object, |bytes| bytes.len() - footer(bytes) - 20);
    assert_eq!(world.numbers("d", "").await.len(), 300);
    assert_refused(&world, "summary", object).await;

    // The readings are sound, so the rollup is worked out again even when DynamoDB has none of them.
    world.advance(2 * DAY);
    world.expire().await;
    seal(&world).await;
    assert_eq!(world.all("/v1/devices/d/summary").await.len(), 5);
}

#[tokio::test]
async fn a_late_reading_does_not_keep_a_day_from_being_mended() {
    let (world, objects) = sealed_in_three_objects().await;
    std::fs::remove_file(&objects[0]).unwrap();
    world.store("d", [reading(40, 40)]).await;
    seal(&world).await;
    assert_sealed(&world, 0..=40).await;
}

#[tokio::test]
async fn the_archiver_keeps_what_is_left_of_a_day_that_cannot_be_mended() {
    let world = with_device().await;
    world.store_alone("d", [reading(0, 0), reading(1, 1)]).await;
    seal(&world).await;
    let object = &world.objects("archive")[0];
    std::fs::remove_file(object).unwrap();
    world.delete_item("DataTable", &world.items("DataTable").await[0]).await;
    assert_refused(&world, "readings", object).await;
    world.stack.run(Job::Compactor).await.unwrap_err();
    world.advance(2 * DAY);
    world.expire().await;
    assert_eq!(world.metric("ReadingsArchived"), 1);
}

#[tokio::test]
async fn with_sealing_off_a_missing_object_is_an_error_too() {
    let world = unsealed_device().await;
    for n in 0..3 {
        world.store("d", [reading(n, n)]).await;
        world.expire().await;
    }
    let object = &world.objects("archive")[1];
    std::fs::remove_file(object).unwrap();
    assert_refused(&world, "readings", object).await;
    world.advance(DAY);
    world.stack.run(Job::Compactor).await.unwrap_err();
    assert_refused(&world, "readings", object).await;
}
