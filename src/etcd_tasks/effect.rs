//! Tells from a task's parameters whether it starts, stops or restarts a service or a container, or takes its host
//! down.

use quorate_modules::{FREE_FORM, Parameters};
use quorate_planner::plan::TaskKind;
use quorate_planner::service::Dependency;

use super::{containers, shell};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effect {
    pub kind: TaskKind,
    /// `None` if the whole host goes down.
    pub subject: Option<Dependency>,
    /// Whether it may happen only after the task has ended.
    pub is_deferred: bool,
}

/// Words that may stand before the program in a simple command.
const PREFIXES: &[&str] = &[
    "sudo",
    "exec",
    "env",
    "command",
    "nohup",
    "setsid",
    "systemd-run",
    "nice",
    "time",
    "timeout",
    "if",
    "elif",
    "then",
    "else",
    "while",
    "until",
    "do",
    "!",
    "{",
];
/// Shells nest no deeper than this in any playbook, and the limit bounds the recursion.
const DEEPEST_SHELL: usize = 4;

/// What a call of a built-in module does, with one entry for each unit and at most one for the host.
pub fn effects(module: &str, parameters: &Parameters) -> Vec<Effect> {
    let text = parameters.text(FREE_FORM).or(parameters.text("cmd"));
    let in_order = match (module, text) {
        ("service" | "systemd", _) if parameters.text("scope").is_none_or(|scope| scope == "system") => {
            let verb = match parameters.text("state") {
                Some("restarted") => "restart",
                Some("stopped") => "stop",
                // A reload starts a service that is not running.
                Some("started" | "running" | "reloaded") => "start",
                _ => return Vec::new(),
            };
            Vec::from_iter(parameters.text("name").and_then(|unit| on_unit(verb, unit)))
        }
        ("reboot", _) => vec![on_host(TaskKind::Reboot)],
        ("command" | "shell" | "raw", Some(script)) => of_script(script, 0),
        ("command" | "shell", None) => of_command(&parameters.texts("argv"), 0),
        _ => Vec::from_iter(containers::of_module(module, parameters)),
    };
    combined(in_order)
}

/// A stop and a later start of one unit are a restart.
fn combined(in_order: Vec<Effect>) -> Vec<Effect> {
    let mut effects: Vec<Effect> = Vec::new();
    for effect in in_order {
        let Some(earlier) = effects.iter_mut().find(|earlier| earlier.subject == effect.subject) else {
            effects.push(effect);
            continue;
        };
        let starts_again = effect.kind == TaskKind::Start && earlier.kind != TaskKind::Start;
        earlier.kind = if starts_again { TaskKind::Restart } else { effect.kind };
        earlier.is_deferred |= effect.is_deferred;
    }
    effects
}

fn on_host(kind: TaskKind) -> Effect {
    Effect { kind, subject: None, is_deferred: false }
}

fn on_unit(verb: &str, unit: &str) -> Option<Effect> {
    let kind = match verb {
        "start" => TaskKind::Start,
        "stop" | "kill" | "force-stop" => TaskKind::Stop,
        "restart" | "try-restart" | "condrestart" | "reload-or-restart" | "try-reload-or-restart" | "force-reload" => {
            TaskKind::Restart
        }
        _ => return None,
    };
    let subject = Some(Dependency::Unit(unit.strip_suffix(".service").unwrap_or(unit).to_owned()));
    // `kill` only sends a signal.
    Some(Effect { kind, subject, is_deferred: verb == "kill" })
}

fn deferred(effects: Vec<Effect>, is_deferred: bool) -> Vec<Effect> {
    effects.into_iter().map(|effect| Effect { is_deferred: effect.is_deferred || is_deferred, ..effect }).collect()
}

