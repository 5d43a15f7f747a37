//! Formats other than tables, many devices, and several files.

use std::io::Write;

use flate2::write::GzEncoder;

use super::{assert_read, assert_refused, brief, readings, run};

const BY_DEVICE: &str = "--device-column device";
const POINTS: &str =
    r#"a 2026-03-14T10:00 air.celsius=1.5 air.door="open" room="cellar"; b 2026-03-14T10:00 air.celsius=2"#;

const ANNOTATED: &str = "#group,false,false,true,false,false,true,true,true,true
#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string,string
#default,_result,,,,,,air,,
,result,table,_start,_time,_value,_field,_measurement,device,room
,,0,2026-01-01T00:00:00Z,2026-03-14T10:00:00Z,1.5,celsius,,a,cellar
,,1,2026-01-01T00:00:00Z,2026-03-14T10:00:00Z,2,celsius,air,b,
,,1,2026-01-01T00:00:00Z,2026-03-14T11:00:00Z,NaN,celsius,air,b,

#datatype,string,long,string,string,string,dateTime:RFC3339,string,string
,result,table,room,device,_measurement,_time,_field,_value
,,2,cellar,a,air,2026-03-14T10:00:00Z,door,open
";

#[test]
fn every_format_names_a_point_as_the_line_protocol_routes_do() {
    let lines = |zeros: &str| {
        let time = format!("1773482400{zeros}");
        format!(
            "# DDL\nCREATE DATABASE x\nair,device=a,room=cellar celsius=1.5,door=\"open\" {time}\r\n\nair,device=b celsius=2i {time}"
        )
    };
    let pivoted = "#datatype,string,long,dateTime:RFC3339,string,string,string,double,string
#group,false,false,false,true,true,true,false,false
,result,table,_time,_measurement,device,room,celsius,door
,,0,2026-03-14T10:00:00Z,air,a,cellar,1.5,open
,,1,2026-03-14T10:00:00Z,air,b,,2,";
    let table = "time,Device,air.celsius,air.door,room\n1773482400,a,1.5,open,cellar\n1773482400,b,2,,";
    let objects = [
        r#"{"device": "a", "time": 1773482400, "values": {"air.celsius": 1.5, "air.door": "open", "room": "cellar"}}"#,
        r#"{"device": "b", "time": "2026-03-14 10:00", "air.celsius": 2}"#,
    ];
    let array = format!("[\n{}\n]\n", objects.join(",\n").replace(", ", ",\n"));
    let request = format!("{{ \"readings\": {array}}}");
    let files =
        [&lines(""), &lines("000000000"), ANNOTATED, pivoted, table, &objects.join("\n"), &array, &request];
    assert_read(&files.map(|file| (BY_DEVICE, file, POINTS)));
    let upper_case = ANNOTATED.replace("double", "DOUBLE").replace("string", "String");
    assert_read(&[(BY_DEVICE, &upper_case, POINTS)]);
    assert_read(&[(BY_DEVICE, &ANNOTATED.replace(',', ", "), POINTS)]);
    assert_read(&[
        (
            "--device a",
            "m,device=a v=\"x\ny\" 1773482400\nm,device=b v=1 1773482400",
            r#"2026-03-14T10:00 m.v="x\ny"; 2026-03-14T10:00 device="b" m.v=1"#,
        ),
        (
            "--device-column b --device-column a --prefix x- --precision h",
            "m,a=1,b=2 v=1 1",
            "x-2:1 1970-01-01T01:00 m.v=1",
        ),
        (
            "",
            r#"{"date": "2026-03-14", "time": "11:00", "tz": "Europe/Berlin"}"#,
            r#"2026-03-14T10:00 tz="Europe/Berlin""#,
        ),
        ("", r#"{"date": "2026-03-14", "ts": 1773482400}"#, r#"2026-03-14T10:00 date="2026-03-14""#),
        (BY_DEVICE, "time,device,device\n2026-03-14,'007,sda", r#"007 2026-03-14T00:00 device="sda""#),
    ]);
}

#[test]
fn a_bad_line_of_any_format_is_named() {
    let second_value = format!("{ANNOTATED},,3,cellar,a,air,2026-03-14T10:00:00Z,door,shut");
    let failed = format!("{ANNOTATED}\n#datatype,string,string\n,error,reference\n,out of memory,");
    assert_refused(&[
        (BY_DEVICE, "m,device=a v=1 1773482400\nm v=1 1773482400", "line 2…--device-column"),
        ("", "m v=1 1773482400\nm v=1", "line 2…no time"),
        ("", "m v=1 1773482400000000000\nm v=1 1773482400", "line 2…--precision"),
        ("", "m v=x 1773482400\nm v=1 1773482400", "line 1…no number"),
        ("--text v", "m v=1 1773482400", "--text"),
        (BY_DEVICE, &second_value, "line 12…line 5"),
        (BY_DEVICE, &ANNOTATED.replace("#default", "default"), "line 3…header"),
        (BY_DEVICE, &ANNOTATED.replace("#datatype,string,long,string", "#group,,,"), "line 10…#datatype"),
        (BY_DEVICE, &failed, "out of memory"),
        (BY_DEVICE, &ANNOTATED.replace("double", "float"), "line 5…\"float\""),
        (BY_DEVICE, &ANNOTATED[..ANNOTATED.len() - 12], "line 11…cells"),
        (BY_DEVICE, "time,device,v\n2026-03-14,a/b,1", "line 2…'/'"),
        (BY_DEVICE, "time,device,v\n2026-03-14,,1", "line 2…empty"),
        ("", "[{\"time\": 1773482400, \"v\": 1},\n{\"time\": 1773482400,\n\"v\": []}]", "line 2…values.v"),
        ("", "[{\"time\": 1773482400, \"v\": 1},\n", "line 2…not valid JSON"),
        ("", "[{\"time\": 1773482400, \"v\": 1}]\n[]", "must end"),
        ("", &format!("[{{\"v\": \"{}\"}}]", "x".repeat(1 << 20)), "1 MB"),
        ("", r#"{"device": "a", "time": 1773482400, "values": {"v": 1}}"#, "--device-column"),
    ]);
}

#[test]
fn two_devices_whose_columns_join_into_one_id_are_refused() {
    let files = [
        "time,a,b,v\n1773482400,x,y:z,1\n1773482460,ONE,TWO,2",
        "m,a=x,b=y:z v=1 1773482400\nm,a=ONE,b=TWO v=2 1773482460",
        r#"[{"time": 1773482400, "a": "x", "b": "y:z", "v": 1}, {"time": 1773482460, "a": "ONE", "b": "TWO", "v": 2}]"#,
        "#datatype,string,long,dateTime:RFC3339,double,string,string\n,result,table,_time,_value,a,b\n\
        ,,0,2026-03-14T10:00:00Z,1,x,y:z\n,,1,2026-03-14T10:01:00Z,2,ONE,TWO",
    ];
    for file in files {
        let flags = "--device-column a --device-column b";
        let with = |one, two| file.replace("ONE", one).replace("TWO", two);
        assert_refused(&[(flags, &with("x:y", "z"), r#"["x:y", "z"] and ["x", "y:z"]"#)]);
        assert_eq!(readings(flags, with("x", "y:z")).matches(r#""device":"x:y:z""#).count(), 2, "{file}");
    }
}

#[test]
fn a_line_s_field_that_is_no_number_is_left_out() {
    let (_, printed) = run("readings --device d", &[b"m v=NaN 1773482400\nm v=inf,w=1 1773482460"]);
    assert_eq!(brief(&printed), "2026-03-14T10:01 m.w=1");
}

#[test]
fn files_of_different_formats_may_be_given_together_and_gzipped() {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(b"time;v\n14.03.2026;1,5").unwrap();
    let zipped = encoder.finish().unwrap();
    let (plans, printed) = run("readings --device d", &[&zipped, b"m v=2 1773482400"]);
    assert_eq!(brief(&printed), "2026-03-14T00:00 v=1.5; 2026-03-14T10:00 m.v=2");
    assert!(plans.contains("file 1: line protocol\n  time     epoch seconds"), "{plans}");
    assert!(run("readings --device d", &[&zipped, b"time,v\n2026-13-01,1"]).1.starts_with("file 1: line 2"));
    assert!(readings("", &zipped[..zipped.len() - 3]).contains("cut short"));
}
