//! Changes each setting in the file that defines it.
//!
//! Layouts nest one language in another, so no edit is trusted: each candidate is applied to a copy, the copy is read
//! as the host would read it, and the first in which that one setting changed is kept.

use quorate_base::error::{Error, Result};

use super::config::variable_name;
use super::host::SETTINGS_DROP_IN;
use super::quoting::Style;
use super::syntax::spanned::{Span, Spanned};
use super::syntax::yaml;
use super::{FileEdit, Service, text};

/// A file, and what it might be changed to.
type Candidate = (String, String);

/// A setting may be given several times, each hiding the one before.
const MOST_DEFINITIONS: usize = 16;

impl Service {
    /// Sets each setting, or with `None` unsets it.
    pub fn configure(&mut self, changes: &[(&str, Option<String>)]) -> Result<Vec<FileEdit>> {
        if let Some(pod) = self.pod().cloned() {
            return self.configure_pod(&pod, changes);
        }
        self.transact(|service| {
            let wal_dir = service.guarded.then(|| service.wal_dir());
            for (key, value) in changes {
                service.change(key, value.as_deref().filter(|value| !value.is_empty()))?;
            }
            if wal_dir.is_some_and(|old| old != service.wal_dir()) {
                service.write_guard();
            }
            Ok(())
        })
    }

    pub(super) fn change(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        if self.get(key) != value {
            self.check_managed()?;
        }
        self.edit_setting(key, value)
    }

    pub(super) fn edit_setting(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        if self.get(key) == value && !self.config.computed.contains_key(key) {
            return Ok(());
        }
        self.check_changeable(key)?;
        let changed = match (&self.config.config_file, value) {
            (_, Some(value)) if value.contains(char::is_control) => None,
            (Some(path), _) => {
                let edited = yaml::edit(self.host.text(path).unwrap_or_default(), key, value);
                self.first_that(vec![(path.clone(), edited)], key, |next| next.get(key) == value)
            }
            (None, Some(value)) => self.with_setting(key, value),
            (None, None) => self.without_setting(key),
        };
        *self = changed.ok_or_else(|| self.cannot_change(key, value))?;
        if key == "advertise-client-urls" { self.update_annotation() } else { Ok(()) }
    }

    fn check_changeable(&self, key: &str) -> Result<()> {
        if self.config.command_line.is_none() {
            return Err(Error::refused("cannot tell where etcd's settings are kept")
                .hint("set `etcd_env_file` or `etcd_config_file` for this host in the inventory"));
        }
        let (what, span) = match (self.config.computed.get(key), &self.config.opaque) {
            (Some(span), _) => (key, span.as_ref()),
            (None, Some(span)) => ("etcd's settings", Some(span)),
            (None, None) => return Ok(()),
        };
        let error = Error::refused(format!("this works out {what} at each start, so {key} cannot be changed"));
        Err(self.locate(error, span).hint(match self.picks_cluster_state() {
            Some(_) if key == "initial-cluster-state" => "run `quorate fix-start-script`",
            _ => "give it a fixed value there, or move it to an environment file",
        }))
    }

    pub(super) fn cannot_change(&self, key: &str, value: Option<&str>) -> Error {
        let change = value.map_or(format!("remove {key}"), |value| format!("set {key} to {value:?}"));
        let error =
            Error::refused(format!("found no safe way to {change}")).hint("do that by hand, and run this again");
        match &self.config.config_file {
            Some(path) => error.within(path),
            None => self.locate(error, self.definition(key).or(self.config.exec_start.as_ref())),
        }
    }

    pub(super) fn locate(&self, error: Error, span: Option<&Span>) -> Error {
        match span {
            Some(span) => error.within(self.host.describe(span)),
            None => error,
        }
    }

    /// Where the flag or variable that counts is written.
    pub(super) fn definition(&self, key: &str) -> Option<&Span> {
        match self.config.flag(key) {
            Some(flag) => flag.written.as_ref(),
            None => self.config.variable(key)?.written.as_ref(),
        }
    }

    fn with_setting(&self, key: &str, value: &str) -> Option<Self> {
        let is_set = |next: &Self| next.get(key) == Some(value);
        let in_place = |service: &Self| {
            service
                .first_that(service.replacements(key, value), key, is_set)
                .or_else(|| service.first_that(service.additions(key, value), key, is_set))
        };
        let as_flag = || in_place(&self.with_own_exec_start().filter(|_| !self.config.flags.is_empty())?);
        let as_variable = || self.first_that(self.drop_in_variable(key, value), key, is_set);
        // A variable that the flag hides would disagree with the flag's new value.
        let without_twin = || {
            self.config.duplicates().get(key)?;
            self.without_variable(key)?.with_setting(key, value)
        };
        in_place(self).or_else(as_flag).or_else(as_variable).or_else(without_twin)
    }

