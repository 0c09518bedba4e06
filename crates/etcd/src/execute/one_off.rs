//! Runs etcd with `--force-new-cluster` on a staged copy. That flag never enters the service's settings.

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::script::Script;
use quorate_kube::Pod;
use quorate_planner::disk::Paths;
use quorate_planner::member::Url;
use quorate_planner::plan::Rebuild;
use quorate_remote::Connection;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::context::StepContext;
use super::{data, verify};
use crate::api::{Access, Client};
use crate::tls::{self, Identity};

const LOG_LINES: usize = 12;
/// A pod has a network of its own, so these are free.
const POD_PORTS: (u16, u16) = (2379, 2380);

/// The one-off etcd, but for its ports.
struct OneOff<'a> {
    context: &'a StepContext<'a>,
    rebuild: &'a Rebuild,
    staged: &'a Paths,
    words: Vec<String>,
    variables: Vec<(&'static str, &'a str)>,
    identity: Identity,
}

pub async fn force_new_cluster(context: &StepContext<'_>, rebuild: &Rebuild, staged: &Paths) -> Result<()> {
    let service = context.service()?;
    let [ca, pair] = ["ca.pem", "root.pem"].map(|file| format!("{}/{file}", staged.data_dir));
    let identity = install_certificates(context, &ca, &pair).await?;
    let tls = ["", "peer-"].into_iter().flat_map(|port| {
        let files = [("trusted-ca", &ca), ("cert", &pair), ("key", &pair)];
        let files = files.map(|(kind, path)| format!("--{port}{kind}-file={path}"));
        files.into_iter().chain([format!("--{port}client-cert-auth")])
    });
    let words = [
        service.program("etcd"),
        "--force-new-cluster".to_owned(),
        format!("--name={}", service.name()),
        format!("--data-dir={}", staged.data_dir),
        format!("--wal-dir={}", staged.wal_dir),
        "--heartbeat-interval=20".to_owned(),
        "--election-timeout=200".to_owned(),
    ];
    // The optional settings are variables, because a version that lacks one ignores the variable but refuses the flag.
    let variables = [
        ("ETCD_UNSUPPORTED_ARCH", service.ctl("ETCD_UNSUPPORTED_ARCH")),
        ("ETCD_QUOTA_BACKEND_BYTES", service.get("quota-backend-bytes")),
        // After a raft snapshot, members that join are sent the database itself, and so also get keys that are in no log.
        ("ETCD_SNAPSHOT_COUNT", service.version.has_kv_hash().then_some("1")),
        ("ETCD_MAX_LEARNERS", service.get("max-learners")),
        ("ETCD_V2_DEPRECATION", service.get("v2-deprecation")),
    ];
    let variables = variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    let one_off =
        OneOff { context, rebuild, staged, words: words.into_iter().chain(tls).collect(), variables, identity };
    match context.pod() {
        Some(pod) => {
            one_off.in_pod(pod).await?;
            context.change(&Script::new().call("rm -f --", &[ca, pair]).finish()).await.map(drop)
        }
        None => match one_off.on_host(&ca, &pair).await {
            Ok(()) => Ok(()),
            Err(error) => {
                let tail =
                    Script::new().call(&format!("tail -n {LOG_LINES} --"), &[format!("{}/log", staged.data_dir)]);
                Err(verify::quoting(error, &context.remote()?.run(&tail.finish()).await.unwrap_or_default()))
            }
        },
    }
}

