//! A template that has been compiled.

use std::path::PathBuf;

use super::error::TemplateError;
use super::syntax::Syntax;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// A string in YAML.
    Inline,
    /// An expression without braces.
    Expression,
    File(PathBuf, Box<Syntax>),
}

/// What a template can call by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Filter,
    Test,
    Lookup,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Test => "test",
            Self::Lookup => "lookup",
        }
    }
}

pub struct Program {
    /// What minijinja knows it by: its position among the compiled programs.
    pub name: String,
    pub syntax: Syntax,
    pub trailing_newlines: usize,
    /// It has nothing but those newlines.
    pub is_blank: bool,
    pub mutates: bool,
    /// It needs a deep stack.
    pub recurses: bool,
    pub loops: bool,
    /// The filters, tests and lookups that it names and that are not built in, each with the error if no plugin has it.
    pub unknown: Vec<(Kind, String, TemplateError)>,
    pub path: Option<PathBuf>,
    pub header_lines: usize,
    pub translated: String,
}
