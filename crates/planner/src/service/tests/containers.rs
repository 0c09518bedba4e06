//! Reading and editing etcd in containers, pods, k3s and RKE2.

use super::*;
use crate::endpoints::Endpoints;
use crate::service::{Dependency, Distribution, Kubelet, RunState, Supervisor};

const IMAGE: &str = "quay.io/coreos/etcd:v3.5.16";
const NEWER: &str = "quay.io/coreos/etcd:v3.5.30";
const MANIFEST: &str = "/etc/kubernetes/manifests/etcd.yaml";
const STOPPED: &str = "/etc/kubernetes/quorate/etcd.yaml";

const POD: &str = "# ours
apiVersion: v1
kind: Pod
metadata:
  annotations:
    kubeadm.kubernetes.io/etcd.advertise-client-urls: https://10.0.0.1:2379
  name: etcd
  namespace: kube-system
spec:
  containers:
  - command:
    - etcd
    - --advertise-client-urls=https://10.0.0.1:2379
    - --data-dir=/var/lib/etcd
    - --initial-advertise-peer-urls=https://10.0.0.1:2380
    - --initial-cluster=node1=https://10.0.0.1:2380
    - --listen-client-urls=https://127.0.0.1:2379,https://10.0.0.1:2379
    - --name=node1
    image: registry.k8s.io/etcd:3.5.16-0
    livenessProbe:
      httpGet: {host: 10.0.0.1, port: 2381}
    name: etcd
    volumeMounts:
    - {mountPath: /var/lib/etcd, name: data}
  hostNetwork: true
  volumes:
  - {hostPath: {path: /mnt/etcd}, name: data}
";

fn run(options: &str) -> Sample {
    Sample::bare(V3_3).unit(SITE_UNIT, &format!("ExecStart=/usr/bin/docker run {options}"))
}

fn kubelet() -> Kubelet {
    let record = "pid=5\nfolder=/etc/kubernetes/manifests\nstopped=/etc/kubernetes/quorate";
    Kubelet::parse(record, "Node2")
}

fn pods(files: &[(&str, &str)]) -> Sample {
    let mut sample = files.iter().fold(Sample::bare(V3_3), |sample, (path, text)| sample.file(path, text));
    sample.probed.kubelet =
        Some(Kubelet { manifests: files.iter().map(|(path, _)| (*path).to_owned()).collect(), ..kubelet() });
    sample
}

#[test]
fn paths_ports_and_the_user_are_the_hosts() {
    let options = format!(
        "-dit --rm --memory 1g -u 7:8 -p10.0.0.1:12379-12380:2379-2380/tcp --mount type=bind,src=/srv/etcd,dst=/data \
         -v /etc/ssl/etcd:/certs:ro --label etcd {IMAGE} etcd --data-dir /data --cert-file=/certs/a.pem \
         --listen-client-urls=http://127.0.0.1:4001,https://0.0.0.0:2379"
    );
    let service = run(&options).service();
    let endpoints = Endpoints::configured(&service);
    assert_eq!((service.data_dir(), service.version, service.image()), ("/srv/etcd".to_owned(), V3_5, Some(IMAGE)));
    assert_eq!((&*service.user, &*service.group), ("7", "8"));
    assert_eq!(endpoints.client_url.to_string(), "https://10.0.0.1:12379");
    assert_eq!(endpoints.client_files.certificate.unwrap(), "/etc/ssl/etcd/a.pem");
    assert!(service.depends_on(&Dependency::Unit("docker".to_owned())));
}

#[test]
fn a_named_volume_is_where_the_engine_says() {
    let sample = || run(&format!("-v store:/data -e ETCD_DATA_DIR=/data {IMAGE}"));
    assert_eq!(
        sample().file("volume:store:/usr/bin/docker", "/v/store/_data\n").service().data_dir(),
        "/v/store/_data"
    );
    assert!(sample().detect().unwrap_err().message.contains("is on no volume"));
}

#[test]
fn data_inside_the_container_is_read_and_never_put_at_risk() {
    let mut sample =
        run(&format!("--rm --net host {IMAGE} etcd --data-dir=/d")).process(9, "etcd --data-dir=/d", "0::/docker/1f");
    sample.probed.processes[0].is_contained = true;
    let service = sample.service();
    assert_eq!((&*service.data_dir(), service.state), ("/proc/9/root/d", RunState::Running { pid: 9 }));
    assert!(service.check_managed().unwrap_err().message.contains("is inside its container"));
    assert!(service.stop_script().ends_with("exit 1"));
}

