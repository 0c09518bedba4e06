//! Has a host's own etcd program judge the names and values of settings.
//!
//! etcd parses all its flags before it acts on `--version`, so that checks them and starts nothing.

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::suggest::suggest;
use quorate_planner::observation::RejectedSetting;
use quorate_planner::service::Service;
use quorate_planner::version::Version;

use crate::hosts::HostConnection;

pub async fn check(
    remote: &HostConnection,
    service: &Service,
    settings: &[(String, Option<String>)],
) -> Result<Vec<RejectedSetting>> {
    let ask = async |arguments: Vec<String>| {
        let words = [service.program("etcd")].into_iter().chain(arguments).collect_vec();
        let output = remote.login()?.shell.run(&service.runtime_script().call("exec_program", &words).finish()).await?;
        Ok::<_, Error>(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    };
    let mut rejected = Vec::new();
    for (name, value) in settings {
        // A setting that is there can be unset, even if this version does not know it.
        if value.is_none() && service.get(name).is_some() {
            continue;
        }
        let said =
            ask(vec![format!("--{name}={}", value.as_deref().unwrap_or_default()), "--version".to_owned()]).await?;
        let complaint = said.lines().find(|line| line.starts_with("invalid "));
        if said.contains("flag provided but not defined") {
            let help = ask(vec!["--help".to_owned()]).await?;
            let known = help.lines().filter_map(|line| line.trim().strip_prefix("--")?.split([' ', '=']).next());
            let nearest = suggest(name, known).map(str::to_owned);
            rejected.push(RejectedSetting { name: name.clone(), cause: "has no such setting".to_owned(), nearest });
        } else if let Some(complaint) = complaint {
            let cause = format!("does not take that value: {complaint}");
            rejected.extend(value.as_ref().map(|_| RejectedSetting { name: name.clone(), cause, nearest: None }));
        } else if Version::reported(&said).is_none() {
            return Err(Error::failed(said.lines().next().unwrap_or("it printed nothing")));
        }
    }
    Ok(rejected)
}
