//! Decides what a task that touches etcd needs: a refusal, a join, its turn among the members, or nothing.

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::fnmatch::fnmatch;
use quorate_base::words::list;
use quorate_etcd::change::{Request, run_change};
use quorate_modules::ModuleResult;
use quorate_planner::diagnose::restart_safety::{self, NonMember, NonMemberKind, RestartOrder};
use quorate_planner::plan::{Intent, PlanOptions, TaskKind, voters_with};
use quorate_planner::service::Dependency;
use quorate_playbook::hook::{ModuleFuture, TaskContext};
use quorate_playbook::{TaskConnection, TaskError};

use super::absences::MemberKey;
use super::effect::{self, Effect};
use super::probe::HostProbe;
use super::state::EtcdTaskState;
use super::survey::{Survey, hosts_of_unit, survey};
use super::variables::{GUARDS, ROLLS, is_on, text_variable};

/// The units that may take etcd with them when they stop.
const CARRIERS: [&str; 3] = ["docker", "k3s", "rke2-server"];

/// One call of a module that starts, stops or restarts etcd, or takes down a host that may run it.
pub struct EtcdServiceCall<'a> {
    pub shared: &'a EtcdTaskState,
    pub task: &'a TaskContext<'a>,
    pub connection: &'a TaskConnection<'a>,
    pub member: MemberKey,
    pub kind: TaskKind,
    /// Whether the effect may come only after the task has ended.
    pub is_deferred: bool,
    /// False for a unit that only has a name like etcd's, as `etcd-events` and `etcd-exporter` both have.
    is_certain: bool,
    /// What the task acts on, if that is neither etcd's unit nor the host. It matters only if etcd depends on it.
    through: Option<Dependency>,
}

impl<'a> EtcdServiceCall<'a> {
    /// The ways in which the task may touch etcd, the most disruptive first.
    pub fn all(shared: &'a EtcdTaskState, task: &'a TaskContext<'a>) -> Vec<Self> {
        let effects = effect::effects(task.module.name, task.parameters);
        let Some(connection) = task.connection.filter(|_| !effects.is_empty()) else { return Vec::new() };
        let named = text_variable(task, "etcd_unit").unwrap_or_default();
        let usual = named.as_deref().map_or("etcd", |name| name.trim_end_matches(".service"));
        let on_etcd = effects.into_iter().filter_map(|Effect { kind, subject, is_deferred }| {
            let (unit, is_certain, through) = match subject {
                None => (usual.to_owned(), true, None),
                Some(Dependency::Unit(unit)) if !CARRIERS.contains(&unit.as_str()) => match unit {
                    unit if unit == "etcd" => (unit, true, None),
                    pattern if pattern == usual || fnmatch(&pattern, usual) => (usual.to_owned(), true, None),
                    unit if unit.starts_with("etcd") && !unit.contains('.') => (unit, false, None),
                    _ => return None,
                },
                through => (usual.to_owned(), false, through),
            };
            let member = MemberKey { unit, host: task.target.to_owned() };
            Some(Self {
                shared,
                task,
                connection,
                member,
                kind,
                is_deferred: is_deferred || task.is_detached,
                is_certain,
                through,
            })
        });
        let gravity = |call: &Self| (call.kind != TaskKind::Start, call.is_certain, call.through.is_none(), call.kind);
        on_etcd.sorted_by_key(gravity).rev().collect()
    }

    pub async fn run(&self, module: ModuleFuture<'_>) -> Result<ModuleResult, TaskError> {
        let rolls = !self.task.is_check && is_on(self.task, ROLLS)?;
        match self.kind {
            TaskKind::Start | TaskKind::Restart => self.start_or_restart(rolls, module).await,
            TaskKind::Stop | TaskKind::Reboot | TaskKind::PowerOff if rolls => self.take_down(module).await,
            TaskKind::Stop | TaskKind::Reboot | TaskKind::PowerOff => module.await,
        }
    }

    pub async fn reaches_etcd(&self) -> Result<bool, TaskError> {
        let (Some(dependency), MemberKey { unit, host }) = (&self.through, &self.member) else { return Ok(true) };
        // Writing a manifest starts etcd where there was none.
        let may_matter = matches!(dependency, Dependency::Manifest(_))
            || self.shared.run.absences.contains(&self.member)
            || (self.kind != TaskKind::Start && HostProbe::take(self.connection, unit).await?.runs_etcd);
        if !may_matter {
            return Ok(false);
        }
        let survey = survey(self.shared, self.task, unit).await?;
        let Some(seen) = survey.hosts.iter().find(|seen| seen.name == *host) else { return Ok(false) };
        let is_named_otherwise = matches!(dependency, Dependency::Container(name) if !name.contains("etcd") && !Dependency::may_be_any(name));
        match seen.access_error().filter(|_| self.kind != TaskKind::Start && !is_named_otherwise) {
            Some(error) if !self.task.is_check && is_on(self.task, ROLLS)? => {
                Err(self.not_done(error.clone().within("cannot tell whether the cluster can spare it")).into())
            }
            _ => Ok(seen.facts().is_some_and(|facts| facts.service.depends_on(dependency))),
        }
    }

