//! The Debian package and the release archive, unpacked away from the checkout.

use std::process::Command;

use lab::{Lab, Running};

use crate::support::*;

#[test]
fn each_package_runs_a_join() {
    let scene = spares!(Mantl, "3.4", 1 + 2);
    let (lab, home) = (&scene.lab, scene.lab.home());
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/build.sh"));
    Running::start(build.arg(Lab::quorate_binary()).arg(&home), b"").wait().assert_code(DONE);
    let unpack =
        "dpkg-deb --extract quorate_*.deb deb && mkdir tar && tar -C tar --strip-components 1 -xf quorate-*.tar.gz";
    lab.run("sh", &["-c", unpack]).assert_code(DONE);

    for (prefix, host) in [("deb/usr", "node2"), ("tar", "node3")] {
        let root = home.join(prefix);
        lab.run(root.join("bin/quorate"), &["-i", "inventory", "add", host, "--yes"]).assert_code(DONE);
        lab.run("zcat", &[&format!("{prefix}/share/man/man1/quorate-add.1.gz")]).assert_says("expect");
        let complete = format!(". {prefix}/share/bash-completion/completions/quorate; complete -p quorate");
        lab.run("bash", &["-c", &complete]).assert_code(DONE);
    }
    scene.assert_whole(&scene.hosts(), &[]);
}
