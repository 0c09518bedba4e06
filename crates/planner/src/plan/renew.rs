//! Plans `certs renew`, on a cluster that works or on one whose certificates have expired.

use itertools::Itertools;
use jiff::SignedDuration;
use quorate_base::words::list;

use super::builder::{EtcdHost, PlanBuilder};
use super::roll::{self, MemberChange, Pass, roll};
use super::{Action, KeySource, Plan, Refusal, checks, restart_stopped, settings};
use crate::certificate::Certificate;
use crate::diagnose::DataDirState;
use crate::diagnose::certificates::CERTIFICATE_NOTICE;
use crate::observation::CertificateInUse;

const YEAR: i64 = 365;

/// The step that issues a certificate again, with the subject, names and usages that it has.
#[derive(Clone, Debug)]
pub struct Renewal {
    pub path: String,
    /// Where to write a new private key. Without one the key stays, so that only one file changes.
    pub new_key: Option<String>,
    pub days: u16,
    /// Empty for a CA in a folder.
    pub ca_pem: Vec<u8>,
    pub ca_key: KeySource,
}

/// A renewed certificate lasts as long as the old one did, and at least a year.
pub fn usual_days(certificate: &Certificate) -> u16 {
    // quorate dates its own a day back, which must not add a day at each renewal.
    let days = certificate.lifetime_days().unwrap_or(0);
    u16::try_from((days - i64::from(days % YEAR == 1)).max(YEAR)).unwrap_or(u16::MAX)
}

pub fn renew(mut builder: PlanBuilder, all: bool, days: Option<u16>) -> Result<Plan, Refusal> {
    let taken = builder.status.observation.taken;
    let ends_within = |target: EtcdHost, certificate: &Certificate, notice| {
        certificate.not_after.duration_since(target.facts.clock(taken)) < notice
    };
    let replicas =
        builder.targets().filter(|target| target.host_status.data_dir == DataDirState::Current).collect_vec();
    let has_expired = replicas
        .iter()
        .any(|&target| readable(target).any(|(_, certificate)| ends_within(target, certificate, SignedDuration::ZERO)));
    let stopped = replicas.iter().filter(|target| target.facts.paused().is_some() && !target.host_status.serves);
    let was_interrupted = stopped.count() > usize::from(builder.status.has_quorum());
    let is_emergency = has_expired || was_interrupted;
    let members = if is_emergency { checks::no_rival(&builder).map(|()| replicas) } else { roll::order(&builder) }?;

    let (mut renewals, mut unsigned) = (Vec::new(), Vec::new());
    for &target in &members {
        check_readable(target)?;
        let due =
            readable(target).filter(|(_, certificate)| all || ends_within(target, certificate, CERTIFICATE_NOTICE));
        for (file, certificate) in due {
            match renewal(&mut builder, target, file, certificate, days) {
                Ok(renewal) => renewals.push((target.name().to_owned(), Action::Renew(Box::new(renewal)))),
                Err(refusal) => unsigned.push(refusal),
            }
        }
    }
    explain_the_rest(&mut builder, &members, renewals.is_empty(), unsigned)?;
    let renewals = renewals.into_iter().into_group_map();
    let of = |target: EtcdHost<'_>| renewals.get(target.name()).cloned().unwrap_or_default();
    if is_emergency {
        bring_back(&mut builder, &members, of)?;
        return Ok(builder.finish("renew the certificates, and start the members that are down"));
    }
    roll(
        &mut builder,
        Pass::new("Renew the certificates of"),
        &members,
        |target| !of(target).is_empty(),
        |_, target| Ok(MemberChange::replacing_files(of(target))),
    )?;
    Ok(builder.finish_rolling("renew the certificates"))
}

pub fn readable<'a>(target: EtcdHost<'a>) -> impl Iterator<Item = (&'a CertificateInUse, &'a Certificate)> {
    target.facts.upkeep.certificates.iter().filter_map(|file| Some((file, file.parsed.as_ref().ok()?)))
}

pub fn check_readable(target: EtcdHost) -> Result<(), Refusal> {
    let mut faults =
        target.facts.upkeep.certificates.iter().filter_map(|file| Some((file, file.parsed.as_ref().err()?)));
    faults.next().map_or(Ok(()), |(file, error)| {
        let advice = error.hint.as_deref().unwrap_or("put a sound certificate there");
        Err(Refusal::cannot_change(target.name(), format!("{}: {}", file.path, error.message), advice))
    })
}

