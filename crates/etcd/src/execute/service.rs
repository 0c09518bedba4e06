//! Performs the steps on a host's service: editing its files, writing its notes, and starting and stopping it.

use std::ptr;
use std::time::{Duration, Instant};

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_planner::disk::Disk;
use quorate_planner::endpoints::Endpoints;
use quorate_planner::note::Note;
use quorate_planner::observation::paths;
use quorate_planner::plan::{Action, Stage};
use quorate_planner::service::FileEdit;
use quorate_planner::statefulset::FirstStart;

use super::STAGING;
use super::context::{RetryError, StepContext};
use super::{data, verify};
use crate::disk;

const FOLLOWER_POLL: Duration = Duration::from_millis(100);
const FOLLOWER_LIMIT: Duration = Duration::from_secs(4);

fn notes_dir(context: &StepContext) -> Result<String> {
    Ok(format!("{}/notes", context.remote()?.variables.state_dir))
}

pub async fn write_notes(context: &StepContext<'_>, notes: &[Note]) -> Result<()> {
    let script = Script::new().set("notes", notes_dir(context)?).code(STAGING).code(include_str!("note.sh"));
    let script = notes.iter().fold(script, |script, note| script.call("write", &[note.file_name(), note.to_line()]));
    context.change(&script.finish()).await.map(drop)
}

fn drop_notes_script(context: &StepContext, notes: &[Note]) -> Result<String> {
    let directory = notes_dir(context)?;
    let paths = notes.iter().map(|note| format!("{directory}/{}", note.file_name())).collect_vec();
    // A note that came back after a power cut would have a finished restore taken for one that was cut short.
    let script = Script::new().set("notes", directory).code(STAGING).call("rm -f --", &paths).or_else("exit");
    Ok(script.code(r#"[ ! -d "$notes" ] || sync_directory "$notes""#).finish())
}

pub async fn drop_notes(context: &StepContext<'_>, notes: &[Note]) -> Result<()> {
    context.change(&drop_notes_script(context, notes)?).await.map(drop)
}

pub async fn edit(context: &StepContext<'_>, edits: &[FileEdit]) -> Result<()> {
    if edits.is_empty() {
        return Ok(());
    }
    if let Some(pod) = context.pod() {
        // All pods share the template, so it is changed only while this one is being created.
        let mut texts = edits.iter().filter_map(|edit| edit.after.as_deref());
        return texts.try_for_each(|text| FirstStart::parse(text).map(|first_start| pod.configure(first_start)));
    }
    let ended = context.change(&FileEdit::script(edits)).await;
    context.remote()?.forget_files().await;
    ended.map(drop)
}

/// A new member checks its list against the first peer that answers, so every peer must list it by then.
pub async fn render(context: &StepContext<'_>, edits: &[FileEdit]) -> Result<()> {
    edit(context, edits).await?;
    let Some(planned) = context.own_member() else { return Ok(()) };
    context
        .wait("every member to list it", Duration::from_secs(15), || async {
            let lists = verify::peers_lists(context).await;
            match lists.iter().find(|(_, members)| !members.iter().any(|member| member.peer_urls == planned.urls)) {
                Some((host, _)) => Err(RetryError::NotYet(format!("{host} does not"))),
                None => Ok(()),
            }
        })
        .await
}

pub async fn stop(context: &StepContext<'_>, dependents: &[String], leaves_note: bool) -> Result<()> {
    if leaves_note {
        write_notes(context, &[Note::Paused { units: dependents.to_vec() }]).await?;
    }
    wait_for_followers(context).await;
    match context.pod() {
        Some(pod) => context.telling("waiting for the pod to stop", pod.stop()).await,
        None => context.change(&context.service()?.stop_script()).await.map(drop),
    }
}

/// A leader that is told to stop hands over to another member, and waits 7 s if that one is stopping too. So of members
/// that stop at once, it goes last. This only saves time, so a follower that is slow or silent is not waited for long.
async fn wait_for_followers(context: &StepContext<'_>) {
    let status = context.facts_of(&context.step.host).ok().and_then(|facts| Some(&facts.answer.as_ref()?.status));
    if status.is_none_or(|status| status.leader != Some(status.member)) {
        return;
    }
    let has_this_step = |stage: &&Stage| stage.at_once && stage.steps.iter().any(|step| ptr::eq(step, context.step));
    let steps = context.run.plan.stages.iter().filter(has_this_step).flat_map(|stage| &stage.steps);
    let followers = steps.filter(|step| matches!(step.action, Action::Stop { .. }) && step.host != context.step.host);
    let have_stopped = async {
        for follower in followers {
            while data::check_stopped(context, &follower.host).await.is_err() {
                tokio::time::sleep(FOLLOWER_POLL).await;
            }
        }
    };
    let _ = tokio::time::timeout(FOLLOWER_LIMIT, have_stopped).await;
}

/// Checks that a member starts either on its data or with a ticket, and never with both or neither.
pub async fn check_data(context: &StepContext<'_>, with_ticket: bool) -> Result<()> {
    let is_empty = disk::identify(&context.remote()?.login()?.shell, &paths(context.service()?)).await? == Disk::Empty;
    let is_gateway = context.own_member().is_none();
    match is_empty {
        _ if is_empty == with_ticket || is_gateway => Ok(()),
        true => Err(Error::failed("its data has gone since the plan was made")),
        false => Err(Error::failed("it has gained data since the plan was made")),
    }
}

/// The note that etcd was stopped is kept, so that the next run checks this member.
pub async fn resume(context: &StepContext<'_>, dependents: &[String]) -> Result<()> {
    launch(context, false).await?;
    context.change(&context.service()?.start_units_script(dependents)).await.map(drop)
}

async fn launch(context: &StepContext<'_>, with_ticket: bool) -> Result<()> {
    match context.pod() {
        Some(pod) => context.telling("waiting for the pod to start", pod.start(with_ticket)).await,
        None => context.change(&context.service()?.start_script(with_ticket)).await.map(drop),
    }
}

pub async fn start(context: &StepContext<'_>, with_ticket: bool, endpoints: &Endpoints) -> Result<()> {
    *context.run.last_start.lock().await = Some(Instant::now());
    context.connect(&context.step.host, endpoints).await?;
    match launch(context, with_ticket).await {
        Ok(()) => Ok(()),
        Err(error) => Err(verify::with_log(context, error).await),
    }
}

pub async fn finish(context: &StepContext<'_>, dependents: &[String]) -> Result<()> {
    // The member works, so a failure in a later pass must not undo this one.
    context.run.replaced_files.lock().await.remove(&context.step.host);
    let service = context.service()?;
    let scripts = [
        service.drop_ticket_script(),
        data::chown_script(context)?,
        if service.enabled { ":".to_owned() } else { service.enable_script() },
        service.start_units_script(dependents),
        drop_notes_script(context, &[Note::Joining, Note::Paused { units: Vec::new() }])?,
    ];
    context.change(&scripts.iter().map(|script| format!("(\n{script}\n)")).join(" &&\n")).await.map(drop)
}
