//! Reads and edits etcd's configuration file. Its keys are the flag names, except that TLS settings sit in two
//! sections.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_yaml::Value;

use crate::service::text;

const CLIENT_SECTION: &str = "client-transport-security";
const PEER_SECTION: &str = "peer-transport-security";
const TLS_KEYS: &[&str] = &[
    "auto-tls",
    "ca-file",
    "cert-file",
    "client-cert-auth",
    "client-cert-file",
    "client-key-file",
    "key-file",
    "skip-client-san-verification",
    "trusted-ca-file",
];
const LIST_KEYS: &[&str] = &["allowed-cn", "allowed-hostname", "cipher-suites", "log-outputs"];
const TEXT_KEYS: &[&str] = &["auto-compaction-retention", "initial-cluster-token", "name", "proxy"];

/// The settings by flag name.
pub fn read(file: &str) -> Result<BTreeMap<String, String>, serde_yaml::Error> {
    // Unlike a `Value`, a map lets the last of two equal keys win, as etcd does.
    let entries: Option<BTreeMap<String, Value>> = serde_yaml::from_str(file.trim_start_matches('\u{feff}'))?;
    let mut settings = BTreeMap::new();
    for (key, mut value) in entries.unwrap_or_default() {
        value.apply_merge()?;
        if let (CLIENT_SECTION | PEER_SECTION, Value::Mapping(section)) = (key.as_str(), &value) {
            let prefix = if key == PEER_SECTION { "peer-" } else { "" };
            let flag = |key: String| format!("{prefix}{}{key}", if key.starts_with("allowed-") { "cert-" } else { "" });
            settings.extend(section.iter().map(|(key, value)| (flag(scalar(key)), scalar(value))));
        } else if locate(&key).0.is_none() {
            settings.insert(key, scalar(&value));
        }
    }
    settings.retain(|_, value| !value.is_empty());
    for (key, value) in &mut settings {
        if let Some(truth) = boolean(value).filter(|_| !TEXT_KEYS.contains(&key.as_str())) {
            *value = truth.to_string();
        }
    }
    Ok(settings)
}

/// etcd reads YAML 1.1, which has more words for true and false.
fn boolean(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "y" | "yes" | "on" | "true" => Some(true),
        "n" | "no" | "off" | "false" => Some(false),
        _ => None,
    }
}

fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(truth) => truth.to_string(),
        Value::Number(number) => number.to_string(),
        Value::Sequence(items) => items.iter().map(scalar).collect::<Vec<_>>().join(","),
        Value::Null | Value::Mapping(_) | Value::Tagged(_) => String::new(),
    }
}

/// The section that holds a setting, and its key there.
fn locate(flag: &str) -> (Option<&'static str>, &str) {
    match flag.strip_prefix("peer-") {
        Some(key) if TLS_KEYS.contains(&key) => (Some(PEER_SECTION), key),
        Some(key @ ("cert-allowed-cn" | "cert-allowed-hostname")) => (Some(PEER_SECTION), &key["cert-".len()..]),
        _ if TLS_KEYS.contains(&flag) => (Some(CLIENT_SECTION), flag),
        _ => (None, flag),
    }
}

/// The file with one setting set or removed. The caller reads the result back, so odd YAML is refused there.
pub fn edit(file: &str, flag: &str, value: Option<&str>) -> String {
    let (section, key) = locate(flag);
    if let Ok(document) = serde_json::from_str(file) {
        return edit_json(document, section, key, value);
    }
    let top = entries(file, file.len() - file.trim_start_matches('\u{feff}').len()..file.len());
    let Some(section) = section else { return edit_mapping(file, &top, file.len(), "", key, value) };
    match (top.iter().rfind(|entry| entry.key == section), value) {
        (Some(parent), _) => {
            let end = text::next_line(file, parent.value.end);
            let children = entries(file, text::next_line(file, parent.value.start)..end);
            edit_mapping(file, &children, end, "  ", key, value)
        }
        (None, Some(value)) => text::append(file, &format!("{section}:\n  {key}: {}", spell(key, value, ""))),
        (None, None) => file.to_owned(),
    }
}

struct Entry<'a> {
    start: usize,
    indent: &'a str,
    key: &'a str,
    /// From the colon to the end of the last line that belongs to the key.
    value: Range<usize>,
}

/// The keys of the block mapping in `range`.
fn entries(file: &str, range: Range<usize>) -> Vec<Entry<'_>> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut next = range.start;
    for line in file[range].split_inclusive('\n') {
        let start = next;
        next += line.len();
        let content = line.trim();
        if content.is_empty() || content.starts_with(['#', '%']) || matches!(content, "---" | "...") {
            continue;
        }
        let (indent, end) = (&line[..line.len() - line.trim_start().len()], start + line.trim_end().len());
        match (entries.last_mut(), content.split_once(':')) {
            (Some(last), _) if indent.len() > last.indent.len() || content.starts_with('-') => last.value.end = end,
            (_, Some((key, _))) => {
                let value = start + indent.len() + key.len() + 1..end;
                entries.push(Entry { start, indent, key: key.trim().trim_matches(['"', '\'']), value });
            }
            _ => {}
        }
    }
    entries
}

