//! Whether to become another user, whom, and how.

use quorate_base::error::{Error, Result};
use quorate_remote::{Become, BecomeOptions, Method};

use super::Keywords;
use super::defaults::Defaults;
use super::route::short_name;
use super::variables::Variables;

const ROOT: &str = "root";
const SWITCH: &[&str] = &["ansible_become", "ansible_sudo"];

pub fn for_task(variables: &Variables, keywords: &Keywords, defaults: &Defaults) -> Result<Become> {
    if !variables.switch(SWITCH)?.or(keywords.escalate).unwrap_or(defaults.escalate) {
        return Ok(Become::Login);
    }
    escalation(variables, keywords, defaults).map(Become::User)
}

/// Ignores the become user, which is there for playbooks.
pub fn to_root(variables: &Variables, defaults: &Defaults) -> Result<Become> {
    if variables.switch(SWITCH)? == Some(false) {
        return Ok(Become::Login);
    }
    Ok(Become::User(BecomeOptions { user: ROOT.to_owned(), ..escalation(variables, &Keywords::default(), defaults)? }))
}

fn escalation(variables: &Variables, keywords: &Keywords, defaults: &Defaults) -> Result<BecomeOptions> {
    let setting = |names: &[&str], keyword: &Option<String>, default: &Option<String>| {
        variables.text(names).map(|text| text.or_else(|| keyword.clone()).or_else(|| default.clone()))
    };
    let method = setting(&["ansible_become_method"], &keywords.become_method, &defaults.become_method)?;
    let method = match method.as_deref().map_or("sudo", short_name) {
        "sudo" => Method::Sudo,
        "su" => Method::Su,
        other => {
            return Err(Error::input(format!("the become method {other:?} is not supported")).hint("use sudo or su"));
        }
    };
    let own = |suffix: &str| format!("ansible_{}_{suffix}", method.name());
    let words = |suffix: &str, keyword, default| {
        let line = setting(&[&own(suffix), &format!("ansible_become_{suffix}")], keyword, default)?;
        let unbalanced = || Error::input(format!("become_{suffix} has a quote that is not closed"));
        line.map(|line| shlex::split(&line).ok_or_else(unbalanced)).transpose()
    };
    let user = setting(&[&own("user"), "ansible_become_user"], &keywords.become_user, &defaults.become_user)?;
    let user = user.filter(|user| !user.is_empty()).unwrap_or_else(|| ROOT.to_owned());
    if user.starts_with('-') || user.contains(char::is_control) {
        return Err(Error::input(format!("{user:?} is not the name of a user to become")));
    }
    let password =
        variables.secret(&[&own("pass"), &own("password"), "ansible_become_pass", "ansible_become_password"])?;
    Ok(BecomeOptions {
        method,
        user,
        password: password.or_else(|| defaults.become_password.clone()),
        program: words("exe", &keywords.become_exe, &defaults.become_program)?.filter(|words| !words.is_empty()),
        flags: words("flags", &keywords.become_flags, &defaults.become_flags)?,
    })
}
