//! A command's return values, whether it ran just now or as an `async` job.

use std::time::Duration;

use jiff::{Timestamp, tz::TimeZone};
use quorate_inventory::Value;
use quorate_remote::Output;

use crate::ModuleResult;

/// The statuses with which `timeout` reports that it stopped its command.
const KILLED: [i32; 2] = [124, 137];

pub fn not_run(shown: Value) -> ModuleResult {
    let outcome = ModuleResult::new(false).with("cmd", shown).with_output(&Output::default()).with("msg", "");
    outcome.with("start", ()).with("end", ()).with("delta", ())
}

pub fn finished(
    shown: Value,
    output: &Output,
    strip: bool,
    (start, end): (Timestamp, Timestamp),
    limit: Option<Duration>,
) -> ModuleResult {
    let elapsed = end.duration_since(start).unsigned_abs();
    if let Some(limit) = limit.filter(|&limit| elapsed >= limit && KILLED.contains(&output.status)) {
        return ModuleResult::failure(format!(
            "async task did not complete within the requested time - {}s",
            limit.as_secs()
        ));
    }
    let stream = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes);
        Value::from(if strip { text.trim_end_matches(['\r', '\n']) } else { &*text })
    };
    let clock = |time: Timestamp| TimeZone::system().to_datetime(time).strftime("%Y-%m-%d %H:%M:%S%.6f").to_string();
    let (seconds, micros) = (elapsed.as_secs(), elapsed.subsec_micros());
    let outcome = ModuleResult { changed: true, ..not_run(shown) }
        .with("rc", output.status)
        .with("stdout", stream(&output.stdout))
        .with("stderr", stream(&output.stderr))
        .with("start", clock(start))
        .with("end", clock(end))
        .with("delta", format!("{}:{:02}:{:02}.{micros:06}", seconds / 3600, seconds / 60 % 60, seconds % 60));
    if output.success() { outcome } else { outcome.fail("non-zero return code") }
}
