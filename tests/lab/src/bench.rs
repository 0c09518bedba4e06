//! What the benchmarks share.

use std::time::Duration;
use std::{env, process};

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
