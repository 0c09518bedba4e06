//! Jinja's and Ansible's tests.

mod version;

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use minijinja::Value;
use minijinja::value::ValueKind;
use quorate_inventory::Vault;

use super::addresses;
use super::call::{Builtin, Call, Registry, lazy, strict, string};
use super::data::{entries, field, is_dictionary, is_list, items};
use super::error::{Outcome, TemplateError, fail, is_defined, need};
use super::program::Kind;
use super::python::methods::is_cased;
use super::python::operators::{contains, operate};
use super::python::set::Set;
use super::python::url::split_url;
use super::python::{as_float, regex, text, truth};

pub fn find(name: &str) -> Outcome<&'static Builtin> {
    static TESTS: LazyLock<Registry> = LazyLock::new(|| Registry::new("test", &[JINJA, ANSIBLE, addresses::TESTS]));
    TESTS.find(name)
}

static JINJA: &[Builtin] = &[
    lazy("defined", "", |subject, _| Ok(is_defined(subject)?.into())),
    lazy("undefined", "", |subject, _| Ok((!is_defined(subject)?).into())),
    lazy("none", "", |subject, _| is(subject, Value::is_none)),
    lazy("boolean", "", |subject, _| is(subject, |value| value.kind() == ValueKind::Bool)),
    lazy("true", "", |subject, _| is(subject, |value| value.kind() == ValueKind::Bool && value.is_true())),
    lazy("false", "", |subject, _| is(subject, |value| value.kind() == ValueKind::Bool && !value.is_true())),
    lazy("integer", "", |subject, _| is(subject, Value::is_integer)),
    lazy("float", "", |subject, _| is(subject, |value| value.is_number() && !value.is_integer())),
    lazy("number", "", |subject, _| is(subject, |value| as_float(value).is_some())),
    lazy("string", "", |subject, _| is(subject, |value| value.kind() == ValueKind::String)),
    lazy("mapping", "", |subject, _| is(subject, is_dictionary)),
    lazy("sequence iterable", "", |subject, _| is(subject, |value| value.len().is_some())),
    lazy("escaped", "", |subject, _| is(subject, Value::is_safe)),
    lazy("callable", "", |subject, _| {
        is(subject, |value| value.as_object().is_some_and(|object| object.type_name().ends_with("Macro")))
    }),
    strict("lower", "", |subject, _| Ok(is_cased(subject, char::is_lowercase, char::is_uppercase))),
    strict("upper", "", |subject, _| Ok(is_cased(subject, char::is_uppercase, char::is_lowercase))),
    strict("even", "", |subject, _| leaves(subject, &2.into(), 0)),
    strict("odd", "", |subject, _| leaves(subject, &2.into(), 1)),
    strict("divisibleby", "num", |subject, call| leaves(subject, &call.required("num")?, 0)),
    lazy("eq equalto ==", "other", |subject, call| operate(subject, "==", &call.required("other")?)),
    lazy("ne !=", "other", |subject, call| operate(subject, "!=", &call.required("other")?)),
    lazy("lt lessthan <", "other", |subject, call| operate(subject, "<", &call.required("other")?)),
    lazy("le <=", "other", |subject, call| operate(subject, "<=", &call.required("other")?)),
    lazy("gt greaterthan >", "other", |subject, call| operate(subject, ">", &call.required("other")?)),
    lazy("ge >=", "other", |subject, call| operate(subject, ">=", &call.required("other")?)),
    lazy("in", "seq", |subject, call| operate(subject, "in", &call.required("seq")?)),
    strict(
        "sameas",
        "other",
        |subject, call| Ok(minijinja::tests::is_sameas(subject, &call.required("other")?).into()),
    ),
    strict("filter", "", |subject, call| {
        Ok(call.context.engine.check_exists(Kind::Filter, &text(subject)).is_ok().into())
    }),
    strict("test", "", |subject, call| Ok(call.context.engine.check_exists(Kind::Test, &text(subject)).is_ok().into())),
];

