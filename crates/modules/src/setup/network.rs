//! Interfaces, addresses, default routes and the resolver.

use ipnet::{IpNet, Ipv4Net};
use serde_json::{Value as Json, json};

use super::facts::{Facts, merged};
use super::survey::Survey;
use crate::external::is_reserved_fact;

const PROMISCUOUS: u32 = 0x100;

/// One line of `ip -oneline address`.
struct Address<'a> {
    device: &'a str,
    network: IpNet,
    words: Vec<&'a str>,
}

impl<'a> Address<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let words: Vec<&str> = line.split('\\').next()?.split_whitespace().collect();
        let [_, device, "inet" | "inet6", address, ..] = words[..] else { return None };
        // A point-to-point address has no prefix of its own.
        let network = address.parse().or_else(|_| address.parse::<std::net::IpAddr>().map(IpNet::from)).ok()?;
        Some(Self { device, network, words })
    }

    /// `eth0:1`, if the address has an alias.
    fn label(&self) -> &'a str {
        self.words.last().filter(|_| self.network.addr().is_ipv4()).unwrap_or(&self.device)
    }

    fn facts(&self) -> Json {
        let (address, prefix) = (self.network.addr().to_string(), self.network.prefix_len().to_string());
        match self.network {
            IpNet::V4(network) => json!({
                "address": address,
                "broadcast": after(&self.words, "brd").unwrap_or_default(),
                "netmask": network.netmask().to_string(),
                "network": Ipv4Net::network(&network).to_string(),
                "prefix": prefix,
            }),
            IpNet::V6(_) => json!({ "address": address, "prefix": prefix, "scope": after(&self.words, "scope") }),
        }
    }
}

fn after<'a>(words: &[&'a str], keyword: &str) -> Option<&'a str> {
    words.windows(2).find(|pair| pair[0] == keyword).map(|pair| pair[1])
}

fn push(facts: &mut Json, list: &str, item: Json) {
    match &mut facts[list] {
        Json::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}

pub fn network(survey: &Survey) -> Json {
    let addresses: Vec<Address> = survey.field("network").lines().filter_map(Address::parse).collect();
    let names = survey.matching("/sys/class/net/", "/mtu");
    let mut interfaces: Facts = names.map(|name| (name.to_owned(), interface(survey, name))).collect();
    for address in &addresses {
        let interface = interfaces.entry(address.label()).or_insert_with(|| json!({}));
        match address.network {
            IpNet::V4(_) if interface.get("ipv4").is_none() => interface["ipv4"] = address.facts(),
            IpNet::V4(_) => push(interface, "ipv4_secondaries", address.facts()),
            IpNet::V6(_) => push(interface, "ipv6", address.facts()),
        }
    }
    let all = |is_v4: bool| {
        let all = addresses.iter().map(|address| address.network.addr());
        all.filter(|address| address.is_ipv4() == is_v4 && !address.is_loopback()).collect::<Vec<_>>()
    };
    let facts = json!({
        "interfaces": interfaces.keys().map(|name| name.replace(':', "_")).collect::<Vec<_>>(),
        "all_ipv4_addresses": all(true),
        "all_ipv6_addresses": all(false),
        "default_ipv4": default_route(survey, "8.8.8.8", &addresses, &interfaces),
        "default_ipv6": default_route(survey, "2404:6800:400a:800::1012", &addresses, &interfaces),
    });
    // An interface must not be able to take the place of a connection variable, or of one of these facts.
    let reserved = |name: &str| {
        facts.get(name).is_some() || is_reserved_fact(&format!("ansible_{}", name.replace(['-', ':'], "_")))
    };
    let interfaces = interfaces.into_iter().filter(|(name, _)| !reserved(name));
    let interfaces: Vec<_> = interfaces.map(|(name, facts)| (name.replace(':', "_"), facts)).collect();
    merged(facts, interfaces)
}

fn interface(survey: &Survey, name: &str) -> Json {
    let directory = format!("/sys/class/net/{name}");
    let read = |entry: &str| survey.file(&format!("{directory}/{entry}"));
    let kind = match read("type") {
        _ if survey.has(&format!("{directory}/bridge")) => "bridge",
        _ if survey.has(&format!("{directory}/bonding")) => "bonding",
        "1" => "ether",
        "32" => "infiniband",
        "512" => "ppp",
        "772" => "loopback",
        "65534" => "tunnel",
        _ => "unknown",
    };
    let flags = u32::from_str_radix(read("flags").trim_start_matches("0x"), 16).unwrap_or(0);
    let mut facts = json!({
        "device": name,
        "type": kind,
        "mtu": read("mtu").parse::<u32>().ok(),
        "active": read("operstate") != "down",
        "promisc": flags & PROMISCUOUS != 0,
    });
    if !["", "00:00:00:00:00:00"].contains(&read("address")) {
        facts["macaddress"] = json!(read("address"));
    }
    if let Ok(speed) = read("speed").parse::<i64>() {
        facts["speed"] = json!(speed);
    }
    if kind == "bridge" {
        let ports = format!("{directory}/brif/");
        facts["interfaces"] = survey.present().filter_map(|path| path.strip_prefix(&ports)).collect();
    }
    facts
}

fn default_route(survey: &Survey, destination: &str, addresses: &[Address], interfaces: &Facts) -> Json {
    let mut lines = survey.field("network").lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let route = lines.find(|words| words.first() == Some(&destination)).unwrap_or_default();
    let mut facts = json!({});
    for (fact, keyword) in [("gateway", "via"), ("interface", "dev"), ("address", "src")] {
        after(&route, keyword).inspect(|value| facts[fact] = json!(value));
    }
    let Some(own) = addresses.iter().find(|own| facts["address"] == own.network.addr().to_string()) else {
        return facts;
    };
    if own.network.addr().is_ipv4() {
        facts["alias"] = json!(own.label());
    }
    let interface = interfaces.get(own.device);
    let of_interface = ["macaddress", "mtu", "type"].map(|name| Some((name.to_owned(), interface?.get(name)?.clone())));
    merged(facts, own.facts().as_object().cloned().into_iter().flatten().chain(of_interface.into_iter().flatten()))
}

pub fn resolver(survey: &Survey) -> Json {
    let mut dns = json!({});
    for line in survey.file("/etc/resolv.conf").lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        match words[..] {
            ["nameserver", ref servers @ ..] => servers.iter().for_each(|it| push(&mut dns, "nameservers", json!(it))),
            ["domain", domain, ..] => dns["domain"] = json!(domain),
            [list @ ("search" | "sortlist"), ref items @ ..] => dns[list] = json!(items),
            ["options", ref options @ ..] => {
                let option = |text: &&str| match text.split_once(':') {
                    Some((name, value)) => (name.to_owned(), json!(value)),
                    None => ((*text).to_owned(), json!(true)),
                };
                dns["options"] = json!(options.iter().map(option).collect::<Facts>());
            }
            _ => {}
        }
    }
    json!({ "dns": dns })
}
