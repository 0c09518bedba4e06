//! The keywords that plays, roles, blocks and tasks share and hand down.

use std::sync::Arc;

use super::Builder;
use super::fields::Fields;
use crate::error::{Error, Result};
use crate::inventory::{Value, Vars};
use crate::playbook::model::{Context, Setting};
use crate::playbook::values;

/// What the keywords are written on, which decides those that are allowed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Play,
    Role,
    /// Also a block or an import.
    Task,
    /// Its keywords govern only the act of including, so that most would mislead.
    Include,
}

type Check = fn(&Value) -> Result<()>;
const ANY: Check = |_| Ok(());
const BOOLEAN: Check = |value| values::boolean(value).map(drop);
const INTEGER: Check = |value| values::integer(value).map(drop);

const SETTINGS: &[(&str, Setting, Check)] = &[
    ("any_errors_fatal", Setting::AnyErrorsFatal, BOOLEAN),
    ("become", Setting::Become, BOOLEAN),
    ("become_exe", Setting::BecomeExe, ANY),
    ("become_flags", Setting::BecomeFlags, ANY),
    ("become_method", Setting::BecomeMethod, ANY),
    ("become_user", Setting::BecomeUser, ANY),
    ("check_mode", Setting::CheckMode, BOOLEAN),
    ("connection", Setting::Connection, ANY),
    ("delegate_facts", Setting::DelegateFacts, BOOLEAN),
    ("delegate_to", Setting::DelegateTo, ANY),
    ("diff", Setting::Diff, BOOLEAN),
    ("ignore_errors", Setting::IgnoreErrors, BOOLEAN),
    ("ignore_unreachable", Setting::IgnoreUnreachable, BOOLEAN),
    ("no_log", Setting::NoLog, BOOLEAN),
    ("notify", Setting::Notify, ANY),
    ("port", Setting::Port, INTEGER),
    ("remote_user", Setting::RemoteUser, ANY),
    ("run_once", Setting::RunOnce, BOOLEAN),
    ("throttle", Setting::Throttle, INTEGER),
    ("timeout", Setting::Timeout, INTEGER),
];

const LEGACY_SETTINGS: &[(&str, Setting, Check)] = &[
    ("sudo", Setting::Become, BOOLEAN),
    ("sudo_user", Setting::BecomeUser, ANY),
    ("sudo_pass", Setting::BecomePassword, ANY),
    ("su", Setting::Become, BOOLEAN),
    ("su_user", Setting::BecomeUser, ANY),
    ("su_pass", Setting::BecomePassword, ANY),
    ("become_pass", Setting::BecomePassword, ANY),
    ("transport", Setting::Connection, ANY),
];

impl Holder {
    fn allows(self, setting: Setting) -> bool {
        match self {
            Self::Task => true,
            Self::Role => setting != Setting::Notify,
            Self::Play => !matches!(setting, Setting::Notify | Setting::DelegateTo | Setting::DelegateFacts),
            Self::Include => {
                matches!(setting, Setting::IgnoreErrors | Setting::NoLog | Setting::RunOnce | Setting::Timeout)
            }
        }
    }
}

impl Builder<'_> {
    /// Takes `vars`, which in Ansible 1.9 may be a list of mappings.
    pub(super) fn vars(&self, fields: &mut Fields<'_>) -> Result<Vars> {
        let Some(field) = fields.take("vars") else { return Ok(Vars::new()) };
        let mut vars = Vars::new();
        for part in field.node.as_sequence().unwrap_or(std::slice::from_ref(field.node)) {
            self.loader.note_faults(part, &field.place.path);
            vars.extend(part.to_vars(&field.place.path)?);
        }
        for name in vars.keys() {
            values::variable_name(name).map_err(|error| field.place.locate(error))?;
        }
        Ok(vars)
    }

    /// Takes the shared keywords. The `vars` of a play, a role or an include rank apart, so their loaders take them first.
    pub(super) fn inherit(&self, outer: &Context, fields: &mut Fields<'_>, holder: Holder) -> Result<Context> {
        let mut context = outer.clone();
        let vars = self.vars(fields)?;
        if !vars.is_empty() {
            context.vars.push(Arc::new(vars));
        }
        for &(name, setting, check) in SETTINGS.iter().filter(|(_, setting, _)| holder.allows(*setting)) {
            context.settings.extend(fields.checked(name, check)?.map(|value| (setting, value)));
        }
        if holder != Holder::Include {
            take_legacy(&mut context, fields)?;
            context.environment.extend(fields.list("environment"));
            context.module_defaults.extend(module_defaults(fields)?);
        }
        if holder != Holder::Play {
            context.when.extend(fields.list("when"));
        }
        context.collections.extend(fields.value("collections").iter().flat_map(values::names));
        if let Some(field) = fields.take("tags") {
            let tags = self.resolve(&field.value(), &context).map_err(|error| field.locate(error))?;
            context.tags.extend(values::names(&tags));
        }
        if let Some(field) = fields.take("debugger").filter(|field| field.value().as_str() != Some("never")) {
            return Err(field.place.error("the task debugger is not supported"));
        }
        Ok(context)
    }
}

fn module_defaults(fields: &mut Fields<'_>) -> Result<Vec<Vars>> {
    let Some(field) = fields.take("module_defaults") else { return Ok(Vec::new()) };
    let layer = |value: &Value| {
        let layer = values::mapping(value).ok_or_else(|| field.place.error("`module_defaults` must be a mapping"))?;
        if let Some(group) = layer.keys().find(|name| name.starts_with("group/")) {
            return Err(field.locate(Error::input(format!("`{group}` is not supported")).hint("name each module")));
        }
        Ok(layer)
    };
    values::list(&field.value()).iter().map(layer).collect()
}

fn take_legacy(context: &mut Context, fields: &mut Fields<'_>) -> Result<()> {
    let before = context.settings.len();
    for &(name, setting, check) in LEGACY_SETTINGS {
        let Some(value) = fields.checked(name, check)? else { continue };
        context.settings.push((setting, value));
        if setting == Setting::Become {
            context.settings.push((Setting::BecomeMethod, Value::from(name)));
        }
    }
    if fields.flag("always_run")? == Some(true) {
        context.settings.push((Setting::CheckMode, Value::from(false)));
    }
    context.legacy |= context.settings.len() > before;
    Ok(())
}
