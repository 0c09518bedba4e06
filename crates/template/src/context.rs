//! Resolves variables lazily: a value is templated when it is read, and only as far as it is read.

use std::cell::RefCell;
use std::fmt::{self, Write};
use std::iter::successors;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use minijinja::Value;
use minijinja::value::{Enumerator, Object};
use parking_lot::Mutex;
use quorate_base::effects;
use quorate_inventory::{AnsibleVersion, Config, Timestamp, Unsafe, Vault, Vaulted};

use super::call::Arguments;
use super::compact::is_compact;
use super::convert::repr;
use super::data::{self, Omit, type_name};
use super::error::{Cause, Outcome, TemplateError, need};
use super::limits::{Size, exceeded};
use super::program::{Form, Kind, Program};
use super::python::time;
use super::scope::Binding;
use super::{Scope, is_template};

/// How many templates may be waiting on each other.
const MAX_DEPTH: usize = 100;
/// How many other templates one may set off. Variables that each name the next ten times soon come to billions.
/// The tests take a lower limit, which a debug build reaches in good time.
const MAX_EXPANSIONS: usize = if cfg!(test) { 10_000 } else { 1_000_000 };
/// Each waiting template holds a frame of minijinja's interpreter, and a worker thread's stack fits only so many.
const DEPTH_ON_CALLERS_STACK: usize = 8;
const DEEP_STACK: usize = 256 << 20;
const ANSIBLE_2_19: AnsibleVersion = AnsibleVersion([2, 19, 0]);

/// The compiler and interpreter, as variables and builtins see them. They call each other, since a template reads
/// variables that are templates too, and this trait keeps the imports going one way.
pub trait Engine: Send + Sync {
    fn compile(&self, source: &str, form: &Form) -> Outcome<Arc<Program>>;
    fn execute(&self, program: &Program, root: Value) -> Outcome<String>;
    fn render_inline(&self, context: &Context, source: &str) -> Outcome;
    /// Fails unless it is built in or a plugin.
    fn check_exists(&self, kind: Kind, name: &str) -> Outcome<()>;
    fn apply(&self, context: &Context, kind: Kind, name: &str, subject: &Value, arguments: &Arguments) -> Outcome;
    fn version(&self) -> AnsibleVersion;
    /// Whether the playbooks are written for Ansible 1.9.
    fn is_legacy(&self) -> bool;
    fn config(&self) -> &Config;
    fn vault(&self) -> &Vault;

    /// A file's text, decrypted if need be.
    fn read_text(&self, path: &Path) -> Outcome<String> {
        Ok(quorate_base::text::decode(self.vault().read(path)?, path)?)
    }
}

/// One evaluation in one scope.
#[derive(Clone)]
pub struct Context {
    pub engine: Arc<dyn Engine>,
    pub scope: Scope,
    /// Set inside `hostvars[host]`.
    host: Option<Arc<str>>,
    waiting: Option<Arc<Waiting>>,
    /// Whether anything was read that the operator may not have written.
    tainted: Arc<AtomicBool>,
    /// What `to_json` and its like have given, in a version of Ansible that reads other text back as a value.
    serialized: Option<Arc<Mutex<Vec<Value>>>>,
}

/// A template that is being evaluated. The chain of these shows when a variable refers back to itself.
struct Waiting {
    name: String,
    source: Value,
    host: Option<Arc<str>>,
    outer: Option<Arc<Waiting>>,
    /// How many templates the outermost one of this host has set off.
    expansions: Arc<AtomicUsize>,
}

/// A variable, or a part of one, on the way to the value that an expression names.
pub enum Found<'a> {
    /// Not yet templated. The keys lead further into it.
    Raw(Value, &'a [Value]),
    Ready(Value),
}

impl Context {
    pub fn new(engine: Arc<dyn Engine>, scope: &Scope) -> Self {
        let serialized = (engine.version() < ANSIBLE_2_19).then(Arc::default);
        Self { engine, scope: scope.clone(), host: None, waiting: None, tainted: Arc::default(), serialized }
    }