#[test]
fn settings_are_edited_where_the_container_gets_them() {
    let changes = ["name=b", "initial-cluster-state=existing", "discovery"];
    let volume = "--net host -v /d:/d";
    for (options, edited) in [
        (
            format!("{volume} --env-file /etc/etcd.env {IMAGE}"),
            "etcd.env\n-ETCD_NAME=\"a\"\n-ETCD_DISCOVERY=x\n+ETCD_NAME=b\n+ETCD_INITIAL_CLUSTER_STATE=existing\n"
                .to_owned(),
        ),
        (
            format!("{volume} -e ETCD_DISCOVERY=x --env=ETCD_NAME=a -e ETCD_DATA_DIR=/d {IMAGE}"),
            format!("{volume} --env=ETCD_NAME=b -e ETCD_DATA_DIR=/d -e ETCD_INITIAL_CLUSTER_STATE=existing {IMAGE}\n"),
        ),
        (
            format!("{volume} {IMAGE} etcd --data-dir=/d --discovery x --name a"),
            format!("{IMAGE} etcd --data-dir=/d --name b --initial-cluster-state=existing\n"),
        ),
    ] {
        let sample = run(&options).file("/etc/etcd.env", "ETCD_DATA_DIR=/d\nETCD_NAME=\"a\"\nETCD_DISCOVERY=x\n");
        let mut service = sample.service();
        let lines = changed_lines(&configure(&mut service, &changes).unwrap());
        assert!(lines.ends_with(&edited), "{lines}");
        assert_eq!(service.set_image(NEWER).map(|edits| edits.len()), Ok(1));
        assert_eq!((service.image(), service.name().as_str()), (Some(NEWER), "b"));
    }
}

#[test]
fn an_env_file_keeps_its_quotes_and_loses_its_line_ends() {
    let file = "\u{feff}ETCD_NAME='a' \r\n\r\n  # ETCD_NAME=b\r\n  ETCD_DATA_DIR=/d\r\n";
    let service = run(&format!("-v /d:/d --env-file=/e {IMAGE}")).file("/e", file).service();
    assert_eq!((service.name(), service.data_dir()), ("'a' ".to_owned(), "/d".to_owned()));
}

#[test]
fn a_quadlet_is_edited_and_not_the_unit_made_from_it() {
    const QUADLET: &str = "/etc/containers/systemd/etcd.container";
    let mut sample = Sample::bare(V3_3).unit("/run/systemd/generator/etcd.service", "ExecStart=/usr/bin/podman run x");
    sample.probed.units[0].properties.push_str(&format!("SourcePath={QUADLET}\n"));
    let file = format!(
        "[Container]\nImage={IMAGE}\nNetwork=host\nUser=7\nGroup=8\nVolume=/srv/%N:/data:Z\n\
         Environment=ETCD_NAME=a\nEnvironment=ETCD_DATA_DIR=/data\n[Service]\nRestart=always\n"
    );
    let mut service = sample.file(QUADLET, &file).service();
    assert_eq!((&*service.data_dir(), &*service.group, service.has_own_network()), ("/srv/etcd", "8", false));
    let edits =
        [configure(&mut service, &["name=b", "discovery=x"]).unwrap(), service.set_image(NEWER).unwrap()].concat();
    assert!(edits.iter().all(|edit| edit.path == QUADLET));
    let expected = file.replace("NAME=a", "NAME=b").replace("=/data\n", "=/data\nEnvironment=ETCD_DISCOVERY=x\n");
    assert_eq!(edits[1].after, Some(expected.replace(IMAGE, NEWER)));
}

#[test]
fn flatcars_wrapper_takes_its_settings_from_the_unit() {
    const WRAPPER: &str = "/usr/lib/coreos/etcd-wrapper";
    let unit = format!(
        "Environment=ETCD_IMAGE_TAG=v3.5.16\nEnvironment=ETCD_DATA_DIR=/srv/etcd\nEnvironment=ETCD_NAME=%m\nExecStart={WRAPPER} --name=a"
    );
    let sample = |script| Sample::bare(V3_3).unit(VENDOR_UNIT, &unit).file(WRAPPER, script).service();
    let mut service = sample("exec /usr/bin/docker run ...");
    assert_eq!((&*service.data_dir(), service.image()), ("/srv/etcd", Some(IMAGE)));
    assert!(service.conflicts().is_empty());
    let edits = [configure(&mut service, &["name=b"]).unwrap(), service.set_image(NEWER).unwrap()].concat();
    assert!(edits.iter().all(|edit| edit.path.ends_with("50-quorate.conf")));
    assert_eq!((&*service.name(), service.image()), ("b", Some(NEWER)));
    assert!(sample("exec /usr/bin/rkt run ...").check_managed().unwrap_err().message.contains("rkt"));
}

