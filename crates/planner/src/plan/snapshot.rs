//! `snapshot save`.

use std::cmp::Reverse;
use std::path::Path;

use super::draft::{Draft, Target};
use super::{Action, Plan, Refusal, checks};
use crate::diagnose::Holds;

pub fn save(mut draft: Draft, file: &Path) -> Result<Plan, Refusal> {
    checks::cluster(&draft)?;
    let answering = draft.targets().filter(|target| target.place.holds == Holds::History || target.place.serves);
    // Members of one quorum can hold different keys, so `--from` means that very host.
    let named = draft.terms.from.as_deref();
    let answering = answering.filter(|target| named.is_none_or(|host| host == target.name()));
    let answers = answering.filter_map(|target| Some((target, target.node.answer.as_ref()?)));
    let source = answers.min_by_key(|(target, answer)| {
        Reverse((target.place.holds == Holds::History, if answer.quorum { i64::MAX } else { answer.status.revision }))
    });
    let Some((source, answer)) = source else {
        return match named {
            Some(host) => Err(Refusal::MembersDown { members: vec![host.to_owned()] }),
            None => draft.require_quorum().and(Err(checks::no_data(draft.picture))),
        };
    };
    require_v3(source, "snapshots")?;
    if !answer.quorum {
        draft.plan.warnings.push(format!(
            "the cluster has no quorum, so the snapshot from {} may lack the latest writes",
            source.name()
        ));
    }
    draft.stage("Save");
    draft.step(source.name(), Action::Save { file: file.to_owned() });
    Ok(draft.finish("save a snapshot"))
}

pub fn require_v3(target: Target, feature: &'static str) -> Result<(), Refusal> {
    let version = target.node.service.version;
    if version.has_v3_api() { Ok(()) } else { Err(Refusal::Unsupported { version, feature }) }
}
