//! Sets hosts up as gateways: local endpoints that forward to the voters, and have no vote.

use itertools::Itertools;

use super::builder::{EtcdHost, PlanBuilder};
use super::remove::{self, Removal};
use super::{Action, PlannedMember, Refusal, certificates, checks, join, prepare};
use crate::diagnose::{DataDirState, endpoint, forwards_to};
use crate::member::Url;
use crate::note::Note;
use crate::observation::Role;

pub fn is_wanted(target: EtcdHost) -> bool {
    target.host_status.host.role.map_or(target.facts.has_note(&Note::Gateway), |role| role == Role::Gateway)
}

pub fn provide(builder: &mut PlanBuilder, gateways: &[EtcdHost], leaving: &[&str]) -> Result<(), Refusal> {
    let staying = builder
        .planned_members
        .iter()
        .filter(|planned| !gateways.iter().any(|target| target.name() == planned.label()));
    let endpoints: Vec<Url> = staying.filter_map(|planned| client_url(builder, planned)).collect();
    let is_current = |target: &EtcdHost| {
        let service = &target.facts.service;
        let works = service.is_gateway()
            && service.state.is_up()
            && service.runs_in_its_role()
            && target.facts.paused().is_none();
        works && target.host_status.entry.is_none() && forwards_to(service, endpoints.iter())
    };
    let due = gateways
        .iter()
        .copied()
        .filter(|target| !is_current(target))
        .sorted_by_key(|target| target.host_status.serves)
        .collect_vec();
    if due.iter().any(|target| !target.facts.service.is_gateway()) && endpoints.iter().any(Url::is_tls) {
        let warning = "a gateway passes TLS through, so its clients must dial a name that the voters' certificates carry, such as 127.0.0.1";
        builder.plan.warnings.push(warning.to_owned());
    }
    due.into_iter().try_for_each(|target| set_up(builder, target, &endpoints, leaving))
}

fn set_up(builder: &mut PlanBuilder, target: EtcdHost, endpoints: &[Url], leaving: &[&str]) -> Result<(), Refusal> {
    checks::manageable(target)?;
    builder.require_quorum()?;
    if target.host_status.data_dir != DataDirState::Current {
        checks::has_no_unique_keys(builder, target)?;
    }
    builder.stage(format!(
        "{} the gateway on {}",
        if target.facts.service.is_gateway() { "Update" } else { "Set up" },
        target.name()
    ));
    prepare::names_on(builder, target, &builder.serving())?;
    let is_new = target.host_status.entry.is_none() && !target.facts.service.is_gateway();
    if let Some(&model) = builder.serving().first().filter(|_| is_new && endpoints.iter().any(Url::is_tls)) {
        // The gateway needs no certificate, but the read that verifies it does.
        certificates::provide(builder, target, model)?;
    }
    if let Some(planned) = builder.planned_member(target.name()).cloned() {
        // etcd exits once its member is removed, and the units that stop with it can then no longer be found. So they
        // are recorded first.
        builder.write_notes(
            target,
            Removal::of(builder, &planned, true)
                .note()
                .into_iter()
                .chain([Note::Paused { units: target.dependents() }]),
        );
        remove::remove_member(builder, &planned, leaving)?;
    }
    builder.stop(target);
    join::set_aside(builder, target);
    builder.edit(target, "forward to the voters", |service| service.become_gateway(endpoints))?;
    builder.start(target, false);
    builder.step(target.name(), Action::VerifyGateway);
    builder.finish_host(target);
    Ok(())
}

/// The client URL that the member advertises, or will once the plan has started it.
fn client_url(builder: &PlanBuilder, planned: &PlannedMember) -> Option<Url> {
    let is_started_by_plan = builder.has_step(planned.label(), |action| matches!(action, Action::Start { .. }));
    let urls = match builder.target(planned.label()).filter(|_| is_started_by_plan) {
        Some(target) => Url::list(builder.service(target).get("advertise-client-urls")?).ok()?,
        None => builder.status.members.iter().find(|member| Some(member.id) == planned.id)?.client_urls.clone(),
    };
    endpoint(&urls).cloned()
}
