//! Gives hosts a local endpoint that forwards to the voters, in place of a vote.

use itertools::Itertools;

use super::draft::{Draft, Target};
use super::leave::{self, Leaver};
use super::{Action, Refusal, Seat, certificates, checks, join, prepare};
use crate::diagnose::{Holds, endpoint, forwards_to};
use crate::member::Url;
use crate::note::Note;
use crate::observation::Role;

pub fn is_wanted(target: Target) -> bool {
    target.place.host.role.map_or(target.node.has_note(&Note::Gateway), |role| role == Role::Gateway)
}

pub fn provide(draft: &mut Draft, gateways: &[Target], leaving: &[&str]) -> Result<(), Refusal> {
    let staying = draft.seats.iter().filter(|seat| !gateways.iter().any(|target| target.name() == seat.label()));
    let endpoints: Vec<Url> = staying.filter_map(|seat| client_url(draft, seat)).collect();
    let is_current = |target: &Target| {
        let service = &target.node.service;
        let works = service.is_gateway()
            && service.state.is_up()
            && service.runs_in_its_role()
            && target.node.paused().is_none();
        works && target.place.entry.is_none() && forwards_to(service, endpoints.iter())
    };
    let due = gateways
        .iter()
        .copied()
        .filter(|target| !is_current(target))
        .sorted_by_key(|target| target.place.serves)
        .collect_vec();
    if due.iter().any(|target| !target.node.service.is_gateway()) && endpoints.iter().any(Url::is_tls) {
        let warning = "a gateway passes TLS through, so its clients must dial a name that the voters' certificates carry, such as 127.0.0.1";
        draft.plan.warnings.push(warning.to_owned());
    }
    due.into_iter().try_for_each(|target| set_up(draft, target, &endpoints, leaving))
}

fn set_up(draft: &mut Draft, target: Target, endpoints: &[Url], leaving: &[&str]) -> Result<(), Refusal> {
    checks::manageable(target)?;
    draft.require_quorum()?;
    if target.place.holds != Holds::History {
        checks::dispensable(draft, target)?;
    }
    draft.stage(format!(
        "{} the gateway on {}",
        if target.node.service.is_gateway() { "Update" } else { "Set up" },
        target.name()
    ));
    prepare::names_on(draft, target, &draft.serving())?;
    let is_new = target.place.entry.is_none() && !target.node.service.is_gateway();
    if let Some(&model) = draft.serving().first().filter(|_| is_new && endpoints.iter().any(Url::is_tls)) {
        // The gateway itself needs none, but a read through it does.
        certificates::provide(draft, target, model)?;
    }
    if let Some(seat) = draft.seat(target.name()).cloned() {
        // Once it is removed etcd exits by itself, and what stops with it can no longer be seen.
        draft.remember(
            target,
            Leaver::of(draft, &seat, true).note().into_iter().chain([Note::Paused { units: target.dependents() }]),
        );
        leave::remove_seat(draft, &seat, leaving)?;
    }
    draft.stop(target);
    join::set_aside(draft, target);
    draft.edit(target, "forward to the voters", |service| service.become_gateway(endpoints))?;
    draft.start(target, false);
    draft.step(target.name(), Action::VerifyGateway);
    draft.finish_host(target);
    Ok(())
}

/// What the member advertises, or will once the plan has started it.
fn client_url(draft: &Draft, seat: &Seat) -> Option<Url> {
    let is_started_by_plan = draft.has_step(seat.label(), |action| matches!(action, Action::Start { .. }));
    let urls = match draft.target(seat.label()).filter(|_| is_started_by_plan) {
        Some(target) => Url::list(draft.service(target).get("advertise-client-urls")?).ok()?,
        None => draft.picture.members.iter().find(|member| Some(member.id) == seat.id)?.client_urls.clone(),
    };
    endpoint(&urls).cloned()
}
