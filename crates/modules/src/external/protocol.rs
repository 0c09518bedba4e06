//! Runs a module in one of the ways that Ansible's module protocol provides.

use std::borrow::Cow;
use std::path::Path;
use std::sync::OnceLock;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_remote::quote;
use quorate_template::{self as template, Scope, Templar};
use serde_json::{Map, Value as Json, json};

use super::payload::Helpers;
use super::reply;
use crate::call::{lossy, unreadable, with_arguments, words};
use crate::host::{WORKSPACE, path};
use crate::{FREE_FORM, ModuleContext, ModuleResult};

const EMBEDDED_JSON: &str = "<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>";

/// The interpreters to look for, best first.
const PYTHONS: &str = "python3 /usr/libexec/platform-python python2 python";
const PYTHONS_FOR_ANSIBLE_1: &str = "python2.7 python2 python";

enum Style {
    /// Python that imports `ansible.module_utils`. The archive is made on first use.
    Packaged { helpers: Helpers, archive: OnceLock<Result<Vec<u8>>> },
    /// The same under Ansible 1, whose helpers hold the parameters in their text.
    Pasted { version: String },
    /// Takes a file of JSON: a binary, or a script that says `WANT_JSON`.
    JsonFile,
    /// Has a marker in its text where the JSON goes.
    EmbeddedJson,
    /// Takes a file of `key=value` words.
    Pairs,
}

pub struct External {
    name: String,
    /// As Python imports it.
    full_name: String,
    source: Vec<u8>,
    /// The words of its `#!` line.
    interpreter: Vec<String>,
    style: Style,
}

impl External {
    pub fn load(
        name: &str,
        collection: Option<&str>,
        file: &Path,
        helpers: impl Fn() -> Option<Helpers>,
    ) -> Result<Self> {
        let mut source = std::fs::read(file).map_err(unreadable(file))?;
        let is_binary = source.iter().take(1024).any(|&byte| byte < 7);
        let text = if is_binary { String::new() } else { lossy(&source) };
        let first_line = text.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
        let mut interpreter: Vec<String> = first_line.split_whitespace().map(str::to_owned).collect();
        let style = if imports_helpers(&text) {
            let helpers = helpers().ok_or_else(|| {
                Error::input(format!("{} needs Ansible's module_utils, and no Ansible is on PATH", file.display()))
                    .hint("install ansible-core on this machine")
            })?;
            if interpreter.first().is_none_or(|program| program.ends_with("/env") || program == "/usr/bin/python") {
                interpreter = vec!["python".to_owned()];
            }
            if helpers.installation.pastes_helpers() {
                source = helpers.pasted(&source)?.into_bytes();
                Style::Pasted { version: helpers.installation.version.clone() }
            } else {
                Style::Packaged { helpers, archive: OnceLock::new() }
            }
        } else if !is_binary && interpreter.is_empty() {
            return Err(Error::input(format!("{} has no #! line to name its interpreter", file.display())));
        } else if text.contains(EMBEDDED_JSON) {
            Style::EmbeddedJson
        } else if is_binary || text.contains("WANT_JSON") {
            Style::JsonFile
        } else {
            Style::Pairs
        };
        let full_name = match collection {
            Some(collection) => format!("ansible_collections.{collection}.plugins.modules.{name}"),
            None => format!("ansible.modules.{name}"),
        };
        Ok(Self { name: name.to_owned(), full_name, source, interpreter, style })
    }

    /// Ansible's helpers skip a module that does not declare support. Any other module would simply run.
    pub fn understands_check_mode(&self) -> bool {
        matches!(self.style, Style::Packaged { .. } | Style::Pasted { .. })
            || memchr::memmem::find(&self.source, b"_ansible_check_mode").is_some()
    }

