//! `setup`: facts about a host, from one round trip.

mod distribution;
mod facts;
mod hardware;
mod local;
mod network;
mod survey;
mod system;
mod virtualization;

use std::collections::BTreeSet;

use itertools::Itertools;
use minijinja::value::Serde;
use quorate_base::error::{Error, Result};
use quorate_inventory::Value;

use super::call::with_arguments;
use super::text::{glob_regex, is_match};
use super::{Behaviour, Module, ModuleContext, ModuleResult, Parameter};
use survey::Survey;

const PARAMETERS: &[Parameter] = &[
    Parameter::list("gather_subset").default("all"),
    Parameter::integer("gather_timeout").default("10"),
    Parameter::list("filter"),
    Parameter::path("fact_path").default("/etc/ansible/facts.d"),
];

static SETUP: Module = Module::new("setup", PARAMETERS, |call| Box::pin(run(call)))
    .aliases(&["gather_facts"])
    .behaving(Behaviour { gathers_facts: true, ..Behaviour::USUAL });

pub static MODULES: &[&Module] = &[&SETUP];

struct Collector {
    name: &'static str,
    /// Other names under which `gather_subset` asks for it. Each also stands for the names that it begins.
    aliases: &'static [&'static str],
    needs: &'static [&'static str],
    is_minimal: bool,
    /// Gives a JSON object.
    collect: fn(&Survey) -> serde_json::Value,
}

const fn minimal(name: &'static str, collect: fn(&Survey) -> serde_json::Value) -> Collector {
    Collector { name, aliases: &[], needs: &[], is_minimal: true, collect }
}

const fn optional(name: &'static str, collect: fn(&Survey) -> serde_json::Value) -> Collector {
    Collector { is_minimal: false, ..minimal(name, collect) }
}

static COLLECTORS: &[Collector] = &[
    minimal("apparmor", system::apparmor),
    minimal("cmdline", system::command_line),
    minimal("date_time", system::date_time),
    Collector { aliases: &["distribution_", "os_family"], ..minimal("distribution", distribution::distribution) },
    minimal("dns", network::resolver),
    minimal("env", system::environment),
    minimal("fips", system::fips),
    minimal("local", local::facts),
    minimal("lsb", distribution::lsb),
    Collector { needs: &["distribution"], ..minimal("pkg_mgr", distribution::package_manager) },
    Collector {
        aliases: &["system", "kernel", "machine", "architecture", "python_version"],
        ..minimal("platform", system::platform)
    },
    minimal("python", system::python),
    minimal("selinux", system::selinux),
    Collector { needs: &["platform", "distribution"], ..minimal("service_mgr", system::service_manager) },
    Collector { aliases: &["ssh_host_"], ..minimal("ssh_pub_keys", system::host_keys) },
    Collector { aliases: &["user_", "real_user_id", "effective_"], ..minimal("user", system::user) },
    Collector {
        aliases: &["processor", "mounts", "devices"],
        needs: &["platform"],
        ..optional("hardware", hardware::hardware)
    },
    Collector { aliases: &["is_chroot"], ..optional("chroot", system::chroot) },
    optional("systemd", system::systemd),
    optional("loadavg", hardware::load_average),
    Collector {
        aliases: &["interfaces", "default_ipv", "all_ipv"],
        needs: &["platform", "distribution"],
        ..optional("network", network::network)
    },
    Collector { aliases: &["virtualization_"], ..optional("virtual", virtualization::virtualization) },
];

