//! What an external module printed.

use minijinja::value::Serde;
use quorate_inventory::Value;
use quorate_remote::Output;
use serde_json::{Map, Value as Json};

use crate::call::lossy;
use crate::{Diff, ModuleResult};

pub fn parse(module: &str, output: &Output) -> ModuleResult {
    let (stdout, stderr) = (lossy(&output.stdout), lossy(&output.stderr));
    let Some(mut reply) = first_object(&stdout) else {
        let last_words = stderr.lines().last().unwrap_or("it printed no JSON");
        let failure =
            ModuleResult::failure(format!("the module {module} failed: {last_words}")).with("rc", output.status);
        return failure.with("module_stdout", stdout).with("module_stderr", stderr);
    };
    let mut take = |name: &str| reply.shift_remove(name).unwrap_or_default();
    let [changed, failed, skipped, facts, diff, warnings] =
        ["changed", "failed", "skipped", "ansible_facts", "diff", "warnings"].map(&mut take);
    take("invocation");
    take("deprecations");
    take("exception");
    let has_bad_status = reply.get("rc").is_some_and(|status| *status != 0 && *status != "0" && !status.is_null());
    let mut outcome = ModuleResult {
        changed: value(changed).is_true(),
        failed: if failed.is_null() { has_bad_status } else { value(failed).is_true() },
        skipped: value(skipped).is_true(),
        diffs: items(diff).iter().filter_map(parse_diff).collect(),
        warnings: items(warnings).iter().map(warning).collect(),
        ..ModuleResult::default()
    };
    let public = reply.into_iter().filter(|(name, _)| !name.starts_with("_ansible_"));
    outcome.values = public.map(|(name, item)| (name.into(), value(item))).collect();
    for (name, fact) in facts.as_object().into_iter().flatten() {
        match is_reserved_fact(name) {
            true => outcome.warnings.push(format!("Removed restricted key from module data: {name}")),
            false => drop(outcome.facts.insert(name.as_str().into(), value(fact.clone()))),
        }
    }
    outcome
}

/// A host must not be able to say how it, or this machine, is reached and what is run for it.
pub fn is_reserved_fact(name: &str) -> bool {
    const WHOLE: [&str; 9] =
        ["connection", "host", "port", "user", "pass", "password", "timeout", "pipelining", "private_key_file"];
    const STARTS: [&str; 9] =
        ["ssh_", "become", "sudo", "su_", "doas", "shell_", "remote_", "host_key_", "private_key"];
    name.strip_prefix("ansible_").is_some_and(|name| {
        let is_connection_setting = WHOLE.contains(&name) || STARTS.iter().any(|start| name.starts_with(start));
        (is_connection_setting && !name.starts_with("ssh_host_key_")) || name.ends_with("_interpreter")
    })
}

/// Anything that the module or a login script printed around its result is passed over.
fn first_object(text: &str) -> Option<Map<String, Json>> {
    let starts = text.match_indices('{').map(|(start, _)| start);
    let mut starts =
        starts.filter(|&start| text[..start].trim_end_matches([' ', '\t']).chars().last().is_none_or(|it| it == '\n'));
    serde_json::Deserializer::from_str(&text[starts.next()?..]).into_iter().next()?.ok()
}

fn value(json: Json) -> Value {
    Serde(json).into()
}

fn items(json: Json) -> Vec<Json> {
    match json {
        Json::Array(items) => items,
        Json::Null => Vec::new(),
        single => vec![single],
    }
}

/// From Ansible 2.19 a warning is an object.
fn warning(warning: &Json) -> String {
    let text = warning.pointer("/event/msg").unwrap_or(warning);
    text.as_str().map_or_else(|| text.to_string(), str::to_owned)
}

fn parse_diff(diff: &Json) -> Option<Diff> {
    if let Some(prepared) = diff["prepared"].as_str() {
        return Some(Diff::Note(prepared.to_owned()));
    }
    let text = |name: &str| match &diff[name] {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        data => format!("{data:#}\n"),
    };
    let [before_header, after_header, before, after] = ["before_header", "after_header", "before", "after"].map(text);
    (before != after).then_some(Diff::Text { before_header, after_header, before, after })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(stdout: &str) -> ModuleResult {
        parse("sample", &Output { stdout: stdout.into(), ..Output::default() })
    }

    #[test]
    fn noise_around_the_result_is_ignored() {
        let outcome = reply("Welcome {guest}\n{\"changed\": true,\n \"answer\": 42}\nbye");
        assert!(outcome.changed && !outcome.failed);
        assert_eq!(outcome.values["answer"], Value::from(42));
        assert!(reply("no result").failed && reply(r#"{"rc": 3}"#).failed);
    }

    #[test]
    fn a_host_cannot_set_connection_variables() {
        let outcome =
            reply(r#"{"ansible_facts": {"ansible_ssh_common_args": "", "ansible_connection": "local", "fine": 1}}"#);
        assert_eq!(outcome.facts.keys().map(|name| &**name).collect::<Vec<_>>(), ["fine"]);
    }
}
