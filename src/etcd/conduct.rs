//! The one path that every change takes: lock, observe, plan, ask, execute.

use std::sync::Arc;
use std::time::Duration;

use super::execute::{Cue, Executor, Failure, Lock, Watcher};
use super::journal::Author;
use super::observe::observe;
use super::plan::{Intent, Plan, Refusal, Terms, plan};
use super::site::Sites;
use super::words::list;
use crate::error::{Error, Kind};

/// Enough for each rung of a recovery, and a last look.
pub const MOST_ROUNDS: usize = 6;
/// The usual time that a started member is given to answer.
pub const PATIENCE: Duration = Duration::from_secs(45);

/// The operator's side of a change.
pub trait Audience: Watcher {
    fn show(&self, plan: &Plan);

    /// `None` if there is nobody to ask.
    fn confirm(&self, question: &str) -> Option<bool>;

    /// A plan failed, and another will be tried.
    fn setback(&self, error: &Error);
}

#[derive(Clone, Debug)]
pub struct Request {
    pub intent: Intent,
    pub terms: Terms,
    pub dry_run: bool,
    pub yes: bool,
    pub expected_digest: Option<String>,
    /// How long a member that was started may take to answer.
    pub patience: Duration,
    /// For a change that is built around a playbook's task. The task says what is done, so the plan is not shown.
    pub cue: Option<Arc<Cue>>,
}

impl Request {
    /// For a change that needs no more consent.
    pub fn unattended(intent: Intent, terms: Terms) -> Self {
        Self { intent, terms, dry_run: false, yes: true, expected_digest: None, patience: PATIENCE, cue: None }
    }
}

#[derive(Default)]
pub struct Account {
    /// The plan that was shown, then any that a recovery went on to.
    pub plans: Vec<Plan>,
    /// Whether any step was begun.
    pub changed: bool,
    pub refusal: Option<Refusal>,
    pub error: Option<Error>,
}

pub async fn conduct(sites: &Sites, request: &Request, audience: &dyn Audience) -> Account {
    let mut account = Account::default();
    if let Err(mut error) = rounds(sites, request, audience, &mut account).await {
        if account.changed {
            error.kind = Kind::Failed;
        }
        account.error = Some(error);
    }
    account
}

async fn rounds(sites: &Sites, request: &Request, audience: &dyn Audience, account: &mut Account) -> Result<(), Error> {
    let (Request { intent, .. }, author) = (request, Author::here());
    let holder = format!("{} (process {}, since {:.0})", author.operator, std::process::id(), author.began);
    let lock = if request.dry_run || !intent.changes_hosts() { None } else { Some(Lock::take(sites, &holder).await?) };
    let mut terms = request.terms.clone();
    for round in 0..MOST_ROUNDS {
        let observation = observe(sites, &intent.focus()).await;
        let plan =
            plan(&observation, intent, &terms).map_err(|refusal| Error::from(&*account.refusal.insert(refusal)))?;
        if round > 0 && plan.is_empty() {
            return Ok(());
        }
        if request.cue.is_none() {
            audience.show(&plan);
        }
        account.plans.push(plan.clone());
        check_digest(request, &plan)?;
        if request.dry_run || plan.is_empty() {
            return Ok(());
        }
        if intent.changes_hosts() && (round == 0 || plan.rebuilds()) {
            ask(request, &plan, audience)?;
        }
        account.changed = true;
        let executor = Executor {
            sites,
            observation: &observation,
            lock: lock.as_ref(),
            author: &author,
            watcher: audience,
            cue: request.cue.as_deref(),
            patience: request.patience,
        };
        match executor.execute(&plan).await {
            Ok(()) if intent.repeats() => {}
            Ok(()) => return Ok(()),
            Err(Failure { error, fallback: Some(hosts) })
                if intent.repeats() && !hosts.iter().all(|host| terms.tried.contains(host)) =>
            {
                audience.setback(&Error { hint: None, ..error });
                terms.tried.extend(hosts);
            }
            Err(Failure { error, .. }) => return Err(error),
        }
    }
    Err(Error::failed(format!("the cluster is still not healthy after {MOST_ROUNDS} plans"))
        .hint("see `quorate doctor`"))
}

fn check_digest(request: &Request, plan: &Plan) -> Result<(), Error> {
    match &request.expected_digest {
        // Where the job is done, nothing that was not agreed to can happen.
        Some(expected) if !plan.is_empty() && !expected.eq_ignore_ascii_case(&plan.digest()) => {
            Err(Error::refused(format!("the plan's digest is {}, not {expected}", plan.digest()))
                .hint("something has changed since; review this plan, and pass its digest"))
        }
        _ => Ok(()),
    }
}

fn ask(request: &Request, plan: &Plan, audience: &dyn Audience) -> Result<(), Error> {
    if request.yes {
        return Ok(());
    }
    let question = match &request.intent {
        Intent::Recover { lost } | Intent::Restore { lost, .. } if !lost.is_empty() => {
            format!(
                "--lost means powered off or fenced, for good. Is that so of {}, and shall the plan be carried out?",
                list(lost)
            )
        }
        _ if plan.rebuilds() => "This stops every member and rebuilds the cluster. Carry out the plan?".to_owned(),
        _ => "Carry out the plan?".to_owned(),
    };
    match audience.confirm(&question) {
        Some(true) => Ok(()),
        Some(false) => Err(Error::refused("the plan was declined")),
        None => Err(Error::refused("there is no terminal to confirm the plan on").hint("pass --yes to carry it out")),
    }
}
