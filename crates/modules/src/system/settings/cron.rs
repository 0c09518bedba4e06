use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_inventory::Value;

use crate::call::lossy;
use crate::system::program::Program;
use crate::system::shared::{STATE, joined, single_line, wants_absent};
use crate::{Attributes, Diff, HostFile, Mode, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static CRON: Module =
    Module::new("cron", PARAMETERS, |call| Box::pin(run(call))).exclusive(&[&["insertafter", "insertbefore"]]);

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required(),
    Parameter::text("job").aliases(&["value"]),
    STATE,
    Parameter::text("user"),
    Parameter::path("cron_file"),
    Parameter::text("minute").default("*"),
    Parameter::text("hour").default("*"),
    Parameter::text("day").aliases(&["dom"]).default("*"),
    Parameter::text("month").default("*"),
    Parameter::text("weekday").aliases(&["dow"]).default("*"),
    Parameter::text("special_time").choices(&["reboot", "yearly", "annually", "monthly", "weekly", "daily", "hourly"]),
    Parameter::flag("disabled"),
    Parameter::flag("env"),
    Parameter::text("insertafter"),
    Parameter::text("insertbefore"),
    Parameter::flag("backup"),
];

/// Starts the comment that names the job on the next line. Ansible's, so that each finds the other's jobs.
const MARK: &str = "#Ansible: ";
const BACK_UP: &str = r#"file=$(mktemp "${TMPDIR:-/tmp}/crontabXXXXXXXX") && cat >"$file" && printf %s "$file""#;

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let name = single_line("name", parameters.required("name")?)?;
    let entry = if wants_absent(call) { None } else { Some(entry(call, name)?) };
    let table = Table::open(call).await?;
    let before = table.text()?;
    let mut lines = before.lines().map(str::to_owned).collect_vec();
    if parameters.flag("env") {
        set_variable(call, &mut lines, name, entry)?
    } else {
        set_job(&mut lines, name, entry)
    }

    let jobs = lines.iter().filter_map(|line| line.strip_prefix(MARK));
    let variables =
        lines.iter().filter_map(|line| line.split_whitespace().next()?.split_once('=')).map(|(name, _)| name);
    let mut outcome =
        ModuleResult::default().with("jobs", Value::from_iter(jobs)).with("envs", Value::from_iter(variables));
    // cron ignores a last line that has no newline.
    let after = joined(&lines);
    if after != before {
        if parameters.has("cron_file") && after.trim().is_empty() {
            outcome = ModuleResult::default().with("state", "absent");
        }
        if parameters.flag("backup") && !call.check {
            outcome = outcome.with("backup_file", call.run_with(BACK_UP, before.as_bytes()).await?.text()?);
        }
        outcome.absorb(table.save(call, before, &after).await?);
    }
    Ok(match parameters.text("cron_file") {
        Some(file) => outcome.with("cron_file", file),
        None => outcome,
    })
}

/// The line that the task asks for.
fn entry(call: &ModuleContext, name: &str) -> Result<String> {
    let parameters = &call.parameters;
    let job = parameters
        .text("job")
        .ok_or_else(|| Error::input("You must specify 'job' to install a new cron job or variable"))?;
    let job = single_line("job", job.trim_matches(['\r', '\n']))?;
    if parameters.flag("env") {
        return if name.contains(' ') {
            Err(Error::input("Invalid name for environment variable"))
        } else {
            Ok(format!("{name}=\"{job}\""))
        };
    }
    if parameters.has("insertafter") || parameters.has("insertbefore") {
        return Err(Error::input("insertafter and insertbefore are valid only with env=yes"));
    }
    let times =
        ["minute", "hour", "day", "month", "weekday"].into_iter().filter_map(|field| parameters.text(field)).join(" ");
    let times = match parameters.text("special_time") {
        Some(_) if times != "* * * * *" => {
            return Err(Error::input("You must specify time and date fields or special time."));
        }
        Some(special) => format!("@{special}"),
        None => times,
    };
    let user = match (parameters.has("cron_file"), parameters.text("user")) {
        (true, None) => return Err(Error::input("To use cron_file=... parameter you must specify user=... as well")),
        (true, Some(user)) => format!("{user} "),
        (false, _) => String::new(),
    };
    let line = format!("{}{times} {user}{job}", if parameters.flag("disabled") { "#" } else { "" });
    single_line("the schedule", &line).map(str::to_owned)
}

