//! Reads a host's addresses, disk space and notes.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_planner::note::Note;
use quorate_planner::observation::{Schedule, StoredFile, SystemFacts};
use quorate_planner::service::Service;

use crate::hosts::HostConnection;

pub async fn probe(remote: &HostConnection, service: &Service) -> Result<SystemFacts> {
    let values = [
        ("data", &*service.data_dir()),
        ("wal", &service.wal_dir()),
        ("state", &remote.variables.state_dir),
        ("user", &service.user),
        ("config_file", service.config_file().unwrap_or_default()),
        ("pid", &service.state.pid().map(|pid| pid.to_string()).unwrap_or_default()),
        ("ssh_address", remote.login()?.connection.address()),
        ("hosts_file", &remote.variables.hosts_file),
    ];
    let asked = Timestamp::now();
    let output =
        remote.login()?.shell.run(&Script::new().set_all(&values).code(include_str!("system.sh")).finish()).await?;
    let Some(end) = memchr::memmem::find(&output.stdout, b"\n\n").filter(|_| output.status == 0) else {
        return Err(Error::failed(String::from_utf8_lossy(&output.stderr).trim()).within("cannot read the host"));
    };
    let mut system = parse(&String::from_utf8_lossy(&output.stdout[..end]), &remote.variables.state_dir, asked)?;
    system.hosts_path.clone_from(&remote.variables.hosts_file);
    system.state_path.clone_from(&remote.variables.state_dir);
    system.hosts_file = String::from_utf8(output.stdout[end + 2..].to_vec()).ok();
    Ok(system)
}

fn parse(facts: &str, state_dir: &str, asked: Timestamp) -> Result<SystemFacts> {
    let mut system = SystemFacts::default();
    let (mut places, mut free) = (HashMap::new(), HashMap::new());
    for (fact, value) in facts.lines().filter_map(|line| line.split_once(' ')) {
        match fact {
            "hostname" => system.hostname = value.to_owned(),
            "nonce" => system.nonce = value.to_owned(),
            "address" => system.addresses.extend(value.parse::<std::net::IpAddr>()),
            "default" => system.default_address = value.parse().ok(),
            "leftovers" => system.has_leftovers = true,
            "newer-config" => system.has_newer_config_file = true,
            "swapping" => system.swap_pending = true,
            "misowned" => system.misowned = Some(value.to_owned()),
            "data" => system.data_bytes = value.parse().map_or(0, |kilobytes: u64| kilobytes.saturating_mul(1024)),
            "place-data" | "place-backups" | "place-settings" => places.extend([(fact, value)]),
            "free" => free.extend(free_space(value)),
            "database" => system.databases.push(value.to_owned()),
            "backup" => system.backups.extend(stored_file(value)),
            "schedule" => system.schedule = schedule(value),
            "boot" => system.boot_id = value.to_owned(),
            "clock" => {
                let theirs = value.parse().ok().and_then(|seconds| SignedDuration::try_from_secs_f64(seconds).ok());
                let theirs = theirs.and_then(|since_epoch| Timestamp::UNIX_EPOCH.checked_add(since_epoch).ok());
                system.clock_offset =
                    theirs.map(|theirs| theirs.duration_since(Timestamp::now())..=theirs.duration_since(asked));
            }
            "aside" => system.set_aside.push(value.to_owned()),
            "note" => {
                let (file, line) = value.split_once(' ').unwrap_or((value, ""));
                let unreadable = |cause| Error::input(format!("cannot read {state_dir}/notes/{file}: {cause}"));
                system.notes.push(Note::from_line(line).map_err(unreadable)?);
            }
            _ => {}
        }
    }
    // Where the host gives no figure, the free space is assumed to be enough.
    let free_for = |fact| places.get(fact).and_then(|place| free.get(place)).copied().unwrap_or(u64::MAX);
    [system.free_for_data, system.free_for_backups, system.free_for_settings] =
        ["place-data", "place-backups", "place-settings"].map(free_for);
    Ok(system)
}

/// Reads "BLOCKS BLOCK_SIZE PATH".
fn free_space(line: &str) -> Option<(&str, u64)> {
    let (blocks, block_size, path) = line.splitn(3, ' ').collect_tuple()?;
    Some((path, blocks.parse::<u64>().ok()?.saturating_mul(block_size.parse().ok()?)))
}

/// Reads "TIME SIZE PATH".
pub fn stored_file(line: &str) -> Option<StoredFile> {
    let (time, rest) = line.split_once(' ')?;
    let (size, path) = rest.split_once(' ')?;
    Some(StoredFile {
        path: path.to_owned(),
        size: size.parse().ok()?,
        time: Timestamp::from_second(time.parse().ok()?).ok()?,
    })
}

/// Reads "INSTALLED SECONDS KEEP".
fn schedule(line: &str) -> Option<(Schedule, Timestamp)> {
    let numbers: Vec<i64> = line.split(' ').map(|word| word.parse().ok()).collect::<Option<_>>()?;
    let &[installed, seconds, keep] = numbers.as_slice() else { return None };
    let schedule = Schedule { every: SignedDuration::from_secs(seconds), keep: keep.try_into().ok()? };
    Some((schedule, Timestamp::from_second(installed).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn free_space_is_matched_by_path_and_may_be_unknown() {
        let facts =
            "place-data /my data/\nplace-backups /gone/\nplace-settings /etc/\nfree 3 4096 /my data/\nfree 0 512 /etc/";
        let system = parse(facts, "/state", Timestamp::now()).unwrap();
        assert_eq!([system.free_for_data, system.free_for_backups, system.free_for_settings], [12288, u64::MAX, 0]);
    }

    #[test]
    fn a_broken_note_is_an_error_with_its_path() {
        let error = parse("note joining.json {\"for", "/state", Timestamp::now()).unwrap_err();
        assert!(error.message.starts_with("cannot read /state/notes/joining.json"), "{error}");
    }
}
