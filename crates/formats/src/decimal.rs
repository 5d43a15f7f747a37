//! JSON numbers read from their text, because a detour through `f64` would round them unseen.

use evenkeel_series::Value;

/// `digits × 10^exponent`, with no zeros at either end of the digits. Zero has no digits.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Decimal {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let (negative, text) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let all = [whole, fraction].concat();
        let trailing_zeros = all.len() - all.trim_end_matches('0').len();
        let exponent =
            i64::from(exponent.parse::<i32>().ok()?) + trailing_zeros as i64 - fraction.len() as i64;
        let digits = all.trim_matches('0').to_owned();
        Some(Self { negative, exponent: if digits.is_empty() { 0 } else { exponent }, digits })
    }

    /// The whole part of the number times `10^shift`, unless it is too large.
    pub fn scaled(&self, shift: i64) -> Option<i128> {
        let length = usize::try_from(self.digits.len() as i64 + self.exponent + shift).unwrap_or(0);
        let mut digits = self.digits.bytes().chain(std::iter::repeat(b'0')).take(length);
        let size = digits
            .try_fold(0_i128, |size, digit| size.checked_mul(10)?.checked_add((digit - b'0').into()))?;
        Some(if self.negative { -size } else { size })
    }
}

/// The value of a JSON number, unless keeping it would turn it into another integer.
pub fn parse_number(text: &str) -> Option<Value> {
    const FLOAT_DIGITS: usize = 17;
    if let Ok(integer) = text.parse() {
        return Some(Value::Integer(integer));
    }
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    if float.fract() != 0.0 {
        return Some(Value::Float(float));
    }
    let exact = Decimal::parse(text).filter(|exact| exact.exponent >= 0)?;
    let reads_back_equal = Decimal::parse(&format!("{float:e}")).is_some_and(|shortest| shortest == exact);
    match exact.scaled(0).and_then(|whole| i64::try_from(whole).ok()) {
        Some(integer) if reads_back_equal && float as i128 != integer.into() => Some(Value::Float(float)),
        Some(integer) => Some(Value::Integer(integer)),
        None => {
            let written_as_float = text.contains(['e', 'E']) && exact.digits.len() <= FLOAT_DIGITS;
            (reads_back_equal || written_as_float).then_some(Value::Float(float))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_number_is_kept_or_refused_and_never_becomes_another_integer() {
        for (text, kept) in [
            ("21.0", Some(Value::Integer(21))),
            ("2.1e1", Some(Value::Integer(21))),
            ("-0.0", Some(Value::Integer(0))),
            ("1e18", Some(Value::Integer(1_000_000_000_000_000_000))),
            ("9007199254740993.0", Some(Value::Integer(9_007_199_254_740_993))),
            ("-9223372036854775808", Some(Value::Integer(i64::MIN))),
            ("1.2345678901234568e18", Some(Value::Float(1.234_567_890_123_456_8e18))),
            ("1e300", Some(Value::Float(1e300))),
            ("5e-324", Some(Value::Float(5e-324))),
            ("9223372036854775808", None),
            ("18446744073709551615", None),
            ("9007199254740992.5", None),
            ("1e400", None),
            ("1e-400", None),
            ("1e99999999999", None),
        ] {
            assert_eq!(parse_number(text), kept, "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 5_000, ..Config::default() })]

        #[test]
        fn every_float_is_kept_and_reads_back_the_same(float in any::<f64>().prop_filter("finite", |f| f.is_finite())) {
            let value = parse_number(&serde_json::to_string(&float).unwrap()).unwrap();
            prop_assert_eq!(value.as_number(), Some(float));
            prop_assert_eq!(parse_number(&serde_json::to_string(&value).unwrap()), Some(value));
        }
    }
}
