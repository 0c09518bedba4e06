//! What the runner must know about a module, so that it never has to test a module's name.

use quorate_base::error::Result;
use quorate_inventory::Vars;

use super::parameters::Parameters;

/// Where a task's new variables go, which decides their precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VarLayer {
    Facts,
    /// From `include_vars`.
    Included,
    /// From `set_fact` and `register`.
    Assigned,
}

/// The modules that act on the run itself, and which the runner therefore carries out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionPlugin {
    AddHost,
    GroupBy,
    Meta,
    Pause,
    Reboot,
    Synchronize,
    WaitForConnection,
    /// The runner's task hook carries it out.
    Hook,
}

/// Is given a task's arguments as written, and may change or refuse the templated ones.
type AdjustArguments = fn(&Vars, &mut Vars) -> Result<()>;

/// Modules that are not built in always have [`Behaviour::USUAL`], whatever they are called.
#[derive(Clone, Copy)]
pub struct Behaviour {
    /// It runs on the task's first host only.
    pub runs_once: bool,
    /// Whether its result is printed without `-v`.
    pub shows_result: fn(&Parameters) -> bool,
    /// The parameters that hold conditions. They reach the module untemplated, so that a host's text is never evaluated.
    pub conditions: &'static [&'static str],
    /// The parameter that holds a file's content. No probe depends on it, so it is not templated to predict one.
    pub content_parameter: Option<&'static str>,
    /// It runs [one script](crate::ModuleContext::run_alone), and changes nothing in any other way.
    pub runs_one_script: bool,
    /// The layers that its facts go to.
    pub sets: fn(&Parameters) -> &'static [VarLayer],
    /// Its success counts as having gathered the host's facts.
    pub gathers_facts: bool,
    /// Its `ansible_stats` are added to the run's custom stats.
    pub sets_stats: bool,
    /// It logs in by itself, as often as it needs to.
    pub reconnects: bool,
    /// Its parameter `jid` may name an `async` job that the runner holds.
    pub polls_job: bool,
    /// The parameter that names a template file, which can be checked before the run.
    pub template_parameter: Option<&'static str>,
    /// Finds faults in the arguments as written, before the run.
    pub check_arguments: fn(&Vars) -> Result<()>,
    pub adjust_arguments: AdjustArguments,
}

impl Behaviour {
    pub const USUAL: Self = Self {
        runs_once: false,
        shows_result: |_| false,
        conditions: &[],
        content_parameter: None,
        runs_one_script: false,
        sets: |_| &[VarLayer::Facts],
        gathers_facts: false,
        sets_stats: false,
        reconnects: false,
        polls_job: false,
        template_parameter: None,
        check_arguments: |_| Ok(()),
        adjust_arguments: |_, _| Ok(()),
    };
}
