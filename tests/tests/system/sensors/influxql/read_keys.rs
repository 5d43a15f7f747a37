//! A key's tags limit every statement.

use evenkeel_tests::{Client, World, reading};
use serde_json::json;

use super::{T, ask, rows, started};
use crate::sensors::sealing::seal;

/// The south shares the north's group, one of its devices, and a measurement.
async fn north(has_south: bool) -> (World, Client) {
    let (world, gateway, _) = started().await;
    let mut lines = vec![
        "m,device=a,site=north v=1",
        "m,device=b,site=north,state=on v=2",
        "m,device=set,site=south v=3",
    ];
    if has_south {
        lines.extend([
            r#"m,device=a,site=south,secret=x v=40,state="off",hidden=1"#,
            "secret,device=c,site=south v=50",
            "m,device=e v=60",
        ]);
    }
    gateway.write_lines(String::from_iter(lines.iter().map(|line| format!("{line} {T}\n")))).await.is(204);
    // The owner's tag decides what a key sees, though InfluxQL shows the sender's.
    world.patch_device("set", json!({"tags": {"site": "north"}})).await.is(200);
    if has_south {
        let recent = format!("secret,device=a,site=south v=1 {}", world.now().as_second());
        gateway.write_lines(recent).await.is(204);
    }
    let key = world.gateway("ann", json!({"access": "read", "tags": {"site": "north"}})).await;
    (world, key)
}

#[tokio::test]
async fn no_answer_to_one_site_s_key_depends_on_the_other_site_s_data() {
    let [alone, shared] = [north(false).await, north(true).await];
    for _ in ["open", "sealed"] {
        assert_eq!(rows(&shared.1, "SELECT sum(v) FROM /./").await, json!([[0, 6]]));
        for query in [
            "SELECT * FROM /./ GROUP BY *",
            "SELECT * FROM m GROUP BY device ORDER BY time DESC LIMIT 1",
            "SELECT count(*) FROM m WHERE site = 'south' OR secret = 'x' OR site = ''",
            "SELECT v FROM m WHERE state != 'on'",
            "SELECT mean(state) FROM m",
            "SELECT max(v) FROM m GROUP BY device SLIMIT 1 SOFFSET 2",
            "SELECT sum(v) FROM (SELECT * FROM (SELECT max(v) AS v FROM m, secret GROUP BY *))",
            "SHOW MEASUREMENTS; SHOW SERIES; SHOW TAG KEYS; SHOW FIELD KEYS; SHOW TAG VALUES WITH KEY =~ /./",
        ] {
            assert_eq!(ask(&shared.1, query).await.is(200), ask(&alone.1, query).await.is(200), "{query}");
        }
        tokio::join!(seal(&alone.0), seal(&shared.0));
    }
}

#[tokio::test]
async fn a_write_key_reads_nothing_and_another_user_s_key_only_their_own() {
    let (world, gateway, _) = started().await;
    gateway.write_lines(format!("m,device=d v=1 {T}")).await.is(204);
    for query in ["SELECT v FROM m", "SHOW DATABASES; SHOW MEASUREMENTS"] {
        ask(&gateway, query).await.refuses(403, "can only write");
    }
    let bob = world.gateway("bob", json!({"access": "read"})).await;
    assert_eq!(rows(&bob, "SELECT v FROM ann..m WHERE device = 'd'").await, json!([]));
}

#[tokio::test]
async fn damage_is_an_error_that_names_no_other_device_to_a_key_with_tags() {
    let (world, _, reader) = started().await;
    world.register("secret").await;
    world.store("secret", [reading(1, 1)]).await;
    seal(&world).await;
    let object = &world.objects("archive")[0];
    std::fs::write(object, "").unwrap();
    let name = object.file_name().unwrap().to_str().unwrap();
    ask(&reader, "SELECT v FROM readings").await.refuses(500, name);
    let limited = world.gateway("ann", json!({"access": "read", "tags": {"site": "north"}})).await;
    assert!(!ask(&limited, "SELECT v FROM readings").await.is(500).to_string().contains(name));
}