pub static ANSIBLE: &[Builtin] = &[
    strict("failed failure", "", |result, _| Ok(has_flag(result, "failed")?.into())),
    strict("succeeded success successful", "", |result, _| Ok((!has_flag(result, "failed")?).into())),
    strict("unreachable", "", |result, _| Ok(has_flag(result, "unreachable")?.into())),
    strict("reachable", "", |result, _| Ok((!has_flag(result, "unreachable")?).into())),
    strict("skipped skip", "", |result, _| Ok(has_flag(result, "skipped")?.into())),
    strict("timedout", "", |result, _| Ok(has_flag(result, "timedout")?.into())),
    strict("changed change", "", changed),
    strict("started", "", |result, _| Ok((has_flag(result, "started")? || field(result, "started").is_none()).into())),
    strict("finished", "", |result, _| {
        Ok((has_flag(result, "finished")? || field(result, "finished").is_none()).into())
    }),
    strict("match", "pattern ignorecase multiline", |subject, call| matches(subject, call, "match")),
    strict("search", "pattern ignorecase multiline", |subject, call| matches(subject, call, "search")),
    strict("regex", "pattern ignorecase multiline match_type", |subject, call| {
        matches(subject, call, &call.text_or("match_type", "search")?)
    }),
    strict("version version_compare", "version operator strict version_type", version::compare),
    strict("truthy", "convert_bool", |subject, call| Ok(is_truthy(subject, call)?.into())),
    strict("falsy", "convert_bool", |subject, call| Ok((!is_truthy(subject, call)?).into())),
    strict("any", "", |subject, _| Ok(items(subject)?.iter().any(Value::is_true).into())),
    strict("all", "", |subject, _| Ok(items(subject)?.iter().all(Value::is_true).into())),
    strict("contains", "value", |subject, call| Ok(contains(subject, &call.required("value")?)?.into())),
    strict("subset issubset", "b", |subject, call| is_subset(subject, &call.required("b")?)),
    strict("superset issuperset", "b", |subject, call| is_subset(&call.required("b")?, subject)),
    strict("nan isnan", "", |subject, _| Ok(as_float(subject).is_some_and(f64::is_nan).into())),
    strict("abs is_abs", "", |subject, _| Ok(path(subject)?.is_absolute().into())),
    strict("directory is_dir", "", |subject, _| Ok(path(subject)?.is_dir().into())),
    strict("file is_file", "", |subject, _| Ok(path(subject)?.is_file().into())),
    strict("link is_link", "", |subject, _| Ok(path(subject)?.is_symlink().into())),
    strict("exists", "", |subject, _| Ok(path(subject)?.exists().into())),
    strict("link_exists", "", |subject, _| Ok(path(subject)?.symlink_metadata().is_ok().into())),
    strict("same_file is_same_file", "f2", |subject, call| {
        Ok((identity(path(subject)?)? == identity(path(&call.required("f2")?)?)?).into())
    }),
    strict("mount is_mount", "", |subject, _| {
        let both = identity(path(subject)?).ok().zip(identity(&path(subject)?.join("..")).ok());
        Ok((!path(subject)?.is_symlink() && both.is_some_and(|(own, parent)| own.0 != parent.0 || own == parent))
            .into())
    }),
    strict("vaulted_file", "", |subject, _| {
        Ok(Vault::is_encrypted(&std::fs::read(path(subject)?).map_err(TemplateError::new)?).into())
    }),
    strict("uri", "schemes", |subject, call| Ok(is_uri(subject, call.optional("schemes")?)?.into())),
    strict("urn", "", |subject, _| Ok(is_uri(subject, Some(vec!["urn"].into()))?.into())),
    strict("url", "schemes", |subject, call| {
        let part = |name| field(&split_url(&text(subject)), name).unwrap_or_default();
        let is_located = part("netloc").is_true() || part("scheme").as_str() == Some("file");
        Ok((is_uri(subject, call.optional("schemes")?)? && is_located).into())
    }),
];

fn is(subject: &Value, test: fn(&Value) -> bool) -> Outcome {
    Ok(test(&need(subject.clone())?).into())
}

fn leaves(subject: &Value, divisor: &Value, remainder: i64) -> Outcome {
    Ok((operate(subject, "%", divisor)? == remainder.into()).into())
}

fn has_flag(result: &Value, name: &str) -> Outcome<bool> {
    Ok(entries(result)?.get(&Value::from(name)).is_some_and(Value::is_true))
}

fn changed(result: &Value, _: &Call<'_>) -> Outcome {
    match field(result, "results").filter(is_list) {
        Some(all) if field(result, "changed").is_none() => {
            Ok(items(&all)?.iter().any(|one| has_flag(one, "changed").unwrap_or(false)).into())
        }
        _ => Ok(has_flag(result, "changed")?.into()),
    }
}

fn matches(subject: &Value, call: &Call<'_>, kind: &str) -> Outcome {
    let (whole, pattern) = (text(subject), call.text_or("pattern", "")?);
    let pattern = match kind {
        "match" | "search" => pattern,
        "fullmatch" => format!(r"\A(?:{pattern})\Z"),
        _ => return fail("match_type must be search, match or fullmatch"),
    };
    let found = regex::from_call(call, &pattern)?.find(whole.as_str()).map_err(TemplateError::new)?;
    Ok(found.is_some_and(|found| kind == "search" || found.start() == 0).into())
}

fn is_truthy(subject: &Value, call: &Call<'_>) -> Outcome<bool> {
    Ok(if call.flag("convert_bool")? { truth(subject) } else { None }.unwrap_or(subject.is_true()))
}

fn is_subset(small: &Value, large: &Value) -> Outcome {
    let large = Set::from_iter(&items(large)?);
    Ok(items(small)?.iter().all(|item| large.contains(item)).into())
}

fn path(subject: &Value) -> Outcome<&Path> {
    string(subject).map(Path::new)
}

fn identity(path: &Path) -> Outcome<(u64, u64)> {
    let metadata = path.metadata().map_err(|error| TemplateError::new(error).within(path.display()))?;
    Ok((metadata.dev(), metadata.ino()))
}

fn is_uri(subject: &Value, schemes: Option<Value>) -> Outcome<bool> {
    let scheme = field(&split_url(&text(subject)), "scheme").unwrap_or_default();
    schemes.map_or(Ok(true), |schemes| contains(&schemes, &scheme))
}
