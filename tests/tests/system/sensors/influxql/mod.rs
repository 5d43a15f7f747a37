//! InfluxQL, where InfluxDB cannot be the judge. `tests/programs/test_influxql.py` compares the rest with it.

mod answers;
mod limits;
mod read_keys;
mod work;

use evenkeel_tests::{Answer, Client, World};
use serde_json::{Value, json};

/// 2026-03-01T00:00:00Z.
const T: i64 = 1_772_323_200;

/// With a gateway and a read key of ann's.
async fn started() -> (World, Client, Client) {
    let world = World::new().await;
    let (gateway, reader) =
        (world.gateway("ann", json!({})).await, world.gateway("ann", json!({"access": "read"})).await);
    (world, gateway, reader)
}

async fn ask(client: &Client, query: &str) -> Answer {
    let form = form_urlencoded::Serializer::new(String::new()).append_pair("q", query).finish();
    client.send("POST", "/query?epoch=s", form).await
}

async fn tables(client: &Client, query: &str) -> Vec<Value> {
    ask(client, query).await.is(200)["results"][0]["series"].as_array().cloned().unwrap_or_default()
}

/// Those of all tables, with times as seconds since [`T`].
async fn rows(client: &Client, query: &str) -> Value {
    let mut rows = Vec::from_iter(
        tables(client, query).await.iter().flat_map(|table| table["values"].as_array().unwrap().clone()),
    );
    for row in &mut rows {
        if let Some(time) = row[0].as_i64().filter(|time| *time > 0) {
            row[0] = (time - T).into();
        }
    }
    rows.into()
}
