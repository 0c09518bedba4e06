//! Plans `snapshot save`, choosing the member to take the snapshot from.

use std::cmp::Reverse;
use std::fmt::{self, Display};
use std::path::PathBuf;

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, Plan, Refusal, checks};
use crate::diagnose::DataDirState;

/// Where a snapshot goes.
#[derive(Clone, Debug)]
pub enum Destination {
    File(PathBuf),
    /// It gets a file that is named after the time. With `keep`, older files of that kind are deleted.
    Folder {
        path: PathBuf,
        keep: Option<u32>,
    },
    /// An `s3://` URL. One that ends in a slash is taken as a folder.
    Bucket {
        url: String,
        keep: Option<u32>,
    },
    /// The command prints this temporary file afterwards, so that nothing unverified is printed.
    Stdout(PathBuf),
}

impl Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (place, keep) = match self {
            Self::File(path) => (path.display().to_string(), None),
            Self::Folder { path, keep } => (format!("a new file in {}", path.display()), *keep),
            Self::Bucket { url, keep } if url.ends_with('/') => (format!("a new object in {url}"), *keep),
            Self::Bucket { url, .. } => (url.clone(), None),
            Self::Stdout(_) => return formatter.write_str("standard output"),
        };
        write!(formatter, "{place}, and the v2 keys beside it")?;
        keep.map_or(Ok(()), |keep| write!(formatter, "; then delete all but the newest {keep} there"))
    }
}

/// `replaces` names the file that is at the destination now, if there is one.
pub fn save(mut builder: PlanBuilder, destination: &Destination, replaces: Option<&str>) -> Result<Plan, Refusal> {
    checks::cluster(&builder)?;
    let answering = builder
        .targets()
        .filter(|target| target.host_status.data_dir == DataDirState::Current || target.host_status.serves);
    // Members of one quorum can hold different keys, so `--from` means that very host.
    let named = builder.plan_options.from.as_deref();
    let answering = answering.filter(|target| named.is_none_or(|host| host == target.name()));
    let answers = answering.filter_map(|target| Some((target, target.facts.answer.as_ref()?)));
    let source = answers.min_by_key(|(target, answer)| {
        Reverse((
            target.host_status.data_dir == DataDirState::Current,
            if answer.quorum { i64::MAX } else { answer.status.revision },
        ))
    });
    let Some((source, answer)) = source else {
        return match named {
            Some(host) => Err(Refusal::MembersDown { members: vec![host.to_owned()] }),
            None => builder.require_quorum().and(Err(checks::no_data(builder.status))),
        };
    };
    require_v3(source, "snapshots")?;
    if !answer.quorum {
        builder.plan.warnings.push(format!(
            "the cluster has no quorum, so the snapshot from {} may lack the latest writes",
            source.name()
        ));
    }
    builder
        .plan
        .warnings
        .extend(replaces.map(|file| format!("{file} exists, and is replaced once the new one is whole")));
    builder.stage("Save");
    builder.step(source.name(), Action::Save(destination.clone()));
    Ok(builder.finish("save a snapshot"))
}

pub fn require_v3(target: EtcdHost, feature: &'static str) -> Result<(), Refusal> {
    let version = target.facts.service.version;
    if version.has_v3_api() { Ok(()) } else { Err(Refusal::Unsupported { version, feature }) }
}