#[test]
fn a_manifest_keeps_its_other_lines_however_it_is_written() {
    let as_json = serde_json::to_string_pretty(&serde_yaml::from_str::<serde_json::Value>(POD).unwrap()).unwrap();
    let quoted = POD.replace(
        "- --initial-cluster=node1=https://10.0.0.1:2380",
        "- \"--initial-cluster=node1=https://10.0.0.1:2380\" # é",
    );
    for manifest in [POD.to_owned(), format!("\u{feff}{}", POD.replace('\n', "\r\n")), as_json, quoted] {
        let mut service = pods(&[(MANIFEST, &manifest)]).service();
        assert_eq!((&*service.data_dir(), service.version, service.state), ("/mnt/etcd", V3_5, RunState::Restarting));
        let changes = ["advertise-client-urls=https://10.0.0.7:2379", "initial-cluster-state=existing"];
        let [edit] = &configure(&mut service, &changes).unwrap()[..] else { panic!("one file is edited") };
        let after = edit.after.as_ref().unwrap();
        assert_eq!((&*edit.path, after.matches("https://10.0.0.7:2379").count()), (STOPPED, 2), "{after}");
        assert!(service.guarded);
        let back = ["advertise-client-urls=https://10.0.0.1:2379", "initial-cluster-state"];
        assert_eq!(configure(&mut service, &back).unwrap()[0].after.as_ref(), Some(&manifest));
    }
}

#[test]
fn a_pods_variables_are_expanded() {
    let env = "    env:\n    - {name: WHO, value: a}\n    - {name: ETCD_QUOTA_BACKEND_BYTES, value: '9'}\n    image:";
    let mut service =
        pods(&[(MANIFEST, &POD.replace("    image:", env).replace("name=node1", "name=$(WHO)$$(WHO)$(NO)"))]).service();
    assert_eq!((&*service.name(), service.get("quota-backend-bytes")), ("a$(WHO)$(NO)", Some("9")));
    assert!(changed_lines(&configure(&mut service, &["quota-backend-bytes=8"]).unwrap()).contains("value: '8'"));
}

#[test]
fn the_kubelets_manifest_counts_before_a_stopped_one_and_a_copy_is_refused() {
    let other = POD.replace("name=node1", "name=old");
    assert_eq!(pods(&[(MANIFEST, POD), (STOPPED, &other)]).service().name(), "node1");
    let stopped = pods(&[(STOPPED, &other)]).service();
    assert_eq!((&*stopped.name(), stopped.state), ("old", RunState::Stopped));
    let copied = pods(&[("/etc/kubernetes/manifests/a.bak", &other), (MANIFEST, POD)]).service();
    assert_eq!(copied.name(), "node1");
    assert!(copied.check_managed().unwrap_err().message.contains("a.bak"));
}

