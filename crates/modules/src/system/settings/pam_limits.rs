use itertools::Itertools;
use quorate_base::error::{Error, Result};

use crate::system::shared::{joined, single_line};
use crate::{HostFile, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static PAM_LIMITS: Module = Module::new("pam_limits", PARAMETERS, |call| Box::pin(run(call)));

const ITEMS: &[&str] = &[
    "core",
    "data",
    "fsize",
    "memlock",
    "nofile",
    "rss",
    "stack",
    "cpu",
    "nproc",
    "as",
    "maxlogins",
    "maxsyslogins",
    "priority",
    "locks",
    "sigpending",
    "msgqueue",
    "nice",
    "rtprio",
    "chroot",
];

const PARAMETERS: &[Parameter] = &[
    Parameter::text("domain").required(),
    Parameter::text("limit_type").choices(&["hard", "soft", "-"]).required(),
    Parameter::text("limit_item").choices(ITEMS).required(),
    Parameter::text("value").required(),
    Parameter::flag("use_min"),
    Parameter::flag("use_max"),
    Parameter::text("comment").default(""),
    Parameter::path("dest").default("/etc/security/limits.conf"),
    Parameter::flag("backup"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let [domain, kind, item, value, comment] = ["domain", "limit_type", "limit_item", "value", "comment"]
        .map(|name| single_line(name, parameters.required(name)?));
    let (key, value, comment) = ([domain?, kind?, item?], value?, comment?);
    if parameters.flag("use_min") && parameters.flag("use_max") {
        return Err(Error::input("Cannot use use_min and use_max at the same time."));
    }
    let size = |value: &str| match value {
        "unlimited" | "infinity" | "-1" if !matches!(key[2], "nice" | "priority") => Ok(i128::MAX),
        _ => value
            .parse::<i128>()
            .map_err(|_| Error::input(format!("the limit `{value}` is neither a number nor unlimited"))),
    };
    size(value)?;
    let written =
        |comment: &str| format!("{}\t{value}{}{comment}", key.join("\t"), if comment.is_empty() { "" } else { "\t#" });

    let file = HostFile::read(call, parameters.required("dest")?).await?;
    let mut lines = file.text()?.lines().map(str::to_owned).collect_vec();
    let (mut is_found, mut changed) = (false, false);
    for line in &mut lines {
        let (entry, old_comment) = line.split_once('#').unwrap_or((line, ""));
        let Some((domain, kind, item, old)) = entry.split_whitespace().collect_tuple() else { continue };
        if [domain, kind, item] != key {
            continue;
        }
        is_found = true;
        let stays = old == value
            || (parameters.flag("use_max") && size(old)? >= size(value)?)
            || (parameters.flag("use_min") && size(old)? <= size(value)?);
        if !stays {
            (*line, changed) = (written(if comment.is_empty() { old_comment } else { comment }), true);
        }
    }
    if is_found && !changed {
        return Ok(ModuleResult::new(false));
    }
    lines.extend((!is_found).then(|| written(comment)));
    file.save(call, joined(&lines).as_bytes(), &Save { backup: parameters.flag("backup"), ..Save::default() }).await
}
