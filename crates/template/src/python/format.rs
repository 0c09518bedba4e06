//! Python's two ways to format a string. minijinja does the work, but would make text of any length.

use minijinja::Value;
use minijinja::formatting::{FormatStyle, format};

use super::regex;
use crate::error::Outcome;
use crate::limits::{check_precision, check_text};

/// A field's width, and the precision of a number. That of a string only cuts it short.
const SIZES: &str = r"[-+ #]*(?<width>\d+)?[,_]?(?:\.\d+s|\.(?<precision>\d+))?";

/// `pattern % arguments`.
pub fn interpolate(pattern: &str, arguments: &[Value]) -> Outcome {
    let field = format!(r"%%|%(?<key>\([^)]*\))?{SIZES}");
    within_limits(FormatStyle::Printf, &field, pattern, arguments)
}

/// `pattern.format(arguments)`.
pub fn method(pattern: &str, arguments: &[Value]) -> Outcome {
    let field = format!(r"\{{\{{|\{{(?<key>[^{{}}:]+)?(?::(?:[^{{}}]?[<>=^])?{SIZES})?");
    within_limits(FormatStyle::StrFormat, &field, pattern, arguments)
}

fn within_limits(style: FormatStyle, field: &str, pattern: &str, arguments: &[Value]) -> Outcome {
    check_text(arguments.iter().filter_map(Value::as_str).map(str::len).sum())?;
    let (field, mut total) = (regex::compile(field)?, 0_usize);
    for found in regex::matches(&field, pattern) {
        let groups = found?.1;
        let [width, precision] = ["width", "precision"]
            .map(|name| groups.name(name).map_or(0, |digits| digits.as_str().parse().unwrap_or(usize::MAX)));
        check_precision(precision)?;
        // Fields that name their argument can repeat it any number of times.
        let named = groups.name("key").map_or(0, |key| length_of(style, key.as_str(), arguments));
        total = total.saturating_add(width.max(precision).max(named));
        check_text(total)?;
    }
    let formatted = format(style, pattern, arguments)?;
    check_text(formatted.len()).map(|()| formatted.into())
}

/// A key that is wrong has no length. Formatting the whole pattern reports it.
fn length_of(style: FormatStyle, key: &str, arguments: &[Value]) -> usize {
    let alone = match style {
        FormatStyle::Printf => format!("%{key}s"),
        FormatStyle::StrFormat => format!("{{{key}}}"),
    };
    format(style, &alone, arguments).map_or(0, |text| text.len())
}
