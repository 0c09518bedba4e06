//! `ansible_local`: the site's own facts, as JSON or INI.

use serde_json::{Value as Json, json};

use super::facts::Facts;
use super::survey::Survey;

pub fn facts(survey: &Survey) -> Json {
    let unreadable = |name| json!(format!("error loading facts as JSON or ini - please check content: {name}.fact"));
    let mut local = Facts::new();
    for (name, text) in survey.fields_under("local/") {
        let parsed = serde_json::from_str(text).ok().or_else(|| ini(text));
        local.insert(name.to_owned(), parsed.unwrap_or_else(|| unreadable(name)));
    }
    for (name, _) in survey.fields_under("failed/") {
        local.insert(name.to_owned(), json!(format!("Failure executing fact script ({name}.fact)")));
    }
    json!({ "local": local })
}

/// As in Python's configparser, keys are put in lower case.
fn ini(text: &str) -> Option<Json> {
    let mut sections = json!({});
    let mut current = None;
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';'])) {
        if let Some(name) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) {
            sections[name] = json!({});
            current = Some(name);
        } else {
            let (key, value) = line.split_once(['=', ':'])?;
            sections[current?][key.trim().to_lowercase()] = json!(value.trim());
        }
    }
    Some(sections)
}