    async fn take_down(&self, module: ModuleFuture<'_>) -> Result<ModuleResult, TaskError> {
        let MemberKey { unit, host } = &self.member;
        // A reboot may start a member that the play has stopped, and the next must then wait for it.
        let may_return = self.kind == TaskKind::Reboot && self.shared.run.absences.contains(&self.member);
        if !may_return && !HostProbe::take(self.connection, unit).await?.runs_etcd {
            return module.await;
        }
        let survey = survey(self.shared, self.task, unit).await?;
        let rank = self.restart_order(&survey)?;
        match voters_with(&survey, host) {
            // A sole voter has no quorum to keep. Packages start such clusters, and playbooks then stop them.
            None | Some(1) => module.await,
            Some(_) => self.roll(&survey, rank.unwrap_or(RestartOrder::Follower), module).await,
        }
    }

    async fn start_or_restart(&self, rolls: bool, module: ModuleFuture<'_>) -> Result<ModuleResult, TaskError> {
        let (MemberKey { unit, host }, run) = (&self.member, &self.shared.run);
        let (is_active, was_absent) =
            (HostProbe::take(self.connection, unit).await?.is_active, run.absences.contains(&self.member));
        let starts_etcd_itself = matches!(self.through, None | Some(Dependency::Manifest(_)));
        let guards = starts_etcd_itself && (run.joins || (!is_active && is_on(self.task, GUARDS)?));
        let rolls = rolls && (self.kind == TaskKind::Restart || was_absent || !is_active);
        if !rolls && !guards {
            return module.await;
        }
        let survey = survey(self.shared, self.task, unit).await?;
        let joined = match restart_safety::non_member(&survey, host).filter(|_| guards) {
            Some(_) if run.joins => self.join().await?,
            Some(non_member) if non_member.kind != NonMemberKind::OtherCluster => {
                return Err(not_started(host, &non_member).into());
            }
            _ => false,
        };
        let outcome = match self.kind {
            _ if !rolls => module.await,
            TaskKind::Restart => match if joined { Some(RestartOrder::Follower) } else { self.restart_order(&survey)? }
            {
                Some(rank) => self.roll(&survey, rank, module).await,
                None => self.start_unwatched(module).await,
            },
            _ if joined || self.is_deferred => self.start_unwatched(module).await,
            _ if matches!(restart_safety::restart_order(&survey, host), Ok(Some(RestartOrder::Down))) => {
                self.start_and_await(module).await
            }
            _ if was_absent && voters_with(&survey, host).is_some() => self.start_and_await(module).await,
            _ => self.start_unwatched(module).await,
        }?;
        Ok(ModuleResult { changed: outcome.changed || joined, ..outcome })
    }

    /// For a host that is no voter, or whose cluster has no quorum: there, no member would be ready alone.
    async fn start_unwatched(&self, module: ModuleFuture<'_>) -> Result<ModuleResult, TaskError> {
        let outcome = module.await;
        if !self.is_deferred {
            self.shared.run.absences.forget(&self.member);
        }
        outcome
    }

    /// Fails if the host may be a voter of a working cluster, and that cannot be told.
    fn restart_order(&self, survey: &Survey) -> Result<Option<RestartOrder>> {
        let host = &self.member.host;
        let is_etcd = self.is_certain || survey.inspected().any(|(seen, _)| seen.name == *host);
        match restart_safety::restart_order(survey, host) {
            Err(error) if is_etcd => Err(self.not_done(error.within("cannot tell whether the cluster can spare it"))),
            rank => Ok(rank.unwrap_or_default()),
        }
    }

    /// Whether the host has joined, or under `--check` would.
    async fn join(&self) -> Result<bool> {
        let intent = Intent::Add { hosts: vec![self.member.host.clone()], role: None };
        let request = Request { dry_run: self.task.is_check, ..Request::unattended(intent, PlanOptions::default()) };
        let _one_at_a_time = self.shared.run.changes.lock().await;
        let remotes = hosts_of_unit(self.task, &self.member.unit).await?;
        let result = run_change(&remotes, &request, &*self.shared.run.reporter).await;
        result.error.map_or(Ok(result.plans.iter().any(|plan| !plan.is_empty())), Err)
    }

    /// The error of a task that was not run.
    pub fn not_done(&self, cause: Error) -> Error {
        let what = match self.kind {
            TaskKind::Start => "etcd was not started",
            TaskKind::Restart => "etcd was not restarted",
            TaskKind::Stop => "etcd was not stopped",
            TaskKind::Reboot => "this etcd member was not rebooted",
            TaskKind::PowerOff => "this etcd member was not powered off",
        };
        let fix = cause.hint.as_ref().map(|fix| format!("{fix}; or ")).unwrap_or_default();
        cause.within(what).hint(format!("{fix}set `{ROLLS}: false` to go ahead regardless"))
    }
}

fn not_started(host: &str, NonMember { cluster, members, kind }: &NonMember) -> Error {
    let danger = match kind {
        NonMemberKind::LostData => "lists it as a member that had data. An empty start could erase acknowledged writes",
        _ => "does not list it. It would bootstrap a cluster of its own",
    };
    let members = list(members);
    Error::refused(format!(
        "etcd was not started: {host} has no data, and cluster {cluster} on {members} {danger}. \
         Run `quorate add {host}`, or run this playbook with --join"
    ))
    .hint(format!("if it is to be another cluster, set `etcd_cluster_hosts` to its hosts, or `{GUARDS}: false`"))
}
