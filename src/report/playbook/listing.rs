//! `--list-hosts`, `--list-tasks`, `--list-tags` and `--syntax-check`.

use std::path::Path;

use itertools::Itertools;
use quorate_playbook::PlayListing;
use serde_json::json;

use crate::report;

#[derive(Clone, Copy)]
pub struct Listing {
    pub hosts: bool,
    pub tasks: bool,
    pub tags: bool,
    pub json: bool,
}

impl Listing {
    pub fn lists_anything(self) -> bool {
        self.hosts || self.tasks || self.tags
    }
}

pub fn list(playbooks: &[(&Path, Vec<PlayListing>)], listing: Listing) {
    if listing.json {
        let playbook =
            |(path, plays): &(&Path, Vec<PlayListing>)| json!({"playbook": path.to_string_lossy(), "plays": plays});
        return report::json(&json!({"playbooks": playbooks.iter().map(playbook).collect_vec()}));
    }
    for (path, plays) in playbooks {
        report::result(format_args!("\nplaybook: {}", path.display()));
        for (number, play) in (1..).zip(plays) {
            let (pattern, tags) = (play.pattern.join(","), play.tags.join(","));
            report::result(format_args!("\n  play #{number} ({pattern}): {}\tTAGS: [{tags}]", play.name));
            list_play(play, listing);
        }
    }
}

fn list_play(play: &PlayListing, listing: Listing) {
    if listing.hosts {
        let pattern = play.pattern.iter().map(|part| format!("'{part}'")).join(", ");
        report::result(format_args!("    pattern: [{pattern}]\n    hosts ({}):", play.hosts.len()));
        play.hosts.iter().for_each(|host| report::result(format_args!("      {host}")));
    }
    if listing.tasks {
        report::result("    tasks:");
        for task in &play.tasks {
            report::result(format_args!("      {}\tTAGS: [{}]", task.name, task.tags.join(", ")));
        }
    }
    if listing.tags {
        let tags = play.tasks.iter().flat_map(|task| &task.tags).chain(&play.tags).sorted().dedup().join(", ");
        report::result(format_args!("      TASK TAGS: [{tags}]"));
    }
}
