//! Stacks layers of variables under either `hash_behaviour`.

use std::sync::Arc;

use quorate_inventory::Vars;
use quorate_inventory::value::HashBehaviour;
use quorate_template::{self as template, Scope};

/// Stacks variables, weakest first.
pub enum Layers {
    Shared(Scope),
    /// `hash_behaviour = merge` has to look inside every layer, so it pays for a copy.
    Merged(Vars),
}

impl Layers {
    pub fn new(overlap: HashBehaviour) -> Self {
        match overlap {
            HashBehaviour::Replace => Self::Shared(Scope::default()),
            HashBehaviour::Merge => Self::Merged(Vars::new()),
        }
    }

    pub fn templates<'a>(&mut self, layers: impl IntoIterator<Item = &'a Arc<Vars>>) {
        for layer in layers {
            match self {
                Self::Shared(scope) => *scope = scope.with_templates(layer.clone()),
                Self::Merged(merged) => HashBehaviour::Merge.extend(merged, layer),
            }
        }
    }

    pub fn values(&mut self, layer: &Arc<Vars>) {
        match self {
            Self::Shared(scope) => *scope = scope.with_values(layer.clone()),
            Self::Merged(merged) => {
                for (name, value) in layer.iter() {
                    HashBehaviour::Merge.set(merged, name.clone(), template::literal(value.clone()));
                }
            }
        }
    }

    pub fn scope(&self) -> Scope {
        match self {
            Self::Shared(scope) => scope.clone(),
            Self::Merged(merged) => Scope::default().with_templates(Arc::new(merged.clone())),
        }
    }
}
