//! Tracks the work of this process that may change something, on any host or on this machine.
//!
//! The count is one for all hosts, since two names may lead to one machine, and two machines may share a file system.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::error::{Error, Result};

static BEGUN: AtomicU64 = AtomicU64::new(0);
static ENDED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Is set inside [`without_effects`], and says whether anything was refused there.
    static REFUSED: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Is held for as long as some work may change something, or waits for something to change.
#[must_use]
pub struct Effect(());

impl Effect {
    pub fn begin() -> Self {
        BEGUN.fetch_add(1, SeqCst);
        Self(())
    }

    /// If no other effect is held, also gives a checkpoint for what is read after this one's work has ended.
    pub fn begin_with_checkpoint() -> (Self, Option<Checkpoint>) {
        let ended = ENDED.load(SeqCst);
        let begun = BEGUN.fetch_add(1, SeqCst);
        (Self(()), (begun == ended).then_some(Checkpoint(begun + 1)))
    }
}

impl Drop for Effect {
    fn drop(&mut self) {
        ENDED.fetch_add(1, SeqCst);
    }
}

/// A moment at which no [`Effect`] was held.
#[derive(Clone, Copy)]
pub struct Checkpoint(u64);

impl Checkpoint {
    pub fn now() -> Option<Self> {
        let ended = ENDED.load(SeqCst);
        (BEGUN.load(SeqCst) == ended).then_some(Self(ended))
    }

    /// Whether no effect has begun since.
    pub fn is_current(self) -> bool {
        BEGUN.load(SeqCst) == self.0
    }
}

/// Runs `work` with every [`permit`] refused. Gives `None` if it asked for one, even if it ignored the error.
pub fn without_effects<T>(work: impl FnOnce() -> T) -> Option<T> {
    let refused = Arc::new(AtomicBool::new(false));
    let done = with_flag(Some(refused.clone()), work);
    (!refused.load(SeqCst)).then_some(done)
}

/// Must be asked before any work that may not happen early or twice.
pub fn permit() -> Result<()> {
    match REFUSED.with_borrow(|refused| refused.as_ref().map(|refused| refused.store(true, SeqCst))) {
        Some(()) => Err(Error::failed("this cannot be done before its task runs")),
        None => Ok(()),
    }
}

/// Extends [`without_effects`] to work that is handed to another thread.
pub fn inherit<T>(work: impl FnOnce() -> T + Send) -> impl FnOnce() -> T + Send {
    let refused = REFUSED.with_borrow(Clone::clone);
    move || with_flag(refused, work)
}

fn with_flag<T>(refused: Option<Arc<AtomicBool>>, work: impl FnOnce() -> T) -> T {
    let outer = REFUSED.replace(refused);
    let done = work();
    REFUSED.set(outer);
    done
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_effect_outdates_earlier_checkpoints_and_allows_none_while_it_lasts() {
        let before = Checkpoint::now().unwrap();
        assert!(before.is_current());
        let effect = Effect::begin();
        assert!(!before.is_current() && Checkpoint::now().is_none());
        drop(effect);
        assert!(!before.is_current() && Checkpoint::now().unwrap().is_current());

        let (_first, after_first) = Effect::begin_with_checkpoint();
        assert!(after_first.unwrap().is_current());
        let (_second, after_second) = Effect::begin_with_checkpoint();
        assert!(after_second.is_none() && !after_first.unwrap().is_current());
    }

    #[test]
    fn a_refusal_counts_even_if_it_is_ignored_or_on_another_thread() {
        assert_eq!(without_effects(|| 1), Some(1));
        assert_eq!(without_effects(|| drop(permit())), None);
        assert_eq!(without_effects(|| assert!(std::thread::spawn(inherit(permit)).join().unwrap().is_err())), None);
        assert!(permit().is_ok());
    }
}
