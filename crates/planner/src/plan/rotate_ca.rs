//! Plans `certs rotate-ca`. etcd reads its CA files only as it starts, so a new CA takes three passes: trust both CAs,
//! swap the certificates, and drop the old CA.
//!
//! The first run makes only the first pass. After it the members accept clients of either CA, and are still accepted by
//! clients that know only the old one, so that is when clients can move without an outage.

use std::collections::BTreeSet;

use itertools::Itertools;
use quorate_base::words::list;

use super::builder::{EtcdHost, PlanBuilder};
use super::renew::{check_readable, readable, usual_days};
use super::roll::{self, MemberChange, Pass, roll};
use super::{Action, KeySource, NewCa, Plan, Refusal, Renewal};
use crate::certificate::Certificate;
use crate::observation::CaFile;

/// A file with more CAs than this is the system's own, which other programs rely on.
const MOST_CAS: usize = 10;

pub fn rotate_ca(mut builder: PlanBuilder, ca: &NewCa, finish: bool) -> Result<Plan, Refusal> {
    let members = roll::order(&builder)?;
    members.iter().try_for_each(|&target| check(target, ca))?;
    builder.plan.inputs.extend(ca.fingerprint());
    if finish { drop_old(builder, &members, ca) } else { trust_both(builder, &members, ca) }
}

fn trust_both<'a>(mut builder: PlanBuilder<'a>, members: &[EtcdHost<'a>], ca: &NewCa) -> Result<Plan, Refusal> {
    let folder = ca.folder.display();
    if members.iter().any(|&target| lacks(target, ca)) {
        let files = members.iter().flat_map(|target| &target.facts.upkeep.ca_files);
        ca.prepare(&mut builder, members, files.map(|file| file.pem.clone()).unique().collect_vec().join(&b'\n'));
    }
    let pass = Pass::new("Pass 1 of 3: trust both CAs on");
    roll(
        &mut builder,
        pass,
        members,
        |target| lacks(target, ca),
        |_, target| {
            let trust = |file: &CaFile| Action::TrustCa { path: file.path.clone(), folder: ca.folder.clone() };
            Ok(MemberChange::replacing_files(target.facts.upkeep.ca_files.iter().map(trust)))
        },
    )?;
    if members.iter().any(|&target| has_old(target, ca)) {
        builder.plan.advice.push(format!(
            "make every client trust {folder}/bundle.crt, which has both CAs, and present a certificate from the new CA, \
             such as {folder}/client.crt"
        ));
        if members.iter().any(|target| target.facts.service.static_pod().is_some()) {
            builder.plan.advice.push("restart each kube-apiserver, so that it reads etcd's CA file again".to_owned());
        }
        builder
            .plan
            .advice
            .push("run this again with --finish, which swaps the certificates and drops the old CA".to_owned());
    } else {
        builder
            .plan
            .reasons
            .push(format!("The members already trust only the CA in {folder}. A new folder gets a new CA."));
    }
    Ok(builder.finish_rolling(format!("trust the CA in {folder} beside the old one")))
}

fn drop_old<'a>(mut builder: PlanBuilder<'a>, members: &[EtcdHost<'a>], ca: &NewCa) -> Result<Plan, Refusal> {
    let folder = ca.folder.display().to_string();
    let hosts =
        members.iter().filter(|target| lacks(**target, ca)).map(|target| target.name().to_owned()).collect_vec();
    if !hosts.is_empty() {
        return Err(Refusal::CaNotTrusted { hosts, folder });
    }
    let files = members.iter().flat_map(|target| &target.facts.upkeep.ca_files);
    if let old @ [_, ..] =
        files.flat_map(|file| others(file, ca)).map(|old| old.subject).unique().collect_vec().as_slice()
    {
        let warning = format!("clients that trust only {}, or present a certificate from it, are cut off", list(old));
        builder.plan.warnings.push(warning);
    }
    let pass = Pass::new("Pass 2 of 3: swap the certificates of");
    roll(
        &mut builder,
        pass,
        members,
        |target| !renewals(target, ca).is_empty(),
        |_, target| {
            Ok(MemberChange::replacing_files(renewals(target, ca).into_iter().map(Box::new).map(Action::Renew)))
        },
    )?;
    let pass = Pass::new("Pass 3 of 3: drop the old CA on");
    roll(
        &mut builder,
        pass,
        members,
        |target| has_old(target, ca),
        |_, target| {
            let drop_from =
                |CaFile { path, key, .. }: CaFile| Action::DropOldCa { path, key, folder: ca.folder.clone() };
            Ok(MemberChange::replacing_files(target.facts.upkeep.ca_files.iter().cloned().map(drop_from)))
        },
    )?;
    Ok(builder.finish_rolling(format!("move to the CA in {folder}, and drop the old one")))
}

/// The certificates that come from a CA which is to be dropped. One from any other CA, such as a public one, stays.
fn renewals(target: EtcdHost, ca: &NewCa) -> Vec<Renewal> {
    let is_old = |certificate: &Certificate| {
        !ca.has_signed(certificate) && target.facts.upkeep.ca_files.iter().any(|file| certificate.chains_to(&file.pem))
    };
    let old = readable(target).filter(|(_, certificate)| is_old(certificate));
    old.map(|(file, certificate)| Renewal {
        path: file.path.clone(),
        // A CA is often replaced because a key has leaked.
        new_key: file.key.clone(),
        days: usual_days(certificate),
        ca_pem: Vec::new(),
        ca_key: KeySource::Folder(ca.folder.clone()),
    })
    .collect()
}

fn trusted(file: &CaFile) -> Vec<Certificate> {
    Certificate::parse_bundle(&file.pem).unwrap_or_default()
}

fn others(file: &CaFile, ca: &NewCa) -> Vec<Certificate> {
    trusted(file).into_iter().filter(|certificate| !ca.is(certificate)).collect()
}

fn lacks(target: EtcdHost, ca: &NewCa) -> bool {
    target.facts.upkeep.ca_files.iter().any(|file| !trusted(file).iter().any(|certificate| ca.is(certificate)))
}

fn has_old(target: EtcdHost, ca: &NewCa) -> bool {
    target.facts.upkeep.ca_files.iter().any(|file| !others(file, ca).is_empty())
}

fn check(target: EtcdHost, ca: &NewCa) -> Result<(), Refusal> {
    let refuse = |cause: String, advice: &str| Err(Refusal::cannot_change(target.name(), cause, advice));
    let files = &target.facts.upkeep.ca_files;
    check_readable(target)?;
    super::enable_tls::check_ciphers(target)?;
    if files.is_empty() {
        return refuse(
            "its settings name no CA file".to_owned(),
            "`quorate certs enable` moves a plain cluster to TLS",
        );
    }
    if let Some(file) = files.iter().find(|file| !(1..=MOST_CAS).contains(&trusted(file).len())) {
        let cause = format!("{} holds {} CA certificates", file.path, trusted(file).len());
        return refuse(cause, "give etcd a CA file of its own, with only the CAs that it needs");
    }
    let old = files.iter().map(|file| others(file, ca).into_iter().map(|old| old.chain).collect::<BTreeSet<_>>());
    if !old.filter(|old| !old.is_empty()).all_equal() {
        let cause = "its peers and its clients have different CAs, and under one new CA any client could act as a peer";
        return refuse(cause.to_owned(), "replace each CA with the tools that made it");
    }
    Ok(())
}
