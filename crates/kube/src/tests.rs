//! Reading and building objects, with no API server.

use std::collections::BTreeMap;

use quorate_base::error::Error;
use quorate_planner::observation::Asked;
use quorate_planner::service::{RunState, Service};
use quorate_planner::statefulset::{FirstStart, Owner, Pod};
use serde_json::{Value, json};

use crate::objects::{self, Model, Placement};
use crate::references::{Kind, Sources, data_of};
use crate::temporary::Part;
use crate::{describe, temporary};

fn set(container: Value) -> Value {
    let mut set = json!({
        "metadata": {"name": "db", "namespace": "prod", "uid": "1"},
        "spec": {
            "replicas": 3, "serviceName": "peers", "selector": {"matchLabels": {"app": "db"}},
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
            "template": {
                "metadata": {"labels": {"app": "db"}},
                "spec": {"containers": [{"name": "exporter", "image": "etcd-exporter"}, container]},
            },
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": {}}],
        },
    });
    let container = &mut set["spec"]["template"]["spec"]["containers"][1];
    container["name"] = "etcd".into();
    for (key, usual) in
        [("image", json!("etcd:v3.5.16")), ("volumeMounts", json!([{"name": "data", "mountPath": "/data"}]))]
    {
        if container[key].is_null() {
            container[key] = usual;
        }
    }
    set
}

fn service(set: &Value, sources: &Sources) -> Service {
    let (next, name) = (objects::member(set, 1), describe::etcd_container(set).unwrap());
    let claims = [("data-db-1".to_owned(), json!({"status": {"phase": "Bound"}}))].into();
    let template = describe::container(&next, &name, &claims, sources).unwrap();
    let files = sources.files(&next, &next["spec"]["containers"][1], &template.env).by_path;
    let files = files.into_iter().map(|(path, bytes)| (path, String::from_utf8(bytes).unwrap())).collect();
    let set = describe::statefulset(set, Asked::Answered(true), false);
    let (exists, is_outdated, is_below_partition, current_image) = Default::default();
    let pod = Pod {
        set,
        name: "db-1".to_owned(),
        index: 1,
        exists,
        is_outdated,
        is_below_partition,
        current_image,
        template,
    };
    Service::of_pod(pod, None, RunState::Stopped, &files).unwrap()
}

fn config_map(data: Value) -> Sources {
    Sources([((Kind::ConfigMap, "state".to_owned()), Ok(data_of(Kind::ConfigMap, &json!({"data": data}))))].into())
}

#[test]
fn every_form_of_template_gives_one_pod_its_peer_list_and_is_then_as_it_was() {
    let pod_name = json!({"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    let script = "peers() { echo a; }\nexec etcd --name ${POD} --data-dir /data \\\n  --initial-cluster $(peers) --initial-cluster-state new";
    let forms = [
        json!({"command": ["etcd", "--name=$(POD)", "--data-dir=/data", "--initial-cluster=a=b", "--initial-cluster-state=new"]}),
        json!({"command": ["/bin/etcd"], "args": ["--name", "$(POD)", "--data-dir", "/data", "--initial-cluster", "a=b"]}),
        json!({"args": ["--name=$(POD)", "--data-dir=/data"], "envFrom": [{"configMapRef": {"name": "state"}}]}),
        json!({"command": ["/bin/sh", "-c", script]}),
    ];
    let sources = config_map(json!({"ETCD_INITIAL_CLUSTER": "a=b", "ETCD_DISCOVERY": "http://old"}));
    let peers = "it's=http://a:2380,$(POD)=http://b:2380";
    for mut form in forms {
        form["env"] = json!([pod_name]);
        let original = set(form);
        let changes = [
            ("initial-cluster", Some(peers.into())),
            ("initial-cluster-state", Some("existing".into())),
            ("discovery", None),
        ];
        let edits = service(&original, &sources).configure(&changes).unwrap();
        let first_start = FirstStart::parse(edits[0].after.as_ref().unwrap()).unwrap();
        let mut changed = original.clone();
        temporary::apply(&mut changed, temporary::for_first_start(&original, "etcd", &first_start));

        let joining = service(&changed, &sources);
        let read = ["name", "initial-cluster", "initial-cluster-state", "discovery"].map(|key| joining.get(key));
        assert_eq!(read, [Some("db-1"), Some(peers), Some("existing"), None], "{changed:#}");
        assert!(joining.conflicts().is_empty() && changed["spec"]["updateStrategy"]["type"] == "OnDelete");
        temporary::undo(&mut changed, Part::Template);
        assert!(temporary::is_changed(&changed), "the record must outlast the template's change");
        temporary::undo(&mut changed, Part::UpdateStrategy);
        assert_eq!((temporary::is_changed(&changed), &changed["spec"]), (false, &original["spec"]));
    }
}

#[test]
fn a_record_in_format_1_is_undone_but_for_what_someone_has_changed_since() {
    let mut set = set(json!({"args": ["--theirs"]}));
    set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] = "Retain".into();
    set["metadata"]["annotations"]["quorate/undo"] = r#"{"format":1,"fields":[
        {"parent":"/spec/template/spec/containers/1","key":"args","original":["--old"],"written":["--ours"]},
        {"parent":"/spec/persistentVolumeClaimRetentionPolicy","key":"whenScaled","original":"Delete","written":"Retain"}]}"#
        .into();
    [Part::Template, Part::RetentionPolicy].into_iter().for_each(|part| temporary::undo(&mut set, part));
    assert_eq!(set["spec"]["template"]["spec"]["containers"][1]["args"], json!(["--theirs"]));
    assert_eq!(set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"], "Delete");
}

