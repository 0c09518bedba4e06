//! `tempfile`.

use quorate_base::error::Result;

use crate::host::{Content, HostFile, switch};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

const PARAMETERS: &[Parameter] = &[
    Parameter::text("state").choices(&["file", "directory"]).default("file"),
    Parameter::path("path"),
    Parameter::text("prefix").default("ansible."),
    Parameter::text("suffix").default(""),
];

pub static TEMPFILE: Module = Module::new("tempfile", PARAMETERS, |call| Box::pin(run(call))).without_check_mode();

const CREATE: &str = r#"exec mktemp ${1:+-d} --tmpdir="${2:-${TMPDIR:-/tmp}}" --suffix="$4" -- "${3}XXXXXXXX""#;

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let [state, directory, prefix, suffix] =
        ["state", "path", "prefix", "suffix"].map(|name| call.parameters.text(name).unwrap_or_default());
    let printed = call.script(CREATE, &[switch(state == "directory"), directory, prefix, suffix]).await?.text()?;
    let path = printed.strip_suffix('\n').unwrap_or(&printed);
    let status = HostFile::inspect(call, path, false, Content::Ignore).await?.status;
    Ok(ModuleResult::new(true).with("path", path).describing(status.as_ref()))
}
