//! Parser events to nodes: tags, aliases, merges and their limits.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Parser, ScalarStyle, ScanError, StrInput, Tag};
use indexmap::IndexMap;
use quorate_base::error::{Error, Result};

use super::{Content, Node, scalar};
use crate::{Timestamp, Unsafe, Value, Vault, value};

const MAX_DEPTH: usize = 100;
/// How many values aliases may add to a document, were they written out.
const MAX_ALIASED: usize = 10_000_000;
/// Long text counts as one value for this many bytes, since it is written out wherever it is used.
const BYTES_PER_VALUE: usize = 32;

pub fn document(text: &str, path: &Path, vault: &Vault) -> Result<Node> {
    let like_libyaml = granit_parser::options! { block_scalar_eof_without_line_feed: true };
    let mut composer = Composer {
        parser: Parser::new_from_str_with_options(text, like_libyaml),
        text,
        path,
        vault,
        anchors: HashMap::new(),
        size: 0,
        aliased: 0,
        deepest: 0,
        broken_keys: broken_keys(text),
        json: text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok(),
    };
    let mut root = None;
    while let Some((event, line)) = composer.next()? {
        if root.is_some() {
            return Err(composer.error(line, "a second YAML document starts here, and only one is allowed"));
        }
        root = Some(composer.node(event, line, Context::default())?);
    }
    Ok(root.unwrap_or(Node::null(1)))
}

struct Composer<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    path: &'a Path,
    vault: &'a Vault,
    anchors: HashMap<usize, Anchored>,
    /// Values so far, with aliases written out.
    size: usize,
    aliased: usize,
    /// The greatest depth reached inside the node being read.
    deepest: usize,
    /// Ansible tries JSON first, where `1e3` is a number.
    json: bool,
    /// The lines that start with a key and a no-break space. They are a fault unless they are quoted or in a block.
    broken_keys: BTreeMap<usize, &'a str>,
}

fn broken_keys(text: &str) -> BTreeMap<usize, &str> {
    let key = |(source, line): (_, usize)| {
        let content = str::trim_start_matches(source, [' ', '-', '\u{a0}']);
        let name = content.split_once(":\u{a0}").map(|(name, _)| name).filter(|name| !name.contains([' ', '#']))?;
        Some((line, &content[..name.len() + ":\u{a0}".len()]))
    };
    if text.contains(":\u{a0}") { text.lines().zip(1..).filter_map(key).collect() } else { BTreeMap::new() }
}

#[derive(Clone)]
struct Anchored {
    node: Node,
    size: usize,
    height: usize,
}

#[derive(Clone, Copy, Default)]
struct Context {
    depth: usize,
    /// Inside `!unsafe`.
    literal: bool,
}

