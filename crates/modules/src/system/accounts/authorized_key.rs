use std::collections::BTreeSet;
use std::sync::LazyLock;

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use regex::Regex;

use super::{Account, entry};
use crate::host::{Content, directory, path};
use crate::system::program::download;
use crate::system::shared::{STATE, echo, joined, single_line, wants_absent};
use crate::{Attributes, HostFile, Mode, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static AUTHORIZED_KEY: Module = Module::new("authorized_key", PARAMETERS, |call| Box::pin(run(call)));

const PARAMETERS: &[Parameter] = &[
    Parameter::text("user").required(),
    Parameter::text("key").required(),
    STATE,
    Parameter::path("path"),
    Parameter::flag("manage_dir").default("yes"),
    Parameter::text("key_options"),
    Parameter::text("comment"),
    Parameter::flag("exclusive").default("no"),
    Parameter::flag("validate_certs").default("yes"),
    Parameter::flag("follow").default("no"),
];

#[derive(Clone, Copy)]
struct Key<'a> {
    options: &'a str,
    kind: &'a str,
    blob: &'a str,
    comment: &'a str,
}

impl<'a> Key<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            let options = r#"(?:((?:[^\s"\#]|"(?:[^"\\]|\\.)*")+)\s+)??"#;
            Regex::new(&format!(r"^{options}((?:ssh|ecdsa|sk|rsa)-\S+)\s+([A-Za-z0-9+/=]+)(?:\s+(.*))?$"))
                .expect("the pattern is valid")
        });
        let found = LINE.captures(line.trim())?;
        let [options, kind, blob, comment] =
            [1, 2, 3, 4].map(|group| found.get(group).map_or("", |part| part.as_str()));
        Some(Self { options, kind, blob, comment })
    }

    /// The order of options means nothing.
    fn says_the_same(&self, other: &Self) -> bool {
        let options = |key: &Self| key.options.split(',').collect::<BTreeSet<_>>();
        (self.kind, self.comment) == (other.kind, other.comment) && options(self) == options(other)
    }

    fn line(&self) -> String {
        [self.options, self.kind, self.blob, self.comment].into_iter().filter(|part| !part.is_empty()).join(" ")
    }
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let parameters = &call.parameters;
    let (user, source) = (parameters.required("user")?, parameters.required("key")?);
    let is_url = ["http://", "https://", "file://"].iter().any(|scheme| source.starts_with(scheme));
    let text = if is_url { download(call, source, "-").await? } else { source.to_owned() };
    let keys = wanted_keys(call, &text)?;

    let account = Account::parse(&entry(call, "passwd", user).await?, user);
    let file = match (parameters.text("path"), &account) {
        (Some(file), _) if account.is_some() || call.check => file.to_owned(),
        (None, Some(account)) => path::join(&account.home, ".ssh/authorized_keys"),
        // An earlier task might have made the user.
        (None, None) if call.check => return Ok(ModuleResult::new(!wants_absent(call))),
        _ => return Err(Error::failed(format!("Failed to lookup user {user}"))),
    };
    let current = HostFile::read(call, &file).await?;
    let names = [
        "user",
        "key",
        "state",
        "path",
        "manage_dir",
        "key_options",
        "comment",
        "exclusive",
        "validate_certs",
        "follow",
    ];
    let mut outcome = echo(call, ModuleResult::default(), &names).with("keyfile", &file);
    if let Some(lines) = edit(current.text()?, &keys, wants_absent(call), parameters.flag("exclusive")) {
        outcome.absorb(save(call, &file, &current, &joined(&lines), account.as_ref()).await?);
    }
    Ok(outcome)
}

fn wanted_keys<'a>(call: &'a ModuleContext, text: &'a str) -> Result<Vec<Key<'a>>> {
    let given = |name| call.parameters.text(name).map(|text| single_line(name, text.trim())).transpose();
    let (options, comment) = (given("key_options")?, given("comment")?);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let key = |(index, line)| match Key::parse(line) {
        Some(key) => {
            Ok(Key { options: options.unwrap_or(key.options), comment: comment.unwrap_or(key.comment), ..key })
        }
        // It is not quoted, since it may be a private key given by mistake.
        None => Err(Error::input(format!("invalid key specified: key {} is not an SSH public key", index + 1))),
    };
    let keys = lines.enumerate().map(key).collect::<Result<Vec<_>>>()?;
    if keys.is_empty() && call.parameters.flag("exclusive") && !call.parameters.required("key")?.trim().is_empty() {
        return Err(Error::failed("the key's source holds no key, and exclusive would remove every key"));
    }
    Ok(keys)
}

/// The file's new lines, if it has to change.
fn edit(text: &str, keys: &[Key<'_>], remove: bool, exclusive: bool) -> Option<Vec<String>> {
    let is_kept = |line: &&str| match (Key::parse(line), remove) {
        (None, _) => remove || !exclusive,
        (Some(own), _) => match keys.iter().rfind(|key| key.blob == own.blob) {
            Some(key) => !remove && key.says_the_same(&own),
            None => remove || !exclusive,
        },
    };
    let kept = text.lines().filter(is_kept).collect_vec();
    let is_missing =
        |key: &&Key<'_>| !remove && !kept.iter().copied().filter_map(Key::parse).any(|own| own.blob == key.blob);
    let added = keys.iter().rev().unique_by(|key| key.blob).filter(is_missing).map(Key::line).collect_vec();
    let changes = !added.is_empty() || kept.len() < text.lines().count();
    changes.then(|| kept.into_iter().map(str::to_owned).chain(added.into_iter().rev()).collect())
}

async fn save(
    call: &ModuleContext,
    file: &str,
    current: &HostFile,
    content: &str,
    account: Option<&Account>,
) -> Result<ModuleResult> {
    // The user controls the link, and what it leads to would be copied into a file that the user can read.
    if current.link.is_some() && !call.parameters.flag("follow") {
        return Err(Error::failed(format!("{file} is a symbolic link"))
            .hint("set follow: true to edit the file that it leads to"));
    }
    let private = |mode| Attributes {
        owner: account.map(|account| account.uid.to_string()),
        group: account.map(|account| account.gid.to_string()),
        mode: Some(Mode::Bits(mode)),
        ..Attributes::default()
    };
    if call.parameters.flag("manage_dir")
        && !call.check
        && !directory::create(call, path::parent(file), &private(0o700)).await?
    {
        HostFile::inspect(call, path::parent(file), false, Content::Ignore)
            .await?
            .adjust(call, &private(0o700))
            .await?;
    }
    current
        .save(call, content.as_bytes(), &Save { attributes: private(0o600), make_directory: true, ..Save::default() })
        .await
}
