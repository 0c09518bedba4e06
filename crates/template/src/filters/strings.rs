//! Filters on text.

use itertools::Itertools;
use minijinja::Value;

use crate::call::{Builtin, Call, strict};
use crate::data::{dictionary, entries};
use crate::error::{Outcome, fail};
use crate::python::{format, methods, regex, repr, text};

pub static FILTERS: &[Builtin] = &[
    strict("string safe", "", |subject, _| Ok(text(subject).into())),
    strict("lower", "", |subject, _| Ok(text(subject).to_lowercase().into())),
    strict("upper", "", |subject, _| Ok(text(subject).to_uppercase().into())),
    strict("capitalize", "", |subject, _| Ok(methods::title(&text(subject), |_| true).into())),
    strict("title", "", |subject, _| {
        Ok(methods::title(&text(subject), |letter| !letter.is_whitespace() && !"-({[<".contains(letter)).into())
    }),
    strict("trim", "chars", |subject, call| match call.optional("chars")?.map(|unwanted| text(&unwanted)) {
        Some(unwanted) => Ok(text(subject).trim_matches(|letter| unwanted.contains(letter)).into()),
        None => Ok(text(subject).trim().into()),
    }),
    strict("center", "width", |subject, call| methods::center(subject, call, " ")),
    strict("split", "sep maxsplit", |subject, call| methods::split(subject, call, false)),
    strict("replace", "old new count", methods::replace),
    strict("format", "* **", |subject, call| match call.arguments.keywords.as_slice() {
        [] => format::interpolate(&text(subject), call.rest()),
        keywords => format::interpolate(&text(subject), &[dictionary(keywords.iter().cloned())]),
    }),
    strict("indent", "width first blank indentfirst", indent),
    strict("truncate", "length killwords end leeway", truncate),
    strict("wordwrap", "width break_long_words wrapstring break_on_hyphens", wrap),
    strict("wordcount", "", |subject, _| Ok(regex::compile(r"\w+")?.find_iter(text(subject).as_str()).count().into())),
    strict("pprint", "", |subject, _| Ok(repr(subject).into())),
    strict("escape e forceescape", "", |subject, _| Ok(escape(&text(subject)).into())),
    strict("striptags", "", strip_tags),
    strict("xmlattr", "autospace", |subject, call| {
        let pairs = entries(subject)?.into_iter().filter(|(_, value)| !value.is_none());
        let all = pairs.map(|(key, value)| format!(" {}=\"{}\"", escape(&text(&key)), escape(&text(&value)))).join("");
        Ok(if call.flag_or("autospace", true)? { &all } else { all.trim_start() }.into())
    }),
    strict("quote", "", quote),
    strict("comment", "style * decoration beginning end prefix postfix prefix_count postfix_count newline", comment),
];

const ENTITIES: [(&str, &str); 5] = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&#34;"), ("'", "&#39;")];

fn escape(text: &str) -> String {
    ENTITIES.iter().fold(text.to_owned(), |text, (plain, entity)| text.replace(plain, entity))
}

fn strip_tags(subject: &Value, _: &Call<'_>) -> Outcome {
    let bare = regex::compile(r"(?s)<!--.*?-->|<.*?>")?.replace_all(&text(subject), "").split_whitespace().join(" ");
    Ok(ENTITIES.iter().rfold(bare.replace("&quot;", "\""), |text, (plain, entity)| text.replace(entity, plain)).into())
}

/// Spelled as Python's `shlex.quote`, since the result often ends up in files.
fn quote(subject: &Value, _: &Call<'_>) -> Outcome {
    let word = if subject.is_none() { String::new() } else { text(subject) };
    let is_plain =
        !word.is_empty() && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "_@%+=:,./-".contains(letter));
    Ok(if is_plain { word } else { format!("'{}'", word.replace('\'', r#"'"'"'"#)) }.into())
}

fn indent(subject: &Value, call: &Call<'_>) -> Outcome {
    let margin = match call.optional("width")?.as_ref().and_then(Value::as_str) {
        Some(margin) => margin.to_owned(),
        None => " ".repeat(call.count("width")?.unwrap_or(4)),
    };
    let (first, blank) = (call.flag("first")? || call.flag("indentfirst")?, call.flag("blank")?);
    let indented = |(index, line): (usize, &str)| {
        let wanted = if index == 0 { first } else { blank || !line.is_empty() };
        [if wanted { &margin } else { "" }, line].concat()
    };
    methods::join((text(subject) + "\n").lines().enumerate().map(indented).map(Ok), "\n")
}

fn truncate(subject: &Value, call: &Call<'_>) -> Outcome {
    let (whole, length, end) = (text(subject), call.count("length")?.unwrap_or(255), call.text_or("end", "...")?);
    let Some(room) = length.checked_sub(end.chars().count()) else { return fail("length is shorter than the ending") };
    if whole.chars().count() <= length + call.count("leeway")?.unwrap_or(5) {
        return Ok(whole.into());
    }
    let kept: String = whole.chars().take(room).collect();
    let last_gap = if call.flag("killwords")? { None } else { kept.rfind(' ') };
    Ok([&kept[..last_gap.unwrap_or(kept.len())], &end].concat().into())
}

fn wrap(subject: &Value, call: &Call<'_>) -> Outcome {
    use textwrap::{Options, WordSeparator, WordSplitter, WrapAlgorithm};
    let hyphens = call.flag_or("break_on_hyphens", true)?;
    let options = Options::new(call.count("width")?.unwrap_or(79).max(1))
        .break_words(call.flag_or("break_long_words", true)?)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(if hyphens { WordSplitter::HyphenSplitter } else { WordSplitter::NoHyphenation })
        .wrap_algorithm(WrapAlgorithm::FirstFit);
    let separator = call.text_or("wrapstring", "\n")?;
    methods::join(text(subject).lines().flat_map(|line| textwrap::wrap(line, &options)).map(Ok), &separator)
}

fn comment(subject: &Value, call: &Call<'_>) -> Outcome {
    let (beginning, decoration, end) = match call.text_or("style", "plain")?.as_str() {
        "plain" => ("", "# ", ""),
        "erlang" => ("", "% ", ""),
        "c" => ("", "// ", ""),
        "cblock" => ("/*", " * ", " */"),
        "xml" => ("<!--", " - ", "-->"),
        other => return fail(format_args!("unknown style '{other}'")),
    };
    let (decoration, newline) = (call.text_or("decoration", decoration)?, call.text_or("newline", "\n")?);
    let margin = |name: &str, count: &str| -> Outcome<_> {
        Ok(std::iter::repeat_n(call.text_or(name, decoration.trim_end())?, call.count(count)?.unwrap_or(1)))
    };
    let (whole, present) = (text(subject), |line: &String| !line.is_empty());
    let mut lines = Vec::from_iter(Some(call.text_or("beginning", beginning)?).filter(present));
    lines.extend(
        margin("prefix", "prefix_count")?
            .filter(present)
            .map(|line| if line == newline { String::new() } else { line }),
    );
    lines.extend(whole.split(&newline).with_position().map(|(position, line)| match line {
        "" if !position.is_last() => decoration.trim_end().to_owned(),
        _ => [&decoration, line].concat(),
    }));
    lines.extend(margin("postfix", "postfix_count")?);
    lines.extend(Some(call.text_or("end", end)?).filter(present));
    Ok(lines.join(&newline).into())
}
