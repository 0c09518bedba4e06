//! `find`.

use fancy_regex::Regex;
use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::lossless::decode;
use quorate_inventory::Value;
use quorate_template::regex;

use super::details::{Details, FORMAT};
use crate::call::lossy;
use crate::host::tree::ALGORITHMS;
use crate::host::{FileKind, Mode, path, tree};
use crate::text::{glob_regex, is_match};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

const PARAMETERS: &[Parameter] = &[
    Parameter::list("paths").required().aliases(&["name", "path"]),
    Parameter::list("patterns").aliases(&["pattern"]),
    Parameter::list("excludes").aliases(&["exclude"]),
    Parameter::flag("use_regex"),
    Parameter::text("contains"),
    Parameter::flag("read_whole_file"),
    Parameter::text("file_type").choices(&["any", "directory", "file", "link"]).default("file"),
    Parameter::text("age"),
    Parameter::text("age_stamp").choices(&["atime", "ctime", "mtime"]).default("mtime"),
    Parameter::text("size"),
    Parameter::flag("recurse"),
    Parameter::integer("depth"),
    Parameter::flag("hidden"),
    Parameter::flag("follow"),
    Parameter::flag("get_checksum"),
    Parameter::text("checksum_algorithm").aliases(&["checksum", "checksum_algo"]).choices(ALGORITHMS).default("sha1"),
    Parameter::mode("mode"),
    Parameter::flag("exact_mode").default("yes"),
    Parameter::integer("limit"),
];

pub static FIND: Module = Module::new("find", PARAMETERS, |call| Box::pin(run(call)));

