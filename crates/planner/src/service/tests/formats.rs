//! The guard that an earlier release installed is still recognised.

use super::*;

#[test]
fn the_guard_of_format_1_is_found_and_comes_off() {
    const DROP_IN: &str = "/etc/systemd/system/etcd.service.d/zz-quorate-guard.conf";
    const SCRIPT: &str = "/etc/systemd/system/etcd.service.d/quorate-guard.sh";
    let mut sample = Sample::debian(V3_3, "ETCD_DATA_DIR=/d\n")
        .file(DROP_IN, include_str!("../../../../../tests/fixtures/format-1/unit/zz-quorate-guard.conf"))
        .file(SCRIPT, include_str!("../../../../../tests/fixtures/format-1/unit/quorate-guard.sh"));
    let unit = &mut sample.probed.units[0];
    unit.drop_ins.push(DROP_IN.to_owned());
    unit.properties += &format!("DropInPaths={DROP_IN}\nEnvironmentFiles={DEBIAN_FILE} (ignore_errors=yes)\n");

    let mut service = sample.service();
    assert!(service.guarded);
    let removed = service.unguard().unwrap().into_iter().filter(|edit| edit.after.is_none()).map(|edit| edit.path);
    assert_eq!(removed.collect::<Vec<_>>(), [DROP_IN, SCRIPT]);
}
