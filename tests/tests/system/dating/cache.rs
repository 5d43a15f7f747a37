use evenkeel_tests::{MINUTE, World};
use serde_json::json;

const ADMIRERS: &str = "/v1/users/b/liked-by";

async fn cached() -> World {
    World::with(|options| {
        options.set("CACHE_LIFETIME", "10m");
        options.set("LIKE_LIFETIME", "30m");
    })
    .await
}

#[tokio::test]
async fn it_is_off_by_default() {
    let world = World::new().await;
    world.all(ADMIRERS).await;
    world.like("a", "b").await;
    assert_eq!((world.all(ADMIRERS).await.len(), world.metric("CacheHits")), (1, 0));
}

#[tokio::test]
async fn a_page_is_served_for_its_lifetime_unless_the_request_says_no_cache() {
    let world = cached().await;
    world.all(ADMIRERS).await;
    world.like("a", "b").await;
    world.tap.take();
    assert_eq!((world.all(ADMIRERS).await.len(), world.metric("CacheHits")), (0, 1));
    let calls = Vec::from_iter(world.tap.take().into_iter().map(|call| call.operation));
    assert_eq!(calls, ["GetItem"], "it asks only whether the user is being erased");
    assert_eq!(world.with("cache-control", "max-age=0, No-Cache").all(ADMIRERS).await.len(), 1);
    world.like("c", "b").await;
    world.advance(10 * MINUTE);
    assert_eq!(world.all(ADMIRERS).await.len(), 2);
}

#[tokio::test]
async fn it_never_serves_an_expired_like_nor_decides_a_match() {
    let world = cached().await;
    world.like("a", "b").await;
    world.advance(29 * MINUTE);
    assert_eq!(world.all(ADMIRERS).await.len(), 1);
    world.advance(2 * MINUTE);
    assert_eq!(world.like("b", "a").await["mutual"], false);
    assert_eq!(world.all(ADMIRERS).await.len(), 0);
}

#[tokio::test]
async fn an_instance_reads_its_own_catalog_writes() {
    let world = cached().await;
    world.get("/v1/catalog/x").await.is(404);
    world.put_json("/v1/catalog/x", json!({"type": "book", "title": "T", "total_pages": 1})).await.is(200);
    world.get("/v1/catalog/x").await.is(200);
    world.get("/v1/catalog/x").await.is(200);
    assert_eq!(world.metric("CacheHits"), 1);
}
