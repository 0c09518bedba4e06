//! A user's home directory and own SSH key.

use quorate_base::error::Result;

use super::Account;
use crate::host::{Fields, path};
use crate::system::program::ask;
use crate::{ModuleContext, ModuleResult};

fn owner(account: &Account) -> String {
    format!("+{}:+{}", account.uid, account.gid)
}

pub(super) async fn create(call: &ModuleContext, account: &Account) -> Result<()> {
    if !call.check {
        let skeleton = call.parameters.text("skeleton").unwrap_or("/etc/skel");
        ask(call, include_str!("home.sh"), &[&account.home, &owner(account), skeleton]).await?;
    }
    Ok(())
}

pub(super) async fn ensure_key(
    call: &ModuleContext,
    account: &Account,
    mut outcome: ModuleResult,
) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let (kind, force) = (parameters.required("ssh_key_type")?, parameters.flag("force"));
    let file = path::join(&account.home, parameters.text("ssh_key_file").unwrap_or(&format!(".ssh/id_{kind}")));
    let when = if call.check {
        "never"
    } else if force {
        "always"
    } else {
        "missing"
    };
    let (owner, bits) =
        (owner(account), parameters.integer("ssh_key_bits").filter(|bits| *bits > 0).map(|bits| format!("-b{bits}")));
    let mut arguments =
        vec![file.as_str(), &owner, when, parameters.text("ssh_key_comment").unwrap_or_default(), "-t", kind];
    arguments.extend(bits.as_deref());
    let printed = ask(call, include_str!("ssh_key.sh"), &arguments).await?;
    let fields = Fields::parse(&printed);
    outcome.changed |= force || fields.has("missing");
    Ok(outcome
        .with("ssh_fingerprint", fields.line("fingerprint"))
        .with("ssh_public_key", fields.line("public"))
        .with("ssh_key_file", file))
}
