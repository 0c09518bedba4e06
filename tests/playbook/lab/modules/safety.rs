//! Where quorate is more careful than a comparison with Ansible would show.

use std::os::unix::fs::MetadataExt;

use crate::support::{Project, unpack};

#[test]
fn nothing_is_lost_or_half_written() {
    let lab = lab::require!();
    let hosts = lab.boot(&["one"]);
    let host = &hosts[0];
    lab.write_inventory(&[("fleet", &hosts)]);
    for (name, content) in unpack(include_str!("cases/safety.txt")) {
        lab.write(name, content);
    }
    let large: Vec<u8> = (0..5_000_000_u32).map(|index| (index % 251) as u8).collect();
    lab.write("files/large", &large);
    host.sh("mkdir -p /srv/data /srv/small; echo precious > /srv/data/file; ln -s data /srv/link
        mount -t tmpfs -o size=1m small /srv/small; echo old > /srv/small/file
        echo old > /srv/real; touch /srv/bound; mount --bind /srv/real /srv/bound");

    let run = lab.quorate(&["playbook", "--diff", "site.yml"]).assert_code(0);
    run.assert_says("-precious").assert_says("+edited").assert_says("diff skipped");
    assert_eq!(host.sh("cat /srv/data/file /srv/small/file /srv/real").trim(), "edited\nold\nnew");
    assert!(std::fs::read(host.path("/srv/data/large")).unwrap() == large);
    assert!(std::fs::read(lab.home().join("back")).unwrap() == large);
    assert_eq!(host.sh("find /srv /var/tmp /root -name '*quorate.*'"), "");
}

#[test]
fn a_zip_archive_is_unpacked_once_and_mended() {
    if std::process::Command::new("unzip").arg("-v").output().is_err() {
        return lab::assets::leave_out("it needs unzip");
    }
    let project = Project::new(include_str!("cases/zip.txt"));
    project.quorate(&["--limit", "a"]).assert_code(0);
    assert_eq!(std::fs::read_to_string(project.path("out/kit/run me")).unwrap(), "echo hello\n");
    assert_eq!(project.path("out/kit/run me").metadata().unwrap().mode() & 0o777, 0o755);
}
