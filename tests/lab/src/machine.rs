//! A host in namespaces: an overlay on the image, booted by systemd-nspawn.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Child;

use crate::host::Image;
use crate::process::{children, run, start_daemon};
use crate::site::{Disks, Site};
use crate::{assets, wait_for, wait_until};

/// Mounts the host's disk on `root` in its folder.
pub(crate) fn make_disk(site: &Site, folder: &Path, name: &str, image: Image) {
    if site.disks == Disks::Fillable {
        site.tool(None, &["mount", "--mkdir", "-t", "tmpfs", "tmpfs", &folder.display().to_string()], "");
        resize_disk(site, name, Room::Plenty);
    }
    if site.disks == Disks::Lossy {
        run(site.script("make-lossy-disk").arg(name), b"").assert_code(0);
    }
    for part in ["root", "changes", "work"] {
        fs::create_dir_all(site.reach(&folder.join(part))).expect("the lab's folder is writable");
    }
    mount_root(site, folder, image);

    let root = site.reach(&folder.join("root"));
    let write = |path, text: &[u8]| fs::write(root.join(path), text).expect("the host's disk is writable");
    write("etc/hostname", format!("{name}\n").as_bytes());
    write("etc/hosts", b"127.0.0.1 localhost\n");
    write("etc/machine-id", format!("{:032x}\n", site.next_serial()).as_bytes());
    write("home/ops/.ssh/authorized_keys", &fs::read(site.home().join(".ssh/id_ed25519.pub")).expect("the key exists"));
    for key in ["etc/ssh/ssh_host_ed25519_key", "etc/ssh/ssh_host_ed25519_key.pub"] {
        fs::remove_file(root.join(key)).expect("the image has host keys");
    }
    // Hosts share a few cores. Generators run at every boot and reload, and Go's idle threads spin.
    for generator in fs::read_dir(root.join("usr/lib/systemd/system-generators")).into_iter().flatten().flatten() {
        if generator.file_name() != "systemd-sysv-generator" {
            fs::remove_file(generator.path()).expect("the host's disk is writable");
        }
    }
    if site.disks != Disks::Durable {
        write("etc/systemd/system.conf", b"[Manager]\nDefaultEnvironment=GOMAXPROCS=1 GOGC=400\n");
    }
    if !image.python {
        let programs = fs::read_dir(root.join("usr/bin")).expect("the image has programs").flatten();
        for program in programs.filter(|program| program.file_name().to_string_lossy().starts_with("python")) {
            fs::remove_file(program.path()).expect("the host's disk is writable");
        }
    }
}

fn mount_root(site: &Site, folder: &Path, image: Image) {
    let etcd = image.etcd.map(|release| assets::etcd_layer(release).expect("that etcd release has been fetched"));
    let layers = match image {
        Image { containers: true, .. } => [None, assets::container_image()],
        Image { tools: true, .. } => [etcd, assets::tools_image()],
        _ => [etcd, assets::image()],
    };
    let layers: Vec<_> = layers.into_iter().flatten().map(|layer| layer.display().to_string()).collect();
    let at = folder.display();
    let mut options = format!("lowerdir={},upperdir={at}/changes,workdir={at}/work", layers.join(":"));
    if !matches!(site.disks, Disks::Durable | Disks::Lossy) {
        options.push_str(",volatile");
    }
    site.tool(None, &["mount", "-t", "overlay", "-o", &options, "overlay", &format!("{at}/root")], "");
}

/// Leaves a host that is off with only what it had synced.
pub(crate) fn lose_unsynced_writes(site: &Site, name: &str, image: Image) {
    run(site.script("cut-lossy-disk").arg(name), b"").assert_code(0);
    mount_root(site, &site.folder.join("hosts").join(name), image);
}

pub(crate) enum Room {
    None,
    Plenty,
}

pub(crate) fn resize_disk(site: &Site, name: &str, room: Room) {
    assert!(site.disks == Disks::Fillable, "only the disks of Lab::fillable have a size");
    let script = match room {
        // The host may write between the look and the remount, which is then refused.
        Room::None => {
            r#"until mount -o "remount,size=$(df --output=used -k "$1" | tail -n 1 | tr -d ' ')k" "$1"; do :; done"#
        }
        Room::Plenty => r#"mount -o remount,size=4g "$1""#,
    };
    site.tool(None, &["sh", "-c", script, "sh", &site.folder.join("hosts").join(name).display().to_string()], "");
}

/// Boots the host until sshd listens. Gives the process that holds it, and its systemd.
pub(crate) fn boot(site: &Site, name: &str, image: Image) -> (Child, u32) {
    let log = site.folder.join(format!("{name}.boot.log"));
    let mut command = site.script("boot");
    command.args([name, &format!("boot{}", site.next_serial())]).args(assets::archives().filter(|_| image.containers));
    command.args(image.tools.then_some("firewall"));
    let mut nsenter = start_daemon(&mut command, &log);
    let init = wait_for(&format!("{name} runs systemd"), || {
        if let Ok(Some(_)) = nsenter.try_wait() {
            panic!("{name} did not boot: {}", fs::read_to_string(&log).unwrap_or_default());
        }
        let is_systemd = |pid: &u32| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"systemd\n");
        children(nsenter.id()).into_iter().flat_map(children).find(is_systemd).ok_or("it has not started")
    });
    wait_until(&format!("{name} runs sshd"), || live_root(init).join("run/sshd.pid").exists());
    (nsenter, init)
}

/// The file system as the running host sees it, with its own /run and /tmp.
pub(crate) fn live_root(init: u32) -> PathBuf {
    format!("/proc/{init}/root").into()
}
