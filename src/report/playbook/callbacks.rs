//! Chooses the callbacks that `stdout_callback` and `callbacks_enabled` name.

use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_inventory::{Config, Project};
use quorate_playbook::event::{Callback, Event};

use super::json::Json;
use super::junit::Junit;
use super::profile::Profile;
use super::text::{ResultFormat, Text};
use crate::report;

/// Every callback of a run. The first is the one for stdout, which also asks the questions.
pub struct Callbacks {
    all: Vec<Arc<dyn Callback>>,
    /// It prints its document only when the run has ended.
    pub json: Option<Arc<Json>>,
}

impl Callbacks {
    pub fn new(Project { config, vault, .. }: &Project, wants_json: bool, verbosity: u8) -> Result<Self> {
        let named = config.get("defaults", "stdout_callback", &["ANSIBLE_STDOUT_CALLBACK"]).unwrap_or_default();
        let json = (wants_json || short_name(&named) == "json").then(|| Arc::new(Json::new(vault)));
        let format = match short_name(&named) {
            "yaml" => ResultFormat::Yaml,
            "" | "default" | "json" => result_format(config)?,
            _ => {
                report::warning(format!("stdout_callback: quorate has no callback `{named}`, and uses the default"));
                result_format(config)?
            }
        };
        let mut all: Vec<Arc<dyn Callback>> = vec![match json.clone() {
            Some(json) => json,
            None => Arc::new(Text::new(vault, config, format, verbosity)?),
        }];
        let variables = ["ANSIBLE_CALLBACK_WHITELIST", "ANSIBLE_CALLBACKS_ENABLED"];
        let keys = ["callbacks_enabled", "callback_whitelist"];
        for name in keys.iter().find_map(|key| config.list("defaults", key, &variables)).unwrap_or_default() {
            match short_name(&name) {
                "junit" => all.push(Arc::new(Junit::new(vault, config)?)),
                // Their lines would spoil the document.
                "profile_tasks" if json.is_some() => {}
                "profile_tasks" => all.push(Arc::new(Profile::new(vault, config)?)),
                "" | "default" | "yaml" | "json" => {}
                _ => report::warning(format!("callbacks_enabled: quorate has no callback `{name}`, and ignores it")),
            }
        }
        Ok(Self { all, json })
    }
}

fn short_name(name: &str) -> &str {
    let collections = ["ansible.builtin.", "ansible.posix.", "community.general."];
    collections.iter().find_map(|collection| name.strip_prefix(collection)).unwrap_or(name)
}

fn result_format(config: &Config) -> Result<ResultFormat> {
    match config.get("defaults", "callback_result_format", &["ANSIBLE_CALLBACK_RESULT_FORMAT"]).as_deref() {
        None | Some("json") => Ok(ResultFormat::Json),
        Some("yaml") => Ok(ResultFormat::Yaml),
        Some(other) => Err(Error::input(format!("callback_result_format must be json or yaml, not `{other}`"))),
    }
}

impl Callback for Callbacks {
    fn notify(&self, event: Event<'_>) {
        self.all.iter().for_each(|callback| callback.notify(event));
    }

    fn prompt(&self, question: &str, echo: bool) -> Result<Option<String>> {
        self.all[0].prompt(question, echo)
    }
}
