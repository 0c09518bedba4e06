//! A Galaxy server's API: version 1 for roles, and 3 or 2 for collections.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};

use quorate_base::error::{Error, Result};
use quorate_base::text;
use quorate_inventory::Config;
use semver::Version;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::fetch::{self, CurlSettings};
use crate::versions::loose;

const PUBLIC: &str = "https://galaxy.ansible.com";
const MOST_PAGES: usize = 1000;

#[derive(Clone)]
pub struct Server {
    /// As in `server_list`.
    name: String,
    url: Url,
    checks_certificate: bool,
    login: CurlSettings,
    /// The root of each version of the API, once the server has been asked.
    roots: OnceCell<BTreeMap<String, Url>>,
}

/// One version of a collection.
#[derive(Clone, Deserialize)]
pub struct Release {
    pub download_url: String,
    pub artifact: Artifact,
    pub metadata: Metadata,
}

#[derive(Clone, Deserialize)]
pub struct Artifact {
    pub sha256: String,
}

#[derive(Clone, Deserialize)]
pub struct Metadata {
    #[serde(default)]
    pub dependencies: BTreeMap<String, String>,
}

impl Server {
    /// The servers of `ansible.cfg`, or only the one that `chosen` gives by name or URL.
    pub fn configured(config: &Config, chosen: Option<&str>, ignores_certificates: bool) -> Result<Vec<Self>> {
        let checks =
            !ignores_certificates && config.flag("galaxy", "ignore_certs", &["ANSIBLE_GALAXY_IGNORE"])? != Some(true);
        let names = config.list("galaxy", "server_list", &["ANSIBLE_GALAXY_SERVER_LIST"]).unwrap_or_default();
        let names = names.iter().filter(|name| !name.is_empty());
        let listed = names.map(|name| Self::from_section(config, name, checks)).collect::<Result<Vec<_>>>()?;
        let usual = config.get("galaxy", "server", &["ANSIBLE_GALAXY_SERVER"]).unwrap_or_else(|| PUBLIC.to_owned());
        let servers = if listed.is_empty() { vec![Self::new("", &usual, checks)?] } else { listed };
        chosen.map_or(Ok(servers.clone()), |chosen| Ok(vec![Self::choose(&servers, chosen)?]))
    }

    pub(crate) fn choose(servers: &[Self], chosen: &str) -> Result<Self> {
        let is_it = |server: &&Self| {
            server.name == chosen || server.url.as_str().trim_end_matches('/') == chosen.trim_end_matches('/')
        };
        let checks = servers.iter().any(|server| server.checks_certificate);
        servers.iter().find(is_it).cloned().map_or_else(|| Self::new("", chosen, checks), Ok)
    }

    fn new(name: &str, url: &str, checks_certificate: bool) -> Result<Self> {
        let url = Url::parse(&format!("{}/", url.trim_end_matches('/')))
            .map_err(|_| Error::input(format!("`{url}` is neither a URL nor a name in server_list")))?;
        Ok(Self { name: name.to_owned(), url, checks_certificate, login: Vec::new(), roots: OnceCell::new() })
    }

    fn from_section(config: &Config, name: &str, checks: bool) -> Result<Self> {
        let section = format!("galaxy_server.{name}");
        let variable = |key: &str| format!("ANSIBLE_GALAXY_SERVER_{name}_{key}").to_uppercase();
        let get = |key| config.get(&section, key, &[&variable(key)]);
        if get("auth_url").is_some() {
            return Err(Error::input(format!("[{section}]: quorate cannot log in through auth_url")));
        }
        let url = get("url").ok_or_else(|| Error::input(format!("[{section}] needs a url")))?;
        let checks = checks && config.flag(&section, "validate_certs", &[&variable("validate_certs")])? != Some(false);
        let password = get("username").map(|user| ("user", format!("{user}:{}", get("password").unwrap_or_default())));
        let token = get("token").map(|token| ("header", format!("Authorization: Token {token}")));
        Ok(Self { login: Vec::from_iter(password.or(token)), ..Self::new(name, &url, checks)? })
    }

    /// The login goes only to the server itself, wherever its answers point.
    pub(crate) fn settings_for(&self, url: &str) -> CurlSettings {
        let is_own = Url::parse(url).is_ok_and(|url| url.origin() == self.url.origin());
        let login = self.login.iter().filter(|_| is_own).cloned();
        login.chain((!self.checks_certificate).then(|| ("insecure", String::new()))).collect()
    }

    fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<Option<T>> {
        let file = tempfile::NamedTempFile::new().map_err(Error::failed)?;
        if !fetch::download(url.as_str(), &self.settings_for(url.as_str()), file.path())? {
            return Ok(None);
        }
        let wrong =
            |cause| Error::failed(format!("{} did not answer as Galaxy does: {cause}", fetch::public(url.as_str())));
        serde_json::from_slice(&text::read_bytes(file.path())?).map_err(wrong)
    }

