//! Files as people save them.

use super::readings;

const CLEAN: &str = r#"{"time":"2020-04-25T13:05:00Z","values":{"value":1234.5}}"#;

#[test]
fn every_way_of_saving_gives_the_clean_result() {
    for (flags, content) in [
        ("", "timestamp,value\n2020-04-25 13:05:00,1234.5"),
        ("", "\u{feff}TIMESTAMP;VALUE\r\n\r\n25.04.2020 13:05;1.234,5\r\n;\r\n"),
        ("", "Boiler log\nDate,2020-05-01\n\nTime\tValue\n4/25/2020 1:05 PM\t1,234.5\n"),
        ("", "sep=;\rDate;Time;Value;\r25/04/2020;13:05:00;1 234,5;\r"),
        ("", ",value,time,note\n0, 1234.5 ,1587819900000,\n"),
        ("", "when,value\n\"Sat, 25 Apr 2020 15:05:00 +0200\",1234.5\nwhen,value\n"),
        ("", "time,value\n\"April 25, 2020 13:05 UTC\",1234.5\n2020-04-26,N/A\n"),
        ("", "time,value\n20200425130500,１２３４．５"),
        ("--timezone +09:00", "time,value\n2020/4/25 22:05,1234.5"),
        ("--date-order ymd", "time,value\n20/04/25 13:05,1234.5"),
        ("--time-format excel", "time;value\n43946,545138889;1234,5"),
        ("--time-format %Y%j%H%M --time-column at", "value,At\n1234.5,20201161305"),
        ("", "\n{\"Timestamp\": 1587819900, \"value\": 1234.5}\r\n\n"),
        ("", CLEAN),
    ] {
        assert_eq!(readings(flags, content), CLEAN, "{content:?}");
    }
    let utf16: Vec<_> = "\u{feff}time\tvalue\r\n2020-04-25T13:05Z\t1234.5"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(readings("", utf16), CLEAN);
}

#[test]
fn cells_keep_their_types_and_digits() {
    let found = readings(
        "",
        "time,tempC,ok,code,id,region,region2\n1587819900,−.5,TRUE,007,9007199254740993,NA,'21\n1587819901,,,,,EU",
    );
    assert!(
        found.contains(
            r#"{"code":"007","id":9007199254740993,"ok":true,"region":"NA","region2":"21","tempC":-0.5}"#
        ),
        "{found}"
    );
}

#[test]
fn a_quoted_cell_may_hold_line_breaks_and_other_separators() {
    let found = readings("", format!("time,note{}2020-01-01,\"a\nb;\"", "\n".repeat(1_100_000)));
    assert_eq!(found, r#"{"time":"2020-01-01T00:00:00Z","values":{"note":"a\nb;"}}"#);
}

#[test]
fn other_rows_settle_an_ambiguous_one() {
    let found = readings("", "time;v\n03/04/2020;1,234\n13/04/2020;1,5\n");
    assert!(found.starts_with(r#"{"time":"2020-04-03T00:00:00Z","values":{"v":1.234}}"#), "{found}");
}

#[test]
fn what_is_ambiguous_or_wrong_names_its_line_and_the_way_out() {
    for (flags, content, line, words) in [
        ("", &b"time,v\r\n\r\n03/04/2020,1\r\n"[..], 3, "--date-order"),
        ("", b"time,v\n13/04/2020,1\n04/13/2020,1\n", 3, "--date-order"),
        ("", b"time;v\n2020-01-01;1,234\n", 2, "--decimal"),
        ("", b"time;v\n2020-01-01;1.234\n", 2, "--decimal"),
        ("", b"time,v\n2020-01-01,1,5\n", 2, "quotes"),
        ("", b"time,v\r\n\r\n2020-01-01,\"open\r\n2020-01-02,2", 3, "never closed"),
        ("", format!("time,v\n2020-01-01,{}", "é".repeat(600_000)).as_bytes(), 2, "1 MB"),
        ("", format!("\n{{\"v\": \"{}\"}}", "é".repeat(600_000)).as_bytes(), 2, "1 MB"),
        ("", b"time,v\n43946.5,1\n", 2, "--time-format"),
        ("", b"time,v\n1.58782E+09,1\n", 2, "rounded"),
        ("", b"time,v\n2020-01-01 10:00 CET,1\n", 2, "--time-format"),
        ("--timezone Europe/Berlin", b"time,v\n2020-10-25 02:30,1\n", 2, "--dst"),
        ("", b"time,v\n2020-01-01,1\nTotal,1\n2020-01-02,1\n", 3, "Total"),
        ("", b"time,v\n2020-01-01,18446744073709551615\n", 2, "values.v"),
        ("", b"time,v\n2020-01-01,caf\xe9\n", 2, "--encoding"),
        ("", b"{\"time\": 1587819900, \"v\": 1}\n{\"v\": 1}\n", 2, "no time"),
    ] {
        let error = readings(flags, content);
        assert!(error.starts_with(&format!("line {line}: ")) && error.contains(words), "{error}");
    }
    assert!(readings("", "2020-01-01,1\n2020-01-02,2\n").contains("no header"));
}
