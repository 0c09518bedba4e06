//! Tells from a task's parameters whether it starts or restarts a service.

use crate::playbook::modules::{FREE_FORM, Parameters};

#[derive(Debug, PartialEq, Eq)]
pub struct Effect {
    /// Without `.service`.
    pub unit: String,
    pub restarts: bool,
}

/// Words that may stand before the program in a simple command.
const PREFIXES: [&str; 12] =
    ["sudo", "exec", "env", "command", "nohup", "timeout", "if", "then", "else", "do", "!", "{"];

pub fn effects(module: &str, parameters: &Parameters) -> Vec<Effect> {
    match module {
        "service" | "systemd" if parameters.text("scope").is_none_or(|scope| scope == "system") => {
            let verb = match parameters.text("state") {
                Some("restarted") => "restart",
                // A reload starts a service that is not running.
                Some("started" | "running" | "reloaded") => "start",
                _ => return Vec::new(),
            };
            Vec::from_iter(parameters.text("name").and_then(|unit| effect(verb, unit)))
        }
        "command" | "shell" | "raw" => match parameters.text(FREE_FORM).or(parameters.text("cmd")) {
            Some(script) => of_script(script),
            None => of_script(&parameters.texts("argv").join(" ")),
        },
        _ => Vec::new(),
    }
}

fn effect(verb: &str, unit: &str) -> Option<Effect> {
    let restarts = match verb {
        "start" => false,
        "restart" | "try-restart" | "condrestart" | "reload-or-restart" | "try-reload-or-restart" => true,
        _ => return None,
    };
    Some(Effect { unit: unit.strip_suffix(".service").unwrap_or(unit).to_owned(), restarts })
}

fn of_script(script: &str) -> Vec<Effect> {
    script.replace("\\\n", " ").split([';', '&', '|', '\n', '(', ')']).flat_map(of_command).collect()
}

fn of_command(command: &str) -> Vec<Effect> {
    let all = || command.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
    let is_prefix = |word: &&str| PREFIXES.contains(word) || word.contains('=') || word.starts_with(char::is_numeric);
    let words: Vec<_> = all().filter(|word| !word.starts_with('-')).skip_while(is_prefix).collect();
    let Some((program, arguments)) = words.split_first() else { return Vec::new() };
    let (verb, units) = match (program.rsplit('/').next(), arguments) {
        (Some("systemctl"), ["enable", units @ ..]) if all().any(|word| word == "--now") => ("start", units),
        (Some("systemctl"), [verb, units @ ..]) => (*verb, units),
        (Some("service"), [unit, verb, ..]) => (*verb, std::slice::from_ref(unit)),
        _ => return Vec::new(),
    };
    units.iter().filter_map(|unit| effect(verb, unit)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_that_start_or_restart_are_recognised() {
        let cases: [(&str, &[(&str, bool)]); 9] = [
            ("systemctl restart etcd", &[("etcd", true)]),
            ("sudo -n /bin/systemctl --no-block try-restart 'etcd.service' a", &[("etcd", true), ("a", true)]),
            ("systemctl daemon-reload && timeout 60 systemctl start \\\n etcd", &[("etcd", false)]),
            ("if true; then LANG=C service etcd restart; fi", &[("etcd", true)]),
            ("systemctl enable --now etcd", &[("etcd", false)]),
            ("systemctl enable etcd", &[]),
            ("systemctl status etcd", &[]),
            ("echo systemctl restart etcd", &[]),
            ("# systemctl restart etcd", &[]),
        ];
        for (script, expected) in cases {
            let found = of_script(script);
            let found: Vec<_> = found.iter().map(|effect| (effect.unit.as_str(), effect.restarts)).collect();
            assert_eq!(found, expected, "{script}");
        }
    }
}
