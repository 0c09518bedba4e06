mod against_ansible;
mod behaviour;
mod collections;
mod growth;

use std::path::Path;
use std::sync::Arc;

use quorate_inventory::{Config, Vars, Vault, yaml};

use super::{Scope, Templar};

fn templar() -> Templar {
    Templar::new(&Config::default(), &Vault::default()).unwrap()
}

fn variables(text: &str) -> Arc<Vars> {
    let path = Path::new("vars.yml");
    Arc::new(yaml::parse(text, path, &Vault::default()).unwrap().to_vars(path).unwrap())
}

fn scope(text: &str) -> Scope {
    Scope::default().with_templates(variables(text))
}