    /// Calls a filter, test or lookup.
    pub fn apply(&self, kind: Kind, name: &str, subject: &Value, arguments: &Arguments) -> Outcome {
        self.engine.apply(self, kind, name, subject, arguments)
    }

    pub fn note_filtered(&self, filter: &str, result: &Value) {
        const MAKE_TEXT: [&str; 6] = ["string", "to_json", "to_nice_json", "tojson", "to_yaml", "to_nice_yaml"];
        if let Some(serialized) = &self.serialized
            && MAKE_TEXT.contains(&filter.rsplit('.').next().unwrap_or(filter))
        {
            serialized.lock().push(result.clone());
        }
    }

    /// Before 2.19, a template's output that is spelled as a list, a dictionary or a boolean becomes one.
    pub fn reads_back(&self, output: &str) -> bool {
        let is_spelled = output.starts_with(['[', '{']) || matches!(output, "True" | "False");
        let is_serialized = |all: &Mutex<Vec<Value>>| all.lock().iter().rev().any(|text| text.as_str() == Some(output));
        is_spelled && self.serialized.as_deref().is_some_and(|all| !is_serialized(all))
    }

    pub fn is_before_2_19(&self) -> bool {
        self.engine.version() < ANSIBLE_2_19 || self.engine.is_legacy()
    }

    pub fn with_scope(&self, scope: Scope) -> Self {
        Self { scope, ..self.clone() }
    }

    pub fn untainted(&self) -> Self {
        Self { tainted: Arc::default(), ..self.clone() }
    }

    pub fn taint(&self) {
        self.tainted.store(true, Ordering::Relaxed);
    }

    pub fn is_tainted(&self) -> bool {
        self.tainted.load(Ordering::Relaxed)
    }

    /// The value of `name.key.key`. Items that could not be templated are errors inside it.
    pub fn variable(&self, name: &str, keys: &[Value]) -> Outcome {
        match self.find(name, keys)? {
            Found::Raw(raw, rest) => descend(self.resolve(name, &raw), name, keys, keys.len() - rest.len()),
            Found::Ready(value) => Ok(value),
        }
    }