fn of_script(text: &str, depth: usize) -> Vec<Effect> {
    let script = shell::split(text);
    deferred(script.commands.iter().flat_map(|words| of_command(words, depth)).collect(), script.has_background)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn of_command(words: &[String], depth: usize) -> Vec<Effect> {
    let is_prefix = |index: usize| {
        let word = &words[index];
        PREFIXES.contains(&file_name(word))
            || word.contains('=')
            || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
            || (index > 0 && matches!(words[index - 1].as_str(), "-u" | "--user" | "--unit"))
    };
    // `command -v reboot` only looks the program up.
    let only_looks = words.windows(2).any(|pair| pair[0] == "command" && pair[1].eq_ignore_ascii_case("-v"));
    let Some(start) = (0..words.len()).find(|&index| !is_prefix(index) && !only_looks) else { return Vec::new() };
    let detaches = words[..start].iter().any(|word| matches!(file_name(word), "setsid" | "systemd-run"));
    deferred(of_program(&words[start], &Arguments::new(&words[start + 1..]), depth), detaches)
}

struct Arguments<'a> {
    options: Vec<&'a str>,
    operands: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    fn new(words: &'a [String]) -> Self {
        const WITH_VALUE: [&str; 7] =
            ["-s", "--signal", "--kill-who", "--kill-whom", "--job-mode", "--message", "--when"];
        let (mut arguments, mut words) = (Self { options: Vec::new(), operands: Vec::new() }, words.iter());
        while let Some(word) = words.next() {
            if word.starts_with('-') { &mut arguments.options } else { &mut arguments.operands }.push(word);
            if WITH_VALUE.contains(&word.as_str()) {
                words.next();
            }
        }
        arguments
    }

    fn has(&self, long: &[&str]) -> bool {
        self.options.iter().any(|option| long.contains(option))
    }

    fn has_letter(&self, letters: &[char]) -> bool {
        self.options.iter().any(|option| !option.starts_with("--") && option.contains(letters))
    }
}

