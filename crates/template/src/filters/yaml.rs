//! Reading YAML, and writing it in the layout that Ansible's filters give, so that files show no change.

use std::path::Path;

use minijinja::Value;
use minijinja::value::ValueKind;
use quorate_inventory::{Vault, yaml};

use crate::call::{Builtin, Call, strict};
use crate::data::{entries, finish, is_dictionary, is_list, list, one_or_many, try_list};
use crate::error::{Outcome, TemplateError};
use crate::python::{regex, repr, text, time};

const OPTIONS: &str = "indent * width sort_keys default_flow_style explicit_start explicit_end allow_unicode";

pub static FILTERS: &[Builtin] = &[
    strict("to_yaml", OPTIONS, |subject, call| dump(subject, call, 2, None)),
    strict("to_nice_yaml", OPTIONS, |subject, call| dump(subject, call, 4, Some(false))),
    strict("from_yaml", "", |subject, call| subject.as_str().map_or(Ok(subject.clone()), |source| load(source, call))),
    strict("from_yaml_all", "", load_all),
];

fn load(source: &str, call: &Call<'_>) -> Outcome {
    let parsed = yaml::parse(source, Path::new("text"), call.context.engine.vault())?.to_value();
    call.context.unwrap_strings(&parsed)
}

fn load_all(subject: &Value, call: &Call<'_>) -> Outcome {
    let Some(source) = subject.as_str() else {
        return Ok(if subject.is_none() { list(None::<Value>) } else { subject.clone() });
    };
    let mut documents = Vec::<String>::new();
    for line in source.split_inclusive('\n') {
        let starts = line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        match documents.last_mut() {
            Some(document) if !starts => *document += line,
            None if line.trim().is_empty() || line.starts_with(['#', '%']) => {}
            _ => documents.push(line.into()),
        }
    }
    try_list(documents.iter().map(|document| load(document, call)))
}

fn dump(subject: &Value, call: &Call<'_>, step: usize, flow: Option<bool>) -> Outcome {
    let step = call.count("indent")?.map_or(step, |step| if (2..10).contains(&step) { step } else { 2 });
    let width = match call.optional("width")?.map(|width| width.as_usize()) {
        Some(Some(width)) if width > 2 * step => width,
        Some(None) => usize::MAX,
        _ => 80,
    };
    let flow = call.given("default_flow_style").map_or(flow, |style| (!style.is_none()).then(|| style.is_true()));
    let sort_keys = call.flag_or("sort_keys", true)?;
    let mut writer =
        Writer { output: String::new(), column: 0, spaced: true, at_margin: true, step, width, flow, sort_keys };
    if call.flag("explicit_start")? {
        writer.sign("---", true, false);
    }
    writer.node(&finish(subject)?, None, NodePosition::Item)?;
    writer.new_line(0);
    Ok((writer.output + if call.flag("explicit_end")? { "...\n" } else { "" }).into())
}

#[derive(Clone, Copy, PartialEq)]
enum NodePosition {
    Item,
    Key,
    Value,
    FlowItem,
    FlowKey,
}

struct Writer {
    output: String,
    column: usize,
    /// The last thing written needs no space after it.
    spaced: bool,
    /// The line holds nothing yet but indentation and dashes.
    at_margin: bool,
    step: usize,
    width: usize,
    /// `None` puts in brackets only the collections that hold no others.
    flow: Option<bool>,
    sort_keys: bool,
}

impl Writer {
    fn node(&mut self, value: &Value, outer: Option<usize>, place: NodePosition) -> Outcome<()> {
        let is_collection = |value: &Value| is_dictionary(value) || is_list(value);
        let inner = outer.unwrap_or(0) + self.step;
        if !is_collection(value) {
            return self.scalar(value, inner, place);
        }
        let children: Vec<(Option<Value>, Value)> = match entries(value) {
            Ok(mut pairs) => {
                if self.sort_keys {
                    pairs.sort_keys();
                }
                pairs.into_iter().map(|(key, item)| (Some(key), item)).collect()
            }
            Err(_) => one_or_many(value).into_iter().map(|item| (None, item)).collect(),
        };
        let is_leaf = || !children.iter().any(|(_, item)| is_collection(item));
        if children.is_empty() || place == NodePosition::FlowItem || self.flow.unwrap_or_else(is_leaf) {
            return self.bracketed(&children, if is_list(value) { ["[", "]"] } else { ["{", "}"] }, inner);
        }
        // A list under a key is not indented.
        let indent =
            outer.map_or(0, |outer| if is_list(value) && place == NodePosition::Value { outer } else { inner });
        for (key, item) in &children {
            self.new_line(indent);
            match key {
                Some(key) => self.key(key, indent, NodePosition::Key)?,
                None => self.write("-", false, true),
            }
            self.node(item, Some(indent), if key.is_some() { NodePosition::Value } else { NodePosition::Item })?;
        }
        Ok(())
    }

    fn bracketed(
        &mut self,
        children: &[(Option<Value>, Value)],
        [open, close]: [&str; 2],
        indent: usize,
    ) -> Outcome<()> {
        self.sign(open, true, true);
        for (index, (key, item)) in children.iter().enumerate() {
            if index > 0 {
                self.sign(",", false, false);
            }
            if self.column > self.width {
                self.new_line(indent);
            }
            if let Some(key) = key {
                self.key(key, indent, NodePosition::FlowKey)?;
            }
            self.node(item, Some(indent), NodePosition::FlowItem)?;
        }
        self.sign(close, false, false);
        Ok(())
    }

