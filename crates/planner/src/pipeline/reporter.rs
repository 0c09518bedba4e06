//! The interface through which a change reports progress and asks for confirmation.

use std::collections::BTreeSet;

use quorate_base::error::{Error, Result};

use crate::plan::{Plan, Step};

/// A progress report from a change.
pub enum Event<'a> {
    /// Describes work between steps. `None` ends it.
    Busy(Option<&'a str>),
    /// The steps that come next, numbered from 1: those of a plan, or of a rollback.
    Steps(&'a [&'a Step]),
    Began {
        number: usize,
        step: &'a Step,
    },
    /// What a step that takes a while is doing, such as "waiting for etcd to answer".
    Waiting {
        number: usize,
        activity: &'a str,
    },
    Transferred {
        number: usize,
        done: u64,
        total: u64,
    },
    /// `outcome` is any result that the plan could not state, such as where the data was moved. It is `None` if the
    /// step failed.
    Ended {
        number: usize,
        step: &'a Step,
        outcome: Option<&'a str>,
    },
    /// The hosts on which etcd would stay stopped if the run ended now.
    Stopped(&'a BTreeSet<String>),
    RollingBack {
        cause: &'a Error,
    },
}

/// Shows plans and progress to the operator, and asks for confirmation.
pub trait Reporter: Send + Sync {
    fn event(&self, event: Event);

    /// Fails if the plan could not be written, since nobody can then have approved it.
    fn show(&self, plan: &Plan) -> Result<()>;

    /// `None` if there is nobody to ask.
    fn confirm(&self, question: &str) -> Option<bool>;

    /// A plan failed, and another will be tried.
    fn will_retry(&self, error: &Error);
}
