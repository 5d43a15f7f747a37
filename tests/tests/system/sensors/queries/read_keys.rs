//! A read key sees the series that have its tags, and no sign of any other.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use evenkeel_tests::{Client, MINUTE, World, reading};
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::plain::{Tags, is_near};
use super::random::{Site, ask};
use crate::sensors::sealing::seal;

async fn key_for(world: &World, tags: Value) -> Client {
    world.gateway("ann", json!({"access": "read", "tags": tags})).await
}

/// The north has the same history whatever the seed. The south shares its groups, and some of its devices.
async fn with_south(seed: Option<u64>) -> Site {
    let north = &mut StdRng::seed_from_u64(7);
    let mut site = Site::new(north).await;
    let own = Vec::from_iter(site.fleet.tags.clone());
    for (device, _) in
        own.iter().filter(|(_, set)| set.get("site").is_none_or(|it| it == "north")).cycle().take(12)
    {
        site.write(north, device, Tags::from([("site".into(), "north".into())])).await;
    }
    let Some(south) = &mut seed.map(StdRng::seed_from_u64) else { return site };
    let secrets = ["a-secret", "member-1-secret", "z-secret"];
    site.gateway.ingest("", secrets.map(|device| (device, reading(site.world.now(), 1)))).await.is(200);
    let others =
        own.iter().filter(|(_, set)| set.get("site").is_none_or(|it| it == "south")).map(|it| it.0.as_str());
    for device in others.chain(secrets).cycle().take(16) {
        site.write(
            south,
            device,
            Tags::from([("site".into(), "south".into()), ("secret".into(), "x".into())]),
        )
        .await;
    }
    site
}

#[tokio::test]
async fn no_answer_to_one_site_s_key_depends_on_the_other_site_s_data() {
    let (sites, mut keys, mut items) = ([with_south(None).await, with_south(Some(1)).await], Vec::new(), 0);
    for site in &sites {
        keys.push(key_for(&site.world, json!({"site": "north"})).await);
    }
    let random = &mut StdRng::seed_from_u64(1);
    for round in 0..40 {
        let mut ask = ask(random);
        match round % 8 {
            0 => ask.tags.push(("site", "south")),
            1 => ask.tags = vec![("device", "a-secret")],
            2 => ask.by = Some(vec!["secret"]),
            _ => {}
        }
        for view in ["summary", "state", "readings"] {
            let path = format!("/v1/query/{}", ask.query(view));
            let [one, other] = [keys[0].all(&path).await, keys[1].all(&path).await];
            assert!(one.len() == other.len() && one.iter().zip(&other).all(|(a, b)| is_near(a, b)), "{path}");
            items += one.len();

            let cursor = keys[1].get(&path.replace("limit=1000", "limit=1")).await.is(200)["next"].take();
            let bytes = URL_SAFE_NO_PAD.decode(cursor.as_str().unwrap_or_default()).unwrap();
            let text = String::from_utf8_lossy(&bytes);
            assert!(!text.contains("-secret") && !text.contains(r#""member":"#), "{path}");
        }
        if round == 15 {
            futures::future::join_all(sites.iter().map(|site| seal(&site.world))).await;
        }
    }
    assert!(items > 1_000, "{items}");
}

#[tokio::test]
async fn damage_names_no_other_device_to_a_key_with_tags() {
    let world = World::new().await;
    world.register("secret").await;
    world.store("secret", [reading(1, 1)]).await;
    seal(&world).await;
    std::fs::write(&world.objects("archive")[0], "").unwrap();
    let name = world.objects("archive")[0].file_name().unwrap().to_str().unwrap().to_owned();
    key_for(&world, json!({})).await.get("/v1/query/readings").await.refuses(500, &name);
    let problem = key_for(&world, json!({"site": "north"})).await.get("/v1/query/readings").await.is(500);
    assert!(problem["code"] == "archive_damaged" && !problem.to_string().contains(&name), "{problem}");
}

#[tokio::test]
async fn a_read_key_is_made_listed_and_revoked_and_takes_no_setting_of_a_write_key() {
    let world = World::with(|options| options.set("ONLY_OPERATORS_REGISTER", true)).await;
    let ann = world.bearing("user:ann");
    let make = async |body: Value| ann.send("POST", "/v1/users/ann/keys", body.to_string()).await;
    for (body, field) in [
        (json!({"name": "n", "tags": {"site": "a"}}), "only a read key"),
        (json!({"name": "n", "access": "read", "register": true}), "register"),
        (json!({"name": "n", "access": "read", "tags": {"site": ""}}), "tags.site"),
        (json!({"name": "n", "access": "read", "tags": {"a:b": "c"}}), "tags.a:b"),
        (json!({"name": "n", "access": "all"}), "access"),
    ] {
        make(body).await.refuses(400, field);
    }
    let made = make(json!({"name": "n", "access": "read", "tags": {"site": "a"}})).await.is(201);
    let listed = &world.all("/v1/users/ann/keys").await[0];
    assert_eq!(
        json!([listed["access"], listed["tags"], listed["key"]]),
        json!(["read", {"site": "a"}, null])
    );
    let key = world.bearing(made["key"].as_str().unwrap());
    key.get("/v1/query/state").await.is(200);
    world.delete(&format!("/v1/users/ann/keys/{}", made["id"].as_str().unwrap())).await.is(204);
    world.advance(MINUTE / 30);
    key.get("/v1/query/state").await.is(401);
}
