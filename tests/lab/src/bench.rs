//! What the benchmarks share.

use std::thread::{scope, sleep};
use std::time::Duration;
use std::{env, fmt, fs, process};

use crate::Lab;

/// The releases that a benchmark runs on, which every machine can fetch.
pub const RELEASES: [&str; 2] = ["3.4", "3.5"];

/// The number of runs that the command line asks for.
pub fn runs(default: usize) -> usize {
    match env::args().nth(1).map(|word| word.parse()) {
        None => default,
        Some(Ok(runs @ 1..)) => runs,
        Some(_) => {
            eprintln!("the number of runs must be 1 or more");
            process::exit(2)
        }
    }
}

/// The numbers of hosts that the command line asks for.
pub fn sizes(default: &[usize]) -> Vec<usize> {
    let size = |word: String| word.parse().ok().filter(|size| (1..=1000).contains(size));
    match env::args().skip(1).map(size).collect::<Option<Vec<_>>>() {
        Some(sizes) if sizes.is_empty() => default.to_vec(),
        Some(sizes) => sizes,
        None => {
            eprintln!("a number of hosts must be from 1 to 1000");
            process::exit(2)
        }
    }
}

pub fn host_names(count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("host{number:03}")).collect()
}

/// In seconds.
pub fn median(times: &[Duration]) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort();
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]).as_secs_f64() / 2.0
}

/// Such as `10.92 s (10.85 to 11.10)`.
pub fn spread(times: &[Duration]) -> String {
    let [least, most] = [times.iter().min(), times.iter().max()].map(|time| time.expect("one run").as_secs_f64());
    format!("{:.2} s ({least:.2} to {most:.2})", median(times))
}

pub struct Cost {
    pub took: Duration,
    pub peak_megabytes: u64,
}

impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.2} s, with a peak of {} MB in memory", self.took.as_secs_f64(), self.peak_megabytes)
    }
}

/// Runs quorate, which must succeed.
pub fn time_and_memory(lab: &Lab, arguments: &[&str]) -> Cost {
    let run = lab.start_quorate(arguments);
    let status = format!("/proc/{}/status", run.pid());
    scope(|scope| {
        let finished = scope.spawn(|| run.wait().assert_code(0));
        let mut peak = 0;
        while !finished.is_finished() {
            peak = peak.max(peak_kilobytes(&status).unwrap_or(0));
            sleep(Duration::from_millis(10));
        }
        Cost { took: finished.join().expect("the command succeeds").took, peak_megabytes: peak * 1024 / 1_000_000 }
    })
}

/// The kernel's own high-water mark, so no peak falls between two looks.
fn peak_kilobytes(status: &str) -> Option<u64> {
    let text = fs::read_to_string(status).ok()?;
    text.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?.parse().ok()
}
