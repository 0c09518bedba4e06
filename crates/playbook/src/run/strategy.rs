//! Decides which hosts run which task next, through a play's sections, blocks, roles, includes and handlers.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use quorate_base::error::Result;
use quorate_modules::ActionPlugin;

use super::batch::Batch;
use super::dispatch::Dispatch;
use super::handlers::Notifications;
use super::play::{HostSets, PlayContext, Position, StrategyKind};
use super::start::StartPoint;
use super::store::{Host, HostState};
use super::{include, meta};
use crate::model::{Block, Role, Step, Task};

/// Takes one batch through a play. The linear strategy walks the play once with all the hosts, and the free one walks
/// it once for each host, side by side.
pub struct Strategy<'a> {
    play: &'a PlayContext,
    batch: &'a Batch,
    start: &'a StartPoint,
    notifications: Notifications,
}

impl<'s> Strategy<'s> {
    pub fn new(batch: &'s Batch, start: &'s StartPoint) -> Self {
        Self { play: &batch.play, batch, start, notifications: Notifications::default() }
    }

    pub async fn run(&self) -> Result<()> {
        let run = &self.play.run;
        let hosts = self.play.hosts.iter().filter(|host| run.hosts.state(host) == HostState::Ok).cloned();
        let at_once = match self.play.options.strategy {
            StrategyKind::Linear => return self.sections(hosts.collect()).await,
            StrategyKind::Free => None,
            StrategyKind::HostPinned => run.fleet.forks(),
        };
        let each: Vec<_> = hosts.map(|host| self.alone(host)).collect();
        stream::iter(each).buffer_unordered(at_once.unwrap_or(usize::MAX).max(1)).try_collect().await
    }

    async fn alone(&self, host: Host) -> Result<()> {
        self.play.run.hook.host_started(&host);
        let ended = self.sections(vec![host.clone()]).await;
        self.play.run.hook.host_ended(&host);
        ended
    }

    async fn sections(&self, mut hosts: Vec<Host>) -> Result<()> {
        let top = Position::default();
        let (ungathered, gathered) = hosts.into_iter().partition(|host| self.play.gathers_from(host));
        let first = self.play.play.sections.iter().find(|steps| !steps.is_empty());
        let following = first.map_or(&[][..], |steps| steps);
        hosts = self.task(&self.play.play.setup, following, ungathered, top).await?.alive;
        hosts = self.play.in_order(hosts, gathered);
        for steps in &self.play.play.sections {
            let sets = self.steps(steps, hosts, top).await?;
            let forced = if self.play.options.force_handlers { sets.failed } else { Vec::new() };
            hosts = self.flush_handlers(self.play.in_order(sets.alive, forced.clone()), top).await?.alive;
            let forced: HashSet<_> = forced.into_iter().collect();
            hosts.retain(|host| !forced.contains(host));
        }
        Ok(())
    }

    fn steps<'a>(&'a self, steps: &'a [Step], hosts: Vec<Host>, at: Position) -> LocalBoxFuture<'a, Result<HostSets>> {
        Box::pin(async move {
            let mut sets = HostSets::alive(hosts);
            for (index, step) in steps.iter().enumerate() {
                let hosts = std::mem::take(&mut sets.alive);
                if hosts.is_empty() {
                    break;
                }
                let next = match step {
                    Step::Task(task) => self.task(task, &steps[index + 1..], hosts, at).await?,
                    Step::Block(block) => self.block(block, hosts, at).await?,
                    Step::Role(role, steps) => self.role(role, steps, hosts, at).await?,
                };
                self.play.merge(&mut sets, next);
            }
            Ok(sets)
        })
    }

