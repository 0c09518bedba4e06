//! Provisioning a cluster, and checking it from outside.

use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;

use super::layout::Settings;
use super::{Authority, Client, Identity, Layout, Ledger, containers};
use crate::{Host, Kind, in_parallel, wait_for};

/// How a site sets etcd up. It holds no list of hosts, since tests change that.
pub struct Cluster {
    pub layout: Layout,
    tls: Option<(Authority, Arc<ClientConfig>)>,
    overrides: Settings,
    /// Is set once quorate has moved a plain cluster's peers to TLS.
    pub has_peer_tls: bool,
}

impl Cluster {
    /// Where members keep `ca.pem`, `member.pem` and `member-key.pem`.
    pub const CERTIFICATES: &str = "/etc/ssl/etcd/ssl";
    /// That of etcd's user root, where a test turns authentication on.
    pub const PASSWORD: &str = "r00t-s3cret";

    pub fn new(layout: Layout) -> Cluster {
        let cluster = Cluster { layout, tls: None, overrides: Settings::new(), has_peer_tls: false };
        if layout == Layout::Kubespray || layout.has_containers() { cluster.with_tls() } else { cluster }
    }

    /// Mutual TLS for clients and peers, under a new authority.
    pub fn with_tls(self) -> Cluster {
        let authority = Authority::new("etcd-ca");
        let config = authority.client_config();
        Cluster { tls: Some((authority, config)), ..self }
    }

    /// Adds or replaces a setting on every host, by its flag's name. An empty value takes the setting away.
    pub fn with(mut self, flag: &str, value: &str) -> Cluster {
        self.overrides.push((flag.to_owned(), value.to_owned()));
        self
    }

    pub fn authority(&self) -> Option<&Authority> {
        self.tls.as_ref().map(|(authority, _)| authority)
    }

    pub fn member_name(&self, host: &Host) -> String {
        if self.layout == Layout::Kubespray { format!("etcd-{}", host.name) } else { host.name.clone() }
    }

    pub fn peer_url(&self, host: &Host) -> String {
        let url = self.url(host, 2380);
        if self.has_peer_tls { url.replace("http://", "https://") } else { url }
    }

    pub fn client_url(&self, host: &Host) -> String {
        self.url(host, 2379)
    }

    fn url(&self, host: &Host, port: u16) -> String {
        let name = if self.layout == Layout::Mantl { host.name.clone() } else { host.address().to_string() };
        format!("{}://{name}:{port}", self.scheme())
    }

    fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// The data directory, as the host's own programs name it.
    pub fn data_dir(&self, host: &Host) -> String {
        host.locate(self.layout.data_dir())
    }

    /// Configures and enables etcd on `host` as a provisioning run that knows `peers` would, and does not start it.
    pub fn provision(&self, host: &Host, peers: &[Host]) {
        self.provision_with(host, peers, &[]);
    }

    /// As [`provision`](Self::provision), for a host that is to join. Under kubeadm it gets only a kubelet and the CA.
    pub fn provision_spare(&self, host: &Host, peers: &[Host]) {
        match self.authority().filter(|_| self.layout == Layout::Kubeadm) {
            Some(authority) => {
                self.install_certificates(host, authority);
                containers::install_kubelet(host);
            }
            None => self.provision(host, peers),
        }
    }

    /// As [`provision`](Self::provision), with this host's own overrides, which work as in [`with`](Self::with).
    pub fn provision_with(&self, host: &Host, peers: &[Host], overrides: &[(&str, &str)]) {
        let mut settings = self.settings(host, peers);
        let shared = self.overrides.iter().map(|(flag, value)| (flag.as_str(), value.as_str()));
        for (flag, value) in shared.chain(overrides.iter().copied()) {
            settings.retain(|(other, _)| other != flag);
            if !value.is_empty() {
                settings.push((flag.to_owned(), value.to_owned()));
            }
        }
        if let Some(authority) = self.authority() {
            self.install_certificates(host, authority);
        }
        if self.layout == Layout::Mantl {
            let lines: String = peers.iter().map(|peer| format!("{}  {}\n", peer.address(), peer.name)).collect();
            host.write("/etc/hosts", format!("127.0.0.1 localhost\n{lines}"));
        }
        self.layout.install(host, &settings);
    }

