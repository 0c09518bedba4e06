//! Works out the settings that `render` prints: those that a join would write.

use super::builder::PlanBuilder;
use super::{Action, Refusal, checks, join};
use crate::service::Service;

/// The host's service with the settings that it needs to be a member beside the present ones.
pub fn render(mut builder: PlanBuilder, host: &str) -> Result<Service, Refusal> {
    let target = checks::inspected(checks::host_status(builder.status, host)?)?;
    checks::cluster(&builder)?;
    let urls = target.host_status.urls.clone();
    match builder.planned_members.iter_mut().find(|planned| planned.label() == host) {
        Some(planned) => planned.urls = urls,
        None => builder.step(host, Action::Add { urls, as_learner: false }),
    }
    builder.change(target, Service::fix_start_script)?;
    join::render(&mut builder, target)?;
    Ok(builder.service(target).clone())
}