    async fn block(&self, block: &Block, hosts: Vec<Host>, at: Position) -> Result<HostSets> {
        let has_rescue = !block.rescue.is_empty();
        let mut sets =
            self.steps(&block.body, hosts, Position { is_rescuable: at.is_rescuable || has_rescue, ..at }).await?;
        if has_rescue {
            let failed = std::mem::take(&mut sets.failed);
            let rescued = self.steps(&block.rescue, failed, at).await?;
            self.play.merge(&mut sets, rescued);
        }
        if block.always.is_empty() {
            return Ok(sets);
        }
        let HostSets { alive, failed, left_role } = sets;
        let mut after = self.steps(&block.always, self.play.in_order(alive, failed.clone()), at).await?;
        let failed: HashSet<_> = failed.into_iter().collect();
        let (still_failed, alive) = after.alive.into_iter().partition(|host| failed.contains(host));
        after.alive = alive;
        self.play.merge(&mut after, HostSets { alive: Vec::new(), failed: still_failed, left_role });
        Ok(after)
    }

    /// A role counts as done on a host once one of its tasks has run there, not merely been skipped.
    async fn role(&self, role: &Role, steps: &[Step], hosts: Vec<Host>, at: Position) -> Result<HostSets> {
        let store = &self.play.run.hosts;
        let is_done = |host: &Host| !role.allow_duplicates && self.batch.has_finished_role(host, role);
        let (done, due): (Vec<_>, Vec<_>) = hosts.into_iter().partition(is_done);
        let before: Vec<_> = due.iter().map(|host| (host.clone(), store.tasks_run(host))).collect();
        let mut sets = self.steps(steps, due, at).await?;
        let failed: HashSet<_> = sets.failed.iter().collect();
        let ran = before.iter().filter(|(host, count)| store.tasks_run(host) > *count && !failed.contains(host));
        ran.for_each(|(host, _)| self.batch.finish_role(host, role));
        let resumed = self.play.in_order(done, std::mem::take(&mut sets.left_role));
        self.play.merge(&mut sets, HostSets::alive(resumed));
        Ok(sets)
    }

    async fn task(&self, task: &Arc<Task>, following: &[Step], mut hosts: Vec<Host>, at: Position) -> Result<HostSets> {
        hosts.retain(|host| self.batch.can_run(host));
        if hosts.is_empty() || !(at.in_handler || self.start.selects(self.play, task)) {
            return Ok(HostSets::alive(hosts));
        }
        let Some(dispatch) = Dispatch::begin(self.batch, self.start, task, following, &hosts, at)? else {
            return Ok(HostSets::alive(hosts));
        };
        if task.module().and_then(|module| module.as_action_plugin()) == Some(ActionPlugin::Meta) {
            let (mut sets, flushing) = meta::run(self.batch, &dispatch.task, hosts)?;
            self.play.merge(&mut sets, self.flush_handlers(flushing, at).await?);
            return Ok(sets);
        }
        let (results, mut sets) = dispatch.run(self.batch, &self.notifications).await?;
        let inside = Position { include_depth: at.include_depth + 1, ..at };
        for (steps, hosts) in include::load_all(self.batch, &dispatch.task, results, &mut sets)? {
            let hosts: HashSet<_> = hosts.into_iter().collect();
            let (due, waiting) = std::mem::take(&mut sets.alive).into_iter().partition(|host| hosts.contains(host));
            sets.alive = waiting;
            let after = self.steps(&steps, due, inside).await?;
            self.play.merge(&mut sets, after);
        }
        Ok(sets)
    }

    /// Handlers run in the order written. One that notifies a later one sets it off in the same pass.
    async fn flush_handlers(&self, hosts: Vec<Host>, at: Position) -> Result<HostSets> {
        let mut sets = HostSets::alive(hosts);
        if sets.alive.is_empty() || self.notifications.is_empty() {
            return Ok(sets);
        }
        let handlers = self.notifications.handlers(self.batch);
        for (index, handler) in handlers.iter().enumerate() {
            let (due, others) = self.notifications.take_due(&handlers, index, std::mem::take(&mut sets.alive));
            sets.alive = others;
            let after = Box::pin(self.task(&handler.task, &[], due, Position { in_handler: true, ..at })).await?;
            self.play.merge(&mut sets, after);
        }
        Ok(sets)
    }
}
