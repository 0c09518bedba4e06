//! `quorate vault`.

mod editor;
mod files;
mod passwords;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use quorate_base::error::{Error, Result};
use quorate_inventory::{Config, Vault, VaultKey};
use zeroize::Zeroizing;

use super::options::Options;
use crate::report::{self, Terminal};
use files::STANDARD_STREAM;
use passwords::Passwords;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a new encrypted file in $EDITOR
    Create {
        file: PathBuf,
        #[command(flatten)]
        id: EncryptId,
    },
    /// Change an encrypted file in $EDITOR
    Edit { file: PathBuf },
    /// Print encrypted files
    View {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Encrypt files in place
    Encrypt {
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        id: EncryptId,
    },
    /// Decrypt files in place
    Decrypt(Files),
    /// Print a value as a !vault scalar, to paste into YAML
    #[command(name = "encrypt_string")]
    EncryptString {
        /// The value [default: stdin, which keeps it out of the shell's history]
        text: Option<String>,
        /// The variable's name
        #[arg(short, long, visible_alias = "stdin-name")]
        name: Option<String>,
        #[command(flatten)]
        id: EncryptId,
    },
    /// Encrypt files again, with another password
    Rekey {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The new password's label and its file, script or `prompt` [default: prompt]
        #[arg(long, value_name = "LABEL@SOURCE")]
        new_vault_id: Option<String>,
        /// A file that holds the new password, or a script that prints it
        #[arg(long, value_name = "FILE", conflicts_with = "new_vault_id")]
        new_vault_password_file: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct EncryptId {
    /// Which of several passwords to encrypt with
    #[arg(long, value_name = "LABEL")]
    encrypt_vault_id: Option<String>,
}

#[derive(clap::Args)]
pub struct Files {
    /// - is stdin, whose result goes to stdout
    #[arg(value_name = "FILE", default_value = STANDARD_STREAM)]
    inputs: Vec<PathBuf>,
    /// Write the result here, or to stdout for -, and leave the one FILE as it is
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn run(options: &Options, command: Command) -> Result<ExitCode> {
    let config = Config::find(&Terminal)?;
    let passwords = Passwords { config: &config, request: options.sources.request().passwords };
    let key = |id: EncryptId| passwords.for_encrypting(id.encrypt_vault_id);
    match command {
        Command::Create { file, .. } if file.exists() => {
            return Err(Error::input(format!("{} exists", file.display())).hint("use `quorate vault edit`"));
        }
        Command::Create { file, id } => {
            let key = key(id)?;
            files::write(&file, key.encrypt(&editor::edit(&config, &file, b"").await?).as_bytes())?;
        }
        Command::Edit { file } => {
            let encrypted = files::read(&file)?;
            let (before, key) = decrypt(&passwords.for_decrypting()?, &file, &encrypted)?;
            let after = editor::edit(&config, &file, &before).await?;
            if after != before {
                files::write(&file, key.encrypt(&after).as_bytes())?;
            }
        }
        Command::View { files } => {
            let vault = passwords.for_decrypting()?;
            for file in files {
                report::verbatim(&decrypt(&vault, &file, &files::read(&file)?)?.0);
            }
        }
        Command::Encrypt { files, id } => {
            let key = key(id)?;
            files.convert(|file, plain| match Vault::is_encrypted(plain) {
                true => Err(Error::input(format!("{} is encrypted already", file.display()))),
                false => Ok(key.encrypt(plain).into_bytes().into()),
            })?;
        }
        Command::Decrypt(files) => {
            let vault = passwords.for_decrypting()?;
            files.convert(|file, encrypted| Ok(decrypt(&vault, file, encrypted)?.0))?;
        }
        Command::EncryptString { text, name, id } => encrypt_string(&key(id)?, text, name)?,
        Command::Rekey { files, new_vault_id, new_vault_password_file } => {
            let vault = passwords.for_decrypting()?;
            let key =
                passwords::new_key(new_vault_id.or(new_vault_password_file.map(|file| format!("default@{file}"))))?;
            let files = Files { inputs: files, output: None };
            files
                .convert(|file, encrypted| Ok(key.encrypt(&decrypt(&vault, file, encrypted)?.0).into_bytes().into()))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Files {
    /// Nothing is written until every file has been converted, so a wrong password leaves them all as they were.
    fn convert(&self, convert: impl Fn(&Path, &[u8]) -> Result<Zeroizing<Vec<u8>>>) -> Result<()> {
        if self.output.is_some() && self.inputs.len() > 1 {
            return Err(Error::input("--output takes the result of one file"));
        }
        let results = self.inputs.iter().map(|file| convert(file, &files::read(file)?)).collect::<Result<Vec<_>>>()?;
        self.inputs
            .iter()
            .zip(results)
            .try_for_each(|(file, result)| files::write(self.output.as_ref().unwrap_or(file), &result))
    }
}

fn decrypt(vault: &Vault, file: &Path, bytes: &[u8]) -> Result<(Zeroizing<Vec<u8>>, VaultKey)> {
    if !Vault::is_encrypted(bytes) {
        return Err(Error::input(format!("{} is not encrypted", file.display())));
    }
    let text = quorate_base::text::decode(bytes.to_vec(), file)?;
    let (plain, key) = vault.decrypt_with_key(&text).map_err(|error| error.within(file.display()))?;
    Ok((plain.into(), key))
}

fn encrypt_string(key: &VaultKey, text: Option<String>, name: Option<String>) -> Result<()> {
    let given = text.filter(|text| text != STANDARD_STREAM).map(|text| Ok(text.into_bytes().into()));
    let plain = given.unwrap_or_else(|| files::read(Path::new(STANDARD_STREAM)))?;
    if plain.is_empty() {
        return Err(Error::input("there is no value to encrypt"));
    }
    let label = name.map(|name| format!("{name}: ")).unwrap_or_default();
    report::verbatim(
        format!("{label}!vault |\n{}", textwrap::indent(&key.encrypt(&plain), &" ".repeat(10))).as_bytes(),
    );
    Ok(())
}
