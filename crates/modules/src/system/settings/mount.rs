use itertools::Itertools;
use quorate_base::error::{Error, Result};

use crate::host::Fields;
use crate::system::program::{Program, ask};
use crate::system::shared::{echo, joined, single_line};
use crate::{HostFile, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static MOUNT: Module = Module::new("mount", PARAMETERS, |call| Box::pin(run(call)));

const STATES: &[&str] = &["mounted", "present", "unmounted", "absent", "absent_from_fstab", "remounted", "ephemeral"];

const PARAMETERS: &[Parameter] = &[
    Parameter::path("path").required().aliases(&["name"]),
    Parameter::text("state").required().choices(STATES),
    Parameter::path("src"),
    Parameter::text("fstype"),
    Parameter::text("opts").default("defaults"),
    Parameter::text("dump").default("0"),
    Parameter::text("passno").default("0"),
    Parameter::flag("boot").default("yes"),
    Parameter::text("fstab").default("/etc/fstab"),
    Parameter::flag("backup"),
];

const SURVEY: &str = r#"
[ ! -e "$1" ] || printf '\0exists\0'
printf '\0real\0' && readlink -m -- "$1" && printf '\0content\0' && cat /proc/self/mounts"#;

/// The directory as it is now.
struct Point<'a> {
    path: &'a str,
    exists: bool,
    /// The source of what is mounted there.
    mounted: Option<String>,
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let (state, point) = (call.parameters.required("state")?, Point::survey(call).await?);
    let outcome = match state {
        "unmounted" => point.unmount(call).await.map(|()| ModuleResult::new(point.mounted.is_some()))?,
        "remounted" => point.remount(call).await.map(|()| ModuleResult::new(true))?,
        "ephemeral" => mount_unlisted(call, &point).await?,
        _ => converge_table(call, &point, state).await?,
    };
    Ok(echo(call, outcome, &["src", "fstype", "opts", "dump", "passno", "fstab"]).with("name", point.path))
}

async fn converge_table(call: &ModuleContext, point: &Point<'_>, state: &str) -> Result<ModuleResult> {
    let table = HostFile::read(call, call.parameters.required("fstab")?).await?;
    let entry = if state.starts_with("absent") { None } else { Some(entry(call)?) };
    let edited = edit(table.text()?, point.path, call.parameters.text("src"), entry.as_ref());
    // First, so that a busy file system keeps its entry.
    if state == "absent" && edited.is_some() {
        point.unmount(call).await?;
        if point.exists {
            Program::new("rmdir").words(["--", point.path]).change(call).await?;
        }
    }
    let save = Save { backup: call.parameters.flag("backup"), make_directory: true, ..Save::default() };
    let mut outcome = match &edited {
        Some(text) => table.save(call, text.as_bytes(), &save).await?,
        None => ModuleResult::default(),
    };
    if state != "mounted" || (point.mounted.is_some() && edited.is_none()) {
        return Ok(outcome);
    }
    outcome.changed = true;
    let mounted =
        if point.mounted.is_some() { point.remount(call).await } else { point.mount(call, listed(call)).await };
    // An entry that does not mount would stop the next boot.
    if mounted.is_err() && edited.is_some() {
        HostFile::read(call, &table.path).await?.save(call, table.text()?.as_bytes(), &Save::default()).await?;
    }
    mounted.map(|()| outcome)
}

async fn mount_unlisted(call: &ModuleContext, point: &Point<'_>) -> Result<ModuleResult> {
    let [source, _, kind, options, ..] = entry(call)?;
    let mount = Program::new("mount").words(["-t", &kind]);
    match &point.mounted {
        None => {
            point
                .mount(call, mount.words(["-o", &options, "--source", call.parameters.required("src")?, "--target"]))
                .await?
        }
        Some(own) if *own == source => {
            mount.words(["-o", &format!("remount,{options}"), "--", point.path]).change(call).await?
        }
        Some(own) => return Err(Error::failed(format!("{own} is already mounted on {}", point.path))),
    }
    Ok(ModuleResult::new(true))
}

