//! Real hosts, with sshd, systemd and etcd, for quorate's tests.
//!
//! ```no_run
//! use lab::{Cluster, Layout};
//!
//! let lab = lab::require!("3.4");
//! let hosts = lab.boot_etcd("3.4", &["node1", "node2", "node3"]);
//! let cluster = Cluster::new(Layout::Debian);
//! let id = cluster.found(&hosts);
//! lab.write_inventory(&[("etcd", &hosts)]);
//! lab.quorate(&["status"]).assert_code(0);
//! cluster.assert_whole(&hosts, Some(id), &[]);
//! ```
//!
//! What goes wrong in the lab itself is a panic, since its callers are tests. Dropping the [`Lab`] removes it.

pub mod assets;
pub mod bench;
pub mod chaos;
mod delay;
mod etcd;
mod host;
mod kubernetes;
mod loopback;
mod machine;
mod operator;
mod process;
mod progress;
mod scene;
mod site;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use etcd::{Authority, Client, Cluster, Identity, Layout, Ledger, Member, Writes, containers, statefulset};
pub use host::{Host, Image, names};
pub use kubernetes::Kubernetes;
pub use operator::Lab;
pub use process::{Finished, Running};
pub use progress::step_of;
pub use scene::{Login, Scene};
pub use site::Kind;

/// Raises a lab in namespaces that has the given etcd releases, or notes that the test is left out and returns from it.
///
/// See [`assets::leave_out`] for when it panics instead.
#[macro_export]
macro_rules! require {
    ($($release:expr),*) => {
        match $crate::Lab::in_namespaces(&[$($release),*]) {
            Some(lab) => lab,
            None => return,
        }
    };
}

/// Long enough for a loaded machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `holds` is true. `what` completes the sentence "gave up waiting until".
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || if holds() { Ok(()) } else { Err("it never held") });
}

/// Repeats `attempt` until it succeeds.
#[track_caller]
pub fn wait_for<T, E: std::fmt::Display>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) if began.elapsed() > PATIENCE => panic!("gave up waiting until {what}: {error}"),
            Err(_) => sleep((began.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(500))),
        }
    }
}

/// Runs `work` on every item at once.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
