//! Follows a unit or a start command through wrappers and scripts, to the command line that etcd is given.

use std::collections::BTreeSet;

use super::Overrides;
use super::container::Container;
use super::container_run::{ENGINES, is_flatcar_wrapper};
use super::host::{File, Host, Process, Unit, absolute, file_name};
use super::script::Interpreter;
use super::syntax::spanned::{Span, Spanned};
use super::syntax::unit::{self, Specifiers};
use super::syntax::{Variables, Word, env_file};

/// Scripts that run scripts are followed this far.
const DEEPEST_NESTING: usize = 6;
pub const SHELLS: &[&str] = &["ash", "bash", "dash", "ksh", "sh", "zsh"];
/// Programs that run the command in their arguments.
const WRAPPERS: &[&str] = &[
    "chpst",
    "chrt",
    "command",
    "daemon",
    "daemonize",
    "env",
    "exec",
    "gosu",
    "ionice",
    "nice",
    "nohup",
    "numactl",
    "prlimit",
    "runuser",
    "setpriv",
    "setsid",
    "start-stop-daemon",
    "stdbuf",
    "su",
    "su-exec",
    "sudo",
    "taskset",
];

/// The environment that a command inherits.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub variables: Variables,
    pub directory: String,
    pub user: Option<String>,
    /// A command of a script that could have set any variable.
    pub opaque: Option<Span>,
}

/// One way in which etcd gets run.
#[derive(Clone, Debug, Default)]
pub struct CommandLine {
    pub binary: String,
    /// Where the command names the binary.
    pub written: Option<Span>,
    pub arguments: Vec<Word>,
    pub context: Context,
    /// If there is one, `binary` is its image, and the paths in the arguments are inside it.
    pub container: Option<Container>,
}

impl CommandLine {
    pub fn of_process(process: &Process) -> Self {
        let variables = process.environment.iter().filter_map(|entry| Word::untraced(entry).assignment()).collect();
        Self {
            binary: process.binary.clone(),
            arguments: process.arguments.iter().skip(1).map(|argument| Word::untraced(argument)).collect(),
            context: Context { variables, directory: process.directory.clone(), ..Context::default() },
            container: process.is_contained.then(|| Container::of_process(process.pid)),
            ..Self::default()
        }
    }
}

/// Follows the commands that start etcd, and collects the command lines and files that it finds.
pub struct Walk<'a> {
    pub host: &'a Host,
    pub overrides: &'a Overrides,
    depth: usize,
    /// While this is set, paths are not the host's.
    is_in_container: bool,
    /// More than one if a script runs etcd in several branches.
    pub command_lines: Vec<CommandLine>,
    /// The files of variables that were read, or would be if they existed.
    pub env_files: Vec<String>,
    /// The value of the `ExecStart=` that counts.
    pub exec_start: Option<Span>,
    /// Files that matter and have not been fetched.
    pub unread: BTreeSet<String>,
}

impl<'a> Walk<'a> {
    pub fn new(host: &'a Host, overrides: &'a Overrides) -> Self {
        Self {
            host,
            overrides,
            depth: 0,
            is_in_container: false,
            command_lines: vec![],
            env_files: vec![],
            exec_start: None,
            unread: [].into(),
        }
    }

    /// Follows the unit, or else the operator's start command.
    pub fn start(&mut self, unit: Option<&Unit>) {
        let mut context = Context { directory: "/".to_owned(), ..Context::default() };
        if let Some(path) = &self.overrides.env_file {
            context = Interpreter::new(self, context, &[]).export_file(path);
        }
        if let Some(unit) = unit {
            let command = self.read_unit(unit, &mut context);
            match unit.quadlet_files(self.host).as_slice() {
                [] => self.command(&command, &context, true),
                files => self.quadlet(files, &specifiers(unit, self.host), &context),
            }
        } else if let Some(command) = &self.overrides.start_command {
            self.script(&Spanned::file("etcd_start_command", command), &[], &context);
        }
        let Overrides { env_file, config_file, .. } = self.overrides;
        if self.command_lines.is_empty() && (env_file.is_some() || config_file.is_some()) {
            self.command_line(&Word::untraced("etcd"), &[], &context);
        }
    }

    pub fn read(&mut self, path: &str) -> Option<Spanned> {
        if self.is_in_container {
            return None;
        }
        if !self.host.files.contains_key(path) && !path.contains(['\0', '\n']) {
            self.unread.insert(path.to_owned());
        }
        self.host.text(path).map(|text| Spanned::file(path, text))
    }

