//! Gets files with curl and git, which know this machine's certificates, proxies and keys.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use quorate_base::error::{Error, Result};
use url::Url;

use crate::tree::LARGEST;

/// Settings in curl's own names, such as `("user", "NAME:PASSWORD")`.
pub type CurlSettings = Vec<(&'static str, String)>;

/// Saves a URL as a file. Gives false if the server says that there is no such thing.
pub fn download(url: &str, settings: &CurlSettings, file: &Path) -> Result<bool> {
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--show-error", "--location", "--globoff", "--proto", "=http,https"]);
    curl.args(["--retry", "3", "--connect-timeout", "30", "--speed-limit", "1", "--speed-time", "60"]);
    curl.args(["--max-filesize", &LARGEST.to_string(), "--write-out", "%{http_code}", "--config", "-", "--output"]);
    // These go over stdin, since they can hold a password.
    let lines = [("url", url)].into_iter().chain(settings.iter().map(|(name, value)| (*name, value.as_str())));
    let input = lines.map(|(name, value)| match value {
        "" => format!("{name}\n"),
        _ => format!("{name} = {}\n", serde_json::Value::from(value)),
    });
    let status = run(curl.arg(file), &input.collect::<String>()).map_err(|error| error.within(public(url)))?;
    match status.as_str() {
        "200" => Ok(true),
        "404" => Ok(false),
        "401" | "403" => Err(Error::failed(format!("{} refuses access (HTTP {status})", public(url)))
            .hint("for a Galaxy server, set `token` in its section of ansible.cfg")),
        _ => Err(Error::failed(format!("{} answered with HTTP {status}", public(url)))),
    }
}

/// Gives `folder` the files of a branch, tag or commit, with no history.
pub fn checkout(url: &str, revision: Option<&str>, folder: &Path) -> Result<()> {
    let revision = revision.filter(|revision| *revision != "*").unwrap_or("HEAD");
    if revision.starts_with('-') {
        return Err(Error::input(format!("`{revision}` is not a branch, tag or commit")));
    }
    // A role's dependencies are someone else's text, and git's `ext::` URLs run commands.
    let clone = ["-c", "protocol.ext.allow=never", "clone", "--quiet", "--", url];
    let fetched = run(Command::new("git").args(clone).arg(folder), "")
        .and_then(|_| run(Command::new("git").current_dir(folder).args(["checkout", "--quiet", revision, "--"]), ""));
    fetched.map_err(|error| error.within(public(url)))?;
    std::fs::remove_dir_all(folder.join(".git")).map_err(Error::failed)
}

/// A URL without its user and password, for messages.
pub fn public(url: &str) -> String {
    match Url::parse(url) {
        Ok(mut parsed) if parsed.scheme().starts_with("http") => {
            let _ = (parsed.set_username(""), parsed.set_password(None));
            parsed.into()
        }
        _ => url.to_owned(),
    }
}

fn run(command: &mut Command, input: &str) -> Result<String> {
    let mut finish = || {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(input.as_bytes()))?;
        child.wait_with_output()
    };
    match finish() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Ok(output) => Err(Error::failed(String::from_utf8_lossy(&output.stderr).trim())),
        Err(cause) => Err(Error::failed(format!("cannot run {}: {cause}", command.get_program().display()))),
    }
}
