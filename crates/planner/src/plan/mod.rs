//! An observation and an intent in; a plan or a refusal out. Pure.

mod aftermath;
mod certificates;
mod change;
mod checks;
mod draft;
mod force;
mod found;
mod gateway;
mod intent;
mod join;
mod leave;
mod membership;
mod mending;
mod prepare;
mod rebuild;
mod recover;
mod refusal;
mod restore;
mod restore_checks;
mod revive;
mod rolling;
mod settings;
mod snapshot;
mod step;
mod summary;
mod task;
mod upgrade;
mod wording;

pub use aftermath::discovery_entries;
pub use certificates::{Issue, KeySource};
pub use checks::LOG_SPACE;
pub use found::{cluster_id, founder_id};
pub use intent::{Intent, Terms};
pub use refusal::Refusal;
pub use restore::{Restore, SavedV2, Snapshot, Waivers};
pub use step::{Action, Expected, Plan, Rebuild, Seat, Stage, Step};
pub use task::{TaskChange, TaskKind, TaskStep, voters_with};
pub use upgrade::{Program, Release};

use crate::diagnose::{Hint, Picture};
use crate::observation::{Observation, Sight};
use crate::service::Service;
use draft::Draft;

pub fn plan(observation: &Observation, intent: &Intent, terms: &Terms) -> Result<Plan, Refusal> {
    let picture = Picture::new(observation, &intent.hint(terms));
    let draft = Draft::new(&picture, terms);
    let plan = match intent {
        Intent::Bootstrap => found::bootstrap(draft),
        Intent::Add { hosts, role } => membership::add(draft, hosts, *role),
        Intent::Remove { members } => membership::remove(draft, members),
        Intent::Replace { old, new } => membership::replace(draft, old, new),
        Intent::Apply { prune } => membership::apply(draft, *prune),
        Intent::Recover { lost } => recover::recover(draft, lost),
        Intent::FixStartScript { undo } => mending::fix_start_script(draft, *undo),
        Intent::SyncDiscovery { .. } => mending::sync_discovery(draft),
        Intent::Save { file } => snapshot::save(draft, file),
        Intent::Restore { snapshot, lost, waivers } => restore::restore(draft, snapshot, lost, *waivers),
        Intent::Restart => rolling::restart(draft),
        Intent::ByTask(change) => task::by_task(draft, change),
        Intent::Defragment { compact } => rolling::defragment(draft, *compact),
        Intent::Upgrade(release) => upgrade::upgrade(draft, release),
    }?;
    checks::spares_the_unasked(&picture, &plan, intent)?;
    Ok(plan)
}

/// The host's service as a join would configure it.
pub fn render(observation: &Observation, host: &str, terms: &Terms) -> Result<Service, Refusal> {
    let picture = Picture::new(observation, &Hint { from: terms.from.clone(), newcomers: vec![host.to_owned()] });
    mending::render(Draft::new(&picture, terms), host)
}

/// Whether there is anything to report on: some host let us in, and `from` names one with data.
pub fn check_view(picture: &Picture, from: Option<&str>) -> Result<(), Refusal> {
    let is_shut_out = picture.seen().next().is_none();
    let rejecting =
        picture.places.iter().filter(|place| is_shut_out && matches!(place.host.sight, Sight::Unreadable(_)));
    rejecting.map(checks::seen).try_for_each(|seen| seen.map(drop))?;
    from.map_or(Ok(()), |host| checks::source(picture, host))
}
