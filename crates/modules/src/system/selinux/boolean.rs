use quorate_base::error::{Error, Result};

use super::{IGNORE_STATE, is_enabled};
use crate::system::program::Program;
use crate::system::shared::{echo, operand};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static SEBOOLEAN: Module = Module::new("seboolean", PARAMETERS, |call| Box::pin(run(call)));

const PARAMETERS: &[Parameter] = &[
    Parameter::text("name").required(),
    Parameter::flag("state").required(),
    Parameter::flag("persistent"),
    IGNORE_STATE,
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let (name, wanted) = (operand(call, "name")?, if call.parameters.flag("state") { "on" } else { "off" });
    let (is_enabled, is_persistent) = (is_enabled(call).await?, call.parameters.flag("persistent"));
    let mut changed = false;
    if is_enabled {
        let shown = Program::new("getsebool").words([name]).text(call).await?;
        changed = shown.rsplit(' ').next() != Some(wanted);
    }
    if is_persistent && !changed {
        let listing = Program::new("semanage").words(["boolean", "--list"]).text(call).await?;
        let stored = stored(&listing, name).ok_or_else(|| Error::failed(format!("SELinux has no boolean {name}")))?;
        changed = stored != wanted;
    }
    let set = match is_enabled {
        true => Program::new("setsebool").switch("-P", is_persistent).words([name, wanted]),
        false => Program::new("semanage").words(["boolean", "--modify", "--noreload", &format!("--{wanted}"), name]),
    };
    if changed {
        set.change(call).await?;
    }
    Ok(echo(call, ModuleResult::new(changed), &["name", "state"]).with("persistent", is_persistent))
}

/// A line has the name, then `(NOW, AFTER_A_BOOT)`, then a description.
fn stored<'a>(listing: &'a str, name: &str) -> Option<&'a str> {
    let line = listing.lines().find(|line| line.split_whitespace().next() == Some(name))?;
    Some(line.split_once(',')?.1.split_once(')')?.0.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_value_is_the_one_that_lasts() {
        let listing = "ssh_login_x   (on   ,   on)  Allow it\nssh_login     (on   ,  off)  Allow, too (really)\n";
        assert_eq!([stored(listing, "ssh_login"), stored(listing, "ssh")], [Some("off"), None]);
    }
}