    /// Follows the keys as far as that needs no templating.
    pub fn find<'a>(&self, name: &str, keys: &'a [Value]) -> Outcome<Found<'a>> {
        let value = match (self.scope.get(name), name) {
            (Some(Binding::Template(raw)), _) => {
                let (mut raw, mut rest) = (raw.clone(), keys);
                while let [key, later @ ..] = rest
                    && (data::is_dictionary(&raw) || data::is_list(&raw))
                {
                    raw = step(&raw, name, &keys[..keys.len() - rest.len()], key)?;
                    rest = later;
                }
                return Ok(Found::Raw(raw, rest));
            }
            (Some(Binding::Final(value)), _) => {
                self.taint();
                value.clone()
            }
            (None, "omit") => Value::from_object(Omit),
            (None, "vars") => Value::from_object(Variables(self.clone())),
            (None, "hostvars") if self.scope.hosts().is_some() => Value::from_object(HostVariables(self.clone())),
            (None, _) => {
                return Err(TemplateError::undefined(match &self.host {
                    Some(host) => format!("'{name}' is undefined for host {host}"),
                    None => format!("'{name}' is undefined"),
                }));
            }
        };
        descend(value, name, keys, 0).map(Found::Ready)
    }

    /// Templates every string in a variable's value.
    pub fn resolve(&self, name: &str, raw: &Value) -> Value {
        let size = RefCell::new(Size::default());
        // Only a list or a dictionary adds up the results of several templates.
        let counted = |value: Value| match raw.as_object() {
            Some(_) => visit(&value, 0, &mut size.borrow_mut(), &mut |_, _| Ok(())).map(|()| value),
            None => Ok(value),
        };
        let template = |source: &Value, text: &str| {
            let value = self.nested(name, source, |context| self.engine.render_inline(context, text));
            match value.and_then(&counted).map_err(|error| name_variable(error, name)) {
                Err(error) if error.cause != Cause::Limit => Ok(error.into()),
                outcome => outcome,
            }
        };
        self.expand(raw, &template).unwrap_or_else(|error| Some(error.into())).unwrap_or_else(|| raw.clone())
    }

    /// Templates every string in a value that belongs to no variable.
    pub fn evaluate(&self, raw: &Value) -> Outcome {
        Ok(self.expand(raw, &|_, text| self.engine.render_inline(self, text))?.unwrap_or_else(|| raw.clone()))
    }

    /// Makes `!unsafe` and `!vault` scalars plain text, and templates nothing.
    pub fn unwrap_strings(&self, value: &Value) -> Outcome {
        Ok(self.expand(value, &|source, _| Ok(source.clone()))?.unwrap_or_else(|| value.clone()))
    }

    /// What relative paths and commands start from.
    pub fn base_directory(&self) -> PathBuf {
        let playbook = self.variable("playbook_dir", &[]).ok().and_then(|path| path.as_str().map(PathBuf::from));
        playbook.or(self.scope.search_path().last().cloned()).unwrap_or_else(|| ".".into())
    }

    fn expand(&self, raw: &Value, template: &dyn Fn(&Value, &str) -> Outcome) -> Outcome<Option<Value>> {
        if let Some(text) = raw.as_str() {
            is_template(text).then(|| template(raw, text)).transpose()
        } else if raw.as_object().is_none() || is_compact(raw) {
            Ok(None)
        } else if let Some(text) = raw.downcast_object_ref::<Unsafe>() {
            self.taint();
            Ok(Some(text.0.clone().into()))
        } else if let Some(Timestamp(text)) = raw.downcast_object_ref() {
            Ok(Some(time::from_yaml(text).unwrap_or_else(|| text.clone().into())))
        } else if let Some(secret) = raw.downcast_object_ref::<Vaulted>() {
            Ok(Some(secret.reveal().map_or_else(|error| TemplateError::from(error).into(), Value::from)))
        } else {
            data::rebuild(raw, |item| self.expand(item, template))
        }
    }

    /// Runs a template from inside another. Meeting the same `source` twice in the chain is a recursion error.
    pub fn nested(&self, name: &str, source: &Value, run: impl FnOnce(&Self) -> Outcome + Send) -> Outcome {
        let waiting: Vec<_> = successors(self.waiting.as_deref(), |waiting| waiting.outer.as_deref()).collect();
        if let Some(start) = waiting.iter().position(|other| other.source == *source && other.host == self.host) {
            let circle: Vec<_> = waiting[..=start].iter().rev().map(|other| other.name.as_str()).collect();
            let message = format!("recursive loop in variables: {} -> {name}", circle.join(" -> "));
            return Err(TemplateError::with_cause(Cause::Recursion, message));
        }
        let depth = waiting.len();
        let (host, outer) = (self.host.clone(), self.waiting.clone());
        let same_host = outer.as_ref().filter(|outer| outer.host == host);
        let expansions = same_host.map_or_else(Arc::default, |outer| outer.expansions.clone());
        if expansions.fetch_add(1, Ordering::Relaxed) > MAX_EXPANSIONS {
            let outermost = waiting.last().map_or(name, |outermost| &outermost.name);
            let message = format!("'{outermost}' expands to more than the limit of {MAX_EXPANSIONS} templates");
            return Err(TemplateError { names_variable: true, ..exceeded(message) });
        }
        let waiting = Arc::new(Waiting { name: name.to_owned(), source: source.clone(), host, outer, expansions });
        let inner = Self { waiting: Some(waiting), ..self.clone() };
        match depth {
            MAX_DEPTH => Err(TemplateError::with_cause(
                Cause::Recursion,
                format_args!("recursive loop: templates nest more than {MAX_DEPTH} deep"),
            )),
            DEPTH_ON_CALLERS_STACK => on_deep_stack(|| run(&inner)),
            _ => run(&inner),
        }
    }
}