/// `mount` for a directory that the table lists.
fn listed(call: &ModuleContext) -> Program {
    Program::new("mount").option("-T", call.parameters.text("fstab").filter(|table| *table != "/etc/fstab"))
}

impl<'a> Point<'a> {
    async fn survey(call: &'a ModuleContext) -> Result<Self> {
        let path = single_line("path", call.parameters.required("path")?)?;
        if path.starts_with('-') || path.is_empty() {
            return Err(Error::input(format!("'{path}' is not a mount point")));
        }
        let printed = ask(call, SURVEY, &[path]).await?;
        let found = Fields::parse(&printed);
        let (real, mounts) =
            (escape(&found.line("real").unwrap_or_default()), found.line("content").unwrap_or_default());
        let mounted = mounts.lines().filter_map(|line| line.split(' ').next_tuple()).rfind(|(_, point)| *point == real);
        Ok(Self { path, exists: found.has("exists"), mounted: mounted.map(|(source, _)| source.to_owned()) })
    }

    async fn mount(&self, call: &ModuleContext, mount: Program) -> Result<()> {
        if !self.exists {
            Program::new("mkdir").words(["-p", "--", self.path]).change(call).await?;
        }
        let mounted = mount.words([self.path]).change(call).await;
        if mounted.is_err() && !self.exists {
            Program::new("rmdir").words(["--", self.path]).output(call).await?;
        }
        mounted
    }

    async fn unmount(&self, call: &ModuleContext) -> Result<()> {
        if self.mounted.is_some() { Program::new("umount").words([self.path]).change(call).await } else { Ok(()) }
    }

    /// Options that cannot change in place take an unmount.
    async fn remount(&self, call: &ModuleContext) -> Result<()> {
        let parameters = &call.parameters;
        let own_options = parameters
            .text("opts")
            .filter(|options| parameters.text("state") == Some("remounted") && *options != "defaults");
        let options = ["remount"].into_iter().chain(own_options).join(",");
        match listed(call).words(["-o", &options, self.path]).change(call).await {
            Err(error) if own_options.is_some() => Err(error),
            Err(_) => {
                self.unmount(call).await?;
                self.mount(call, listed(call)).await
            }
            done => done,
        }
    }
}

fn escape(field: &str) -> String {
    field.replace('\\', "\\134").replace(' ', "\\040").replace('\t', "\\011")
}

/// The six fields of the line that the task asks for.
fn entry(call: &ModuleContext) -> Result<[String; 6]> {
    let field = |name| match single_line(name, call.parameters.required(name)?)? {
        "" => Err(Error::input(format!("{name} cannot be empty"))),
        text => Ok(escape(text)),
    };
    let mut options = field("opts")?;
    if !call.parameters.flag("boot") && !options.split(',').any(|option| option == "noauto") {
        options += ",noauto";
    }
    Ok([field("src")?, field("path")?, field("fstype")?, options, field("dump")?, field("passno")?])
}

/// The table's new text, if it has to change.
fn edit(text: &str, path: &str, source: Option<&str>, entry: Option<&[String; 6]>) -> Option<String> {
    let (point, source) = (escape(path), source.map(escape));
    let (mut lines, mut found, mut changed) = (Vec::new(), false, false);
    for line in text.lines() {
        let fields = line.split_whitespace().take_while(|field| !field.starts_with('#')).collect_vec();
        // Swap areas share one "mount point", and differ by their source.
        let is_own = |own: &str| fields[2] != "swap" || source.as_ref().is_none_or(|source| source == own);
        if fields.len() < 4 || fields[1] != point || !is_own(fields[0]) {
            lines.push(line.to_owned());
            continue;
        }
        let is_right = entry.is_some_and(|entry| fields.iter().copied().chain(["0", "0"]).take(6).eq(entry));
        lines.extend(if is_right { Some(line.to_owned()) } else { entry.map(|entry| entry.join(" ")) });
        (found, changed) = (true, changed || !is_right);
    }
    let added = entry.filter(|_| !found).map(|entry| entry.join(" "));
    (changed || added.is_some()).then(|| joined(&lines.into_iter().chain(added).collect_vec()))
}
