//! The module `etcd_member`: `quorate add` and `quorate remove` as a task.

use quorate_base::error::Result;
use quorate_base::path::expand_home;
use quorate_etcd::change::{Request, run_change};
use quorate_modules::{ActionPlugin, Module, ModuleResult, Parameter, Parameters};
use quorate_planner::observation::Role;
use quorate_planner::plan::{Intent, Plan, PlanOptions, Step};
use quorate_playbook::hook::TaskContext;

use super::state::EtcdRunState;
use super::survey::remotes;

const PARAMETERS: &[Parameter] = &[
    Parameter::list("name"),
    Parameter::text("state").choices(&["present", "absent"]).default("present"),
    Parameter::text("role").choices(&["voter", "gateway"]),
    Parameter::text("group"),
    Parameter::text("unit"),
    Parameter::text("from"),
    Parameter::flag("discard_foreign_data"),
    Parameter::text("ca_key"),
];

pub static ETCD_MEMBER: Module = Module::action_plugin("etcd_member", PARAMETERS, ActionPlugin::Hook);

pub async fn run(run: &EtcdRunState, task: &TaskContext<'_>) -> Result<ModuleResult> {
    let parameters = task.parameters;
    let hosts = if parameters.has("name") { parameters.texts("name") } else { vec![task.host.to_owned()] };
    if hosts.is_empty() {
        return Ok(ModuleResult::new(false));
    }
    let plan_options = PlanOptions {
        from: parameters.text("from").map(str::to_owned),
        discard_foreign_data: parameters.flag("discard_foreign_data"),
        ca_key: parameters.text("ca_key").map(|path| task.playbook_folder.join(expand_home(path))),
        ..PlanOptions::default()
    };
    let request = Request { dry_run: task.is_check, ..Request::unattended(intent(parameters, hosts), plan_options) };
    let _one_at_a_time = run.changes.lock().await;
    let remotes = remotes(task, parameters.text("group"), parameters.text("unit")).await?;
    let result = run_change(&remotes, &request, &*run.reporter).await;
    let outcome = result.plans.first().map(outcome).unwrap_or_default();
    Ok(match result.error {
        Some(error) => ModuleResult { changed: result.changed, ..outcome }.fail(&error).with("hint", error.hint),
        None => outcome,
    })
}

fn intent(parameters: &Parameters, hosts: Vec<String>) -> Intent {
    match parameters.text("state") {
        Some("absent") => Intent::Remove { members: hosts },
        _ => {
            let role = parameters.text("role").map(|role| if role == "gateway" { Role::Gateway } else { Role::Voter });
            Intent::Add { hosts, role }
        }
    }
}

fn outcome(plan: &Plan) -> ModuleResult {
    let line = |Step { host, action, .. }: &Step| format!("{host}: {} {}", action.name(), action.detail());
    ModuleResult { warnings: plan.warnings.clone(), ..ModuleResult::new(!plan.is_empty()) }
        .with("steps", plan.steps().map(line).collect::<Vec<_>>())
        .with("voters", plan.after().voters)
        .with("advice", plan.advice.clone())
}
