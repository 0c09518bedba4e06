//! The `snapshot` commands.

mod source;

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use jiff::SignedDuration;
use quorate_base::error::{Error, Result};
use quorate_etcd::snapshot_file::{self, scratch};
use quorate_etcd::snapshot_store::{self, Bucket, Store};
use quorate_planner::observation::{GatherOptions, Schedule};
use quorate_planner::plan::{Destination, Intent, Waivers};

use super::flags::{Change, Cluster, Joining, Lost, whole_fleet};
use super::values;
use crate::cli::options::Options;
use crate::report;

const SHORTEST_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// The subcommands of `snapshot`.
#[derive(Subcommand)]
pub enum Snapshot {
    /// Stream a snapshot to FILE, and the v2 keys to FILE.v2.json
    Save(Save),
    /// Replace the cluster's data with a snapshot's; the present data is moved aside
    Restore(Restore),
    /// Have each member save snapshots on its own host, with a systemd timer
    Schedule(Timers),
    /// Show the snapshots on the hosts, or in folders and buckets
    List(List),
    /// Read a snapshot whole, and show its revision, keys and version
    Verify(Verify),
}

impl Snapshot {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        match self {
            Self::Save(command) => command.run(options).await,
            Self::Restore(command) => command.run(options).await,
            Self::Schedule(command) => command.run(options).await,
            Self::List(command) => command.run(options).await,
            Self::Verify(command) => command.run(options).await,
        }
    }
}

/// The arguments of `snapshot save`.
#[derive(Args)]
pub struct Save {
    /// A file; a folder; s3://BUCKET/KEY, or s3://BUCKET/FOLDER/; or - for standard output
    file: PathBuf,
    /// In a folder, then delete all but this many of the snapshots that this command named
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    keep: Option<u32>,
    #[command(flatten)]
    change: Change,
}

