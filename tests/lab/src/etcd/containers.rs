//! Sets etcd up as kubeadm's static pod, or in a container that a unit starts. The host has no etcd of its own.

use std::path::Path;

use serde_json::{Value, json};

use super::Layout;
use super::layout::{Settings, environment_file};
use crate::{Cluster, Host, assets, wait_for};

pub const MANIFEST: &str = "/etc/kubernetes/manifests/etcd.yaml";
pub const STOPPED_MANIFEST: &str = "/etc/kubernetes/quorate/etcd.yaml";
pub const PKI: &str = "/etc/kubernetes/pki/etcd";
const KUBEADM_CONFIG: &str = "/root/kubeadm.yaml";
const CONTROL_PLANE: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

const CONTAINERD_CONFIG: &str = r#"version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.k8s.io/pause:lab"
restrict_oom_score_adj = true
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
"#;

const KUBELET_UNIT: &str = "[Unit]
After=containerd.service
Wants=containerd.service

[Service]
EnvironmentFile=-/etc/default/kubelet
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml $KUBELET_ARGS
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
";

/// The image of one of the lab's releases.
pub fn image(release: &str) -> String {
    format!("registry.k8s.io/etcd:{}-0", assets::etcd_version(release))
}

fn own_image(host: &Host) -> String {
    image(host.image.etcd.expect("the host has an etcd release"))
}

/// Loads a release's image into the store of the layout's runtime.
pub fn load_image(host: &Host, layout: Layout, release: &str) {
    load(host, layout, &assets::archive(&format!("etcd-{release}")));
}

fn load(host: &Host, layout: Layout, archive: &Path) {
    let (service, command) = match layout {
        Layout::Kubeadm => ("containerd", "ctr --namespace k8s.io images import"),
        Layout::Docker => ("docker", "docker load --input"),
        _ => ("", "podman load --input"),
    };
    let path = Path::new("/srv/images").join(archive.file_name().expect("it has a name"));
    if !service.is_empty() {
        host.sh(&format!("systemctl --quiet enable --now {service}"));
    }
    wait_for("the image loads", || match host.try_sh(&format!("{command} {}", path.display())) {
        loaded if loaded.code == Some(0) => Ok(()),
        failed => Err(failed),
    });
}

fn kubelet_config() -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "staticPodPath": "/etc/kubernetes/manifests",
        "cgroupDriver": "systemd",
        "oomScoreAdj": 0,
        "failSwapOn": false,
        // The disk is this machine's, and an image that was collected could not be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"imagefs.available": "0%", "nodefs.available": "0%"},
    })
}

/// Leaves the host with a running kubelet that has no API server, the images, and no manifest.
pub fn install_kubelet(host: &Host) {
    if host.exists("/etc/default/kubelet") {
        return;
    }
    host.write("/etc/containerd/config.toml", CONTAINERD_CONFIG);
    load(host, Layout::Kubeadm, &assets::archive("pause"));
    load_image(host, Layout::Kubeadm, host.image.etcd.expect("the host has an etcd release"));
    let mut config = kubelet_config();
    config["authentication"] = json!({"webhook": {"enabled": false}, "anonymous": {"enabled": false}});
    config["authorization"] = json!({"mode": "AlwaysAllow"});
    host.write("/var/lib/kubelet/config.yaml", config.to_string());
    host.write("/etc/default/kubelet", format!("KUBELET_ARGS=--node-ip={}\n", host.address()));
    host.write("/usr/lib/systemd/system/kubelet.service", KUBELET_UNIT);
    host.sh("mkdir -p /etc/kubernetes/manifests /var/lib/etcd; systemctl --quiet enable --now kubelet");
}

fn write_kubeadm_config(host: &Host, flags: &[Value]) {
    let (version, image) = ("kubeadm.k8s.io/v1beta4", own_image(host));
    let no_election = json!({"extraArgs": [{"name": "leader-elect", "value": "false"}]});
    let mut kubelet = kubelet_config();
    // A test with pods runs CoreDNS on the host.
    kubelet["clusterDNS"] = json!([host.address().to_string()]);
    let documents = [
        json!({
            "apiVersion": version,
            "kind": "InitConfiguration",
            "nodeRegistration": {"name": host.name},
            "localAPIEndpoint": {"advertiseAddress": host.address().to_string()},
        }),
        json!({
            "apiVersion": version,
            "kind": "ClusterConfiguration",
            "kubernetesVersion": assets::KUBERNETES,
            "encryptionAlgorithm": "ECDSA-P256",
            "etcd": {"local": {"imageTag": image.rsplit(':').next(), "extraArgs": flags}},
            "controllerManager": no_election,
            "scheduler": no_election,
        }),
        kubelet,
    ];
    host.write(KUBEADM_CONFIG, documents.map(|document| format!("---\n{document}\n")).concat());
}

