use itertools::Itertools;
use quorate_base::error::{Error, Result};

use crate::host::Fields;
use crate::system::program::{Program, ask};
use crate::system::shared::{STATE, joined, wants_absent};
use crate::{HostFile, Module, ModuleContext, ModuleResult, Parameter, Save};

pub static LOCALE_GEN: Module =
    Module::new("locale_gen", &[Parameter::list("name").required(), STATE], |call| Box::pin(run(call)));

const SURVEY: &str = r#"
printf '\0generated\0'
locale -a
printf '\0supported\0'
cat /usr/share/i18n/SUPPORTED /usr/local/share/i18n/SUPPORTED 2>/dev/null || :"#;

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let file = HostFile::read(call, "/etc/locale.gen").await?;
    if !file.exists() {
        return Err(Error::failed("the host has no /etc/locale.gen").hint("install the package locales"));
    }
    let printed = ask(call, SURVEY, &[]).await?;
    let [generated, supported] =
        ["generated", "supported"].map(|it| Fields::parse(&printed).line(it).unwrap_or_default());
    let (names, mut changed) = (call.parameters.texts("name"), false);
    let mut lines = file.text()?.lines().map(str::to_owned).collect_vec();
    for name in &names {
        let is_generated = generated.lines().any(|line| canonical(line) == canonical(name));
        let known = supported.lines().chain(file.text()?.lines()).find_map(|line| entry(line, name));
        if known.is_none() && !is_generated {
            return Err(Error::failed(format!("the locale {name} is not available on this host")));
        }
        // A locale with no entry, such as C.UTF-8, is part of the C library.
        let Some(known) = known.filter(|_| is_generated == wants_absent(call)) else { continue };
        let wanted = format!("{}{known}", if wants_absent(call) { "# " } else { "" });
        if lines.iter().all(|line| entry(line, name).is_none()) {
            lines.push(wanted.clone());
        }
        lines.iter_mut().filter(|line| entry(line, name).is_some()).for_each(|line| line.clone_from(&wanted));
        changed = true;
    }
    let mut outcome = ModuleResult::new(changed).with("name", names).with("mechanism", "glibc");
    if changed {
        outcome.absorb(file.save(call, joined(&lines).as_bytes(), &Save::default()).await?);
        Program::new("locale-gen").change(call).await?;
    }
    Ok(outcome)
}

/// The locale and its character set, if the line names that locale. It may be commented out.
fn entry<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let entry = line.trim_start_matches(['#', ' ']).trim_end();
    let (own, _charset) = entry.split_whitespace().collect_tuple()?;
    (canonical(own) == canonical(name)).then_some(entry)
}

/// `locale -a` spells `en_US.UTF-8` as `en_US.utf8`.
fn canonical(name: &str) -> String {
    match name.split_once('.') {
        Some((language, charset)) => format!("{language}.{}", charset.to_lowercase().replace('-', "")),
        None => name.to_owned(),
    }
}
