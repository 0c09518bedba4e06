//! Sends a script together with the probes that are expected to follow it, and keeps their outputs while they hold.
//!
//! A probe is a script that only reads. An output stands in only for the very same script in the very same shell, and
//! only if nothing that may write has run anywhere since it was sent. A wrong expectation therefore costs only time.

use std::collections::VecDeque;
use std::time::Duration;

use quorate_base::effects::{Checkpoint, Effect};
use quorate_base::error::Result;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::{Output, Shell};

const MOST_EARLY_PROBES: usize = 32;

/// Bounds how long a change that somebody else makes can go unseen.
const LONGEST_KEPT: Duration = Duration::from_secs(5);

/// A probe that finds `quorate_early` set exits with this rather than do long work that may be wasted.
const POSTPONED: i32 = 75;

/// The probes of one host.
pub struct Probes {
    early: Option<Early>,
    /// How many may be sent early. Waste takes this to 0 and each probe adds 1, so a run that changes much wastes no
    /// more probes than it needs.
    allowance: usize,
}

struct Early {
    shell: Shell,
    checkpoint: Checkpoint,
    expiry: Instant,
    outputs: VecDeque<(String, oneshot::Receiver<Output>)>,
}

impl Default for Probes {
    fn default() -> Self {
        Self { early: None, allowance: MOST_EARLY_PROBES }
    }
}

impl Probes {
    /// `predict` gives at most so many of the probes that will follow.
    pub async fn probe(
        &mut self,
        shell: &Shell,
        script: String,
        predict: impl FnOnce(usize) -> Vec<String>,
    ) -> Result<Output> {
        self.allowance = MOST_EARLY_PROBES.min(self.allowance + 1);
        if let Some(early) = self.early.as_mut().filter(|early| !early.outputs.is_empty()) {
            match early.take(shell, &script).await {
                Some(output) if output.status == POSTPONED => return shell.probe(&script).await,
                Some(output) => return Ok(output),
                None => self.allowance = 0,
            }
        }
        self.send(shell, &script, Checkpoint::now(), predict).await
    }

    /// As [`Self::probe`], for a script that may write. It is never sent early, and the probes run after it.
    pub async fn run(
        &mut self,
        shell: &Shell,
        script: &str,
        predict: impl FnOnce(usize) -> Vec<String>,
    ) -> Result<Output> {
        let (_effect, checkpoint) = Effect::begin_with_checkpoint();
        self.send(shell, script, checkpoint, predict).await
    }

    async fn send(
        &mut self,
        shell: &Shell,
        script: &str,
        checkpoint: Option<Checkpoint>,
        predict: impl FnOnce(usize) -> Vec<String>,
    ) -> Result<Output> {
        self.early = None;
        let later = if checkpoint.is_some() && self.allowance > 0 { predict(self.allowance) } else { Vec::new() };
        let (output, receivers) = shell.run_before(script, &later).await?;
        let (expiry, outputs) = (Instant::now() + LONGEST_KEPT, later.into_iter().zip(receivers).collect());
        self.early = checkpoint.map(|checkpoint| Early { shell: shell.clone(), checkpoint, expiry, outputs });
        Ok(output)
    }
}

impl Early {
    async fn take(&mut self, shell: &Shell, script: &str) -> Option<Output> {
        let (expected, output) = self.outputs.pop_front()?;
        let holds = || self.checkpoint.is_current() && Instant::now() < self.expiry;
        if expected != script || !self.shell.is_same(shell) || !holds() {
            return None;
        }
        timeout_at(self.expiry, output).await.ok()?.ok().filter(|_| holds())
    }
}
