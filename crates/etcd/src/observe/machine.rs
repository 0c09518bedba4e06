//! Reads a host's addresses, disk space and notes.

use quorate_base::error::{Error, Result};
use quorate_planner::note::Note;
use quorate_planner::observation::Machine;
use quorate_planner::service::Service;

use crate::site::{Site, with_values};

pub async fn probe(site: &Site, service: &Service) -> Result<Machine> {
    let values = [
        ("data", &*service.data_dir()),
        ("wal", &service.wal_dir()),
        ("state", &site.variables.state_dir),
        ("user", &service.user),
        ("hosts_file", &site.variables.hosts_file),
    ];
    let output = site.login()?.shell.run(&with_values(&values, include_str!("machine.sh"))).await?;
    let Some(end) = memchr::memmem::find(&output.stdout, b"\n\n").filter(|_| output.status == 0) else {
        return Err(Error::failed(String::from_utf8_lossy(&output.stderr).trim()).within("cannot read the host"));
    };
    let mut machine = parse(&String::from_utf8_lossy(&output.stdout[..end]), &site.variables.state_dir)?;
    machine.hosts_path.clone_from(&site.variables.hosts_file);
    machine.state_path.clone_from(&site.variables.state_dir);
    machine.hosts_file = String::from_utf8(output.stdout[end + 2..].to_vec()).ok();
    Ok(machine)
}

fn parse(facts: &str, state_dir: &str) -> Result<Machine> {
    let mut machine = Machine::default();
    // Where df says nothing, etcd is left to find out.
    let bytes = |kilobytes: &str, unknown| kilobytes.parse().map_or(unknown, |count: u64| count.saturating_mul(1024));
    for (fact, value) in facts.lines().filter_map(|line| line.split_once(' ')) {
        match fact {
            "hostname" => machine.hostname = value.to_owned(),
            "nonce" => machine.nonce = value.to_owned(),
            "address" => machine.addresses.extend(value.parse::<std::net::IpAddr>()),
            "default" => machine.default_address = value.parse().ok(),
            "leftovers" => machine.has_leftovers = true,
            "swapping" => machine.swap_pending = true,
            "misowned" => machine.misowned = Some(value.to_owned()),
            "data" => machine.data_bytes = bytes(value, 0),
            "free-data" => machine.free_for_data = bytes(value, u64::MAX),
            "free-backups" => machine.free_for_backups = bytes(value, u64::MAX),
            "free-settings" => machine.free_for_settings = bytes(value, u64::MAX),
            "database" => machine.databases.push(value.to_owned()),
            "backup" => machine.backups.push(value.to_owned()),
            "aside" => machine.set_aside.push(value.to_owned()),
            "note" => {
                let (file, line) = value.split_once(' ').unwrap_or((value, ""));
                let unreadable = |cause| Error::input(format!("cannot read {state_dir}/notes/{file}: {cause}"));
                machine.notes.push(Note::from_line(line).map_err(unreadable)?);
            }
            _ => {}
        }
    }
    Ok(machine)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_note_is_an_error_with_its_path() {
        let error = parse("note joining.json {\"for", "/state").unwrap_err();
        assert!(error.message.starts_with("cannot read /state/notes/joining.json"), "{error}");
    }
}
