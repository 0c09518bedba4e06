//! Host names as inventories write them: `db[01:03].example.com:2222`, `[2001:db8::1]:22`.

use std::net::Ipv6Addr;

use quorate_base::error::{Error, Result};

use crate::hosts::MAX_HOSTS;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
/// A range copies the rest of the name for each host, so that has a bound too.
const MAX_RANGED_NAME: usize = 255;

/// Splits off the port. Gives `None` if the rest is neither a host name nor an address.
pub fn parse(text: &str) -> Option<(&str, Option<&str>)> {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    if let Some((host, port)) = text.rsplit_once(':').filter(|(_, port)| is_port(port)) {
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        if let Some(host) = bracketed.filter(|host| is_name(host) || is_ipv6(host)).or(is_name(host).then_some(host)) {
            return Some((host, Some(port)));
        }
    }
    (is_name(text) || is_ipv6(text)).then_some((text, None))
}

pub fn port(text: &str) -> Result<u16> {
    let port = text.parse().ok().filter(|&port| port != 0);
    port.ok_or_else(|| Error::input(format!("the port {text} is not between 1 and 65535")))
}

fn is_name(text: &str) -> bool {
    without_ranges(text).split('.').all(|label| {
        label.chars().all(|character| character.is_alphanumeric() || "_-".contains(character))
            && !label.starts_with('-')
            && label.ends_with(char::is_alphanumeric)
    })
}

fn is_ipv6(text: &str) -> bool {
    without_ranges(text).parse::<Ipv6Addr>().is_ok()
}

fn without_ranges(mut text: &str) -> String {
    let mut sample = String::new();
    while let Some((head, _, tail)) = first_range(text) {
        sample.extend([head, "0"]);
        text = tail;
    }
    sample + text
}

fn first_range(text: &str) -> Option<(&str, &str, &str)> {
    let (head, rest) = text.split_once('[')?;
    let (range, tail) = rest.split_once(']')?;
    range.contains(':').then_some((head, range, tail))
}

pub fn expand(pattern: &str) -> Result<Vec<String>> {
    let mut rest = pattern;
    let mut parts = Vec::new();
    let mut count = 1_usize;
    while let Some((head, bounds, tail)) = first_range(rest) {
        let range = Range::parse(bounds).map_err(|cause| Error::input(format!("the range [{bounds}] {cause}")))?;
        count = count.saturating_mul(range.count());
        parts.push((head, range));
        rest = tail;
    }
    if rest.contains(['[', ']']) {
        return Err(Error::input("brackets in a host name must hold a range, such as [01:20] or [a:f]"));
    }
    if count > MAX_HOSTS {
        return Err(Error::input(format!("this range names more than the limit of {MAX_HOSTS} hosts")));
    }
    if !parts.is_empty() && pattern.len() > MAX_RANGED_NAME {
        return Err(Error::input(format!("a name with a range is longer than the limit of {MAX_RANGED_NAME} bytes")));
    }
    let starts = parts.iter().fold(vec![String::new()], |starts, (head, range)| {
        starts.iter().flat_map(|start| range.items().map(move |item| format!("{start}{head}{item}"))).collect()
    });
    Ok(starts.into_iter().map(|start| start + rest).collect())
}

struct Range {
    first: usize,
    last: usize,
    step: usize,
    /// The width that numbers are padded to. Letters have none.
    width: Option<usize>,
}

impl Range {
    fn parse(bounds: &str) -> Result<Self, &'static str> {
        let (first, rest) = bounds.split_once(':').unwrap_or_default();
        let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
        let first = if first.is_empty() { "0" } else { first };
        let step = step.parse().ok().filter(|&step| step > 0).ok_or("needs a step of 1 or more")?;
        let padded = first.len() > 1 && first.starts_with('0');
        if padded && first.len() != last.len() {
            return Err("starts with a zero, so both ends need the same number of digits");
        }
        let letter = |text: &str| LETTERS.find(text).filter(|_| text.len() == 1);
        let range = match (letter(first).zip(letter(last)), first.parse(), last.parse()) {
            (Some((first, last)), ..) => Self { first, last, step, width: None },
            (_, Ok(start), Ok(last)) => {
                Self { first: start, last, step, width: Some(first.len() * usize::from(padded)) }
            }
            _ => return Err("must run from a number to a number, or from a letter to a letter"),
        };
        if range.first > range.last { Err("ends before it starts") } else { Ok(range) }
    }

    fn count(&self) -> usize {
        ((self.last - self.first) / self.step).saturating_add(1)
    }

    fn items(&self) -> impl Iterator<Item = String> {
        (self.first..=self.last).step_by(self.step).map(|item| match self.width {
            Some(width) => format!("{item:0width$}"),
            None => LETTERS[item..=item].to_owned(),
        })
    }
}
