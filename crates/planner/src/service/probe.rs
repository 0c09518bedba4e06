//! Asks a host how its etcd is installed.

use std::collections::BTreeSet;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::quote::quote;
use quorate_base::script::Script;

use super::detect::Detector;
use super::probe_output::ProbeOutput;
use super::{GO_ARCH, Kubelet, Overrides, Service};

/// One round trip is usual. Each file that only another file names takes one more.
const MOST_ROUND_TRIPS: usize = 10;

/// What a host has of etcd.
#[derive(Debug)]
pub struct Found {
    pub service: Option<Service>,
    /// With one, a host that has no etcd can be given a static pod.
    pub kubelet: Option<Kubelet>,
}

/// Reads, and changes nothing. `run` gives the output of a script.
pub async fn probe<F>(run: impl Fn(String) -> F, overrides: &Overrides) -> Result<Found>
where
    F: Future<Output = Result<String>>,
{
    let mut probed = ProbeOutput::default();
    let mut calls = first_calls(overrides)?;
    let binary = overrides.binary.as_deref().unwrap_or_default();
    let functions = Script::new()
        .set("binary", binary)
        .code(GO_ARCH)
        .code(include_str!("scripts/probe.sh"))
        .code(include_str!("scripts/probe_containers.sh"));
    for _ in 0..MOST_ROUND_TRIPS {
        probed.add(&run(functions.clone().code(&calls).finish()).await?)?;
        let mut detector = Detector { probed: &probed, overrides, unread: BTreeSet::new(), scripts: Vec::new() };
        let found = detector.detect();
        if detector.unread.is_empty() && detector.scripts.is_empty() {
            return Ok(Found { service: found?, kubelet: probed.kubelet.filter(|kubelet| kubelet.is_installed) });
        }
        calls = file_calls(&detector.unread) + &detector.scripts.concat();
    }
    Err(Error::failed("etcd's start scripts name one another too deeply to follow")
        .hint("set `etcd_env_file` or `etcd_config_file` for this host in the inventory"))
}

fn first_calls(overrides: &Overrides) -> Result<String> {
    let units = match (&overrides.start_command, &overrides.stop_command, &overrides.unit) {
        (Some(_), Some(_), _) => String::new(),
        (None, None, unit) => format!("report_units {}\n", unit.iter().map(|unit| quote(unit)).join("")),
        _ => return Err(Error::input("`etcd_start_command` and `etcd_stop_command` must be set together")),
    };
    let files = file_calls([&overrides.env_file, &overrides.config_file, &overrides.binary].into_iter().flatten());
    let containers = if overrides.unit.is_none() && !units.is_empty() { "report_containers\n" } else { "" };
    Ok(format!("report_host\n{units}{containers}report_processes\n{files}"))
}

fn file_calls<'a>(paths: impl IntoIterator<Item = &'a String>) -> String {
    paths.into_iter().map(|path| format!("report_file {}\n", quote(path))).collect()
}
