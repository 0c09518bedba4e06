//! Works out the etcd that `--install` would give each new member that has none.

use futures::future::join_all;
use quorate_base::error::{Error, Result};
use quorate_planner::observation::{GatherOptions, Host, HostFacts, Install, Reachability};
use quorate_planner::service::Service;

use super::{host, in_time};
use crate::hosts::{ClusterHosts, HostConnection};

/// These depend on a host's own certificates, which a join provides together with them.
const SET_WITH_CERTIFICATES: [&str; 4] = ["client-cert-auth", "peer-client-cert-auth", "auto-tls", "peer-auto-tls"];

pub async fn fill_in(remotes: &ClusterHosts, hosts: &mut [Host], gather: &GatherOptions) {
    let Some(install) = gather.install else { return };
    let members =
        hosts.iter().filter(|host| !gather.names(host)).filter_map(Host::facts).filter(|facts| facts.has_quorum());
    let model = members.min_by_key(|facts| facts.service.image().is_some()).map(|facts| facts.service.clone());
    let model = model.as_ref();
    let bare =
        hosts.iter_mut().filter(|host| matches!(host.reachability, Reachability::NoEtcd) && gather.is_new_member(host));
    let each = bare.map(|host| async move {
        let Some(remote) = remotes.get(&host.name) else { return };
        host.reachability = match in_time(facts(remote, install, model)).await {
            Ok(facts) => {
                host.address = host.address.take().or_else(|| host::own_address(remote, &facts.system));
                Reachability::Seen(Box::new(facts))
            }
            Err(error) => Reachability::Unreadable(error),
        };
    });
    join_all(each).await;
}

async fn facts(remote: &HostConnection, install: Install, model: Option<&Service>) -> Result<HostFacts> {
    let version = match (install, model) {
        (Install::Release(version), _) => version,
        (Install::AsOnMembers, Some(model)) if model.image().is_none() => model.version,
        (Install::AsOnMembers, _) => {
            return Err(Error::input("it has no etcd, and no working member has etcd's programs on its host")
                .hint("name a release, as in --install=ARCHIVE"));
        }
    };
    let said = remote.run("[ ! -d /run/systemd/system ] || systemctl --version").await?;
    let systemd = said.split_whitespace().nth(1).and_then(|release| release.parse().ok());
    let systemd = systemd.ok_or_else(|| Error::input("--install needs systemd").hint("install etcd there by hand"))?;
    let mut service = Service::for_bare_host(version, systemd, &remote.variables.service)?;
    let shared = model.map(Service::shared_settings).unwrap_or_default().into_iter();
    let shared = shared.filter(|(name, _)| !SET_WITH_CERTIFICATES.contains(name));
    service.configure(&shared.map(|(name, value)| (name, Some(value.to_owned()))).collect::<Vec<_>>())?;
    host::facts(remote, service).await
}
