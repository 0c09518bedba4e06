//! TLS stays on, and a certificate that would fail is found before anything changes.

use std::slice::from_ref;

use lab::{Cluster, Host, Layout, Scene, wait_for, wait_until};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, date_time_ymd};

use crate::support::*;

type Fault = fn(&mut CertificateParams);

const FOLDER: &str = Cluster::CERTIFICATES;

/// Writes `NAME.pem` and `NAME-key.pem`, for the host's usual names unless `change` says otherwise.
fn certify(cluster: &Cluster, host: &Host, name: &str, change: impl FnOnce(&mut CertificateParams)) {
    let names = [&host.name, &host.address().to_string(), "127.0.0.1"];
    let (certificate, key) = cluster.authority().unwrap().issue_with(&names, change);
    host.write(&format!("{FOLDER}/{name}.pem"), certificate);
    host.write(&format!("{FOLDER}/{name}-key.pem"), key);
}

#[test]
fn bootstrap_with_certificates_and_no_urls_uses_https() {
    let (lab, cluster) = (lab::require!("3.5"), Cluster::new(Layout::Debian).with_tls());
    let hosts = lab.boot_etcd("3.5", &["node1", "node2"]);
    for host in &hosts {
        cluster.provision(host, from_ref(host));
        host.sh("sed -i '/_URLS=/d; /INITIAL_CLUSTER=/d' /etc/default/etcd");
    }
    lab.write_inventory(&[("etcd", &hosts)]);
    lab.succeed("bootstrap --yes");
    cluster.assert_whole(&hosts, None, &[]);
    assert!(hosts.iter().all(|host| !host.read("/etc/default/etcd").contains("http://")));
}

#[test]
fn a_host_with_tls_does_not_join_a_cluster_without() {
    let scene = spares!(Debian, "3.5", 1 + 1);
    Cluster::new(Layout::Debian).with_tls().provision(&scene.others[0], &scene.hosts());
    without_change(&scene, "add node2 --yes", REFUSED).assert_says("never turns https into http");
    scene.others[0].sh("sed -i '/_URLS=/d' /etc/default/etcd");
    without_change(&scene, "add node2 --yes", REFUSED).assert_says("never turns https into http");
}

#[test]
fn faults_in_a_certificate_are_found_before_the_join() {
    let cluster = Cluster::new(Layout::Debian).with_tls().with("peer-cert-allowed-cn", "node1");
    let scene = Scene::with_spares(lab::require!("3.5"), cluster, "3.5", 1, 1);
    let (cluster, new) = (&scene.cluster, &scene.others[0]);
    let allowed = |request: &mut CertificateParams| request.distinguished_name.push(DnType::CommonName, "node1");
    let is_refused = |cause| drop(scene.quorate("add node2 --yes").assert_code(REFUSED).assert_says(cause));
    is_refused("peer-cert-allowed-cn");
    let faults: [(&str, Fault); 4] = [
        ("is not valid until", |request| request.not_before = date_time_ymd(2999, 1, 1)),
        ("expired at", |request| request.not_after = date_time_ymd(2001, 1, 1)),
        ("serverAuth", |request| request.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]),
        ("clientAuth", |request| request.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth]),
    ];
    for (cause, fault) in faults {
        certify(cluster, new, "member", |request| {
            allowed(request);
            fault(request);
        });
        is_refused(cause);
    }

    // A certificate that may only serve is enough beside a second one for dialling.
    certify(cluster, new, "dialling", allowed);
    let (certificate, key) = (format!("{FOLDER}/dialling.pem"), format!("{FOLDER}/dialling-key.pem"));
    new.sh(&format!(
        "printf 'ETCD_PEER_CLIENT_CERT_FILE={certificate}\nETCD_PEER_CLIENT_KEY_FILE={key}\n' >>/etc/default/etcd"
    ));
    scene.succeed("add node2 --dry-run");

    // From now on its connections leave from a second address.
    let (first, second) =
        (scene.members[0].address(), format!("{}.250.250", new.address().to_string().rsplitn(3, '.').last().unwrap()));
    new.sh(&format!("ip address add {second}/32 dev eth0; ip route add {first} dev eth0 src {second}"));
    is_refused("come from");

    new.sh(&format!("rm {FOLDER}/member* {FOLDER}/dialling*"));
    scene.lab.write("ca-key.pem", cluster.authority().unwrap().key_pem());
    scene.succeed("add node2 --ca-key ca-key.pem --yes").assert_says(&second);
    scene.assert_whole(&scene.hosts(), &[]);
}

#[test]
fn doctor_blames_expired_certificates_for_a_lost_quorum() {
    let scene = Scene::with_spares(lab::require!("3.5"), Cluster::new(Layout::Debian).with_tls(), "3.5", 2, 0);
    scene.cluster.stop(&scene.members);
    certify(&scene.cluster, &scene.members[1], "member", |request| request.not_after = date_time_ymd(2001, 1, 1));
    scene.cluster.start(&scene.members);
    scene.quorate("doctor").assert_code(UNHEALTHY).assert_says("no-quorum").assert_says("peer certificates of node2");
}

