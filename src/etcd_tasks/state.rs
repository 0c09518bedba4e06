//! What is kept for a whole run, and what the hosts of one task share.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use quorate_etcd::change::Reporter;
use quorate_planner::observation::Observation;
use tokio::sync::Mutex;

use super::absences::Absences;
use super::queue::Queue;

pub struct EtcdRunState {
    pub reporter: Arc<dyn Reporter>,
    /// Whether a task that would start etcd outside the cluster joins the host instead.
    pub joins: bool,
    /// Held throughout each change, so that a run makes one at a time.
    pub changes: Mutex<Changes>,
    pub absences: Absences,
}

#[derive(Default)]
pub struct Changes {
    pub has_backup: bool,
}

pub struct EtcdTaskState {
    pub run: Arc<EtcdRunState>,
    pub queue: Queue,
    /// By unit. Each is taken before the task has started that unit anywhere.
    pub surveys: Mutex<HashMap<String, Arc<Observation>>>,
    pub has_announced: AtomicBool,
}
