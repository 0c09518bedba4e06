//! Flags that say where hosts, variables and secrets come from.

use quorate_inventory::{PasswordRequest, Request};

#[derive(clap::Args)]
#[command(next_help_heading = "Inventory")]
pub struct Sources {
    /// An inventory file, directory or script, a Terraform state, or hosts with commas; may be repeated
    #[arg(short, long, alias = "inventory-file", global = true, value_name = "SOURCE")]
    pub inventory: Vec<String>,
    /// Use only the hosts that match this pattern, or that @FILE lists
    #[arg(short, long, global = true, value_name = "PATTERN")]
    pub limit: Option<String>,
    /// Variables that win over all others: key=value, JSON, YAML or @FILE; may be repeated
    #[arg(short, long, global = true, value_name = "VARS")]
    pub extra_vars: Vec<String>,
    /// A vault password's label and its file, script or `prompt`; may be repeated
    #[arg(long, global = true, value_name = "LABEL@SOURCE")]
    pub vault_id: Vec<String>,
    /// A file that holds a vault password, or a script that prints one; may be repeated
    #[arg(long, alias = "vault-pass-file", global = true, value_name = "FILE")]
    pub vault_password_file: Vec<String>,
    /// Ask for the vault password
    #[arg(short = 'J', long, alias = "ask-vault-password", global = true)]
    pub ask_vault_pass: bool,
}

impl Sources {
    pub fn request(&self) -> Request<'_> {
        Request {
            inventories: &self.inventory,
            limit: self.limit.as_deref(),
            extra_vars: &self.extra_vars,
            playbook_directory: None,
            passwords: PasswordRequest {
                ids: &self.vault_id,
                files: &self.vault_password_file,
                prompt: self.ask_vault_pass,
                conceal: false,
            },
        }
    }
}