#[test]
fn auto_tls_works_for_every_command() {
    let lab = lab::require!("3.4");
    let (hosts, plain) = (lab.boot_etcd("3.4", &["node1", "node2", "node3"]), Cluster::new(Layout::Debian));
    hosts.iter().for_each(|host| plain.provision(host, from_ref(host)));
    plain.provision_with(&hosts[0], &hosts[..1], &[("auto-tls", "true"), ("peer-auto-tls", "true")]);
    hosts[0].sh("sed -i '/_URLS=/d' /etc/default/etcd");
    let etcdctl = |host: &Host, words: &str| {
        host.sh(&format!(
            "etcdctl --endpoints https://127.0.0.1:2379 --insecure-skip-tls-verify --insecure-transport=false {words}"
        ))
    };
    lab.write_inventory(&[("etcd", &hosts[..1])]);
    lab.succeed("bootstrap --yes");
    etcdctl(&hosts[0], "put key kept");

    // The settings of the other two know nothing of TLS.
    lab.write_inventory(&[("etcd", &hosts)]);
    lab.succeed("add node2 --yes");
    lab.succeed("add node3 --as gateway --yes");
    assert!(!hosts[1].read("/etc/default/etcd").contains("http://"));
    for line in ["doctor", "snapshot save saved.db", "restart --yes"] {
        lab.succeed(line);
    }
    hosts[0].power_off();
    lab.write_inventory(&[("etcd", &hosts[..2])]);
    lab.succeed("recover-cluster --lost node1 --yes");
    assert_eq!(etcdctl(&hosts[1], "get key --print-value-only"), "kept\n");
}

#[test]
fn the_one_off_etcd_of_a_rebuild_serves_no_other_user() {
    let scene = spares!(Debian, "3.5", 2 + 0);
    let survivor = &scene.members[1];
    scene.members[0].power_off();
    // The one-off etcd runs until quorate has reached it, which the firewall and then the pause put off.
    survivor.firewall("iif lo tcp dport 20000-30100 tcp flags syn reject with tcp reset");
    let run = scene.start("recover-cluster --lost node1 --yes");
    let command_line = wait_for("the one-off etcd starts", || {
        let found = survivor.try_sh("pgrep -af '^/usr/bin/etcd --force-new-cluster'");
        (found.code == Some(0)).then_some(found.stdout).ok_or("not yet")
    });
    run.pause();
    survivor.firewall("");
    for (flag, path) in [("--listen-client-urls=", "/version"), ("--listen-peer-urls=", "/members")] {
        let url = command_line.split(' ').find_map(|word| word.strip_prefix(flag)).unwrap();
        let pair = format!("{}/quorate-staging/root.pem", scene.cluster.data_dir(survivor));
        let fetch = |curl: &str| survivor.try_sh(&format!("{curl} --http1.1 -fsSkm 5 {url}{path}"));
        let succeeds = |curl: &str| fetch(curl).code == Some(0);
        wait_for("it answers root", || match fetch(&format!("curl --cert {pair}")) {
            answer if answer.code == Some(0) => Ok(()),
            refusal => Err(refusal.stderr),
        });
        assert!(!succeeds("curl"), "{url} wants no certificate");
        assert!(!succeeds(&format!("setpriv --reuid=nobody curl --cert {pair}")), "anyone can read the key");
    }
    run.resume();
    run.wait().assert_code(DONE);
    scene.assert_whole(from_ref(survivor), &[]);
}

#[test]
fn a_new_member_gets_a_port_for_http_like_the_others() {
    let lab = lab::require!("3.5");
    let (hosts, cluster) = (lab.boot_etcd("3.5", &["node1", "node2"]), Cluster::new(Layout::Debian));
    let grpc = format!("http://{}:2378", hosts[0].address());
    let ports = [
        ("listen-client-urls", &*grpc),
        ("advertise-client-urls", &grpc),
        ("listen-client-http-urls", "http://0.0.0.0:2379"),
    ];
    cluster.provision_with(&hosts[0], &hosts[..1], &ports);
    cluster.provision_with(&hosts[1], &hosts, &[("listen-client-urls", ""), ("advertise-client-urls", "")]);
    cluster.start(&hosts[..1]);
    wait_for("it takes a v2 key", || cluster.client(&hosts[0]).put_v2("key", "kept"));
    lab.write_inventory(&[("etcd", &hosts)]);
    lab.succeed("add node2 --yes");
    assert!(hosts[1].read("/etc/default/etcd").contains("ETCD_LISTEN_CLIENT_HTTP_URLS="));
    cluster.assert_whole(&hosts, None, &[]);
    lab.succeed("snapshot save saved.db").assert_says("1 v2 node");
}

#[test]
fn a_learner_with_other_keys_is_not_promoted() {
    let scene = spares!(Debian, "3.4", 1 + 1);
    let learner = &scene.others[0];
    wait_for("the cluster takes a write", || scene.cluster.client(&scene.members[0]).put("price", "as-written"));
    start_learner(&scene, learner);
    let store = format!("{}/member/snap/db", scene.cluster.data_dir(learner));
    wait_until("the learner stores the key", || learner.try_sh(&format!("grep -q as-written {store}")).code == Some(0));
    scene.cluster.stop(from_ref(learner));
    learner.sh(&format!("LC_ALL=C sed -i s/as-written/bit-rotted/g {store}"));
    scene.cluster.start(from_ref(learner));
    wait_until("the learner is up", || scene.cluster.is_active(learner));

    scene.quorate("add node2 --yes").assert_code(FAILED).assert_says("the learner was not promoted");
    let members = scene.cluster.client(&scene.members[0]).members().unwrap();
    assert_eq!(members.iter().filter(|member| !member.learner).count(), 1);

    scene.succeed("remove node2 --yes");
    scene.succeed("add node2 --yes");
    scene.assert_whole(&scene.hosts(), &[]);
    for host in &scene.hosts() {
        assert_eq!(scene.cluster.client(host).get("price").unwrap().unwrap(), "as-written");
    }
}