#[test]
fn a_broken_manifest_is_an_error_with_its_line() {
    for (text, cause) in [("a: 1\nb: [\n", "etcd.yaml:"), (&*"[".repeat(100_000), "etcd.yaml:1")] {
        let error = pods(&[(MANIFEST, text)]).detect().unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn a_new_hosts_manifest_has_its_own_name_and_address() {
    let mut service = pods(&[(MANIFEST, POD)]).service().copied_to(&kubelet(), &Overrides::default()).unwrap();
    service.fit_to_new_host("10.0.0.2").unwrap();
    let expected = POD.replace("10.0.0.1", "10.0.0.2").replace("node1", "node2");
    let expected = expected.replace("    - --listen", "    - --initial-cluster-state=existing\n    - --listen");
    assert_eq!(service.install(), [FileEdit::new(STOPPED, None, Some(expected))]);
    assert!(service.guarded && service.install().is_empty());
}

#[test]
fn what_could_not_be_changed_safely_is_refused() {
    let script = |command: &str| {
        Sample::bare(V3_3).unit(SITE_UNIT, "ExecStart=/opt/etcd-wrapper").file("/opt/etcd-wrapper", command)
    };
    let etcd = format!("{IMAGE} etcd --data-dir=/d --listen-client-urls=http://0.0.0.0:2379");
    let mut computed =
        script(&format!("docker run --net=host -v $(pwd):/d {etcd}")).process(9, "etcd --data-dir=/d", "0::/docker/1f");
    computed.probed.processes[0].is_contained = true;
    assert_eq!(computed.service().data_dir(), "/proc/9/root/d");
    for (sample, cause) in [
        (computed, "could not be found"),
        (script(&format!("docker run -v /d:/d {etcd}")), "client port"),
        (script(&format!("sudo -u site podman run --net=host -v /d:/d {etcd}")), "rootless"),
    ] {
        let error = sample.service().check_managed().unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
    let ordinary =
        script(&format!("docker volume create etcd\ndocker --log-level warn run --net=host -v /d:/d {etcd}"));
    assert!(configure(&mut ordinary.service(), &["name=b"]).is_ok());
    assert!(script("docker run --net=host -v /d:/d -e ETCD_DATA_DIR=/d bitnami/etcd:3.5.16").detect().is_err());
}

#[test]
fn a_pod_is_found_beside_a_packages_unit_and_another_pods_etcd() {
    for state in ["LoadState=masked", "ActiveState=failed"] {
        let mut sample = pods(&[(MANIFEST, POD)]).unit(VENDOR_UNIT, "ExecStart=/usr/bin/etcd");
        sample.probed.units[0].properties.insert_str(0, &format!("{state}\n"));
        assert!(sample.service().static_pod().is_some(), "{state}");
        let sample = sample.process(8, "etcd --name=tenant --data-dir=/var/lib/etcd", "0::/kubepods/a");
        assert_eq!(sample.service().state, RunState::Restarting);
        let sample = sample.process(9, "etcd --name=node1 --data-dir=/var/lib/etcd", "0::/kubepods/b");
        assert_eq!(sample.service().state, RunState::Running { pid: 9 });
    }
}

#[test]
fn a_unit_with_a_root_directory_of_its_own_is_no_container() {
    let mut sample = Sample::debian(V3_5, "ETCD_DATA_DIR=/d").running("etcd ETCD_DATA_DIR=/d");
    sample.probed.processes[0].is_contained = true;
    let service = sample.service();
    assert_eq!((&*service.data_dir(), service.image(), service.check_managed()), ("/d", None, Ok(())));
}

#[test]
fn a_stopped_container_is_found_by_inspection() {
    let json = r#"[{"Id": "1f", "Name": "/store", "Path": "etcd", "Args": ["--data-dir", "/d"], "Mounts": [{"Source": "/v", "Destination": "/d"}],
        "Config": {"Image": "etcd", "Env": ["ETCD_NAME=a"], "Labels": null}, "NetworkSettings": {"Ports": {"2379/tcp": null}}}]"#;
    let mut sample = Sample::bare(V3_3).file("containers:docker", json);
    sample.probed.engines.push("docker".to_owned());
    let service = sample.service();
    assert_eq!((&*service.name(), &*service.data_dir(), service.state), ("a", "/v", RunState::Stopped));
    assert!(service.is_version_assumed && matches!(service.supervisor, Supervisor::Container { .. }));
    sample.probed.host.write("containers:docker", None);
    assert!(sample.detect().unwrap_err().message.contains("`docker ps` fails"));
}

#[test]
fn k3s_and_rke2_are_read_from_their_configuration() {
    for program in ["k3s", "rke2"] {
        let root = format!("/var/lib/rancher/{program}/server");
        let config = format!(
            "data-dir: {root}/db/etcd\nname: a-1f\nlisten-client-urls: https://127.0.0.1:2379\n\
             client-transport-security:\n  cert-file: {root}/tls/etcd/server-client.crt\n"
        );
        let mut sample = Sample::bare(V3_3).file(&format!("{root}/db/etcd/config"), &config);
        sample.probed.distribution =
            Some(Distribution::parse(program, &format!("config={root}/db/etcd/config\npid=4")));
        if program == "rke2" {
            assert_eq!(sample.service().state, RunState::Stopped, "its server alone is no etcd");
            sample = sample.process(4, &format!("etcd --config-file={root}/db/etcd/config"), "0::/kubepods/a");
        }
        let service = sample.service();
        assert_eq!((service.data_dir(), service.state), (format!("{root}/db/etcd"), RunState::Running { pid: 4 }));
        assert!(Endpoints::running(&service).client_files.certificate.unwrap().ends_with("server-client.crt"));
        assert!(service.check_managed().unwrap_err().message.to_lowercase().starts_with(program));
    }
}
