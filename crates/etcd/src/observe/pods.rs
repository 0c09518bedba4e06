//! Gathers the facts about a StatefulSet's pods. Their volumes are read only where etcd's answers leave a question
//! open, or a change needs them, since that takes a helper pod for each.

use futures::future::join_all;
use itertools::Itertools;
use quorate_base::error::{Error, Kind, Result};
use quorate_base::script::Script;
use quorate_fleet::LoginError;
use quorate_kube::Pod;
use quorate_planner::disk::{Data, Disk};
use quorate_planner::endpoints::Endpoints;
use quorate_planner::observation::{
    GatherOptions, Host, HostFacts, InDns, Reachability, RestoreTool, SystemFacts, paths,
};

use super::{certificates, host, in_time, live, system};
use crate::disk;
use crate::hosts::{ClusterHosts, HostConnection};

const NOT_NEEDED: &str = "every pod serves";

pub async fn gather_facts(remotes: &ClusterHosts, gather: &GatherOptions) -> Vec<Host> {
    let pods = remotes.all.iter().filter_map(|remote| Some((remote.as_ref(), remote.pod.as_deref()?))).collect_vec();
    let mut found = join_all(pods.iter().map(|(remote, pod)| ask(remote, pod))).await;
    let is_plain = !gather.wants_volumes && all_serve(&found);
    if !is_plain {
        let reads = found.into_iter().zip(&pods).map(|(facts, (remote, pod))| with_volume(remote, pod, facts));
        found = join_all(reads).await;
        fill_in_from_the_image(&pods, &mut found, gather).await;
    }
    let hosts =
        pods.iter().zip(found).filter(|(_, facts)| !is_plain || facts.as_ref().is_ok_and(HostFacts::is_serving));
    hosts.map(|((remote, _), facts)| as_host(remote, facts)).collect()
}

fn as_host(remote: &HostConnection, facts: Result<HostFacts, LoginError>) -> Host {
    let advertised = facts.iter().flat_map(|facts| facts.configured_urls("initial-advertise-peer-urls")).next();
    Host {
        name: remote.name.clone(),
        role: None,
        member_name: None,
        address: advertised.map(|url| url.host),
        address_is_forced: false,
        ssh_address: None,
        in_dns: InDns::default(),
        reachability: match facts {
            Ok(facts) => Reachability::Seen(Box::new(facts)),
            Err(LoginError::Unreachable(error)) => Reachability::Unreachable(error),
            Err(LoginError::Rejected(error)) => Reachability::Unreadable(error),
        },
    }
}

/// Gives what the Kubernetes API and etcd say. The disk of a pod that does not serve is yet to be read.
async fn ask(remote: &HostConnection, pod: &Pod) -> Result<HostFacts, LoginError> {
    let description = pod.describe().await.map_err(LoginError::Rejected)?;
    let endpoints = Endpoints::running(&description.service);
    if description.service.state.is_up()
        && let Err(error) = pod.check_reachable(endpoints.client_url.port).await
        // It may only just have been deleted.
        && pod.state().await.map_err(LoginError::Rejected)?.is_up()
    {
        let (is_silent, error) = (error.kind == Kind::Failed, error.within("port-forward fails"));
        return Err(if is_silent { LoginError::Unreachable(error) } else { LoginError::Rejected(error) });
    }
    let read = async {
        let system = SystemFacts {
            hostname: pod.name.clone(),
            addresses: Vec::from_iter(description.address),
            state_path: remote.variables.state_dir.clone(),
            free_for_data: u64::MAX,
            free_for_backups: u64::MAX,
            unread: description.has_volumes().then(|| NOT_NEEDED.to_owned()),
            ..SystemFacts::default()
        };
        let certificates = certificates::read(remote, &endpoints).await?;
        let live = live::ask(remote, &description.service, &endpoints).await?;
        let mut facts = host::assemble(description.service.clone(), (system, Disk::Empty, certificates), live);
        if let Some(identity) = facts.identity() {
            facts.disk = Disk::Data(Data { identity, log: None });
        }
        Ok(facts)
    };
    in_time(read).await.map_err(LoginError::Rejected)
}

/// Whether the replicas are exactly the members of one cluster, and all serve.
fn all_serve(found: &[Result<HostFacts, LoginError>]) -> bool {
    let is_gone = |facts: &HostFacts| facts.service.pod().is_some_and(|pod| pod.is_scaled_away() && !pod.exists);
    let Ok(pods) = found.iter().map(Result::as_ref).filter_ok(|facts| !is_gone(facts)).collect::<Result<Vec<_>, _>>()
    else {
        return false;
    };
    let lists_all = |facts: &&HostFacts| {
        facts.has_quorum() && facts.member_list.as_ref().is_some_and(|list| list.members.len() == pods.len())
    };
    let leader = |facts: &&HostFacts| facts.answer.as_ref().map(|answer| (answer.status.cluster, answer.status.leader));
    !pods.is_empty() && pods.iter().all(lists_all) && pods.iter().map(leader).all_equal()
}

