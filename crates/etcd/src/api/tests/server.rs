//! Runs real etcd processes for tests, each on a loopback address of its own.

use std::fmt::Debug;
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hyper::Method;
use quorate_planner::disk::Paths;
use quorate_planner::member::Url;
use quorate_planner::version::Version;
use quorate_remote::Connection;
use tempfile::TempDir;

use crate::api::http::Request;
use crate::api::{Access, Client};

/// Long enough for a loaded machine. Only a failing test waits this long.
pub const WAIT_LIMIT: Duration = Duration::from_secs(90);

/// Makes a test for each release from an `async fn(Release)`.
macro_rules! for_each_release {
    ($test:ident) => {
        for_each_release!($test: v3_1 "3.1", v3_2 "3.2", v3_3 "3.3", v3_4 "3.4", v3_5 "3.5");
    };
    ($test:ident: $($name:ident $series:literal),*) => {
        mod $test {
            $(#[tokio::test]
            async fn $name() {
                if let Some(release) = crate::api::tests::server::Release::find($series) {
                    super::$test(release).await;
                }
            })*
        }
    };
}
pub(crate) use for_each_release;

pub fn local() -> Connection {
    Connection::local(WAIT_LIMIT)
}

pub async fn eventually<T, E: Debug>(mut attempt: impl AsyncFnMut() -> Result<T, E>) -> T {
    let began = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => assert!(began.elapsed() < WAIT_LIMIT, "gave up waiting: {error:?}"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// A release of etcd that the tests can run.
#[derive(Clone)]
pub struct Release {
    programs: PathBuf,
    pub version: Version,
}

impl Release {
    pub fn find(series: &str) -> Option<Self> {
        let programs = lab::assets::etcd(series)?;
        let banner = Command::new(programs.join("etcd")).arg("--version").output().unwrap().stdout;
        let version = String::from_utf8(banner).unwrap().split_whitespace().nth(2).unwrap().parse().unwrap();
        Some(Self { programs, version })
    }
}

/// One etcd process and its data directory.
pub struct Server {
    pub release: Release,
    pub name: String,
    pub client_url: Url,
    pub peer_url: Url,
    pub access: Access,
    /// Given at every start.
    pub flags: Vec<String>,
    home: TempDir,
    process: Option<Child>,
}

impl Server {
    pub fn new(release: &Release, name: &str) -> Self {
        // Connections leave from 127.0.0.1, so none can take a port on this address before etcd does.
        let host =
            format!("127.{}.{}.{}", rand::random_range(1..255), rand::random_range(1..255), rand::random_range(1..255));
        let listeners = [(); 2].map(|()| TcpListener::bind((host.as_str(), 0)).unwrap());
        let [client_url, peer_url] = listeners.map(|listener| Url {
            scheme: "http".into(),
            host: host.clone(),
            port: listener.local_addr().unwrap().port(),
        });
        let flags = if release.version.series() >= (3, 4) { vec!["--enable-v2".to_owned()] } else { Vec::new() };
        // The name shows that paths are quoted.
        let home = tempfile::Builder::new().prefix("quorate's $test ").tempdir().unwrap();
        Self {
            release: release.clone(),
            name: name.into(),
            client_url,
            peer_url,
            access: Access::default(),
            flags,
            home,
            process: None,
        }
    }

    /// A cluster of one, ready for requests.
    pub async fn alone(release: &Release, flags: &[&str]) -> Self {
        let mut server = Self::new(release, "alone");
        server.flags.extend(flags.iter().copied().map(str::to_owned));
        server.start_alone(&[]).await;
        server
    }

    pub async fn start_alone(&mut self, flags: &[&str]) {
        let cluster = format!("--initial-cluster={}", self.entry());
        self.start(&[&[cluster.as_str(), "--heartbeat-interval=20", "--election-timeout=200"], flags].concat());
        self.ready().await;
    }

    pub fn entry(&self) -> String {
        format!("{}={}", self.name, self.peer_url)
    }

    pub fn start(&mut self, flags: &[&str]) {
        let log = fs::File::options().create(true).append(true).open(self.file("etcd.log")).unwrap();
        let urls = [
            ("listen-client", &self.client_url),
            ("advertise-client", &self.client_url),
            ("listen-peer", &self.peer_url),
            ("initial-advertise-peer", &self.peer_url),
        ];
        let process = Command::new(self.release.programs.join("etcd"))
            .env_clear()
            .args(["--name", &self.name, "--data-dir", &self.paths().data_dir])
            .args(urls.map(|(flag, url)| format!("--{flag}-urls={url}")))
            .args(&self.flags)
            .args(flags)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn();
        self.process = Some(process.unwrap());
    }

    pub async fn ready(&mut self) {
        let client = self.client().with_timeout(Duration::from_secs(3));
        eventually(async || {
            assert_eq!(self.process.as_mut().unwrap().try_wait().unwrap(), None, "etcd has exited");
            client.read_with_quorum().await
        })
        .await;
        eventually(async || client.cluster_version().await.ok().flatten().ok_or("no cluster version")).await;
    }

    pub async fn exited(&mut self) {
        eventually(async || self.process.as_mut().unwrap().try_wait().unwrap().ok_or("etcd is still running")).await;
    }

    /// Kills the process, as in a crash.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// A stopped server on other ports, with a copy of this one's data.
    pub fn copy(&self) -> Self {
        let mut copy = Self::new(&self.release, &self.name);
        let status =
            Command::new("cp").args(["-a", "--sparse=always"]).args([self.file("data"), copy.file("data")]).status();
        assert!(status.unwrap().success());
        copy.flags.clone_from(&self.flags);
        copy
    }

    pub fn client(&self) -> Client {
        self.client_of(self.release.version)
    }

    pub fn client_of(&self, version: Version) -> Client {
        Client::new(local(), self.client_url.clone(), version, self.access.clone()).with_timeout(WAIT_LIMIT)
    }

    /// For the requests that quorate itself never makes.
    pub async fn v3(&self) -> etcd_client::Client {
        self.client().grpc.call(WAIT_LIMIT, |etcd| async { Ok(etcd) }).await.unwrap()
    }

    /// Sends a v2 request with its parameters in `target`, and says whether it succeeded.
    pub async fn v2(&self, method: Method, target: &str) -> bool {
        let request = Request::new(method, format!("/v2/keys{target}"));
        self.client().http().send(request).await.unwrap().status.is_success()
    }

    pub fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn paths(&self) -> Paths {
        let data_dir = self.file("data").to_str().unwrap().to_owned();
        Paths { wal_dir: format!("{data_dir}/member/wal"), data_dir }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = fs::read_to_string(self.file("etcd.log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- {}\n{}", self.name, lines[lines.len().saturating_sub(25)..].join("\n"));
        }
    }
}
