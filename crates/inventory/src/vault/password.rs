//! Where vault passwords come from: files, scripts and the keyboard.

use std::path::Path;
use std::process::{Command, Stdio};

use quorate_base::ask::Ask;
use quorate_base::error::{Error, Result};
use quorate_base::text;
use zeroize::Zeroizing;

use crate::Config;
use crate::program;

/// The vault flags.
#[derive(Default)]
pub struct PasswordRequest<'a> {
    /// Each is `LABEL@SOURCE` or `SOURCE`, where the source is a file, a script or `prompt`.
    pub ids: &'a [String],
    pub files: &'a [String],
    pub prompt: bool,
    /// Load the variables in encrypted files as a mask, because they are going to be printed.
    pub conceal: bool,
}

pub struct Password {
    pub label: String,
    pub bytes: Zeroizing<Vec<u8>>,
}

/// As in Ansible, a source that fails is only a warning while another gives a password.
pub fn gather(request: &PasswordRequest, config: &Config, ask: &dyn Ask) -> Result<Vec<Password>> {
    let default = config.get("defaults", "vault_identity", &["ANSIBLE_VAULT_IDENTITY"]);
    let default = default.as_deref().unwrap_or("default");
    let configured_ids = config.list("defaults", "vault_identity_list", &["ANSIBLE_VAULT_IDENTITY_LIST"]);
    let configured_file = config.path("defaults", "vault_password_file", &["ANSIBLE_VAULT_PASSWORD_FILE"]);
    let configured_file = configured_file.map(|path| path.to_string_lossy().into_owned());
    let prompt =
        request.prompt || config.flag("defaults", "ask_vault_pass", &["ANSIBLE_ASK_VAULT_PASS"])? == Some(true);

    let ids = configured_ids.iter().flatten().chain(request.ids).map(|id| id.split_once('@').unwrap_or(("", id)));
    let ids = ids.map(|(label, source)| (if label.is_empty() { default } else { label }, source));
    let files = request.files.iter().chain(&configured_file).map(|file| (default, file.as_str()));
    let (mut passwords, mut failures) = (Vec::new(), Vec::new());
    for (label, source) in ids.chain(files).chain(prompt.then_some((default, "prompt"))) {
        match read(label, source, ask) {
            Ok(bytes) => passwords.push(Password { label: label.to_owned(), bytes }),
            Err(error) => failures.push(error.within("vault password")),
        }
    }
    if passwords.is_empty()
        && let Some(error) = failures.pop()
    {
        return Err(error);
    }
    failures.iter().for_each(|error| ask.warn(&error.message));
    Ok(passwords)
}

pub fn read(label: &str, source: &str, ask: &dyn Ask) -> Result<Zeroizing<Vec<u8>>> {
    let path = text::expand_path(source);
    let password = if matches!(source, "prompt" | "prompt_ask_vault_pass") {
        let prompt = if label == "default" { "Vault password: ".into() } else { format!("Vault password ({label}): ") };
        ask.secret(&prompt)?.trim().as_bytes().to_vec()
    } else if program::is_program(&path) {
        from_script(&path, label)?
    } else {
        let bytes = Zeroizing::new(text::read_bytes(&path)?);
        bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii().to_vec()
    };
    if password.is_empty() {
        return Err(Error::input(format!("{source} gave an empty password")));
    }
    Ok(Zeroizing::new(password))
}

fn from_script(path: &Path, label: &str) -> Result<Vec<u8>> {
    let mut command = Command::new(Path::new(".").join(path));
    if path.file_stem().is_some_and(|stem| stem.as_encoded_bytes().ends_with(b"-client")) {
        command.args(["--vault-id", label]);
    }
    // A password manager may need the terminal to unlock itself.
    let output = Zeroizing::new(program::output(command.stdin(Stdio::inherit()).stderr(Stdio::inherit()), path)?);
    let is_text = |byte: &u8| !b"\r\n".contains(byte);
    let start = output.iter().position(is_text).unwrap_or(0);
    let end = output.iter().rposition(is_text).map_or(0, |last| last + 1);
    Ok(output[start..end].to_vec())
}