fn set_job(lines: &mut Vec<String>, name: &str, job: Option<String>) {
    let mark = format!("{MARK}{name}");
    let entry = job.clone().into_iter().flat_map(|job| [mark.clone(), job]);
    // The same job without a name is adopted rather than doubled.
    let is_unnamed = |at: &usize| {
        Some(&lines[*at]) == job.as_ref() && !at.checked_sub(1).is_some_and(|above| lines[above].starts_with(MARK))
    };
    let place = match (lines.iter().position(|line| *line == mark), (0..lines.len()).find(is_unnamed)) {
        (Some(at), _) => at..lines.len().min(at + 2),
        (None, Some(at)) => at..at + 1,
        (None, None) => lines.len()..lines.len(),
    };
    lines.splice(place, entry);
}

fn set_variable(call: &ModuleContext, lines: &mut Vec<String>, name: &str, declaration: Option<String>) -> Result<()> {
    let find =
        |name: &str| lines.iter().position(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with('=')));
    let beside = |other: &str| find(other).ok_or_else(|| Error::failed(format!("Variable named '{other}' not found.")));
    let at = match (find(name), call.parameters.text("insertafter"), call.parameters.text("insertbefore")) {
        (Some(at), ..) => {
            lines.remove(at);
            at
        }
        _ if declaration.is_none() => 0,
        (_, Some(other), _) => beside(other)? + 1,
        (_, _, Some(other)) => beside(other)?,
        _ => 0,
    };
    lines.splice(at..at, declaration);
    Ok(())
}

enum Table {
    File(Box<HostFile>),
    /// A user's own, which only `crontab` may write.
    Personal(String),
}

impl Table {
    async fn open(call: &ModuleContext) -> Result<Self> {
        if let Some(file) = call.parameters.text("cron_file") {
            if file == "/etc/crontab" {
                return Err(Error::input("Will not manage /etc/crontab via cron_file"));
            }
            let path = if file.starts_with('/') { file.to_owned() } else { format!("/etc/cron.d/{file}") };
            return Ok(Self::File(Box::new(HostFile::read(call, &path).await?)));
        }
        let listing = crontab(call).words(["-l"]).output(call).await?;
        let complaint = lossy(&listing.stderr);
        // Any other failure must not pass for an empty table, which would then replace the real one.
        let is_empty = complaint.contains("no crontab for")
            || complaint.contains("No such file")
            || (call.check && complaint.contains("unknown"));
        let text = if listing.status == 1 && is_empty { Vec::new() } else { listing.checked()?.stdout };
        String::from_utf8(text).map(Self::Personal).map_err(|_| Error::failed("the crontab is not UTF-8 text"))
    }

    fn text(&self) -> Result<&str> {
        match self {
            Self::File(file) => file.text(),
            Self::Personal(text) => Ok(text),
        }
    }

    async fn save(&self, call: &ModuleContext, before: &str, after: &str) -> Result<ModuleResult> {
        let (header, change) = match self {
            Self::File(file) if after.trim().is_empty() => {
                (file.path.as_str(), Program::new("rm").words(["-f", "--", &file.path]))
            }
            Self::File(file) => {
                let attributes =
                    Attributes { mode: (!file.exists()).then_some(Mode::Bits(0o644)), ..Attributes::default() };
                return file.save(call, after.as_bytes(), &Save { attributes, ..Save::default() }).await;
            }
            Self::Personal(_) => ("crontab", crontab(call).words(["-"]).input(after.to_owned())),
        };
        change.change(call).await?;
        Ok(ModuleResult {
            diffs: Vec::from_iter(call.diff.then(|| Diff::text(header, before.into(), after.into()))),
            ..ModuleResult::new(true)
        })
    }
}

/// Some versions refuse `-u` from anyone but root, even for the caller's own name.
fn crontab(call: &ModuleContext) -> Program {
    const DROP_OWN_NAME: &str = r#"crontab() { [ "$1 $2" != "-u $(id -un)" ] || shift 2; command crontab "$@"; }"#;
    match call.parameters.text("user") {
        Some(user) => Program::new("crontab").after(DROP_OWN_NAME).words(["-u", user]),
        None => Program::new("crontab"),
    }
}
