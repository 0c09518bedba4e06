//! Works out from a host's settings where its etcd listens, and which TLS files a client needs.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use itertools::Itertools;

use crate::member::Url;
use crate::service::Service;
use crate::version::Version;

/// The URLs and TLS files with which one host's etcd is reached.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoints {
    pub version: Version,
    /// As dialled from the host itself.
    pub client_url: Url,
    /// Where it serves HTTP, if `client_url` serves only gRPC.
    pub http_url: Option<Url>,
    pub peer_url: Url,
    /// The scheme that a peer URL should get where no other member shows one.
    pub peer_scheme: String,
    /// Names that its certificates may carry.
    pub names: Vec<String>,
    pub client_files: TlsFiles,
    pub peer_files: TlsFiles,
    /// `peer-client-cert-file` and its key, with which it dials its peers in place of `peer_files`.
    pub peer_client_files: Option<TlsFiles>,
    /// Where etcd keeps the certificates that it makes under `auto-tls` and `peer-auto-tls`.
    pub client_self_signed: Option<String>,
    pub peer_self_signed: Option<String>,
    /// The files that the host's settings give to etcdctl, if any.
    pub admin_files: TlsFiles,
}

/// The paths of a CA, a certificate and its key on a host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TlsFiles {
    pub ca: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl Endpoints {
    /// The endpoints of the process that runs now.
    pub fn running(service: &Service) -> Self {
        Self::read(service, |key| service.running(key))
    }

    /// The endpoints that etcd will have after its next start.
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
        let admin =
            |names: [&str; 2]| names.iter().find_map(|name| service.ctl(name)).map(|path| service.resolve(path));
        let named = ["advertise-client-urls", "initial-advertise-peer-urls", "listen-client-urls", "listen-peer-urls"];
        // etcd ignores auto-tls where a certificate is given.
        let self_signed = |prefix: &str, directory: &str| {
            let is_on = is_true(setting(&format!("{prefix}auto-tls"))) && files(prefix).certificate.is_none();
            is_on.then(|| format!("{}/fixtures/{directory}/cert.pem", service.data_dir()))
        };
        let (peer_files, peer_self_signed) = (files("peer-"), self_signed("peer-", "peer"));
        let peer_urls = ["listen-peer-urls", "initial-advertise-peer-urls"].into_iter().flat_map(urls).collect_vec();
        let is_peer_tls = match peer_urls.is_empty() {
            true => peer_files.certificate.is_some() || peer_self_signed.is_some(),
            false => peer_urls.iter().any(Url::is_tls),
        };
        let peer_client_files = path("peer-client-cert-file").map(|certificate| TlsFiles {
            ca: peer_files.ca.clone(),
            certificate: Some(certificate),
            key: path("peer-client-key-file"),
        });
        let http_urls = Some(urls("listen-client-http-urls")).filter(|urls| !urls.is_empty());
        Self {
            version: service.version,
            client_url: local(service.on_host(urls("listen-client-urls")), 2379),
            http_url: http_urls.map(|urls| local(service.on_host(urls), 2379)),
            peer_url: local(service.on_host(urls("listen-peer-urls")), 2380),
            peer_scheme: if is_peer_tls { "https" } else { "http" }.to_owned(),
            names: named.into_iter().flat_map(urls).map(|url| url.host).chain([service.name()]).collect(),
            client_files: files(""),
            peer_files,
            peer_client_files,
            client_self_signed: self_signed("", "client"),
            peer_self_signed,
            admin_files: TlsFiles {
                ca: admin(["ETCDCTL_CACERT", "ETCDCTL_CA_FILE"]),
                certificate: admin(["ETCDCTL_CERT", "ETCDCTL_CERT_FILE"]),
                key: admin(["ETCDCTL_KEY", "ETCDCTL_KEY_FILE"]),
            },
        }
    }

    pub fn has_client_certificate(&self) -> bool {
        self.client_files.certificate.is_some() || self.client_self_signed.is_some()
    }

    /// Whether gRPC or HTTP is dialled with TLS.
    pub fn is_client_tls(&self) -> bool {
        self.client_url.is_tls() || self.http_url.as_ref().is_some_and(Url::is_tls)
    }
}

/// Reads a boolean as Go does.
pub fn is_true(setting: Option<&str>) -> bool {
    matches!(setting, Some("1" | "t" | "T" | "true" | "TRUE" | "True"))
}

/// Picks the listener to dial from the host itself. A plain one is preferred, since it needs no certificate.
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

    fn endpoints(settings: &[(&str, &str)]) -> Endpoints {
        Endpoints::configured(&Service::sample(Version::new(3, 5, 30), settings))
    }

    #[test]
    fn certificates_without_urls_mean_https() {
        assert_eq!(endpoints(&[]).peer_scheme, "http");
        assert_eq!(endpoints(&[("peer-cert-file", "/a")]).peer_scheme, "https");
        assert_eq!(endpoints(&[("peer-auto-tls", "1")]).peer_scheme, "https");
        assert_eq!(endpoints(&[("peer-cert-file", "/a"), ("listen-peer-urls", "http://a:1")]).peer_scheme, "http");
    }

    #[test]
    fn finds_the_second_port_and_the_other_certificates() {
        let found = endpoints(&[
            ("data-dir", "/data"),
            ("listen-client-http-urls", "http://0.0.0.0:2382"),
            ("auto-tls", "true"),
            ("peer-auto-tls", "true"),
            ("peer-cert-file", "/serves"),
            ("peer-client-cert-file", "/dials"),
        ]);
        assert_eq!(found.http_url.unwrap().to_string(), "http://127.0.0.1:2382");
        assert_eq!(found.client_self_signed.unwrap(), "/data/fixtures/client/cert.pem");
        assert_eq!(found.peer_self_signed, None);
        assert_eq!(found.peer_client_files.unwrap().certificate.unwrap(), "/dials");
    }
}