    /// A URL in the first of these versions of the API that the server has.
    fn api(&self, versions: &[&str], path: &str) -> Result<Option<Url>> {
        if self.roots.get().is_none() {
            let roots = self.discover()?;
            self.roots.get_or_init(|| roots);
        }
        versions.iter().find_map(|version| self.roots.get()?.get(*version)).map(|root| join(root, path)).transpose()
    }

    /// The configured URL is that of the API, or of the site that has it under `api/`.
    fn discover(&self) -> Result<BTreeMap<String, Url>> {
        #[derive(Deserialize)]
        struct Root {
            available_versions: BTreeMap<String, String>,
        }
        let (base, root) = match self.get::<Root>(&self.url) {
            Ok(Some(root)) => (self.url.clone(), Some(root)),
            Err(error) if self.url.path().contains("/api/") => return Err(error),
            _ => (join(&self.url, "api/")?, self.get(&join(&self.url, "api/")?)?),
        };
        let root =
            root.ok_or_else(|| Error::failed(format!("{} has no Galaxy API", fetch::public(self.url.as_str()))))?;
        let with_url =
            |(name, path): (String, String)| Ok((name, join(&base, &format!("{}/", path.trim_end_matches('/')))?));
        root.available_versions.into_iter().map(with_url).collect()
    }

    fn pages(&self, first: Option<Url>) -> Result<Vec<Value>> {
        let (mut items, mut next, mut seen) = (Vec::new(), first, HashSet::new());
        while let Some(url) = next.take() {
            if !seen.insert(url.clone()) || seen.len() > MOST_PAGES {
                return Err(Error::failed(format!("the list at {} does not end", fetch::public(url.as_str()))));
            }
            let Some(page) = self.get::<Value>(&url)? else { break };
            items.extend(["data", "results"].iter().filter_map(|key| page[key].as_array()).flatten().cloned());
            let link = [&page["links"]["next"], &page["next_link"], &page["next"]].into_iter().find_map(Value::as_str);
            next = link.map(|link| join(&url, link)).transpose()?;
        }
        Ok(items)
    }

    pub(crate) fn collection_versions(&self, name: &str) -> Result<Vec<Version>> {
        let url = self.api(&["v3", "v2"], &format!("collections/{}/versions/?limit=100", name.replace('.', "/")))?;
        Ok(self.pages(url)?.iter().filter_map(|item| item["version"].as_str()?.parse().ok()).collect())
    }

    pub(crate) fn release(&self, name: &str, version: &Version) -> Result<Release> {
        let url = self.api(&["v3", "v2"], &format!("collections/{}/versions/{version}/", name.replace('.', "/")))?;
        let release: Option<Release> = url.map(|url| self.get(&url)).transpose()?.flatten();
        let release =
            release.ok_or_else(|| Error::failed(format!("the server lists {name} {version}, but lacks it")))?;
        Ok(Release { download_url: join(&self.url, &release.download_url)?.into(), ..release })
    }

    /// The version and archive of a role, which without a wanted version are the newest.
    pub(crate) fn role(&self, name: &str, wanted: Option<&str>) -> Result<Option<(String, String)>> {
        let (Some((owner, short)), Some(mut url)) = (name.rsplit_once('.'), self.api(&["v1"], "roles/")?) else {
            return Ok(None);
        };
        url.query_pairs_mut().append_pair("owner__username", owner).append_pair("name", short);
        let Some(role) = self.pages(Some(url))?.into_iter().next() else { return Ok(None) };
        let versions = self.pages(self.api(&["v1"], &format!("roles/{}/versions/?page_size=50", role["id"]))?)?;
        let versions = versions.iter().filter_map(|item| Some((item["name"].as_str()?, item["download_url"].as_str())));
        let branch = role["github_branch"].as_str().filter(|branch| !branch.is_empty()).unwrap_or("master");
        let (version, url) = match wanted {
            Some(wanted) => versions.clone().find(|(version, _)| *version == wanted).unwrap_or((wanted, None)),
            None => versions.max_by_key(|(version, _)| loose(version)).unwrap_or((branch, None)),
        };
        let on_github = || {
            let (user, repository) = (role["github_user"].as_str()?, role["github_repo"].as_str()?);
            Some(format!("https://github.com/{user}/{repository}/archive/{version}.tar.gz"))
        };
        let url = url.map(str::to_owned).or_else(on_github);
        let url = url.ok_or_else(|| Error::failed(format!("the server has no version {version} of it")))?;
        Ok(Some((version.to_owned(), join(&self.url, &url)?.into())))
    }
}

fn join(base: &Url, link: &str) -> Result<Url> {
    base.join(link).map_err(|cause| Error::failed(format!("the server gave the link {link:?}: {cause}")))
}
