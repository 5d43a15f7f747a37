//! Tables as loggers, meters and their portals write them.

use super::{assert_read, assert_refused, brief, readings, run};

const TWO: &str = "2026-03-14T10:00 v=1.5; 2026-03-14T11:00 v=2.5";

#[test]
fn the_time_is_found_wherever_it_stands_and_whatever_it_is_called() {
    let same = [
        "v,logged\n1.5,2026-03-14 10:00\n2.5,2026-03-14 11:00",
        "v,logged\n1.5,1773482400\n2.5,1773486000",
        "x,v\n1773482400,1.5\n1773486000,2.5",
        "Start day;Start clock;V\n14/03/2026;10:00:00;1,5\n14/03/2026;11:00:00;2,5",
        "b,v,a\n10:00,1.5,2026-03-14\n11:00,2.5,2026-03-14",
        "date,period,v\n20260314,10:00-11:00,1.5\n20260314,11:00-12:00,2.5",
        "date,hour,v\n2026-03-14,10,1.5\n2026-03-14,11,2.5",
        "Year,Month,Day,Hour,Minute,V\n2026,3,14,10,0,1.5\n2026,3,14,11,0,2.5",
        "#YY MM DD hh mm v\n#yr mo dy hr mn m/s\n2026 03 14 10 00 1.5\n2026 03 14 11 00 2.5",
        "# V,YYYYMMDD,   HH\n  1.5,20260314,   10\n  2.5,20260314,   11",
        "Date,Time,V\n2026-03-14 00:00:00,10:00,1.5\n2026-03-14 00:00:00,11:00,2.5",
        "Date,Time,Half,V\n03/14/2026,10:00,AM,1.5\n03/14/2026,11:00,AM,2.5",
        "Logger,X1\nStart,2026-03-14 09:00\nEnd,2026-03-14 12:00\nx,v\n2026-03-14 10:00,1.5\n2026-03-14 11:00,2.5",
        "Datum (TT.MM.JJJJ);von;v\n14.03.2026;10:00;1,5\n14.03.2026;11:00;2,5",
        "Zone,West\ntime,v\nMin,1.5\nMax,2.5\n2026-03-14 10:00,1.5\n2026-03-14 11:00,2.5\n(2 rows)\n© 2026 Acme",
        "date,time,v\n20260314,1000,1.5\n20260314,1100,2.5",
        "year,month,day,hhmmss,v\n2026,3,14,100000,1.5\n2026,3,14,110000,2.5",
        "MESS_DATUM;V\n2026031410;1.5\n2026031411;2.5",
        "日時,v\n2026年3月14日 10:00,1.5\n2026年3月14日 11:00,2.5",
    ];
    assert_read(&same.map(|file| ("", file, TWO)));
    assert_read(&[
        (
            "",
            "meter,readingday,v\n871600000000000123,2026-03-14,4.5",
            "2026-03-14T00:00 meter=871600000000000123 v=4.5",
        ),
        (
            "",
            "meter,x\n1712345678,2026-03-14\n1712345679,2026-03-14",
            "2026-03-14T00:00 meter=1712345678; 2026-03-14T00:00 meter=1712345679",
        ),
        (
            "",
            "fitted,x\n2020-01-01,2026-03-14 10:00\n2020-01-01,2026-03-14 11:00",
            r#"2026-03-14T10:00 fitted="2020-01-01"; 2026-03-14T11:00 fitted="2020-01-01""#,
        ),
        (
            "",
            "date,sunrise,hour\n2026-03-14,6:30,15\n2026-03-15,6:28,14",
            r#"2026-03-14T00:00 hour=15 sunrise="6:30"; 2026-03-15T00:00 hour=14 sunrise="6:28""#,
        ),
        (
            "",
            "date,time,v\n2026-03-14,23:00,1\n2026-03-14,24:00,2",
            "2026-03-14T23:00 v=1; 2026-03-15T00:00 v=2",
        ),
        ("", "time,v\n2025-12-31T24:00:00+01:00,1", "2025-12-31T23:00 v=1"),
        ("", "time,v\n800000000,1", "1995-05-09T06:13:20Z v=1"),
        ("", "time,v\n2026031423,1\n2026031424,2", "2026-03-14T23:00 v=1; 2026-03-15T00:00 v=2"),
        (
            "",
            "Date,Reading Time,V\n2026-03-14,10:00,1\n2026-03-15,11:00,2",
            "2026-03-14T10:00 v=1; 2026-03-15T11:00 v=2",
        ),
        (
            "",
            "date,hour,min,max\n2026-03-14,10,5,9\n2026-03-14,11,6,9",
            "2026-03-14T10:00 max=9 min=5; 2026-03-14T11:00 max=9 min=6",
        ),
        (
            "",
            "received,when\n1234567890,2026-03-14\n1234569890,2026-03-15",
            "2026-03-14T00:00 received=1234567890; 2026-03-15T00:00 received=1234569890",
        ),
        (
            "",
            "calibrated,x\n2026-01-01,2026-03-14\n2026-02-01,2026-03-15",
            r#"2026-03-14T00:00 calibrated="2026-01-01"; 2026-03-15T00:00 calibrated="2026-02-01""#,
        ),
        (
            "",
            "date,peak\n2026-03-14,10:00\n2026-03-14,10:00",
            r#"2026-03-14T00:00 peak="10:00"; 2026-03-14T00:00 peak="10:00""#,
        ),
        (
            "--device-column id",
            "date,id,sunrise\n2026-03-14,a,6:10\n2026-03-14,b,6:20",
            r#"a 2026-03-14T00:00 sunrise="6:10"; b 2026-03-14T00:00 sunrise="6:20""#,
        ),
        (
            "",
            "date,duration\n2026-03-14,0:45\n2026-03-14,1:20",
            r#"2026-03-14T00:00 duration="0:45"; 2026-03-14T00:00 duration="1:20""#,
        ),
        (
            "",
            "date,runtime\n2026-03-14,1\n2026-03-14,2",
            "2026-03-14T00:00 runtime=1; 2026-03-14T00:00 runtime=2",
        ),
        (
            "",
            "time,ts\n2026-03-14T10:00Z,1773400000\n2026-03-14T10:00Z,1773400060",
            "2026-03-14T10:00 ts=1773400000; 2026-03-14T10:00 ts=1773400060",
        ),
        (
            "",
            "date,hour,v\n2026-03-14,0,1\n2026-03-15,0,1\n2026-03-14,1,2",
            "2026-03-14T00:00 v=1; 2026-03-15T00:00 v=1; 2026-03-14T01:00 v=2",
        ),
        (
            "",
            "x,day\n1234567890,20260314\n1234567891,20260314",
            "2026-03-14T00:00 x=1234567890; 2026-03-14T00:00 x=1234567891",
        ),
        (
            "",
            "created_at,next_service\n1773482400,2026-01-02",
            r#"2026-03-14T10:00 next_service="2026-01-02""#,
        ),
        ("", "dt,v\n1773482400,1\n1773482400,2", "2026-03-14T10:00 v=1; 2026-03-14T10:00 v=2"),
        ("", "n,time\n1,2026-03-14\nTotal,2026-03-14", "2026-03-14T00:00 n=1"),
        (
            "",
            "time,wind dir\n2026-03-14,090\n2026-03-15,270",
            "2026-03-14T00:00 wind dir=90; 2026-03-15T00:00 wind dir=270",
        ),
        ("--time-format excel", "x,v\n46095.5,1", "2026-03-14T12:00 v=1"),
        ("--time-format %y%m%d%H%M%S", "time,v\n260314100000,1.5\n260314110000,2.5", TWO),
        (
            "--time-column d --time-column t --time-format %Y-%m-%d~%H%M",
            "d,t,v\n2026-03-14,1000,1.5\n2026-03-14,1100,2.5",
            TWO,
        ),
        ("--columns n,time,v", "Logger 5\n;2026.03.14 10:00;1.5\n;2026.03.14 11:00;2.5", TWO),
    ]);
}

