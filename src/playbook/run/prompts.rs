//! `vars_prompt`.

use std::sync::Arc;

use super::Runner;
use crate::error::Result;
use crate::inventory::{Value, Vars};
use crate::playbook::event::Event;
use crate::playbook::model::{Play, Prompt};
use crate::template::{self, Scope};

impl Runner<'_> {
    /// A variable given with `-e` is not asked for.
    pub(super) fn answers(&self, play: &Play) -> Result<Arc<Vars>> {
        let mut answers = Arc::new(Vars::new());
        for prompt in play.prompts.iter().filter(|prompt| !self.hosts.extra_vars.contains_key(&prompt.name)) {
            let answer = self.answer(prompt, &self.play_scope(play, &answers)?);
            let answer = answer.map_err(|error| play.place.locate(error.within(&prompt.name)))?;
            Arc::make_mut(&mut answers).extend(answer.map(|answer| (prompt.name.clone(), answer)));
        }
        Ok(answers)
    }

    pub(super) fn default_answers(&self, play: &Play) -> Arc<Vars> {
        Arc::new(
            play.prompts.iter().filter_map(|prompt| Some((prompt.name.clone(), prompt.default.clone()?))).collect(),
        )
    }

    /// With no terminal and no default, the variable stays undefined.
    fn answer(&self, prompt: &Prompt, scope: &Scope) -> Result<Option<Value>> {
        let templar = &self.loader.templar;
        let default = prompt.default.as_ref().map(|default| templar.value(default, scope)).transpose()?;
        let question = template::text(&templar.value(&prompt.question, scope)?);
        let question = match &default {
            Some(default) => format!("{question} [{}]: ", template::text(default)),
            None => format!("{question}: "),
        };
        let typed = self.ask(prompt, &question)?;
        let answer = match typed.filter(|typed| !typed.is_empty() || default.is_none()).map(Value::from) {
            Some(typed) if prompt.private => {
                self.fleet.project().vault.remember(&typed);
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

    fn ask(&self, prompt: &Prompt, question: &str) -> Result<Option<String>> {
        loop {
            let Some(typed) = self.callback.prompt(question, !prompt.private)? else {
                self.warn("not prompting, since there is no terminal");
                return Ok(None);
            };
            if !prompt.confirm
                || self.callback.prompt(&format!("confirm {question}"), !prompt.private)?.as_ref() == Some(&typed)
            {
                return Ok(Some(typed));
            }
            self.callback.notify(Event::Note("the two entries differ"));
        }
    }
}
