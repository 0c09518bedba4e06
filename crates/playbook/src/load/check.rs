//! Finds what cannot run, before any host is touched.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_fleet::Keywords;
use quorate_inventory::value::boolean;
use quorate_modules::values;
use quorate_template::{self as template, Scope, Syntax};

use super::loader::Loader;
use crate::model::{Action, Additions, Keyword, Play, Playbook, SourceLocation, Step, Task, tasks_of};
use crate::selection::Tags;

#[derive(Default)]
pub struct Findings {
    pub errors: Vec<Error>,
    pub warnings: Vec<String>,
    /// Tasks that are well written, but need something that this machine lacks. They stop a run, but pass a syntax check.
    pub obstacles: Vec<Error>,
    pub external_tasks: ExternalTasks,
}

/// Each play's tasks whose module is not built in, and may therefore need an interpreter on the host.
#[derive(Default)]
pub struct ExternalTasks(pub(crate) Vec<(Arc<Play>, Vec<Arc<Task>>)>);

/// A fault is an error where the task will run, and a warning where a condition may pass it by:
/// roles often carry tasks for other systems.
pub fn check(loader: &Loader, playbooks: &[Playbook], tags: &Tags) -> Findings {
    let mut findings = Findings::default();
    for play in playbooks.iter().flat_map(|playbook| &playbook.plays) {
        let mut checker = Checker {
            loader,
            play,
            tags,
            findings: &mut findings,
            visited: HashSet::new(),
            in_handlers: false,
            notified: Vec::new(),
            external: Vec::new(),
            handler_names: Some(HashSet::new()),
        };
        if play.gather_facts.as_ref().is_none_or(|wanted| values::boolean(wanted) != Ok(false)) {
            checker.task(&play.setup, false);
        }
        play.sections.iter().for_each(|steps| checker.steps(steps, false));
        checker.handlers(&play.additions, false);
        checker.notifications();
        let external = checker.external;
        findings.external_tasks.0.extend((!external.is_empty()).then(|| (play.clone(), external)));
    }
    let faulty = loader.faulty_variables.lock();
    findings.warnings.extend(faulty.iter().map(|error| format!("{error}; a task that uses this variable will fail")));
    let distinct = |errors: Vec<Error>| errors.into_iter().unique_by(|error| error.message.clone()).collect();
    Findings {
        errors: distinct(findings.errors),
        obstacles: distinct(findings.obstacles),
        warnings: findings.warnings.into_iter().unique().collect(),
        external_tasks: findings.external_tasks,
    }
}

struct Checker<'a> {
    loader: &'a Loader,
    play: &'a Play,
    tags: &'a Tags,
    findings: &'a mut Findings,
    /// The includes being followed, since one may include its own file.
    visited: HashSet<String>,
    in_handlers: bool,
    notified: Vec<(SourceLocation, String)>,
    external: Vec<Arc<Task>>,
    /// `None` once a handler may have a name that only the run will tell.
    handler_names: Option<HashSet<String>>,
}

