//! The filters and tests of `ansible.utils` for IP addresses. The filters were built in until Ansible 2.10.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use itertools::Itertools;
use minijinja::Value;

use crate::call::{Builtin, Call, integer, strict};
use crate::data::{is_list, items, list, try_list};
use crate::error::{Outcome, TemplateError, fail};
use crate::python::text;

pub static FILTERS: &[Builtin] = &[
    strict("ipaddr", "query", |subject, call| filter(subject, call, |_| true)),
    strict("ipv4", "query", |subject, call| filter(subject, call, IpAddr::is_ipv4)),
    strict("ipv6", "query", |subject, call| filter(subject, call, IpAddr::is_ipv6)),
    strict("ipwrap", "", |subject, _| match is_list(subject) {
        true => Ok(list(items(subject)?.iter().map(wrap))),
        false => Ok(wrap(subject)),
    }),
    strict("ipmath", "amount", |subject, call| {
        let address = Address::required(subject)?.net.addr();
        let moved = number(address).checked_add_signed(call.integer("amount")?.unwrap_or(0).into());
        moved
            .and_then(|moved| like(address, moved))
            .map(show)
            .ok_or_else(|| TemplateError::new("the result is no address"))
    }),
    strict("nthhost", "query", |subject, call| {
        let (address, index) = (Address::required(subject)?, call.text("query")?.parse().map_err(TemplateError::new)?);
        Ok(address.nth(index).map_or(false.into(), show))
    }),
    strict("network_in_network", "test", |subject, call| {
        Ok(Address::required(subject)?.net.contains(&Address::required(&call.required("test")?)?.net).into())
    }),
    strict("network_in_usable", "test", |subject, call| {
        let (usable, inner) = (Address::required(subject)?.usable(), Address::required(&call.required("test")?)?.net);
        Ok(usable.is_some_and(|(first, last)| first <= inner.network() && inner.broadcast() <= last).into())
    }),
    strict("next_nth_usable", "offset", |subject, call| nth_usable(subject, call, 1)),
    strict("previous_nth_usable", "offset", |subject, call| nth_usable(subject, call, -1)),
    strict("ipsubnet", "query index", subnet),
    strict("cidr_merge", "", |subject, _| {
        let networks =
            items(subject)?.iter().map(|item| Ok(Address::required(item)?.net.trunc())).collect::<Outcome<_>>()?;
        try_list(IpNet::aggregate(&networks).into_iter().map(|network| Ok(show(network))))
    }),
];

pub static TESTS: &[Builtin] = &[
    strict("ip", "", |subject, _| is_network(subject, |_| true)),
    strict("ipv4", "", |subject, _| is_network(subject, |net| net.addr().is_ipv4())),
    strict("ipv6", "", |subject, _| is_network(subject, |net| net.addr().is_ipv6())),
    strict("ip_address", "", |subject, _| is_address(subject, |_| true)),
    strict("ipv4_address", "", |subject, _| is_address(subject, IpAddr::is_ipv4)),
    strict("ipv6_address", "", |subject, _| is_address(subject, IpAddr::is_ipv6)),
    strict("loopback", "", |subject, _| is_address(subject, IpAddr::is_loopback)),
    strict("multicast", "", |subject, _| is_address(subject, IpAddr::is_multicast)),
    strict("in_network subnet_of", "network", |subject, call| {
        let outer = Address::parse(&call.required("network")?);
        is_network(subject, |net| outer.is_some_and(|outer| outer.net.contains(&net)))
    }),
    strict("supernet_of", "network", |subject, call| {
        let inner = Address::parse(&call.required("network")?);
        is_network(subject, |net| inner.is_some_and(|inner| net.contains(&inner.net)))
    }),
];

/// An address alone is a network of one. One with a prefix must be its network's first.
fn is_network(subject: &Value, test: impl FnOnce(IpNet) -> bool) -> Outcome {
    Ok(Address::parse(subject).is_some_and(|Address { net, .. }| net == net.trunc() && test(net)).into())
}

fn is_address(subject: &Value, test: fn(&IpAddr) -> bool) -> Outcome {
    Ok(Address::parse(subject).is_some_and(|it| !it.has_prefix && test(&it.net.addr())).into())
}

fn nth_usable(subject: &Value, call: &Call<'_>, direction: i128) -> Outcome {
    let step = i128::from(integer(&call.required("offset")?)?) * direction;
    Ok(Address::parse(subject).map_or(false.into(), |address| address.neighbour(step).into()))
}

struct Address {
    net: IpNet,
    has_prefix: bool,
}