fn edit_mapping(file: &str, entries: &[Entry], end: usize, indent: &str, key: &str, value: Option<&str>) -> String {
    match (entries.iter().rfind(|entry| entry.key == key), value) {
        (Some(entry), Some(value)) => {
            let old = &file[entry.value.clone()];
            let comment = old.find(" #").filter(|_| !old.contains('\n'));
            let length = comment.map_or(old.len(), |at| old[..at].trim_end().len());
            let spelling = format!(" {}", spell(key, value, old.trim_start()));
            text::splice(file, entry.value.start..entry.value.start + length, &spelling)
        }
        (Some(entry), None) => text::splice(file, entry.start..text::next_line(file, entry.value.end), ""),
        (None, Some(value)) => {
            let neighbour = entries.iter().max_by_key(|entry| text::common_prefix(entry.key, key));
            let (at, indent) =
                neighbour.map_or((end, indent), |entry| (text::next_line(file, entry.value.end), entry.indent));
            text::insert_lines(file, at, &format!("{indent}{key}: {}", spell(key, value, "")))
        }
        (None, None) => file.to_owned(),
    }
}

fn typed(key: &str, value: &str) -> serde_json::Value {
    match value.parse::<serde_json::Value>() {
        _ if LIST_KEYS.contains(&key) => value.split(',').collect(),
        Ok(parsed) if (parsed.is_boolean() || parsed.is_u64()) && !TEXT_KEYS.contains(&key) => parsed,
        _ => value.into(),
    }
}

/// Writes a value in the quotes that `old` had, or in those that it needs.
fn spell(key: &str, value: &str, old: &str) -> String {
    let typed = typed(key, value);
    let is_keyword = boolean(value).is_some() || value.eq_ignore_ascii_case("null");
    let is_plain = value.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text::is_plain(value)
        && !value.ends_with(':')
        && !is_keyword;
    match typed.is_string() {
        true if old.starts_with('\'') => format!("'{}'", value.replace('\'', "''")),
        true if is_plain && !old.starts_with('"') => value.to_owned(),
        _ => typed.to_string(),
    }
}

type Object = serde_json::Map<String, serde_json::Value>;

fn edit_json(mut document: Object, section: Option<&str>, key: &str, value: Option<&str>) -> String {
    let object = match section {
        Some(section) => document.entry(section).or_insert(Object::new().into()).as_object_mut(),
        None => Some(&mut document),
    };
    match (object, value) {
        (Some(object), Some(value)) => drop(object.insert(key.to_owned(), typed(key, value))),
        (Some(object), None) => drop(object.shift_remove(key)),
        (None, _) => {}
    }
    format!("{:#}\n", serde_json::Value::from(document))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sections_and_lists_and_ignores_what_etcd_ignores() {
        let file = "cert-file: /ignored\nwal-dir:\nlog-outputs: [a, b]\npeer-transport-security:\n  auto-tls: true\n";
        let settings: Vec<_> = read(file).unwrap().into_iter().map(|(key, value)| format!("{key}={value}")).collect();
        assert_eq!(settings, ["log-outputs=a,b", "peer-auto-tls=true"]);
        let repeated = read("enable-v2: no\nproxy: off\nenable-v2: yes\n").unwrap();
        assert_eq!([&repeated["enable-v2"], &repeated["proxy"]], ["true", "off"]);
        let allowing = edit("", "peer-cert-allowed-cn", Some("a,b"));
        assert_eq!(allowing, "peer-transport-security:\n  allowed-cn: [\"a\",\"b\"]\n");
        assert_eq!(read(&allowing).unwrap()["peer-cert-allowed-cn"], "a,b");
        assert!(read("# nothing yet\n").unwrap().is_empty());
    }

    #[test]
    fn edits_one_setting_and_nothing_else() {
        for (before, flag, value, after) in [
            ("name: 'a'  # who\r\nx: 1", "name", Some("b"), "name: 'b'  # who\r\nx: 1"),
            ("name: a", "name", Some("1"), "name: \"1\""),
            ("a: >-\n  b,\n  c\n# end\n", "a", Some("d"), "a: d\n# end\n"),
            ("a:\n- b\nc: 1\n", "a", None, "c: 1\n"),
            ("initial-a: 1\r\nz: 2", "initial-b", Some("true"), "initial-a: 1\r\ninitial-b: true\r\nz: 2"),
            ("a: 1", "key-file", Some("/k"), "a: 1\nclient-transport-security:\n  key-file: /k\n"),
            (
                "peer-transport-security:\n    ca-file: /c\na: 1\n",
                "peer-key-file",
                Some("/k"),
                "peer-transport-security:\n    ca-file: /c\n    key-file: /k\na: 1\n",
            ),
            (
                "{\"name\": \"a\"}",
                "log-outputs",
                Some("x"),
                "{\n  \"name\": \"a\",\n  \"log-outputs\": [\n    \"x\"\n  ]\n}\n",
            ),
        ] {
            assert_eq!(edit(before, flag, value), after);
        }
    }
}
