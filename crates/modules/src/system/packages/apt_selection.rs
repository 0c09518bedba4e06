//! Which of the packages that a task names apt-get has to act on.

use itertools::Itertools;
use quorate_base::error::{Error, Result};
use wildmatch::WildMatch;

use crate::ModuleContext;
use crate::call::lossy;
use crate::host::Fields;
use crate::system::program::{Program, ask};

/// Prints the field `packages`: what dpkg knows of the arguments.
pub const INSTALLED: &str = r#"
printf '\0packages\0'
[ $# = 0 ] || dpkg-query -W -f '${Package} ${Architecture} ${Version} ${Status}\n' -- "$@" 2>/dev/null || [ $? = 1 ]
"#;

/// Prints the field `automatic`: the packages that were installed only because others need them.
pub const AUTOMATIC: &str = r#"
printf '\0automatic\0'
[ $# = 0 ] || grep -s -B2 '^Auto-Installed: 1' /var/lib/apt/extended_states || :
"#;

/// `name`, `name=1.2*` or `name>=1.2`. The name can be a pattern, and can end in `:architecture`.
#[derive(Clone)]
pub struct Wanted {
    pub name: String,
    version: Option<String>,
    is_minimum: bool,
}

pub struct Known {
    name: String,
    architecture: String,
    pub version: String,
    pub is_installed: bool,
}

impl Known {
    /// Those that are installed, wholly or in part, or that have left their configuration.
    pub fn list(fields: &Fields<'_>) -> Vec<Self> {
        let parse = |line: &str| {
            let (name, architecture, version, _, _, status) = line.split(' ').map(str::to_owned).collect_tuple()?;
            (status != "not-installed").then(|| Self {
                name,
                architecture,
                version,
                is_installed: status != "config-files",
            })
        };
        fields.line("packages").unwrap_or_default().lines().filter_map(parse).collect()
    }

    pub async fn ask(call: &ModuleContext, names: &[&str]) -> Result<Vec<Self>> {
        Ok(Self::list(&Fields::parse(&ask(call, INSTALLED, names).await?)))
    }

    fn qualified_name(&self) -> String {
        if self.architecture == "all" { self.name.clone() } else { format!("{}:{}", self.name, self.architecture) }
    }
}

impl Wanted {
    pub fn parse(text: &str) -> Self {
        let (name, version) =
            text.split_once('=').map_or((text, None), |(name, version)| (name, Some(version.to_owned())));
        Self { name: name.trim_end_matches('>').to_owned(), version, is_minimum: name.ends_with('>') }
    }

    pub fn has_version(&self) -> bool {
        self.version.is_some()
    }

    fn is_pattern(&self) -> bool {
        self.name.contains(['*', '?'])
    }

    fn names(&self, known: &Known) -> bool {
        let pattern = WildMatch::new(&self.name);
        pattern.matches(&known.name)
            || (self.name.contains(':') && pattern.matches(&format!("{}:{}", known.name, known.architecture)))
    }

    async fn accepts(&self, call: &ModuleContext, version: &str) -> Result<bool> {
        match &self.version {
            Some(least) if self.is_minimum => is_at_least(call, version, least).await,
            Some(pattern) => Ok(WildMatch::new(pattern).matches(version)),
            None => Ok(true),
        }
    }
}

pub async fn is_at_least(call: &ModuleContext, version: &str, least: &str) -> Result<bool> {
    Ok(Program::new("dpkg").words(["--compare-versions", "--", version, "ge", least]).output(call).await?.success())
}

/// A package that a task asks for is wanted for its own sake, and must not go with a later `autoremove`.
pub async fn mark_as_wanted(call: &ModuleContext, wanted: &[Wanted], fields: &Fields<'_>) -> Result<()> {
    let listing = fields.line("automatic").unwrap_or_default();
    let automatic = listing.lines().filter_map(|line| line.strip_prefix("Package: ")).collect_vec();
    let is_named = |known: &Known| known.is_installed && wanted.iter().any(|wanted| wanted.names(known));
    let named =
        Known::list(fields).into_iter().filter(|known| is_named(known) && automatic.contains(&known.name.as_str()));
    let names = named.map(|known| known.qualified_name()).collect_vec();
    if names.is_empty() {
        Ok(())
    } else {
        Program::new("apt-mark").words(["manual", "--"]).words(names).change(call).await
    }
}

pub async fn to_remove(call: &ModuleContext, wanted: &[Wanted], known: &[Known]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (wanted, known) in wanted.iter().cartesian_product(known).collect_vec() {
        if wanted.names(known)
            && (known.is_installed || call.parameters.flag("purge"))
            && wanted.accepts(call, &known.version).await?
        {
            names.push(known.qualified_name());
        }
    }
    Ok(names)
}

/// Arguments for `apt-get install`. apt's cache, which is slow to open, is left alone if dpkg's answer is enough.
pub async fn to_install(call: &ModuleContext, wanted: &[Wanted], known: &[Known], latest: bool) -> Result<Vec<String>> {
    let mut doubtful = Vec::new();
    for wanted in expand(call, wanted).await? {
        let installed =
            known.iter().find(|known| known.is_installed && wanted.names(known)).map(|known| known.version.as_str());
        let is_settled = match installed {
            Some(version) => !latest && wanted.accepts(call, version).await?,
            None => call.parameters.flag("only_upgrade"),
        };
        doubtful.extend((!is_settled).then_some((wanted, installed)));
    }
    if doubtful.is_empty() {
        return Ok(Vec::new());
    }
    let policy = Program::new("apt-cache")
        .option("-t", call.parameters.text("default_release").filter(|release| !release.is_empty()));
    let policy = lossy(
        &policy.words(["policy", "--"]).words(doubtful.iter().map(|(wanted, _)| &wanted.name)).run(call).await?.stdout,
    );
    let mut arguments = Vec::new();
    for (wanted, installed) in doubtful {
        // apt-get would take a name that it does not know for a regular expression.
        let candidate = candidate(&policy, &wanted.name)
            .ok_or_else(|| Error::failed(format!("No package matching '{}' is available", wanted.name)))?;
        match &wanted.version {
            Some(version) if !wanted.is_minimum => arguments.push(format!("{}={version}", wanted.name)),
            Some(least) if !wanted.accepts(call, candidate).await? => {
                return Err(Error::failed(format!("no available installation candidate for {}>={least}", wanted.name)));
            }
            _ if installed == Some(candidate) => {}
            _ => arguments.push(wanted.name),
        }
    }
    Ok(arguments)
}

async fn expand(call: &ModuleContext, wanted: &[Wanted]) -> Result<Vec<Wanted>> {
    let (patterns, mut expanded): (Vec<_>, Vec<_>) = wanted.iter().cloned().partition(Wanted::is_pattern);
    for pattern in patterns {
        let prefix = pattern.name.split(['*', '?']).next().unwrap_or_default();
        let names = lossy(&Program::new("apt-cache").words(["pkgnames", "--", prefix]).run(call).await?.stdout);
        let names = names.lines().filter(|name| WildMatch::new(&pattern.name).matches(name)).sorted().collect_vec();
        if names.is_empty() {
            return Err(Error::failed(format!("No package(s) matching '{}' available", pattern.name)));
        }
        expanded.extend(names.into_iter().map(|name| Wanted { name: name.to_owned(), ..pattern.clone() }));
    }
    Ok(expanded)
}

/// `(none)` for a virtual package. The native architecture is not spelled in the heading.
fn candidate<'a>(policy: &'a str, name: &str) -> Option<&'a str> {
    let under = |name: &str| {
        let mut section = policy.lines().skip_while(|line| line.strip_suffix(':') != Some(name));
        section.find_map(|line| line.trim().strip_prefix("Candidate: "))
    };
    under(name).or_else(|| under(name.split_once(':')?.0))
}
