//! `snapshot list` and `snapshot verify`.

use itertools::Itertools;
use jiff::Timestamp;
use quorate_base::words::bytes;
use quorate_planner::disk::SnapshotFile;
use quorate_planner::observation::{Schedule, StoredFile};
use quorate_planner::plan::Snapshot;
use serde_json::json;

use super::{from_now, table};
use crate::report;

/// Each file comes with its host, if it is on one.
pub fn list(files: &[(Option<String>, StoredFile)], schedules: &[(String, Schedule)], as_json: bool) {
    let name =
        |host: &Option<String>, path: &str| host.as_ref().map_or(path.to_owned(), |host| format!("{host}:{path}"));
    if as_json {
        let files = files.iter().map(|(host, StoredFile { path, size, time })| {
            json!({ "name": name(host, path), "host": host, "path": path, "size": size, "time": time })
        });
        let schedules = schedules.iter().map(
            |(host, Schedule { every, keep })| json!({ "host": host, "every_seconds": every.as_secs(), "keep": keep }),
        );
        return report::json(&json!({ "snapshots": files.collect_vec(), "schedules": schedules.collect_vec() }));
    }
    let now = Timestamp::now();
    let rows =
        files.iter().map(|(host, file)| vec![from_now(file.time, now), bytes(file.size), name(host, &file.path)]);
    report::result(if files.is_empty() { "There are no snapshots.".to_owned() } else { table(&rows.collect_vec()) });
    for (host, Schedule { every, keep }) in schedules {
        report::result(format_args!("{host} saves one every {every:#}, and keeps {keep}."));
    }
}

pub fn verified(Snapshot { name, contents, v2, .. }: &Snapshot, as_json: bool) {
    let SnapshotFile { size, revision, keys, checksum, sha256, version, has_authentication } = contents;
    let (version, v2_nodes) =
        (version.map(|it| format!("{}.{}", it.major, it.minor)), v2.as_ref().map(|v2| v2.export.len()));
    if as_json {
        return report::json(&json!({
            "name": name, "size": size, "revision": revision, "keys": keys, "version": version, "sha256": sha256,
            "has_checksum": checksum.is_some(), "has_authentication": has_authentication, "v2_nodes": v2_nodes,
        }));
    }
    let facts = [
        ("revision", revision.to_string()),
        ("keys", keys.to_string()),
        ("version", version.unwrap_or_else(|| "not recorded".to_owned())),
        ("size", bytes(*size)),
        (
            "checksum",
            if checksum.is_some() { "matches" } else { "none: it is a copy of a member's database" }.to_owned(),
        ),
        ("authentication", if *has_authentication { "on" } else { "off" }.to_owned()),
        ("v2 nodes", v2_nodes.map_or("no export beside it".to_owned(), |nodes| nodes.to_string())),
    ];
    report::result(format_args!(
        "{name} is sound.\n{}",
        table(&facts.map(|(label, value)| vec![format!("  {label}"), value]))
    ));
}
