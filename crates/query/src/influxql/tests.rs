use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;

/// Between them they have every clause and kind of token.
const VALID: [&str; 7] = [
    r#"SELECT mean ( "a" :: field ) * -2 AS "b" , abs ( derivative ( max ( /x\/y/ ) , 1s ) ) FROM db . rp . m , /n/ WHERE ( t = 'it\'s' OR t =~ /^(a|b)$/ ) AND v >= $n AND time > now ( ) - 1h30m GROUP BY time ( 5m , -1m ) , * fill ( 0.5 ) ORDER BY time DESC LIMIT 3 OFFSET 1 SLIMIT 2 SOFFSET 1 tz ( 'Europe/Berlin' )"#,
    "SELECT top ( v , t , 3 ) , t FROM ( SELECT a % 2 AS v FROM ( SELECT * FROM m ) GROUP BY t ) WHERE '2026-01-01 10:00:00' < time -- why\n ;",
    "select count ( distinct v ) , percentile ( v , 99.9 ) , moving_average ( sum ( v ) , 3 ) from m /* why */ where time <= 1700000000000ms group by time ( 1w ) fill ( linear )",
    "SHOW TAG VALUES ON db FROM m WITH KEY IN ( a , \"b\" ) WHERE c !~ /d/ AND time > 0 LIMIT 2 ; SHOW SERIES ; SHOW TAG KEYS",
    "SHOW MEASUREMENTS WITH MEASUREMENT =~ /(?i)a?/ ; SHOW FIELD KEYS FROM rp . m",
    "SHOW RETENTION POLICIES ON db ; SHOW DATABASES",
    r#"CREATE DATABASE "a;\" b" WITH NAME autogen"#,
];

fn parsed(text: &str) -> Result<Vec<Statement>, String> {
    parse(
        text,
        json!({"n": 1, "list": [], "text": "a".repeat(1 << 10)}).as_object().unwrap(),
        Timestamp::UNIX_EPOCH,
    )
}

#[track_caller]
fn assert_refused(text: &str, words: &str) {
    let cause = parsed(text).err().unwrap_or_else(|| panic!("{text:.80} is not refused"));
    assert!(cause.contains(words) && cause.len() < 300, "{text:.80}: {cause}");
}

#[test]
fn what_is_not_covered_is_refused_by_name_with_all_that_stands_beside_it() {
    for (text, words) in [
        ("DROP MEASUREMENT m", "`DROP MEASUREMENT m` is not supported"),
        ("DELETE FROM m", "`DELETE FROM m` is not supported"),
        ("SHOW SERIES CARDINALITY", "`SHOW SERIES CARDINALITY` is not supported"),
        ("SHOW USERS", "`SHOW USERS` is not supported"),
        ("CREATE DATABASE a DROP DATABASE a", "found `DROP DATABASE a`"),
        ("SELECT v INTO n FROM m", "INTO is not supported"),
        ("SELECT holt_winters(mean(v), 1, 1) FROM m", "holt_winters() is not supported"),
        ("SELECT v::integer FROM m", "::integer is not supported"),
        ("SELECT v FROM m ORDER BY v", "ORDER BY"),
        ("SELECT v FROM m WHERE time < 5s OR time > 9s", "OR between conditions on time"),
        ("SELECT v FROM m WHERE time < 5s OR a = 'b'", "OR between conditions on time"),
        ("SELECT v FROM m WHERE time != 5s", "time !="),
        ("SELECT v FROM m WHERE time + 1s > 5s", "time must stand alone"),
        ("SELECT v FROM m WHERE time > '20260101'", "'20260101' is no time"),
        ("SELECT v FROM m WHERE time > now() - 1y", "a duration in"),
        ("SELECT v FROM m WHERE mean(v) > 1", "mean() is not supported in a condition"),
        ("SELECT v FROM m WHERE a", "must compare"),
        ("SELECT v FROM m WHERE a = 'b", "closing quote"),
        ("SELECT v FROM m WHERE a =~ /(?i)é/", "only with ASCII letters"),
        ("SELECT v FROM m WHERE a =~ /(/", "regular expression is refused"),
        ("SELECT v FROM m WHERE a = $missing", "params has no \"missing\""),
        ("SELECT v FROM m WHERE a = $list", "params.list must be"),
        ("SELECT v FROM m GROUP BY time(1m)", "needs a function"),
        ("SELECT mean(v) FROM m GROUP BY time(0s)", "above zero"),
        ("SELECT mean(v) FROM m tz('Mars/Base')", "time zone"),
        ("SELECT mean(v + 1) FROM m", "mean() takes a field"),
        ("SELECT derivative(mean(v)) FROM m", "needs GROUP BY time()"),
        ("SELECT mean(v), a FROM m", "only a selector"),
        ("SELECT top(v, 2), max(v) FROM m", "top() takes one field"),
        ("SELECT v > 1 FROM m", "only in WHERE"),
        ("SELECT 1 FROM m", "must have a field"),
        ("SELECT v FROM (SELECT v FROM m ORDER BY time DESC)", "ORDER BY of the statement around it"),
        ("SHOW SERIES WHERE v > 1", "only on tags and time"),
    ] {
        assert_refused(&format!("SHOW DATABASES; {text}"), words);
    }
    assert_refused(" ; ", "is missing");
}

