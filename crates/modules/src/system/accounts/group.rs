use quorate_base::error::{Error, Result};

use super::{Group, entry, is_named, login_defaults};
use crate::system::program::Program;
use crate::system::shared::{STATE, echo, only_off, wants_absent};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static GROUP: Module = Module::new("group", PARAMETERS, |call| Box::pin(run(call))).probing_first();

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required(),
    STATE,
    Parameter::integer("gid"),
    Parameter::integer("gid_min"),
    Parameter::integer("gid_max"),
    Parameter::flag("system").default("no"),
    Parameter::flag("non_unique"),
    Parameter::flag("force"),
    only_off("local"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let (name, gid, non_unique) =
        (parameters.required("name")?, parameters.integer("gid"), parameters.flag("non_unique"));
    if non_unique && gid.is_none() {
        return Err(Error::input("non_unique needs a gid"));
    }
    let mut group = find(call, name).await?;
    let numbered = |program| Program::new(program).option("-g", gid).switch("-o", non_unique);
    let change = match (&group, wants_absent(call)) {
        (Some(_), true) => Some(Program::new("groupdel").switch("-f", parameters.flag("force"))),
        (Some(group), false) => gid.filter(|gid| *gid != group.gid).map(|_| numbered("groupmod")),
        (None, true) => None,
        (None, false) => Some(login_defaults(
            call,
            numbered("groupadd").switch("-r", parameters.flag("system")),
            &["gid_min", "gid_max"],
        )),
    };
    let outcome = ModuleResult::new(change.is_some());
    if let Some(change) = change {
        change.words(["--", name]).change(call).await?;
        if call.check && (group.is_none() || wants_absent(call)) {
            return Ok(outcome);
        }
        group = find(call, name).await?;
    }
    let outcome = echo(call, outcome, &["name", "state"]);
    Ok(match group {
        Some(group) => echo(call, outcome, &["system"]).with("gid", group.gid),
        None => outcome,
    })
}

async fn find(call: &ModuleContext, name: &str) -> Result<Option<Group>> {
    let entry = entry(call, "group", name).await?;
    Ok(Group::parse(&entry).filter(|_| is_named(&entry, name)))
}
