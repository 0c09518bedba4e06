//! Many files at once, at the price of a few programs for all of them.

use std::collections::{HashMap, HashSet};

use quorate_base::error::Result;
use quorate_remote::{Output, quote};

use super::{Attributes, FileKind, STATUS_FUNCTIONS, Status};
use crate::call::lossy;
use crate::{ModuleContext, ModuleResult};

pub struct Entry {
    /// As it is on disk, which need not be UTF-8.
    pub path: Vec<u8>,
    pub status: Status,
}

impl Entry {
    pub fn name(&self) -> String {
        lossy(&self.path)
    }
}

pub struct Listing {
    pub entries: Vec<Entry>,
    pub umask: u32,
}

/// Those for which coreutils has a program.
pub const ALGORITHMS: &[&str] = &["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];

const DESCRIBE: &str = r#"--printf "$status_format\\0%n\\0" --"#;

impl Listing {
    fn parse(output: &Output) -> Self {
        let mut parts = output.stdout.split(|&byte| byte == 0);
        let umask = parts.next().and_then(|umask| u32::from_str_radix(lossy(umask).trim(), 8).ok()).unwrap_or(0o022);
        let pairs = itertools::Itertools::tuples(parts);
        let entries = pairs
            .filter_map(|(status, path)| Some(Entry { status: Status::parse(&lossy(status))?, path: path.into() }));
        Self { entries: entries.collect(), umask }
    }
}

/// Keeps `find` from taking a path for an option or an operator.
pub fn starting_point(path: &str) -> String {
    if path.starts_with(['-', '!', '(', ')', ',']) { format!("./{path}") } else { path.to_owned() }
}

/// A directory and all that is under it, parents first.
pub async fn list(call: &ModuleContext, root: &str, follow: bool) -> Result<Listing> {
    // With -L, only a link that dangles is still of type l.
    let walk = match follow {
        true => format!("find -L \"$1\" ! -type l -exec stat -L {DESCRIBE} {{}} + -o -exec stat {DESCRIBE} {{}} +"),
        false => format!("find -H \"$1\" -exec stat {DESCRIBE} {{}} +"),
    };
    let script = format!("{STATUS_FUNCTIONS}umask; printf '\\0'; {walk}");
    let mut output = call.script(&script, &[&starting_point(root)]).await?;
    // stat fails on a file with no SELinux label, and still describes it.
    if lossy(&output.stderr).lines().any(|line| !line.contains("security context")) {
        output = output.checked()?;
    }
    let mut listing = Listing::parse(&output);
    listing.entries.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(listing)
}

/// Those of the paths that exist.
pub async fn statuses(call: &ModuleContext, paths: &[String]) -> Result<Listing> {
    let script = format!("{STATUS_FUNCTIONS}umask; printf '\\0'; xargs -0 -r stat {DESCRIBE}");
    Ok(Listing::parse(&call.run_with(&script, &terminated(paths)).await?))
}

/// The checksum of each file that can be read. `algorithm` is a name such as `sha1`.
pub async fn checksums(call: &ModuleContext, algorithm: &str, paths: &[String]) -> Result<Vec<Option<String>>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let output = call.run_with(&format!("xargs -0 {algorithm}sum --"), &terminated(paths)).await?;
    let printed = lossy(&output.stdout);
    let by_name: HashMap<String, &str> = printed.split('\n').filter_map(checksum_line).collect();
    Ok(paths.iter().map(|path| by_name.get(path).map(|&checksum| checksum.to_owned())).collect())
}

/// A line that starts with a backslash has escapes in its name.
fn checksum_line(line: &str) -> Option<(String, &str)> {
    let (checksum, name) = line.split_once("  ")?;
    let Some(checksum) = checksum.strip_prefix('\\') else { return Some((name.to_owned(), checksum)) };
    let parts = name.split(r"\\").map(|part| part.replace(r"\n", "\n").replace(r"\r", "\r"));
    Some((parts.collect::<Vec<_>>().join("\\"), checksum))
}

pub fn terminated(paths: &[impl AsRef<[u8]>]) -> Vec<u8> {
    paths.iter().flat_map(|path| path.as_ref().iter().copied().chain([0])).collect()
}

/// Gives every entry the attributes.
pub async fn adjust(call: &ModuleContext, listing: &Listing, attributes: &Attributes) -> Result<ModuleResult> {
    let attributes = attributes.with_numeric_ids(call).await?;
    let mut outcome = ModuleResult::new(false);
    let mut batches = indexmap::IndexMap::<String, Vec<&[u8]>>::new();
    for entry in &listing.entries {
        let changes = attributes.compare(call, &entry.name(), &entry.status, listing.umask).await?;
        if !changes.is_empty() {
            batches.entry(changes.commands("\"$@\"")).or_default().push(&entry.path);
            outcome = ModuleResult { warnings: changes.warnings, ..ModuleResult::new(true) };
        }
    }
    for (commands, paths) in batches.iter().filter(|_| !call.check) {
        call.run_with(&format!("xargs -0 sh -c {} adjust", quote(commands)), &terminated(paths)).await?.checked()?;
    }
    Ok(outcome)
}

/// Gives the attributes to all that is under a directory and, with `follow`, to whatever its links lead to.
pub async fn adjust_below(
    call: &ModuleContext,
    root: &str,
    attributes: &Attributes,
    follow: bool,
) -> Result<ModuleResult> {
    let mut total = ModuleResult::new(false);
    let mut seen = HashSet::new();
    let mut roots = vec![root.to_owned()];
    while let Some(root) = roots.pop() {
        let mut listing = list(call, &root, false).await?;
        listing.entries.retain(|entry| seen.insert((entry.status.device, entry.status.inode)));
        total.absorb(adjust(call, &listing, attributes).await?);
        let links = listing.entries.iter().filter(|entry| follow && entry.status.kind == FileKind::Link);
        let links: Vec<_> = links.map(|entry| &entry.path).collect();
        if !links.is_empty() {
            // readlink fails on a link that dangles, which is no concern here.
            let targets = call.run_with("xargs -0 readlink -ez --", &terminated(&links)).await?;
            roots.extend(lossy(&targets.stdout).split_terminator('\0').map(str::to_owned));
        }
    }
    Ok(total)
}