#[test]
fn each_limit_lets_through_what_is_within_it() {
    let nested = |n: usize| format!("SELECT {}v{} FROM m", "abs(1 + -".repeat(n), ")".repeat(n));
    let subqueries = |n: usize| format!("{}SELECT v FROM m{}", "SELECT v FROM (".repeat(n), ")".repeat(n));
    let matching = |pattern: String| format!("SELECT v FROM m WHERE a =~ /{pattern}/");
    type Text<'a> = &'a dyn Fn(usize) -> String;
    let limits: [(Text, usize, &str); 10] = [
        (&|n| format!("SELECT v{} FROM m", " + v".repeat(n)), 16_380, "at most 65536 bytes"),
        (&|n| "SHOW SERIES;".repeat(n), 100, "at most 100 statements"),
        (&|n| format!("SELECT v FROM m{}", ", (SELECT v FROM m)".repeat(n)), 100, "at most 100 subqueries"),
        (
            &|n| format!("SELECT v FROM m WHERE true{}", " OR a = $text".repeat(n)),
            64,
            "each time that they are used",
        ),
        (&nested, 20, "at most 20 deep"),
        (&subqueries, 20, "at most 20 deep"),
        (&|n| format!("SELECT v{} FROM m", ", /a/".repeat(n)), 100, "at most 100 regular expressions"),
        (&|n| matching("a".repeat(n)), 32 << 10, "at most 32768 bytes"),
        (&|n| matching("(a)".repeat(n)), 20, "at most 20 groups"),
        (&|n| matching(format!("a{{{}}}", 100_usize.pow(n as u32))), 1, "regular expression is refused"),
    ];
    for (text, most, words) in limits {
        assert_eq!(parsed(&text(most)).err(), None, "{words}");
        assert_refused(&text(most + 1), words);
    }
    let hosts = Vec::from_iter((0..1_500).map(|n| format!(r"web\-{n:04}\.example")));
    assert_eq!(parsed(&matching(format!("^({})$", hosts.join("|")))).err(), None);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    /// The fuzzer. `PROPTEST_CASES` makes it run longer.
    #[test]
    fn no_change_to_a_statement_makes_the_parser_panic(
        cases in prop::collection::vec((select(&VALID[..]), prop::collection::vec(any::<(Index, Index, u8, char)>(), 0..4)), 40),
    ) {
        let extremes = ["9223372036854775807", "106751d", "99999999999999999999w", "'9999-12-30'", "0s", "(", ")", "/", "'", "\\"];
        let words = Vec::from_iter(VALID.iter().flat_map(|text| text.split(' ')).chain(extremes.repeat(5)));
        for (valid, changes) in cases {
            let mut text = Vec::from_iter(valid.split(' ').map(String::from));
            for (place, word, kind, letter) in &changes {
                let (place, word) = (place.index(text.len()), word.get(&words).to_string());
                match kind % 4 {
                    0 => text[place].clear(),
                    1 => text[place] = word,
                    2 => text.insert(place, word),
                    _ => text[place].push(*letter),
                }
            }
            let cause = parsed(&text.join(" ")).err();
            prop_assert!(cause.as_ref().is_none_or(|cause| !changes.is_empty() && cause != "is not InfluxQL"), "{text:?}: {cause:?}");
        }
    }
}
