use itertools::Itertools;
use quorate_base::error::{Error, Result};

use super::{IGNORE_STATE, is_enabled};
use crate::system::program::Program;
use crate::system::shared::{STATE, echo, operand, wants_absent};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static SEPORT: Module = Module::new("seport", PARAMETERS, |call| Box::pin(run(call)));

const PARAMETERS: &[Parameter] = &[
    Parameter::list("ports").required(),
    Parameter::text("proto").required().choices(&["tcp", "udp"]),
    Parameter::text("setype").required(),
    STATE,
    Parameter::flag("reload").default("yes"),
    Parameter::flag("local"),
    IGNORE_STATE,
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let (label, protocol, ports) = (operand(call, "setype")?, parameters.required("proto")?, parameters.texts("ports"));
    let ports = ports.iter().map(|port| port.trim()).unique().collect_vec();
    if let Some(port) = ports.iter().find(|port| port.splitn(2, '-').any(|end| end.parse::<u16>().is_err())) {
        return Err(Error::input(format!("`{port}` is neither a port nor a range of ports")));
    }
    let reloads = is_enabled(call).await? && parameters.flag("reload");
    let list = Program::new("semanage").words(["port", "--list"]);
    let all = list.text(call).await?;
    let own = if parameters.flag("local") { list.words(["--locallist"]).text(call).await? } else { all.clone() };
    let mut changed = false;
    for port in ports {
        let action = match (wants_absent(call), labels(&own, protocol, port).contains(&label)) {
            (true, true) => "--delete",
            (false, false) if labels(&all, protocol, port).is_empty() => "--add",
            (false, false) => "--modify",
            _ => continue,
        };
        let command = Program::new("semanage").words(["port", action]).switch("--noreload", !reloads);
        let command = command.option("--type", Some(label).filter(|_| !wants_absent(call)));
        command.words(["--proto", protocol, port]).change(call).await?;
        changed = true;
    }
    Ok(echo(call, ModuleResult::new(changed), &["ports", "proto", "setype", "state"]))
}

/// The types that are given to exactly this port or range.
fn labels<'a>(listing: &'a str, protocol: &str, port: &str) -> Vec<&'a str> {
    let label = |line: &'a str| {
        let mut words = line.split([' ', ',']).filter(|word| !word.is_empty());
        let (label, own_protocol) = words.next_tuple()?;
        (own_protocol == protocol && words.any(|word| word == port)).then_some(label)
    };
    listing.lines().filter_map(label).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_inside_a_range_has_no_label_of_its_own() {
        let listing = "ssh_port_t    tcp      2222, 22\nfree_port_t    tcp      1024-32767\ndns_port_t   udp   53\n";
        assert_eq!(labels(listing, "tcp", "22"), ["ssh_port_t"]);
        assert_eq!(labels(listing, "tcp", "1024-32767"), ["free_port_t"]);
        assert!(labels(listing, "tcp", "2000").is_empty() && labels(listing, "tcp", "53").is_empty());
    }
}
