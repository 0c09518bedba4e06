//! Takes a set of hosts through blocks and roles, parting those that fail from those that go on.

use std::sync::atomic::Ordering::Relaxed;

use futures::future::LocalBoxFuture;
use wildmatch::WildMatch;

use super::hosts::{Host, HostState};
use super::play::Batch;
use crate::error::Result;
use crate::playbook::lock;
use crate::playbook::model::{Block, Role, Step, Task};

/// Where in the play some steps are.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// An enclosing block has a `rescue` that a failure here would reach.
    pub is_rescuable: bool,
    pub in_handler: bool,
    pub include_depth: usize,
}

/// A host in none of these lists is unreachable, or was ended by `meta`.
#[derive(Default)]
pub struct HostSets {
    pub alive: Vec<Host>,
    pub failed: Vec<Host>,
    /// Waiting for the end of the role, after `meta: end_role`.
    pub left_role: Vec<Host>,
}

impl HostSets {
    pub fn alive(alive: Vec<Host>) -> Self {
        Self { alive, ..Self::default() }
    }
}

impl Batch<'_> {
    pub(super) fn steps<'a>(
        &'a self,
        steps: &'a [Step],
        hosts: Vec<Host>,
        at: Position,
    ) -> LocalBoxFuture<'a, Result<HostSets>> {
        Box::pin(async move {
            let mut sets = HostSets::alive(hosts);
            for step in steps {
                let hosts = std::mem::take(&mut sets.alive);
                if hosts.is_empty() {
                    break;
                }
                let next = match step {
                    Step::Task(task) => self.task(task, hosts, at).await?,
                    Step::Block(block) => self.block(block, hosts, at).await?,
                    Step::Role(role, steps) => self.role(role, steps, hosts, at).await?,
                };
                self.merge(&mut sets, next);
            }
            Ok(sets)
        })
    }

    pub(super) fn merge(&self, sets: &mut HostSets, other: HostSets) {
        for (hosts, more) in
            [(&mut sets.alive, other.alive), (&mut sets.failed, other.failed), (&mut sets.left_role, other.left_role)]
        {
            *hosts = if hosts.is_empty() { more } else { self.in_order(std::mem::take(hosts), more) };
        }
    }

    async fn block(&self, block: &Block, hosts: Vec<Host>, at: Position) -> Result<HostSets> {
        let has_rescue = !block.rescue.is_empty();
        let mut sets =
            self.steps(&block.body, hosts, Position { is_rescuable: at.is_rescuable || has_rescue, ..at }).await?;
        if has_rescue {
            let failed = std::mem::take(&mut sets.failed);
            let rescued = self.steps(&block.rescue, failed, at).await?;
            self.merge(&mut sets, rescued);
        }
        if block.always.is_empty() {
            return Ok(sets);
        }
        let HostSets { alive, failed, left_role } = sets;
        let mut after = self.steps(&block.always, self.in_order(alive, failed.clone()), at).await?;
        let (still_failed, alive) = after.alive.into_iter().partition(|host| failed.contains(host));
        after.alive = alive;
        self.merge(&mut after, HostSets { alive: Vec::new(), failed: still_failed, left_role });
        Ok(after)
    }

    /// A role counts as done on a host once one of its tasks has run there, not merely been skipped.
    async fn role(&self, role: &Role, steps: &[Step], hosts: Vec<Host>, at: Position) -> Result<HostSets> {
        let key = |host: &Host| (host.clone(), role.identity.clone());
        let is_done = |host: &Host| !role.allow_duplicates && lock(&self.state).finished_roles.contains(&key(host));
        let (done, due): (Vec<_>, Vec<_>) = hosts.into_iter().partition(is_done);
        let tasks_run = |host: &Host| self.runner.hosts.record(host, |record| record.stats.ok + record.stats.rescued);
        let before: Vec<_> = due.iter().map(|host| (host.clone(), tasks_run(host))).collect();
        let mut sets = self.steps(steps, due, at).await?;
        let ran = before.iter().filter(|(host, count)| tasks_run(host) > *count && !sets.failed.contains(host));
        let ran: Vec<_> = ran.map(|(host, _)| key(host)).collect();
        lock(&self.state).finished_roles.extend(ran);
        let resumed = self.in_order(done, std::mem::take(&mut sets.left_role));
        self.merge(&mut sets, HostSets::alive(resumed));
        Ok(sets)
    }

    pub(super) async fn task(&self, task: &Task, mut hosts: Vec<Host>, at: Position) -> Result<HostSets> {
        hosts.retain(|host| !lock(&self.state).ended.contains(host));
        hosts.retain(|host| self.runner.hosts.state(host) != HostState::Unreachable);
        if hosts.is_empty() || !(at.in_handler || self.is_selected(task)) {
            return Ok(HostSets::alive(hosts));
        }
        self.turn(task, hosts, at).await
    }

    fn is_selected(&self, task: &Task) -> bool {
        let runner = self.runner;
        let is_setup = std::ptr::eq(task, &*self.play.setup);
        if let Some(wanted) = runner.request.start_at_task.as_ref().filter(|_| !runner.has_started.load(Relaxed)) {
            if is_setup {
                return self.starts_here(wanted) && runner.request.tags.selects(&task.context.tags);
            }
            runner
                .has_started
                .store(is_named(task, wanted) && runner.request.tags.selects(&task.context.tags), Relaxed);
        }
        runner.has_started.load(Relaxed) && runner.request.tags.selects(&task.context.tags)
    }

    /// Plays before the one that `--start-at-task` leads to do not even gather facts.
    pub(super) fn starts_here(&self, wanted: &str) -> bool {
        let mut tasks = self.play.sections.iter().flat_map(|steps| crate::playbook::model::tasks_of(steps));
        tasks.any(|task| is_named(task, wanted))
    }
}

fn is_named(task: &Task, wanted: &str) -> bool {
    let pattern = WildMatch::new(wanted);
    task.name.iter().chain([&task.title(task.name.as_deref())]).any(|name| pattern.matches(name))
}