#[test]
fn a_time_that_could_be_something_else_is_refused() {
    assert_refused(&[
        ("", "time,v\n260314100000,1\n260314101500,2", "line 2…--time-format"),
        ("", "time,v\n1703141000,1\n1703141015,2", "line 2…--time-format"),
        ("", "time,v\n202603141000,1\n202613451000,2", "line 3…--time-format"),
        ("", "x,v\n871600000000000123,1\n871600000000000124,2", "--time-column"),
        ("", "x,v\n1712345678,1\n1712345678,2", "--time-column"),
        ("", "serial,v\n1712345678,1\n1712345679,2", "--time-column"),
        ("", "date,time,v\n2026-03-14,945,1\n2026-03-14,1015,2", "--time-column"),
        ("", "year,month,day,time,v\n2026,3,14,900,1\n2026,3,14,1100,2", "--time-column"),
        ("", "x,v,y\n1773482400,1,2020-01-01\n1773482460,2,2020-01-02", "--time-column"),
        ("", "date,time,v\n2026-03-14,9 AM,1\n2026-03-15,1 PM,2", "--time-column"),
        ("", "date,period,v\n2026-03-14,1,1\n2026-03-14,2,2", "\"period\""),
        ("", "time,v\n2026-03-14 24:30,1", "line 2…time of day"),
        ("--time-column at", "time,v\n2026-03-14,1", "--time-column"),
    ]);
}

