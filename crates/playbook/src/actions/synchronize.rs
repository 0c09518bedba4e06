//! `synchronize`, which runs rsync between the task's host and this machine or a delegate.

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_fleet::Keywords;
use quorate_modules::{ActionPlugin, Behaviour, Diff, Module, ModuleContext, ModuleResult, Parameter, Parameters};
use quorate_remote::{Become, Method, Target, quote};

use crate::connection::{TaskConnection, TaskError};

const PARAMETERS: &[Parameter] = &[
    Parameter::text("src").required(),
    Parameter::text("dest").required(),
    Parameter::integer("dest_port"),
    Parameter::text("mode").choices(&["push", "pull"]).default("push"),
    Parameter::flag("archive").default("yes"),
    Parameter::flag("checksum"),
    Parameter::flag("compress").default("yes"),
    Parameter::flag("copy_links"),
    Parameter::flag("delay_updates").default("yes"),
    Parameter::flag("delete"),
    Parameter::flag("dirs"),
    Parameter::flag("existing_only"),
    Parameter::flag("partial"),
    Parameter::flag("recursive"),
    Parameter::flag("links"),
    Parameter::flag("perms"),
    Parameter::flag("times"),
    Parameter::flag("owner"),
    Parameter::flag("group"),
    Parameter::text("private_key"),
    Parameter::list("rsync_opts"),
    Parameter::text("rsync_path"),
    Parameter::integer("rsync_timeout"),
    // ssh is always given the host's own arguments, and checks its key as for any other task.
    Parameter::flag("use_ssh_args"),
    Parameter::flag("verify_host"),
];

pub static SYNCHRONIZE: Module = Module::action_plugin("synchronize", PARAMETERS, ActionPlugin::Synchronize)
    .behaving(Behaviour { reconnects: true, ..Behaviour::USUAL });

/// Starts each line in which rsync reports a change.
const CHANGED: &str = "<<CHANGED>>";

pub async fn synchronize(
    mut call: ModuleContext,
    host: &TaskConnection<'_>,
    delegate: Option<&TaskConnection<'_>>,
) -> Result<ModuleResult, TaskError> {
    let is_local = host.route.ssh_target().is_none();
    let local = Keywords { connection: Some("local".to_owned()), ..Keywords::default() };
    let route = host.fleet.route("localhost", &local, &|_| Ok(None))?;
    let here = TaskConnection { fleet: host.fleet, route, identity: Become::Login };
    // `become` is for the host's end.
    let runner = match delegate {
        Some(delegate) if delegate.route.ssh_target().is_some() => delegate,
        _ if is_local => host,
        _ => &here,
    };
    if is_local && runner.route.ssh_target().is_some() {
        return Err(Error::input("a delegate cannot reach a host whose connection is local").into());
    }
    let far = host.route.ssh_target().filter(|_| !runner.route.is_same_login(&host.route));
    runner.attach(&mut call).await?;

    let mut words = options(&call.parameters, call.check);
    let [mut source, mut destination] = ["src", "dest"].map(|name| call.parameters.required(name).map(str::to_owned));
    let (near_end, far_end) = match call.parameters.text("mode") {
        Some("pull") => (&mut destination, &mut source),
        _ => (&mut source, &mut destination),
    };
    *near_end = Ok(near_path(&call, &near_end.clone()?, runner.route.ssh_target().is_none()).await?);
    let path = far_end.clone()?;
    *far_end = Ok(match far {
        Some(target) => {
            words.push(format!("--rsh={}", remote_shell(&call.parameters, target)?));
            words.push(format!("--rsync-path={}", remote_program(&call.parameters, &host.identity)?));
            if target.host.contains(':') {
                format!("[{}]:{path}", target.host)
            } else {
                format!("{}:{path}", target.host)
            }
        }
        None => call.expand_path(&path).await?,
    });
    words.extend([format!("--out-format={CHANGED}%i %n%L"), "--".to_owned(), source?, destination?]);

    let line = format!("rsync {}", words.iter().map(|word| quote(word)).join(" "));
    let output = call.run(&format!("exec {line}")).await?;
    let (printed, complaint) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let mut result = ModuleResult::new(printed.contains(CHANGED)).with("cmd", line).with("rc", output.status);
    if !output.success() {
        return Ok(result.fail(complaint.trim()));
    }
    let changes = printed.replace(CHANGED, "");
    result.diffs.extend((call.diff && result.changed).then(|| Diff::Note(changes.clone())));
    Ok(result.with("stdout_lines", changes.lines().map(str::to_owned).collect_vec()).with("msg", changes))
}

fn options(parameters: &Parameters, is_check: bool) -> Vec<String> {
    let switches = [
        ("delay_updates", "--delay-updates"),
        ("compress", "--compress"),
        ("delete", "--delete-after"),
        ("existing_only", "--existing"),
        ("checksum", "--checksum"),
        ("copy_links", "--copy-links"),
        ("archive", "--archive"),
        ("dirs", "--dirs"),
        ("partial", "--partial"),
    ];
    // -F reads `.rsync-filter` files.
    let mut words = vec!["-F".to_owned()];
    words.extend(is_check.then(|| "--dry-run".to_owned()));
    words.extend(switches.iter().filter(|(name, _)| parameters.flag(name)).map(|(_, switch)| (*switch).to_owned()));
    for name in ["recursive", "links", "perms", "times", "owner", "group"] {
        words.extend(parameters.optional_flag(name).map(|on| format!("--{}{name}", if on { "" } else { "no-" })));
    }
    words.extend(parameters.integer("rsync_timeout").map(|seconds| format!("--timeout={seconds}")));
    words.extend(parameters.texts("rsync_opts"));
    words
}

/// On this machine, a relative source is sought as `copy` seeks it.
async fn near_path(call: &ModuleContext, path: &str, is_here: bool) -> Result<String> {
    let path = call.expand_path(path).await?;
    let is_sought = is_here && call.parameters.text("mode") == Some("push");
    let found = call.scope.find_file("files", &path).ok().filter(|_| is_sought);
    Ok(found.map_or(path, |found| found.to_string_lossy().into_owned()))
}

fn remote_shell(parameters: &Parameters, target: &Target) -> Result<String> {
    if target.password.is_some() {
        return Err(Error::input("synchronize cannot log in with a password").hint("use a key, or `copy`"));
    }
    let mut words = vec!["ssh".to_owned(), "-oBatchMode=yes".to_owned()];
    words.extend(parameters.integer("dest_port").map(|port| format!("-oPort={port}")));
    words.extend(parameters.text("private_key").into_iter().flat_map(|key| ["-i".to_owned(), key.to_owned()]));
    // rsync splits this itself. It knows no backslash, and reads a doubled quote as one.
    Ok(words.iter().chain(&target.arguments).map(|word| format!("'{}'", word.replace('\'', "''"))).join(" "))
}

fn remote_program(parameters: &Parameters, identity: &Become) -> Result<String> {
    match (parameters.text("rsync_path"), identity) {
        (Some(program), _) => Ok(program.to_owned()),
        (None, Become::Login) => Ok("rsync".to_owned()),
        (None, Become::User(options)) if options.method == Method::Sudo => {
            Ok(format!("sudo -n -u {} rsync", quote(&options.user)))
        }
        (None, Become::User(_)) => Err(Error::input("synchronize can become another user only with sudo")),
    }
}
