//! Plans `snapshot save`, choosing the member to take the snapshot from.

use std::cmp::Reverse;
use std::path::Path;

use super::builder::{EtcdHost, PlanBuilder};
use super::{Action, Plan, Refusal, checks};
use crate::diagnose::DataDirState;

pub fn save(mut builder: PlanBuilder, file: &Path) -> Result<Plan, Refusal> {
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
    builder.stage("Save");
    builder.step(source.name(), Action::Save { file: file.to_owned() });
    Ok(builder.finish("save a snapshot"))
}

pub fn require_v3(target: EtcdHost, feature: &'static str) -> Result<(), Refusal> {
    let version = target.facts.service.version;
    if version.has_v3_api() { Ok(()) } else { Err(Refusal::Unsupported { version, feature }) }
}
