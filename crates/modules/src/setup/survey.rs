//! What `gather.sh` printed.

use std::collections::BTreeMap;

use crate::call::lossy;
use crate::host::Fields;

#[derive(Default)]
pub struct Survey {
    fields: BTreeMap<String, String>,
    files: BTreeMap<String, String>,
}

impl Survey {
    pub fn parse(printed: &[u8]) -> Self {
        let mut survey = Self::default();
        for (name, value) in Fields::parse(printed).iter() {
            if name != b"content" {
                survey.fields.insert(lossy(name), lossy(value));
                continue;
            }
            // grep puts a file's name and a NUL before each of its lines.
            for (path, line) in lossy(value).split_inclusive('\n').filter_map(|line| line.split_once('\0')) {
                match survey.files.get_mut(path) {
                    Some(text) => text.push_str(line),
                    None => drop(survey.files.insert(path.to_owned(), line.to_owned())),
                }
            }
        }
        survey
    }

    /// Empty if the script left it out.
    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", |text| text.trim())
    }

    /// Trimmed, and empty if it could not be read.
    pub fn file(&self, path: &str) -> &str {
        self.files.get(path).map_or("", |text| text.trim())
    }

    /// The first of the files that has anything in it.
    pub fn first_file(&self, paths: &[&str]) -> &str {
        paths.iter().map(|path| self.file(path)).find(|text| !text.is_empty()).unwrap_or_default()
    }

    /// Pairs of the rest of a field's name and its text.
    pub fn fields_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.fields.iter().filter_map(move |(name, text)| Some((name.strip_prefix(prefix)?, text.as_str())))
    }

    /// What stands for the `*` in the files named `{prefix}*{suffix}`.
    pub fn matching<'a>(&'a self, prefix: &'a str, suffix: &'a str) -> impl Iterator<Item = &'a str> {
        let under = self.files.range(prefix.to_owned()..).map_while(move |(path, _)| path.strip_prefix(prefix));
        under.filter_map(move |rest| rest.strip_suffix(suffix)).filter(|name| !name.contains('/'))
    }

    /// Those of the paths that the script looks for which exist.
    pub fn present(&self) -> impl Iterator<Item = &str> {
        self.field("present").lines()
    }

    pub fn has(&self, path: &str) -> bool {
        self.present().any(|present| present == path)
    }

    #[cfg(test)]
    pub fn of(fields: &[(&str, &str)], files: &[(&str, &str)]) -> Self {
        let owned = |pairs: &[(&str, &str)]| pairs.iter().map(|&(name, text)| (name.into(), text.into())).collect();
        Self { fields: owned(fields), files: owned(files) }
    }
}

/// The value of the first line of the form `key = "value"`, with any separator.
pub fn setting<'a>(text: &'a str, key: &str, separator: char) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().trim_matches(['"', '\'']))
}
