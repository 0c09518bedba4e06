//! Python's `urllib.parse`.

use minijinja::Value;

use crate::data::dictionary;

/// Splits without validating or normalising, as Python's `urlsplit` does.
pub fn split_url(url: &str) -> Value {
    let (rest, fragment) = url.split_once('#').unwrap_or((url, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-.".contains(letter))
    };
    let (scheme, rest) = rest.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", rest));
    let (netloc, path) =
        rest.strip_prefix("//").map_or(("", rest), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
    let (login, address) = netloc.rsplit_once('@').map_or((None, netloc), |(login, address)| (Some(login), address));
    let (host, port) = address.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((address, ""));
    dictionary([
        ("fragment", Value::from(fragment)),
        ("hostname", (!host.is_empty()).then(|| host.trim_matches(['[', ']']).to_lowercase()).into()),
        ("netloc", netloc.into()),
        ("password", login.and_then(|login| Some(login.split_once(':')?.1)).into()),
        ("path", path.into()),
        ("port", port.parse::<u16>().ok().into()),
        ("query", query.into()),
        ("scheme", scheme.to_lowercase().into()),
        ("username", login.and_then(|login| login.split(':').next()).into()),
    ])
}
