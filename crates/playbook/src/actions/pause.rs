//! `pause`.

use std::time::{Duration, Instant};

use quorate_base::error::Result;
use quorate_modules::values;
use quorate_modules::{ActionPlugin, Behaviour, Module, ModuleContext, ModuleResult, Parameter};

use crate::event::{Callback, Event};

const PARAMETERS: &[Parameter] = &[
    Parameter::raw("minutes"),
    Parameter::raw("seconds"),
    Parameter::text("prompt"),
    Parameter::flag("echo").default("yes"),
];
pub static PAUSE: Module = Module::action_plugin("pause", PARAMETERS, ActionPlugin::Pause)
    .behaving(Behaviour { runs_once: true, ..Behaviour::USUAL })
    .exclusive(&[&["minutes", "seconds"]]);

pub async fn pause(call: &ModuleContext, title: &str, callback: &dyn Callback) -> Result<ModuleResult> {
    let number = |name| call.parameters.value(name).map(values::number).transpose();
    let seconds = number("seconds")?;
    let echo = call.parameters.flag("echo");
    let hidden = if echo { "" } else { " (output is hidden)" };
    let prompt = call.parameters.text("prompt");
    let now = || jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S.%6f").to_string();
    let (start, clock) = (now(), Instant::now());
    let mut typed = None;
    if let Some(wait) = seconds.or(number("minutes")?.map(|minutes| minutes * 60.0)) {
        let wait = (wait as u64).max(1);
        callback.notify(Event::Note(&format!("Pausing for {wait} seconds")));
        prompt.into_iter().for_each(|prompt| callback.notify(Event::Note(prompt)));
        tokio::time::sleep(Duration::from_secs(wait)).await;
    } else {
        let question = prompt.unwrap_or("Press enter to continue, Ctrl+C to interrupt");
        typed = callback.prompt(&format!("[{title}]\n{question}{hidden}: "), echo)?;
        if typed.is_none() {
            callback.notify(Event::Warning("not waiting for an answer, since there is no terminal"));
        }
    }
    let took = clock.elapsed().as_secs_f64();
    let (amount, unit) = if seconds.is_some() { (took, "seconds") } else { (took / 60.0, "minutes") };
    Ok(ModuleResult::new(false)
        .with("rc", 0)
        .with("stdout", format!("Paused for {:?} {unit}", (amount * 100.0).round() / 100.0))
        .with("stderr", "")
        .with("start", start)
        .with("stop", now())
        .with("delta", took as u64)
        .with("echo", echo)
        .with("user_input", typed.unwrap_or_default()))
}
