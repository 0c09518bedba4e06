//! Runs one template and puts its output together.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use minijinja::value::Object;
use minijinja::{State, Value};
use parking_lot::Mutex;
use quorate_inventory::{Vars, python_literal};

use super::context::{Context, Engine, Found, descend, on_deep_stack, spell};
use super::data::{finish, is_omit};
use super::error::{Outcome, TemplateError, fail};
use super::limits::{check_items, check_text, check_written};
use super::program::{Form, Program};
use super::python::{mutable, text, time};
use super::syntax::Syntax;

const RENDERING: &str = "__rendering";

/// A piece of an inline template's output. Of a file's, only the first two computed ones are kept.
pub enum Piece {
    /// Text that stood outside the braces.
    Verbatim(Value),
    Computed(Value),
}

/// The state of one run of one template. minijinja sees it as the root context.
pub struct Rendering {
    pub context: Context,
    program: Arc<Program>,
    mutable: AtomicBool,
    /// A variable keeps its value throughout a template, even if it is random or a lookup.
    resolved: Mutex<HashMap<String, Value>>,
    pieces: Mutex<Vec<Piece>>,
    /// The length of those pieces that are text.
    bytes: AtomicUsize,
    /// The length of all that was written as text, whether to the output or within a macro or block.
    written: AtomicUsize,
}

impl Rendering {
    pub fn of(state: &State<'_, '_>) -> Outcome<Arc<Self>> {
        let rendering = state.lookup(RENDERING).and_then(|root| root.downcast_object());
        rendering.ok_or_else(|| TemplateError::new(format_args!("the name {RENDERING} is reserved")))
    }

    pub fn variable(&self, name: &str, keys: &[Value]) -> Outcome {
        if self.is_mutable() {
            let read = || self.context.variable(name, &[]).and_then(|value| self.store(value));
            let whole = self.remember(name.to_owned(), || read().unwrap_or_else(Value::from));
            return descend(whole, name, keys, 0);
        }
        match self.context.find(name, keys)? {
            Found::Ready(value) => Ok(value),
            Found::Raw(raw, []) if raw.as_object().is_none() && !raw.as_str().is_some_and(super::is_template) => {
                Ok(raw)
            }
            Found::Raw(raw, rest) => {
                let taken = keys.len() - rest.len();
                let value = self.remember(spell(name, &keys[..taken]), || self.context.resolve(name, &raw));
                descend(value, name, keys, taken)
            }
        }
    }

    fn remember(&self, path: String, resolve: impl FnOnce() -> Value) -> Value {
        self.resolved.lock().entry(path).or_insert_with(resolve).clone()
    }

    /// The value as a variable of this template holds it.
    pub fn store(&self, value: Value) -> Outcome {
        if self.is_mutable() { mutable::thaw(value) } else { Ok(value) }
    }

    fn is_mutable(&self) -> bool {
        self.mutable.load(Ordering::Relaxed)
    }

    pub fn emit(&self, piece: Piece) -> Outcome<()> {
        let (Piece::Verbatim(value) | Piece::Computed(value)) = &piece;
        let length = value.as_str().map_or(0, str::len);
        let mut pieces = self.pieces.lock();
        pieces.push(piece);
        // Text that is only passed on is not made here.
        let total = self.bytes.fetch_add(length, Ordering::Relaxed) + length;
        check_text(if pieces.len() > 1 { total } else { 0 })?;
        check_items(pieces.len())
    }

    pub fn note_written(&self, text: &str) -> Outcome<()> {
        check_written(self.written.fetch_add(text.len(), Ordering::Relaxed) + text.len())
    }

    pub fn show(&self, value: Value) -> Outcome<String> {
        let shown = show(&value)?;
        let mut pieces = self.pieces.lock();
        if self.program.path.is_some() && pieces.len() < 2 && !value.is_none() {
            pieces.push(Piece::Computed(value));
        }
        Ok(shown)
    }

    /// Compiles a file for `include`, `import` or `extends`.
    pub fn load(&self, path: &Path) -> Outcome<Arc<Program>> {
        let program = compile_file(&*self.context.engine, path, &self.program.syntax)?;
        self.mutable.fetch_or(program.mutates, Ordering::Relaxed);
        Ok(program)
    }
}

impl Object for Rendering {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        (key == RENDERING).then(|| Value::from_dyn_object(self.clone()))
    }
}

impl fmt::Debug for Rendering {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(RENDERING)
    }
}

fn run(context: &Context, program: &Arc<Program>) -> Outcome<(String, Vec<Piece>)> {
    let rendering = Arc::new(Rendering {
        context: context.clone(),
        program: program.clone(),
        mutable: program.mutates.into(),
        resolved: Mutex::default(),
        pieces: Mutex::default(),
        bytes: AtomicUsize::new(0),
        written: AtomicUsize::new(0),
    });
    let execute = || context.engine.execute(program, Value::from_dyn_object(rendering.clone()));
    let output = if program.recurses { on_deep_stack(execute) } else { execute() }?;
    Ok((output, std::mem::take(&mut *rendering.pieces.lock())))
}

pub fn pieces(context: &Context, source: &str) -> Outcome<Vec<Piece>> {
    Ok(run(context, &context.engine.compile(source, &Form::Inline)?)?.1)
}