    fn settings(&self, host: &Host, peers: &[Host]) -> Settings {
        let listen = |address: &str, port: u16| format!("{}://{address}:{port}", self.scheme());
        let own = if self.layout == Layout::Mantl { "0.0.0.0".to_owned() } else { host.address().to_string() };
        let mut clients = listen(&own, 2379);
        if self.layout != Layout::Mantl && host.kind() == Kind::Namespaces {
            clients += &format!(",{}", listen("127.0.0.1", 2379));
        }
        let list: Vec<_> =
            peers.iter().map(|peer| format!("{}={}", self.member_name(peer), self.peer_url(peer))).collect();

        let mut settings = Settings::new();
        let mut set = |flag: &str, value: &str| settings.push((flag.to_owned(), value.to_owned()));
        set("name", &self.member_name(host));
        set("data-dir", &self.data_dir(host));
        set("listen-peer-urls", &listen(&own, 2380));
        set("listen-client-urls", &clients);
        set("advertise-client-urls", &self.client_url(host));
        set("initial-advertise-peer-urls", &self.peer_url(host));
        set("initial-cluster", &list.join(","));
        set("initial-cluster-token", "lab");
        if self.layout != Layout::Mantl {
            set("initial-cluster-state", "new");
        }
        if !matches!(host.image.etcd, Some("3.1" | "3.2" | "3.3")) {
            set("enable-v2", "true");
        }
        if self.layout == Layout::Yaml && !matches!(host.image.etcd, Some("3.1" | "3.2")) {
            // The flag is on by default, but not the config file's key.
            set("enable-grpc-gateway", "true");
        }
        if self.tls.is_some() {
            let file = |name: &str| host.locate(&format!("{}/{name}.pem", Cluster::CERTIFICATES));
            for side in ["", "peer-"] {
                set(&format!("{side}trusted-ca-file"), &file("ca"));
                set(&format!("{side}cert-file"), &file("member"));
                set(&format!("{side}key-file"), &file("member-key"));
                set(&format!("{side}client-cert-auth"), "true");
            }
        }
        settings
    }

    /// Gives `host` a certificate from `authority`, which need not be the cluster's, and has it trust that authority.
    pub fn install_certificates(&self, host: &Host, authority: &Authority) {
        if self.layout == Layout::Kubeadm {
            host.write(&format!("{}/ca.crt", containers::PKI), authority.certificate_pem());
            return host.write(&format!("{}/ca.key", containers::PKI), authority.key_pem());
        }
        let (certificate, key) = authority.issue(&[&host.name, &host.address().to_string(), "localhost", "127.0.0.1"]);
        for (name, pem) in [("ca", authority.certificate_pem()), ("member", certificate), ("member-key", key)] {
            host.write(&format!("{}/{name}.pem", Cluster::CERTIFICATES), pem);
        }
        let (folder, user) = (host.locate(Cluster::CERTIFICATES), self.layout.user(host));
        host.sh(&format!("chown -R {user} {folder}; chmod -R go= {folder}"));
    }

    /// Provisions and starts a new cluster, waits until every member serves, and gives its ID. It holds no keys.
    pub fn found(&self, hosts: &[Host]) -> u64 {
        in_parallel(hosts, |host| self.provision(host, hosts));
        self.start(hosts);
        self.wait_until_serving(hosts);
        self.identity(&hosts[0]).cluster
    }

    /// Starts etcd as an administrator would, and does not wait for it.
    pub fn start(&self, hosts: &[Host]) {
        in_parallel(hosts, |host| host.sh(&self.layout.control(host, "start")));
    }

    pub fn stop(&self, hosts: &[Host]) {
        in_parallel(hosts, |host| host.sh(&self.layout.control(host, "stop")));
    }

    /// Whether the host's service manager says that etcd is up.
    pub fn is_active(&self, host: &Host) -> bool {
        host.try_sh(&self.layout.control(host, "status")).code == Some(0)
    }

    /// The ID of etcd's process, or 0. It changes with every restart.
    pub fn pid(&self, host: &Host) -> u32 {
        let query = match self.layout {
            Layout::Commands => {
                format!("{} && cat {}", self.layout.control(host, "status"), host.locate("/run/etcd.pid"))
            }
            layout if layout.has_containers() => "pgrep --newest -x etcd".to_owned(),
            _ => "systemctl show etcd --property MainPID --value".to_owned(),
        };
        host.try_sh(&query).stdout.trim().parse().unwrap_or(0)
    }