impl Checker<'_> {
    fn steps(&mut self, steps: &[Step], avoidable: bool) {
        for task in tasks_of(steps).into_iter().filter(|task| self.tags.selects(&task.context.tags)) {
            self.task(task, avoidable);
        }
    }

    fn handlers(&mut self, additions: &Additions, avoidable: bool) {
        for task in additions.handlers.iter().flat_map(|handlers| &handlers.tasks) {
            let names = task.name.iter().flat_map(|name| [name.clone(), task.title(Some(name))]);
            for name in names.chain(task.listen.iter().map(template::text)) {
                self.handler_names.take_if(|_| template::is_template(&name));
                if let Some(known) = &mut self.handler_names {
                    known.insert(name);
                }
            }
            let outside = std::mem::replace(&mut self.in_handlers, true);
            self.task(task, avoidable);
            self.in_handlers = outside;
        }
    }

    /// Only a warning, since Ansible minds only once the task changes something.
    fn notifications(&mut self) {
        let Some(known) = &self.handler_names else { return };
        for (place, name) in self.notified.iter().filter(|(_, name)| !known.contains(name)) {
            self.findings.warnings.push(format!("{place}: no handler is named `{name}` or listens to it"));
        }
    }

    fn task(&mut self, task: &Arc<Task>, avoidable: bool) {
        let forgiven = task.context.keyword(Keyword::IgnoreErrors).is_some_and(|it| values::boolean(it) != Ok(false));
        let avoidable = avoidable || forgiven || !task.context.when.is_empty();
        for fault in [self.module(task), self.templates(task), self.template_file(task), self.plugins(task)] {
            if let Err(error) = fault {
                self.report(task.place.locate(error), avoidable);
            }
        }
        let notified = task.context.keyword(Keyword::Notify).map(values::list).unwrap_or_default();
        let literal = notified.iter().filter(|name| !values::is_templated(name));
        self.notified.extend(literal.map(|name| (task.place.clone(), template::text(name))));
        if let (Action::Module(Ok(module)), false) = (&task.action, avoidable) {
            self.findings.obstacles.extend(module.obstacle().map(|obstacle| task.place.locate(obstacle.clone())));
        }
        self.external.extend(task.module().filter(|module| !module.is_built_in()).map(|_| task.clone()));
        if matches!(task.action, Action::IncludeTasks(_) | Action::IncludeRole(_)) {
            self.follow(task, avoidable);
        }
    }

    fn report(&mut self, error: Error, avoidable: bool) {
        if avoidable {
            self.findings.warnings.push(format!("{error}; the task will fail if it is reached"));
        } else {
            self.findings.errors.push(error);
        }
    }

    fn module(&mut self, task: &Task) -> Result<()> {
        let Action::Module(module) = &task.action else { return Ok(()) };
        let complete = task.arguments.spread.is_empty() && task.context.module_defaults.is_empty();
        let warnings = module.clone()?.check(&task.arguments.named, complete)?;
        self.findings.warnings.extend(warnings.iter().map(|warning| format!("{}: {warning}", task.place)));
        Ok(())
    }

    fn templates(&self, task: &Task) -> Result<()> {
        let templar = &self.loader.templar;
        let context = &task.context;
        let settings = context.keywords.iter().map(|(_, value)| value);
        let source = task.looping.as_ref().map(|looping| &looping.source);
        for (name, value) in &task.arguments.named {
            if task.behaviour().conditions.contains(&&**name) {
                templar.check_condition(value)?;
            } else {
                templar.check(value)?;
            }
        }
        for value in task.arguments.spread.iter().chain(&context.environment).chain(settings).chain(source) {
            templar.check(value)?;
        }
        for condition in [&context.when, &task.retry.until, &task.changed_when, &task.failed_when].into_iter().flatten()
        {
            templar.check_condition(condition)?;
        }
        match task.looping.as_ref().and_then(|looping| looping.lookup.as_deref()) {
            Some(lookup) => templar.check_lookup(lookup).map_err(|error| error.within(format_args!("with_{lookup}"))),
            None => Ok(()),
        }
    }

    /// Whether the task's `connection` and `become_method` exist.
    fn plugins(&self, task: &Task) -> Result<()> {
        let literal =
            |setting| task.context.keyword(setting).filter(|it| !values::is_templated(it)).map(template::text);
        let keywords = Keywords {
            connection: literal(Keyword::Connection),
            escalate: literal(Keyword::Become).map(|text| boolean(&text) == Some(true)),
            become_method: literal(Keyword::BecomeMethod),
            ..Keywords::default()
        };
        let reaches_host = matches!(task.action, Action::Module(Ok(module)) if module.needs_host());
        if reaches_host && (keywords.connection.is_some() || keywords.become_method.is_some()) {
            self.loader.fleet.route("host", &keywords, &|_| Ok(None))?;
            self.loader.fleet.identity(&keywords, &|_| Ok(None))?;
        }
        Ok(())
    }

    /// A file that is not there yet may be made by an earlier task.
    fn template_file(&self, task: &Task) -> Result<()> {
        let named = &task.arguments.named;
        let usual_syntax = task.arguments.spread.is_empty() && !named.keys().any(|name| name.ends_with("_string"));
        let source =
            task.behaviour().template_parameter.and_then(|name| named.get(name)?.as_str()).filter(|_| usual_syntax);
        let scope = Scope::default().with_search_path(task.search_path(&self.play.folder));
        match source.and_then(|name| scope.find_file("templates", name).ok()) {
            Some(path) => self.loader.templar.check_file(&path, &Syntax::default()),
            None => Ok(()),
        }
    }

    fn follow(&mut self, task: &Task, avoidable: bool) {
        let named = &task.arguments.named;
        let avoidable = avoidable || task.looping.is_some();
        if named.values().any(values::is_templated) {
            self.handler_names = None;
            return;
        } else if !self.visited.insert(format!("{} {avoidable}", task.place)) {
            return;
        }
        // An earlier task may write the file, or install the role.
        let loaded = (self
            .loader
            .included_path(self.play, task, named, self.in_handlers)
            .map_err(|error| (error, true)))
        .and_then(|_| {
            self.loader.included(self.play, task, named, None, self.in_handlers).map_err(|error| (error, avoidable))
        });
        match loaded {
            Ok((steps, additions)) => {
                self.steps(&steps, avoidable);
                self.handlers(&additions, avoidable);
            }
            Err((error, avoidable)) => {
                self.handler_names = None;
                self.report(error, avoidable);
            }
        }
    }
}
