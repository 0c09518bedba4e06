//! `meta`, which the runner carries out.

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_inventory::{Value, Vars};

use crate::{ActionPlugin, Behaviour, FREE_FORM, Module};

pub static META: Module = Module::action_plugin("meta", &[], ActionPlugin::Meta)
    .free_form()
    .behaving(Behaviour { check_arguments: |arguments| Meta::of(arguments).map(drop), ..Behaviour::USUAL });

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meta {
    ClearFacts,
    ClearHostErrors,
    EndBatch,
    EndHost,
    EndPlay,
    EndRole,
    FlushHandlers,
    Noop,
    RefreshInventory,
    ResetConnection,
}

const NAMES: &[(&str, Meta)] = &[
    ("clear_facts", Meta::ClearFacts),
    ("clear_host_errors", Meta::ClearHostErrors),
    ("end_batch", Meta::EndBatch),
    ("end_host", Meta::EndHost),
    ("end_play", Meta::EndPlay),
    ("end_role", Meta::EndRole),
    ("flush_handlers", Meta::FlushHandlers),
    ("noop", Meta::Noop),
    ("refresh_inventory", Meta::RefreshInventory),
    ("reset_connection", Meta::ResetConnection),
];

impl Meta {
    pub fn of(arguments: &Vars) -> Result<Self> {
        let asked = arguments.get(FREE_FORM).and_then(Value::as_str).unwrap_or_default();
        NAMES.iter().find(|(name, _)| *name == asked).map(|(_, meta)| *meta).ok_or_else(|| {
            Error::input(format!("`{asked}` is not something that meta does"))
                .hint(format!("it does {}", NAMES.iter().map(|(name, _)| name).join(", ")))
        })
    }

    /// Whether each host's own `when` counts. Otherwise the first host's decides for all.
    pub fn is_per_host(self) -> bool {
        matches!(self, Self::EndHost | Self::EndRole | Self::FlushHandlers | Self::Noop | Self::ResetConnection)
    }
}