#[test]
fn the_whole_column_settles_the_order_of_its_dates() {
    assert_read(&[
        ("", "time;v\n25.06.20 23:45;1\n26.06.20 00:00;2", "2020-06-25T23:45 v=1; 2020-06-26T00:00 v=2"),
        ("", "time;v\n01.01.2026;1\n01.02.2026;2", "2026-01-01T00:00 v=1; 2026-02-01T00:00 v=2"),
        ("", "Date (MM/DD/YY),V\n03/04/26,1", "2026-03-04T00:00 v=1"),
        ("", ",a,b\n,Analog,Analog\nYY.MM.DD,[W],[W]\n26.03.04,1,2", "2026-03-04T00:00 a=1 b=2"),
        ("", "time,v\n3/4/26,1\n3/14/26,2", "2026-03-04T00:00 v=1; 2026-03-14T00:00 v=2"),
        ("", "time;v\n03.04.2026;1\n03.14.2026;2", "2026-03-04T00:00 v=1; 2026-03-14T00:00 v=2"),
        (
            "--date-order ymd",
            "time;v\n25.06.20 23:45;1\n25.06.21 00:00;2",
            "2025-06-20T23:45 v=1; 2025-06-21T00:00 v=2",
        ),
    ]);
    assert_refused(&[
        ("", "time;v\n25.06.20 23:45;1\n25.06.21 00:00;2", "line 2…--date-order ymd"),
        (
            "",
            "date;time;v\n03.01.2026;23:00;1\n03.02.2026;00:00;1\n03.02.2026;01:00;1\n03.03.2026;01:00;1",
            "--date-order mdy",
        ),
        ("", "time;v\n24.06.03;1\n24.06.10;1", "--date-order ymd"),
        ("", "time;v\n26.03.30 10:00;1", "--date-order ymd"),
        ("", "time,v\n14/03/26,1", "--date-order"),
        ("", "time;v\n14.03.26;1\n31.02.26;1", "line 3…no date"),
    ]);
}

#[test]
fn a_zone_that_the_file_states_is_followed_or_asked_for() {
    let rows = "2026-03-14 05:00,1.5\n2026-03-14 06:00,2.5";
    for head in [
        "\"When, GMT-05:00\",v",
        "time (UTC-5),v",
        "Time [America/Chicago],v",
        "time,v\nUTC-05:00,kWh",
        "# time zone: -05:00\ntime,v",
        "Site,Time Zone,Height\nhill,-5,12\ntime,v",
        "All times are in UTC-5\ntime,v",
        "# Station timezone: Asia/Tokyo\n# Times: UTC-5\ntime,v",
        "time_utc_minus_5,v",
        "time (Chicago),v",
        "Instrument number  =  UTC-5 \ntime,v",
        "Hill,GMT-05:00\ntime,v",
        "UTC-5\ntime,v",
    ] {
        assert_read(&[
            ("", &format!("{head}\n{rows}"), TWO),
            ("--timezone=-05:00", &format!("{}\n{rows}", head.replace('5', "3")), TWO),
        ]);
    }
    for head in [
        "time (EST),v",
        "time (SAST),v",
        "timeCET,v",
        "Time zone,4\ntime,v",
        "Timezone: (UTC-05:00) Eastern Time\ntime,v",
    ] {
        assert_refused(&[("", &format!("{head}\n{rows}"), "--timezone")]);
    }
    assert_read(&[("", "Exported at 09:00 UTC+2\ntime,v\n2026-03-14 10:00,1.5\n2026-03-14 11:00,2.5", TWO)]);
    assert_refused(&[("", "time,tz_cd,v\n2026-03-14 05:00,EST,1", "--timezone")]);
    assert_read(&[("", "time (CET),v\n2026-03-14T11:00+01:00,1.5\n2026-03-14T11:00Z,2.5", TWO)]);
}

