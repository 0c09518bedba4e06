use std::fmt::{self, Display};
use std::sync::LazyLock;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use regex::Regex;

use crate::host::path;
use crate::system::shared::{joined, single_line};
use crate::{HostFile, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static PAMD: Module = Module::new("pamd", PARAMETERS, |call| Box::pin(run(call)));

const TYPES: &[&str] = &["account", "-account", "auth", "-auth", "password", "-password", "session", "-session"];
const CONTROLS: [&str; 7] = ["required", "requisite", "sufficient", "optional", "include", "substack", "definitive"];

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required(),
    Parameter::text("type").required().choices(TYPES),
    Parameter::text("control").required(),
    Parameter::text("module_path").required(),
    Parameter::text("new_type").choices(TYPES),
    Parameter::text("new_control"),
    Parameter::text("new_module_path"),
    Parameter::list("module_arguments"),
    Parameter::text("state").default("updated").choices(STATES),
    Parameter::path("path").default("/etc/pam.d"),
    Parameter::flag("backup"),
];

const STATES: &[&str] = &["updated", "before", "after", "absent", "args_present", "args_absent"];

/// The second line of a file that Ansible's module has written. It is kept up, so that either tool can follow the other.
const MARK: &str = "# Updated by Ansible";

#[derive(Clone, PartialEq, Eq)]
struct Rule {
    /// The type, the control and the module's path.
    key: [String; 3],
    arguments: Vec<String>,
}

#[derive(Clone, PartialEq, Eq)]
enum Line {
    Rule(Rule),
    Other(String),
}

/// Brackets hold a word together, as in `[success=1 default=ignore]`.
fn words(text: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[[^\]]*\]|\S+").expect("the pattern is valid"));
    WORD.find_iter(text).map(|word| word.as_str().to_owned()).collect()
}

fn control(text: &str) -> String {
    match text.trim().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(pairs) => format!("[{}]", pairs.replace(" = ", "=").split_whitespace().join(" ")),
        None => text.trim().to_owned(),
    }
}

impl Line {
    fn parse(line: &str) -> Self {
        match &words(line)[..] {
            [kind, own_control, module, arguments @ ..] if TYPES.contains(&kind.as_str()) => Self::Rule(Rule {
                key: [kind.clone(), control(own_control), module.clone()],
                arguments: arguments.to_vec(),
            }),
            _ => Self::Other(line.to_owned()),
        }
    }

    fn key(&self) -> Option<&[String; 3]> {
        if let Self::Rule(rule) = self { Some(&rule.key) } else { None }
    }
}

impl Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule(Rule { key: [kind, rest @ ..], arguments }) => {
                write!(formatter, "{kind:<11}{}", rest.iter().chain(arguments).format(" "))
            }
            Self::Other(text) => formatter.write_str(text),
        }
    }
}

struct Request<'a> {
    state: &'a str,
    key: [String; 3],
    new_key: [Option<String>; 3],
    arguments: Option<Vec<String>>,
}

impl<'a> Request<'a> {
    fn read(call: &'a ModuleContext) -> Result<Self> {
        let parameters = &call.parameters;
        let part = |name: &str| parameters.text(name).map(|text| single_line(name, text).map(control)).transpose();
        let key = [part("type")?, part("control")?, part("module_path")?].map(Option::unwrap_or_default);
        let new_key = [part("new_type")?, part("new_control")?, part("new_module_path")?];
        // PAM refuses every login to a service that has a control which it does not know.
        if let Some(new) = new_key[1].as_deref().filter(|new| !CONTROLS.contains(new) && !new.starts_with('[')) {
            return Err(Error::input(format!("`{new}` is not a control that PAM knows")));
        }
        let arguments = parameters.texts("module_arguments").join(" ").replace(" = ", "=");
        let arguments =
            parameters.has("module_arguments").then_some(words(single_line("module_arguments", &arguments)?));
        match parameters.required("state")? {
            "before" | "after" if new_key.contains(&None) => {
                Err(Error::input("a new rule needs new_type, new_control and new_module_path"))
            }
            "args_present" | "args_absent" if arguments.is_none() => {
                Err(Error::input("missing required arguments: module_arguments"))
            }
            state => Ok(Self { state, key, new_key, arguments }),
        }
    }

    /// Gives the number of rules that were changed, added or removed.
    fn apply(&self, lines: &mut Vec<Line>) -> usize {
        let mut count = 0;
        for index in (0..lines.len()).rev() {
            let Line::Rule(rule) = &lines[index] else { continue };
            if rule.key != self.key {
                continue;
            }
            let is_new = |line: Option<&Line>| line.and_then(Line::key) != Some(&self.new_rule(rule).key);
            match self.state {
                "absent" => drop(lines.remove(index)),
                "before" if is_new(lines[..index].iter().rfind(|line| line.key().is_some())) => {
                    lines.insert(index, Line::Rule(self.new_rule(rule)));
                }
                "after" if is_new(lines[index + 1..].iter().find(|line| line.key().is_some())) => {
                    lines.insert(index + 1, Line::Rule(self.new_rule(rule)));
                }
                "before" | "after" => continue,
                _ if self.edited(rule) == *rule => continue,
                _ => lines[index] = Line::Rule(self.edited(rule)),
            }
            count += 1;
        }
        count
    }

    fn new_rule(&self, beside: &Rule) -> Rule {
        let key = std::array::from_fn(|part| self.new_key[part].clone().unwrap_or_else(|| beside.key[part].clone()));
        Rule { key, arguments: self.arguments.clone().unwrap_or_default() }
    }

    fn edited(&self, rule: &Rule) -> Rule {
        let (mut arguments, given) = (rule.arguments.clone(), self.arguments.as_deref().unwrap_or_default());
        match self.state {
            "args_absent" => arguments.retain(|argument| !given.contains(argument)),
            "args_present" => {
                let name = |argument: &str| argument.split('=').next().unwrap_or_default().to_owned();
                for new in given {
                    match arguments.iter_mut().find(|old| name(old) == name(new)) {
                        Some(old) => old.clone_from(new),
                        None => arguments.push(new.clone()),
                    }
                }
            }
            _ => return Rule { arguments: self.arguments.clone().unwrap_or(arguments), ..self.new_rule(rule) },
        }
        Rule { key: rule.key.clone(), arguments }
    }
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let request = Request::read(call)?;
    let location = path::join(call.parameters.required("path")?, call.parameters.required("name")?);
    let file = HostFile::read(call, &location).await?;
    if !file.exists() {
        return Err(Error::failed(format!("there is no PAM service at {location}")));
    }
    let mut lines = file.text()?.lines().map(Line::parse).collect_vec();
    let count = request.apply(&mut lines);
    let mut outcome = ModuleResult::new(false);
    if count > 0 {
        let mut lines = lines.iter().map(Line::to_string).collect_vec();
        if lines.get(1).is_some_and(|line| line.starts_with(MARK)) {
            lines.remove(1);
        }
        let now = jiff::ZonedDateTime::now().strftime("%Y-%m-%dT%H:%M:%S%.6f");
        lines.insert(lines.len().min(1), format!("{MARK} - {now}"));
        let save = Save { backup: call.parameters.flag("backup"), ..Save::default() };
        outcome = file.save(call, joined(&lines).as_bytes(), &save).await?;
    }
    let backup = outcome.values.shift_remove("backup_file").unwrap_or_else(|| "".into());
    Ok(outcome.with("change_count", count).with("backupdest", backup))
}
