//! Reads the values of flags that clap has no parser for.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

pub fn duration(text: &str) -> Result<SignedDuration, String> {
    let length = text.parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    length
        .ok()
        .filter(SignedDuration::is_positive)
        .ok_or_else(|| "give a length of time, such as 30m, 6h or 7d".to_owned())
}

/// A length of time before now, a time with its offset, or a date or time in UTC.
pub fn past_time(text: &str) -> Result<Timestamp, String> {
    let ago = duration(text).ok().and_then(|length| Timestamp::now().checked_sub(length).ok());
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    ago.or_else(|| text.parse().ok()).or_else(in_utc).ok_or_else(|| {
        "give a length of time such as 7d, a date such as 2026-01-31, or a time such as 2026-01-31T12:00Z".to_owned()
    })
}

/// A setting may be named as a flag, with or without its dashes, or as a variable.
pub fn setting_name(text: &str) -> Result<String, String> {
    let name = text.trim_start_matches('-').to_ascii_lowercase().replace('_', "-");
    let name = name.strip_prefix("etcd-").unwrap_or(&name);
    match !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-') {
        true => Ok(name.to_owned()),
        false => Err("give a setting's name, such as quota-backend-bytes".to_owned()),
    }
}

pub fn setting(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((_, "")) => Err("the value is empty; `quorate config unset` removes a setting".to_owned()),
        Some((_, value)) if value.contains(char::is_control) => Err("the value has a control character".to_owned()),
        Some((name, value)) => Ok((setting_name(name)?, value.to_owned())),
        None => Err("give NAME=VALUE".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_times_and_names_as_people_write_them() {
        assert_eq!(["1m", "6h", "1d 12h"].map(|text| duration(text).unwrap().as_secs()), [60, 21_600, 129_600]);
        assert!(["", "6", "0s", "-1h", "1 month"].iter().all(|text| duration(text).is_err()));
        for text in ["2026-01-31", "2026-01-31 00:00", "2026-01-31T01:00+01:00"] {
            assert_eq!(past_time(text).unwrap().to_string(), "2026-01-31T00:00:00Z");
        }
        for text in ["max-wals=a=b", "--max-wals=a=b", "ETCD_MAX_WALS=a=b"] {
            assert_eq!(setting(text).unwrap(), ("max-wals".to_owned(), "a=b".to_owned()));
        }
        assert!(["a", "a=", "=1", "a b=1", "a=\n"].iter().all(|text| setting(text).is_err()));
    }
}