/// A template whose whole output is one expression has that expression's value, of whatever type.
pub fn inline(context: &Context, source: &str) -> Outcome {
    let program = context.engine.compile(source, &Form::Inline)?;
    let mut pieces = run(context, &program)?.1;
    if pieces.len() > 1 {
        pieces.retain(|piece| !matches!(piece, Piece::Computed(value) if value.is_none()));
    }
    if let [Piece::Computed(value)] = &pieces[..]
        && (program.trailing_newlines == 0 || value.as_str().is_none())
    {
        return Ok(value
            .as_str()
            .filter(|text| context.reads_back(text))
            .map_or_else(|| value.clone(), python_literal));
    }
    let mut output = String::new();
    for Piece::Verbatim(value) | Piece::Computed(value) in &pieces {
        output += &show(value)?;
        check_text(output.len())?;
    }
    let output = restore_newlines(output, &program);
    let is_value = context.reads_back(&output) || is_older_idiom(context, &pieces, &output, &program);
    Ok(if is_value { python_literal(&output) } else { output.into() })
}

/// Until 2.19 Ansible read booleans, lists and dictionaries back from text. Two idioms depend on that, and would go
/// quietly wrong as text: `{% if x %}True{% else %}False{% endif %}` and `[{% for x in y %}'{{ x }}',{% endfor %}]`.
/// JSON stays text, since it would be written out again with other quotes.
fn is_older_idiom(context: &Context, pieces: &[Piece], output: &str, program: &Program) -> bool {
    let is_json = || output.contains('"') && serde_json::from_str::<serde_json::Value>(output).is_ok();
    let is_word = pieces.len() == 1 && matches!(output, "True" | "False");
    let is_built = program.loops && output.starts_with(['[', '{']) && (context.engine.is_legacy() || !is_json());
    let is_written = matches!(pieces.first(), Some(Piece::Verbatim(_)));
    is_written && (is_word || is_built)
}

pub fn expression(context: &Context, source: &str) -> Outcome {
    match run(context, &context.engine.compile(source, &Form::Expression)?)?.1.pop() {
        Some(Piece::Computed(value)) => Ok(value),
        _ => fail("the expression is empty"),
    }
}

pub fn file(context: &Context, path: &Path, syntax: &Syntax) -> Outcome<String> {
    let program = compile_file(&*context.engine, path, syntax)?;
    let directories = context.scope.search_path().iter().cloned().chain(path.parent().map(Path::to_owned));
    let mut scope = context.scope.with_search_path(directories.collect::<Arc<[PathBuf]>>());
    scope = scope.with_values(Arc::new(file_variables(path)));
    if !scope.contains("ansible_managed") {
        let managed = context.engine.config().get("defaults", "ansible_managed", &[]);
        let managed = managed.as_deref().unwrap_or("Ansible managed").replace("{file}", &path.to_string_lossy());
        let managed = managed.replace("{host}", &host_name()).replace("{uid}", &owner(path));
        scope = scope.with_templates(Arc::new(Vars::from_iter([("ansible_managed".into(), managed.into())])));
    }
    let (output, pieces) = run(&context.with_scope(scope), &program)?;
    // From 2.19, a file that gives nothing, or only one value that is not text, gets no newline after it.
    let gets_newlines = match &pieces[..] {
        [] => !output.is_empty() || program.is_blank,
        [Piece::Computed(value)] if !is_text(value) => show(value)? != output,
        _ => true,
    };
    Ok(if gets_newlines || context.is_before_2_19() { restore_newlines(output, &program) } else { output })
}

fn is_text(value: &Value) -> bool {
    finish(value).is_ok_and(|value| value.as_str().is_some())
}

pub fn compile_file(engine: &dyn Engine, path: &Path, syntax: &Syntax) -> Outcome<Arc<Program>> {
    engine.compile(&engine.read_text(path)?, &Form::File(path.to_owned(), Box::new(syntax.clone())))
}

fn file_variables(path: &Path) -> Vars {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    Vars::from_iter([
        ("template_uid".into(), owner(path).into()),
        ("template_mtime".into(), path.metadata().and_then(|file| file.modified()).ok().and_then(time::local).into()),
        ("template_run_date".into(), time::local(SystemTime::now()).into()),
        ("template_fullpath".into(), absolute.to_string_lossy().into()),
        ("template_host".into(), host_name().into()),
    ])
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn owner(path: &Path) -> String {
    use std::os::unix::fs::MetadataExt;
    static USERS: LazyLock<String> = LazyLock::new(|| std::fs::read_to_string("/etc/passwd").unwrap_or_default());
    let id = path.metadata().map(|metadata| metadata.uid().to_string()).unwrap_or_default();
    let entry = USERS.lines().find(|entry| entry.split(':').nth(2) == Some(&id));
    entry.and_then(|entry| entry.split(':').next()).map_or(id, str::to_owned)
}

/// A value as it appears among text: Python's spelling, except that `None` is nothing.
pub fn show(value: &Value) -> Outcome<String> {
    let shown = if value.is_none() || is_omit(value) { String::new() } else { text(&finish(value)?) };
    check_text(shown.len()).map(|()| shown)
}

/// Jinja drops a template's last newline, and Ansible puts back as many as the source ended with.
fn restore_newlines(mut output: String, program: &Program) -> String {
    let present = output.len() - output.trim_end_matches('\n').len();
    output.push_str(&program.syntax.newline_sequence.repeat(program.trailing_newlines.saturating_sub(present)));
    output
}