pub fn on_deep_stack<T: Send>(run: impl FnOnce() -> Outcome<T> + Send) -> Outcome<T> {
    std::thread::scope(|threads| {
        let thread = std::thread::Builder::new()
            .stack_size(DEEP_STACK)
            .spawn_scoped(threads, effects::inherit(run))
            .map_err(TemplateError::new)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Names the variable whose template failed, since that is what the operator has to open.
fn name_variable(error: TemplateError, name: &str) -> TemplateError {
    if name.is_empty() || error.names_variable || error.cause == Cause::Recursion {
        return error;
    }
    TemplateError { message: format!("{}, in the value of '{name}'", error.message), names_variable: true, ..error }
}

/// Follows `keys[taken..]` into a value that needs no more templating.
pub fn descend(mut value: Value, name: &str, keys: &[Value], taken: usize) -> Outcome {
    for (position, key) in keys.iter().enumerate().skip(taken) {
        if let (Some(Variables(context)), Some(name)) = (value.downcast_object_ref(), key.as_str()) {
            return context.variable(name, &keys[position + 1..]);
        }
        value = step(&need(value)?, name, &keys[..position], key)?;
    }
    Ok(value)
}

fn step(container: &Value, name: &str, trail: &[Value], key: &Value) -> Outcome {
    data::item(container, &need(key.clone())?).ok_or_else(|| {
        let kind = if key.is_number() { "element" } else { "attribute" };
        let lack = format!("{} has no {kind} {}", type_name(container), repr(key));
        match name {
            "" => TemplateError::undefined(lack),
            _ => TemplateError::undefined(format_args!(
                "'{}' is undefined: {lack}",
                spell(&spell(name, trail), std::slice::from_ref(key))
            )),
        }
    })
}

/// `name.key[0]`.
pub fn spell(name: &str, keys: &[Value]) -> String {
    let mut spelling = name.to_owned();
    for key in keys {
        let _ = match key.as_str() {
            Some(word) if word.chars().all(|letter| letter.is_alphanumeric() || letter == '_') => {
                write!(spelling, ".{word}")
            }
            _ => write!(spelling, "[{}]", repr(key)),
        };
    }
    spelling
}

/// `vars`, or `hostvars[host]`.
struct Variables(Context);

impl Object for Variables {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str().filter(|name| self.0.scope.contains(name))?;
        Some(self.0.variable(name, &[]).unwrap_or_else(Value::from))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.scope.names().into_iter().map(Value::from).collect())
    }
}

/// `hostvars`.
struct HostVariables(Context);

impl Object for HostVariables {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let scope = self.0.scope.of_host(key.as_str()?)?;
        Some(Value::from_object(Variables(Context { scope, host: key.to_str(), ..self.0.clone() })))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.scope.hosts().iter().flat_map(|hosts| hosts.names()).map(Value::from).collect())
    }
}

/// Whether reading the value's items runs templates.
pub fn is_lazy(value: &Value) -> bool {
    value.downcast_object_ref::<Variables>().is_some() || value.downcast_object_ref::<HostVariables>().is_some()
}

/// Calls `each` with every container in the value and its depth, and fails if the value is beyond the limits.
/// It runs no template, and raises no error that the value holds.
pub fn visit(
    value: &Value,
    depth: usize,
    size: &mut Size,
    each: &mut impl FnMut(&Value, usize) -> Outcome<()>,
) -> Outcome<()> {
    size.add(value, depth)?;
    let Some(object) = value.as_object().filter(|_| !is_lazy(value) && !is_compact(value)) else { return Ok(()) };
    each(value, depth)?;
    if data::is_list(value) {
        return object.try_iter().into_iter().flatten().try_for_each(|item| visit(&item, depth + 1, size, each));
    }
    for (key, item) in object.try_iter_pairs().into_iter().flatten() {
        visit(&key, depth + 1, size, each)?;
        if !size.has_counted(&item) {
            visit(&item, depth + 1, size, each)?;
            size.note_counted(&key, &item);
        }
    }
    Ok(())
}

impl fmt::Debug for Variables {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("vars")
    }
}

impl fmt::Debug for HostVariables {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("hostvars")
    }
}
