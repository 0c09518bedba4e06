//! Runs the operator's command on a host, reboots the host, and logs in to it again.

use std::time::Duration;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::script::Script;

use super::context::{RetryError, StepContext};
use super::verify::quoting;

/// The pause lets the script's answer get out before sshd stops.
const REBOOT: &str = "setsid sh -c 'sleep 1; systemctl reboot || reboot' </dev/null >/dev/null 2>&1 &";
/// sshd comes up before the container runtime and the kubelet do. The boot's end cannot be waited for, since a member
/// without a quorum holds it up.
const SETTLE: &str = "tries=0
while [ $((tries += 1)) -le 60 ] && systemctl list-jobs --no-legend 2>/dev/null |
    grep -Eq ' (docker|containerd|crio|kubelet|local-fs|remote-fs|network-online)[.]'; do sleep 1; done";
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_LOGIN: Duration = Duration::from_secs(30);
const LINES_SHOWN: usize = 12;

pub async fn run(context: &StepContext<'_>, command: &str) -> Result<()> {
    // Its output goes through a file, so that a daemon which it starts cannot hold the connection's pipes open.
    let script = Script::new().set("command", command).code(
        r#"log=$(mktemp) || exit; sh -c "$command" </dev/null >"$log" 2>&1; status=$?; tail -n 50 -- "$log"; rm -f -- "$log"; echo "
$status""#,
    );
    let said = context.change(&script.finish()).await?;
    let (output, status) = said.trim_end().rsplit_once('\n').unwrap_or(("", said.trim()));
    if status == "0" {
        return Ok(());
    }
    let error = Error::failed(format!("the command exited with status {status}, so the host was not rebooted"));
    Err(quoting(error, &output.lines().tail(LINES_SHOWN).join("\n")))
}

pub fn check_is_remote(context: &StepContext<'_>) -> Result<()> {
    let own_boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    match own_boot.trim() == context.facts_of(&context.step.host)?.system.boot_id {
        true => Err(Error::failed("quorate runs on this very machine").hint("run it from another one")),
        false => Ok(()),
    }
}

pub async fn reboot(context: &StepContext<'_>, timeout: Duration) -> Result<()> {
    let (executor, remote) = (&context.run.executor, context.remote()?);
    let old_boot = &context.facts_of(&remote.name)?.system.boot_id;
    context.change(REBOOT).await?;
    context
        .wait("the host to come back", timeout, || async {
            tokio::time::sleep(PAUSE).await;
            let login = tokio::time::timeout(LONGEST_LOGIN, executor.remotes.log_in_after_reboot(remote, old_boot));
            Ok(login.await.map_err(|_| RetryError::NotYet("the login hangs".to_owned()))??)
        })
        .await?;
    if let Some(lock) = executor.lock {
        lock.take_again(remote).await?;
    }
    remote.run(SETTLE).await.map(drop)
}
