//! `debug`, `assert` and `fail`.

use quorate_base::error::{Error, Result};
use quorate_inventory::{Value, Vars};
use quorate_template as template;

use crate::values;
use crate::{Behaviour, Module, ModuleContext, ModuleResult, Parameter};

const DEBUG_PARAMETERS: &[Parameter] =
    &[Parameter::raw("msg"), Parameter::raw("var"), Parameter::integer("verbosity").default("0")];
pub static DEBUG: Module = Module::new("debug", DEBUG_PARAMETERS, |call| Box::pin(debug(call)))
    .exclusive(&[&["msg", "var"]])
    .hostless()
    .behaving(Behaviour { shows_result: |_| true, adjust_arguments: adjust_debug_arguments, ..Behaviour::USUAL });

const ASSERT_PARAMETERS: &[Parameter] = &[
    Parameter::raw("that").required(),
    Parameter::raw("fail_msg").aliases(&["msg"]).default("Assertion failed"),
    Parameter::raw("success_msg").default("All assertions passed"),
    Parameter::flag("quiet").default("no"),
];
pub static ASSERT: Module =
    Module::new("assert", ASSERT_PARAMETERS, |call| Box::pin(assert(call))).hostless().behaving(Behaviour {
        shows_result: |parameters| !parameters.flag("quiet"),
        conditions: &["that"],
        ..Behaviour::USUAL
    });

const FAIL_PARAMETERS: &[Parameter] = &[Parameter::raw("msg").default("Failed as requested from task")];
pub static FAIL: Module = Module::new("fail", FAIL_PARAMETERS, |call| Box::pin(fail(call))).hostless();

/// Supplies the default message, which a null `msg` must not get, and refuses a `var` that a template made into a call.
fn adjust_debug_arguments(written: &Vars, templated: &mut Vars) -> Result<()> {
    if !templated.contains_key("msg") && !templated.contains_key("var") {
        templated.insert("msg".into(), "Hello world!".into());
    }
    let is_as_written = written.get("var").is_some_and(|var| !values::is_templated(var));
    match templated.get("var").and_then(Value::as_str) {
        Some(var) if var.contains(['(', '|']) && !is_as_written => {
            Err(Error::input("var: a template may give a variable's name, but not an expression that calls anything")
                .hint("write the expression without {{ }}, or use `msg`"))
        }
        _ => Ok(()),
    }
}

async fn debug(call: &ModuleContext) -> Result<ModuleResult> {
    let verbosity = call.templar.variable("ansible_verbosity", &call.scope)?.and_then(|level| level.as_i64());
    if call.parameters.integer("verbosity") > verbosity.or(Some(0)) {
        return Ok(ModuleResult { skipped: true, ..ModuleResult::default() }
            .with("skipped_reason", "Verbosity threshold not met."));
    }
    let Some(var) = call.parameters.value("var") else {
        return Ok(ModuleResult::new(false).with("msg", call.parameters.value("msg")));
    };
    let value = match var.as_str() {
        Some(expression) => call.templar.expression(expression, &call.scope)?,
        None => Some(var.clone()),
    };
    Ok(ModuleResult::new(false).with(&template::text(var), value.unwrap_or_else(|| "VARIABLE IS NOT DEFINED!".into())))
}

async fn assert(call: &ModuleContext) -> Result<ModuleResult> {
    let mut conditions = call.parameters.value("that").map(values::list).unwrap_or_default();
    let mut written = conditions.clone();
    if let [only] = conditions.as_slice()
        && values::is_templated(only)
        && let Some(name) = only.as_str().and_then(|text| text.trim().strip_prefix("{{")?.strip_suffix("}}"))
        && let Ok(Some(several)) = call.templar.variable(name.trim(), &call.scope)
        && values::is_list(&several)
    {
        // Going through a template lets the templar refuse the items that came from a host.
        let item = |index| Value::from(format!("{{{{ {}[{index}] }}}}", name.trim()));
        written = values::list(&several);
        conditions = (0..written.len()).map(item).collect();
    }
    for (condition, written) in conditions.into_iter().zip(written) {
        if !call.templar.condition(&condition, &call.scope)? {
            let mut failed = ModuleResult::failure("").with("msg", call.parameters.value("fail_msg"));
            if template::text(&written).contains("ansible_version") {
                failed = failed.with("hint", call.templar.ansible_version().hint());
            }
            return Ok(failed.with("assertion", written).with("evaluated_to", false));
        }
    }
    Ok(ModuleResult::new(false).with("msg", call.parameters.value("success_msg")))
}

async fn fail(call: &ModuleContext) -> Result<ModuleResult> {
    Ok(ModuleResult::failure("").with("msg", call.parameters.value("msg")))
}
