use itertools::Itertools;
use quorate_base::error::{Error, Result};

use crate::system::program::Program;
use crate::system::shared::wants_absent;
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static ACL: Module = Module::new("acl", PARAMETERS, |call| Box::pin(run(call)))
    .exclusive(&[&["entry", "etype"], &["entry", "entity"], &["entry", "permissions"]])
    .partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::path("path").required().aliases(&["name"]),
    Parameter::text("state").choices(&["absent", "present", "query"]).default("query"),
    Parameter::text("entry"),
    Parameter::text("etype").choices(&["group", "mask", "other", "user"]),
    Parameter::text("entity"),
    Parameter::text("permissions"),
    Parameter::flag("default"),
    Parameter::flag("follow").default("yes"),
    Parameter::flag("recursive").aliases(&["recurse"]),
    Parameter::text("recalculate_mask").choices(&["default", "mask", "no_mask"]).default("default"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let (path, state) = (parameters.required("path")?, parameters.required("state")?);
    let tool = |name| {
        let tool = Program::new(name).switch("--default", parameters.flag("default"));
        tool.switch("--recursive", parameters.flag("recursive")).switch("--physical", !parameters.flag("follow"))
    };
    let mut outcome = ModuleResult::new(false).with("msg", "current acl");
    if state != "query" {
        let (entry, mask) = (entry(call)?, parameters.required("recalculate_mask")?);
        let set = tool("setfacl").switch("--mask", mask == "mask").switch("--no-mask", mask == "no_mask");
        let set = set.words([if wants_absent(call) { "--remove" } else { "--modify" }, &entry]);
        // For each file, `--test` prints the new access and default lists, or `*` for one that stays.
        let tried = set.clone().words(["--test", "--", path]).text(call).await?;
        outcome = ModuleResult::new(tried.lines().any(|line| !line.ends_with("*,*")))
            .with("msg", format!("{entry} is {state}"));
        if outcome.changed {
            set.words(["--", path]).change(call).await?;
        }
    }
    let listed = tool("getfacl").words(["--omit-header", "--absolute-names", "--", path]).text(call).await?;
    Ok(outcome.with("acl", listed.lines().map(str::to_owned).collect_vec()))
}

fn entry(call: &ModuleContext) -> Result<String> {
    let parameters = &call.parameters;
    if let Some(entry) = parameters.text("entry") {
        return Ok(entry.to_owned());
    }
    let whom = format!("{}:{}", parameters.required("etype")?, parameters.text("entity").unwrap_or_default());
    match (wants_absent(call), parameters.text("permissions")) {
        (true, None) => Ok(whom),
        (true, Some(_)) => Err(Error::input("permissions cannot be given with state=absent")),
        (false, _) => Ok(format!("{whom}:{}", parameters.required("permissions")?)),
    }
}