impl Save {
    async fn run(mut self, options: &Options) -> Result<ExitCode> {
        if self.file != Path::new("-") {
            return self.change.run(options, Joining::default(), self.intent().await).await;
        }
        if self.change.cluster.json || self.keep.is_some() || std::io::stdout().is_terminal() {
            return Err(Error::input(
                "- needs a pipe or a file on standard output, and takes neither --json nor --keep",
            ));
        }
        self.change.keeps_stdout = true;
        let scratch = scratch()?;
        let file = scratch.path().join("snapshot.db");
        let intent = Intent::Save { destination: Destination::Stdout(file.clone()), replaces: None };
        if self.change.carry_out(options, Ok((whole_fleet(options)?, intent)), Joining::default()).await?.changed {
            print(&file).map_err(|cause| Error::failed(format!("cannot print the snapshot: {cause}")))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn intent(&self) -> Result<Intent> {
        let Self { file, keep, .. } = self;
        let name = file.display().to_string();
        let (destination, exists) = match snapshot_store::as_url(file) {
            Some(url) if url.ends_with('/') || url.matches('/').count() == 2 || keep.is_some() => {
                let url = format!("{}/", url.trim_end_matches('/'));
                // This finds a wrong bucket or key before the snapshot is taken.
                Store::open(Path::new(&url))?.list().await?;
                (Destination::Bucket { url, keep: *keep }, false)
            }
            Some(url) => (Destination::Bucket { url: url.to_owned(), keep: None }, Bucket::open(url)?.has(url).await?),
            None if file.is_dir() => (Destination::Folder { path: file.clone(), keep: *keep }, false),
            None if keep.is_some() || name.ends_with('/') => {
                return Err(Error::input(format!("{name} is not a folder")));
            }
            None if snapshot_file::directory_of(file).is_dir() => (Destination::File(file.clone()), file.exists()),
            None => return Err(Error::input(format!("{name} is not a file in an existing directory"))),
        };
        Ok(Intent::Save { destination, replaces: exists.then_some(name) })
    }
}

fn print(file: &Path) -> std::io::Result<()> {
    let (mut file, mut buffer) = (std::fs::File::open(file)?, vec![0; 1 << 20]);
    while let length @ 1.. = file.read(&mut buffer)? {
        report::verbatim(&buffer[..length]);
        // A backup that its reader has cut short must not look like a success.
        if !report::is_read() {
            return Err(std::io::ErrorKind::BrokenPipe.into());
        }
    }
    Ok(())
}

/// The arguments of `snapshot restore`.
#[derive(Args)]
pub struct Restore {
    /// A snapshot or a member's database: a file, HOST:PATH, s3://BUCKET/KEY, or - for standard input
    #[arg(required_unless_present = "latest")]
    file: Option<PathBuf>,
    /// Take the newest sound snapshot on the hosts; or in FILE, which is then a folder or s3://BUCKET/FOLDER/
    #[arg(long)]
    latest: bool,
    /// Accept a copy of member/snap/db, which has no checksum; a wrong checksum is still refused
    #[arg(long)]
    skip_hash_check: bool,
    /// Go on although authentication would be turned off
    #[arg(long)]
    drop_auth: bool,
    /// Go on although v2 keys would be lost
    #[arg(long)]
    drop_v2_keys: bool,
    #[command(flatten)]
    lost: Lost,
    #[command(flatten)]
    change: Change,
}

impl Restore {
    async fn run(self, options: &Options) -> Result<ExitCode> {
        let Self { file, latest, skip_hash_check, drop_auth, drop_v2_keys, lost, mut change } = self;
        let lost = lost.members(&mut change);
        let waivers = Waivers { checksum: skip_hash_check, v2_keys: drop_v2_keys, auth: drop_auth };
        let mut source = source::Source::new(options).with_lost_hosts(&lost);
        let asked = async {
            let snapshot = match (&file, latest) {
                (Some(file), false) => source.named_in(file, &change.cluster).await?,
                (Some(place), true) => source.latest_in(place).await?,
                (None, _) => source.latest_on_hosts(&change.cluster).await?,
            };
            Ok((source.fleet()?, Intent::Restore { snapshot: Box::new(snapshot), lost, waivers }))
        };
        change.run_on(options, asked.await, Joining::default()).await
    }
}

/// The arguments of `snapshot schedule`.
#[derive(Args)]
pub struct Timers {
    /// How often, such as 30m, 6h or 1d
    #[arg(long, value_name = "DURATION", value_parser = values::duration, required_unless_present = "remove")]
    every: Option<SignedDuration>,
    /// How many each member keeps
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    keep: u32,
    /// Take the timers off; their snapshots stay
    #[arg(long, conflicts_with_all = ["every", "keep"])]
    remove: bool,
    #[command(flatten)]
    change: Change,
}

impl Timers {
    async fn run(self, options: &Options) -> Result<ExitCode> {
        let intent = match self.every {
            Some(every) if every < SHORTEST_INTERVAL => Err(Error::input("--every must be at least 1m")),
            every => Ok(Intent::Schedule(every.map(|every| Schedule { every, keep: self.keep }))),
        };
        self.change.run(options, Joining::default(), intent).await
    }
}

/// The arguments of `snapshot list`.
#[derive(Args)]
pub struct List {
    /// Folders and s3://BUCKET/FOLDER/ URLs [default: the hosts]
    #[arg(value_name = "PLACE")]
    places: Vec<PathBuf>,
    #[command(flatten)]
    cluster: Cluster,
}

impl List {
    async fn run(self, options: &Options) -> Result<ExitCode> {
        let (mut files, mut schedules) = (Vec::new(), Vec::new());
        for place in &self.places {
            let listed = self.cluster.report_json_error(async { Store::open(place)?.list().await }.await)?;
            files.extend(listed.into_iter().map(|file| (None, file)));
        }
        if self.places.is_empty() {
            let gather = GatherOptions { wants_volumes: true, ..GatherOptions::default() };
            for (host, facts) in self.cluster.observe_for_listing(options, &gather).await?.inspected() {
                files.extend(facts.system.backups.iter().map(|file| (Some(host.name.clone()), file.clone())));
                schedules.extend(facts.system.schedule.map(|(schedule, _)| (host.name.clone(), schedule)));
            }
        }
        files.sort_by_key(|(_, file)| file.time);
        report::etcd::snapshots::list(&files, &schedules, self.cluster.json);
        Ok(ExitCode::SUCCESS)
    }
}

/// The arguments of `snapshot verify`.
#[derive(Args)]
pub struct Verify {
    /// A file, HOST:PATH, s3://BUCKET/KEY, or - for standard input
    file: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    async fn run(self, options: &Options) -> Result<ExitCode> {
        let verified = source::Source::new(options).named(&self.file).await;
        if let (Err(error), true) = (&verified, self.json) {
            report::etcd::failure_json(error);
        }
        report::etcd::snapshots::verified(&verified?, self.json);
        Ok(ExitCode::SUCCESS)
    }
}
