//! `./dev chaos`: plays seeded sequences of changes under faults, each in a process and a lab of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, process};

use lab::chaos::{self, Script};
use lab::{Layout, in_parallel};

const USAGE: &str = "\
usage: ./dev chaos [--debug] [--layout kubeadm|docker|podman] [--first SEED] [--count N] [--jobs N] [--minutes N]
       ./dev chaos [--debug] [--layout NAME] --replay SEED

Plays N sequences (200) from SEED (0) on, a few at a time (6), and begins none after so many minutes (60).
Each leaves a log in target/chaos. --replay plays one, and prints its log. --debug uses a debug build, and
--layout runs etcd in containers.";

fn main() -> ExitCode {
    let mut words: Vec<_> = env::args().skip(1).collect();
    let layout = words.iter().position(|word| word == "--layout").filter(|at| at + 1 < words.len());
    let layout: Vec<_> = layout.map(|at| words.drain(at..at + 2).collect()).unwrap_or_default();
    let script = |seed| match layout.last().map(String::as_str) {
        None => Script::of(seed),
        Some("kubeadm") => Script::of(seed).on(Layout::Kubeadm),
        Some("docker") => Script::of(seed).on(Layout::Docker),
        Some("podman") => Script::of(seed).on(Layout::Podman),
        Some(_) => usage(2),
    };
    let options = options(&words);
    if let Some(&seed) = options.get("--replay") {
        chaos::play(&script(seed));
        return ExitCode::SUCCESS;
    }
    let option = |name, default| options.get(name).copied().unwrap_or(default);
    let (first, began) = (option("--first", 0), Instant::now());
    let (next, end) = (AtomicU64::new(first), first + option("--count", 200));
    let has_time = || began.elapsed() < Duration::from_secs(60 * option("--minutes", 60));
    let program = env::current_exe().expect("this program has a path");
    let outcomes = in_parallel(&vec![(); option("--jobs", 6) as usize], |()| {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        seeds
            .take_while(|&seed| seed < end && has_time())
            .map(|seed| (seed, holds(&program, &layout, seed)))
            .collect::<Vec<_>>()
    });
    summarise(&outcomes.into_iter().flatten().collect(), script, began.elapsed())
}

fn usage(code: i32) -> ! {
    eprintln!("{USAGE}");
    process::exit(code)
}

fn options(words: &[String]) -> BTreeMap<String, u64> {
    let option = |pair: &[String]| {
        let is_known = ["--first", "--count", "--jobs", "--minutes", "--replay"].contains(&pair[0].as_str());
        Some((pair[0].clone(), pair.get(1)?.parse().ok().filter(|_| is_known)?))
    };
    words.chunks(2).map(option).collect::<Option<_>>().unwrap_or_else(|| usage(if words == ["--help"] { 0 } else { 2 }))
}

fn holds(program: &Path, layout: &[String], seed: u64) -> bool {
    let folder: PathBuf = program.ancestors().nth(3).expect("it is in cargo's target folder").join("chaos");
    let path = folder.join(format!("{seed}.log"));
    let log = fs::create_dir_all(&folder).and_then(|()| File::create(&path)).expect("the target folder is writable");
    let began = Instant::now();
    let ended = Command::new(program)
        .args(layout)
        .args(["--replay", &seed.to_string()])
        .stderr(log)
        .status()
        .expect("it starts");
    let verdict = if ended.success() { "holds".to_owned() } else { format!("VIOLATION, see {}", path.display()) };
    println!("seed {seed}: {verdict} ({:.0?})", began.elapsed());
    ended.success()
}

fn summarise(outcomes: &BTreeMap<u64, bool>, script: impl Fn(u64) -> Script, took: Duration) -> ExitCode {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for script in outcomes.keys().map(|&seed| script(seed)) {
        let faults = script.acts.iter().map(|act| format!("commands under {:?}", act.fault));
        for name in faults.chain([
            format!("sequences on etcd {}", script.release),
            format!("sequences with login {:?}", script.login),
        ]) {
            *counts.entry(name).or_default() += 1;
        }
    }
    counts.iter().for_each(|(name, count)| println!("{count:5} {name}"));
    let broken: Vec<_> = outcomes.iter().filter(|(_, holds)| !**holds).map(|(seed, _)| seed).collect();
    println!("{} sequences in {} min; violations: {broken:?}", outcomes.len(), took.as_secs().div_ceil(60));
    if broken.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
