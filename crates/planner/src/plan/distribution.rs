//! Refuses the commands that k3s and RKE2 have their own way to do, and names that way.

use super::{Intent, Refusal};
use crate::diagnose::ClusterStatus;
use crate::service::Distribution;

pub fn check(status: &ClusterStatus, intent: &Intent) -> Result<(), Refusal> {
    let mut servers = status.inspected().filter_map(|(host, facts)| Some((host, facts.service.distribution()?)));
    let Some((host, distribution)) = servers.next() else { return Ok(()) };
    let how: fn(&Distribution) -> String = match intent {
        Intent::Save { .. } | Intent::Defragment { .. } | Intent::ByTask(_) => return Ok(()),
        Intent::MoveLeader { .. } | Intent::Clean(_) | Intent::Schedule(None) => return Ok(()),
        Intent::Bootstrap { .. }
        | Intent::Add { .. }
        | Intent::Apply { .. }
        | Intent::Scale { .. }
        | Intent::SyncDiscovery { .. } => Distribution::how_to_add,
        Intent::Remove { .. } => Distribution::how_to_remove,
        Intent::Replace { .. } => |it| format!("{}; then {}", it.how_to_remove(), it.how_to_add()),
        Intent::Recover { .. } => Distribution::how_to_recover,
        Intent::Restore { .. } => Distribution::how_to_restore,
        Intent::Restart { .. } => Distribution::how_to_restart,
        Intent::Reboot { .. } => {
            |_| "drain and reboot one server at a time, as with a playbook's reboot task".to_owned()
        }
        Intent::Configure { .. } => Distribution::how_to_configure,
        Intent::Renew { .. } | Intent::RotateCa { .. } | Intent::EnableTls { .. } => Distribution::how_to_renew,
        Intent::Schedule(Some(_)) => Distribution::how_to_schedule,
        Intent::Upgrade(..) => Distribution::how_to_upgrade,
        Intent::FixStartScript { .. } => |it| format!("nothing is needed: {} decides how etcd starts", it.name()),
    };
    Err(Refusal::unchangeable(host.name(), distribution.refusal().hint(how(distribution))))
}
