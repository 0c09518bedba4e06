//! Chooses a version of each collection and of all that they depend on, and only then installs them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::text;
use quorate_inventory::{Vault, yaml};
use semver::Version;
use sha2::{Digest, Sha256};

use crate::requirements::{Collection, Requirements, Source, check_collection_name, field};
use crate::server::Release;
use crate::tree::{Staging, check_links};
use crate::versions::{Range, loose};
use crate::{Event, Installer, Replace, Server, fetch};

/// How many versions may be tried in all, in search of a set that agrees.
const MOST_TRIES: usize = 500;

/// A version of a collection that could be installed, or is.
#[derive(Clone)]
struct Candidate {
    version: Version,
    /// By name, with a range of versions.
    dependencies: BTreeMap<String, String>,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Installed,
    /// It has been fetched into this folder, since only its own files tell its name.
    Staged(Rc<Staging>, PathBuf),
    Galaxy(Rc<Server>, Rc<Release>),
}

#[derive(Clone)]
struct Need {
    name: String,
    range: Range,
    /// The collection that depends on it, or none if the operator named it.
    by: Option<String>,
}

type Chosen = IndexMap<String, Candidate>;

struct Resolver<'a> {
    installer: &'a Installer<'a>,
    /// The `ansible_collections` folder.
    root: PathBuf,
    staged: HashMap<String, Candidate>,
    /// For the collections whose requirement names a server.
    servers: HashMap<String, Server>,
    listings: HashMap<String, Vec<(Version, Rc<Server>)>>,
    named: Vec<String>,
    tries: usize,
    /// Why the first attempt that failed did so.
    conflict: Option<Error>,
}

impl Installer<'_> {
    pub fn install_collections(&self, wanted: &Requirements, destination: &Path) -> Result<()> {
        let has_root = destination.ends_with("ansible_collections");
        let root = if has_root { destination.to_owned() } else { destination.join("ansible_collections") };
        let mut resolver = Resolver {
            installer: self,
            root: root.clone(),
            staged: HashMap::new(),
            servers: HashMap::new(),
            listings: HashMap::new(),
            named: Vec::new(),
            tries: 0,
            conflict: None,
        };
        let needs: VecDeque<_> = wanted.collections.iter().map(|it| resolver.needs(it)).flatten_ok().try_collect()?;
        resolver.named = needs.iter().map(|need| need.name.clone()).collect();
        let Some(chosen) = resolver.resolve(needs, &Chosen::new())? else {
            return Err(resolver
                .conflict
                .unwrap_or_else(|| Error::failed("no set of versions meets every requirement")));
        };
        let fetch = |(name, candidate): (&String, &Candidate)| {
            self.stage(name, candidate, &root).map_err(|error| error.within(name))
        };
        let fetched: Vec<_> = chosen.iter().map(fetch).try_collect()?;
        for ((name, candidate), staged) in chosen.iter().zip(fetched) {
            let (version, folder) = (candidate.version.to_string(), &root.join(name.replace('.', "/")));
            let Some((staging, files)) = staged else {
                (self.report)(Event::Kept { name, version: Some(&version) });
                continue;
            };
            staging.install(&files, folder)?;
            (self.report)(Event::Installed { name, version: Some(&version), folder });
        }
        Ok(())
    }

    fn stage(&self, name: &str, candidate: &Candidate, root: &Path) -> Result<Option<(Rc<Staging>, PathBuf)>> {
        let (staging, files) = match &candidate.origin {
            Origin::Installed => return Ok(None),
            Origin::Staged(staging, files) => (staging.clone(), files.clone()),
            Origin::Galaxy(server, release) => {
                (self.report)(Event::Fetching { name });
                let (staging, url) = (Staging::beside(root)?, &release.download_url);
                staging.download(url, &server.settings_for(url))?;
                let checksum = hex::encode(Sha256::digest(text::read_bytes(&staging.archive())?));
                if !checksum.eq_ignore_ascii_case(&release.artifact.sha256) {
                    return Err(Error::failed(format!(
                        "{} lacks the checksum that the server gave",
                        fetch::public(url)
                    )));
                }
                staging.unpack(&staging.archive())?;
                let files = staging.files();
                (Rc::new(staging), files)
            }
        };
        check_links(&files)?;
        Ok(Some((staging, files)))
    }
}

