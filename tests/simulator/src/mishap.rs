//! Breaks a simulated cluster before the operator's command runs.

use itertools::Itertools;
use quorate_planner::plan::Intent;

use super::operator::Operator;
use super::store::Operation;
use super::world::{World, peer_url};

/// An event that happens to the cluster. Hosts are given by number, modulo the number of hosts.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    /// Clients write to every quorum that there is.
    Writes,
    Dies(usize),
    Stops(usize),
    LosesDisk(usize),
    IsCorrupted(usize),
    GetsNewAddress(usize),
    /// The host dies, and the last spare gets its volume.
    VolumeMoves(usize),
    IsEvicted(usize),
    /// An entry is added for this host, or for one that does not exist, and never started.
    IsAddedByHand(usize),
    GhostIsAdded,
    StaysLearner(usize),
    /// The host bootstraps a cluster of its own, alone or with a list that names every host.
    Strays(usize, bool),
    /// All hosts lose power while the last write is on just a majority, whose commit indexes lag.
    PowerCut,
    /// A majority of the initial members lose their disks, and bootstrap the cluster again.
    Refounding,
    /// All but this host are declared lost, and come back after the rebuild.
    LostHostsReturn(usize),
}

impl Mishap {
    pub fn strike(self, world: &mut World, founders: usize) {
        let count = world.machines.len();
        let leader = world.quorums.first().map(|quorum| quorum.leader);
        let is_spare =
            |world: &World, host: usize| world.machines[host].store.is_none() && !world.machines[host].is_dead;
        match self {
            Self::Writes => {
                world.quorums.clone().iter().for_each(|quorum| drop(world.propose(quorum.leader, Operation::Put)))
            }
            Self::Dies(host) => halt(world, host % count).is_dead = true,
            Self::Stops(host) => _ = halt(world, host % count),
            Self::LosesDisk(host) => halt(world, host % count).store = None,
            Self::IsCorrupted(host) => {
                halt(world, host % count).store.iter_mut().for_each(|store| store.is_damaged = true)
            }
            Self::GetsNewAddress(host) => {
                world.machines[host % count].address = world.machines[host % count].provisioned_at + 100
            }
            Self::VolumeMoves(host) if is_spare(world, count - 1) && host % count != count - 1 => {
                halt(world, host % count).is_dead = true;
                world.machines[count - 1].store = world.machines[host % count].store.clone();
            }
            Self::IsEvicted(host) => evict(world, host % count),
            Self::IsAddedByHand(host) if is_spare(world, host % count) => {
                add_by_hand(world, world.machines[host % count].address, false)
            }
            Self::GhostIsAdded => add_by_hand(world, 99, false),
            Self::StaysLearner(host) if is_spare(world, host % count) && world.version.has_learners() => {
                start_learner(world, host % count)
            }
            Self::Strays(host, alone) if is_spare(world, host % count) && (count > 1) => {
                world.found(&[host % count], &if alone { vec![host % count] } else { (0..count).collect() });
            }
            Self::PowerCut => cut_power(world),
            Self::Refounding if founders > 2 && leader.is_some() => {
                let emptied = (0..=founders / 2).filter(|&host| !world.machines[host].is_dead).collect_vec();
                world.found(&emptied, &(0..founders).collect_vec());
            }
            Self::LostHostsReturn(host) => lose_and_return(world, host % founders),
            Self::VolumeMoves(_)
            | Self::IsAddedByHand(_)
            | Self::StaysLearner(_)
            | Self::Strays(..)
            | Self::Refounding => {}
        }
        world.settle();
    }
}

fn halt(world: &mut World, host: usize) -> &mut super::world::Machine {
    world.machines[host].is_running = false;
    &mut world.machines[host]
}

fn evict(world: &mut World, host: usize) {
    let (Some(quorum), Some(store)) = (world.quorums.first().cloned(), &world.machines[host].store) else { return };
    let id = store.identity.member;
    if quorum.members.iter().any(|member| member.id == id) && quorum.leader != host {
        world.propose(quorum.leader, Operation::Remove(id)).unwrap();
    }
}

/// Adds a member with etcd's own checks off, as in 3.0.
fn add_by_hand(world: &mut World, address: u8, is_learner: bool) {
    let Some(quorum) = world.quorums.first().cloned() else { return };
    if quorum.members.iter().all(|member| member.peer_urls != [peer_url(address)] && !(is_learner && member.is_learner))
    {
        let member = world.new_member(peer_url(address), is_learner);
        world.propose(quorum.leader, Operation::Add(member)).unwrap();
    }
}

fn start_learner(world: &mut World, host: usize) {
    add_by_hand(world, world.machines[host].address, true);
    let Some(members) = world.quorums.first().map(|quorum| quorum.members.clone()) else { return };
    if members
        .iter()
        .any(|member| member.is_learner && !member.has_started() && member.peer_urls == [world.machines[host].url()])
    {
        world.machines[host].initial_cluster =
            members.iter().map(|member| format!("{}={}", member.name, member.peer_urls[0])).join(",");
        world.machines[host].is_running = world.enter(host).is_some();
    }
}

fn cut_power(world: &mut World) {
    if let Some(leader) = world.quorums.first().map(|quorum| quorum.leader) {
        world.propose(leader, Operation::Put).unwrap();
        let quorum = world.quorums[0].clone();
        let voters = quorum.members.iter().filter(|member| !member.is_learner).count();
        let mut can_lack = quorum.hosts.len().saturating_sub(voters / 2 + 1 + quorum.members.len() - voters);
        for &host in quorum.hosts.iter().filter(|&&host| host != quorum.leader) {
            let store = world.machines[host].store.as_mut().unwrap();
            store.commit -= 1;
            if can_lack > 0 {
                store.entries.pop();
                can_lack -= 1;
            }
        }
    }
    world.machines.iter_mut().for_each(|machine| machine.is_running = false);
}

fn lose_and_return(world: &mut World, survivor: usize) {
    let lost = (0..world.machines.len())
        .filter(|&host| host != survivor && world.machines[host].sound_store().is_some())
        .collect_vec();
    lost.iter().for_each(|&host| halt(world, host).is_dead = true);
    world.settle();
    let names = world.machines.iter().filter(|machine| machine.is_dead).map(|machine| machine.name.clone()).collect();
    Operator::default().run(world, &Intent::Recover { lost: names }).unwrap();
    for host in lost {
        (world.machines[host].is_dead, world.machines[host].is_running) = (false, true);
    }
}
