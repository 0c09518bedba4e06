//! Warns, before anything changes, of modules whose interpreter a host lacks.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use quorate_base::error::Result;
use quorate_base::script::Script;
use quorate_base::words::sample;
use quorate_fleet::{ConnectionManager, ConnectionParams};
use quorate_remote::Become;

use super::batch::Batch;
use super::context::RunContext;
use super::play::PlayContext;
use super::play_keywords::PlayKeywords;
use super::store::Host;
use super::{prompts, reach};
use crate::load::ExternalTasks;
use crate::model::{Keyword, Play, Task};

/// A host that takes longer gets no warning. Its login goes on, so that the play does not start it again.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

const FINDS_ONE: &str = r#"for program; do ! command -v "$program" >/dev/null || exit 0; done; exit 3"#;
const FOUND_NONE: i32 = 3;

/// The tasks that need one of some programs on a host.
type Needs = IndexMap<(Host, Vec<String>), (ConnectionParams, Vec<Arc<Task>>)>;

pub async fn warn_of_missing(run: &Arc<RunContext>, ExternalTasks(plays): &ExternalTasks) {
    let mut needs = Needs::new();
    for (play, tasks) in plays {
        // A play whose hosts or variables depend on earlier tasks cannot be judged yet.
        let _ = add_needs(run, play, tasks, &mut needs);
    }
    let questions = needs.iter().map(|((_, programs), (route, _))| {
        let question = tokio::spawn(lacks_all(run.fleet.clone(), route.clone(), programs.clone()));
        tokio::time::timeout(LONGEST_WAIT, question)
    });
    let answers = join_all(questions).await;
    let mut missing = IndexMap::<_, (_, IndexSet<_>)>::new();
    for (((host, programs), (_, tasks)), answer) in needs.iter().zip(answers) {
        for task in tasks.iter().filter(|_| matches!(answer, Ok(Ok(true)))) {
            missing.entry((&task.action_name, &programs[0])).or_insert((&task.place, IndexSet::new())).1.insert(host);
        }
    }
    for ((module, program), (place, hosts)) in missing {
        let hosts = sample(&hosts.into_iter().collect_vec(), 3);
        run.notifier.warn(&format!(
            "{place}: the module `{module}` needs {program}, which is missing on {hosts}; \
             the task will fail if it is reached before that is installed"
        ));
    }
}

fn add_needs(run: &Arc<RunContext>, play: &Arc<Play>, tasks: &[Arc<Task>], needs: &mut Needs) -> Result<()> {
    run.hosts.enter_folder(&play.folder)?;
    let answers = prompts::default_answers(play);
    let hosts = PlayKeywords { run, play, scope: Batch::play_scope(run, play, &answers)? }.selection()?.ordered;
    let batch = Batch::new(PlayContext::without_hosts(run, play, &answers));
    let own = tasks.iter().filter(|task| task.context.keyword(Keyword::DelegateTo).is_none());
    for task in own.unique_by(|task| &task.action_name) {
        let (Some(module), variables) = (task.module(), batch.variables(task)) else { continue };
        for host in &hosts {
            let programs = module.interpreters(&run.loader.templar, &variables.scope(Some(host))?)?;
            if !programs.is_empty() {
                let route = reach::own_connection(&variables, host)?.route;
                needs.entry((host.clone(), programs)).or_insert((route, Vec::new())).1.push(task.clone());
            }
        }
    }
    Ok(())
}

/// False if the host could not be asked.
async fn lacks_all(fleet: ConnectionManager, route: ConnectionParams, programs: Vec<String>) -> bool {
    let Ok(connection) = fleet.connect(&route).await else {
        // It may be up by the time that its play comes.
        fleet.disconnect(&route);
        return false;
    };
    let Ok(shell) = connection.task_shell(&Become::default()).await else { return false };
    let script = Script::new().arguments(&programs).code(FINDS_ONE).finish();
    shell.run(&script).await.is_ok_and(|output| output.status == FOUND_NONE)
}
