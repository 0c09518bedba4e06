//! The ways into the loader: a playbook file, a playbook's text, an ad hoc task and an include.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use quorate_base::error::Result;
use quorate_inventory::{Vars, yaml};
use quorate_modules::values;

use super::builder::Builder;
use super::loader::Loader;
use super::names::{included_name, normalize};
use super::{fields, play, role};
use crate::model::{Action, Additions, Context, Play, Playbook, Step, Task};

/// The `async` and `poll` of an ad hoc task.
#[derive(Clone, Copy)]
pub struct Job {
    pub seconds: u32,
    pub poll: u32,
}

impl Loader {
    pub fn playbook(&self, path: &Path) -> Result<Playbook> {
        Ok(Playbook { path: path.to_owned(), plays: self.plays(path, &play::Import::default())? })
    }

    /// One play that runs one module and gathers no facts. `arguments` are what a task could have, or a JSON object.
    pub fn ad_hoc(
        &self,
        pattern: &str,
        module: &str,
        arguments: &str,
        job: Option<Job>,
        folder: &Path,
    ) -> Result<Playbook> {
        let object = serde_json::from_str(arguments).ok().filter(serde_json::Value::is_object);
        let mut task = serde_json::json!({module: object.unwrap_or_else(|| arguments.into())});
        if let Some(Job { seconds, poll }) = job {
            (task["async"], task["poll"]) = (seconds.into(), poll.into());
        }
        let play = serde_json::json!({"hosts": pattern, "gather_facts": false, "tasks": [task]});
        self.playbook_in(&serde_json::json!([play]).to_string(), Path::new("-a"), folder)
    }

    /// Loads what an include names, given its templated arguments and the variables of its loop.
    pub fn included(
        &self,
        play: &Play,
        task: &Task,
        named: &Vars,
        item: Option<Arc<Vars>>,
        in_handlers: bool,
    ) -> Result<(Vec<Step>, Additions)> {
        let (Action::IncludeTasks(inner) | Action::IncludeRole(inner)) = &task.action else {
            return Ok(Default::default());
        };
        let mut context = Context::clone(inner);
        let has_item = item.is_some();
        context.parameters.extend(item);
        let mut builder = Builder { in_handlers, ..Builder::new(self, &play.folder) };
        builder.play_vars.clone_from(&play.static_vars);
        builder.visible_roles = &play.additions.roles;
        for tags in std::mem::take(&mut context.pending_tags) {
            match builder.resolve(&tags, &context) {
                Ok(tags) => context.tags.extend(values::names(&tags)),
                Err(error) if has_item => return Err(task.place.locate(error.within("tags"))),
                // The check before a run has no item.
                Err(_) => {}
            }
        }
        let steps = if let Action::IncludeRole(_) = task.action {
            let asked = role::RoleUse::included(named, false).map_err(|error| task.place.locate(error))?;
            builder.role(&asked, &task.place, &context)?
        } else {
            builder.tasks_file(&self.included_path(play, task, named, in_handlers)?, &task.place, context)?
        };
        Ok((steps, builder.additions))
    }

    /// Where the file or role that an include names is.
    pub fn included_path(&self, play: &Play, task: &Task, named: &Vars, in_handlers: bool) -> Result<PathBuf> {
        let builder = Builder { in_handlers, ..Builder::new(self, &play.folder) };
        match task.action {
            Action::IncludeRole(_) => builder.role_path(&included_name(named), &task.place, &task.context),
            _ => builder.find_tasks(&included_name(named), &task.place, &task.context),
        }
    }

    /// Plays that come from no file, and so work in the current directory.
    pub fn playbook_of(&self, text: &str, path: &Path) -> Result<Playbook> {
        self.playbook_in(text, path, Path::new("."))
    }

    fn playbook_in(&self, text: &str, path: &Path, folder: &Path) -> Result<Playbook> {
        let folder = normalize(folder);
        self.add_library(&folder);
        let (document, file) = (yaml::parse(text, path, &self.vault)?, Arc::from(path));
        let plays = fields::items(&document, &file, "a playbook")?.iter().map(|node| {
            let fields = fields::Fields::of(node, &file, "a play")?;
            Builder::new(self, &folder).play(fields, &play::Import::default()).map(Arc::new)
        });
        Ok(Playbook { path: path.to_owned(), plays: plays.collect::<Result<_>>()? })
    }
}
