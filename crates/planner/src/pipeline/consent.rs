//! Asks the operator to confirm a plan, and tracks what has been approved.

use std::collections::BTreeSet;

use quorate_base::error::{Error, Result};
use quorate_base::words::list;

use super::Reporter;
use crate::plan::{Intent, Plan};

/// What the command line says about carrying a plan out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Consent<'a> {
    pub dry_run: bool,
    pub yes: bool,
    /// If given, only the plan with this digest may run.
    pub digest: Option<&'a str>,
}

impl Consent<'_> {
    pub(super) fn check_digest(&self, plan: &Plan) -> Result<()> {
        match self.digest {
            // An empty plan changes nothing, so it need not match.
            Some(expected) if !plan.is_empty() && !expected.eq_ignore_ascii_case(&plan.digest()) => {
                Err(Error::refused(format!("the plan's digest is {}, not {expected}", plan.digest()))
                    .hint("something has changed since; review this plan, and pass its digest"))
            }
            _ => Ok(()),
        }
    }
}

/// The destructive steps of the plans that were approved so far in this run.
#[derive(Default)]
pub struct Approved(BTreeSet<String>);

impl Approved {
    pub fn add(&mut self, plan: &Plan) {
        self.0.extend(destructive_steps(plan));
    }

    pub fn covers(&self, plan: &Plan) -> bool {
        destructive_steps(plan).all(|step| self.0.contains(&step))
    }
}

fn destructive_steps(plan: &Plan) -> impl Iterator<Item = String> {
    let steps = plan.stages.iter().flat_map(|stage| stage.steps.iter().chain(&stage.rollback));
    steps.filter(|step| step.is_destructive()).map(|step| format!("{} {}", step.host, step.action.effect()))
}

pub fn ask(intent: &Intent, plan: &Plan, is_later: bool, reporter: &dyn Reporter) -> Result<()> {
    let mut question = String::new();
    if is_later {
        question.push_str("This plan goes further than the one that you approved. ");
    }
    if plan.rebuilds() {
        question.push_str("It stops every member and rebuilds the cluster. ");
    }
    question += &match intent {
        Intent::Recover { lost } | Intent::Restore { lost, .. } if !lost.is_empty() => format!(
            "--lost means powered off or fenced, for good. Is that so of {}, and shall the plan be carried out?",
            list(lost)
        ),
        _ => "Carry out the plan?".to_owned(),
    };
    match reporter.confirm(&question) {
        Some(true) => Ok(()),
        Some(false) => Err(Error::refused("the plan was declined")),
        None => Err(Error::refused("there is no terminal to confirm the plan on").hint("pass --yes to carry it out")),
    }
}
