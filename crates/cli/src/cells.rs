//! What a CSV cell means, for import and export alike.
//!
//! Text that would read as anything else, or run as a spreadsheet formula, is exported behind an
//! apostrophe. Import takes the apostrophe off exactly such text.

use std::borrow::Cow;

use clap::ValueEnum;

const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
const GAP_MARKERS: [&str; 8] = ["-", "n/a", "na", "#n/a", "nan", "null", "none", "--"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Decimal {
    Point,
    Comma,
}

#[derive(Debug, PartialEq)]
pub enum Cell<'a> {
    Empty,
    /// Such as `N/A`: a gap among numbers, and text among text.
    Gap(&'a str),
    Boolean(bool),
    /// As JSON, by each decimal mark under which it is a number.
    Number {
        point: Option<String>,
        comma: Option<String>,
    },
    Text(&'a str),
}

impl<'a> Cell<'a> {
    pub fn read(raw: &'a str) -> Self {
        raw.strip_prefix('\'')
            .filter(|text| needs_guard(text))
            .map_or_else(|| Self::unguarded(raw), Self::Text)
    }

    fn unguarded(raw: &'a str) -> Self {
        let text = raw.trim();
        let plain: Cow<str> =
            if text.is_ascii() { text.into() } else { text.chars().map(half_width).collect() };
        match (number(&plain, '.', ','), number(&plain, ',', '.')) {
            (None, None) if text.is_empty() => Self::Empty,
            (None, None) if text.eq_ignore_ascii_case("true") => Self::Boolean(true),
            (None, None) if text.eq_ignore_ascii_case("false") => Self::Boolean(false),
            (None, None) if GAP_MARKERS.iter().any(|marker| text.eq_ignore_ascii_case(marker)) => {
                Self::Gap(text)
            }
            (None, None) => Self::Text(text),
            (point, comma) => Self::Number { point, comma },
        }
    }
}

/// Text with any separator in it is quoted, so that no spreadsheet's choice of one starts a new cell.
pub fn text_cell(text: &str) -> Vec<u8> {
    let text = guard(text);
    if text.contains([',', ';', '\t', '"', '\r', '\n']) {
        format!("\"{}\"", text.replace('"', "\"\"")).into()
    } else {
        text.into()
    }
}

pub fn row(first: &str, cells: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut row = [first.into()].into_iter().chain(cells).collect::<Vec<_>>().join(&b',');
    row.push(b'\n');
    row
}

fn guard(text: &str) -> String {
    if needs_guard(text) { format!("'{text}") } else { text.into() }
}

fn needs_guard(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    bare.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || Cell::unguarded(bare) != Cell::Text(bare)
}

/// East Asian keyboards type digits and marks in full-width forms.
fn half_width(character: char) -> char {
    match character {
        '！'..='～' => char::from((u32::from(character) - 0xfee0) as u8),
        other => other,
    }
}

fn number(text: &str, decimal: char, grouping: char) -> Option<String> {
    let (sign, text) = text
        .strip_prefix(['-', '−'])
        .map_or(("", text.strip_prefix('+').unwrap_or(text)), |rest| ("-", rest));
    let (mantissa, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let whole = if is_digits(whole) { whole.into() } else { Cow::from(ungrouped(whole, grouping)?) };
    // A leading zero marks a code, such as 007.
    let is_code = whole.len() > 1 && whole.starts_with('0');
    let has_digits = is_digits(&whole) && is_digits(fraction) && whole.len() + fraction.len() > 0;
    let is_exponent = exponent.is_empty() || exponent[1..].parse::<i32>().is_ok();
    let (zero, point) = (if whole.is_empty() { "0" } else { "" }, if fraction.is_empty() { "" } else { "." });
    (has_digits && is_exponent && !is_code).then(|| [sign, zero, &whole, point, fraction, exponent].concat())
}

/// `1,234,567` without its marks, if they are in the right places.
fn ungrouped(whole: &str, grouping: char) -> Option<String> {
    let groups = whole.split(|c| c == grouping || GROUP_MARKS.contains(&c));
    let fits =
        |(number, group): (usize, &str)| group.len() == 3 || (number == 0 && (1..3).contains(&group.len()));
    groups.clone().enumerate().all(fits).then(|| groups.collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 5_000, ..Config::default() })]

        #[test]
        fn exported_text_is_no_formula_and_imports_as_itself(text in "['=+@ \t\r,.e01a-]{0,5}|true|N/A|\\PC{0,4}") {
            let cell = guard(&text);
            prop_assert!(!cell.starts_with(['=', '+', '-', '@', '\t', '\r']));
            prop_assert_eq!(Cell::read(&cell), Cell::Text(&text));
        }
    }
}
