//! Reads a YAML or JSON document into a tree whose scalars know where they were written.

use std::collections::BTreeMap;
use std::rc::Rc;

use granit_parser::{Event, Parser};

use super::Word;
use super::spanned::Spanned;

/// Far deeper than any pod's manifest.
const DEEPEST_NESTING: usize = 64;

/// A value. Aliases share their anchor's, so that they cannot multiply the size.
#[derive(Clone, Debug, Default)]
pub enum Node {
    #[default]
    Missing,
    Scalar(Word),
    Sequence(Rc<[Node]>),
    Mapping(Rc<BTreeMap<String, Node>>),
}

impl Node {
    /// The value at a path of keys.
    pub fn at(&self, keys: &[&str]) -> Self {
        keys.iter().fold(self.clone(), |node, key| match node {
            Self::Mapping(entries) => entries.get(*key).cloned().unwrap_or_default(),
            _ => Self::Missing,
        })
    }

    pub fn items(&self) -> Vec<Self> {
        if let Self::Sequence(items) = self { items.to_vec() } else { Vec::new() }
    }

    pub fn word(&self) -> Option<Word> {
        if let Self::Scalar(word) = self { Some(word.clone()) } else { None }
    }

    pub fn text(&self) -> Option<String> {
        self.word().map(|word| word.text().to_owned())
    }
}

/// Reads the first document, as the kubelet does. The error has the line and the cause.
pub fn read(file: &Spanned) -> Result<Node, (usize, String)> {
    let start = file.text().len() - file.text().trim_start_matches('\u{feff}').len();
    let file = file.tail(start);
    let mut anchors = BTreeMap::new();
    // Each open collection has its anchor, and its keys and values so far.
    let mut open: Vec<(usize, Vec<Node>)> = Vec::new();
    for parsed in Parser::new_from_str(file.text()) {
        let (event, span) = parsed.map_err(|error| (error.marker().line(), error.info().to_string()))?;
        let (anchor, node) = match event {
            Event::Scalar { value, anchor_id, .. } => {
                (anchor_id, Node::Scalar(scalar(&value, &file.slice(span.byte_range().unwrap_or_default()))))
            }
            Event::Alias { anchor_id, .. } => (0, anchors.get(&anchor_id).cloned().unwrap_or_default()),
            Event::SequenceStart { .. } | Event::MappingStart { .. } if open.len() == DEEPEST_NESTING => {
                return Err((span.start.line(), format!("this is nested more than {DEEPEST_NESTING} deep")));
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                open.push((anchor_id, Vec::new()));
                continue;
            }
            Event::SequenceEnd { .. } => {
                let (anchor, items) = open.pop().unwrap_or_default();
                (anchor, Node::Sequence(items.into()))
            }
            Event::MappingEnd { .. } => {
                let (anchor, items) = open.pop().unwrap_or_default();
                let entries = items.chunks_exact(2).filter_map(|pair| Some((pair[0].text()?, pair[1].clone())));
                (anchor, Node::Mapping(Rc::new(entries.collect())))
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some((_, items)) => items.push(node),
            None => return Ok(node),
        }
    }
    Ok(Node::Missing)
}

/// A value that is written without escapes or folded lines can be edited in part.
fn scalar(value: &str, written: &Spanned) -> Word {
    let mut spanned = Spanned::default();
    match written.text().find(value).filter(|_| !value.is_empty()) {
        Some(start) => spanned.push(written, start..start + value.len()),
        None => spanned.push_meaning(value, written),
    }
    Word { value: spanned, written: written.span() }
}
