//! `debconf` and `dpkg_selections`, which set what dpkg does with a package next.

use indexmap::IndexMap;
use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_inventory::Value;
use quorate_template as template;

use crate::system::program::Program;
use crate::system::shared::{operand, single_line};
use crate::{Module, ModuleContext, ModuleResult, Parameter, values};

const SELECTION_PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required(),
    Parameter::text("selection").choices(&["install", "hold", "deinstall", "purge"]).required(),
];

pub static DPKG_SELECTIONS: Module =
    Module::new("dpkg_selections", SELECTION_PARAMETERS, |call| Box::pin(select(call)));

const DEBCONF_PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required().aliases(&["pkg"]),
    Parameter::text("question").aliases(&["selection", "setting"]),
    Parameter::text("vtype").choices(&[
        "boolean",
        "error",
        "multiselect",
        "note",
        "password",
        "seen",
        "select",
        "string",
        "text",
        "title",
    ]),
    Parameter::raw("value").aliases(&["answer"]),
    Parameter::flag("unseen"),
];

pub static DEBCONF: Module = Module::new("debconf", DEBCONF_PARAMETERS, |call| Box::pin(debconf(call)));

async fn select(call: &ModuleContext) -> Result<ModuleResult> {
    let (name, wanted) = (operand(call, "name")?, call.parameters.required("selection")?);
    let listed = Program::new("dpkg").words(["--get-selections", name]).text(call).await?;
    let Some(before) = listed.split_whitespace().nth(1) else {
        return Err(Error::failed(format!("Failed to find package '{name}' to perform selection '{wanted}'.")));
    };
    if before != wanted {
        Program::new("dpkg").words(["--set-selections"]).input(format!("{name} {wanted}\n")).change(call).await?;
    }
    Ok(ModuleResult::new(before != wanted).with("before", before).with("after", wanted))
}

async fn debconf(call: &ModuleContext) -> Result<ModuleResult> {
    let package = operand(call, "name")?;
    let shown = Program::new("debconf-show").words([package]).text(call).await?;
    let pairs = shown.lines().filter_map(|line| line.split_once(':'));
    let answers: IndexMap<_, _> =
        pairs.map(|(question, answer)| (question.trim_matches(['*', ' ']), answer.trim())).collect();
    let unchanged = ModuleResult::new(false).with("current", Value::from_pairs(answers.clone()));
    let Some(question) = call.parameters.text("question") else { return Ok(unchanged) };
    let question = single_line("question", question)?;
    let (Some(kind), Some(value)) = (call.parameters.text("vtype"), call.parameters.value("value")) else {
        return Err(Error::input("when supplying a question you must supply a valid vtype and value"));
    };
    let comparable = |answer: &str| match kind {
        "boolean" => answer.to_lowercase(),
        "multiselect" => answer.split(',').map(str::trim).sorted().join(", "),
        _ => answer.to_owned(),
    };
    let given = values::list(value).iter().map(template::text).join(", ");
    let wanted = if kind == "boolean" { given.to_lowercase() } else { given };
    let before = match answers.get(question) {
        Some(_) if kind == "password" => Some(password(call, question).await?),
        answer => answer.map(|answer| comparable(answer)),
    };
    if before == Some(comparable(&wanted)) {
        return Ok(unchanged);
    }
    let set = Program::new("debconf-set-selections").switch("-u", call.parameters.flag("unseen"));
    set.input(format!("{package} {question} {kind} {}\n", single_line("value", &wanted)?)).change(call).await?;
    let current = Value::from_pairs([(question, if kind == "password" { "(password omitted)" } else { &wanted })]);
    let mut previous = answers;
    previous.entry(question).or_default();
    Ok(ModuleResult::new(true).with("current", current).with("previous", Value::from_pairs(previous)))
}

/// debconf-show hides it.
async fn password(call: &ModuleContext, question: &str) -> Result<String> {
    let reply = Program::new("debconf-communicate").input(format!("GET {question}\n")).text(call).await?;
    Ok(reply.split_once(' ').map_or("", |(_, answer)| answer).to_owned())
}
