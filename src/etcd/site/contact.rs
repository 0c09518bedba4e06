//! Where one host's etcd listens, and the files that let a client in.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::etcd::member::Url;
use crate::etcd::service::Service;
use crate::etcd::version::Version;

#[derive(Clone, Debug, PartialEq)]
pub struct Contact {
    pub version: Version,
    /// As dialled from the host itself.
    pub client_url: Url,
    pub peer_url: Url,
    /// Names that its certificates may carry.
    pub names: Vec<String>,
    pub client_files: TlsFiles,
    pub peer_files: TlsFiles,
    /// The pair that the site gives etcdctl, if any.
    pub admin_files: TlsFiles,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TlsFiles {
    pub ca: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl Contact {
    /// For the process that runs now.
    pub fn running(service: &Service) -> Self {
        Self::read(service, |key| service.running(key))
    }

    /// For the process that the next start makes.
    pub fn configured(service: &Service) -> Self {
        Self::read(service, |key| service.get(key))
    }

    fn read<'a>(service: &'a Service, setting: impl Fn(&str) -> Option<&'a str>) -> Self {
        let urls = |key: &str| Url::list(setting(key).unwrap_or_default()).unwrap_or_default();
        let path = |key: &str| setting(key).filter(|path| !path.is_empty()).map(|path| service.resolve(path));
        let files = |prefix: &str| TlsFiles {
            ca: path(&format!("{prefix}trusted-ca-file")).or_else(|| path(&format!("{prefix}ca-file"))),
            certificate: path(&format!("{prefix}cert-file")),
            key: path(&format!("{prefix}key-file")),
        };
        let admin = |names: [&str; 2]| names.iter().find_map(|name| service.ctl(name)).map(str::to_owned);
        let named = ["advertise-client-urls", "initial-advertise-peer-urls", "listen-client-urls", "listen-peer-urls"];
        Self {
            version: service.version,
            client_url: local(urls("listen-client-urls"), 2379),
            peer_url: local(urls("listen-peer-urls"), 2380),
            names: named.into_iter().flat_map(urls).map(|url| url.host).chain([service.name()]).collect(),
            client_files: files(""),
            peer_files: files("peer-"),
            admin_files: TlsFiles {
                ca: admin(["ETCDCTL_CACERT", "ETCDCTL_CA_FILE"]),
                certificate: admin(["ETCDCTL_CERT", "ETCDCTL_CERT_FILE"]),
                key: admin(["ETCDCTL_KEY", "ETCDCTL_KEY_FILE"]),
            },
        }
    }
}

/// Picks the listener that needs least: a plain one before one with TLS.
fn local(listeners: Vec<Url>, default_port: u16) -> Url {
    let chosen = listeners.into_iter().filter(|url| url.scheme.starts_with("http")).min_by_key(Url::is_tls);
    let url = chosen.unwrap_or(Url { scheme: "http".to_owned(), host: "localhost".to_owned(), port: default_port });
    match url.address() {
        Some(IpAddr::V6(address)) if address.is_unspecified() => url.with_host(Ipv6Addr::LOCALHOST),
        Some(address) if address.is_unspecified() => url.with_host(Ipv4Addr::LOCALHOST),
        _ if url.host.is_empty() => url.with_host(Ipv4Addr::LOCALHOST),
        _ => url,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dials_a_plain_listener_on_loopback_where_there_is_one() {
        let dialled = |text| local(Url::list(text).unwrap(), 2379).to_string();
        assert_eq!(dialled("https://10.0.0.1:2379,http://0.0.0.0:4001"), "http://127.0.0.1:4001");
        assert_eq!(dialled("https://[::]:2379"), "https://[::1]:2379");
        assert_eq!(dialled("https://10.0.0.1:2379"), "https://10.0.0.1:2379");
        assert_eq!(dialled(""), "http://localhost:2379");
    }
}
