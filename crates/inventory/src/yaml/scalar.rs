//! The types that YAML 1.1 gives to unquoted text.

use std::sync::LazyLock;

use regex::Regex;

use crate::{Timestamp, Value};

pub fn resolve(text: &str) -> Value {
    let typed = match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::from(())),
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(Value::from(true)),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some(Value::from(false)),
        _ if text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            integer(text).or_else(|| float(text)).or_else(|| timestamp(text))
        }
        _ => None,
    };
    typed.unwrap_or_else(|| Value::from(text))
}

fn timestamp(text: &str) -> Option<Value> {
    static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?-u)\d{4}-(\d\d-\d\d|\d\d?-\d\d?([Tt]| +)\d\d?:\d\d:\d\d(\.\d*)?( *(Z|[-+]\d\d?(:\d\d)?))?)$")
            .expect("the expression is valid")
    });
    (text.get(4..5) == Some("-") && TIMESTAMP.is_match(text)).then(|| Value::from_object(Timestamp(text.into())))
}

fn split_sign(text: &str) -> (i8, &str) {
    text.strip_prefix('-').map_or_else(|| (1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest))
}

pub fn integer(text: &str) -> Option<Value> {
    let (sign, unsigned) = split_sign(text);
    let magnitude = match unsigned.as_bytes() {
        [b'0', b'b', ..] => digits(&unsigned[2..], 2)?,
        [b'0', b'x', ..] => digits(&unsigned[2..], 16)?,
        [b'0', ..] => digits(unsigned, 8)?,
        [b'1'..=b'9', ..] => base_sixty(unsigned)?,
        _ => return None,
    };
    let number = magnitude * i128::from(sign);
    Some(i64::try_from(number).map_or_else(|_| Value::from(number), Value::from))
}

fn digits(text: &str, radix: u32) -> Option<i128> {
    let mut digits = text.chars().filter(|&character| character != '_').peekable();
    digits.peek()?;
    digits.try_fold(0_i128, |sum, digit| sum.checked_mul(radix.into())?.checked_add(digit.to_digit(radix)?.into()))
}

/// `1:30` is 90, and a number with no colon is itself.
fn base_sixty(text: &str) -> Option<i128> {
    let mut places = text.split(':');
    let first = digits(places.next()?, 10)?;
    places.try_fold(first, |sum, place| {
        let place = digits(place, 10).filter(|&value| value < 60 && place.len() <= 2 && !place.contains('_'))?;
        sum.checked_mul(60)?.checked_add(place)
    })
}

fn float(text: &str) -> Option<Value> {
    // An exponent needs both a point before it and a sign: `1e3` is text.
    static DECIMAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([-+]?[0-9][0-9_]*\.|\.[0-9])[0-9_]*([eE][-+][0-9]+)?$").expect("the expression is valid")
    });
    let (sign, unsigned) = split_sign(text);
    let magnitude = match unsigned {
        ".inf" | ".Inf" | ".INF" => f64::INFINITY,
        ".nan" | ".NaN" | ".NAN" if unsigned == text => f64::NAN,
        _ if unsigned.matches('.').count() != 1 => return None,
        _ if unsigned.contains(':') => {
            let (whole, fraction) = unsigned.split_once('.')?;
            let fraction = fraction.replace('_', "");
            let is_plain = whole.starts_with(|first: char| first.is_ascii_digit())
                && fraction.bytes().all(|byte| byte.is_ascii_digit());
            base_sixty(whole).filter(|_| is_plain)? as f64 + format!("0.{fraction}").parse::<f64>().ok()?
        }
        _ if DECIMAL.is_match(text) => unsigned.replace('_', "").parse().ok()?,
        _ => return None,
    };
    Some(Value::from(magnitude * f64::from(sign)))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_colon_after_the_point_is_text() {
        for text in ["1.:", "1.5:30", "0.1:2379", "1:30.5:1", "1:30.5e+1", "+_1:30.5"] {
            assert_eq!(resolve(text), Value::from(text));
        }
        assert_eq!(resolve("-1:30.2_5"), Value::from(-90.25));
        assert_eq!(resolve("1:30."), Value::from(90.0));
    }

    #[test]
    fn every_short_word_is_a_number_or_itself() {
        let words =
            (1..=5).flat_map(|length| std::iter::repeat_n("016.:_-+ex".chars(), length).multi_cartesian_product());
        for word in words.map(String::from_iter) {
            let value = resolve(&word);
            assert!(value.is_number() || value.as_str() == Some(&word), "{word}");
        }
    }
}
