//! Filters on numbers and sizes.

use minijinja::Value;

use crate::call::{Builtin, Call, strict};
use crate::error::{Outcome, TemplateError, fail};
use crate::python::operators::{negate, whole};
use crate::python::{as_float, as_integer, text, type_name};

const PREFIXES: [&str; 9] = ["", "K", "M", "G", "T", "P", "E", "Z", "Y"];
const PREFIX_NAMES: [&str; 9] = ["", "kilo", "mega", "giga", "tera", "peta", "exa", "zetta", "yotta"];

pub static FILTERS: &[Builtin] = &[
    strict("int", "default base", to_integer),
    strict("float", "default", |subject, call| {
        Ok(parse_float(subject).map(Value::from).or(call.given("default").cloned()).unwrap_or(0.0.into()))
    }),
    strict("abs", "", |subject, _| if number(subject)? < 0.0 { negate(subject) } else { Ok(subject.clone()) }),
    strict("round", "precision method", round),
    strict("pow", "y", |subject, call| real(number(subject)?.powf(number(&call.required("y")?)?))),
    strict("root", "base", |subject, call| match call.optional("base")?.map_or(Ok(2.0), |base| number(&base))? {
        2.0 => real(number(subject)?.sqrt()),
        degree => real(number(subject)?.powf(degree.recip())),
    }),
    strict("log", "base", |subject, call| match call.optional("base")?.map(|base| number(&base)).transpose()? {
        None => real(number(subject)?.ln()),
        Some(10.0) => real(number(subject)?.log10()),
        Some(base) => real(number(subject)?.ln() / base.ln()),
    }),
    strict("filesizeformat", "binary", file_size),
    strict("human_readable", "isbits unit", human_readable),
    strict("human_to_bytes", "default_unit isbits", human_to_bytes),
];

fn number(value: &Value) -> Outcome<f64> {
    as_float(value).ok_or_else(|| TemplateError::new(format_args!("expected a number, not {}", type_name(value))))
}

fn real(result: f64) -> Outcome {
    if result.is_finite() { Ok(result.into()) } else { fail("the result is not a real number") }
}

fn parse_float(value: &Value) -> Option<f64> {
    value.as_str().map_or_else(|| as_float(value), |text| text.trim().replace('_', "").parse().ok())
}

fn to_integer(subject: &Value, call: &Call<'_>) -> Outcome {
    let base = call.integer("base")?.unwrap_or(10);
    let exact = subject.as_str().map_or_else(|| as_integer(subject), |text| parse_integer(text, base));
    let truncated = || parse_float(subject).filter(|number| number.abs() < 1e38).map(|number| number as i128);
    Ok(exact.or_else(truncated).map(whole).or(call.given("default").cloned()).unwrap_or(0.into()))
}

fn parse_integer(text: &str, base: i64) -> Option<i128> {
    let text = text.trim().replace('_', "").to_lowercase();
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().filter(|(_, own)| base == 0 || base == *own);
    let mut prefixed = prefixed.filter_map(|(prefix, base)| Some((digits.strip_prefix(prefix)?, base)));
    let (digits, base) = prefixed.next().unwrap_or((digits, if base == 0 { 10 } else { base }));
    i128::from_str_radix(&[sign, digits].concat(), u32::try_from(base).ok().filter(|base| (2..=36).contains(base))?)
        .ok()
}

fn round(subject: &Value, call: &Call<'_>) -> Outcome {
    let (value, precision) = (number(subject)?, call.integer("precision")?.unwrap_or(0).clamp(-300, 300));
    let scale = 10_f64.powi(precision as i32);
    match (call.text_or("method", "common")?.as_str(), usize::try_from(precision)) {
        ("ceil", _) => Ok(((value * scale).ceil() / scale).into()),
        ("floor", _) => Ok(((value * scale).floor() / scale).into()),
        ("common", Ok(_)) if subject.is_integer() => Ok(subject.clone()),
        // Printing rounds the exact binary value, half to even, as Python does and multiplying does not.
        ("common", Ok(digits)) => Ok(format!("{value:.digits$}").parse().unwrap_or(value).into()),
        ("common", Err(_)) => {
            let unit = 10_f64.powi(-precision as i32);
            let rounded = (value / unit).round_ties_even() * unit;
            Ok(if subject.is_integer() { whole(rounded as i128) } else { rounded.into() })
        }
        _ => fail("method must be common, ceil or floor"),
    }
}

fn magnitude(size: f64, base: f64) -> usize {
    (1..PREFIXES.len()).take_while(|power| size >= base.powi(*power as i32)).count()
}

fn file_size(subject: &Value, call: &Call<'_>) -> Outcome {
    let (size, binary) = (parse_float(subject).map_or_else(|| number(subject), Ok)?, call.flag("binary")?);
    let base = if binary { 1024.0 } else { 1000.0 };
    Ok(Value::from(match magnitude(size, base) {
        0 if size == 1.0 => "1 Byte".to_owned(),
        0 => format!("{} Bytes", size.trunc()),
        power => {
            let prefix = if power == 1 && !binary { "k" } else { PREFIXES[power] };
            format!("{:.1} {prefix}{}B", size / base.powi(power as i32), if binary { "i" } else { "" })
        }
    }))
}

fn power_of(unit: &str) -> Option<usize> {
    let first = unit.get(..1)?.to_uppercase();
    if first == "B" { Some(0) } else { PREFIXES.iter().position(|prefix| *prefix == first) }
}

fn human_readable(subject: &Value, call: &Call<'_>) -> Outcome {
    let (size, word) = (number(subject)?, if call.flag("isbits")? { "bits" } else { "Bytes" });
    let power = match call.optional("unit")? {
        Some(unit) => power_of(&text(&unit)).unwrap_or(0),
        None => magnitude(size, 1024.0),
    };
    let word = if power == 0 { word } else { &word[..1] };
    Ok(format!("{:.2} {}{word}", size / 1024_f64.powi(power as i32), PREFIXES[power]).into())
}

fn human_to_bytes(subject: &Value, call: &Call<'_>) -> Outcome {
    let whole_text = text(subject);
    let unreadable = || TemplateError::new(format_args!("cannot read '{whole_text}' as a size"));
    let digits = whole_text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic() || letter == ' ');
    let amount: f64 = digits.parse().ok().filter(|amount| *amount >= 0.0).ok_or_else(unreadable)?;
    let unit = match whole_text[digits.len()..].trim() {
        "" => call.text_or("default_unit", "B")?,
        unit => unit.to_owned(),
    };
    let power = power_of(&unit).ok_or_else(unreadable)?;
    let (letter, word) = if call.flag("isbits")? { ("b", "bit") } else { ("B", "byte") };
    if unit.len() > 1 && unit[1..] != *letter && unit.to_lowercase() != [PREFIX_NAMES[power], word].concat() {
        return Err(unreadable());
    }
    Ok(whole((amount * 1024_f64.powi(power as i32)).round_ties_even() as i128))
}
