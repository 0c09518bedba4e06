//! The filters that translated templates are made of.

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, Error, Output, State, Value, escape_formatter};

use super::call::Arguments;
use super::context::descend;
use super::data::{items, one_or_many};
use super::error::{Cause, TemplateError, defer, fail, need};
use super::functions;
use super::program::Kind;
use super::python::{format, methods, mutable, operators, text};
use super::render::{Piece, Rendering};

type Evaluated<T = Value> = Result<T, Error>;

pub fn install(environment: &mut Environment<'static>) {
    environment.add_filter("get", get);
    environment.add_filter("need", |value: Value| -> Evaluated { Ok(need(value)?) });
    environment.add_filter("each", |value: Value| -> Evaluated { Ok(items(&value)?.into()) });
    environment.add_filter("show", |state: &State<'_, '_>, value: Value| -> Evaluated<String> {
        Ok(Rendering::of(state)?.show(value)?)
    });
    environment
        .add_filter("given", |all: Vec<Value>| -> Value { all.into_iter().filter(|it| !it.is_undefined()).collect() });
    environment.add_filter("emit", emit);
    environment.add_filter("verbatim", verbatim);
    environment.set_formatter(write);
    environment.add_filter("store", store);
    environment.add_filter("admit", |value: Value, namespace: &Value| -> Evaluated {
        Ok(mutable::check_admission(namespace, &value).map(|()| value)?)
    });
    environment.add_filter("measure", |value: Value| -> Evaluated { Ok(mutable::check_size(&value).map(|()| value)?) });
    environment.add_filter("locate", locate);
    environment.add_filter("no_else", no_else);
    environment.add_filter("escape_if", escape_if);
    environment.add_filter("negate", |value: Value| -> Evaluated { Ok(operators::negate(&need(value)?)?) });
    environment.add_filter("operate", |left: &Value, symbol: &str, right: &Value| -> Evaluated {
        Ok(operators::operate(left, symbol, right)?)
    });
    environment.add_filter("slice", |value: &Value, start: &Value, stop: &Value, step: &Value| -> Evaluated {
        Ok(defer(operators::slice(value, start, stop, step))?)
    });
    environment.add_filter("filter", filter);
    environment.add_filter("test", test);
    environment.add_filter("function", function);
    environment.add_filter("method", method);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
}

/// `base` is undefined unless the template itself has set the name.
fn get(state: &State<'_, '_>, base: Value, name: &Value, keys: Rest<Value>) -> Evaluated {
    Ok(defer(match name.as_str() {
        Some(name) if base.is_undefined() => Rendering::of(state)?.variable(name, &keys),
        name => descend(base, name.unwrap_or_default(), &keys, 0),
    })?)
}

fn emit(state: &State<'_, '_>, value: Value) -> Evaluated<&'static str> {
    Rendering::of(state)?.emit(Piece::Computed(mutable::freeze(&need(value)?)?))?;
    Ok("")
}

fn verbatim(state: &State<'_, '_>, value: Value) -> Evaluated<&'static str> {
    Rendering::of(state)?.emit(Piece::Verbatim(value))?;
    Ok("")
}

/// minijinja collects what a macro, a block or a recursive loop writes without any limit, so it is counted here.
fn write(output: &mut Output<'_>, state: &mut State<'_, '_>, value: &Value) -> Evaluated<()> {
    if let Some(text) = value.as_str().filter(|text| !text.is_empty()) {
        Rendering::of(state)?.note_written(text)?;
    }
    escape_formatter(output, state, value)
}

fn store(state: &State<'_, '_>, value: Value) -> Evaluated {
    Ok(Rendering::of(state)?.store(value)?)
}

fn no_else(_: Value) -> Value {
    TemplateError::with_cause(Cause::NoElse, "the inline if has no else").into()
}

fn escape_if(body: Value, enabled: Value) -> Evaluated {
    Ok(if enabled.is_true() { fail("autoescape is not supported: use the escape filter")? } else { body })
}

/// Finds the first of the named files, and gives the name under which minijinja can load it.
fn locate(state: &State<'_, '_>, names: Value, optional: Option<bool>) -> Evaluated<String> {
    let rendering = Rendering::of(state)?;
    let mut missing = TemplateError::new("no file is named");
    for name in one_or_many(&need(names)?) {
        match rendering.context.scope.find_file("templates", text(&need(name)?)) {
            Ok(path) => return Ok(rendering.load(&path)?.name.clone()),
            Err(error) => missing = error.into(),
        }
    }
    if optional.is_some() { Ok("missing".into()) } else { Err(missing.into()) }
}

fn filter(state: &State<'_, '_>, subject: &Value, name: &str, arguments: Rest<ValueOrKwargs>) -> Evaluated {
    let context = &Rendering::of(state)?.context;
    let result = defer(context.apply(Kind::Filter, name, subject, &Arguments::from_values(&arguments.into_values())))?;
    context.note_filtered(name, &result);
    Ok(result)
}

fn test(state: &State<'_, '_>, subject: &Value, name: &str, arguments: Rest<ValueOrKwargs>) -> Evaluated {
    let context = &Rendering::of(state)?.context;
    Ok(defer(context.apply(Kind::Test, name, subject, &Arguments::from_values(&arguments.into_values())))?)
}

fn function(state: &State<'_, '_>, _: &Value, name: &str, arguments: Rest<ValueOrKwargs>) -> Evaluated {
    let context = &Rendering::of(state)?.context;
    Ok(defer(functions::call(context, name, &Arguments::from_values(&arguments.into_values())))?)
}

fn method(state: &mut State<'_, '_>, subject: Value, name: &str, arguments: Rest<ValueOrKwargs>) -> Evaluated {
    let (rendering, arguments) = (Rendering::of(state)?, arguments.into_values());
    let subject = match need(subject) {
        Ok(subject) => subject,
        Err(error) => return Ok(defer(Err(error))?),
    };
    if let ("format", Some(pattern)) = (name, subject.as_str()) {
        return Ok(defer(methods::settle_all(&arguments).and_then(|arguments| format::method(pattern, &arguments)))?);
    }
    match methods::call(&rendering.context, &subject, name, &Arguments::from_values(&arguments)) {
        Some(outcome) => Ok(defer(outcome)?),
        None if subject.as_object().is_some() => subject.call_method(state, name, &arguments),
        None => subject.call_method(state, name, &methods::settle_all(&arguments)?),
    }
}
