//! The `version` test and its four ways of reading a version.

use std::cmp::Ordering;

use minijinja::Value;

use crate::call::Call;
use crate::error::{Outcome, TemplateError, fail};
use crate::python::{regex, text};

/// Versions compare part by part.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Lowest,
    Number(u128),
    Word(String),
    Highest,
}

pub fn compare(subject: &Value, call: &Call<'_>) -> Outcome {
    let kind = call.text_or("version_type", if call.flag("strict")? { "strict" } else { "loose" })?;
    let read = match kind.as_str() {
        "loose" => loose,
        "strict" => strict,
        "semver" | "semantic" => semantic,
        "pep440" => pep440,
        _ => return fail("version_type must be loose, strict, semver, semantic or pep440"),
    };
    let parse = |version: &str| {
        read(version).ok_or_else(|| TemplateError::new(format_args!("'{version}' is not a {kind} version")))
    };
    let (left, right) = (text(subject), call.text("version")?);
    let (left_parts, right_parts) = (parse(&left)?, parse(&right)?);
    let difference = left_parts.iter().zip(&right_parts).find(|(left, right)| left != right);
    if kind == "loose"
        && matches!(difference, Some((Part::Number(_), Part::Word(_)) | (Part::Word(_), Part::Number(_))))
    {
        return fail(format_args!("cannot order '{left}' and '{right}': one has a number where the other has a word"));
    }
    let accepts = match call.text_or("operator", "eq")?.as_str() {
        "==" | "=" | "eq" => Ordering::is_eq,
        "!=" | "<>" | "ne" => Ordering::is_ne,
        "<" | "lt" => Ordering::is_lt,
        "<=" | "le" => Ordering::is_le,
        ">" | "gt" => Ordering::is_gt,
        ">=" | "ge" => Ordering::is_ge,
        other => return fail(format_args!("unknown operator '{other}'")),
    };
    Ok(accepts(left_parts.cmp(&right_parts)).into())
}

fn part(text: &str) -> Part {
    text.parse().map_or_else(|_| Part::Word(text.into()), Part::Number)
}

fn groups<'a, const N: usize>(pattern: &str, version: &'a str) -> Option<[Option<&'a str>; N]> {
    let captures = regex::compile(pattern).ok()?.captures(version).ok()??;
    Some(std::array::from_fn(|index| captures.get(index + 1).map(|found| found.as_str())))
}

fn loose(version: &str) -> Option<Vec<Part>> {
    let runs = regex::compile(r"\d+|[a-z]+|[^\da-z.]+").ok()?;
    (!version.is_empty()).then(|| runs.find_iter(version).flatten().map(|run| part(run.as_str())).collect())
}

fn strict(version: &str) -> Option<Vec<Part>> {
    let [major, minor, patch, stage, serial] = groups(r"^(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?\Z", version)?;
    Some(vec![
        part(major?),
        part(minor?),
        part(patch.unwrap_or("0")),
        stage.map_or(Part::Highest, part),
        part(serial.unwrap_or("0")),
    ])
}

fn semantic(version: &str) -> Option<Vec<Part>> {
    let [release, preview] =
        groups(r"^((?:0|[1-9]\d*)(?:\.(?:0|[1-9]\d*)){2})(?:-([\w.-]+))?(?:\+[\w.-]+)?\Z", version)?;
    let preview = preview.map_or(vec![Part::Highest], |preview| preview.split('.').map(part).collect());
    Some(release?.split('.').map(part).chain(preview).collect())
}

fn pep440(version: &str) -> Option<Vec<Part>> {
    const PATTERN: &str = concat!(
        r"^v?(?:(\d+)!)?(\d+(?:\.\d+)*)(?:[-_.]?(alpha|a|beta|b|preview|pre|c|rc)[-_.]?(\d*))?",
        r"(?:(?:-(?=\d)|[-_.]?(?:post|rev|r)[-_.]?)(\d*))?(?:[-_.]?dev[-_.]?(\d*))?(?:\+([a-z\d._-]+))?\Z",
    );
    let version = version.trim().to_lowercase();
    let [epoch, release, stage, serial, post, development, local] = groups(PATTERN, &version)?;
    let number = |digits: &str| Part::Number(digits.parse().unwrap_or(0));
    let mut parts: Vec<Part> = [epoch.unwrap_or("0")].into_iter().chain(release?.split('.')).map(number).collect();
    while parts.len() > 1 && parts.last() == Some(&Part::Number(0)) {
        parts.pop();
    }
    let stage = match stage {
        Some(stage) => part(if stage.starts_with(['a', 'b']) { &stage[..1] } else { "rc" }),
        None if post.is_none() && development.is_some() => Part::Lowest,
        None => Part::Highest,
    };
    let (post, development) = (post.map_or(Part::Lowest, number), development.map_or(Part::Highest, number));
    parts.extend([Part::Lowest, stage, number(serial.unwrap_or("0")), post, development]);
    parts.extend(local.iter().flat_map(|local| local.split(['.', '_', '-'])).map(part));
    Some(parts)
}
