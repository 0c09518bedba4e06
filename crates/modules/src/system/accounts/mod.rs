//! Users, groups and their keys.

pub mod authorized_key;
pub mod getent;
pub mod group;
mod home;
pub mod known_hosts;
pub mod openssh_keypair;
pub mod user;

use quorate_base::error::Result;

use super::program::Program;
use crate::ModuleContext;
use crate::call::lossy;

/// An entry of the `passwd` database.
#[derive(Clone)]
struct Account {
    name: String,
    uid: i64,
    gid: i64,
    comment: String,
    home: String,
    shell: String,
}

impl Account {
    /// `getent` reads a name of digits as a number, so the entry must be checked to be the one asked for.
    fn parse(entry: &str, wanted: &str) -> Option<Self> {
        let [name, _, uid, gid, comment, home, shell] = entry.lines().next()?.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let [name, comment, home, shell] = [name, comment, home, shell].map(str::to_owned);
        Some(Self { name, uid: uid.parse().ok()?, gid: gid.parse().ok()?, comment, home, shell })
            .filter(|_| is_named(entry, wanted))
    }
}

/// An entry of the `group` database.
struct Group {
    name: String,
    gid: i64,
    members: Vec<String>,
}

impl Group {
    fn parse(entry: &str) -> Option<Self> {
        let [name, _, gid, members] = entry.lines().next()?.split(':').collect::<Vec<_>>()[..] else { return None };
        Some(Self {
            name: name.to_owned(),
            gid: gid.parse().ok()?,
            members: members.split(',').map(str::to_owned).collect(),
        })
    }
}

/// A directory service may answer with another spelling of a name, which is still the same account.
fn is_named(entry: &str, wanted: &str) -> bool {
    wanted.parse::<u32>().is_err() || entry.split(':').next() == Some(wanted)
}

/// Empty if there is no such entry.
async fn entry(call: &ModuleContext, database: &str, key: &str) -> Result<String> {
    const NOT_FOUND: i32 = 2;
    let output = call.probe(&Program::new("getent").words(["--", database, key]).script()).await?;
    Ok(if output.status == NOT_FOUND { String::new() } else { lossy(&output.checked()?.stdout) })
}

/// `-K NAME=VALUE` for each of these parameters that was given.
fn login_defaults(call: &ModuleContext, program: Program, names: &[&str]) -> Program {
    let setting = |name: &str| call.parameters.value(name).map(|value| format!("{}={value}", name.to_uppercase()));
    names.iter().fold(program, |program, name| program.option("-K", setting(name)))
}
