//! What the topics share.

use lab::{Finished, Host, Lab, Running, wait_until};

pub const FAILED: i32 = 2;
pub const UNREACHABLE: i32 = 4;

/// A loaded machine must not time a login out, except where that is the point.
const PATIENT: [&str; 2] = ["-T", "100"];

/// Sets `vault_sudo_password` to [`PASSWORD`].
pub const VAULT: &str = include_str!("vault.yml");
pub const VAULT_PASSWORD: &str = "open sesame";
pub const PASSWORD: &str = "it's a $(secret)";

/// Tests speak in command lines, quoted as for a shell.
pub trait Operate {
    fn line(&self, line: &str) -> Finished;

    /// Runs on a terminal, on which `typed` has been typed ahead. All output arrives as stdout.
    fn line_on_terminal(&self, line: &str, typed: &str) -> Finished;

    /// Runs a script on the operator's machine, in its home.
    fn sh(&self, script: &str) -> String;

    /// Asserts whom a command runs as on the hosts that `line` selects.
    #[track_caller]
    fn assert_runs_as(&self, line: &str, user: &str) -> Finished {
        let finished = self.line(&format!("run {line} -a 'id -un'")).assert_code(0);
        assert!(
            finished.stdout.ends_with(&format!("rc=0\n{user}\n")) && !finished.stdout.contains("\n\n"),
            "{finished}"
        );
        finished
    }

    #[track_caller]
    fn assert_fails(&self, line: &str, code: i32, message: &str) -> Finished {
        self.line(&format!("run {line} -a true")).assert_code(code).assert_says(message)
    }
}

impl Operate for Lab {
    fn line(&self, line: &str) -> Finished {
        let words = shlex::split(line).expect("the quotes are closed");
        self.quorate(&PATIENT.into_iter().chain(words.iter().map(String::as_str)).collect::<Vec<_>>())
    }

    fn line_on_terminal(&self, line: &str, typed: &str) -> Finished {
        let line = format!("{:?} -i inventory {} {line}", Lab::quorate_binary(), PATIENT.join(" "));
        Running::start(self.command("script").args(["-qec", &line, "/dev/null"]), typed.as_bytes()).wait()
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.run("sh", &["-ec", script]).assert_code(0).stdout
    }
}

/// Replaces the test's own sshd settings, which win over Debian's.
pub fn configure_sshd(host: &Host, settings: &str) {
    host.write("/etc/ssh/sshd_config.d/00-test.conf", settings);
    host.sh("rm -f /run/sshd.pid; systemctl reset-failed ssh; systemctl restart ssh");
    wait_until("sshd listens again", || host.exists("/run/sshd.pid"));
}

pub fn set_password(host: &Host, user: &str) {
    host.write("/run/passwords", format!("{user}:{PASSWORD}\n"));
    host.sh("chpasswd -c SHA256 </run/passwords");
}

pub fn make_sudo_ask(host: &Host) {
    set_password(host, "ops");
    host.write("/etc/sudoers.d/zz-test", "ops ALL=(ALL) PASSWD: ALL\nDefaults timestamp_timeout=0\n");
}

pub fn require_tty(host: &Host) {
    host.write("/etc/sudoers.d/tty", "Defaults requiretty\n");
}

/// How many logins sshd has let in.
pub fn logins(host: &Host) -> usize {
    host.sh("journalctl --sync; journalctl --identifier sshd --output cat").matches("Accepted ").count()
}

/// An inventory that says only where the hosts are and who logs in.
pub fn write_bare_inventory(lab: &Lab, hosts: &[Host]) {
    let line = |host: &Host| format!("{} ansible_host={} ansible_user=ops\n", host.name, host.address());
    lab.write("inventory", hosts.iter().map(line).collect::<String>());
    lab.write_known_hosts();
}
