//! Probes: the scripts with which a module reads the host before it decides.

use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use quorate_base::effects::without_effects;
use quorate_base::error::{Error, Result};
use quorate_remote::Output;

use crate::{Module, ModuleContext};

/// Takes over the probes of one call of a module.
pub trait Prober: Send + Sync {
    fn probe<'a>(&'a self, call: &'a ModuleContext, script: String) -> BoxFuture<'a, Result<Output>>;

    /// Runs the call's only script, which may write.
    fn run<'a>(&'a self, call: &'a ModuleContext, script: String) -> BoxFuture<'a, Result<Output>> {
        async move { call.shell()?.run(&script).await }.boxed()
    }
}

#[derive(Default)]
struct Recorder(OnceLock<String>);

impl Prober for Recorder {
    fn probe<'a>(&'a self, _: &'a ModuleContext, script: String) -> BoxFuture<'a, Result<Output>> {
        self.0.get_or_init(|| script);
        ready(Err(Error::failed("the probe was only recorded"))).boxed()
    }
}

impl Module {
    /// The probe with which this call would begin, if that can be told without effects. The module's own code runs as
    /// far as that probe, and has no shell with which to do anything else.
    pub fn first_probe(&self, call: ModuleContext) -> Option<String> {
        let recorder = Arc::new(Recorder::default());
        let call = ModuleContext { shell: None, connection: None, prober: Some(recorder.clone()), ..call };
        if self.probes_first() {
            without_effects(|| tokio::task::coop::unconstrained(self.run(call)).now_or_never())?;
        }
        recorder.0.get().cloned()
    }
}
