//! Delimiters and whitespace rules, and what Ansible does to a template's text before Jinja sees it.

use minijinja::syntax::SyntaxConfig;

use super::error::{Outcome, TemplateError, fail};

const HEADER: &str = "#jinja2:";

/// The settings that the `template` module's parameters and a `#jinja2:` header can change.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Syntax {
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
    pub keep_trailing_newline: bool,
    pub newline_sequence: String,
    pub variable_start_string: String,
    pub variable_end_string: String,
    pub block_start_string: String,
    pub block_end_string: String,
    pub comment_start_string: String,
    pub comment_end_string: String,
    pub line_statement_prefix: String,
    pub line_comment_prefix: String,
}

impl Default for Syntax {
    fn default() -> Self {
        Self {
            trim_blocks: true,
            lstrip_blocks: false,
            keep_trailing_newline: false,
            newline_sequence: "\n".into(),
            variable_start_string: "{{".into(),
            variable_end_string: "}}".into(),
            block_start_string: "{%".into(),
            block_end_string: "%}".into(),
            comment_start_string: "{#".into(),
            comment_end_string: "#}".into(),
            line_statement_prefix: String::new(),
            line_comment_prefix: String::new(),
        }
    }
}

impl Syntax {
    /// Applies the source's `#jinja2:` header, if it has one, and returns what follows it.
    pub(super) fn read_header<'a>(&mut self, source: &'a str) -> Outcome<&'a str> {
        let Some(rest) = source.strip_prefix(HEADER) else { return Ok(source) };
        let Some((header, body)) = rest.split_once('\n') else { return fail("nothing follows the #jinja2: header") };
        for setting in header.split(',').filter(|setting| !setting.trim().is_empty()) {
            let Some((name, value)) = setting.split_once(':') else {
                return fail(format_args!("#jinja2: header: expected name:value, not '{}'", setting.trim()));
            };
            let value = value.trim().trim_matches(['"', '\'']).replace("\\r", "\r").replace("\\n", "\n");
            self.set(name.trim(), &value).map_err(|error| error.within("#jinja2: header"))?;
        }
        Ok(body)
    }

    pub(super) fn set(&mut self, name: &str, value: &str) -> Outcome<()> {
        let flag = || match value.to_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(TemplateError::new(format_args!("{name} must be True or False, not '{value}'"))),
        };
        match name {
            "trim_blocks" => self.trim_blocks = flag()?,
            "lstrip_blocks" => self.lstrip_blocks = flag()?,
            "keep_trailing_newline" => self.keep_trailing_newline = flag()?,
            "newline_sequence" => self.newline_sequence = value.into(),
            "variable_start_string" => self.variable_start_string = value.into(),
            "variable_end_string" => self.variable_end_string = value.into(),
            "block_start_string" => self.block_start_string = value.into(),
            "block_end_string" => self.block_end_string = value.into(),
            "comment_start_string" => self.comment_start_string = value.into(),
            "comment_end_string" => self.comment_end_string = value.into(),
            "line_statement_prefix" => self.line_statement_prefix = value.into(),
            "line_comment_prefix" => self.line_comment_prefix = value.into(),
            _ => return fail(format_args!("unknown setting '{name}'")),
        }
        Ok(())
    }

    pub(super) fn configuration(&self) -> Outcome<SyntaxConfig> {
        Ok(SyntaxConfig::builder()
            .trim_blocks(self.trim_blocks)
            .lstrip_blocks(self.lstrip_blocks)
            .keep_trailing_newline(self.keep_trailing_newline)
            .variable_delimiters(self.variable_start_string.clone(), self.variable_end_string.clone())
            .block_delimiters(self.block_start_string.clone(), self.block_end_string.clone())
            .comment_delimiters(self.comment_start_string.clone(), self.comment_end_string.clone())
            .line_statement_prefix(self.line_statement_prefix.clone())
            .line_comment_prefix(self.line_comment_prefix.clone())
            .build()?)
    }
}

/// Whether Jinja has anything to do in this text.
pub fn is_template(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr_iter(b'{', bytes).any(|at| matches!(bytes.get(at + 1), Some(b'{' | b'%' | b'#')))
        || text.starts_with(HEADER)
}

/// The text as a string literal of Jinja.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\r', "\\r"))
}

/// Makes backslashes literal in the strings of `{{ }}`. YAML has had its turn at them already, so in a playbook
/// `'\1'` is a back-reference, where in a template file it is a control character.
pub(super) fn protect_backslashes(source: &str) -> String {
    let mut protected = String::with_capacity(source.len());
    let mut rest = source;
    while let Some(start) = rest.find('{') {
        let (before, tag) = rest.split_at(start);
        protected.push_str(before);
        if tag.starts_with("{{") {
            rest = protect_expression(tag, &mut protected);
            continue;
        }
        let is_raw = |block: &str| block.trim_start_matches(['-', '+']).trim_start().starts_with("raw");
        let end = match tag.strip_prefix("{%") {
            Some(block) if is_raw(block) => "endraw",
            Some(_) => "%}",
            None if tag.starts_with("{#") => "#}",
            None => "{",
        };
        let (skipped, after) = tag.split_at(tag.find(end).map_or(tag.len(), |at| at + end.len()));
        protected.push_str(skipped);
        rest = after;
    }
    protected + rest
}

/// Copies one `{{ }}` and returns what follows it.
fn protect_expression<'a>(source: &'a str, protected: &mut String) -> &'a str {
    let (mut quote, mut depth) = (None, 0);
    let mut characters = source.chars();
    while let Some(character) = characters.next() {
        protected.push(character);
        match (quote, character) {
            (Some(_), '\\') => {
                protected.push('\\');
                match characters.next() {
                    Some(next) if next == '\\' || Some(next) == quote => protected.extend(['\\', next]),
                    next => protected.extend(next),
                }
            }
            (Some(open), _) if open == character => quote = None,
            (None, '\'' | '"') => quote = Some(character),
            (None, '{') => depth += 1,
            (None, '}') if depth == 1 => break,
            (None, '}') => depth -= 1,
            _ => {}
        }
    }
    characters.as_str()
}
