//! `add_host` and `group_by`, which change the inventory for the rest of the run.

use quorate_base::error::Result;
use quorate_inventory::{Inventory, Value, Vars};
use quorate_template as template;

use crate::values;
use crate::{ActionPlugin, Behaviour, Module, ModuleResult, Parameter, Parameters};

const ADD_HOST_PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required().aliases(&["host", "hostname"]),
    Parameter::raw("groups").aliases(&["group", "groupname"]),
];
pub static ADD_HOST: Module = Module::action_plugin("add_host", ADD_HOST_PARAMETERS, ActionPlugin::AddHost)
    .open()
    .behaving(Behaviour { runs_once: true, ..Behaviour::USUAL });

const GROUP_BY_PARAMETERS: &[Parameter] =
    &[Parameter::text("key").required(), Parameter::list("parents").default("all")];
pub static GROUP_BY: Module = Module::action_plugin("group_by", GROUP_BY_PARAMETERS, ActionPlugin::GroupBy);

pub fn add_host(parameters: &Parameters, inventory: &mut Inventory) -> Result<ModuleResult> {
    let (name, port) = split_port(parameters.required("name")?);
    let groups = parameters.value("groups").map(values::names).unwrap_or_default();
    let mut vars = parameters.all().clone();
    vars.retain(|name, _| !matches!(&**name, "name" | "groups"));
    vars.extend(port.map(|port| ("ansible_ssh_port".into(), Value::from(port))));

    let describe = |inventory: &Inventory| inventory.contains(name).then(|| format!("{:?}", inventory.host_vars(name)));
    let before = describe(inventory);
    let literal: Vars = vars.iter().map(|(name, value)| (name.clone(), template::literal(value.clone()))).collect();
    inventory.add_host(name, &literal)?;
    groups.iter().try_for_each(|group| inventory.add_to_group(name, group))?;
    let added =
        [("host_name", name.into()), ("groups", groups.into_iter().collect()), ("host_vars", values::from_vars(&vars))];
    Ok(ModuleResult::new(describe(inventory) != before).with("add_host", values::from_vars(&values::vars(added))))
}

pub fn group_by(parameters: &Parameters, host: &str, inventory: &mut Inventory) -> Result<ModuleResult> {
    let group = parameters.required("key")?.replace(' ', "-");
    let parents: Vec<_> = parameters.texts("parents").iter().map(|parent| parent.replace(' ', "-")).collect();
    let was_member = inventory.is_member(host, &group);
    if group != "all" {
        parents.iter().try_for_each(|parent| inventory.add_child_group(parent, &group))?;
    }
    inventory.add_to_group(host, &group)?;
    Ok(ModuleResult::new(!was_member).with("add_group", group).with("parent_groups", parents))
}

/// `name:22` or `[::1]:22`. An address with several colons and no brackets has no port.
fn split_port(text: &str) -> (&str, Option<u16>) {
    let Some((host, Ok(port))) = text.rsplit_once(':').map(|(host, port)| (host, port.parse())) else {
        return (text, None);
    };
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(bracketed) => (bracketed, Some(port)),
        None if host.contains(':') => (text, None),
        None => (host, Some(port)),
    }
}
