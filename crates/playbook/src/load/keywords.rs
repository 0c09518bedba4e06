//! The keywords that plays, roles, blocks and tasks share and hand down.

use std::sync::Arc;

use quorate_base::error::Result;
use quorate_inventory::{Value, Vars};
use quorate_modules::values;

use super::builder::Builder;
use super::fields::Fields;
use crate::model::{Context, Keyword};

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

const KEYWORDS: &[(&str, Keyword, Check)] = &[
    ("any_errors_fatal", Keyword::AnyErrorsFatal, BOOLEAN),
    ("become", Keyword::Become, BOOLEAN),
    ("become_exe", Keyword::BecomeExe, ANY),
    ("become_flags", Keyword::BecomeFlags, ANY),
    ("become_method", Keyword::BecomeMethod, ANY),
    ("become_user", Keyword::BecomeUser, ANY),
    ("check_mode", Keyword::CheckMode, BOOLEAN),
    ("connection", Keyword::Connection, ANY),
    ("delegate_facts", Keyword::DelegateFacts, BOOLEAN),
    ("delegate_to", Keyword::DelegateTo, ANY),
    ("diff", Keyword::Diff, BOOLEAN),
    ("ignore_errors", Keyword::IgnoreErrors, BOOLEAN),
    ("ignore_unreachable", Keyword::IgnoreUnreachable, BOOLEAN),
    ("no_log", Keyword::NoLog, BOOLEAN),
    ("notify", Keyword::Notify, ANY),
    ("port", Keyword::Port, INTEGER),
    ("remote_user", Keyword::RemoteUser, ANY),
    ("run_once", Keyword::RunOnce, BOOLEAN),
    ("throttle", Keyword::Throttle, INTEGER),
    ("timeout", Keyword::Timeout, INTEGER),
];

const LEGACY_KEYWORDS: &[(&str, Keyword, Check)] = &[
    ("sudo", Keyword::Become, BOOLEAN),
    ("sudo_user", Keyword::BecomeUser, ANY),
    ("sudo_pass", Keyword::BecomePassword, ANY),
    ("su", Keyword::Become, BOOLEAN),
    ("su_user", Keyword::BecomeUser, ANY),
    ("su_pass", Keyword::BecomePassword, ANY),
    ("become_pass", Keyword::BecomePassword, ANY),
    ("transport", Keyword::Connection, ANY),
];

impl Holder {
    fn allows(self, setting: Keyword) -> bool {
        match self {
            Self::Task => true,
            Self::Role => setting != Keyword::Notify,
            Self::Play => !matches!(setting, Keyword::Notify | Keyword::DelegateTo | Keyword::DelegateFacts),
            Self::Include => {
                matches!(setting, Keyword::IgnoreErrors | Keyword::NoLog | Keyword::RunOnce | Keyword::Timeout)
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
        for &(name, setting, check) in KEYWORDS.iter().filter(|(_, setting, _)| holder.allows(*setting)) {
            context.keywords.extend(fields.checked(name, check)?.map(|value| (setting, value)));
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
        // With any other value it opens only when something goes wrong, and the task then fails as usual.
        if let Some(field) = fields.take("debugger").filter(|field| field.value().as_str() == Some("always")) {
            return Err(field.place.error("the task debugger is not supported"));
        }
        if context.legacy {
            self.loader.templar.note_legacy_keyword();
        }
        Ok(context)
    }
}

fn module_defaults(fields: &mut Fields<'_>) -> Result<Vec<Vars>> {
    let Some(field) = fields.take("module_defaults") else { return Ok(Vec::new()) };
    let layer =
        |value: &Value| values::mapping(value).ok_or_else(|| field.place.error("`module_defaults` must be a mapping"));
    values::list(&field.value()).iter().map(layer).collect()
}

fn take_legacy(context: &mut Context, fields: &mut Fields<'_>) -> Result<()> {
    let before = context.keywords.len();
    for &(name, setting, check) in LEGACY_KEYWORDS {
        let Some(value) = fields.checked(name, check)? else { continue };
        context.keywords.push((setting, value));
        if setting == Keyword::Become {
            context.keywords.push((Keyword::BecomeMethod, Value::from(name)));
        }
    }
    if fields.flag("always_run")? == Some(true) {
        context.keywords.push((Keyword::CheckMode, Value::from(false)));
    }
    context.legacy |= context.keywords.len() > before;
    Ok(())
}
