//! A Python module together with the helpers that it imports, which are read from the operator's machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use flate2::Compression;
use flate2::write::GzEncoder;
use quorate_base::error::{Error, Result};
use regex::Regex;
use walkdir::WalkDir;

use super::installation::Installation;
use crate::call::{lossy, unreadable};

pub struct Helpers {
    pub installation: Arc<Installation>,
    /// The project's own `module_utils/` folders.
    pub directories: Vec<PathBuf>,
    pub collection_roots: Vec<PathBuf>,
}

/// By their paths in the archive.
type Files = BTreeMap<PathBuf, Vec<u8>>;

impl Helpers {
    /// A compressed tar archive in which Python can import the module under its full name.
    pub fn archive(&self, full_name: &str, source: &[u8]) -> Result<Vec<u8>> {
        let package = &self.installation.package;
        // All of Ansible's own helpers go, since some are imported by names that are made at run time.
        let mut files = python_files(&package.join("module_utils"), Path::new("ansible/module_utils"))?;
        for directory in &self.directories {
            files.extend(python_files(directory, Path::new("ansible/module_utils"))?);
        }
        files.extend(self.collection_helpers(full_name, source)?);
        files.insert(format!("{}.py", full_name.replace('.', "/")).into(), source.to_vec());
        let release = package.join("release.py");
        let release = std::fs::read(&release).map_err(unreadable(&release))?;
        files.extend(["ansible/__init__.py", "ansible/release.py"].map(|name| (name.into(), release.clone())));
        let packages: BTreeSet<PathBuf> =
            files.keys().flat_map(|file| file.ancestors().skip(1)).map(Path::to_owned).collect();
        for package in packages.iter().filter(|package| !package.as_os_str().is_empty()) {
            files.entry(package.join("__init__.py")).or_default();
        }
        pack(&files).map_err(Error::failed)
    }

    /// The helpers in collections whose names occur in the module's imports, or in theirs.
    fn collection_helpers(&self, full_name: &str, source: &[u8]) -> Result<Files> {
        static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^[ \t]*(?:from|import) (?:[^(\n\\]|\\\n)*(?:\([^)]*)?").expect("the pattern is valid")
        });
        let (mut offered, mut chosen) = (Files::new(), Files::new());
        let (mut collections, mut names) = (BTreeSet::new(), BTreeSet::new());
        let mut unread = vec![format!("import {full_name}\n{}", lossy(source))];
        while let Some(text) = unread.pop() {
            for import in IMPORT.find_iter(&text) {
                let words: Vec<&str> = import.as_str().split(|it: char| !it.is_alphanumeric() && it != '_').collect();
                for name in words.windows(3).filter(|name| name[0] == "ansible_collections") {
                    let relative = format!("{}/{}/plugins/module_utils", name[1], name[2]);
                    let directory =
                        self.collection_roots.iter().map(|root| root.join(&relative)).find(|it| it.is_dir());
                    if let Some(directory) = directory.filter(|_| collections.insert(relative.clone())) {
                        offered.extend(python_files(&directory, &Path::new("ansible_collections").join(&relative))?);
                    }
                }
                names.extend(words.into_iter().map(str::to_owned));
            }
            let is_named = |path: &PathBuf| {
                let module = if path.ends_with("__init__.py") {
                    path.parent().and_then(Path::file_name)
                } else {
                    path.file_stem()
                };
                module.and_then(|name| name.to_str()).is_some_and(|name| names.contains(name))
            };
            for (path, content) in offered.extract_if(.., |path, _| is_named(path)) {
                unread.push(lossy(&content));
                chosen.insert(path, content);
            }
        }
        Ok(chosen)
    }

    /// The module's text with Ansible 1's helpers in the place of their imports.
    pub fn pasted(&self, source: &[u8]) -> Result<String> {
        let mut text = String::new();
        for line in lossy(source).split_inclusive('\n') {
            let imported = line.strip_prefix("from ansible.module_utils.").and_then(|rest| rest.split(' ').next());
            match imported.or(line.contains("#<<INCLUDE_ANSIBLE_MODULE_COMMON>>").then_some("basic")) {
                Some(helper) => {
                    let path = self.installation.package.join(format!("module_utils/{helper}.py"));
                    text += &std::fs::read_to_string(&path).map_err(unreadable(&path))?;
                    text.push('\n');
                }
                None => text += line,
            }
        }
        Ok(text)
    }
}

fn python_files(directory: &Path, destination: &Path) -> Result<Files> {
    let entries = WalkDir::new(directory).follow_links(true).into_iter().flatten();
    let sources = entries.filter(|entry| entry.path().extension().is_some_and(|extension| extension == "py"));
    let read = |path: &Path| {
        let content = std::fs::read(path).map_err(unreadable(path))?;
        Ok((destination.join(path.strip_prefix(directory).unwrap_or(path)), content))
    };
    sources.map(|entry| read(entry.path())).collect()
}

fn pack(files: &Files) -> std::io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        archive.append_data(&mut header, path, content.as_slice())?;
    }
    archive.into_inner()?.finish()
}
