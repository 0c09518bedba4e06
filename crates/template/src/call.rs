//! How filters, tests, functions and methods are declared and receive their arguments.

use minijinja::Value;
use quorate_base::suggest::suggest;

use super::context::Context;
use super::convert::{text, truth};
use super::data::{self, settle, type_name};
use super::error::{Cause, Outcome, TemplateError, fail, need};
use super::limits::{MAX_ITEMS, check_text};

#[derive(Clone, Default)]
pub struct Arguments {
    pub positional: Vec<Value>,
    pub keywords: Vec<(String, Value)>,
}

impl Arguments {
    pub fn from_values(values: &[Value]) -> Self {
        match values.split_last() {
            Some((last, positional)) if last.is_kwargs() => {
                let keywords = data::entries(last).into_iter().flatten().map(|(name, value)| (text(&name), value));
                Self { positional: positional.to_vec(), keywords: keywords.collect() }
            }
            _ => Self { positional: values.to_vec(), keywords: Vec::new() },
        }
    }

    pub fn after(&self, skipped: usize) -> Self {
        Self { positional: self.positional.iter().skip(skipped).cloned().collect(), keywords: self.keywords.clone() }
    }

    fn settled(&self) -> Outcome<Self> {
        let keywords = self.keywords.iter().map(|(name, value)| Ok((name.clone(), settle(value)?)));
        let positional = self.positional.iter().map(settle).collect::<Outcome<_>>()?;
        Ok(Self { positional, keywords: keywords.collect::<Outcome<_>>()? })
    }
}

pub type Function = fn(&Value, &Call<'_>) -> Outcome;

pub struct Builtin {
    /// Its name and aliases, separated by spaces.
    pub names: &'static str,
    /// As in Python, separated by spaces: `*` takes any further positional arguments and `**` any keywords.
    parameters: &'static str,
    lazy: bool,
    function: Function,
}

/// Gets its subject and arguments with no error anywhere inside them.
pub const fn strict(names: &'static str, parameters: &'static str, function: Function) -> Builtin {
    Builtin { names, parameters, lazy: false, function }
}

/// Gets them as they are, and raises only the errors that it cannot do without.
pub const fn lazy(names: &'static str, parameters: &'static str, function: Function) -> Builtin {
    Builtin { names, parameters, lazy: true, function }
}

impl Builtin {
    pub fn apply(&self, context: &Context, subject: &Value, arguments: &Arguments) -> Outcome {
        let run = |subject: &Value, arguments: &Arguments| {
            let call = Call { context, parameters: self.parameters, arguments };
            call.check().and_then(|()| (self.function)(subject, &call)).and_then(within_limit).map_err(|error| {
                let name = self.names.split(' ').next().unwrap_or_default();
                if error.is_undefined() || matches!(error.cause, Cause::Recursion | Cause::Limit) {
                    error
                } else {
                    error.within(name)
                }
            })
        };
        if self.lazy { run(subject, arguments) } else { run(&settle(subject)?, &arguments.settled()?) }
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.names.split(' ').any(|own| own == name)
    }
}

/// Stops a filter that lengthens text from being applied again and again.
fn within_limit(result: Value) -> Outcome {
    check_text(result.as_str().map_or(0, str::len)).map(|()| result)
}

/// Builtins by name.
pub struct Registry {
    kind: &'static str,
    by_name: std::collections::HashMap<&'static str, &'static Builtin>,
}

impl Registry {
    /// Of two builtins with one name, the later wins.
    pub fn new(kind: &'static str, tables: &[&'static [Builtin]]) -> Self {
        let builtins = tables.iter().copied().flatten();
        Self { kind, by_name: builtins.flat_map(|one| one.names.split(' ').map(move |name| (name, one))).collect() }
    }

    pub fn find(&self, name: &str) -> Outcome<&'static Builtin> {
        const COLLECTIONS: [&str; 5] =
            ["ansible.builtin.", "ansible.legacy.", "ansible.utils.", "ansible.netcommon.", "community.general."];
        let short = COLLECTIONS.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        self.by_name.get(short).copied().ok_or_else(|| {
            let nearest = suggest(short, self.by_name.keys().copied());
            let advice = nearest.map(|known| format!("; did you mean '{known}'?")).unwrap_or_default();
            TemplateError::new(format_args!("no {} named '{name}'{advice}", self.kind))
        })
    }
}

