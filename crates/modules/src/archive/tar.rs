//! Archives that GNU tar reads, which also finds out how they are compressed.

use quorate_base::error::Result;
use quorate_remote::Output;

use super::unpacking::{Comparison, Unpacking};
use crate::call::lossy;

const TAR: &str = r#"export LC_ALL=C; exec tar "$@""#;

async fn tar(unpacking: &Unpacking<'_>, action: &[&str]) -> Result<Output> {
    let parameters = &unpacking.call.parameters;
    let mut options = parameters.texts("extra_opts");
    options.extend(parameters.texts("exclude").iter().map(|name| format!("--exclude={}", name.trim_end_matches('/'))));
    options.extend(parameters.texts("include"));
    let fixed = ["--force-local", "--file", unpacking.archive, "--directory", unpacking.dest];
    let arguments: Vec<&str> = action.iter().copied().chain(fixed).chain(options.iter().map(String::as_str)).collect();
    unpacking.call.script(TAR, &arguments).await
}

pub(super) async fn compare(unpacking: &Unpacking<'_>) -> Result<Comparison> {
    let listed = tar(unpacking, &["--list", "--show-transformed-names", "--quoting-style=escape"]).await?.text()?;
    let members: Vec<String> = listed.lines().map(unescape).filter(|name| !name.is_empty()).collect();

    let report = tar(unpacking, &["--diff"]).await?;
    let is_root = unpacking.call.run("exec id -u").await?.text()?.trim() == "0";
    let attributes = &unpacking.attributes;
    // What the task sets afterwards, or what tar cannot set, is bound to differ.
    let expected = [
        (": Uid differs", attributes.owner.is_some() || !is_root),
        (": Gid differs", attributes.group.is_some() || !is_root),
        (": Mode differs", attributes.mode.is_some() || !is_root),
    ];
    let is_expected = |line: &str| expected.iter().any(|&(ending, is_expected)| is_expected && line.ends_with(ending));
    let (differing, remarks) = (lossy(&report.stdout), lossy(&report.stderr));
    // A directory that --strip-components leaves with no name is never there.
    let missing = remarks.lines().filter(|line| line.contains(": Cannot ") && !line.starts_with("tar: : "));
    let differences = differing.lines().filter(|line| !is_expected(line)).chain(missing).map(str::to_owned).collect();
    Ok(Comparison { members, differences })
}

pub(super) async fn extract(unpacking: &Unpacking<'_>) -> Result<()> {
    let keeps_newer = unpacking.call.parameters.flag("keep_newer");
    let action: &[&str] = if keeps_newer { &["--extract", "--keep-newer-files"] } else { &["--extract"] };
    tar(unpacking, action).await?.checked().map(drop)
}

/// Undoes the C escapes in a name that tar listed.
fn unescape(name: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = name;
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let octal = escape.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        let letter = escape.bytes().next().unwrap_or(b'\\');
        let named = b"abtnvfr".iter().zip(7..).find(|&(&known, _)| known == letter).map_or(letter, |(_, code)| code);
        bytes.push(octal.unwrap_or(named));
        rest = escape.get(if octal.is_some() { 3 } else { 1 }..).unwrap_or_default();
    }
    bytes.extend(rest.bytes());
    lossy(&bytes)
}

#[cfg(test)]
mod tests {
    #[test]
    fn listed_names_are_unescaped() {
        assert_eq!(super::unescape(r"caf\303\251 a\\b\nc"), "café a\\b\nc");
    }
}
