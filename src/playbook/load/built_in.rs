//! The playbooks that come with quorate.

use std::path::Path;
use std::sync::Arc;

use super::{Builder, Loader, fields, normalize, play};
use crate::error::Result;
use crate::inventory::yaml;
use crate::playbook::model::Playbook;

const PLAYBOOKS: [(&str, &str); 3] = [
    ("playbooks/add-workers.yml", include_str!("../../../playbooks/add-workers.yml")),
    ("playbooks/remove-workers.yml", include_str!("../../../playbooks/remove-workers.yml")),
    ("playbooks/set-etcd-option.yml", include_str!("../../../playbooks/set-etcd-option.yml")),
];

impl Loader {
    pub fn built_in(&self, path: &Path) -> Option<Result<Playbook>> {
        let (_, text) = PLAYBOOKS.iter().find(|(name, _)| path == Path::new(name))?;
        Some(self.playbook_of(text, path))
    }

    /// Plays that come from no file, and so work in the current directory.
    pub(super) fn playbook_of(&self, text: &str, path: &Path) -> Result<Playbook> {
        let folder = normalize(Path::new("."));
        self.add_library(&folder);
        let (document, file) = (yaml::parse(text, path, &self.vault)?, Arc::from(path));
        let plays = fields::items(&document, &file, "a playbook")?.iter().map(|node| {
            let fields = fields::Fields::of(node, &file, "a play")?;
            Builder::new(self, &folder).play(fields, &play::Import::default()).map(Arc::new)
        });
        Ok(Playbook { path: path.to_owned(), plays: plays.collect::<Result<_>>()? })
    }
}