fn of_program(program: &str, arguments: &Arguments, depth: usize) -> Vec<Effect> {
    let on_units = |verb, units: &[&str]| units.iter().filter_map(|unit| on_unit(verb, unit)).collect();
    let down = |reboots| vec![on_host(if reboots { TaskKind::Reboot } else { TaskKind::PowerOff })];
    if arguments.has(&["--help", "--version", "--dry-run", "--user", "--show", "--wtmp-only"]) {
        return Vec::new();
    }
    match (file_name(program), arguments.operands.as_slice()) {
        ("sh" | "bash" | "dash" | "su", [.., last]) if arguments.has_letter(&['c']) && depth < DEEPEST_SHELL => {
            of_script(if file_name(program) == "su" { last } else { arguments.operands[0] }, depth + 1)
        }
        ("systemctl", ["enable", units @ ..]) if arguments.has(&["--now"]) => on_units("start", units),
        ("systemctl", ["disable" | "mask", units @ ..]) if arguments.has(&["--now"]) => on_units("stop", units),
        ("systemctl", ["reboot" | "kexec" | "soft-reboot", ..] | ["start" | "isolate", "reboot.target"]) => down(true),
        ("systemctl", ["poweroff" | "halt", ..] | ["start" | "isolate", "poweroff.target" | "halt.target"]) => {
            down(false)
        }
        ("systemctl", [verb, units @ ..]) => on_units(verb, units),
        ("service" | "invoke-rc.d", [unit, verb, ..]) => on_units(verb, &[unit]),
        (unit, [verb, ..]) if program.contains("/init.d/") => on_units(verb, &[unit]),
        // These cancel a shutdown, only announce one, or only record one.
        ("shutdown", _) if arguments.has_letter(&['c', 'k']) => Vec::new(),
        ("reboot" | "poweroff" | "halt", _) if arguments.has_letter(&['w']) => Vec::new(),
        ("shutdown", _) => down(arguments.has_letter(&['r']) || arguments.has(&["--reboot"])),
        ("reboot", _) => down(!arguments.has_letter(&['p']) && !arguments.has(&["--poweroff", "--halt"])),
        ("poweroff" | "halt", _) => down(arguments.has(&["--reboot"])),
        ("init" | "telinit", [level @ ("0" | "6")]) => down(*level == "6"),
        (name, operands) => {
            containers::of_program(name, operands, arguments.has_letter(&['i']) || arguments.has(&["--in-place"]))
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[track_caller]
    fn assert_effects(cases: &[(&str, &str)]) {
        for (script, expected) in cases {
            let describe = |Effect { kind, subject, is_deferred }: Effect| {
                let unit = subject.map(|subject| match subject {
                    Dependency::Unit(unit) => unit,
                    Dependency::ComposeProject => "project".to_owned(),
                    Dependency::Container(name) => format!("container {name}"),
                    Dependency::Manifest(path) => format!("manifest {}", path.unwrap_or_default()),
                });
                [Some(kind.name()), unit.as_deref(), is_deferred.then_some("later")].into_iter().flatten().join(" ")
            };
            assert_eq!(combined(of_script(script, 0)).into_iter().map(describe).join(", "), *expected, "{script}");
        }
    }

    #[test]
    fn commands_that_start_stop_or_restart_are_recognised() {
        assert_effects(&[
            ("systemctl restart etcd", "restart etcd"),
            ("sudo -n /bin/systemctl --no-block try-restart 'etcd.service' a", "restart etcd, restart a"),
            ("systemctl daemon-reload && timeout 60 systemctl start \\\n etcd", "start etcd"),
            ("if true; then LANG=C service etcd restart; fi", "restart etcd"),
            ("systemctl enable --now etcd", "start etcd"),
            ("systemctl stop etcd >/dev/null 2>&1 || true", "stop etcd"),
            ("systemctl disable --now etcd", "stop etcd"),
            ("sudo -u root systemctl --now mask etcd", "stop etcd"),
            ("systemctl -s KILL kill etcd", "stop etcd later"),
            ("/etc/init.d/etcd stop", "stop etcd"),
            ("service etcd stop\ncp new old\nservice etcd start", "restart etcd"),
            ("systemctl start etcd; systemctl stop etcd", "stop etcd"),
            ("bash -ec 'cd /; systemctl stop etcd'", "stop etcd"),
        ]);
    }

    #[test]
    fn commands_that_take_the_host_down_are_recognised() {
        assert_effects(&[
            ("/sbin/reboot", "reboot"),
            ("sleep 2 && shutdown -r now 'for updates'", "reboot"),
            ("nohup sh -c 'sleep 2; reboot' &>/dev/null &", "reboot later"),
            ("systemd-run --on-active=5 systemctl reboot", "reboot later"),
            ("systemctl stop etcd; init 6", "stop etcd, reboot"),
            ("shutdown -h +1", "power off"),
            ("poweroff", "power off"),
            ("halt -p", "power off"),
            ("systemctl poweroff", "power off"),
            ("cat <<EOF >notes\nhalt\nEOF\nreboot", "reboot"),
        ]);
    }

    #[test]
    fn commands_on_containers_and_manifests_are_recognised() {
        assert_effects(&[
            ("docker restart -t 30 etcd1", "restart container etcd1"),
            ("podman container stop etcd && podman start etcd", "restart container etcd"),
            ("docker rm -f 3fa9", "stop container 3fa9"),
            ("crictl stop $(crictl ps -q --name etcd)", "restart container $"),
            ("mv /k/manifests/etcd.yaml /k/", "stop manifest /k/manifests/etcd.yaml"),
            (
                "mv /k/manifests/etcd.yaml /k; sleep 9; mv /k/etcd.yaml /k/manifests/",
                "restart manifest /k/manifests/etcd.yaml",
            ),
            ("sed -i s/a/b/ /k/manifests/etcd.yaml", "restart manifest /k/manifests/etcd.yaml"),
            (
                "mv /k/manifests/*.yaml /tmp; rm -r /k/manifests",
                "stop manifest /k/manifests/*.yaml, stop manifest /k/manifests",
            ),
            ("docker compose -f site.yml down", "stop project"),
            ("kubeadm upgrade node", "restart manifest "),
            ("sed s/a/b/ /k/manifests/etcd.yaml; cp /k/manifests/etcd.yaml /root; kubeadm upgrade plan; docker ps", ""),
        ]);
    }

    #[test]
    fn text_that_only_mentions_a_command_is_not() {
        let scripts = [
            "systemctl enable etcd",
            "systemctl disable etcd",
            "systemctl status etcd",
            "systemctl --user stop etcd",
            "echo systemctl restart etcd",
            "# systemctl restart etcd",
            "last -x | grep -E 'shutdown|reboot'",
            "echo \"done; reboot when you can\" > reboot",
            "cat >script <<-'END'\n\treboot\n\tEND\n",
            "command -v reboot",
            "shutdown -c",
            "shutdown -k now",
            "reboot --help",
            "echo 'never closed; reboot",
        ];
        assert_effects(&scripts.map(|script| (script, "")));
    }
}
