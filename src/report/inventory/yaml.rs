//! YAML that reads back the same under 1.1, with vaulted values still encrypted.

use std::io::{self, Write};

use minijinja::value::ValueKind;
use quorate_inventory::{Timestamp, Value, Vaulted, value, yaml};

/// A mapping or list takes a line an item, at `indent`. Anything else ends the current line.
pub fn write(out: &mut dyn Write, collection: &Value, indent: usize) -> io::Result<()> {
    let Some(lines) = lines(collection) else { return writeln!(out, "{}", scalar(collection)) };
    for (lead, item) in lines {
        if is_block(&item) {
            writeln!(out, "{:indent$}{lead}", "")?;
        } else {
            write!(out, "{:indent$}{lead} ", "")?;
        }
        write(out, &item, indent + 2)?;
    }
    Ok(())
}

fn is_block(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Map | ValueKind::Seq) && value.len() != Some(0)
}

/// Each item, with the key or dash that leads it.
fn lines(value: &Value) -> Option<Vec<(String, Value)>> {
    is_block(value).then(|| match value.kind() {
        ValueKind::Map => value::entries(value).map(|(key, item)| (scalar(&key) + ":", item)).collect(),
        _ => value.try_iter().into_iter().flatten().map(|item| ("-".to_owned(), item)).collect(),
    })
}

fn scalar(value: &Value) -> String {
    let json = serde_json::to_string(value).unwrap_or_default();
    match value.kind() {
        ValueKind::String if let Some(text) = value.as_str().filter(|text| yaml::can_be_bare(text)) => text.to_owned(),
        ValueKind::Plain if value.downcast_object_ref::<Vaulted>().is_some() => format!("!vault {json}"),
        ValueKind::Plain if value.downcast_object_ref::<Timestamp>().is_some() => value.to_string(),
        ValueKind::Plain => format!("!unsafe {json}"),
        ValueKind::Number if json == "null" => {
            value.to_string().to_lowercase().replace("inf", ".inf").replace("nan", ".nan")
        }
        // Without a point, 1.1 takes `1e+20` for text.
        ValueKind::Number if json.contains('e') && !json.contains('.') => json.replace('e', ".0e"),
        _ => json,
    }
}
