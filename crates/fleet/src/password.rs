//! Where login and become passwords come from, when not from variables.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use quorate_base::text;
use quorate_remote::Secret;
use zeroize::Zeroizing;

/// Gives `None` for an empty answer.
pub fn prompt(ask: &dyn Ask, prompt: &str) -> Result<Option<Secret>> {
    Ok(Some(ask.secret(prompt)?).filter(|typed| !typed.is_empty()).map(Secret::new))
}

/// `path` is a file, a program that prints the password, or `-` for stdin.
pub fn read(path: &Path) -> Result<Secret> {
    let is_executable = path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let bytes = match path.to_str() {
        Some("-") => text::read_all(std::io::stdin(), path)?,
        _ if is_executable => run(path)?,
        _ => text::read_bytes(path)?,
    };
    let content = Zeroizing::new(text::decode(bytes, path)?);
    match content.trim_ascii() {
        "" => Err(Error::input("the password is empty").within(path.display())),
        password if password.contains('\n') => Err(Error::input("a password is one line").within(path.display())),
        password => Ok(Secret::new(password.to_owned())),
    }
}

fn run(path: &Path) -> Result<Vec<u8>> {
    let output = Command::new(Path::new(".").join(path)).stdin(Stdio::inherit()).stderr(Stdio::inherit()).output();
    let output = output.map_err(|cause| {
        Error::input(format!("cannot run {}: {cause}", path.display()))
            .hint("if it holds the password itself, `chmod -x` it")
    })?;
    if !output.status.success() {
        return Err(Error::input(format!("the password program {} ended with {}", path.display(), output.status)));
    }
    Ok(output.stdout)
}