#[test]
fn the_order_of_the_rows_shows_which_of_a_repeated_hour_is_which() {
    let file = |clocks: &str| {
        format!("time,v\n{}", String::from_iter(clocks.split(' ').map(|it| format!("2025-10-26 {it},1\n"))))
    };
    let vienna = |clocks| {
        brief(&readings("--timezone Europe/Vienna", file(clocks)))
            .replace("2025-10-26T", "")
            .replace(" v=1", "")
    };
    assert_eq!(vienna("02:00 02:30 02:00 02:30 03:00"), "00:00; 00:30; 01:00; 01:30; 02:00");
    assert_eq!(vienna("03:00 02:30 02:00 02:30 02:00"), "02:00; 01:30; 01:00; 00:30; 00:00");
    assert_eq!(vienna("02:00 02:00 03:00"), "00:00; 01:00; 02:00");
    for unclear in [
        "02:00 02:30 03:00",
        "02:00 02:00 02:30 02:30",
        "01:00 01:00 02:00 02:00",
        "02:00 02:15 02:15 02:30",
        "02:00 02:30 02:15 02:45",
    ] {
        assert!(vienna(unclear).contains("--dst"), "{unclear}");
    }
    let two =
        "id,time,v\na,2025-10-26 02:00,1\nb,2025-10-26 02:00,1\na,2025-10-26 02:00,1\nb,2025-10-26 02:00,1";
    let expected =
        "a 2025-10-26T00:00 v=1; b 2025-10-26T00:00 v=1; a 2025-10-26T01:00 v=1; b 2025-10-26T01:00 v=1";
    assert_read(&[("--timezone Europe/Vienna --device-column id", two, expected)]);
}