    fn read_unit(&mut self, unit: &Unit, context: &mut Context) -> Vec<Word> {
        let specifiers = specifiers(unit, self.host);
        let systemd = self.host.systemd;
        let resolve = |words: Vec<Word>| -> Vec<Word> {
            words.into_iter().map(|word| Word { value: specifiers.resolve(&word.value), ..word }).collect()
        };
        let words = |line: &Spanned| resolve(unit::environment_words(line, systemd));
        let mut directives = Vec::new();
        for path in unit.files(self.host) {
            let Some(file) = self.read(&path) else { continue };
            let directory = path.rsplit_once('/').map_or("", |(directory, _)| directory);
            // systemd ignores `.include` in a drop-in.
            let mut include =
                |name: &str| if path == unit.fragment { self.read(&absolute(directory, name)) } else { None };
            directives.extend(unit::directives(&file, "[Service]", systemd, &mut include));
        }
        // An empty value resets a list.
        let values = |key: &str| -> Vec<&Spanned> {
            let all = directives.iter().rev().filter(|(name, _)| name == key).map(|(_, value)| value);
            let mut values: Vec<_> = all.take_while(|value| !value.text().is_empty()).collect();
            values.reverse();
            values
        };
        let resolved = |value: &Spanned| specifiers.resolve(value).text().trim_start_matches('-').to_owned();

        context
            .variables
            .extend(values("Environment").into_iter().flat_map(words).filter_map(|word| word.assignment()));
        for pattern in values("EnvironmentFile") {
            for path in self.matching(resolved(pattern)) {
                self.read_env_file(path, context);
            }
        }
        for word in values("UnsetEnvironment").into_iter().flat_map(words) {
            context.variables.remove(word.text());
        }
        context.user = values("User").pop().map(resolved);
        if let Some(directory) = values("WorkingDirectory").pop() {
            context.directory = resolved(directory);
        }

        let Some(line) = values("ExecStart").pop() else { return Vec::new() };
        self.exec_start = line.span();
        let prefix =
            &line.text()[..line.text().len() - line.text().trim_start_matches(['-', '@', ':', '+', '!']).len()];
        let mut command = resolve(unit::command_words(&line.tail(prefix.len()), systemd));
        if prefix.contains('@') && command.len() > 1 {
            command.remove(1);
        }
        if prefix.contains(':') { command } else { unit::expand(command, &context.variables) }
    }

    fn matching(&self, pattern: String) -> Vec<String> {
        if !pattern.contains(['*', '?', '[']) {
            return vec![pattern];
        }
        let Ok(glob) = glob::Pattern::new(&pattern) else { return Vec::new() };
        let options = glob::MatchOptions {
            case_sensitive: true,
            require_literal_separator: true,
            require_literal_leading_dot: true,
        };
        let existing = self.host.files.keys().filter(|path| self.host.text(path).is_some());
        existing.filter(|path| glob.matches_with(path, options)).cloned().collect()
    }

    fn read_env_file(&mut self, path: String, context: &mut Context) {
        if let Some(file) = self.read(&path) {
            env_file::read(&file, self.host.systemd, &mut context.variables);
        }
        self.env_files.push(path);
    }

    fn script(&mut self, script: &Spanned, arguments: &[Word], context: &Context) {
        self.nested(|walk| Interpreter::new(walk, context.clone(), arguments).run(script));
    }

    fn nested(&mut self, step: impl FnOnce(&mut Self)) {
        if self.depth < DEEPEST_NESTING {
            self.depth += 1;
            step(self);
            self.depth -= 1;
        }
    }

    /// Follows one command. A script's helpers are not worth fetching unless their path mentions etcd.
    pub fn command(&mut self, words: &[Word], context: &Context, is_main: bool) {
        let Some((program, arguments)) = words.split_first() else { return };
        let name = file_name(program.text());
        let may_be_script = program.text().contains('/') && (is_main || program.text().contains("etcd"));
        if SHELLS.contains(&name) {
            self.shell(arguments, context);
        } else if WRAPPERS.contains(&name) {
            self.wrapper(name, arguments, context);
        } else if ENGINES.contains(&name) {
            self.engine_command(program, arguments, context);
        } else if is_flatcar_wrapper(program.text()) {
            self.flatcar_wrapper(program, arguments, context);
        } else if let Some(script) = may_be_script.then(|| self.read_script(program, context)).flatten() {
            self.script(&script, arguments, context);
        } else if self.is_etcd(program.text()) {
            self.command_line(program, arguments, context);
        }
    }

    fn read_script(&mut self, program: &Word, context: &Context) -> Option<Spanned> {
        self.read(&absolute(&context.directory, program.text()))
    }

    /// Knows `etcd`, `etcd2` and `etcd-v3.5.16` from `etcdctl` and `etcd-backup`.
    fn is_etcd(&self, program: &str) -> bool {
        let suffix = file_name(program).strip_prefix("etcd").map(|suffix| suffix.trim_start_matches(['-', '_', 'v']));
        suffix.is_some_and(|suffix| suffix.chars().all(|character| character.is_ascii_digit() || character == '.'))
            || self.overrides.binary.as_deref() == Some(program)
            || matches!(self.host.files.get(program), Some(File::Program(Some(_))))
    }