    fn without_setting(&self, key: &str) -> Option<Self> {
        self.without_flag(key)?.without_variable(key)
    }

    pub(super) fn without_flag(&self, key: &str) -> Option<Self> {
        let count = |service: &Self| service.config.flags.iter().filter(|flag| flag.key == key).count();
        let remove = |service: &Self| {
            let removal = service.removal(service.config.flag(key)?.written.as_ref());
            service.first_that(removal, key, |next| count(next) < count(service))
        };
        (0..count(self))
            .try_fold(self.clone(), |service, _| remove(&service).or_else(|| remove(&service.with_own_exec_start()?)))
    }

    pub(super) fn without_variable(&self, key: &str) -> Option<Self> {
        let mut service = self.clone();
        for _ in 0..MOST_DEFINITIONS {
            let Some(variable) = service.config.variable(key).filter(|variable| !variable.value.text().is_empty())
            else {
                return Some(service);
            };
            let mut candidates = service.removal(variable.written.as_ref());
            // A vendor's variable cannot be removed, but etcd ignores an empty one.
            candidates.extend(service.drop_in_variable(key, ""));
            let is_empty = |next: &Self| next.config.variable(key).is_none_or(|left| left.value.text().is_empty());
            let file = variable.written.as_ref()?.file.clone();
            let shrank = |next: &Self| next.host.text(&file).map(str::len) < service.host.text(&file).map(str::len);
            service = service.first_that(candidates, key, |next| is_empty(next) || shrank(next))?;
        }
        None
    }

    /// The first candidate that achieves its goal, and changes no setting but `key`.
    fn first_that(&self, candidates: Vec<Candidate>, key: &str, achieved: impl Fn(&Self) -> bool) -> Option<Self> {
        let conflicts = self.conflicts();
        let is_harmless = |next: &Self| {
            let is_other = |setting: &(&String, &String)| setting.0 != key;
            let binary =
                |service: &Self| service.config.command_line.as_ref().map(|command_line| command_line.binary.clone());
            next.config.settings.iter().filter(is_other).eq(self.config.settings.iter().filter(is_other))
                && next.config.computed.keys().eq(self.config.computed.keys())
                && next.config.opaque.is_some() == self.config.opaque.is_some()
                && binary(next) == binary(self)
                && next.container().zip(self.container()).is_none_or(|(next, old)| next.is_run_as(old))
                && next.conflicts().iter().all(|conflict| conflicts.contains(conflict))
        };
        let mut results = candidates.into_iter().filter_map(|(path, text)| self.with_file(&path, &text).ok());
        results.find(|next| achieved(next) && is_harmless(next))
    }

    /// The text of a file that quorate may edit.
    fn editable(&self, path: &str) -> Option<&str> {
        self.host.text(path).filter(|_| !self.unit.as_ref().is_some_and(|unit| unit.is_vendor_file(path)))
    }

    fn style(&self, span: &Span) -> Style {
        let in_unit = self.unit.as_ref().is_some_and(|unit| unit.has_file(&span.file));
        Style::of(self.host.text(&span.file).map_or("", |text| &text[span.range.clone()]), in_unit)
    }

    pub(super) fn replace(&self, span: &Span, replacement: &str) -> Option<Candidate> {
        Some((span.file.to_string(), text::splice(self.editable(&span.file)?, span.range.clone(), replacement)))
    }

    fn removal(&self, span: Option<&Span>) -> Vec<Candidate> {
        let Some((span, file)) = span.and_then(|span| Some((span, self.editable(&span.file)?))) else {
            return Vec::new();
        };
        // The word may have to take its `-e` with it, or the comma that joins it to a list.
        let before = file[..span.range.start].trim_end_matches([' ', '\t', '\r', '\n']);
        let starts = ["-e", "--env", ","].into_iter().filter_map(|lead| before.strip_suffix(lead)).map(str::len);
        let without = |start| (span.file.to_string(), text::remove_word(file, start..span.range.end));
        starts.filter(|_| self.container().is_some()).chain([span.range.start]).map(without).collect()
    }

    /// Ways to change the definition that counts: just its value, or else all of it.
    fn replacements(&self, key: &str, value: &str) -> Vec<Candidate> {
        let rewrite = |name: String, old: &Spanned, written: &Option<Span>| {
            let spans = if text::is_plain(value) { old.spans() } else { Vec::new() };
            let values = spans.iter().rev().filter_map(|span| self.replace(span, value));
            let wholes = written.iter().flat_map(|span| {
                self.style(span).spell(&name, value).into_iter().filter_map(|word| self.replace(span, &word))
            });
            values.chain(wholes).collect::<Vec<_>>()
        };
        let variable = self.config.variable(key).map(|old| rewrite(variable_name(key), &old.value, &old.written));
        let flag = self.config.flag(key).map(|old| rewrite(format!("--{key}"), &old.value, &old.written));
        // CentOS passes each variable on as a flag, so the variable is tried first.
        variable.into_iter().chain(flag).flatten().collect()
    }

