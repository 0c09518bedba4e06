//! Writes `name=value` so that it reads back as it is, in the quotes that its neighbours use.

use super::text;

/// How a `name=value` word is quoted.
#[derive(Clone, Copy, Default)]
pub struct Style {
    in_unit: bool,
    quote: &'static str,
    /// `"name=value"` rather than `name="value"`.
    quotes_name: bool,
}

impl Style {
    pub const UNIT: Self = Self { in_unit: true, quote: "\"", quotes_name: true };

    /// The style of an existing word.
    pub fn of(word: &str, in_unit: bool) -> Self {
        let quote = ["\\\"", "\"", "'"].into_iter().find(|quote| word.ends_with(quote)).unwrap_or_default();
        Self { in_unit, quote, quotes_name: word.starts_with(quote) }
    }

    /// The spellings worth trying, best first. Which is right depends on what else will read the word.
    pub fn spell(self, name: &str, value: &str) -> Vec<String> {
        let Self { in_unit, quote, quotes_name } = self;
        match (text::is_plain(value), in_unit) {
            (true, _) if quotes_name => vec![format!("{quote}{name}={value}{quote}")],
            (true, _) => vec![format!("{name}={quote}{value}{quote}")],
            (false, true) => {
                let word = format!("{name}={value}");
                vec![unit_word(&word), unit_argument(&word)]
            }
            (false, false) => vec![format!("{name}={}", double_quoted(value)), format!("{name}='{value}'")],
        }
    }
}

/// Quotes for a shell script or an environment file.
pub fn double_quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('`', r"\`"))
}

/// Quotes for `Environment=`.
pub fn unit_word(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%").replace('\n', r"\n"))
}

/// Quotes for `ExecStart=`, where needed.
pub fn unit_argument(value: &str) -> String {
    if text::is_plain(value) && !value.is_empty() { value.to_owned() } else { unit_word(&value.replace('$', "$$")) }
}
