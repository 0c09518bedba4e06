//! Installs and removes the systemd timer with which a member saves its own snapshots.

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_planner::observation::Schedule;
use quorate_planner::plan::Timer;

use super::context::StepContext;
use super::{STAGING, backup};

pub async fn install(context: &StepContext<'_>, timer: &Timer) -> Result<Option<String>> {
    let (script, remote) = (snapshot_script(context, timer).await?, context.remote()?);
    let call = if timer.is_refresh { "write_script" } else { "install_timer" };
    let seconds = timer.schedule.every.as_secs().to_string();
    let said = context.change_on(remote, &units(context)?.call(call, &[seconds]).finish(), script.as_bytes()).await?;
    Ok(said.lines().last().map(str::to_owned))
}

pub async fn remove(context: &StepContext<'_>) -> Result<()> {
    context.change(&units(context)?.code("remove_timer").finish()).await.map(drop)
}

fn units(context: &StepContext) -> Result<Script> {
    let state = &context.remote()?.variables.state_dir;
    // The path goes into a unit, whose quoting is not the shell's.
    if !state.starts_with('/') || state.contains(|letter: char| !letter.is_alphanumeric() && !"/._-@".contains(letter))
    {
        return Err(
            Error::failed(format!("a timer cannot run a script in {state}")).hint("choose a plainer etcd_state_dir")
        );
    }
    // Members that share a machine have a state directory each.
    let name = match state.trim_end_matches('/').rsplit('/').next() {
        None | Some("quorate") => "quorate-snapshot".to_owned(),
        Some(own) => format!("quorate-snapshot-{}", own.replace('@', "-")),
    };
    Ok(Script::new().set("state", state).set("name", name).code(STAGING).code(include_str!("timer.sh")))
}

async fn snapshot_script(context: &StepContext<'_>, timer: &Timer) -> Result<String> {
    let (remote, service) = (context.remote()?, context.service()?);
    let (endpoints, _) = context.endpoints(&remote.name).await?;
    let files = remote.client_files(&endpoints).await?;
    let directory = format!("{}/backups", remote.variables.state_dir);
    let paths = [&files.ca, &files.certificate, &files.key].into_iter().flatten();
    let shared = paths.filter_map(|path| Some(path.rsplit_once('/')?.0)).chain([&*directory]).unique().join("\n");
    let Schedule { every, keep } = timer.schedule;
    let mut script = Script::new()
        .code("#!/bin/sh\n# Written by `quorate snapshot schedule`, and removed by its --remove.")
        .code(&format!("# schedule: {} {keep}", every.as_secs()))
        .set_all(&[("directory", &directory), ("data", &service.data_dir()), ("keep", &keep.to_string())])
        .set_all(&[("etcdctl", &timer.etcdctl), ("shared", &shared)])
        .arguments(&backup::etcdctl_flags(&endpoints, &files));
    script = match (&timer.runtime, &remote.variables.client.user) {
        (Some(_), Some(_)) => {
            return Err(Error::failed(
                "etcdctl in a container would show etcd_auth_password to every user of the host",
            )
            .hint("name a certificate of a user with etcd's root role in etcd_client_cert_file instead"));
        }
        (Some(runtime), None) => script.code(runtime).set("from_image", "yes"),
        (None, Some((name, password))) => script.set("export ETCDCTL_USER", format!("{name}:{password}")),
        (None, None) => script,
    };
    Ok(script.code(include_str!("scheduled_snapshot.sh")).finish())
}