impl<'a> Composer<'a> {
    /// The next event that starts a node or ends a collection.
    fn next(&mut self) -> Result<Option<(Event<'a>, usize)>> {
        while let Some(parsed) = self.parser.next_event() {
            let (event, span) = parsed.map_err(|cause| self.syntax_error(&cause))?;
            if event.is_node() || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
                return Ok(Some((event, span.start.line())));
            }
        }
        Ok(None)
    }

    /// The next node of the open collection.
    fn child(&mut self, context: Context) -> Result<Option<Node>> {
        match self.next()? {
            Some((event, line)) if event.is_node() => self.node(event, line, context).map(Some),
            _ => Ok(None),
        }
    }

    fn node(&mut self, event: Event<'a>, line: usize, context: Context) -> Result<Node> {
        if let Some(anchor) = event.alias_id() {
            return self.alias(anchor, line, context);
        }
        let (size_before, deepest_before) = (self.size, std::mem::take(&mut self.deepest));
        self.reach(context.depth, line)?;
        self.size += 1;
        let tag = event.tag().map(tag_name);
        let tag = tag.as_deref();
        let inner = Context { depth: context.depth + 1, literal: context.literal || tag == Some("!unsafe") };
        let content = match (event.scalar(), tag) {
            (Some((text, style)), _) => {
                self.size += text.len() / BYTES_PER_VALUE;
                if matches!(style, ScalarStyle::Plain { .. }) {
                    self.check_spaces(text, line)?;
                }
                Content::Scalar(self.scalar(text, style, tag, line, inner)?)
            }
            (None, None | Some("!" | "!unsafe" | "!!seq" | "!!map")) => {
                if matches!(event, Event::SequenceStart { .. }) { self.sequence(inner)? } else { self.mapping(inner)? }
            }
            (None, Some(tag)) => {
                return Err(self.error(line, format!("the tag {tag} is not supported on a list or mapping")));
            }
        };
        let node = Node { line, content };
        if let Some(anchor) = event.anchor_id() {
            let (size, height) = (self.size - size_before, self.deepest - context.depth);
            self.anchors.insert(anchor, Anchored { node: node.clone(), size, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, line: usize, context: Context) -> Result<Node> {
        let anchored = self.anchors.get(&anchor).cloned();
        let anchored = anchored.ok_or_else(|| self.error(line, "this alias is inside the value that it names"))?;
        self.reach(context.depth + anchored.height, line)?;
        self.size += anchored.size;
        self.aliased += anchored.size;
        if self.aliased > MAX_ALIASED {
            return Err(self.error(line, format!("aliases expand to more than the limit of {MAX_ALIASED} values")));
        }
        Ok(anchored.node)
    }

    fn reach(&mut self, depth: usize, line: usize) -> Result<()> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            return Err(self.error(line, format!("nested deeper than the limit of {MAX_DEPTH} levels")));
        }
        Ok(())
    }

    fn sequence(&mut self, context: Context) -> Result<Content> {
        let mut items = Vec::new();
        while let Some(item) = self.child(context)? {
            items.push(item);
        }
        Ok(Content::Sequence(items.into()))
    }

    fn mapping(&mut self, context: Context) -> Result<Content> {
        let (mut merged, mut own) = (Vec::new(), Vec::new());
        while let Some((event, line)) = self.next()?.filter(|(event, _)| event.is_node()) {
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let mut key = self.node(event, line, Context { literal: false, ..context })?;
            // Keys are names, of hosts among others, so one that looks like a date stays text.
            if let Some(Timestamp(text)) = key.as_scalar().and_then(Value::downcast_object_ref) {
                key.content = Content::Scalar(text.clone().into());
            }
            if key.as_scalar().is_none() {
                let error = self.error(line, format!("{} cannot be a key", key.describe()));
                return Err(error.hint("a value that starts with {{ needs quotes around it: \"{{ name }}\""));
            }
            let Some(mut value) = self.child(context)? else { break };
            if value.is_null() {
                value.line = key.line;
            }
            if !is_merge {
                own.push((key, value));
                continue;
            }
            // Of the mappings in a merged list, the earlier wins.
            for source in value.as_sequence().unwrap_or(std::slice::from_ref(&value)).iter().rev() {
                let entries = source.as_mapping().ok_or_else(|| self.error(line, "`<<` can only merge mappings"))?;
                merged.extend_from_slice(entries);
            }
        }
        if let Some(tagged) = self.tagged_in_json(&own) {
            return Ok(Content::Scalar(tagged));
        }
        let distinct: IndexMap<_, _> = merged.into_iter().chain(own).map(|entry| (entry.0.to_value(), entry)).collect();
        Ok(Content::Mapping(distinct.into_values().collect()))
    }

    /// JSON has no tags, so Ansible writes them as mappings with one key.
    fn tagged_in_json(&self, entries: &[(Node, Node)]) -> Option<Value> {
        let [(key, node)] = entries else { return None };
        self.json.then(|| self.vault.untag(key.as_str()?, node.as_str()?, self.path, node.line)).flatten()
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&str>, line: usize, at: Context) -> Result<Value> {
        let typed = match tag {
            None | Some("!" | "!unsafe") if matches!(style, ScalarStyle::Plain { .. }) => Some(self.plain(text)),
            None | Some("!" | "!unsafe" | "!!str" | "!!python/unicode" | "!!timestamp") => Some(Value::from(text)),
            Some("!vault" | "!vault-encrypted") => Some(self.vault.inline(text, self.path, line)),
            Some("!!null") => Some(Value::from(())),
            Some("!!bool") => value::boolean(text).map(Value::from),
            Some("!!int") => scalar::integer(text),
            Some("!!float") => text.parse().ok().or_else(|| f64::try_from(scalar::resolve(text)).ok()).map(Value::from),
            Some("!!binary") => {
                BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok().map(Value::from_bytes)
            }
            // Not named, since it may be a password that starts with `!`.
            Some(_) => return Err(self.error(line, "unknown tag").hint("text that starts with ! needs quotes")),
        };
        let typed = typed.ok_or_else(|| self.error(line, format!("not a valid {}", tag.unwrap_or_default())))?;
        Ok(
            if at.literal
                && let Some(text) = typed.to_str()
            {
                Unsafe::value(text)
            } else {
                typed
            },
        )
    }

    /// YAML takes a no-break space for a letter, so a line that was pasted from a web page silently means something else.
    fn check_spaces(&self, text: &str, line: usize) -> Result<()> {
        match self.broken_keys.range(line..).next() {
            Some((&line, key)) if text.contains(key) => Err(self.no_break_space(line, "after the colon")),
            _ if text.starts_with('\u{a0}') || text.starts_with("-\u{a0}") => {
                Err(self.no_break_space(line, "in the indentation"))
            }
            _ => Ok(()),
        }
    }

    fn no_break_space(&self, line: usize, place: &str) -> Error {
        self.error(line, format!("there is a no-break space (U+00A0) {place}"))
            .hint("replace it with an ordinary space")
    }

    fn plain(&self, text: &str) -> Value {
        let exponent = (self.json && text.contains(['e', 'E'])).then(|| text.parse::<f64>().ok()).flatten();
        exponent.map_or_else(|| scalar::resolve(text), Value::from)
    }

    fn error(&self, line: usize, message: impl Display) -> Error {
        Error::input(message).at(self.path, line)
    }

    fn syntax_error(&self, cause: &ScanError) -> Error {
        let line = cause.marker().line();
        if let Some((&line, _)) = self.broken_keys.range(line.saturating_sub(2)..=line + 1).next() {
            return self.no_break_space(line, "after the colon");
        }
        let error = self.error(line, format!("invalid YAML: {}", cause.info()));
        let source = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let mut nearby = self.text.lines().zip(1..).skip(line.saturating_sub(2)).take(3);
        if let Some((_, line)) = nearby.find(|(text, _)| text.trim_start_matches(' ').starts_with('\t')) {
            self.error(line, "invalid YAML: this line is indented with a tab")
                .hint("YAML is indented with spaces, not tabs")
        } else if source.contains(": {{") || source.contains("- {{") {
            error.hint("a value that starts with {{ needs quotes around it: \"{{ name }}\"")
        } else {
            error
        }
    }
}

fn tag_name(tag: &Tag) -> String {
    match tag.suffix_in_namespace("tag:yaml.org,2002:") {
        Some(suffix) => format!("!!{suffix}"),
        None => format!("{}{}", tag.handle(), tag.suffix()),
    }
}
