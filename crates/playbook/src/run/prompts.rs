//! `vars_prompt`.

use std::sync::Arc;

use quorate_base::error::Result;
use quorate_inventory::{Value, Vars};
use quorate_template::{self as template, Scope};

use super::batch::Batch;
use super::context::RunContext;
use crate::event::Event;
use crate::model::{Play, Prompt};

/// A variable given with `-e` is not asked for.
pub fn answers(run: &Arc<RunContext>, play: &Arc<Play>) -> Result<Arc<Vars>> {
    let mut answers = Arc::new(Vars::new());
    for prompt in play.prompts.iter().filter(|prompt| !run.hosts.extra_vars.contains_key(&prompt.name)) {
        let answer = answer(run, prompt, &Batch::play_scope(run, play, &answers)?);
        let answer = answer.map_err(|error| play.place.locate(error.within(&prompt.name)))?;
        Arc::make_mut(&mut answers).extend(answer.map(|answer| (prompt.name.clone(), answer)));
    }
    Ok(answers)
}

pub fn default_answers(play: &Play) -> Arc<Vars> {
    Arc::new(play.prompts.iter().filter_map(|prompt| Some((prompt.name.clone(), prompt.default.clone()?))).collect())
}

/// With no terminal and no default, the variable stays undefined.
fn answer(run: &RunContext, prompt: &Prompt, scope: &Scope) -> Result<Option<Value>> {
    let templar = &run.loader.templar;
    let default = prompt.default.as_ref().map(|default| templar.value(default, scope)).transpose()?;
    let question = template::text(&templar.value(&prompt.question, scope)?);
    let question = match &default {
        Some(default) => format!("{question} [{}]: ", template::text(default)),
        None => format!("{question}: "),
    };
    let typed = ask(run, prompt, &question)?;
    let answer = match typed.filter(|typed| !typed.is_empty() || default.is_none()).map(Value::from) {
        Some(typed) if prompt.private => {
            run.fleet.project().vault.remember(&typed);
            typed
        }
        Some(typed) => typed,
        None if let Some(default) = default => default,
        None => return Ok(None),
    };
    match &prompt.hash {
        Some(hash) => templar.expression(hash, &scope.with_value("answer", answer)),
        None => Ok(Some(if prompt.is_unsafe { template::literal(answer) } else { answer })),
    }
}

fn ask(run: &RunContext, prompt: &Prompt, question: &str) -> Result<Option<String>> {
    loop {
        let Some(typed) = run.notifier.callback.prompt(question, !prompt.private)? else {
            run.notifier.warn("not prompting, since there is no terminal");
            return Ok(None);
        };
        if !prompt.confirm
            || run.notifier.callback.prompt(&format!("confirm {question}"), !prompt.private)?.as_ref() == Some(&typed)
        {
            return Ok(Some(typed));
        }
        run.notifier.callback.notify(Event::Note("the two entries differ"));
    }
}
