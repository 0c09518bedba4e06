//! Records each executed step on the hosts, in syslog and in a file that outlives a volatile journal, and reads it
//! back.

use futures::future::join_all;
use itertools::Itertools;
use jiff::Timestamp;
use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_planner::plan::Step;
use serde::{Deserialize, Serialize};

use crate::hosts::{ClusterHosts, HostConnection};

const FORMAT: u32 = 1;

/// Who makes a change, and in which run.
pub struct Author {
    pub operator: String,
    pub began: Timestamp,
}

/// One executed step, as a line of a host's history file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub time: Timestamp,
    pub operator: String,
    /// When the run began, which tells runs apart.
    pub run: Timestamp,
    pub plan: String,
    pub host: String,
    pub step: String,
    pub detail: String,
    pub outcome: Option<String>,
    pub failed: bool,
}

impl Author {
    pub fn here() -> Self {
        let named = ["SUDO_USER", "USER", "LOGNAME"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()));
        let id = rustix::process::getuid();
        let user =
            named.unwrap_or_else(|| if id.is_root() { "root".to_owned() } else { format!("uid {}", id.as_raw()) });
        let operator = format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy());
        Self { operator: operator.replace(char::is_control, " "), began: Timestamp::now() }
    }
}

impl Record {
    pub fn new(author: &Author, plan: &str, step: &Step) -> Self {
        Self {
            format: FORMAT,
            time: Timestamp::now(),
            operator: author.operator.clone(),
            run: author.began,
            plan: plan.to_owned(),
            host: step.host.clone(),
            step: step.action.name().to_owned(),
            detail: step.action.detail(),
            outcome: None,
            failed: false,
        }
    }

    pub fn script(&self, state_dir: &str) -> String {
        let Self { operator, plan, host, step, detail, .. } = self;
        let end =
            self.outcome.as_ref().map(|outcome| format!(": {}{outcome}", if self.failed { "failed: " } else { "" }));
        let message = format!("{operator}: {plan}: {host}: {step} {detail}{}", end.unwrap_or_default());
        let values = [("state", state_dir), ("message", &message), ("line", &serde_json::json!(self).to_string())];
        Script::new().set_all(&values).code(r#"logger -t quorate -- "$message"; umask 077; [ -d "$state" ] || mkdir -p -- "$state"; printf '%s\n' "$line" >>"$state/history""#).finish()
    }
}

/// The records from all hosts that could be read.
pub struct History {
    pub records: Vec<Record>,
    /// What could not be read, and where.
    pub gaps: Vec<Error>,
}

pub async fn read(remotes: &ClusterHosts) -> History {
    let mut history = History { records: Vec::new(), gaps: Vec::new() };
    for (remote, text) in remotes.all.iter().zip(join_all(remotes.all.iter().map(|remote| fetch(remote))).await) {
        match text {
            Ok(text) => history.take(&text, &format!("{}:{}/history", remote.name, remote.variables.state_dir)),
            Err(error) => history.gaps.push(error.within(&remote.name)),
        }
    }
    history.deduplicate();
    history
}

async fn fetch(remote: &HostConnection) -> Result<String> {
    remote
        .run(
            &Script::new()
                .set("file", format!("{}/history", remote.variables.state_dir))
                .code(r#"[ ! -e "$file" ] || cat -- "$file""#)
                .finish(),
        )
        .await
}

impl History {
    fn take(&mut self, text: &str, place: &str) {
        let parsed = text.lines().zip(1..).map(|(line, number)| {
            serde_json::from_str::<Record>(line).map_err(|cause| Error::input(format!("{place}:{number}: {cause}")))
        });
        let (records, gaps): (Vec<_>, Vec<_>) = parsed.partition_result();
        self.records.extend(records);
        self.gaps.extend(gaps);
    }

    /// Keeps one record for each step. A step is written as it begins and again with its outcome, and may be on several
    /// hosts.
    fn deduplicate(&mut self) {
        let step = |record: &Record| (record.run, record.time, record.host.clone(), record.step.clone());
        self.records.sort_by_cached_key(|record| (step(record), record.outcome.is_none()));
        self.records.dedup_by_key(|record| step(record));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEGUN: &str = r#"{"format":1,"time":"2026-01-01T00:00:01Z","operator":"ops@desk","run":"2026-01-01T00:00:00Z","plan":"add a","host":"a","step":"member add","detail":"http://a:2380 as a learner","outcome":null,"failed":false}"#;

    #[test]
    fn format_1_stays_readable_and_a_torn_line_costs_only_itself() {
        let mut history = History { records: Vec::new(), gaps: Vec::new() };
        history.take(&[BEGUN, &BEGUN[..40], &BEGUN.replace("null", "\"member 1f\"")].join("\n"), "a:history");
        history.take(BEGUN, "b:history");
        history.deduplicate();
        assert_eq!(history.records.iter().map(|record| record.outcome.as_deref()).collect_vec(), [Some("member 1f")]);
        assert!(history.gaps[0].message.starts_with("a:history:2:"));
    }
}
