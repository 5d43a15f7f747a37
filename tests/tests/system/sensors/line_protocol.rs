//! The routes that InfluxDB's clients write to. `test_influxdb.py` holds them against the real ones.

use evenkeel_tests::World;
use serde_json::json;

use crate::sensors::fleet::with_gateway;
use crate::sensors::ingest::gzip;

#[tokio::test]
async fn a_line_is_one_reading_of_the_device_that_the_key_names() {
    let (world, gateway) = with_gateway(World::new().await).await;
    let line = "air,device=boiler,room=cellar celsius=21.5 1767225600000000000";
    gateway
        .with("content-encoding", "gzip")
        .send("POST", "/write?db=any", gzip(line.as_bytes()))
        .await
        .is(204);
    let expected = json!({"time": "2026-01-01T00:00:00Z", "values": {"air.celsius": 21.5, "room": "cellar"}, "tags": ["room"]});
    assert_eq!(world.all("/v1/devices/boiler/readings").await, [expected]);

    let hosts = world.gateway("ann", json!({"device_tags": ["host", "cpu"], "prefix": "ann:"})).await;
    let before = world.now();
    hosts
        .send("POST", "/write?precision=h", "cpu,cpu=0,device=x,host=a idle=9i\ncpu,cpu=0,host=a idle=8i")
        .await
        .is(204);
    let readings = world.all("/v1/devices/ann:a:0/readings").await;
    let time =
        |reading: &serde_json::Value| reading["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(readings.iter().all(|it| (before..world.now()).contains(&time(it))), "not rounded: {readings:?}");
    assert!(readings.iter().any(|reading| reading["values"] == json!({"cpu.idle": 9, "device": "x"})));
    assert_eq!(readings.len(), 2);
    gateway.write_lines("").await.is(204);
}

#[tokio::test]
async fn good_lines_are_stored_and_the_bad_ones_are_named_with_their_cures() {
    let (world, gateway) = with_gateway(World::new().await).await;
    world.put("/v1/users/bob/devices/his").await.is(201);
    let large = format!("m,device=d v=\"{}\" 1", "x".repeat(20_000));
    let bad: [(&[u8], &str); 8] = [
        (b"m,device=his v=1 1", "prefix"),
        (b"m,host=d v=1 1", "device_tags"),
        (b"m,device=a/b v=1 1", "device_tags"),
        (b"m,device=d v=\"\xff\" 1", "UTF-8"),
        (b"m,device=d v=1 1780315200000", "precision"),
        (b"m,device=d,m.v=a v=1 1", "twice"),
        (large.as_bytes(), "limit"),
        (b"m,device=d v=\"a\nm,device=d w=\"b\" 1", "line 10"),
    ];
    let lines =
        [&b"m,device=d v=1 1"[..]].into_iter().chain(bad.map(|bad| bad.0)).chain([&b"m,device=d v=2 2"[..]]);
    let problem =
        gateway.write_lines(Vec::from_iter(lines).join(&b'\n')).await.refuses(400, "2 stored, and 8 refused");
    assert_eq!([&problem["message"], &problem["error"]], [&problem["detail"]; 2]);
    let parts = Vec::from_iter(problem["message"].as_str().unwrap().split(". line ").skip(1));
    assert_eq!(parts.len(), bad.len());
    for ((part, (_, words)), number) in parts.into_iter().zip(bad).zip(2..) {
        assert!(part.starts_with(&format!("{number}: ")) && part.contains(words), "{part}");
    }
    assert_eq!(world.all("/v1/devices/d/readings").await.len(), 2);
    assert_eq!(world.all("/v1/devices/his/readings").await.len(), 0);
}

#[tokio::test]
async fn every_refusal_has_the_message_that_clients_show() {
    let (world, gateway) = with_gateway(World::new().await).await;
    let most = "m,device=d v=1 1\n# not counted\n".repeat(10_000);
    gateway.write_lines(most.clone()).await.is(204);
    let mangled = String::from_utf8_lossy(&gzip(b"m,device=d v=1")).into_owned();
    for (answer, status, words) in [
        (gateway.write_lines(most + "m,device=d v=1 1").await, 413, "10000 lines"),
        (world.write_lines("").await, 401, "write key"),
        (gateway.send("POST", "/write?precision=d", "").await, 400, "precision"),
        (gateway.send("POST", "/write?precison=s", "").await, 400, "precison"),
        (
            gateway.with("content-encoding", "gzip").write_lines(mangled).await,
            400,
            "application/octet-stream",
        ),
    ] {
        assert!(answer.refuses(status, words)["message"].as_str().unwrap().contains(words));
    }
}
