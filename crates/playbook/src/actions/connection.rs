//! `reboot` and `wait_for_connection`, which outlive the connection that they start on.

use std::time::{Duration, Instant};

use quorate_base::error::{Error, Result};
use quorate_modules::{ActionPlugin, Behaviour, Module, ModuleContext, ModuleResult, Parameter};
use quorate_remote::quote;
use tokio::time::{sleep, timeout};

use crate::connection::{TaskConnection, TaskError};

const RECONNECTS: Behaviour = Behaviour { reconnects: true, ..Behaviour::USUAL };

const WAIT_PARAMETERS: &[Parameter] = &[
    Parameter::integer("connect_timeout").default("5"),
    Parameter::integer("delay").default("0"),
    Parameter::integer("sleep").default("1"),
    Parameter::integer("timeout").default("600"),
];
pub static WAIT_FOR_CONNECTION: Module =
    Module::action_plugin("wait_for_connection", WAIT_PARAMETERS, ActionPlugin::WaitForConnection).behaving(RECONNECTS);

const REBOOT_PARAMETERS: &[Parameter] = &[
    Parameter::text("boot_time_command").default("cat /proc/sys/kernel/random/boot_id"),
    Parameter::integer("connect_timeout").aliases(&["connect_timeout_sec"]).default("10"),
    Parameter::text("msg").default("Reboot initiated by Ansible"),
    Parameter::integer("post_reboot_delay").aliases(&["post_reboot_delay_sec"]).default("0"),
    Parameter::integer("pre_reboot_delay").aliases(&["pre_reboot_delay_sec"]).default("0"),
    Parameter::text("reboot_command"),
    Parameter::integer("reboot_timeout").aliases(&["reboot_timeout_sec"]).default("600"),
    Parameter::list("search_paths").default("/sbin,/bin,/usr/sbin,/usr/bin,/usr/local/sbin"),
    Parameter::text("test_command").default("whoami"),
];
pub static REBOOT: Module =
    Module::action_plugin("reboot", REBOOT_PARAMETERS, ActionPlugin::Reboot).behaving(RECONNECTS);

pub async fn wait_for_connection(call: ModuleContext, link: &TaskConnection<'_>) -> ModuleResult {
    if call.check {
        return ModuleResult { skipped: true, ..ModuleResult::default() };
    }
    let clock = Instant::now();
    sleep(seconds(&call, "delay")).await;
    let waited = retry(&call, link, "true", |_| true, seconds(&call, "timeout"), seconds(&call, "sleep")).await;
    let outcome = waited.map_or_else(
        |why| ModuleResult::failure(why.within("timed out waiting for ping module test")),
        |()| ModuleResult::new(false),
    );
    outcome.with("elapsed", clock.elapsed().as_secs())
}

pub async fn reboot(mut call: ModuleContext, link: &TaskConnection<'_>) -> Result<ModuleResult, TaskError> {
    let report = |outcome: ModuleResult, rebooted: bool, elapsed: u64| {
        outcome.with("rebooted", rebooted).with("elapsed", elapsed)
    };
    link.attach(&mut call).await?;
    if call.connection.as_ref().is_some_and(|connection| connection.is_local()) {
        return Ok(report(
            ModuleResult::failure("Running reboot with local connection would reboot the control node."),
            false,
            0,
        ));
    } else if call.check {
        return Ok(report(ModuleResult::new(true), true, 0));
    }
    let boot_command = call.parameters.required("boot_time_command")?;
    let last_boot =
        call.run(boot_command).await?.text().map_err(|error| error.within("cannot tell when the host booted"))?;
    let clock = Instant::now();
    // The host may go down before it answers. A shell that is killed on the way has a status above 128.
    if let Ok(output) = call.run(&reboot_script(&call)).await
        && (1..=128).contains(&output.status)
    {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Ok(report(
            ModuleResult::failure(format!("Reboot command failed. Error was: '{}'", complaint.trim())),
            false,
            0,
        ));
    }
    sleep(seconds(&call, "post_reboot_delay")).await;

    let (limit, pause) = (seconds(&call, "reboot_timeout"), Duration::from_secs(1));
    let is_new = |boot: &str| !boot.trim().is_empty() && boot.trim() != last_boot.trim();
    let mut back =
        retry(&call, link, boot_command, is_new, limit, pause).await.map_err(|why| why.within("last boot time check"));
    if back.is_ok() {
        let test = call.parameters.required("test_command")?;
        back = retry(&call, link, test, |_| true, limit, pause)
            .await
            .map_err(|why| why.within("post-reboot test command"));
    }
    let outcome = back
        .map_or_else(|why| ModuleResult::failure(format!("Timed out waiting for {why}")), |()| ModuleResult::new(true));
    Ok(report(outcome, true, clock.elapsed().as_secs()))
}

fn reboot_script(call: &ModuleContext) -> String {
    let parameters = &call.parameters;
    let minutes = seconds(call, "pre_reboot_delay").as_secs() / 60;
    // Any other time than `now` needs logind.
    let when = if minutes == 0 { "now".to_owned() } else { format!("+{minutes}") };
    let usual = format!("shutdown -r {when} {}", quote(parameters.text("msg").unwrap_or_default()));
    let folders = quote(&parameters.texts("search_paths").join(":"));
    format!("PATH={folders}:$PATH\n{}", parameters.text("reboot_command").unwrap_or(&usual))
}

/// Runs a script until it succeeds and its output is accepted. The error is the last attempt's.
async fn retry(
    call: &ModuleContext,
    link: &TaskConnection<'_>,
    script: &str,
    accept: impl Fn(&str) -> bool,
    limit: Duration,
    pause: Duration,
) -> Result<()> {
    let clock = Instant::now();
    loop {
        let mut call = call.clone();
        let patience = seconds(&call, "connect_timeout").max(Duration::from_secs(1));
        // A connection to a host that has gone down hangs rather than ends.
        let attached = timeout(patience * 3, async {
            link.attach(&mut call).await.map_err(TaskError::into_error)?;
            timeout(patience, call.run("true")).await.map_err(|_| Error::failed("the host does not answer"))?
        });
        let attempt = match attached.await.unwrap_or_else(|_| Err(Error::failed("the host does not answer"))) {
            Ok(_) => timeout(limit.saturating_sub(clock.elapsed()).max(patience), call.run(script)).await,
            Err(error) => Ok(Err(error)),
        };
        let why = match attempt.map(|output| output?.text()) {
            Ok(Ok(output)) if accept(&output) => return Ok(()),
            Ok(Ok(_)) => Error::failed("the host has not gone down"),
            Ok(Err(error)) => error,
            Err(_) => Error::failed("the command did not end"),
        };
        link.close();
        if clock.elapsed() + pause >= limit {
            return Err(why);
        }
        sleep(pause).await;
    }
}

fn seconds(call: &ModuleContext, name: &str) -> Duration {
    let count = call.parameters.integer(name).unwrap_or(0).clamp(0, i64::from(u32::MAX));
    Duration::from_secs(count.unsigned_abs())
}
