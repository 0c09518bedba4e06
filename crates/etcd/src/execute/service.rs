//! Steps on a host's service: its files, its notes, and starting and stopping it.

use std::time::{Duration, Instant};

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::quote::quote;
use quorate_planner::disk::Disk;
use quorate_planner::endpoints::Contact;
use quorate_planner::note::Note;
use quorate_planner::observation::paths;
use quorate_planner::service::FileEdit;

use super::task::{Setback, Task};
use super::{data, verify};
use crate::disk;
use crate::site::with_values;

fn notes_dir(task: &Task) -> Result<String> {
    Ok(format!("{}/notes", task.site()?.variables.state_dir))
}

pub async fn remember(task: &Task<'_>, notes: &[Note]) -> Result<()> {
    let calls =
        notes.iter().map(|note| format!("write {} {}", quote(&note.file_name()), quote(&note.to_line()))).join("\n");
    task.change(&with_values(&[("notes", &notes_dir(task)?)], &[include_str!("note.sh"), &calls].concat()))
        .await
        .map(drop)
}

fn forget_script(task: &Task, notes: &[Note]) -> Result<String> {
    let directory = notes_dir(task)?;
    Ok(format!("rm -f -- {}", notes.iter().map(|note| quote(&format!("{directory}/{}", note.file_name()))).join(" ")))
}

pub async fn forget(task: &Task<'_>, notes: &[Note]) -> Result<()> {
    task.change(&forget_script(task, notes)?).await.map(drop)
}

pub async fn edit(task: &Task<'_>, edits: &[FileEdit]) -> Result<()> {
    if edits.is_empty() { Ok(()) } else { task.change(&FileEdit::script(edits)).await.map(drop) }
}

/// A newcomer checks its list against the first peer that answers, so every peer must have its entry by then.
pub async fn render(task: &Task<'_>, edits: &[FileEdit]) -> Result<()> {
    edit(task, edits).await?;
    let Some(seat) = task.own_seat() else { return Ok(()) };
    task.wait("every member to list it", Duration::from_secs(15), || async {
        let lists = verify::fellows_lists(task).await;
        match lists.iter().find(|(_, members)| !members.iter().any(|member| member.peer_urls == seat.urls)) {
            Some((host, _)) => Err(Setback::NotYet(format!("{host} does not"))),
            None => Ok(()),
        }
    })
    .await
}

pub async fn stop(task: &Task<'_>, dependents: &[String], leaves_note: bool) -> Result<()> {
    if leaves_note {
        remember(task, &[Note::Paused { units: dependents.to_vec() }]).await?;
    }
    task.change(&task.service()?.stop_script()).await.map(drop)
}

/// A member starts on its data or with a ticket, and never with both or neither.
pub async fn check_data(task: &Task<'_>, with_ticket: bool) -> Result<()> {
    let is_empty = disk::identify(&task.site()?.login()?.shell, &paths(task.service()?)).await? == Disk::Empty;
    let is_gateway = task.own_seat().is_none();
    match is_empty {
        _ if is_empty == with_ticket || is_gateway => Ok(()),
        true => Err(Error::failed("its data has gone since the plan was made")),
        false => Err(Error::failed("it has gained data since the plan was made")),
    }
}

/// The note of the stop stays, so that the next run checks this member.
pub async fn resume(task: &Task<'_>, dependents: &[String]) -> Result<()> {
    let service = task.service()?;
    task.change(&service.start_script(false)).await?;
    task.change(&service.start_units_script(dependents)).await.map(drop)
}

pub async fn start(task: &Task<'_>, with_ticket: bool, contact: &Contact) -> Result<()> {
    *task.run.last_start.lock().await = Some(Instant::now());
    let service = task.service()?;
    task.connect(&task.step.host, contact).await?;
    match task.change(&service.start_script(with_ticket)).await {
        Ok(_) => Ok(()),
        Err(error) => Err(verify::with_log(task, error).await),
    }
}

pub async fn finish(task: &Task<'_>, dependents: &[String]) -> Result<()> {
    let service = task.service()?;
    let scripts = [
        service.drop_ticket_script(),
        data::chown_script(task)?,
        if service.enabled { ":".to_owned() } else { service.enable_script() },
        service.start_units_script(dependents),
        forget_script(task, &[Note::Joining, Note::Paused { units: Vec::new() }])?,
    ];
    task.change(&scripts.iter().map(|script| format!("(\n{script}\n)")).join(" &&\n")).await.map(drop)
}
