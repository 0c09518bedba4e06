//! `package_facts`.

use std::collections::BTreeMap;

use itertools::Itertools;
use minijinja::value::Serde;
use quorate_base::error::{Error, Result};
use quorate_inventory::Value;
use serde_json::{Value as Json, json};

use crate::host::Fields;
use crate::system::program::ask;
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static PACKAGE_FACTS: Module = Module::new("package_facts", PARAMETERS, |call| Box::pin(run(call))).partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::list("manager")
        .choices(&["auto", "apt", "rpm", "yum", "dnf", "dnf5", "zypper", "pacman", "apk"])
        .default("auto"),
    Parameter::text("strategy").choices(&["first", "all"]).default("first"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let named = call.parameters.texts("manager");
    let managers = named.iter().flat_map(|name| match name.as_str() {
        "auto" => vec!["apt", "rpm", "pacman", "apk"],
        "yum" | "dnf" | "dnf5" | "zypper" => vec!["rpm"],
        other => vec![other],
    });
    let managers = managers.unique().collect_vec();
    let printed = ask(call, include_str!("facts.sh"), &managers).await?;
    let fields = Fields::parse(&printed);
    let mut packages = BTreeMap::<String, Vec<Json>>::new();
    for manager in managers {
        for mut package in fields.line(manager).unwrap_or_default().lines().filter_map(|line| package(manager, line)) {
            package["source"] = json!(manager);
            packages.entry(package["name"].as_str().unwrap_or_default().to_owned()).or_default().push(package);
        }
        if !packages.is_empty() && call.parameters.text("strategy") == Some("first") {
            break;
        }
    }
    if packages.is_empty() {
        return Err(Error::failed(format!("no package manager among {} has any packages here", named.join(", "))));
    }
    let mut outcome = ModuleResult::new(false);
    outcome.facts.insert("packages".into(), Value::from(Serde(packages)));
    Ok(outcome)
}

fn package(manager: &str, line: &str) -> Option<Json> {
    match (manager, &line.split('\t').collect_vec()[..]) {
        ("apt", [name, version, arch, category, status]) => {
            let is_installed = !status.ends_with("not-installed") && !status.ends_with("config-files");
            is_installed.then(|| json!({"name": name, "version": version, "arch": arch, "category": category}))
        }
        ("rpm", [name, version, release, epoch, arch]) => {
            let (epoch, arch) = (epoch.parse::<u64>().ok(), Some(arch).filter(|arch| **arch != "(none)"));
            Some(json!({"name": name, "version": version, "release": release, "epoch": epoch, "arch": arch}))
        }
        ("pacman", _) => line.split_once(' ').map(|(name, version)| json!({"name": name, "version": version})),
        ("apk", _) => {
            let (release, version, name) = line.rsplitn(3, '-').collect_tuple()?;
            Some(json!({"name": name, "version": version, "release": release}))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_managers_listing_is_read() {
        let read = |manager, line| package(manager, line).unwrap_or_default();
        assert_eq!(read("apt", "old\t1\tall\tmisc\tdeinstall ok config-files"), Json::Null);
        assert_eq!(read("rpm", "gpg-pubkey\tab\tcd\t(none)\t(none)")["epoch"], Json::Null);
        assert_eq!(read("rpm", "openssl\t3.0.7\t27.el9\t1\tx86_64")["epoch"], 1);
        assert_eq!(read("pacman", "bash 5.2.026-2")["version"], "5.2.026-2");
        assert_eq!(read("apk", "ca-certificates-20240226-r0")["name"], "ca-certificates");
    }
}
