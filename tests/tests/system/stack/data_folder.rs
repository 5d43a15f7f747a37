//! The upkeep of `evenkeel dev`'s data folder.

use std::path::Path;

use evenkeel_ambient::Clock;
use evenkeel_functions::Job;
use evenkeel_local::{Options, Stack};
use evenkeel_tests::{Client, World, reading};
use jiff::Timestamp;
use serde_json::json;
use tempfile::TempDir;

use crate::sensors::sealing::seal;

/// A copy of the folder of a stack whose template had these texts replaced, after `work` was done on it.
async fn folder_of(replacements: &[(&str, &str)], work: impl AsyncFnOnce(&Client)) -> TempDir {
    let (folder, copy) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let mut options = Options::new(folder.path());
    for (today, earlier) in replacements {
        assert!(options.template.contains(today), "{today}");
        options.template = options.template.replace(today, earlier);
    }
    let stack = Stack::start(options).await.unwrap();
    work(&Client::new(stack.url())).await;
    for file in ["tables.sqlite", "tables.sqlite-wal"] {
        std::fs::copy(folder.path().join(file), copy.path().join(file)).unwrap();
    }
    stack.stop().await;
    copy
}

fn now() -> Timestamp {
    Clock::system().now()
}

#[tokio::test]
async fn an_older_folder_gets_the_table_indexes_and_stream_that_it_lacks() {
    let earlier = [
        ("CatalogTable", "OtherTable"),
        ("GlobalSecondaryIndexes:", "UnusedIndexes:"),
        ("StreamSpecification: {StreamViewType: NEW_IMAGE}", ""),
        ("LikeTable.StreamArn", "MatchTable.StreamArn"),
    ];
    let folder = folder_of(&earlier, async |client| {
        client.register("d").await;
        client.like("a", "b").await;
    })
    .await;

    let world = World::open(folder, now()).await;
    assert_eq!(world.column("/v1/users/ann/devices", "id").await, ["d"]);
    assert_eq!(world.column("/v1/users/b/liked-by", "from").await, ["a"]);
    world.put_json("/v1/catalog/x", json!({"type": "book", "title": "X", "total_pages": 1})).await.is(200);
    world.like("b", "a").await;
    world.drain().await;
    assert_eq!((world.matches("a").await, world.matches("b").await), (vec!["b".into()], vec!["a".into()]));
}

fn metadata_files(buckets: &Path) -> usize {
    buckets.read_dir().unwrap().filter(|entry| entry.as_ref().unwrap().path().is_file()).count()
}

#[tokio::test]
async fn a_deleted_object_leaves_no_file_behind() {
    let world = World::new().await;
    world.register("d").await;
    for n in 0..3 {
        world.store("d", [reading(n, n)]).await;
        seal(&world).await;
    }
    assert_eq!((world.objects("archive").len(), metadata_files(&world.buckets())), (1, 2));
    world.delete("/v1/devices/d").await.is(202);
    world.finish(Job::Purger).await;
    assert_eq!(world.objects("").len(), 0);
}

#[tokio::test]
async fn a_folder_is_listed_whole_and_without_its_neighbours() {
    let world = World::new().await;
    let mut keys = Vec::from_iter((0..1_100).map(|n| format!("a/b/{n:04}")));
    for key in keys.iter().map(String::as_str).chain(["a/b/c/below", "a/bb/beside", "a/above"]) {
        let path = world.buckets().join("archive").join(key);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "").unwrap();
    }
    let bucket = world.stack.instance("rebuild").archive_bucket().clone();
    assert_eq!(bucket.list_with("a/b/", Some("/"), |key, _| Some(key)).await.unwrap(), keys);
    keys.push("a/b/c/below".into());
    assert_eq!((bucket.list("a/b/").await.unwrap(), bucket.list("a/none/").await.unwrap()), (keys, vec![]));
}