    pub fn log(&self, host: &Host) -> String {
        super::log(host)
    }

    /// The bytes of the host's raft log, without the zeros that etcd allocates ahead. A key that it holds is among them.
    pub fn raft_log_text(&self, host: &Host) -> String {
        let folder = host.path(&format!("{}/member/wal", self.layout.data_dir()));
        let files = std::fs::read_dir(folder).expect("the host has a log").flatten().map(|entry| entry.path());
        let mut text = String::new();
        for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "wal")) {
            let bytes = std::fs::read(file).expect("the log reads");
            let zeros = bytes.rchunks(4096).take_while(|&block| block == [0; 4096]).count() * 4096;
            text += &String::from_utf8_lossy(&bytes[..bytes.len() - zeros]);
        }
        text
    }

    pub fn client(&self, host: &Host) -> Client {
        let tls = self.tls.as_ref().map(|(_, config)| Arc::clone(config));
        Client { host: host.clone(), tls, timeout: Duration::from_secs(10), token: Arc::default() }
    }

    #[track_caller]
    pub fn identity(&self, host: &Host) -> Identity {
        wait_for(&format!("{} tells its IDs", host.name), || self.client(host).identity())
    }

    /// Waits until each host serves a read that needs a quorum.
    #[track_caller]
    pub fn wait_until_serving(&self, hosts: &[Host]) {
        for host in hosts {
            let client = self.client(host).with_timeout(Duration::from_secs(2));
            wait_for(&format!("{} serves reads", host.name), || client.get("any"));
        }
    }

    /// Starts a client that writes through these hosts in turn, and returns once some writes are in.
    pub fn ledger(&self, hosts: &[Host]) -> Ledger {
        let ledger = self.ledger_while_down(hosts);
        ledger.wait_for_more(5);
        ledger
    }

    /// As [`ledger`](Self::ledger), for a cluster that may take no writes yet.
    pub fn ledger_while_down(&self, hosts: &[Host]) -> Ledger {
        Ledger::open(hosts.iter().map(|host| self.client(host)).collect())
    }

    /// Asserts that exactly these hosts vote, in one cluster, each under its own service and holding all of `keys`.
    #[track_caller]
    pub fn assert_whole(&self, hosts: &[Host], cluster_id: Option<u64>, keys: &[String]) {
        let cluster_id = cluster_id.unwrap_or_else(|| self.identity(&hosts[0]).cluster);
        let mut expected: Vec<_> = hosts.iter().map(|host| (vec![self.peer_url(host)], false)).collect();
        expected.sort();
        for host in hosts {
            let (name, client) = (&host.name, self.client(host));
            assert_eq!(self.identity(host).cluster, cluster_id, "{name} is in another cluster");
            let held = wait_for(&format!("{name} serves reads"), || client.keys(""));
            let lost = keys.iter().filter(|&key| !held.contains(key)).count();
            assert_eq!(lost, 0, "{name} lacks some of {} acknowledged writes", keys.len());

            let members = wait_for(&format!("{name} lists the members"), || client.members());
            let mut listed: Vec<_> = members.into_iter().map(|member| (member.peer_urls, member.learner)).collect();
            listed.sort();
            assert_eq!(listed, expected, "{name} lists other members (peer URLs, learner)");

            crate::wait_until(&format!("{name} runs etcd under its service"), || self.is_active(host));
            let strangers = host.sh(&format!("find {}/member ! -user {}", self.data_dir(host), self.layout.user(host)));
            assert_eq!(strangers, "", "{name} has data that etcd's user does not own");
        }
    }

    /// Cuts every member's power at once, and asserts that the same cluster comes back unaided.
    #[track_caller]
    pub fn assert_survives_power_cut(&self, hosts: &[Host], keys: &[String]) {
        let cluster_id = self.identity(&hosts[0]).cluster;
        self.cut_power(hosts);
        self.assert_whole(hosts, Some(cluster_id), keys);
    }

    /// Cuts these hosts' power at once, and boots them again.
    pub fn cut_power(&self, hosts: &[Host]) {
        in_parallel(hosts, Host::power_off);
        in_parallel(hosts, Host::power_on);
        if self.layout == Layout::Commands {
            self.start(hosts);
        }
    }
}
