//! Global functions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use minijinja::value::{Object, ObjectRepr};
use minijinja::{ErrorKind, State, Value};

use super::call::{Arguments, Builtin, Call, integer, lazy, strict};
use super::context::{Context, visit};
use super::data::{dictionary, list};
use super::error::{Outcome, TemplateError, fail};
use super::limits::Size;
use super::lookups;
use super::python::mutable::{build_dictionary, thaw};
use super::python::operators::{steps, whole};
use super::python::time;

static FUNCTIONS: &[Builtin] = &[
    lazy("lookup", "name * **", |_, call| lookups::for_expression(call, false)),
    lazy("query q", "name * **", |_, call| lookups::for_expression(call, true)),
    lazy("dict", "* **", |_, call| Ok(Value::from_object(build_dictionary(call)?))),
    lazy("namespace", "* **", |_, call| {
        let members = build_dictionary(call)?.into_iter().map(|(name, value)| Ok((name, thaw(value)?)));
        let members = dictionary(members.collect::<Outcome<Vec<_>>>()?);
        Ok(minijinja::functions::namespace(Some(members.into()))?)
    }),
    strict("range", "*", range),
    strict("now", "utc fmt", time::now),
    strict("undef", "hint", |_, call| {
        Err(TemplateError::undefined(call.text_or("hint", "a mandatory variable has not been set")?))
    }),
    strict("cycler", "*", |_, call| match call.rest() {
        [] => fail("needs at least one item"),
        items => {
            // The limit on nesting cannot see inside a cycler.
            visit(&list(items), 0, &mut Size::default(), &mut |part, _| match part.downcast_object_ref::<Cycler>() {
                Some(_) => fail("a cycler cannot hold another"),
                None => Ok(()),
            })?;
            Ok(Value::from_object(Cycler { items: items.to_vec(), turns: 0.into() }))
        }
    }),
    strict("joiner", "sep", |_, call| {
        Ok(Value::from_object(Joiner { separator: call.text_or("sep", ", ")?, calls: 0.into() }))
    }),
];

pub fn exists(name: &str) -> bool {
    FUNCTIONS.iter().any(|function| function.is_called(name))
}

pub fn call(context: &Context, name: &str, arguments: &Arguments) -> Outcome {
    match FUNCTIONS.iter().find(|function| function.is_called(name)) {
        Some(function) => function.apply(context, &Value::from(()), arguments),
        None => fail(format_args!("no function named '{name}'")),
    }
}

fn range(_: &Value, call: &Call<'_>) -> Outcome {
    let numbers = match call.rest().iter().map(|bound| integer(bound).map(i128::from)).collect::<Outcome<Vec<_>>>()?[..]
    {
        [stop] => steps(0, stop, 1),
        [start, stop] => steps(start, stop, 1),
        [start, stop, step] => steps(start, stop, step),
        _ => return fail("takes one to three integers"),
    };
    Ok(list(numbers?.map(whole)))
}

#[derive(Debug)]
struct Cycler {
    items: Vec<Value>,
    turns: AtomicUsize,
}

impl Object for Cycler {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        (key.as_str()? == "current").then(|| self.items[self.turns.load(Ordering::Relaxed) % self.items.len()].clone())
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        _: &[Value],
    ) -> Result<Value, minijinja::Error> {
        match name {
            "next" => Ok(self.items[self.turns.fetch_add(1, Ordering::Relaxed) % self.items.len()].clone()),
            "reset" => {
                self.turns.store(0, Ordering::Relaxed);
                Ok(().into())
            }
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }
}

#[derive(Debug)]
struct Joiner {
    separator: String,
    calls: AtomicUsize,
}

impl Object for Joiner {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(self: &Arc<Self>, _: &mut State<'_, '_>, _: &[Value]) -> Result<Value, minijinja::Error> {
        Ok(if self.calls.fetch_add(1, Ordering::Relaxed) == 0 { "" } else { &self.separator }.into())
    }
}
