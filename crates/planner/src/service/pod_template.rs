//! Works out how a StatefulSet's template must read for one pod to join.
//!
//! All pods share the template, and etcd ignores its peer list once it has data. So only the settings of a first start
//! can be changed, and only until that pod has been created.

use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_base::quote::quote;

use super::command_line::SHELLS;
use super::config::variable_name;
use super::host::file_name;
use super::pod::{read, word_name};
use super::{FileEdit, Service, Supervisor, is_for_first_start, text};
use crate::statefulset::{ContainerSpec, EnvValue, FirstStart, Pod};

impl Service {
    /// The edit's texts are those of a [`FirstStart`].
    pub(super) fn configure_pod(&mut self, pod: &Pod, changes: &[(&str, Option<String>)]) -> Result<Vec<FileEdit>> {
        let mut next = self.clone();
        for (key, value) in changes {
            next.set_in_template(key, value.as_deref().unwrap_or_default())?;
        }
        let (before, after) = (self.first_start(), next.first_start());
        if before == after {
            return Ok(Vec::new());
        }
        self.check_managed()?;
        *self = next;
        let text = |first_start| Some(format!("{:#}\n", serde_json::json!(first_start)));
        let place = format!("the template of {}, until {} is created", pod.set.full_name(), pod.name);
        Ok(vec![FileEdit::new(place, text(before), text(after))])
    }

    /// An empty `value` unsets the setting. As with files, the result is read again before it is trusted.
    fn set_in_template(&mut self, key: &str, value: &str) -> Result<()> {
        let wanted = Some(value).filter(|value| !value.is_empty());
        let Some(pod) = self.pod().filter(|_| self.get(key) != wanted || self.config.computed.contains_key(key)) else {
            return Ok(());
        };
        if !is_for_first_start(key) {
            let change = wanted.map_or(format!("be without {key}"), |value| format!("have {key} set to {value}"));
            return Err(Error::refused(format!("it must {change}, but all pods share one template"))
                .hint("change the template where it is deployed from"));
        }
        let template = self.template_with(pod, key, value);
        let config = read(&self.host, &template)?;
        let is_other = |setting: &(&String, &String)| setting.0 != key;
        let keeps_the_rest = config.settings.iter().filter(is_other).eq(self.config.settings.iter().filter(is_other));
        if config.get(key) != wanted || config.computed.contains_key(key) || !keeps_the_rest {
            return Err(Error::refused(format!("found no safe way to give one pod its own {key}"))
                .hint("have the template run etcd directly, with its settings as flags or variables"));
        }
        self.supervisor = Supervisor::StatefulSet(Box::new(Pod { template, ..pod.clone() }));
        self.config = Arc::new(config);
        Ok(())
    }

    fn template_with(&self, pod: &Pod, key: &str, value: &str) -> ContainerSpec {
        let mut template = pod.template.clone();
        // The kubelet would expand `$(NAME)`.
        let escaped = |text: &str| text.replace('$', "$$");
        let Some(old) = self.config.flag(key) else {
            template.env.push((variable_name(key), EnvValue::Resolved(value.to_owned())));
            return template;
        };
        let flag = format!("--{key}={value}");
        let is_script = template.command.first().is_some_and(|program| SHELLS.contains(&file_name(program)));
        let flag = escaped(&if is_script { quote(&flag).to_string() } else { flag });
        let mut words = template.command.iter_mut().chain(&mut template.args).enumerate();
        let written = old.written.as_ref().and_then(|span| {
            let (_, word) = words.find(|(position, _)| *span.file == word_name(*position))?;
            Some((word, span.range.clone()))
        });
        match written {
            Some((word, range)) => *word = text::splice(word, range, &flag),
            // The flag and its value are two words. Of two flags, etcd takes the last.
            None => template.args.push(flag),
        }
        template
    }

    fn first_start(&self) -> FirstStart {
        let Some(Pod { template, .. }) = self.pod() else { return FirstStart::default() };
        let variables = self.config.command_line.iter().flat_map(|command_line| &command_line.context.variables);
        let is_meant = |name: &str| {
            let key = name.strip_prefix("ETCD_").map(|key| key.to_lowercase().replace('_', "-"));
            key.is_some_and(|key| is_for_first_start(&key)) && template.env.iter().any(|(known, _)| known == name)
        };
        let env = variables.filter(|(name, variable)| is_meant(name) && !variable.value.is_unknown());
        FirstStart {
            command: template.command.clone(),
            args: template.args.clone(),
            env: env.map(|(name, variable)| (name.clone(), variable.value.text().to_owned())).collect(),
        }
    }
}