#[test]
fn the_retention_policy_stays_recorded_through_a_join() {
    let original = set(json!({"args": ["--old"]}));
    let mut set = original.clone();
    temporary::apply(&mut set, temporary::to_keep_claims(&original));
    temporary::apply(&mut set, temporary::for_first_start(&original, "etcd", &FirstStart::default()));
    [Part::Template, Part::UpdateStrategy].into_iter().for_each(|part| temporary::undo(&mut set, part));
    assert_eq!(set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"], "Retain");
    temporary::undo(&mut set, Part::RetentionPolicy);
    assert_eq!((temporary::is_changed(&set), &set["spec"]), (false, &original["spec"]));
}

#[test]
fn anything_in_the_pod_that_changes_members_or_data_is_found() {
    let sources =
        config_map(json!({"a.sh": ". ./b.sh", "b.sh": "etcdctl member remove $ID", "ok.sh": "# rm -r x\netcd"}));
    let refusal = |list: &str, mut container: Value, sources: &Sources| {
        let mut set = set(json!({"command": ["etcd", "--data-dir=/data"]}));
        container["name"] = "other".into();
        container["volumeMounts"] = json!([{"name": "scripts", "mountPath": "/scripts"}]);
        let spec = &mut set["spec"]["template"]["spec"];
        spec["volumes"] = json!([{"name": "scripts", "configMap": {"name": "state"}}]);
        spec["initContainers"] = json!([{}]);
        spec[list][0] = container;
        service(&set, sources).check_pod_scripts().err().map(|error| error.message)
    };
    let shell = |script: &str| json!({"command": ["sh", "-c", script]});
    let hook = json!({"lifecycle": {"postStart": {"exec": shell("etcdctl member add x")}}});
    let cases = [
        ("initContainers", shell("rm -rf /data/member"), Some("its init container other runs `rm`")),
        ("initContainers", shell("/scripts/a.sh"), Some("its init container other runs `member remove`")),
        ("initContainers", shell("rm -rf /data/lost+found; confirm -y; /scripts/ok.sh"), None),
        ("containers", shell("rm -f /backups/old.db"), None),
        ("containers", shell("/scripts/b.sh"), Some("its container other runs `member remove`")),
        ("containers", hook, Some("the postStart hook of its container other runs `member add`")),
    ];
    for (list, container, expected) in cases {
        assert_eq!(refusal(list, container, &sources).as_deref(), expected);
    }
    let unread = refusal("containers", shell("/scripts/b.sh"), &Sources::default());
    assert!(unread.unwrap().contains("could not be read"));
}

#[test]
fn bitnamis_settings_and_password_are_read_and_its_pods_are_not_stopped() {
    let mut set = set(json!({
        "image": "docker.io/bitnami/etcd:3.5.16-debian-12-r2",
        "env": [{"name": "ETCD_ROOT_PASSWORD_FILE", "value": "/opt/bitnami/etcd/secrets/password"}],
        "volumeMounts": [{"name": "data", "mountPath": "/bitnami/etcd"}, {"name": "secrets", "mountPath": "/opt/bitnami/etcd/secrets/"}],
    }));
    let source = json!({"configMap": {"name": "state", "items": [{"key": "root", "path": "password"}]}});
    set["spec"]["template"]["spec"]["volumes"] = json!([{"name": "secrets", "projected": {"sources": [source]}}]);
    let service = service(&set, &config_map(json!({"root": "secret\n"})));
    assert_eq!(service.data_dir(), "/bitnami/etcd/data");
    assert_eq!(service.pod_login(), Some(("root".to_owned(), "secret".to_owned())));
    assert!(service.check_managed().unwrap_err().message.contains("Bitnami"));
}

#[test]
fn variables_that_could_not_be_read_are_not_taken_for_absent() {
    let set = set(json!({"envFrom": [{"secretRef": {"name": "state"}}]}));
    let denied = Sources([((Kind::Secret, "state".to_owned()), Err(Error::refused("forbidden")))].into());
    let read = describe::container(&objects::member(&set, 0), "etcd", &BTreeMap::new(), &denied);
    assert_eq!(read.unwrap_err().message, "forbidden");
}

#[test]
fn owners_are_recognised() {
    let owner = |key: &str, value: Value| {
        let mut set = set(json!({}));
        set["metadata"][key] = value;
        describe::statefulset(&set, Asked::Answered(true), false).owner
    };
    let operator = Owner::Operator { object: "EtcdCluster/db".to_owned(), is_paused: false };
    assert_eq!(
        owner("ownerReferences", json!([{"kind": "EtcdCluster", "name": "db", "controller": true}])),
        Some(operator)
    );
    let helm = Owner::Deployer("the Helm release main".to_owned());
    assert_eq!(owner("annotations", json!({"meta.helm.sh/release-name": "main"})), Some(helm));
    assert_eq!(owner("labels", json!({"app": "db"})), None);
}

#[test]
fn a_pod_counts_as_stopped_only_once_its_kubelet_says_so() {
    let state = |grace: u32, state: &str, finalizer: &str| {
        let pod = json!({
            "metadata": {"finalizers": [finalizer], "deletionTimestamp": "now", "deletionGracePeriodSeconds": grace},
            "status": {"containerStatuses": [{"name": "etcd", "state": {state: {}}}]},
        });
        describe::state(Some(&pod), "etcd", true)
    };
    assert_eq!(state(0, "terminated", objects::FINALIZER), RunState::Stopped);
    assert_eq!(state(10, "waiting", objects::FINALIZER), RunState::Restarting);
    assert_eq!(state(0, "terminated", "another/finalizer"), RunState::Restarting);
    // It was deleted by force, on a node that does not answer.
    assert!(state(0, "running", objects::FINALIZER).is_up());
    let on_a_deleted_node = json!({
        "metadata": {"finalizers": [objects::FINALIZER], "deletionTimestamp": "now", "deletionGracePeriodSeconds": 0},
        "status": {"phase": "Failed", "containerStatuses": [{"name": "etcd", "state": {"running": {}}}]},
    });
    assert_eq!(describe::state(Some(&on_a_deleted_node), "etcd", true), RunState::Stopped);
    assert_eq!(describe::state(None, "etcd", true), RunState::Restarting);
}

#[test]
fn a_helper_keeps_to_the_pods_nodes_and_user_and_gets_only_its_claims() {
    let mut set =
        set(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}, {"name": "tls", "mountPath": "/tls"}]}));
    let template = &mut set["spec"]["template"]["spec"];
    template["volumes"] = json!([{"name": "tls", "secret": {"secretName": "tls"}}]);
    template["affinity"] = json!({"nodeAffinity": {"a": 1}, "podAntiAffinity": {"b": 2}});
    template["securityContext"] = json!({"runAsUser": 7, "fsGroup": 8});
    let (pod, claims) = (objects::member(&set, 2), ["data-db-2".to_owned()]);
    let model = Model { pod: &pod, container_name: "etcd", variables: &[], claims: &claims };
    let spec = |placement| model.helper(json!({}), placement, json!({}))["spec"].take();
    let beside = spec(Placement::Node("node2"));
    assert_eq!((&beside["nodeName"], &beside["affinity"]), (&json!("node2"), &Value::Null));
    assert_eq!(beside["volumes"], json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-2"}}]));
    assert_eq!(beside["containers"][0]["securityContext"]["runAsUser"], 7);
    assert_eq!(spec(Placement::WithVolumes)["affinity"], json!({"nodeAffinity": {"a": 1}}));
    assert_eq!(spec(Placement::LikeThePod)["affinity"], pod["spec"]["affinity"]);
}

#[test]
fn the_helpers_on_new_volumes_keep_apart_as_the_pods_would() {
    let mut set = set(json!({"resources": {"requests": {"memory": "8Gi"}}}));
    let term = |labels: Value| json!({"topologyKey": "zone", "labelSelector": {"matchLabels": labels}});
    let (own, foreign, helpers) =
        (term(json!({"app": "db"})), term(json!({"app": "web"})), term(json!({objects::RUN_LABEL: "1"})));
    let template = &mut set["spec"]["template"]["spec"];
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    template["affinity"] = json!({"podAntiAffinity": {required: [own, foreign]}});
    template["topologySpreadConstraints"] = json!([own]);
    let pod = objects::member(&set, 3);
    let model = Model { pod: &pod, container_name: "etcd", variables: &[], claims: &[] };
    let spec = model.helper(json!({}), Placement::LikeThePod, json!({objects::RUN_LABEL: "1"}))["spec"].take();
    assert_eq!(spec["affinity"]["podAntiAffinity"][required], json!([own, foreign, helpers]));
    assert_eq!(spec["topologySpreadConstraints"], json!([helpers]));
    assert_eq!(spec["containers"][0]["resources"]["requests"]["memory"], "8Gi");
}
