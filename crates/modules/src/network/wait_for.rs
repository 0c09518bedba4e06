//! `wait_for`.

use std::time::Duration;

use fancy_regex::Regex;
use quorate_base::error::{Error, Result};
use quorate_base::lossless::decode;
use quorate_inventory::Value;
use quorate_remote::Tunnel;
use quorate_template::regex;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::sockets::{self, ACTIVE_STATES};
use crate::host::{Content, HostFile};
use crate::text::match_failed;
use crate::{Module, ModuleContext, ModuleResult, Parameter};

const PARAMETERS: &[Parameter] = &[
    Parameter::text("host").default("127.0.0.1"),
    Parameter::integer("port"),
    Parameter::path("path"),
    Parameter::text("state").choices(&["absent", "drained", "present", "started", "stopped"]).default("started"),
    Parameter::text("search_regex"),
    Parameter::integer("timeout").default("300"),
    Parameter::integer("connect_timeout").default("5"),
    Parameter::integer("delay").default("0"),
    Parameter::integer("sleep").default("1"),
    Parameter::text("msg"),
    Parameter::list("exclude_hosts"),
    Parameter::list("active_connection_states")
        .choices(ACTIVE_STATES)
        .default("ESTABLISHED,FIN_WAIT1,FIN_WAIT2,SYN_RECV,SYN_SENT,TIME_WAIT"),
];

pub static WAIT_FOR: Module = Module::new("wait_for", PARAMETERS, |call| Box::pin(run(call)))
    .exclusive(&[&["port", "path"]])
    .without_check_mode();

/// No banner is longer, and an endless stream must not fill our memory.
const LONGEST_BANNER: u64 = 1 << 20;

/// What is waited for.
enum Goal<'a> {
    Time,
    FileThere(&'a str),
    FileGone(&'a str),
    PortOpen(u16),
    PortClosed(u16),
    PortDrained(u16),
}

struct Wait<'a> {
    call: &'a ModuleContext,
    host: &'a str,
    pattern: Option<Regex>,
    deadline: Instant,
}

fn seconds(call: &ModuleContext, name: &str) -> Duration {
    Duration::from_secs(call.parameters.integer(name).unwrap_or(0).clamp(0, u32::MAX.into()).unsigned_abs())
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let goal = Goal::requested(call)?;
    let started = Instant::now();
    let search = parameters.text("search_regex");
    let wait = Wait {
        call,
        host: parameters.required("host")?,
        pattern: search.map(|search| regex(&format!("(?m){search}"))).transpose()?,
        deadline: started + seconds(call, "timeout"),
    };
    sleep(seconds(call, "delay")).await;
    let outcome = loop {
        if let Some(outcome) = wait.look(&goal).await? {
            break outcome;
        }
        if Instant::now() >= wait.deadline {
            let message = parameters.text("msg").map_or_else(|| goal.missed(wait.host, search), str::to_owned);
            return Ok(ModuleResult::failure(message).with("elapsed", started.elapsed().as_secs()));
        }
        sleep(seconds(call, "sleep").max(Duration::from_millis(100))).await;
    };
    let mut result = ModuleResult::new(false)
        .with("state", parameters.text("state"))
        .with("port", parameters.integer("port"))
        .with("path", parameters.text("path"))
        .with("search_regex", search)
        .with("match_groups", Vec::<Value>::new())
        .with("match_groupdict", minijinja::context! {})
        .with("elapsed", started.elapsed().as_secs());
    result.values.extend(outcome.values);
    Ok(result)
}

impl<'a> Goal<'a> {
    fn requested(call: &'a ModuleContext) -> Result<Self> {
        let state = call.parameters.required("state")?;
        let port = call.parameters.integer("port").filter(|&port| port != 0).map(u16::try_from).transpose();
        let port = port.map_err(|_| Error::input("port must be between 1 and 65535"))?;
        if call.parameters.has("exclude_hosts") && state != "drained" {
            return Err(Error::input("exclude_hosts should only be with state=drained"));
        }
        Ok(match (call.parameters.text("path"), port, state) {
            (None, Some(port), "started" | "present") => Self::PortOpen(port),
            (None, Some(port), "drained") => Self::PortDrained(port),
            (None, Some(port), _) => Self::PortClosed(port),
            (Some(path), _, "started" | "present") => Self::FileThere(path),
            (Some(path), _, "absent") => Self::FileGone(path),
            (Some(_), _, _) | (None, None, "drained") => {
                return Err(Error::input(format!("state={state} should only be used for checking a port")));
            }
            (None, None, _) => Self::Time,
        })
    }

