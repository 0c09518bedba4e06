//! JSON spelled as Python's `json.dumps` spells it, so that a file Ansible wrote shows no change.

use std::fmt::Write;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::{repr, text, time};
use crate::data::{entries, is_dictionary, is_list};

pub struct Style {
    pub indent: Option<String>,
    pub sort_keys: bool,
    pub ensure_ascii: bool,
    pub item_separator: String,
    pub key_separator: String,
}

pub fn to_json(value: &Value, indent: Option<usize>, sort_keys: bool) -> String {
    Style::new(indent.map(|width| " ".repeat(width)), sort_keys).dump(value)
}

impl Style {
    pub fn new(indent: Option<String>, sort_keys: bool) -> Self {
        let item_separator = if indent.is_some() { "," } else { ", " }.into();
        Self { indent, sort_keys, ensure_ascii: true, item_separator, key_separator: ": ".into() }
    }

    pub fn dump(&self, value: &Value) -> String {
        let mut json = String::new();
        self.write(&mut json, value, 0);
        json
    }

    fn write(&self, json: &mut String, value: &Value, depth: usize) {
        if is_dictionary(value) {
            let mut pairs = entries(value).unwrap_or_default();
            if self.sort_keys {
                pairs.sort_keys();
            }
            self.container(json, ['{', '}'], pairs.into_iter().map(|(key, item)| (Some(key), item)), depth);
        } else if is_list(value) {
            self.container(json, ['[', ']'], value.try_iter().into_iter().flatten().map(|item| (None, item)), depth);
        } else {
            match keyword(value) {
                Some(word) => json.push_str(&word),
                None => self.string(json, &time::iso(value).unwrap_or_else(|| text(value))),
            }
        }
    }

    fn container(
        &self,
        json: &mut String,
        [open, close]: [char; 2],
        items: impl Iterator<Item = (Option<Value>, Value)>,
        depth: usize,
    ) {
        json.push(open);
        let mut separator = None;
        for (key, item) in items {
            json.push_str(separator.replace(self.item_separator.as_str()).unwrap_or_default());
            self.new_line(json, depth + 1);
            if let Some(key) = key {
                self.string(json, &keyword(&key).unwrap_or_else(|| text(&key)));
                json.push_str(&self.key_separator);
            }
            self.write(json, &item, depth + 1);
        }
        if separator.is_some() {
            self.new_line(json, depth);
        }
        json.push(close);
    }

    fn new_line(&self, json: &mut String, depth: usize) {
        if let Some(indent) = &self.indent {
            json.push('\n');
            json.push_str(&indent.repeat(depth));
        }
    }

    fn string(&self, json: &mut String, text: &str) {
        for character in serde_json::Value::from(text).to_string().chars() {
            if character < '\x7f' || !self.ensure_ascii {
                json.push(character);
                continue;
            }
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(json, "\\u{unit:04x}");
            }
        }
    }
}

/// How a scalar that is not a string is spelled.
fn keyword(value: &Value) -> Option<String> {
    match value.kind() {
        ValueKind::None | ValueKind::Undefined => Some("null".into()),
        ValueKind::Bool => Some(value.is_true().to_string()),
        ValueKind::Number => Some(repr(value).replace("inf", "Infinity").replace("nan", "NaN")),
        _ => None,
    }
}