    /// Ways to add a definition: after the setting whose name is most alike, or else wherever settings could go.
    fn additions(&self, key: &str, value: &str) -> Vec<Candidate> {
        let neighbour = (self.config.settings.keys())
            .filter_map(|other| Some((other, self.definition(other)?)))
            .filter(|(other, span)| *other != key && self.editable(&span.file).is_some())
            .max_by_key(|(other, span)| (text::common_prefix(other, key), span.range.start));
        let (flag, variable) = (format!("--{key}"), variable_name(key));
        let mut candidates = match neighbour {
            Some((other, span)) if self.config.flag(other).is_some() => self.beside(span, &flag, value),
            Some((_, span)) => self.beside(span, &variable, value),
            None => Vec::new(),
        };
        for path in self.config.env_files.iter().rev() {
            let file = self.host.text(path).unwrap_or_default();
            let lines = Style::default().spell(&variable, value);
            candidates.extend(lines.iter().map(|line| (path.clone(), text::append(file, line))));
        }
        if let Some(image) = self.container().filter(|container| container.takes_options) {
            candidates.extend(image.image.written.iter().flat_map(|image| self.option_before(image, &variable, value)));
        }
        if let Some(program) = self.config.command_line.as_ref().and_then(|command_line| command_line.written.as_ref())
        {
            candidates.extend(self.beside(program, &flag, value));
        }
        candidates
    }

    /// Ways to write `-e name=value` as the last option of a `run` command.
    fn option_before(&self, image: &Span, name: &str, value: &str) -> Vec<Candidate> {
        let Some(file) = self.editable(&image.file) else { return Vec::new() };
        let (start, words) = (image.range.start, self.style(image).spell(name, value));
        let with = |word| text::splice(file, start..start, &format!("-e {word}{}", text::gap_before(file, start)));
        words.iter().map(|word| (image.file.to_string(), with(word))).collect()
    }

    /// Ways to write `name=value` after a neighbouring word, in the same style.
    fn beside(&self, neighbour: &Span, name: &str, value: &str) -> Vec<Candidate> {
        let Some(file) = self.editable(&neighbour.file) else { return Vec::new() };
        let Span { range, .. } = neighbour;
        let lead = text::own_line_lead(file, range);
        let gap = Some(text::gap_before(file, range.start)).filter(|gap| gap.contains('\n')).unwrap_or(" ");
        let mut edited = Vec::new();
        if self.static_pod().is_some() && lead.is_none_or(|lead| lead.trim() != "-") {
            // The list is in brackets, or the neighbour has a comment after it.
            let word = serde_json::Value::from(format!("{name}={value}"));
            let dash = &file[text::line_start(file, range.start)..range.start];
            edited.push(text::insert_lines(file, text::next_line(file, range.end), &format!("{dash}{word}")));
            edited.retain(|_| dash.trim() == "-");
            edited.push(text::splice(file, range.end..range.end, &format!(", {word}")));
        }
        for word in self.style(neighbour).spell(name, value) {
            let line =
                |lead: &str| text::insert_lines(file, text::next_line(file, range.end), &format!("{lead}{word}"));
            edited.extend(lead.map(line));
            edited.extend(lead.filter(|_| !name.starts_with('-')).map(|lead| line(&format!("{lead}export "))));
            edited.push(text::splice(file, range.end..range.end, &format!("{gap}{word}")));
        }
        edited.into_iter().map(|text| (neighbour.file.to_string(), text)).collect()
    }

    pub(super) fn drop_in(&self, lines: &str) -> Option<Candidate> {
        let path = self.unit.as_ref()?.own_file(SETTINGS_DROP_IN);
        let fresh = "# Written by quorate, so that the package's unit stays as it is.\n[Service]\n";
        let text = text::append(self.host.text(&path).unwrap_or(fresh), lines);
        Some((path, text))
    }

    fn drop_in_variable(&self, key: &str, value: &str) -> Vec<Candidate> {
        let words = Style::UNIT.spell(&variable_name(key), value);
        words.iter().filter_map(|word| self.drop_in(&format!("Environment={word}"))).collect()
    }

    /// The same service with a vendor's `ExecStart=` copied to a drop-in, where it can be edited.
    fn with_own_exec_start(&self) -> Option<Self> {
        let span = self.config.exec_start.as_ref().filter(|span| self.editable(&span.file).is_none())?;
        // A copy of a generated command would hide every later change to the Quadlet file.
        self.unit.as_ref().filter(|unit| unit.quadlet_files(&self.host).is_empty())?;
        let command = &self.host.text(&span.file)?[span.range.clone()];
        let (path, text) = self.drop_in(&format!("ExecStart=\nExecStart={command}"))?;
        self.with_file(&path, &text).ok()
    }
}
