//! Runs the planner and the pipeline against a model of hosts and of etcd's membership rules, from random broken
//! states, under faults.
//!
//! These invariants are checked. No step loses a quorum or the last copy of an acknowledged write, and none harms a
//! member without approval. No member starts beside one that it has no trust with. A run ends with no fewer serving voters and no fewer keys than it began with. Running again
//! finishes the job, or refuses with a reason.
//!
//! Other crates' tests take observations from here: see [`World::after`].

#![allow(clippy::unwrap_used, reason = "this is test code")]

mod installation;
mod mishap;
pub mod operator;
mod steps;
mod store;
#[cfg(test)]
mod tests;
mod tls;
mod view;
pub mod world;

use itertools::Itertools;
use quorate_planner::observation::Observation;
use quorate_planner::version::Version;

pub use installation::Installation;
pub use mishap::Mishap;
use store::Operation;
pub use tls::Tls;
pub use world::World;

impl World {
    /// A cluster of `founders` initial members that has taken a write, beside `spares` empty hosts, after each of
    /// `mishaps` in turn.
    pub fn after(version: Version, founders: usize, spares: usize, mishaps: &[Mishap]) -> Self {
        let mut world = Self::new(version, (founders + spares) as u8);
        let members = (0..founders).collect_vec();
        if founders > 0 {
            world.found(&members, &members);
            world.propose(0, Operation::Put).unwrap();
        }
        mishaps.iter().for_each(|mishap| mishap.strike(&mut world, founders));
        world
    }

    pub fn observe(&self) -> Observation {
        view::observe(self)
    }
}