/// A pod that serves still counts if its volume cannot be read.
async fn with_volume(
    remote: &HostConnection,
    pod: &Pod,
    facts: Result<HostFacts, LoginError>,
) -> Result<HostFacts, LoginError> {
    let mut facts = facts?;
    if facts.system.unread.is_none() {
        return Ok(facts);
    }
    let read = async {
        pod.mount_volumes().await?;
        in_time(read_volume(remote, pod, facts.clone())).await.map_err(LoginError::Rejected)
    };
    match read.await {
        Err(failure) if facts.is_serving() => {
            facts.system.unread = Some(Error::from(failure).message);
            Ok(facts)
        }
        read => read,
    }
}

async fn read_volume(remote: &HostConnection, pod: &Pod, mut facts: HostFacts) -> Result<HostFacts> {
    if !facts.is_serving() {
        // The helper took a while to start, and it can dial a port that port-forward cannot.
        ask_again(remote, pod, &mut facts).await?;
    }
    let system = system::probe(remote, &facts.service).await?;
    // The rest is about the helper pod. Ownership is up to the kubelet and the pod's security context.
    let SystemFacts { hostname, addresses, .. } = facts.system;
    facts.system = SystemFacts { hostname, addresses, misowned: None, has_newer_config_file: false, ..system };
    facts.disk = disk::identify(&remote.login()?.shell, &paths(&facts.service)).await?;
    if facts.is_unasked() {
        // The container may have only just started, or have exited since.
        ask_again(remote, pod, &mut facts).await?;
    }
    if facts.service.user == "root" {
        // The spec leaves the user to the image, so the data's owner shows it.
        let member = format!("{}/member", facts.service.data_dir());
        let owner = remote.run(&Script::new().call("stat -c %u:%g --", &[member]).or_else(":").finish()).await?;
        if let Some((user, group)) = owner.trim().split_once(':').filter(|(user, _)| *user != "0") {
            (facts.service.user, facts.service.group) = (user.to_owned(), group.to_owned());
        }
    }
    Ok(facts)
}

async fn ask_again(remote: &HostConnection, pod: &Pod, facts: &mut HostFacts) -> Result<()> {
    facts.service = pod.describe().await?.service;
    live::ask_again(remote, facts).await
}

/// All pods have one image, so what is learnt of it on one holds for the others.
async fn fill_in_from_the_image(
    pods: &[(&HostConnection, &Pod)],
    found: &mut [Result<HostFacts, LoginError>],
    gather: &GatherOptions,
) {
    let inspected = || found.iter().flatten();
    let (Some((_, pod)), Some(any)) = (pods.first(), inspected().next()) else { return };
    let owner = inspected().map(|facts| &facts.service).find(|service| service.user != "root");
    let owner = owner.map(|service| (service.user.clone(), service.group.clone()));
    let version = match inspected().find(|facts| !facts.service.is_version_assumed) {
        Some(facts) => Ok(facts.service.version),
        None => pod.ask_image(&[any.service.program("etcd"), "--version".to_owned()], &[]).await.and_then(|said| {
            let version = said.lines().find_map(|line| line.strip_prefix("etcd Version: ")?.trim().parse().ok());
            version.ok_or_else(|| Error::failed("etcd --version names none"))
        }),
    };
    let restore_tool = if gather.for_restore { restore_tool(pod, any).await } else { None };
    for outcome in found {
        let Ok(facts) = outcome else { continue };
        facts.network.restore_tool.clone_from(&restore_tool);
        if let Some(owner) = owner.clone().filter(|_| facts.service.user == "root" && facts.disk == Disk::Empty) {
            (facts.service.user, facts.service.group) = owner;
        }
        match &version {
            _ if !facts.service.is_version_assumed => {}
            Ok(version) => (facts.service.version, facts.service.is_version_assumed) = (*version, false),
            Err(error) => *outcome = Err(LoginError::Rejected(error.clone().within("cannot tell etcd's version"))),
        }
    }
}

async fn restore_tool(pod: &Pod, facts: &HostFacts) -> Option<RestoreTool> {
    for path in ["etcdutl", "etcdctl"].map(|name| facts.service.program(name)) {
        let words = [&path, "snapshot", "restore", "--help"].map(str::to_owned);
        let help = pod.ask_image(&words, &[("ETCDCTL_API", "3")]).await.unwrap_or_default();
        if help.contains("initial-cluster-token") {
            return Some(RestoreTool { path, bumps_revision: help.contains("bump-revision") });
        }
    }
    None
}