    fn missed(&self, host: &str, search: Option<&str>) -> String {
        let awaited = match (self, search) {
            (Self::FileThere(path), Some(search)) => format!("search string {search} in {path}"),
            (Self::FileThere(path), None) => format!("file {path}"),
            (Self::FileGone(path), _) => format!("{path} to be absent."),
            (Self::PortOpen(port), Some(search)) => format!("search string {search} in {host}:{port}"),
            (Self::PortOpen(port), None) => format!("{host}:{port}"),
            (Self::PortClosed(port), _) => format!("{host}:{port} to stop."),
            (Self::PortDrained(port), _) => format!("{host}:{port} to drain"),
            (Self::Time, _) => "time to pass".to_owned(),
        };
        format!("Timeout when waiting for {awaited}")
    }
}

impl Wait<'_> {
    /// `None` while the goal is not met.
    async fn look(&self, goal: &Goal<'_>) -> Result<Option<ModuleResult>> {
        let is_met = match *goal {
            Goal::FileThere(path) => {
                let content = if self.pattern.is_some() { Content::Read } else { Content::Ignore };
                let file = HostFile::inspect(self.call, path, true, content).await?;
                let found = self.search(file.content.as_deref().unwrap_or_default())?.filter(|_| file.exists());
                return Ok(found.map(|outcome| outcome.describing(file.link.or(file.status).as_ref())));
            }
            Goal::PortOpen(port) => {
                let Some(tunnel) = self.connect(port).await? else { return Ok(None) };
                return self.read_banner(tunnel).await;
            }
            Goal::FileGone(path) => !HostFile::inspect(self.call, path, true, Content::Ignore).await?.exists(),
            Goal::PortClosed(port) => self.connect(port).await?.is_none(),
            Goal::PortDrained(port) => self.is_drained(port).await?,
            Goal::Time => {
                sleep(seconds(self.call, "timeout")).await;
                true
            }
        };
        Ok(is_met.then(ModuleResult::default))
    }

    async fn connect(&self, port: u16) -> Result<Option<Tunnel>> {
        let connection = self.call.connection.as_ref().ok_or_else(|| Error::failed("this task has no connection"))?;
        let tunnel = timeout(seconds(self.call, "connect_timeout"), connection.dial(self.host, port)).await;
        let tunnel = tunnel.ok().and_then(Result::ok);
        if tunnel.is_none() {
            // A host that is lost must not pass for a port that is closed.
            self.call.run(":").await?;
        }
        Ok(tunnel)
    }

    async fn read_banner(&self, tunnel: Tunnel) -> Result<Option<ModuleResult>> {
        let (mut banner, mut tunnel) = (Vec::new(), tunnel.take(LONGEST_BANNER));
        loop {
            let found = self.search(&banner)?;
            if found.is_some() || !matches!(timeout_at(self.deadline, tunnel.read_buf(&mut banner)).await, Ok(Ok(1..)))
            {
                return Ok(found);
            }
        }
    }

    fn search(&self, content: &[u8]) -> Result<Option<ModuleResult>> {
        let Some(pattern) = &self.pattern else { return Ok(Some(ModuleResult::default())) };
        let text = decode(content);
        Ok(pattern.captures(text.as_str()).map_err(match_failed)?.map(|groups| {
            let named = pattern.capture_names().flatten().map(|name| (name, groups.name(name).map(|it| it.as_str())));
            ModuleResult::default()
                .with("match_groups", groups.iter().skip(1).map(|it| it.map(|it| it.as_str())).collect::<Value>())
                .with("match_groupdict", Value::from_pairs(named))
        }))
    }

    async fn is_drained(&self, port: u16) -> Result<bool> {
        let own = sockets::resolve(self.call, self.host).await?;
        let mut excluded = Vec::new();
        for name in self.call.parameters.texts("exclude_hosts") {
            excluded.extend(sockets::resolve(self.call, &name).await?);
        }
        let states = self.call.parameters.texts("active_connection_states");
        Ok(!sockets::active(self.call).await?.iter().any(|socket| {
            socket.port == port
                && states.iter().any(|state| state == socket.state)
                && own.iter().any(|address| address.is_unspecified() || *address == socket.local)
                && !excluded.contains(&socket.remote)
        }))
    }
}