fn show(value: impl ToString) -> Value {
    value.to_string().into()
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// The address with that number in the same family.
fn like(family: IpAddr, number: u128) -> Option<IpAddr> {
    match family {
        IpAddr::V4(_) => Some(Ipv4Addr::from_bits(number.try_into().ok()?).into()),
        IpAddr::V6(_) => Some(Ipv6Addr::from_bits(number).into()),
    }
}

/// What is no address gives `false`, and an address that does not meet the query gives null. A list loses both.
fn filter(subject: &Value, call: &Call<'_>, family: fn(&IpAddr) -> bool) -> Outcome {
    let query = call.text_or("query", "")?;
    let answer = |value: &Value| match Address::parse(value).filter(|address| family(&address.net.addr())) {
        Some(address) => address.answer(&query),
        None => Ok(Some(false.into())),
    };
    if is_list(subject) {
        return try_list(
            items(subject)?.iter().filter_map(|item| answer(item).map(|it| it.filter(Value::is_true)).transpose()),
        );
    }
    Ok(answer(subject)?.into())
}

fn wrap(value: &Value) -> Value {
    match Address::parse(value) {
        Some(Address { net: IpNet::V6(net), has_prefix: true }) => {
            format!("[{}]/{}", net.addr(), net.prefix_len()).into()
        }
        Some(Address { net: IpNet::V6(net), .. }) => format!("[{}]", net.addr()).into(),
        _ => value.clone(),
    }
}

/// With a prefix length: of a network, how many such subnets it has, or the one at `index`; of an address, the
/// network of that length around it.
fn subnet(subject: &Value, call: &Call<'_>) -> Outcome {
    let Some(Address { net, .. }) = Address::parse(subject) else { return Ok(false.into()) };
    let Some(length) = call.optional("query")? else { return Ok(show(net)) };
    let length: u8 = text(&length).parse().map_err(|_| TemplateError::new("the query must be a prefix length"))?;
    let around = IpNet::new(net.addr(), length).map_err(TemplateError::new)?.trunc();
    if net.prefix_len() == net.max_prefix_len() {
        return Ok(show(around));
    }
    let count = length.checked_sub(net.prefix_len()).and_then(|bits| 1_u128.checked_shl(bits.into()));
    let Some(count) = count else { return fail("the subnet is larger than the network") };
    let Some(index) = call.integer("index")? else { return Ok(show(count)) };
    let index = u128::try_from(index).ok().or(count.checked_add_signed(index.into())).filter(|index| *index < count);
    let start =
        index.and_then(|index| like(net.addr(), number(net.network()) + index * (number(around.hostmask()) + 1)));
    Ok(start.map_or(false.into(), |start| format!("{start}/{length}").into()))
}

impl Address {
    fn parse(value: &Value) -> Option<Self> {
        let whole = value.is_true().then(|| text(value))?;
        let (address, prefix) =
            whole.split_once('/').map_or((whole.as_str(), None), |(address, prefix)| (address, Some(prefix)));
        let address = match address.parse::<u128>() {
            Ok(number) => like(Ipv4Addr::UNSPECIFIED.into(), number).unwrap_or(Ipv6Addr::from_bits(number).into()),
            Err(_) => address.parse().ok()?,
        };
        let net = match prefix.map(|prefix| (prefix.parse(), prefix.parse())) {
            None => address.into(),
            Some((Ok(length), _)) => IpNet::new(address, length).ok()?,
            Some((_, mask)) => IpNet::with_netmask(address, mask.ok()?).ok()?,
        };
        Some(Self { net, has_prefix: prefix.is_some() })
    }

    fn required(value: &Value) -> Outcome<Self> {
        Self::parse(value)
            .ok_or_else(|| TemplateError::new(format_args!("'{}' is not an IP address or network", text(value))))
    }

    /// One less than the number of addresses, which for `::/0` would not fit.
    fn span(&self) -> u128 {
        number(self.net.hostmask())
    }

    /// Counts from the end if negative.
    fn nth(&self, index: i128) -> Option<IpAddr> {
        let offset = u128::try_from(index).ok().or_else(|| self.span().checked_add_signed(index + 1))?;
        like(self.net.addr(), number(self.net.network()) + Some(offset).filter(|offset| *offset <= self.span())?)
    }

    fn usable(&self) -> Option<(IpAddr, IpAddr)> {
        let margin = i128::from(self.span() > 1);
        self.nth(margin).zip(self.nth(-1 - margin)).filter(|_| self.span() > 0)
    }

    fn neighbour(&self, step: i128) -> Option<Value> {
        let (first, last) = self.usable()?;
        let next = like(first, number(self.net.addr()).checked_add_signed(step)?)?;
        (first..=last).contains(&next).then(|| show(next))
    }

    fn answer(&self, query: &str) -> Outcome<Option<Value>> {
        let (net, address, span) = (self.net, self.net.addr(), self.span());
        let itself = || if self.has_prefix { show(net) } else { show(address) };
        let is_network = span > 0 && address == net.network();
        let is_host = !is_network || span == 1;
        Ok(match query {
            "" => Some(itself()),
            "bool" => Some(true.into()),
            "address" | "ip" => (is_host || address.is_ipv6()).then(|| show(address)),
            "host" => is_host.then(|| show(net)),
            "address/prefix" | "ip/prefix" | "gateway" | "gw" | "hostnet" | "router" => {
                Some(if is_host { show(net) } else { false.into() })
            }
            "first_usable" | "last_usable" | "range_usable" | "next_usable" | "previous_usable" if span == 0 => {
                return fail(format_args!("{address} is not a network"));
            }
            "network_wildcard" => Some(format!("{} {}", net.network(), net.hostmask()).into()),
            "ip_netmask" => (is_host && span > 0).then(|| format!("{address} {}", net.netmask()).into()),
            "net" => is_network.then(|| show(net)),
            "cidr" => Some(show(net)),
            "subnet" | "network/prefix" => Some(show(net.trunc())),
            "network" | "network_id" => Some(show(net.network())),
            "network_netmask" => Some(format!("{} {}", net.network(), net.netmask()).into()),
            "netmask" => Some(show(net.netmask())),
            "hostmask" | "wildcard" => Some(show(net.hostmask())),
            "prefix" => Some(net.prefix_len().into()),
            "broadcast" => (span > 1).then(|| show(net.broadcast())),
            "size" => Some(span.saturating_add(1).into()),
            "size_usable" => Some(if span == 1 { 2 } else { span.saturating_sub(1) }.into()),
            "first_usable" => self.usable().map(|(first, _)| show(first)),
            "last_usable" => self.usable().map(|(_, last)| show(last)),
            "range_usable" => self.usable().map(|(first, last)| format!("{first}-{last}").into()),
            "next_usable" => self.neighbour(1),
            "previous_usable" => self.neighbour(-1),
            "int" if self.has_prefix => Some(format!("{}/{}", number(address), net.prefix_len()).into()),
            "int" => Some(number(address).into()),
            "version" => Some(if address.is_ipv4() { 4 } else { 6 }.into()),
            "type" => Some(if is_network { "network" } else { "address" }.into()),
            "revdns" => Some(reverse_name(address).into()),
            "wrap" => Some(wrap(&itself())),
            "ipv4" | "v4" => Some(if address.is_ipv4() { itself() } else { false.into() }),
            "ipv6" | "v6" if address.is_ipv6() => Some(itself()),
            "ipv6" | "v6" => Some(format!("::ffff:{address}/{}", net.prefix_len() + 96).into()),
            "loopback" | "lo" => address.is_loopback().then(itself),
            "multicast" => address.is_multicast().then(itself),
            "unicast" => (!address.is_multicast()).then(itself),
            "link-local" => is_within(address, LINK_LOCAL).then(itself),
            "private" => is_private(address).then(itself),
            "public" => (!is_private(address) && !address.is_multicast()).then(itself),
            _ => match (query.parse::<i128>(), Self::parse(&query.into())) {
                (Ok(_), _) if span == 0 => Some(itself()),
                (Ok(index), _) => {
                    Some(self.nth(index).map_or(false.into(), |host| format!("{host}/{}", net.prefix_len()).into()))
                }
                (_, Some(range)) => range.net.contains(&net).then(itself),
                _ => return fail(format_args!("unknown query '{query}'")),
            },
        })
    }
}

const LINK_LOCAL: &str = "169.254.0.0/16 fe80::/10";

/// Whether IANA lists it as not globally reachable.
fn is_private(address: IpAddr) -> bool {
    const RANGES: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
        192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 ::/127 ::ffff:0:0/96 \
        64:ff9b:1::/48 100::/64 2001::/23 2001:db8::/32 2002::/16 fc00::/7 fe80::/10";
    is_within(address, RANGES) && !is_within(address, "192.0.0.9/32 192.0.0.10/32")
}

fn is_within(address: IpAddr, ranges: &str) -> bool {
    ranges.split(' ').flat_map(str::parse::<IpNet>).any(|range| range.contains(&address))
}

fn reverse_name(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => format!("{}.in-addr.arpa.", address.octets().iter().rev().join(".")),
        IpAddr::V6(address) => format!("{}.ip6.arpa.", hex::encode(address.octets()).chars().rev().join(".")),
    }
}
