//! Shows that quorate is at work, and on what.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tokio::task::JoinHandle;

use crate::report::{self, mask, note};

/// Where there is no spinner, a wait gets a line once it has lasted this long.
const NOTICEABLE: Duration = Duration::from_secs(2);

/// A spinner on a terminal, until this is dropped.
pub struct Wait {
    bar: ProgressBar,
    line: Option<JoinHandle<()>>,
}

impl Wait {
    /// For a wait that has no line of its own.
    pub fn begin(activity: &str) -> Self {
        let (mut wait, activity) = (Self::spinner(activity), format!("{activity}..."));
        wait.line = wait.bar.is_hidden().then(|| {
            tokio::spawn(async move {
                tokio::time::sleep(NOTICEABLE).await;
                note(activity);
            })
        });
        wait
    }

    pub async fn during<T>(activity: &str, work: impl Future<Output = T>) -> T {
        let _wait = Self::begin(activity);
        work.await
    }

    pub fn spinner(label: &str) -> Self {
        let style = ProgressStyle::with_template("  {spinner} {prefix} {elapsed} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar =
            report::progress().add(ProgressBar::new_spinner().with_style(style).with_prefix(mask(label).to_string()));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self { bar, line: None }
    }

    /// False if there is no spinner to show the message.
    pub fn say(&self, message: &str) -> bool {
        self.bar.set_message(mask(message).to_string());
        !self.bar.is_hidden()
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        self.line.iter().for_each(JoinHandle::abort);
        self.bar.finish_and_clear();
        report::progress().remove(&self.bar);
    }
}
