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

pub struct Program {
    /// What minijinja knows it by: its position among the compiled programs.
    pub name: String,
    pub syntax: Syntax,
    pub trailing_newlines: usize,
    pub mutates: bool,
    pub recurses: bool,
    pub loops: bool,
    /// A filter, test or lookup that it names and that does not exist.
    pub unknown: Option<TemplateError>,
    pub path: Option<PathBuf>,
    pub header_lines: usize,
    pub translated: String,
}
