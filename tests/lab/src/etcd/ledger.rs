//! A client that keeps writing, and remembers what was acknowledged.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Client;
use crate::wait_until;

const PAUSE: Duration = Duration::from_millis(40);
const TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Default)]
pub struct Writes {
    /// Every key whose write was acknowledged, in order.
    pub keys: Vec<String>,
    /// The longest time without an acknowledgement.
    pub longest_gap: Duration,
    /// The most voters that any member listed after a write.
    pub most_voters: usize,
}

pub struct Ledger {
    writes: Arc<Mutex<Writes>>,
    closing: Arc<AtomicBool>,
    writer: Option<JoinHandle<()>>,
}

impl Ledger {
    pub(super) fn open(clients: Vec<Client>) -> Ledger {
        let (writes, closing) = (Arc::<Mutex<Writes>>::default(), Arc::<AtomicBool>::default());
        let writer = thread::spawn({
            let (writes, closing) = (Arc::clone(&writes), Arc::clone(&closing));
            move || write_until_closed(clients, &writes, &closing)
        });
        Ledger { writes, closing, writer: Some(writer) }
    }

    pub fn wait_for_more(&self, count: usize) {
        let written = || self.writes.lock().unwrap().keys.len();
        let goal = written() + count;
        wait_until("the cluster takes writes", || written() >= goal);
    }

    pub fn close(mut self) -> Writes {
        self.closing.store(true, Ordering::Relaxed);
        self.writer.take().expect("closed once").join().expect("writing does not panic");
        self.writes.lock().unwrap().clone()
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.closing.store(true, Ordering::Relaxed);
    }
}

fn write_until_closed(clients: Vec<Client>, writes: &Mutex<Writes>, closing: &AtomicBool) {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let mut acknowledged = Instant::now();
    for client in clients.into_iter().map(|client| client.with_timeout(TIMEOUT)).cycle() {
        let key = format!("ledger/{:08}", SERIAL.fetch_add(1, Ordering::Relaxed));
        let written = client.put(&key, "x").is_ok();
        let gap = acknowledged.elapsed();
        let mut voters = 0;
        if written {
            acknowledged = Instant::now();
            voters = client.members().map_or(0, |members| members.iter().filter(|member| !member.learner).count());
        }
        let mut writes = writes.lock().unwrap();
        writes.keys.extend(written.then_some(key));
        writes.longest_gap = writes.longest_gap.max(gap);
        writes.most_voters = writes.most_voters.max(voters);
        drop(writes);
        if closing.load(Ordering::Relaxed) {
            return;
        }
        thread::sleep(PAUSE);
    }
}
