//! All that is loaded from the operator's directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use quorate_base::ask::Ask;
use quorate_base::error::Result;
use quorate_base::text;

use super::{Config, Inventory, PasswordRequest, Vars, Vault, extra_vars, source};

const DEFAULT_INVENTORY: &str = "/etc/ansible/hosts";

/// The settings, secrets, hosts and extra variables of one run.
#[derive(Clone)]
pub struct Project {
    pub config: Config,
    pub vault: Vault,
    pub inventory: Inventory,
    /// Untemplated. They win over every other variable.
    pub extra_vars: Vars,
}

/// What the command line says.
#[derive(Default)]
pub struct Request<'a> {
    pub inventories: &'a [String],
    pub limit: Option<&'a str>,
    pub extra_vars: &'a [String],
    /// Whose `group_vars` and `host_vars` count besides the inventory's. By default the current one, as in `ansible`.
    pub playbook_directory: Option<&'a Path>,
    pub passwords: PasswordRequest<'a>,
}

impl Project {
    pub fn load(request: &Request, ask: Arc<dyn Ask>) -> Result<Self> {
        let config = Config::find(&*ask)?;
        let vault = Vault::unlock(&request.passwords, &config, &*ask)?;
        let overlap = config.overlap()?;
        let extra_vars = extra_vars::load(request.extra_vars, overlap, &vault)?;
        let mut inventory = Inventory::new(overlap, vault.clone(), ask);
        source::read_all(&mut inventory, sources(request, &config), &config)?;
        inventory.set_playbook_directory(request.playbook_directory.unwrap_or(Path::new("")))?;
        if let Some(limit) = request.limit {
            inventory.set_limit(limit)?;
        }
        inventory.check_vars_files()?;
        Ok(Self { config, vault, inventory, extra_vars })
    }

    /// Reads the same sources, under the same limit, asking for no password.
    pub fn read_inventory_again(&self) -> Result<Inventory> {
        let before = &self.inventory;
        let mut inventory = Inventory::new(before.overlap, self.vault.clone(), before.ask.clone());
        source::read_all(&mut inventory, before.sources.clone(), &self.config)?;
        inventory.playbook_directory = before.playbook_directory.clone();
        inventory.limit = before.limit.clone();
        Ok(inventory)
    }
}

fn sources(request: &Request, config: &Config) -> Vec<PathBuf> {
    if !request.inventories.is_empty() {
        return request.inventories.iter().map(|source| text::expand_path(source)).collect();
    }
    let default = || Some(Path::new(DEFAULT_INVENTORY)).filter(|path| path.exists()).map(|path| vec![path.to_owned()]);
    config.inventory().or_else(default).unwrap_or_default()
}
