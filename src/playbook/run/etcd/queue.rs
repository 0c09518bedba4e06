//! Puts the members among one task's hosts in order.

use tokio::sync::watch;

use crate::etcd::diagnose::stake::Rank;

/// Counts a task's unfinished jobs by rank. One that has not asked for a slot may yet do so, and counts as first.
pub struct Queue(watch::Sender<[usize; 3]>);

/// A job's slot, which it gives up when this is dropped.
pub struct QueueSlot<'a> {
    queue: &'a Queue,
    rank: usize,
}

impl Queue {
    pub fn new() -> Self {
        Self(watch::Sender::new([0; 3]))
    }

    pub fn expect(&self, jobs: usize) {
        self.0.send_modify(|counts| counts[0] += jobs);
    }

    pub fn job_ended(&self) {
        self.0.send_modify(|counts| counts[0] -= 1);
    }

    /// Returns when no job of a lower rank is left.
    pub async fn wait_as(&self, rank: Rank) -> QueueSlot<'_> {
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