    fn command_line(&mut self, program: &Word, arguments: &[Word], context: &Context) {
        if arguments.iter().any(|word| matches!(word.text(), "--version" | "-version" | "--help")) {
            return;
        }
        let binary = match (&self.overrides.binary, &self.host.etcd_on_path) {
            (Some(binary), _) => binary.clone(),
            _ if program.text().contains('/') && !program.value.is_unknown() => {
                absolute(&context.directory, program.text())
            }
            (None, found) => found.clone().unwrap_or_else(|| file_name(program.text()).to_owned()),
        };
        self.read(&binary);
        let (written, arguments, context) = (program.written.clone(), arguments.to_vec(), context.clone());
        self.command_lines.push(CommandLine { binary, written, arguments, context, container: None });
    }

    fn shell(&mut self, arguments: &[Word], context: &Context) {
        let (options, operands) = arguments.split_at(arguments.iter().take_while(|word| is_option(word)).count());
        let Some((first, rest)) = operands.split_first() else { return };
        if options.iter().any(|option| !option.text().starts_with("--") && option.text().contains('c')) {
            self.script(&first.value, rest.get(1..).unwrap_or_default(), context);
        } else if let Some(script) = self.read_script(first, context) {
            self.script(&script, rest, context);
        }
    }

    /// Every wrapper has its own options, so the command is taken to be the first word that leads to etcd.
    fn wrapper(&mut self, name: &str, arguments: &[Word], context: &Context) {
        let has = |options: &[&str]| arguments.iter().any(|word| options.contains(&word.text()));
        let mut context = context.clone();
        match name {
            "command" if has(&["-v", "-V"]) => return,
            "start-stop-daemon" if !has(&["-S", "--start"]) || has(&["-t", "--test"]) => return,
            "env" | "runuser" | "su" if has(&["-", "-i", "-l", "--login"]) => context.variables.clear(),
            "sudo" if !has(&["-E", "--preserve-env"]) => context.variables.clear(),
            _ => {}
        }
        let found = self.command_lines.len();
        let mut takes_bare_user = matches!(name, "su" | "runuser" | "gosu" | "su-exec");
        for (index, word) in arguments.iter().enumerate() {
            let previous = index.checked_sub(1).map_or("", |previous| arguments[previous].text());
            let user = |text: &str| text.split(':').next().map(str::to_owned);
            if let Some((variable, value)) = word.assignment() {
                context.variables.insert(variable, value);
            } else if let Some(("--user" | "--reuid" | "--chuid", text)) = word.text().split_once('=') {
                context.user = user(text);
            } else if is_option(word) || matches!(previous, "-g" | "--group" | "--regid" | "--name" | "--pidfile") {
            } else if name == "env" && previous == "-u" {
                context.variables.remove(word.text());
            } else if matches!(name, "su" | "runuser") && matches!(previous, "-c" | "--command") {
                self.script(&word.value, &[], &context);
            } else if takes_bare_user && previous == "-s" {
            } else if std::mem::take(&mut takes_bare_user)
                || matches!(previous, "-u" | "--user" | "--reuid" | "--chuid")
            {
                context.user = user(word.text());
            } else {
                let mut command = arguments[index..].to_vec();
                if name == "start-stop-daemon" {
                    command.drain(
                        1..command.iter().position(|word| word.text() == "--").map_or(command.len(), |at| at + 1),
                    );
                }
                self.nested(|walk| walk.command(&command, &context, true));
            }
            if self.command_lines.len() > found {
                return;
            }
        }
    }

    /// Follows a container's command. Where that names no program, an image that is named for etcd is taken to run it.
    pub fn in_container(&mut self, container: Container, command: &[Word], context: &Context) {
        let found = self.command_lines.len();
        self.is_in_container = true;
        match command.split_first() {
            Some((program, arguments)) if SHELLS.contains(&file_name(program.text())) => self.shell(arguments, context),
            Some((program, arguments)) if self.is_etcd(program.text()) => {
                self.command_line(program, arguments, context)
            }
            Some((program, _)) if !is_option(program) && !program.value.is_unknown() => {}
            // Its entry point chooses the settings, and itself adds members, removes them and deletes data.
            _ if container.image.text().contains("bitnami") => {}
            _ if file_name(container.image.text()).split([':', '@']).next() == Some("etcd") => {
                self.command_line(&Word::untraced("etcd"), command, context);
            }
            _ => {}
        }
        self.is_in_container = false;
        for command_line in &mut self.command_lines[found..] {
            let program = command.first().map(Word::text).filter(|program| file_name(program).starts_with("etcd"));
            container.image.text().clone_into(&mut command_line.binary);
            command_line.container = Some(Container { program: program.map(str::to_owned), ..container.clone() });
        }
    }
}

fn specifiers<'a>(unit: &'a Unit, host: &'a Host) -> Specifiers<'a> {
    Specifiers { unit: &unit.name, hostname: &host.name, machine_id: &host.machine_id }
}

fn is_option(word: &Word) -> bool {
    word.text().starts_with('-')
}
