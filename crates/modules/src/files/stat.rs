//! `stat`.

use minijinja::context;
use quorate_base::error::Result;
use quorate_inventory::Value;

use super::details::{Details, FORMAT};
use crate::call::with_arguments;
use crate::host::tree::ALGORITHMS;
use crate::host::{Fields, switch};
use crate::{Module, ModuleContext, ModuleResult, Parameter};

const PARAMETERS: &[Parameter] = &[
    Parameter::path("path").required().aliases(&["dest", "name"]),
    Parameter::flag("follow"),
    Parameter::flag("get_checksum").default("yes"),
    Parameter::flag("get_md5"),
    Parameter::flag("get_mime").aliases(&["mime", "mime_type", "mime-type"]).default("yes"),
    Parameter::flag("get_attributes").aliases(&["attr", "attributes"]).default("yes"),
    Parameter::text("checksum_algorithm").aliases(&["checksum", "checksum_algo"]).choices(ALGORITHMS).default("sha1"),
];

pub static STAT: Module = Module::new("stat", PARAMETERS, |call| Box::pin(run(call))).probing_first();

/// The letters of `lsattr`, and the names that Ansible gives them.
const ATTRIBUTES: [(char, &str); 19] = [
    ('A', "noatime"),
    ('a', "append"),
    ('c', "compressed"),
    ('C', "nocow"),
    ('d', "nodump"),
    ('D', "dirsync"),
    ('e', "extents"),
    ('E', "encrypted"),
    ('h', "blocksize"),
    ('i', "immutable"),
    ('I', "indexed"),
    ('j', "journalled"),
    ('N', "inline"),
    ('s', "zero"),
    ('S', "synchronous"),
    ('t', "notail"),
    ('T', "blockroot"),
    ('u', "undelete"),
    ('X', "compressedraw"),
];

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let path = call.parameters.required("path")?;
    let [follow, mime, attributes] = ["follow", "get_mime", "get_attributes"].map(|name| call.parameters.flag(name));
    let program = format!("{}sum", call.parameters.required("checksum_algorithm")?);
    let mut sums = vec![("checksum", program.as_str()), ("md5", "md5sum")];
    sums.retain(|(name, _)| call.parameters.flag(&format!("get_{name}")));
    let mut arguments = vec![path, FORMAT, switch(follow), switch(mime), switch(attributes)];
    arguments.extend(sums.iter().map(|&(_, program)| program));

    let output = call.probe(&with_arguments(include_str!("stat.sh"), &arguments)).await?.checked()?;
    let fields = Fields::parse(&output.stdout);
    let Some(details) = fields.line("details").as_deref().and_then(Details::parse) else {
        return Ok(ModuleResult::new(false).with("stat", context! { exists => false }));
    };
    let mut stat = details.values(path);
    let mut set = |name: &str, value: Value| drop(stat.insert(name.into(), value));
    set("exists", true.into());
    set("blocks", details.blocks.into());
    set("block_size", details.block_size.into());
    set("device_type", details.device_type.into());
    for name in ["readable", "writeable", "executable"] {
        set(name, fields.has(name).into());
    }
    let accounts = [("pw_name", details.status.owner), ("gr_name", details.status.group)];
    let links = ["lnk_source", "lnk_target"].map(|name| (name, fields.line(name)));
    let first_word = |line: String| line.split(' ').next().map(str::to_owned);
    let sums = sums.iter().map(|&(name, program)| (name, fields.line(program).and_then(first_word)));
    for (name, value) in accounts.into_iter().chain(links).chain(sums) {
        value.into_iter().for_each(|value| set(name, value.into()));
    }
    if mime {
        let line = fields.line("mime").unwrap_or_default();
        let (mimetype, charset) = line.split_once("; charset=").unwrap_or(("unknown", "unknown"));
        set("mimetype", mimetype.into());
        set("charset", charset.into());
    }
    if attributes {
        let line = fields.line("attributes").unwrap_or_default();
        let mut words = line.split_whitespace();
        set("version", words.next().into());
        let flags = words.next().unwrap_or_default().replace('-', "");
        let name = |flag| ATTRIBUTES.iter().find(|&&(letter, _)| letter == flag).map(|&(_, name)| name);
        set("attributes", flags.chars().filter_map(name).collect());
        set("attr_flags", flags.into());
    }
    Ok(ModuleResult::new(false).with("stat", Value::from_pairs(stat)))
}
