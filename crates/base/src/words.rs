//! Numbers and lists as they read in a sentence.

use std::fmt::Display;

use itertools::Itertools;

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a", "a and b", "a, b and c".
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// The first `most` items, and how many more there are.
pub fn sample(items: &[impl Display], most: usize) -> String {
    let shown = items.iter().take(most).join(", ");
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Such as `both --name and ETCD_NAME`.
pub fn flags_and_variables(settings: &[String]) -> String {
    settings.iter().map(|key| format!("both --{key} and ETCD_{}", key.to_uppercase().replace('-', "_"))).join(", and ")
}

pub fn bytes(size: u64) -> String {
    indicatif::BinaryBytes(size).to_string()
}

/// A length of time in its largest whole unit, such as "3 hours".
pub fn duration(seconds: i64) -> String {
    let seconds = usize::try_from(seconds).unwrap_or(0);
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "second"));
    count(seconds / length, unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_read_as_english() {
        assert_eq!([list(["a"]), list(["a", "b"]), list(["a", "b", "c"])], ["a", "a and b", "a, b and c"]);
        assert_eq!(sample(&["a", "b", "c"], 2), "a, b and 1 more");
        assert_eq!([-5, 119, 7200, 200_000].map(duration), ["0 seconds", "119 seconds", "2 hours", "2 days"]);
    }
}