pub struct Call<'a> {
    pub context: &'a Context,
    parameters: &'static str,
    pub arguments: &'a Arguments,
}

impl Call<'_> {
    fn positional_names(&self) -> impl Iterator<Item = &'static str> {
        self.parameters.split_whitespace().take_while(|name| !name.starts_with('*'))
    }

    fn check(&self) -> Outcome<()> {
        let declares = |name: &str| self.parameters.split_whitespace().any(|own| own == name);
        let (limit, given) = (self.positional_names().count(), self.arguments.positional.len());
        if given > limit && !declares("*") {
            return fail(format_args!("takes at most {limit} arguments, not {given}"));
        }
        match self.arguments.keywords.iter().find(|(name, _)| !declares(name) && !declares("**")) {
            Some((name, _)) => fail(format_args!("unexpected argument '{name}'")),
            None => Ok(()),
        }
    }

    /// The argument as given, even if it is `None` or undefined.
    pub fn given(&self, name: &str) -> Option<&Value> {
        debug_assert!(self.parameters.split_whitespace().any(|own| own == name || own == "**"), "undeclared: {name}");
        let positional = self.positional_names().zip(&self.arguments.positional).find(|(own, _)| *own == name);
        let keyword = || self.arguments.keywords.iter().find(|(own, _)| own == name).map(|(_, value)| value);
        positional.map(|(_, value)| value).or_else(keyword)
    }

    /// The positional arguments that `*` took.
    pub fn rest(&self) -> &[Value] {
        self.arguments.positional.get(self.positional_names().count()..).unwrap_or_default()
    }

    pub fn required(&self, name: &str) -> Outcome {
        need(
            self.given(name)
                .cloned()
                .ok_or_else(|| TemplateError::new(format_args!("the argument '{name}' is missing")))?,
        )
    }

    /// `None` counts as not given.
    pub fn optional(&self, name: &str) -> Outcome<Option<Value>> {
        self.given(name).filter(|value| !value.is_none()).cloned().map(need).transpose()
    }

    pub fn text(&self, name: &str) -> Outcome<String> {
        Ok(text(&self.required(name)?))
    }

    pub fn text_or(&self, name: &str, default: &str) -> Outcome<String> {
        Ok(self.optional(name)?.map_or_else(|| default.to_owned(), |value| text(&value)))
    }

    pub fn flag(&self, name: &str) -> Outcome<bool> {
        self.flag_or(name, false)
    }

    pub fn flag_or(&self, name: &str, default: bool) -> Outcome<bool> {
        Ok(self.optional(name)?.map_or(default, |value| truth(&value).unwrap_or(value.is_true())))
    }

    pub fn integer(&self, name: &str) -> Outcome<Option<i64>> {
        self.optional(name)?.map(|value| integer(&value).map_err(|error| error.within(name))).transpose()
    }

    /// An integer that counts things to be made, and so is bounded. A negative one is zero, as in Python.
    pub fn count(&self, name: &str) -> Outcome<Option<usize>> {
        match self.integer(name)?.map(|number| usize::try_from(number).unwrap_or(0)) {
            Some(count) if count > MAX_ITEMS => fail(format_args!("{name} is too large")),
            count => Ok(count),
        }
    }
}

pub fn integer(value: &Value) -> Outcome<i64> {
    value.as_i64().ok_or_else(|| TemplateError::new(format_args!("expected an integer, not {}", type_name(value))))
}

pub fn string(value: &Value) -> Outcome<&str> {
    value.as_str().ok_or_else(|| TemplateError::new(format_args!("expected a string, not {}", type_name(value))))
}
