//! Puts the members among one task's hosts in order.

use quorate_planner::diagnose::restart_safety::RestartOrder;
use tokio::sync::watch;

/// Counts by rank the hosts that have not finished the task. A host that has not asked for a slot may yet do so, and
/// counts as first until then.
pub struct Queue(watch::Sender<[usize; 3]>);

/// A host's slot, which it gives up when this is dropped.
pub struct QueueSlot<'a> {
    queue: &'a Queue,
    rank: usize,
}

impl Queue {
    pub fn new(hosts: usize) -> Self {
        Self(watch::Sender::new([hosts, 0, 0]))
    }

    pub fn host_finished(&self) {
        self.0.send_modify(|counts| counts[0] -= 1);
    }

    /// Returns when no host of a lower rank is left.
    pub async fn wait_as(&self, rank: RestartOrder) -> QueueSlot<'_> {
        let slot = QueueSlot { queue: self, rank: rank as usize };
        self.shift(0, slot.rank);
        let _ = self.0.subscribe().wait_for(|counts| counts[..slot.rank].iter().all(|&count| count == 0)).await;
        slot
    }

    fn shift(&self, from: usize, to: usize) {
        self.0.send_modify(|counts| {
            counts[from] -= 1;
            counts[to] += 1;
        });
    }
}

impl Drop for QueueSlot<'_> {
    fn drop(&mut self) {
        self.queue.shift(self.rank, 0);
    }
}