impl Resolver<'_> {
    /// A repository or folder may hold several collections, each in a folder of its own.
    fn needs(&mut self, wanted: &Collection) -> Result<Vec<Need>> {
        let (shown, inside) = match &wanted.source {
            Source::Galaxy(name) => {
                if let Some(server) = &wanted.server {
                    self.servers.insert(name.clone(), Server::choose(&self.installer.servers, server)?);
                }
                let range = Range::parse(wanted.version.as_deref().unwrap_or("*"))?;
                return Ok(vec![Need { name: name.clone(), range, by: None }]);
            }
            Source::Git(url) => (fetch::public(url), url.split_once('#').map_or("", |(_, it)| it.trim_matches('/'))),
            Source::Url(url) => (fetch::public(url), ""),
            Source::Path(path) => (path.display().to_string(), ""),
        };
        (self.installer.report)(Event::Fetching { name: &shown });
        let staging = Rc::new(Staging::beside(&self.root)?);
        staging.fill(&wanted.source, wanted.version.as_deref(), &Vec::new())?;
        let top = staging.files().join(inside);
        if !top.canonicalize().is_ok_and(|top| staging.files().canonicalize().is_ok_and(|files| top.starts_with(files)))
        {
            return Err(Error::input(format!("{shown} has no folder {inside}")));
        }
        let folders = if describe(&top)?.is_some() { vec![top] } else { text::list(&top)? };
        let mut needs = Vec::new();
        for folder in folders.into_iter().filter(|folder| !folder.is_symlink()) {
            let Some((name, candidate)) = describe(&folder).map_err(|error| error.within(&shown))? else { continue };
            self.staged
                .insert(name.clone(), Candidate { origin: Origin::Staged(staging.clone(), folder), ..candidate });
            needs.push(Need { name, range: Range::parse("*")?, by: None });
        }
        if needs.is_empty() {
            return Err(Error::input(format!(
                "{shown} holds no collection: it has neither galaxy.yml nor MANIFEST.json"
            )));
        }
        Ok(needs)
    }

    /// Takes the best version for the first need, and goes back to a worse one if the rest then cannot be met.
    fn resolve(&mut self, mut needs: VecDeque<Need>, chosen: &Chosen) -> Result<Option<Chosen>> {
        let conflicts = |need: &&Need| chosen.get(&need.name).is_some_and(|it| !need.range.allows(&it.version));
        if let Some(need) = needs.iter().find(conflicts) {
            self.note_conflict(&need.name, &needs, &format!("but others need {}", chosen[&need.name].version));
            return Ok(None);
        }
        needs.retain(|need| !chosen.contains_key(&need.name));
        let Some(name) = needs.front().map(|need| need.name.clone()) else { return Ok(Some(chosen.clone())) };
        let ranges = needs.iter().filter(|need| need.name == name).map(|need| need.range.clone()).collect_vec();
        let is_allowed = |version: &Version| ranges.iter().all(|range| range.allows(version));

        let installed = describe(&self.root.join(name.replace('.', "/"))).ok().flatten().map(|(_, it)| it);
        let installed = installed.filter(|_| !self.installer.replace.is_forced(self.named.contains(&name)));
        let is_staged = self.staged.contains_key(&name);
        let keeps = is_staged || self.installer.replace != Replace::Older;
        let at_hand = self.staged.get(&name).cloned().or(installed.clone().filter(|_| keeps));
        if let Some(candidate) = at_hand.filter(|it| is_allowed(&it.version))
            && let Some(all) = self.attempt(&name, candidate, &needs, chosen)?
        {
            return Ok(Some(all));
        }
        let takes_prerelease = self.installer.allows_prereleases || ranges.iter().any(Range::is_exact);
        let listed = if is_staged { Vec::new() } else { self.listing(&name)? };
        for (version, server) in
            listed.iter().filter(|(it, _)| is_allowed(it) && (it.pre.is_empty() || takes_prerelease))
        {
            let candidate =
                match installed.clone().filter(|it| it.version >= *version && is_allowed(&it.version) && !keeps) {
                    Some(installed) => installed,
                    None => {
                        let release = server.release(&name, version)?;
                        let dependencies = release.metadata.dependencies.clone();
                        Candidate {
                            version: version.clone(),
                            dependencies,
                            origin: Origin::Galaxy(server.clone(), Rc::new(release)),
                        }
                    }
                };
            if let Some(all) = self.attempt(&name, candidate, &needs, chosen)? {
                return Ok(Some(all));
            }
        }
        let reason = match self.staged.get(&name).map(|it| &it.version).or(listed.first().map(|(newest, _)| newest)) {
            Some(newest) => format!("but there is no such version; the newest is {newest}"),
            None => "but no Galaxy server has it".to_owned(),
        };
        self.note_conflict(&name, &needs, &reason);
        Ok(None)
    }

    fn attempt(
        &mut self,
        name: &str,
        candidate: Candidate,
        needs: &VecDeque<Need>,
        chosen: &Chosen,
    ) -> Result<Option<Chosen>> {
        self.tries += 1;
        if self.tries > MOST_TRIES {
            let error = self.conflict.take().unwrap_or_else(|| Error::failed("there are too many dependencies"));
            return Err(error.hint(format!("{MOST_TRIES} versions were tried; name exact ones")));
        }
        let (mut needs, mut chosen) = (needs.clone(), chosen.clone());
        for (dependency, range) in candidate.dependencies.iter().filter(|_| self.installer.with_dependencies) {
            let by = format!("{name} {}", candidate.version);
            let range = check_collection_name(dependency)
                .and_then(|()| Range::parse(range))
                .map_err(|error| error.within(&by))?;
            needs.push_back(Need { name: dependency.clone(), range, by: Some(by) });
        }
        chosen.insert(name.to_owned(), candidate);
        self.resolve(needs, &chosen)
    }

    /// Newest first. Of two servers that have a version, the earlier one gives it.
    fn listing(&mut self, name: &str) -> Result<Vec<(Version, Rc<Server>)>> {
        if !self.listings.contains_key(name) {
            let mut found = Vec::new();
            for server in self.servers.get(name).map_or(&self.installer.servers[..], std::slice::from_ref) {
                let versions = server.collection_versions(name)?;
                let server = Rc::new(server.clone());
                found.extend(versions.into_iter().map(|version| (version, server.clone())));
            }
            found.sort_by(|a, b| b.0.cmp(&a.0));
            found.dedup_by(|a, b| a.0 == b.0);
            self.listings.insert(name.to_owned(), found);
        }
        Ok(self.listings[name].clone())
    }

    fn note_conflict(&mut self, name: &str, needs: &VecDeque<Need>, reason: &str) {
        let wish = |need: &Need| format!("{} for {}", need.range, need.by.as_deref().unwrap_or("the requirements"));
        let wishes = needs.iter().filter(|need| need.name == name).map(wish).join(" and ");
        self.conflict.get_or_insert_with(|| Error::failed(format!("{name} is needed as {wishes}, {reason}")));
    }
}

/// Reads the `MANIFEST.json` of a collection that was built, or the `galaxy.yml` of one that was not.
fn describe(folder: &Path) -> Result<Option<(String, Candidate)>> {
    let Some(path) = ["MANIFEST.json", "galaxy.yml"].iter().map(|name| folder.join(name)).find(|it| it.is_file())
    else {
        return Ok(None);
    };
    let file = yaml::load(&path, &Vault::default())?;
    let info = file.get("collection_info").unwrap_or(&file);
    let name = [field(info, "namespace")?, field(info, "name")?].map(Option::unwrap_or_default).join(".");
    check_collection_name(&name)?;
    // A repository often leaves its version to be filled in at a release.
    let version = field(info, "version")?.and_then(|text| loose(&text)).unwrap_or(Version::new(0, 0, 0));
    let listed = info.get("dependencies").and_then(yaml::Node::as_mapping).unwrap_or_default();
    let text = |node: &yaml::Node| if node.is_null() { "*".to_owned() } else { node.to_value().to_string() };
    let dependencies = listed.iter().map(|(name, range)| (text(name), text(range))).collect();
    Ok(Some((name, Candidate { version, dependencies, origin: Origin::Installed })))
}