fn renewal(
    builder: &mut PlanBuilder,
    target: EtcdHost,
    file: &CertificateInUse,
    certificate: &Certificate,
    days: Option<u16>,
) -> Result<Renewal, Refusal> {
    let tried = builder.targets().flat_map(|host| host.facts.upkeep.signers.iter().map(move |signer| (host, signer)));
    let (signers, causes): (Vec<_>, Vec<_>) =
        tried.map(|(host, signer)| signer.as_ref().map(|signer| (host, signer))).partition_result();
    let fitting = signers.into_iter().filter(|(_, signer)| certificate.chains_to(&signer.pem));
    let Some((holder, signer)) = fitting.min_by_key(|(_, signer)| signer.key.is_some()) else {
        let (host, path, issuer) = (target.name().to_owned(), file.path.clone(), certificate.issuer.clone());
        return Err(Refusal::NoCaKey { host, path, issuer, causes: causes.into_iter().unique().cloned().collect() });
    };
    let ca_key = match &signer.key {
        Some(path) => KeySource::Host { host: holder.name().to_owned(), path: path.clone() },
        None => KeySource::Local(builder.plan_options.ca_key.clone().unwrap_or_default()),
    };
    let days = days.unwrap_or_else(|| usual_days(certificate));
    for ca in Certificate::parse_bundle(&signer.pem).unwrap_or_default() {
        let warning = format!(
            "the CA {} ends at {}, and no certificate can last longer; `quorate certs rotate-ca` replaces it",
            ca.subject, ca.not_after
        );
        let is_sooner =
            ca.not_after.duration_since(builder.status.observation.taken).as_hours() / 24 < YEAR.min(days.into());
        if is_sooner {
            builder.warn_once(warning);
        }
    }
    Ok(Renewal { path: file.path.clone(), new_key: None, days, ca_pem: signer.pem.clone(), ca_key })
}

/// Peers and clients may have a CA each, so one key that renews some of the certificates is progress.
fn explain_the_rest(
    builder: &mut PlanBuilder,
    members: &[EtcdHost],
    renews_none: bool,
    unsigned: Vec<Refusal>,
) -> Result<(), Refusal> {
    if let Some(refusal) = unsigned.first().filter(|_| renews_none) {
        return Err(refusal.clone());
    }
    let issuers = unsigned.iter().filter_map(|refusal| match refusal {
        Refusal::NoCaKey { issuer, .. } => Some(issuer),
        _ => None,
    });
    for issuer in issuers.unique() {
        builder
            .plan
            .advice
            .push(format!("run this again with the key of {issuer}, whose certificates are not renewed"));
    }
    let first_end =
        members.iter().flat_map(|&target| readable(target)).map(|(_, certificate)| certificate.not_after).min();
    builder.plan.reasons.extend(renews_none.then(|| match first_end {
        Some(end) => format!("No certificate ends within 30 days; the first ends at {end}. --all renews them all."),
        None => "The members have no certificate files. `quorate certs enable` turns TLS on.".to_owned(),
    }));
    Ok(())
}

/// With expired certificates the members cannot be asked, so none that may be serving is stopped. From 3.2 that is not
/// needed either, since etcd reads its certificate again for each connection.
fn bring_back<'a>(
    builder: &mut PlanBuilder<'a>,
    members: &[EtcdHost<'a>],
    renewals: impl Fn(EtcdHost<'a>) -> Vec<Action>,
) -> Result<(), Refusal> {
    let is_down = |target: &EtcdHost| !target.host_status.serves && !target.host_status.is_unasked();
    let (down, left_running): (Vec<EtcdHost>, Vec<_>) = members.iter().copied().partition(is_down);
    let is_stuck = |target: &&EtcdHost<'a>| !renewals(**target).is_empty() && roll::running(**target).series() < (3, 2);
    if let stuck @ [_, ..] = left_running.iter().filter(is_stuck).map(EtcdHost::name).collect_vec().as_slice() {
        return Err(Refusal::cannot_change(
            &list(stuck),
            "before 3.2 etcd takes a new certificate only as it starts, and this one may still be serving",
            "stop etcd there, and run this again",
        ));
    }
    down.iter().copied().try_for_each(checks::startable)?;
    builder.stage_at_once("Renew the certificates");
    for &target in members {
        // The note that a stop leaves makes a later run start this member, even once its certificates are new.
        if target.is_among(&down) {
            builder.stop(target);
        }
        renewals(target).into_iter().for_each(|action| builder.step(target.name(), action));
    }
    builder.stage_at_once("Start the members that are down");
    for &target in &down {
        settings::fit_to_host(builder, target)?;
        builder.chown(target);
        builder.start(target, false);
    }
    let is_member = |host: &str| members.iter().any(|target| target.name() == host);
    builder.planned_members.iter_mut().for_each(|planned| planned.is_up |= is_member(planned.label()));
    if !builder.quorum_status().has_quorum() {
        builder
            .plan
            .advice
            .push("run `quorate recover-cluster`, since these members are too few for a quorum".to_owned());
        return Ok(());
    }
    restart_stopped::verify_all(builder, &down)?;
    left_running.into_iter().for_each(|target| builder.verify(target));
    Ok(())
}
