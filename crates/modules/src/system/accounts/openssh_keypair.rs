use quorate_base::error::{Error, Result};

use crate::call::lossy;
use crate::host::{Content, Source, path, with_scratch};
use crate::system::program::Program;
use crate::system::shared::{STATE, single_line, wants_absent};
use crate::{Attributes, HostFile, Mode, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static OPENSSH_KEYPAIR: Module =
    Module::new("openssh_keypair", PARAMETERS, |call| Box::pin(run(call))).file_attributes().partial();

const PARAMETERS: &[Parameter] = &[
    Parameter::path("path").required(),
    STATE,
    Parameter::text("type").choices(&["rsa", "ecdsa", "ed25519"]).default("rsa"),
    Parameter::integer("size"),
    Parameter::text("comment"),
    Parameter::flag("force"),
    Parameter::text("backend").choices(&["auto", "opensshbin"]),
    Parameter::text("regenerate")
        .choices(&["never", "fail", "partial_idempotence", "full_idempotence", "always"])
        .default("partial_idempotence"),
];

/// What a private key says of itself.
struct Key {
    /// The algorithm and the key, as in `authorized_keys`.
    public: String,
    kind: String,
    size: i64,
    fingerprint: String,
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let path = call.parameters.required("path")?;
    let mut private = HostFile::inspect(call, path, true, Content::Ignore).await?;
    let public = HostFile::read(call, &format!("{path}.pub")).await?;
    if wants_absent(call) {
        Program::new("rm").words(["-f", "--", path, &format!("{path}.pub")]).change(call).await?;
        return Ok(ModuleResult::new(private.exists() || public.exists()).with("filename", path));
    }
    let old_comment = public.text()?.trim().splitn(3, ' ').nth(2).unwrap_or_default();
    let comment = single_line("comment", call.parameters.text("comment").unwrap_or(old_comment))?;
    let mut outcome = ModuleResult::new(false).with("filename", path);
    let mut key = if private.exists() { read(call, path).await? } else { None };
    if needs_new_key(call, private.exists(), key.as_ref())? {
        outcome.changed = true;
        if call.check {
            return Ok(outcome);
        }
        generate(call, &private, comment).await?;
        (private, key) = (HostFile::inspect(call, path, true, Content::Ignore).await?, read(call, path).await?);
    }
    let key = key.ok_or_else(|| Error::failed(format!("ssh-keygen cannot read {path}")))?;
    let save = Save::requested(call)?;
    outcome.absorb(private.adjust(call, &save.attributes).await?.0);
    outcome.absorb(
        public.save(call, format!("{}\n", format!("{} {comment}", key.public).trim_end()).as_bytes(), &save).await?,
    );
    let outcome = outcome.with("type", key.kind).with("size", key.size).with("fingerprint", key.fingerprint);
    Ok(outcome.with("public_key", key.public).with("comment", comment))
}

fn wanted_size(call: &ModuleContext) -> i64 {
    match call.parameters.text("type") {
        Some("ed25519") => 256,
        Some("ecdsa") => call.parameters.integer("size").unwrap_or(256),
        _ => call.parameters.integer("size").unwrap_or(4096),
    }
}

fn needs_new_key(call: &ModuleContext, exists: bool, key: Option<&Key>) -> Result<bool> {
    let rule = if call.parameters.flag("force") { "always" } else { call.parameters.required("regenerate")? };
    let is_right = key.map(|key| call.parameters.text("type") == Some(&key.kind) && key.size == wanted_size(call));
    match (rule, is_right) {
        _ if !exists => Ok(true),
        ("always", _) | ("full_idempotence", None) => Ok(true),
        (_, None) => Err(Error::failed("the key is damaged, or has a passphrase").hint("`force: true` replaces it")),
        ("fail", Some(false)) => {
            Err(Error::failed("the key has another type or size").hint("`force: true` replaces it"))
        }
        (_, Some(is_right)) => Ok(!is_right && rule != "never"),
    }
}

/// `None` if it is no key, or needs a passphrase.
async fn read(call: &ModuleContext, path: &str) -> Result<Option<Key>> {
    // ssh-keygen refuses a file that others may read, which a pipe is not.
    let derive = Program::new("sh").words(["-c", r#"cat -- "$0" | ssh-keygen -P '' -y -f /dev/stdin"#, path]);
    let output = derive.output(call).await?;
    if !output.success() {
        return Ok(None);
    }
    let public = lossy(&output.stdout).split_whitespace().take(2).collect::<Vec<_>>().join(" ");
    let summary = Program::new("ssh-keygen").words(["-l", "-f", "-"]).input(format!("{public}\n")).text(call).await?;
    let [size, fingerprint, .., kind] = summary.split(' ').collect::<Vec<_>>()[..] else { return Ok(None) };
    let (kind, fingerprint) = (kind.trim_matches(['(', ')']).to_lowercase(), fingerprint.to_owned());
    Ok(size.parse().ok().map(|size| Key { public, kind, size, fingerprint }))
}

/// The old key stays until the new one is whole.
async fn generate(call: &ModuleContext, private: &HostFile, comment: &str) -> Result<()> {
    with_scratch(call, path::parent(&private.path), async |scratch| {
        let new = path::join(&scratch, "key");
        let keygen = Program::new("ssh-keygen").words(["-q", "-N", "", "-C", comment, "-f", &new]);
        keygen.option("-t", call.parameters.text("type")).option("-b", Some(wanted_size(call))).run(call).await?;
        let attributes = Attributes { mode: Some(Mode::Bits(0o600)), ..Attributes::default() };
        let quiet = ModuleContext { diff: false, ..call.clone() };
        private.replace(&quiet, Source::Remote(&new), &Save { attributes, ..Save::default() }).await.map(drop)
    })
    .await
}
