//! Runs `etcd gateway` in the member's own unit, so that whatever requires that unit keeps working.
//!
//! The gateway forwards TCP, and so serves v2, v3 and TLS alike. The member's settings stay, unused.

use std::sync::Arc;

use itertools::Itertools;
use quorate_base::error::{Error, Result};

use super::host::{GATEWAY_DROP_IN, GATEWAY_SCRIPT};
use super::quoting::unit_argument;
use super::{FileEdit, Service};
use crate::member::Url;

/// etcd's default of a minute keeps a restarted member out of use for too long.
const RETRY_DELAY: &str = "--retry-delay=5s";

impl Service {
    pub fn is_gateway(&self) -> bool {
        self.gateway_drop_in().is_some() || self.config.is_proxy()
    }

    /// The members that the gateway is configured with, each as `host:port`.
    pub fn gateway_endpoints(&self) -> Vec<String> {
        let written = |drop_in| {
            str::split_whitespace(drop_in).find_map(|word| word.trim_matches('"').strip_prefix("--endpoints="))
        };
        let list = self.gateway_drop_in().and_then(written).or_else(|| self.get("endpoints")).unwrap_or_default();
        endpoints(list)
    }

    /// Whether the live process has the role and endpoints that a restart would give it.
    pub fn runs_in_its_role(&self) -> bool {
        self.live().is_none_or(|live| {
            live.is_proxy() == self.is_gateway()
                && endpoints(live.get("endpoints").unwrap_or_default()) == self.gateway_endpoints()
        })
    }

    fn gateway_drop_in(&self) -> Option<&str> {
        self.host.text(&self.unit.as_ref()?.own_file(GATEWAY_DROP_IN))
    }

    pub fn become_gateway(&mut self, endpoints: &[Url]) -> Result<Vec<FileEdit>> {
        self.check_role_can_change()?;
        let Some(unit) = self.unit.clone() else {
            return Err(Error::refused("a gateway needs systemd").hint("keep this host a member"));
        };
        if self.image().is_some() {
            return Err(Error::refused("a gateway needs etcd's binary on the host").hint("keep this host a member"));
        }
        if !self.version.has_v3_api() {
            return Err(Error::refused(format!("etcd {} has no gateway", self.version)).hint("upgrade to etcd 3 first"));
        }
        if endpoints.is_empty() {
            return Err(Error::refused("a gateway needs at least one member to forward to"));
        }
        let addresses = self.client_addresses()?;
        let forwarded = format!("--endpoints={}", endpoints.iter().map(authority).sorted().dedup().join(","));
        let script = unit.own_file(GATEWAY_SCRIPT);
        let command = match &addresses[..] {
            [only] => [&self.binary, "gateway", "start", &format!("--listen-addr={only}")].map(unit_argument),
            several => ["/bin/sh", &script, &self.binary, &several.join(",")].map(unit_argument),
        };
        let drop_in = format!(
            "# Written by quorate: this host forwards to the cluster's members, and has no vote.\n\
             [Service]\n\
             Type=simple\n\
             Restart=always\n\
             Environment=QUORATE_ROLE=gateway\n\
             ExecStart=\n\
             ExecStart={} {} {RETRY_DELAY}\n",
            command.join(" "),
            unit_argument(&forwarded),
        );
        self.transact(|service| {
            let host = Arc::make_mut(&mut service.host);
            host.write(&script, (addresses.len() > 1).then_some(&service.overrides.templates.gateway));
            host.write(&unit.own_file(GATEWAY_DROP_IN), Some(&drop_in));
            Ok(())
        })
    }

    pub fn become_member(&mut self) -> Result<Vec<FileEdit>> {
        self.check_role_can_change()?;
        let Some(unit) = self.unit.clone() else { return Ok(Vec::new()) };
        self.transact(|service| {
            let host = Arc::make_mut(&mut service.host);
            host.write(&unit.own_file(GATEWAY_DROP_IN), None);
            host.write(&unit.own_file(GATEWAY_SCRIPT), None);
            Ok(())
        })
    }

    fn check_role_can_change(&self) -> Result<()> {
        let Some(command_line) = self.config.command_line.as_ref().filter(|_| self.config.is_proxy()) else {
            return Ok(());
        };
        let error = Error::refused("this starts a gateway that quorate did not set up");
        Err(self
            .locate(error, command_line.written.as_ref())
            .hint("make it start etcd as a server, and run this again"))
    }

    /// Where the member listens for clients, as `host:port`.
    fn client_addresses(&self) -> Result<Vec<String>> {
        const KEY: &str = "listen-client-urls";
        const HTTP_KEY: &str = "listen-client-http-urls";
        if self.get(HTTP_KEY).is_some() {
            let error = Error::refused("a gateway cannot serve HTTP and gRPC on separate ports");
            return Err(self.locate(error, self.definition(HTTP_KEY)).hint("keep this host a member"));
        }
        let refuse = |cause: String| self.locate(Error::refused(cause), self.definition(KEY));
        let urls = Url::list(self.get(KEY).unwrap_or("http://localhost:2379")).map_err(refuse)?;
        if let Some(socket) = urls.iter().find(|url| url.scheme.starts_with("unix")) {
            return Err(refuse(format!("a gateway cannot listen on {socket}")).hint(format!("remove it from {KEY}")));
        }
        Ok(urls.iter().map(authority).unique().collect())
    }
}

fn endpoints(list: &str) -> Vec<String> {
    list.split(',').filter(|endpoint| !endpoint.is_empty()).map(without_scheme).collect()
}

fn without_scheme(url: &str) -> String {
    url.split_once("://").map_or(url, |(_, authority)| authority).to_owned()
}

/// Older gateways take no scheme.
fn authority(url: &Url) -> String {
    without_scheme(&url.to_string())
}
