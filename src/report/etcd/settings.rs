//! `config show` and `config diff`.

use console::style;
use indexmap::IndexMap;
use itertools::Itertools;
use quorate_base::words::list;
use quorate_planner::diagnose::ClusterStatus;
use quorate_planner::diagnose::upkeep::differing_settings;
use quorate_planner::observation::Observation;
use quorate_planner::service::Setting;
use serde_json::json;

use super::table;
use crate::report;

const DEFAULT: &str = "(etcd's default)";

/// With no `names`, every setting is shown.
pub fn show(observation: &Observation, names: &[String], as_json: bool) {
    let is_meant = |setting: &Setting| names.is_empty() || names.contains(&setting.name);
    let of_host = observation.inspected().map(|(host, facts)| (&host.name, facts.service.settings()));
    let hosts: IndexMap<_, _> =
        of_host.map(|(host, all)| (host, all.into_iter().filter(is_meant).collect_vec())).collect();
    if as_json {
        return report::json(&json!({ "hosts": hosts }));
    }
    report::result(
        hosts.iter().map(|(host, settings)| format!("{}{}", style(host).bold(), by_file(settings))).format("\n\n"),
    );
}

fn by_file(settings: &[Setting]) -> String {
    let file = |setting: &Setting| {
        let place = setting.place.as_deref().unwrap_or("in no file that was read");
        place.rsplit_once(':').map_or(place, |(file, _)| file).to_owned()
    };
    let line = |Setting { name, value, running, .. }: &Setting| {
        let pending =
            (value != running).then(|| format!("  (runs with {})", running.as_deref().unwrap_or("the default")));
        format!("\n    {name}={}{}", value.as_deref().unwrap_or(DEFAULT), style(pending.unwrap_or_default()).yellow())
    };
    let files =
        settings.iter().into_group_map_by(|setting| file(setting)).into_iter().sorted_by_key(|(file, _)| file.clone());
    match files.map(|(file, settings)| format!("\n  {file}{}", settings.into_iter().map(line).format(""))).join("") {
        text if text.is_empty() => format!("\n  {DEFAULT}"),
        text => text,
    }
}

pub fn diff(status: &ClusterStatus, as_json: bool) {
    let members = status.replicas().map(|(host, facts)| (host.name(), facts.service.settings())).collect_vec();
    let values = |name: &str| -> IndexMap<&str, Option<String>> {
        let value = |settings: &[Setting]| settings.iter().find(|setting| setting.name == name)?.running.clone();
        members.iter().map(|(host, settings)| (*host, value(settings))).collect()
    };
    let differing: IndexMap<_, _> = differing_settings(status).into_iter().map(|name| (name, values(name))).collect();
    if as_json {
        return report::json(&json!({ "differing": differing }));
    }
    if differing.is_empty() {
        return report::result(match members.as_slice() {
            [] => "No host that was read holds a member.".to_owned(),
            _ => format!("No settings differ on {}.", list(members.iter().map(|(host, _)| host))),
        });
    }
    let entry = |(name, values): (&&str, &IndexMap<&str, Option<String>>)| {
        let rows = values
            .iter()
            .map(|(host, value)| vec![format!("  {host}"), value.as_deref().unwrap_or(DEFAULT).to_owned()]);
        format!("{}\n{}", style(name).bold(), table(&rows.collect_vec()))
    };
    report::result(differing.iter().map(entry).format("\n\n"));
}