/// Subsets that Ansible knows and that we have no facts for.
const UNGATHERED: &[&str] = &["caps", "facter", "fibre_channel_wwn", "iscsi", "nvme", "ohai"];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let subsets = call.parameters.texts("gather_subset");
    let chosen = choose(&subsets)?;
    let filters = call.parameters.texts("filter").into_iter().filter(|filter| !filter.is_empty());
    let filters: Vec<_> = filters.map(|filter| glob_regex(&filter)).try_collect()?;

    let wanted = format!(" {} ", chosen.iter().join(" "));
    let patience = call.parameters.integer("gather_timeout").unwrap_or_default().to_string();
    let folder = call.parameters.required("fact_path")?;
    let script = |purpose| with_arguments(include_str!("gather.sh"), &[&wanted, folder, &patience, purpose]);
    let mut output = call.probe(&script("probe")).await?;
    if output.stdout == b"programs\n" {
        output = call.run(&script("run")).await?;
    }
    let survey = Survey::parse(&output.stdout);
    if survey.file("/proc/sys/kernel/ostype").is_empty() {
        return Err(Error::failed("could not gather facts: this needs Linux, with /proc and GNU grep"));
    }

    let mut outcome = ModuleResult::new(false);
    for collector in COLLECTORS.iter().filter(|collector| chosen.contains(collector.name)) {
        let serde_json::Value::Object(facts) = (collector.collect)(&survey) else { continue };
        for (short, value) in facts {
            let name = format!("ansible_{}", short.replace('-', "_"));
            let admits = |filter| Ok::<_, Error>(is_match(filter, &name)? || is_match(filter, &short)?);
            if filters.is_empty() || filters.iter().map(admits).process_results(|mut all| all.any(|yes| yes))? {
                outcome.facts.insert(name.into(), Value::from(Serde(value)));
            }
        }
    }
    if filters.is_empty() {
        outcome.facts.insert("gather_subset".into(), subsets.iter().collect());
        outcome.facts.insert("module_setup".into(), true.into());
    }
    let unsupported = subsets.iter().filter(|subset| UNGATHERED.contains(&subset.as_str()));
    outcome.warnings.extend(unsupported.map(|subset| format!("the facts of the subset `{subset}` are not gathered")));
    Ok(outcome)
}

/// The collectors that `gather_subset` asks for. One that is named wins over any exclusion.
fn choose(subsets: &[String]) -> Result<BTreeSet<&'static str>> {
    let those =
        |test: &dyn Fn(&Collector) -> bool| COLLECTORS.iter().filter(|it| test(it)).map(|it| it.name).collect_vec();
    let mut chosen = BTreeSet::from_iter(those(&|it| it.is_minimal));
    let (mut named, mut excluded) = (BTreeSet::new(), BTreeSet::new());
    for subset in subsets.iter().map(|subset| subset.trim()) {
        let name = subset.trim_start_matches('!');
        let matching = those(&|it| {
            it.name == name || (name != "systemd" && it.aliases.iter().any(|alias| name.starts_with(alias)))
        });
        match subset {
            "all" => chosen.extend(those(&|_| true)),
            "min" => {}
            "!all" => excluded.extend(those(&|it| !it.is_minimal)),
            "!min" => excluded.extend(those(&|it| it.is_minimal)),
            _ if subset.starts_with('!') => excluded.extend(matching),
            _ if matching.is_empty() && !UNGATHERED.contains(&name) => {
                let known = those(&|_| true).join(", ");
                return Err(Error::input(format!("Bad subset '{name}' given to gather_subset"))
                    .hint(format!("use all, min, {known}")));
            }
            _ => named.extend(matching),
        }
    }
    let mut chosen = &(&chosen - &excluded) | &named;
    let needed = COLLECTORS.iter().filter(|it| chosen.contains(it.name)).flat_map(|it| it.needs).collect_vec();
    chosen.extend(needed);
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(subsets: &str) -> Vec<&'static str> {
        choose(&subsets.split(',').map(str::to_owned).collect_vec()).unwrap().into_iter().collect()
    }

    #[test]
    fn subsets_add_and_exclude_collectors() {
        assert_eq!(chosen("!all,!min,default_ipv4"), ["distribution", "network", "platform"]);
        assert_eq!(chosen("!all"), chosen("min"));
        assert!(chosen("all,!hardware").contains(&"network") && !chosen("all,!hardware").contains(&"hardware"));
        assert!(choose(&["hardwear".to_owned()]).is_err());
    }
}
