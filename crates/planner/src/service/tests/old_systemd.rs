//! Units as systemd 219, of CentOS 7, reads them.

use super::*;

fn including_the_vendors_unit() -> Sample {
    let own = format!(".include {VENDOR_UNIT}\n[Service]\nEnvironment=ETCD_INITIAL_CLUSTER_TOKEN=\"a\"\n");
    let mut sample = Sample::bare(V3_3)
        .unit(SITE_UNIT, "")
        .file(SITE_UNIT, &own)
        .file(VENDOR_UNIT, "[Service]\nEnvironment=ETCD_NAME=vendor\nExecStart=/usr/bin/etcd --data-dir /data\n");
    sample.probed.host.systemd = 219;
    sample
}

#[test]
fn an_included_unit_is_read_and_inner_quotes_reach_etcd() {
    let service = including_the_vendors_unit().service();
    assert_eq!(service.data_dir(), "/data");
    assert_eq!(service.get("name"), Some("vendor"));
    assert_eq!(service.get("initial-cluster-token"), Some("\"a\""));
}

#[test]
fn an_included_vendor_unit_is_never_edited() {
    let mut service = including_the_vendors_unit().service();
    let edits = configure(&mut service, &["name=node1", "initial-cluster-token=b", "data-dir=/other"]).unwrap();
    assert!(edits.iter().all(|edit| edit.path.starts_with("/etc/")), "{}", changed_lines(&edits));
    assert_eq!([service.get("name"), service.get("initial-cluster-token")], [Some("node1"), Some("b")]);
    assert_eq!(service.data_dir(), "/other");
}
