//! Finds peer names that a host cannot resolve, or resolves to an old address, and fixes them in its hosts file.

use std::net::IpAddr;

use crate::member::Url;
use crate::observation::{Host, HostFacts, Observation, Port};

/// A peer's name that a host does not resolve to that peer.
#[derive(Debug, PartialEq)]
pub struct BadName {
    pub name: String,
    /// What it resolves to now, if anything.
    pub stale: Option<IpAddr>,
    /// What it should resolve to, if that is known.
    pub address: Option<IpAddr>,
}

/// Checks that the host with `facts` resolves the name in `url` to `owner`.
pub fn check(facts: &HostFacts, url: &Url, owner: Option<&Host>, observation: &Observation) -> Option<BadName> {
    if url.address().is_some() || url.host == "localhost" || facts.network.names.is_empty() {
        return None;
    }
    let name = &url.host;
    let in_file = listed(facts.system.hosts_file.as_deref().unwrap_or_default(), name);
    let resolved = facts.network.names.get(name).unwrap_or(&in_file);
    let elsewhere =
        || observation.inspected().filter_map(|(_, other)| other.network.names.get(name)).flatten().copied();
    let address = match owner.filter(|owner| owner.address.is_some()) {
        Some(owner) => elsewhere().find(|&known| owner.has_address(known)).or(owner.address.as_ref()?.parse().ok()),
        None => elsewhere().find(|known| !known.is_loopback()),
    };
    let Some(&first) = resolved.first() else { return Some(BadName { name: name.clone(), stale: None, address }) };
    let (owner, owner_facts) = owner.and_then(|owner| Some((owner, owner.facts()?)))?;
    let is_right =
        |&found: &IpAddr| owner.has_address(found) || (found.is_loopback() && std::ptr::eq(owner_facts, facts));
    // DNS may rightly give an address that is on none of the owner's interfaces, so an answer from DNS counts as wrong
    // only if nothing answers there.
    let is_dead = facts.network.ports.get(&(name.clone(), url.port)) == Some(&Port::Blocked);
    (!resolved.iter().any(is_right) && (is_dead || !in_file.is_empty())).then(|| BadName {
        name: name.clone(),
        stale: Some(first),
        address,
    })
}

/// The address of a hosts-file line, if the line gives `name`.
fn address_for<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let mut words = line.split('#').next()?.split_whitespace();
    let address = words.next()?;
    words.any(|word| word.eq_ignore_ascii_case(name)).then_some(address)
}

fn listed(hosts_file: &str, name: &str) -> Vec<IpAddr> {
    hosts_file.lines().filter_map(|line| address_for(line, name)?.parse().ok()).collect()
}

/// The hosts file with `name` leading to `address`, and every other line as it was.
pub fn fix(hosts_file: &str, name: &str, address: IpAddr) -> String {
    let mut fixed = String::new();
    for line in hosts_file.split_inclusive('\n') {
        match address_for(line, name) {
            None => fixed.push_str(line),
            // The line's other names are this machine's own.
            Some(old) if old.parse().is_ok_and(|old: IpAddr| old.is_loopback()) => {
                fixed.extend(line.split_inclusive(char::is_whitespace).map(|word| {
                    match word.split_at(word.trim_end().len()) {
                        (found, space) if found.eq_ignore_ascii_case(name) => space,
                        _ => word,
                    }
                }));
            }
            // The line's other names are aliases of the same peer, and move with it.
            Some(old) => fixed.push_str(&line.replacen(old, &address.to_string(), 1)),
        }
    }
    if listed(&fixed, name).is_empty() {
        let separator = if fixed.is_empty() || fixed.ends_with('\n') { "" } else { "\n" };
        fixed.push_str(&format!("{separator}{address} {name}\n"));
    }
    fixed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fixed(text: &str) -> String {
        fix(text, "w1", "10.0.0.9".parse().unwrap())
    }

    #[test]
    fn adds_a_line_and_keeps_the_rest() {
        assert_eq!(fixed("# 10.0.0.1 w1\n10.0.0.2 w10"), "# 10.0.0.1 w1\n10.0.0.2 w10\n10.0.0.9 w1\n");
        assert_eq!(fixed(""), "10.0.0.9 w1\n");
    }

    #[test]
    fn moves_a_peer_with_its_aliases() {
        assert_eq!(fixed("10.0.0.1\tw1.local  w1 # rack 2\r\n"), "10.0.0.9\tw1.local  w1 # rack 2\r\n");
    }

    #[test]
    fn never_moves_localhost() {
        assert_eq!(fixed("127.0.0.1 localhost w1\n"), "127.0.0.1 localhost \n10.0.0.9 w1\n");
    }
}