    pub async fn run(&self, call: &ModuleContext) -> Result<ModuleResult> {
        let given = || call.parameters.all().iter().map(|(name, value)| (name.to_string(), json!(value)));
        let all: Map<String, Json> = given().chain(self.settings(call)).collect();
        let text = || lossy(&self.source);
        let (arguments, python_name, body): (String, &str, Cow<[u8]>) = match &self.style {
            Style::Packaged { helpers, archive } => {
                let archive = archive.get_or_init(|| helpers.archive(&self.full_name, &self.source));
                let archive = archive.as_deref().map_err(Error::clone)?;
                (json!({ "ANSIBLE_MODULE_ARGS": all }).to_string(), &self.full_name, archive.into())
            }
            Style::Pasted { version } => {
                let mut given: Map<String, Json> = given().collect();
                let free_form = given.remove(FREE_FORM).and_then(|text| text.as_str().map(str::to_owned));
                let pairs = free_form.into_iter().chain(call.check.then(|| "CHECKMODE=True".to_owned())).join(" ");
                let text = text()
                    .replace("\"<<ANSIBLE_VERSION>>\"", &python_string(version))
                    .replace("\"<<INCLUDE_ANSIBLE_MODULE_ARGS>>\"", &python_string(&pairs))
                    .replace("\"<<INCLUDE_ANSIBLE_MODULE_COMPLEX_ARGS>>\"", &python_string(&json!(given).to_string()));
                (String::new(), "", text.into_bytes().into())
            }
            Style::EmbeddedJson => {
                (String::new(), "", text().replace(EMBEDDED_JSON, &json!(all).to_string()).into_bytes().into())
            }
            Style::JsonFile => (json!(all).to_string(), "", self.source.as_slice().into()),
            Style::Pairs => (pairs(&all), "", self.source.as_slice().into()),
        };
        let (candidates, interpreter) = self.interpreter(&call.templar, &call.scope)?;
        let arguments =
            [&*arguments, python_name, candidates].into_iter().chain(interpreter.iter().map(String::as_str));
        let script = with_arguments(&format!("{WORKSPACE}{}", include_str!("run.sh")), &arguments.collect_vec());
        let mut outcome = reply::parse(&self.name, &call.run_with(&script, &body).await?);
        outcome.diffs.retain(|_| call.diff);
        Ok(outcome)
    }

    fn settings(&self, call: &ModuleContext) -> impl Iterator<Item = (String, Json)> {
        let mut settings =
            vec![("check_mode", json!(call.check)), ("diff", json!(call.diff)), ("module_name", json!(self.name))];
        // The helpers would otherwise write the task's parameters, secret or not, to the host's syslog.
        settings.push(("no_log", json!(true)));
        if let Style::Packaged { helpers, .. } = &self.style {
            settings.push(("version", json!(helpers.installation.version)));
        }
        settings.into_iter().map(|(name, value)| (format!("_ansible_{name}"), value))
    }

    /// The programs of which the host needs one. A binary needs none.
    pub fn interpreters(&self, templar: &Templar, scope: &Scope) -> Result<Vec<String>> {
        Ok(match self.interpreter(templar, scope)? {
            ("", line) => Vec::from_iter(line.into_iter().find(|word| path::file_name(word) != "env")),
            (candidates, _) => candidates.split(' ').map(str::to_owned).collect(),
        })
    }

    /// A variable such as `ansible_python_interpreter` or `ansible_ruby_interpreter` overrides the `#!` line.
    /// Gives the programs for the host to choose from, if it is to choose, and the rest of the command line.
    fn interpreter(&self, templar: &Templar, scope: &Scope) -> Result<(&'static str, Vec<String>)> {
        let Some((program, options)) = self.interpreter.split_first() else { return Ok(("", Vec::new())) };
        let language = path::file_name(program);
        let configured = templar.variable(&format!("ansible_{language}_interpreter"), scope)?;
        let configured =
            configured.map(|value| template::text(&value)).filter(|it| !it.is_empty() && !it.starts_with("auto"));
        let (candidates, program) = match (configured, &self.style) {
            (Some(configured), _) => ("", words(&configured)?),
            (None, _) if language != "python" => ("", vec![program.clone()]),
            (None, Style::Pasted { .. }) => (PYTHONS_FOR_ANSIBLE_1, Vec::new()),
            (None, _) => (PYTHONS, Vec::new()),
        };
        Ok((candidates, [&program, options].concat()))
    }
}

fn imports_helpers(text: &str) -> bool {
    let mut imports =
        text.lines().map(str::trim_start).filter(|it| it.starts_with("from ") || it.starts_with("import "));
    imports.any(|line| line.contains("module_utils")) || text.contains("#<<INCLUDE_ANSIBLE_MODULE_COMMON>>")
}

/// Words that a shell can source, with values as Python would print them.
fn pairs(parameters: &Map<String, Json>) -> String {
    let text = |value: &Json| template::text(&minijinja::value::Serde(value).into());
    parameters.iter().map(|(name, value)| format!("{name}={} ", quote(&text(value)))).collect()
}

/// A literal of Python 2 with the same bytes.
fn python_string(text: &str) -> String {
    format!("'{}'", text.as_bytes().escape_ascii())
}
