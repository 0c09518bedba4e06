//! The TCP connections that a host's kernel lists.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use quorate_base::error::{Error, Result};

use crate::ModuleContext;
use crate::call::lossy;

/// In the order of the kernel's numbers for them, from 1.
pub const ACTIVE_STATES: &[&str] = &["ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT"];

pub struct Socket {
    pub local: IpAddr,
    pub port: u16,
    pub remote: IpAddr,
    pub state: &'static str,
}

pub async fn active(call: &ModuleContext) -> Result<Vec<Socket>> {
    let table = call.run("cat /proc/net/tcp && { cat /proc/net/tcp6 || :; }").await?.text()?;
    Ok(table.lines().filter_map(parse).collect())
}

fn parse(line: &str) -> Option<Socket> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let [_, local, remote, state, ..] = fields[..] else { return None };
    let (local, port) = local.split_once(':')?;
    Some(Socket {
        local: address(local)?,
        port: u16::from_str_radix(port, 16).ok()?,
        remote: address(remote.split_once(':')?.0)?,
        state: ACTIVE_STATES.get(usize::from_str_radix(state, 16).ok()?.checked_sub(1)?)?,
    })
}

/// The kernel prints each four bytes as a number in the host's order, taken here to be little-endian.
fn address(digits: &str) -> Option<IpAddr> {
    let mut bytes = hex::decode(digits).ok()?;
    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    let v4 = <[u8; 4]>::try_from(bytes.as_slice()).map(|bytes| Ipv4Addr::from(bytes).into());
    v4.or(<[u8; 16]>::try_from(bytes.as_slice()).map(|bytes| Ipv6Addr::from(bytes).to_canonical())).ok()
}

/// The addresses that a name has on the host.
pub async fn resolve(call: &ModuleContext, name: &str) -> Result<Vec<IpAddr>> {
    if let Ok(address) = name.parse() {
        return Ok(vec![address]);
    }
    let printed = lossy(&call.script("exec getent -- ahosts \"$1\"", &[name]).await?.stdout);
    let addresses: Vec<_> = printed.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    if addresses.is_empty() { Err(Error::failed(format!("the host cannot resolve {name}"))) } else { Ok(addresses) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mapped_addresses_count_as_ipv4() {
        let socket = parse("0: 0000000000000000FFFF00000100007F:1F90 0200007F:C350 01 0:0").unwrap();
        let summary = format!("{} {} {} {}", socket.local, socket.port, socket.remote, socket.state);
        assert_eq!(summary, "127.0.0.1 8080 127.0.0.2 ESTABLISHED");
        assert!(parse("0: 0100007F:1F90 00000000:0000 0A 0:0").is_none(), "a listener is no connection");
    }
}
