use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// Each line's number, and its device, nanoseconds and values, or its fault.
fn read(text: &str) -> Vec<String> {
    let tags = ["device".to_owned()];
    let mut reader = LineReader::new(&tags, "", Precision::NANOSECONDS);
    let describe = |(number, line)| match reader.read(str::from_utf8(line).unwrap()) {
        Ok(Line { device, reading: it, .. }) => {
            format!("{number} {device} {} {}", it.time().as_nanosecond(), serde_json::json!(it.values()))
        }
        Err(fault) => format!("{number} {fault}"),
    };
    numbered_lines(text.as_bytes()).map(describe).collect()
}

#[test]
fn a_value_has_its_type_and_all_of_its_digits() {
    for (written, kept) in [
        ("1", "1"),
        ("1.", "1"),
        ("-.5e1", "-5"),
        ("1.5E-3", "0.0015"),
        ("1e-400", "0"),
        ("1e+300", "1e+300"),
        ("9007199254740993", "9007199254740993"),
        ("-9223372036854775808i", "-9223372036854775808"),
        ("9223372036854775807u", "9223372036854775807"),
        ("T", "true"),
        ("FALSE", "false"),
        (r#""""#, r#""""#),
        (r#""a\\b\"c\n, =""#, r#""a\\b\"c\\n, =""#),
        ("1,v=2", "2"),
    ] {
        assert_eq!(read(&format!("m,device=d v={written} 5")), [format!(r#"1 d 5 {{"m.v":{kept}}}"#)]);
    }
}

#[test]
fn a_field_without_a_number_is_left_out() {
    for value in ["NaN", "nan", "-nan", "inf", "+Inf", "-Infinity"] {
        assert_eq!(read(&format!("m,device=d a={value},b=1,c={value} 5")), [r#"1 d 5 {"m.b":1}"#]);
    }
}

#[test]
fn a_bad_line_names_its_cause() {
    for (line, cause) in [
        ("m v=1 1", "device_tags"),
        (",device=d v=1 1", "no measurement"),
        ("m,device=d", "field=value"),
        ("m,device=d a,b=1 1", "field=value"),
        ("m,device=d v=1, 1", "field=value"),
        ("m,device=d,t v=1 1", "name=text"),
        ("m,device=d,t= v=1 1", "name=text"),
        ("m,device=d,t=a=b v=1 1", "name=text"),
        ("m,device=d,device=e v=1 1", "twice"),
        ("m,device=d v=1 1.5", "whole number"),
        ("m,device=d v=1 1 1", "whole number"),
        ("m,device=d v=1", "no time"),
        (r#"m,device=d v="a"b 1"#, "closing quote"),
        ("m,device=d v=9223372036854775808u 1", "64-bit"),
        ("m,device=d v=18446744073709551615 1", "64-bit"),
        ("m,device=d v=1e400 1", "64-bit"),
        (&format!("{},device=d a=1,b=1,c=1 1", "m".repeat(6_000)), "limit"),
    ] {
        assert!(read(line)[0].contains(cause), "{line}: {:?}", read(line));
    }
    for value in
        ["", "NaNa", "--inf", "+1", "1.5i", "-1u", "i", ".", "-", "1e", "0x10", "1_0", "tRue", "text"]
    {
        assert!(read(&format!("m,device=d v={value} 1"))[0].contains("is no number"), "{value}");
    }
}

#[test]
fn a_line_ends_where_no_string_is_open_and_keeps_its_number() {
    let text = "\u{feff}# a=\"b\r\n\r\n  m,device=\"d v=\"a\nb\" -1 \r\n\
                m,device=d s=\"\nm,device=inside v=1 1\n\",v=x 2\n\
                m,device=d v=\"open 3\nm,device=d v=4 4";
    let expected = [
        r#"3 "d -1 {"m.v":"a\nb"}"#,
        r#"5 the field "v" is no number, quoted string or boolean"#,
        r#"8 the field "v" has a quote that is never closed"#,
        r#"9 d 4 {"m.v":4}"#,
    ];
    assert_eq!(read(text), expected);
}

#[test]
fn quotes_that_never_close_are_given_up_on() {
    // Each of these lines closes one string and opens another, so each search runs to the end of the text.
    // A search for each of them would take hours.
    assert_eq!(numbered_lines("x\" a=\"\n".repeat(500_000).as_bytes()).count(), 500_000);
    let closed = format!("{}m,device=d v=1 1", "m,device=d v=\"\n\" 1\n".repeat(20));
    assert_eq!(numbered_lines(closed.as_bytes()).count(), 21);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::with_cases(1_000) })]

    #[test]
    fn escaped_text_reads_back_as_itself(
        names in prop::array::uniform4(r#"[aé][ ,="\\aé\t]{0,4}[ ,="a]"#),
        text in r#"[ ,="\\aé\n\r#]{0,6}"#,
    ) {
        let escape = |text: &str, marks: &str| {
            String::from_iter(text.chars().flat_map(|c| marks.contains(c).then_some('\\').into_iter().chain([c])))
        };
        let [measurement, field, tag, tag_text] = &names;
        let line = format!(
            "{},device=d,{}={} {}=\"{}\" 1",
            escape(measurement, " ,=\""), escape(tag, " ,="), escape(tag_text, " ,="),
            escape(field, " ,=\""), escape(&text, "\"\\"),
        );
        let values = serde_json::json!({format!("{measurement}.{field}"): text, tag: tag_text});
        let expected = [1, 2 + text.matches('\n').count()].map(|number| format!("{number} d 1 {values}"));
        prop_assert_eq!(read(&format!("{line}\n{line}")), expected);
    }

    #[test]
    fn no_text_makes_it_panic(text in r#"(m,device=d (v=")?)?[ ,="\\aé1\n#i.]{0,12}"#) {
        prop_assert!(read(&text).len() <= text.lines().count());
    }
}
