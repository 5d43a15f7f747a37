use evenkeel_tests::World;
use serde_json::json;

#[tokio::test]
async fn an_item_s_type_decides_its_attributes() {
    let world = World::new().await;
    let book = json!({"type": "book", "id": "b", "title": "Dune", "total_pages": 412});
    let video = json!({"type": "video", "id": "a", "title": "Alien", "total_seconds": 7_020});
    world
        .put_json("/v1/catalog/a", json!({"type": "book", "title": "Replaced", "total_pages": 1}))
        .await
        .is(200);
    assert_eq!(world.put_json("/v1/catalog/a", video.clone()).await.is(200), video);
    world.put_json("/v1/catalog/b", book.clone()).await.is(200);
    assert_eq!(world.get("/v1/catalog/a").await.is(200), video);
    assert_eq!(world.items("CatalogTable").await[0].get("total_pages"), None);
    assert_eq!(world.column("/v1/catalog?type=book", "id").await, ["b"]);
    assert_eq!(world.all("/v1/catalog?limit=1").await, [video, book]);
    world.delete("/v1/catalog/a").await.is(204);
    world.get("/v1/catalog/a").await.is(404);
}

#[tokio::test]
async fn a_mixed_or_unknown_item_is_refused_by_field() {
    let world = World::new().await;
    for (item, field) in [
        (json!({"type": "book", "title": "T", "total_pages": 1, "total_seconds": 1}), "total_seconds"),
        (json!({"type": "video", "title": "T"}), "total_seconds"),
        (json!({"type": "song", "title": "T"}), "type: must be one of book, video"),
        (json!({"title": "T", "total_pages": 1}), "type"),
        (json!({"type": "book", "title": "", "total_pages": 1}), "title"),
        (json!({"type": "book", "title": "T", "total_pages": -1}), "total_pages"),
        (json!({"type": "book", "title": "T", "total_pages": 1, "id": "other"}), "id"),
        (json!([]), "body"),
    ] {
        world.put_json("/v1/catalog/x", item).await.refuses(400, field);
    }
    world.get("/v1/catalog?type=song").await.refuses(400, "type");
}

#[tokio::test]
async fn unknown_types_and_attributes_break_no_reader() {
    let world = World::new().await;
    world.put_json("/v1/catalog/b", json!({"type": "book", "title": "T", "total_pages": 1})).await.is(200);
    let mut item = world.items("CatalogTable").await.remove(0);
    item["added_later"] = json!({"BOOL": true});
    world.put_item("CatalogTable", item.clone()).await;
    (item["pk"], item["type_sk"], item["type"]) =
        (json!({"S": "a"}), json!({"S": "a"}), json!({"S": "song"}));
    world.put_item("CatalogTable", item).await;
    assert_eq!(world.column("/v1/catalog?type=book&limit=1", "id").await, ["b"]);
    world.get("/v1/catalog/a").await.is(404);
}