const SECONDS: [(char, i64); 5] = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];
const BYTES: [(char, i64); 5] = [('b', 1), ('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30), ('t', 1 << 40)];

struct Filter<'a> {
    call: &'a ModuleContext,
    patterns: Vec<Regex>,
    excludes: Vec<Regex>,
    contains: Option<Regex>,
    age: Option<i64>,
    size: Option<i64>,
    mode: Option<u32>,
}

impl<'a> Filter<'a> {
    fn new(call: &'a ModuleContext) -> Result<Self> {
        let parameters = &call.parameters;
        let compile = |pattern: &String| match parameters.flag("use_regex") {
            true => regex(pattern),
            false => glob_regex(pattern),
        };
        let quantity = |name, units| parameters.text(name).map(|text| quantity(name, text, units)).transpose();
        let mode = parameters.value("mode").map(Mode::parse).transpose()?;
        Ok(Self {
            call,
            patterns: parameters.texts("patterns").iter().map(compile).try_collect()?,
            excludes: parameters.texts("excludes").iter().map(compile).try_collect()?,
            contains: parameters.text("contains").map(regex).transpose()?,
            age: quantity("age", &SECONDS)?,
            size: quantity("size", &BYTES)?,
            mode: mode.map(|mode| mode.applied_to(0, false, 0)),
        })
    }

    fn admits(&self, name: &str, details: &Details, now: f64) -> bool {
        let (parameters, status) = (&self.call.parameters, &details.status);
        let any = |patterns: &[Regex]| patterns.iter().any(|pattern| starts_with(pattern, name));
        let kind = match parameters.text("file_type") {
            Some("directory") => FileKind::Directory,
            Some("link") => FileKind::Link,
            Some("file") => FileKind::Regular,
            _ => status.kind,
        };
        let stamp = match parameters.text("age_stamp") {
            Some("atime") => details.accessed,
            Some("ctime") => details.changed,
            _ => details.modified,
        };
        let has_mode = |mode| if parameters.flag("exact_mode") { status.mode == mode } else { status.mode & mode != 0 };
        status.kind == kind
            && (parameters.flag("hidden") || !name.starts_with('.'))
            && (self.patterns.is_empty() || any(&self.patterns))
            && !any(&self.excludes)
            && within(self.age, now - stamp)
            && (kind != FileKind::Regular || within(self.size, status.size as f64))
            && self.mode.is_none_or(has_mode)
    }

    async fn admits_content(&self, path: &str) -> Result<bool> {
        let is_files_only = self.call.parameters.text("file_type") == Some("file");
        let Some(pattern) = self.contains.as_ref().filter(|_| is_files_only) else { return Ok(true) };
        let content = decode(&self.call.script("exec cat <\"$1\"", &[path]).await?.stdout);
        match self.call.parameters.flag("read_whole_file") {
            true => is_match(pattern, &content),
            false => Ok(content.split_inclusive('\n').any(|line| starts_with(pattern, line))),
        }
    }
}

/// As Python's `re.match`.
fn starts_with(pattern: &Regex, text: &str) -> bool {
    matches!(pattern.find(text), Ok(Some(found)) if found.start() == 0)
}

/// A bound is a least value, or if it is negative a greatest one.
fn within(bound: Option<i64>, value: f64) -> bool {
    bound.is_none_or(|bound| if bound < 0 { value <= -bound as f64 } else { value >= bound as f64 })
}

fn quantity(name: &str, text: &str, units: &[(char, i64)]) -> Result<i64> {
    let lower = text.to_ascii_lowercase();
    let with_unit = units.iter().find_map(|&(unit, factor)| Some((lower.strip_suffix(unit)?, factor)));
    let (number, factor) = with_unit.unwrap_or((&lower, 1));
    let value = number.parse::<i64>().ok().and_then(|number| number.checked_mul(factor)).filter(|&it| it != i64::MIN);
    value.ok_or_else(|| Error::input(format!("failed to process {name}: {text}")))
}

#[derive(Default)]
struct Search {
    found: Vec<(String, Details)>,
    examined: usize,
    skipped: Vec<(String, String)>,
}

impl Search {
    async fn look_in(&mut self, filter: &Filter<'_>, root: &str, limit: usize) -> Result<()> {
        let call = filter.call;
        let depth = match call.parameters.flag("recurse") {
            true => call.parameters.integer("depth").filter(|&depth| depth > 0).unwrap_or(i32::MAX.into()),
            false => 1,
        };
        let follow = if call.parameters.flag("follow") { "-L" } else { "-H" };
        let arguments = [&tree::starting_point(root), FORMAT, &depth.to_string(), follow];
        let output = call.script(include_str!("find.sh"), &arguments).await?;
        let mut parts = output.stdout.split(|&byte| byte == 0).map(lossy);
        let Some(now) = parts.next().and_then(|now| now.trim().parse().ok()) else {
            self.skipped.push((root.to_owned(), format!("'{root}' is not a directory")));
            return Ok(());
        };
        for line in lossy(&output.stderr).lines() {
            let place = line.split_once('\'').and_then(|(_, rest)| rest.rsplit_once('\''));
            self.skipped.push((place.map_or(root, |(place, _)| place).to_owned(), line.to_owned()));
        }
        // Ansible lists a directory's files before its subdirectories, and those before what they hold.
        let entries = parts.tuples().filter_map(|(details, path)| Some((path, Details::parse(&details)?)));
        let order =
            |(path, details): &(String, Details)| (path::parent(path).to_owned(), details.status.is_directory());
        for (path, details) in entries.sorted_by_cached_key(order) {
            self.examined += 1;
            let wanted = self.found.len() < limit && filter.admits(path::file_name(&path), &details, now);
            if wanted && filter.admits_content(&path).await? {
                self.found.push((path, details));
            }
        }
        Ok(())
    }
}

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let filter = Filter::new(call)?;
    let limit = match call.parameters.integer("limit") {
        Some(limit @ ..=0) => return Err(Error::input(format!("limit cannot be {limit} (use None for unlimited)"))),
        limit => limit.map_or(usize::MAX, |limit| limit as usize),
    };
    let mut search = Search::default();
    for root in call.parameters.texts("paths") {
        search.look_in(&filter, &call.expand_path(&root).await?, limit).await?;
    }

    let is_summed =
        |details: &Details| call.parameters.flag("get_checksum") && details.status.kind == FileKind::Regular;
    let summed = search.found.iter().filter(|(_, details)| is_summed(details)).map(|(path, _)| path.clone());
    let algorithm = call.parameters.required("checksum_algorithm")?;
    let mut checksums = tree::checksums(call, algorithm, &summed.collect_vec()).await?.into_iter();
    let files = search.found.iter().map(|(path, details)| {
        let mut values = details.values(path);
        values.insert("pw_name".into(), details.status.owner.as_deref().unwrap_or_default().into());
        values.insert("gr_name".into(), details.status.group.as_deref().unwrap_or_default().into());
        if is_summed(details) {
            values.insert("checksum".into(), checksums.next().flatten().into());
        }
        Value::from_pairs(values)
    });
    let message = match search.skipped.is_empty() {
        _ if search.found.len() == limit => "Limit of matches reached",
        true => "All paths examined",
        false => "Not all paths examined, check warnings for details",
    };
    let warning = |(path, cause): &(String, String)| format!("Skipped '{path}' path due to this access issue: {cause}");
    Ok(ModuleResult { warnings: search.skipped.iter().map(warning).collect(), ..ModuleResult::default() }
        .with("files", files.collect::<Value>())
        .with("matched", search.found.len())
        .with("examined", search.examined)
        .with("skipped_paths", Value::from_pairs(search.skipped))
        .with("msg", message))
}