/// Has kubeadm write the certificates and the manifest, and keeps the manifest from the kubelet.
pub(super) fn install_static_pod(host: &Host, settings: &Settings) {
    let is_kubeadms_own = |flag: &str| flag.ends_with("-urls") || flag.ends_with("-file") || flag.ends_with("-auth");
    let flags = settings.iter().filter(|(flag, _)| !is_kubeadms_own(flag));
    write_kubeadm_config(host, &flags.map(|(name, value)| json!({"name": name, "value": value})).collect::<Vec<_>>());
    install_kubelet(host);
    host.sh(&format!(
        "phase() {{ kubeadm init phase \"$@\" --config {KUBEADM_CONFIG}; }}
         for certificate in server peer healthcheck-client; do phase certs etcd-$certificate; done
         install -d -m 700 /etc/kubernetes/quorate
         unshare --mount sh -ec 'mount --bind /etc/kubernetes/quorate /etc/kubernetes/manifests
             kubeadm init phase etcd local --config {KUBEADM_CONFIG}'
         sed -i '1i {}' {STOPPED_MANIFEST}",
        Layout::SITE_COMMENT
    ));
}

/// Runs the whole of `kubeadm init`, with the cluster's CA for etcd. `kubectl` then works on the host, as root.
pub fn kubeadm_init(cluster: &Cluster, host: &Host) {
    cluster.provision_spare(host, &[]);
    CONTROL_PLANE.iter().for_each(|name| load(host, Layout::Kubeadm, &assets::archive(name)));
    write_kubeadm_config(host, &[]);
    let arguments = format!("--node-ip={} --kubeconfig=/etc/kubernetes/kubelet.conf", host.address());
    host.write("/etc/default/kubelet", format!("KUBELET_ARGS={arguments}\n"));
    host.sh(&format!(
        "kubeadm init --config {KUBEADM_CONFIG} --skip-phases preflight,mark-control-plane,addon
         printf '#!/bin/sh\\nexec /usr/bin/kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 10s \"$@\"\\n' \\
             >/usr/local/bin/kubectl
         chmod 755 /usr/local/bin/kubectl"
    ));
}

/// Gives the lines of the unit's `[Service]` section.
pub(super) fn install_container(host: &Host, layout: Layout, settings: &Settings) -> String {
    load_image(host, layout, host.image.etcd.expect("the host has an etcd release"));
    let (image, certificates) = (own_image(host), Cluster::CERTIFICATES);
    let (engine, command) = if layout == Layout::Docker {
        host.write(layout.settings_file(), environment_file(settings, ""));
        let wrapper = format!(
            "#!/bin/sh\n/usr/bin/docker run --name=etcd --restart=on-failure:5 --net=host --env-file={} \\\n  \
             -v /var/lib/etcd:/var/lib/etcd:rw -v {certificates}:{certificates}:ro \\\n  {image} /usr/local/bin/etcd \"$@\"\n",
            layout.settings_file()
        );
        host.write_executable("/usr/local/bin/etcd", wrapper);
        ("docker", "/usr/local/bin/etcd".to_owned())
    } else {
        let option = |(flag, value): &(String, String)| {
            let value = match flag.as_str() {
                "listen-peer-urls" => "https://0.0.0.0:2380".to_owned(),
                "listen-client-urls" => "https://0.0.0.0:4001".to_owned(),
                _ => value.replace("/var/lib/etcd", "/data").replace(certificates, "/certs"),
            };
            format!("-e ETCD_{}={value} \\\n  ", flag.to_uppercase().replace('-', "_"))
        };
        let user = host.sh("echo $(id -u etcd):$(id -g etcd)");
        let command = format!(
            "/usr/bin/podman run --rm --name etcd --user {} -p 2379:4001 -p 2380:2380 \\\n  \
             -v /var/lib/etcd:/data -v {certificates}:/certs:ro \\\n  {}{image}",
            user.trim(),
            settings.iter().map(option).collect::<String>()
        );
        ("podman", command)
    };
    format!(
        "{}\nExecStartPre=-/usr/bin/{engine} rm -f etcd\nExecStart={command}\nExecStop=/usr/bin/{engine} stop etcd",
        Layout::SITE_COMMENT
    )
}