#[test]
fn a_column_decides_the_type_of_its_cells() {
    for (flags, cells, expected) in [
        ("", "4A10B7F2 410772E3 41077203", r#""4A10B7F2" "410772E3" "41077203""#),
        ("", "410772E3 41077203", r#""410772E3" "41077203""#),
        ("", "4A10B7F2 41077203 41077204", r#""4A10B7F2" "41077203" "41077204""#),
        ("", "01234 12345", r#""01234" "12345""#),
        ("", "1.2.3 1.10", r#""1.2.3" "1.10""#),
        ("", "12A 13 14B", r#""12A" "13" "14B""#),
        ("", "AB1F 12E4 1234", r#""AB1F" "12E4" "1234""#),
        ("", "12 E01 E02", r#"12 "E01" "E02""#),
        ("", "192.168.100.200", r#""192.168.100.200""#),
        ("", "08.5 12.5 -01.5", "8.5 12.5 -1.5"),
        ("", "08 12", "8 12"),
        ("", "08 12 LO", r#"8 12 "LO""#),
        ("", "1e5 2", "100000 2"),
        ("", "(1.5) 2.5- 3", "-1.5 -2.5 3"),
        ("", "(1) (2)", r#""(1)" "(2)""#),
        ("", "1.5 #DIV/0! inf -Infinity NAN --- ? MM #NV Err:502 -1.#IND00 2.5", "1.5 2.5"),
        ("", "INF WRN", r#""INF" "WRN""#),
        ("", "INF", r#""INF""#),
        ("", "21 22 E01", r#"21 22 "E01""#),
        ("", "21.50 off 007", r#"21.5 "off" "007""#),
        ("", "=\"12\" =\"007\"", r#""12" "007""#),
        ("", "12A 13.0 14B", r#""12A" 13 "14B""#),
        ("--text v", "1.50 true N/A", r#""1.50" "true" "N/A""#),
        ("--number V", "007 N/A 008", "7 8"),
    ] {
        let rows = cells.split(' ').zip(1_767_225_600..).map(|(cell, time)| format!("{time},{cell}\n"));
        let found = brief(&readings(flags, format!("time,v\n{}", String::from_iter(rows))));
        assert_eq!(
            Vec::from_iter(found.split("; ").map(|it| it.rsplit('=').next().unwrap())).join(" "),
            expected
        );
    }
    assert_read(&[(
        "",
        "time;a;b\n2026-03-14;1,5;1.5\n2026-03-15;1,234;1.234",
        "2026-03-14T00:00 a=1.5 b=1.5; 2026-03-15T00:00 a=1.234 b=1.234",
    )]);
    assert_refused(&[
        ("--number v", "time,v\n2026-03-14,off", "line 2…--number"),
        ("--text w", "time,v\n2026-03-14,1", "no column \"w\""),
    ]);
}

#[test]
fn a_logger_s_settings_in_comments_are_neither_a_header_nor_a_reading() {
    for settings in [
        "##\tChart\tx",
        "#R\tRecorder\t12074",
        "##\tChart\tx\n#D\t2026-03-14 09:00\t410",
        "#2\tDate:\n##\tAxis\t0\tHeat\n##\tChart\tx\n#D\tData:\t2\t2026-03-14 10:00",
    ] {
        let file = format!("{settings}\n1\t2026-03-14 10:00\t1.5\n2\t2026-03-14 11:00\t2.5");
        assert_refused(&[("", &file, "no header…--columns")]);
        assert_read(&[(
            "--columns n,time,v",
            &file,
            "2026-03-14T10:00 n=1 v=1.5; 2026-03-14T11:00 n=2 v=2.5",
        )]);
    }
    let expected = r##"2026-03-14T00:00 id="#12"; 2026-03-15T00:00 id="7""##;
    assert_read(&[("--columns id,time --text id", "#12,2026-03-14\n7,2026-03-15", expected)]);
    let ids = "id,time\n#A,2026-03-14\n7,2026-03-15";
    assert_read(&[("--text id", ids, r##"2026-03-14T00:00 id="#A"; 2026-03-15T00:00 id="7""##)]);
}

#[test]
fn a_lone_mark_is_a_gap_and_no_comment() {
    let file = "#,2026-03-14,1\n7,2026-03-15,2";
    let expected = "2026-03-14T00:00 v=1; 2026-03-15T00:00 n=7 v=2";
    assert_read(&[("--columns n,time,v", file, expected), ("", &format!("n,time,v\n{file}"), expected)]);
    assert_refused(&[("", "time,v\n2026-03-14,2\n#,5\n2026-03-15,3", "line 3")]);
}

#[test]
fn lines_that_are_no_data_are_skipped_around_the_data() {
    let (first, second) = ("2026-03-14 10:00,1.5", "2026-03-14 11:00,2.5");
    for file in [
        "\"TOA5\",\"hill\",\"1\"\n\"TIMESTAMP\",\"v\"\n\"TS\",\"Deg C\"\n\"\",\"Avg\"\n@1\n@2",
        "when,v\nyyyy-mm-dd hh:mm,[m/s]\n@1\n@2",
        "Meter,Main\nStart,2026-03-14\nSerial,871600000123\nwhen,v\n@1\n@2",
        "# a, b\ntime,v\n# c, d\n@1\n// e\n#2026-03-14 10:30,9\n@2",
        "Site,Date,Height\nhill,2020-01-01,412\ntime,v\n@1\n@2",
        "# a, b\n# time,v\n@1\n@2",
        "time,v\nDate/Time,°C\n@1\n########\n@2",
        "time,v\n20d,14n\n@1\n@2",
        "time,v\n--------\n@1\n@2\n\nGesamtverbrauch,4\n2 records\nExported on 2026-03-15",
        "Hill\ntime,v\n,°C\n@1\nTotal,1.5\nHill\ntime,v\n,°C\n@2",
    ] {
        assert_read(&[("", &file.replace("@1", first).replace("@2", second), TWO)]);
    }
    assert_read(&[(
        "--skip-rows 2",
        &format!("\"open\n2026-01-01,9\nx,v\nsomething,else\n{first}\n{second}"),
        TWO,
    )]);
    for (file, words) in [
        ("time,v\n@1\nrestarted\n@2", "line 3…restarted"),
        ("x,v\n@1\noops,y\n@2\n@2", "line 3…oops"),
        ("time,v\n2026-13-45 09:00,1\n@1", "line 2…no date"),
        ("time,v\n,1\n@1", "line 2…empty"),
        ("time,v\n@1\nN/A,2", "line 3"),
        ("time,v\n@1\nInvalid Date,2", "line 3"),
        ("time,v\n@1\n,off", "line 3…empty"),
        ("time,v,w\n@1\n,2,max reached", "line 3…empty"),
        ("time,state\nSat Mar 14 10:00:00 2026,on", "line 2…--time-format"),
        ("time,v\n@1\n2026-03-14 1", "line 3"),
        ("time,v\n@1\nMär 14 2026 11:00,2", "line 3"),
        ("time,v\n@1\n# a,\"b\n@2\n# c\"\n@2", "line 3…quote"),
        ("time,v\nmorning,1\nevening,2", "line 2…morning"),
        ("@1\noops,y\n@2", "no header"),
        ("time,v\n@1\ntime,v,w\n@2,1\n@2,2", "line 3…header unlike"),
        ("time,v\n@1\ntime,w\n@2", "line 3"),
    ] {
        assert_refused(&[("", &file.replace("@1", first).replace("@2", second), words)]);
    }
}

#[test]
fn columns_may_be_lined_up_repeated_or_without_a_name() {
    assert_read(&[
        ("", "time              v\n2026-03-14 10:00  1.5\n2026-03-14 11:00  2.5", TWO),
        ("", "time v\n2026-03-14 10:00 1.5\n2026-03-14 11:00 AM   2.5", TWO),
        ("", "Date Time V\n2026-03-14 10:00 1.5\n2026-03-14 11:00 2.5", TWO),
        (
            "",
            "Time        Air temp  Door\n2026-03-14  1.5       half open",
            r#"2026-03-14T00:00 air temp=1.5 door="half open""#,
        ),
        ("", "\"time\" \"v\"\n\"1\" \"2026-03-14 10:00\" 1.5\n\"2\" \"2026-03-14 11:00\" 2.5", TWO),
        ("", "time,v\n1,2026-03-14 10:00,1.5\n2,2026-03-14 11:00,2.5", TWO),
        ("", "\"v\"\n\"2026-03-14 10:00\",1.5\n\"2026-03-14 11:00\",2.5", TWO),
        ("", "\"x\",\"v\"\n\"2026-03-14 10:00\",1.5,\n\"2026-03-14 11:00\",2.5,", TWO),
        ("", ",v\n2026-03-14 10:00,1.5\n2026-03-14 11:00,2.5", TWO),
        ("", ",time,v\nhill,2026-03-14,1", r#"2026-03-14T00:00 row="hill" v=1"#),
        ("", "Time,v,V,v_2\n2026-03-14,1,2,3", "2026-03-14T00:00 v=1 v_2=3 v_3=2"),
    ]);
    assert_refused(&[
        ("", "time        a    b\n2026-03-14  1    2\n2026-03-15       2", "line 3…2 cells"),
        ("", "n,x,v\n1,2026-03-14,1,5", "line 2…no name"),
        ("", "x,v\n2026-03-14,1,5", "line 2…no name"),
    ]);
}

#[test]
fn the_plan_says_how_the_file_is_read() {
    let file = "Hill\nDay;Clock (UTC+1);Level;Door\n;;m;\n14/03/2026;10:00;1,5;open\n# moved\n14/03/2026;11:00;dry;shut\nTotal;;1,5;";
    let expected = r#"file 0: a table separated by semicolons, with its header on line 2
  time     the columns "Day", "Clock (UTC+1)": "14/03/2026 10:00" is day, month, year, in UTC+01, as the file states
  first    2026-03-14T09:00:00Z
  last     2026-03-14T10:00:00Z
  field    "door": text
  field    "level": number (line 4) and text (line 6)
  skipped  4 in all: line 1 (above the header), line 3 (not data), line 5 (comment), line 7 (not data)"#;
    assert_eq!(run("readings --device d", &[file.as_bytes()]).0, expected);
}