    fn key(&mut self, key: &Value, indent: usize, place: NodePosition) -> Outcome<()> {
        self.scalar(key, indent, place)?;
        self.sign(":", false, false);
        Ok(())
    }

    fn scalar(&mut self, value: &Value, indent: usize, place: NodePosition) -> Outcome<()> {
        let is_key = matches!(place, NodePosition::Key | NodePosition::FlowKey);
        let (content, width) = (text(value), if is_key { usize::MAX } else { self.width });
        match value.kind() {
            ValueKind::None => self.sign("null", true, false),
            ValueKind::Bool => self.sign(&content.to_lowercase(), true, false),
            ValueKind::Number => self.sign(&number(value), true, false),
            _ if time::iso(value).is_some() => self.sign(&content, true, false),
            _ if needs_escapes(&content) || (is_key && content.contains('\n')) => {
                self.double_quoted(&content, indent, width)
            }
            _ if is_plain(&content, matches!(place, NodePosition::FlowItem | NodePosition::FlowKey))? => {
                self.sign("", true, false);
                self.folded(&content, indent, width);
            }
            _ => {
                self.sign("'", true, false);
                self.folded(&content.replace('\'', "''"), indent, width);
                self.sign("'", false, false);
            }
        }
        Ok(())
    }

    /// Breaks the line at a lone space once it is too long.
    fn folded(&mut self, content: &str, indent: usize, width: usize) {
        let letters: Vec<char> = content.chars().collect();
        for (at, &letter) in letters.iter().enumerate() {
            let (previous, next) = (at.checked_sub(1).map(|before| letters[before]), letters.get(at + 1).copied());
            let is_lone = previous.is_some_and(|other| other != ' ') && next.is_some_and(|other| other != ' ');
            match letter {
                ' ' if is_lone && self.column > width => self.new_line(indent),
                '\n' => {
                    self.output += if previous == Some('\n') { "\n" } else { "\n\n" };
                    self.column = 0;
                    if next != Some('\n') {
                        self.write(&" ".repeat(indent), true, true);
                    }
                }
                _ => self.write(letter.encode_utf8(&mut [0; 4]), false, false),
            }
        }
    }

    fn double_quoted(&mut self, content: &str, indent: usize, width: usize) {
        self.sign("\"", true, false);
        for (at, letter) in content.char_indices() {
            let (before, rest) = (&content[..at], &content[at + letter.len_utf8()..]);
            if letter == ' ' && self.column > width && at > 0 && !before.ends_with(' ') && !rest.is_empty() {
                self.new_line(indent);
                self.write(if rest.starts_with(' ') { "\\" } else { "" }, false, false);
            } else {
                self.write(&escaped(letter), false, false);
            }
        }
        self.sign("\"", false, false);
    }

    fn sign(&mut self, sign: &str, space_before: bool, spaced: bool) {
        self.write(&[if space_before && !self.spaced { " " } else { "" }, sign].concat(), spaced, false);
    }

    /// Moves to the indentation, on a new line unless only dashes are in the way.
    fn new_line(&mut self, indent: usize) {
        if !self.at_margin || self.column > indent {
            self.output.push('\n');
            self.column = 0;
        }
        self.write(&" ".repeat(indent - self.column), true, true);
    }

    fn write(&mut self, text: &str, spaced: bool, at_margin: bool) {
        self.output += text;
        (self.column, self.spaced, self.at_margin) = (self.column + text.chars().count(), spaced, at_margin);
    }
}

fn number(value: &Value) -> String {
    match repr(value) {
        special if special.ends_with(['f', 'n']) => special.replace("inf", ".inf").replace("nan", ".nan"),
        digits if digits.contains('.') => digits,
        digits => digits.replace('e', ".0e"),
    }
}

fn is_printable(letter: char) -> bool {
    matches!(letter, ' '..='~' | '\u{a0}'..='\u{fffd}') && !matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn needs_escapes(content: &str) -> bool {
    content.chars().any(|letter| letter != '\n' && !is_printable(letter))
        || content.contains(" \n")
        || content.contains("\n ")
}

fn escaped(letter: char) -> String {
    match ("\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\".find(letter), u32::from(letter)) {
        (Some(at), _) => ["\\", &"0abtnvfre\"\\"[at..=at]].concat(),
        _ if is_printable(letter) => letter.into(),
        (_, code @ ..=0xff) => format!("\\x{code:02X}"),
        (_, code @ ..=0xffff) => format!("\\u{code:04X}"),
        (_, code) => format!("\\U{code:08X}"),
    }
}

/// Whether the text would be read back as the same string with no quotes.
fn is_plain(content: &str, in_brackets: bool) -> Outcome<bool> {
    const SYNTAX: &str = r#"^(---|\.\.\.|[ #,\[\]{}&*!|>'"%@`]|[-?](\ |\Z))|:(\ |\Z)| #| \Z|\n"#;
    const DATE_OR_SIGN: &str =
        r"^(\d{4}-\d\d-\d\d|\d{4}-\d\d?-\d\d?([Tt]| +)\d\d?:\d\d:\d\d(\.\d*)?( *(Z|[-+]\d\d?(:\d\d)?))?|=|<<)\Z";
    let matches = |pattern| Ok::<_, TemplateError>(regex::compile(pattern)?.is_match(content).unwrap_or(true));
    if matches(SYNTAX)?
        || matches(DATE_OR_SIGN)?
        || (in_brackets && content.contains([',', '?', '[', ']', '{', '}', ':']))
    {
        return Ok(false);
    }
    let read_back = yaml::parse(content, Path::new(""), &Vault::default());
    Ok(read_back.is_ok_and(|node| node.as_str() == Some(content)))
}