impl OneOff<'_> {
    async fn on_host(&self, ca: &str, pair: &str) -> Result<()> {
        let (remote, service) = (self.context.remote()?, self.context.service()?);
        let values = [
            ("name", &*service.name()),
            ("data", &self.staged.data_dir),
            ("wal", &self.staged.wal_dir),
            ("variables", &self.variables.iter().map(|(name, value)| format!("{name}={value}")).join("\n")),
            ("ca", ca),
            ("pair", pair),
        ];
        let script = service.runtime_script().set_all(&values).arguments(&self.words).code(include_str!("one_off.sh"));
        let login = remote.login()?;
        let mut process =
            login.connection.spawn(&login.identity, &self.context.fenced(remote, &script.finish())?).await?;
        let mut lines = BufReader::new(process.stdout).lines();
        let port = lines.next_line().await.ok().flatten().and_then(|line| line.trim().parse().ok());
        let port = port.ok_or_else(|| Error::failed("the one-off etcd did not start"))?;
        tokio::select! {
            settled = self.make_sole_member(login.connection.clone(), port) => settled?,
            _ = lines.next_line() => return Err(Error::failed("the one-off etcd died")),
        }
        process.stdin.write_all(b"stop\n").await.and(process.stdin.flush().await).map_err(Error::failed)?;
        let last = lines.next_line().await.map_err(Error::failed)?;
        last.map(drop).ok_or_else(|| Error::failed("the one-off etcd did not stop cleanly"))
    }

    async fn in_pod(&self, pod: &Pod) -> Result<()> {
        let (client, peer) = (loopback(POD_PORTS.0), loopback(POD_PORTS.1));
        let urls = [
            format!("--listen-client-urls={client}"),
            format!("--advertise-client-urls={client}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster={}={peer}", self.context.service()?.name()),
        ];
        self.context.change(&data::script(self.context, "own_staging")?).await?;
        let etcd = pod.spawn(&[&self.words[..], &urls].concat(), &self.variables).await?;
        let settled = tokio::select! {
            settled = self.make_sole_member(etcd.connection(), client.port) => settled,
            exit = etcd.exit() => exit.and(Err(Error::failed("the one-off etcd died"))),
        };
        let log = if settled.is_err() { etcd.log(LOG_LINES).await.unwrap_or_default() } else { String::new() };
        let stopped = etcd.stop().await;
        settled.map_err(|error| verify::quoting(error, &log)).and(stopped)
    }

    async fn make_sole_member(&self, connection: Connection, port: u16) -> Result<()> {
        let Self { context, rebuild, .. } = self;
        let remote = context.remote()?;
        // Before 3.2 a certificate names no user, so the password may still be needed.
        let (user, tls) = (remote.variables.client.user.clone(), Some(self.identity.clone()));
        let access = Access { host: Some(remote.name.clone()), tls, user, ..Access::default() };
        let client = Client::new(connection, loopback(port), context.service()?.version, access);
        context
            .wait("the one-off etcd to replay the log", verify::start_timeout(context), || async {
                client.read_with_quorum().await?;
                for member in client.members().await? {
                    if member.id != rebuild.member {
                        // Some versions leave learners behind.
                        client.member_remove(member.id).await?;
                    } else if member.peer_urls != rebuild.urls {
                        client.member_update(member.id, &rebuild.urls).await?;
                    }
                }
                Ok(())
            })
            .await
    }
}

fn loopback(port: u16) -> Url {
    Url { scheme: "https".to_owned(), host: "127.0.0.1".to_owned(), port }
}

/// The one-off etcd serves the cluster's keys, so both its ports demand a certificate that only root can read. That
/// certificate names the user `root`, whom every cluster with authentication has.
async fn install_certificates(context: &StepContext<'_>, ca_path: &str, pair_path: &str) -> Result<Identity> {
    let (ca, issued) = tls::single_use("root")?;
    let pair = [issued.certificate.as_bytes(), issued.key.as_bytes()].concat();
    let values = [("ca_pem", &*ca), ("ca", ca_path), ("pair", pair_path)];
    let script =
        Script::new().set_all(&values).code(r#"umask 077 && printf %s "$ca_pem" >"$ca" && cat >"$pair""#).finish();
    context.change_on(context.remote()?, &script, &pair).await?;
    Ok(Identity { ca: Some(ca.into()), certificate: Some(issued.certificate.into()), key: Some(pair) })
}
