//! Jinja as Ansible has it, with its filters, tests and lookups. A [`Templar`] evaluates a value, a condition or a file
//! against a [`Scope`], which holds the variables and says which of them may be templates themselves.
//!
//! This crate is internal to quorate, and has no stable API.

mod addresses;
mod blocking;
mod call;
mod chains;
mod compact;
mod compiler;
mod condition;
mod context;
mod convert;
mod data;
mod error;
mod filters;
mod functions;
mod jinja_tests;
mod limits;
mod lookups;
mod plugins;
mod program;
mod python;
mod render;
mod runtime;
mod scope;
mod syntax;
#[cfg(test)]
mod tests;
mod translate;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use compact::{History, lines};
pub use data::is_omit;
pub use python::json::to_json;
pub use python::text;
pub use scope::{Hosts, LazyValue, Scope};
pub use syntax::{Syntax, is_template};

use call::Arguments;
use compiler::Compiler;
use context::{Context, Engine};
use data::finish;
use error::{Outcome, if_defined};
use plugins::Plugins;
use program::{Form, Kind, Program};
use quorate_base::error::Result;
use quorate_inventory::{AnsibleVersion, Config, Unsafe, Value, Vault};

/// Evaluates templates. What it returns is plain data that must not be templated again.
///
/// An error in a template file names the file and line. For a string, the caller knows the place and adds it.
#[derive(Clone)]
pub struct Templar(Arc<Shared>);

struct Shared {
    compiler: Compiler,
    vault: Vault,
    config: Config,
    plugins: Plugins,
    version: AnsibleVersion,
    is_legacy: AtomicBool,
}

impl Templar {
    pub fn new(config: &Config, vault: &Vault) -> Result<Self> {
        let (version, plugins) = (config.ansible_version()?, Plugins::new(config));
        let is_legacy = (version < AnsibleVersion([2, 0, 0])).into();
        Ok(Self(Arc::new(Shared {
            compiler: Compiler::new(),
            vault: vault.clone(),
            config: config.clone(),
            plugins,
            version,
            is_legacy,
        })))
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub fn ansible_version(&self) -> AnsibleVersion {
        self.0.version
    }

    /// Whether the playbooks are written for Ansible 1.9, by the setting or by a keyword that only it knows.
    pub fn is_legacy(&self) -> bool {
        self.0.is_legacy()
    }

    pub fn note_legacy_keyword(&self) {
        self.0.is_legacy.store(true, Ordering::Relaxed);
    }

    /// Makes the plugins and collections in a playbook's or a role's folder available.
    pub fn add_plugins_from(&self, folder: &Path) {
        self.0.plugins.add_project(folder);
    }

    pub fn check_lookup(&self, name: &str) -> Result<()> {
        Ok(self.0.check_exists(Kind::Lookup, name)?)
    }

    /// Templates every string in the value. Keys and items that come to `omit` are left out.
    pub fn value(&self, value: &Value, scope: &Scope) -> Result<Value> {
        Ok(self.evaluate(value, scope)?)
    }

    /// As `value`, with `None` if it needs something undefined.
    pub fn value_if_defined(&self, value: &Value, scope: &Scope) -> Result<Option<Value>> {
        Ok(if_defined(self.evaluate(value, scope))?)
    }

    pub fn string(&self, source: &str, scope: &Scope) -> Result<String> {
        Ok(render::show(&self.evaluate(&source.into(), scope)?)?)
    }

    /// `None` if there is no such variable. One whose value needs something undefined is an error.
    pub fn variable(&self, name: &str, scope: &Scope) -> Result<Option<Value>> {
        let read = || finish(&self.context(scope).variable(name, &[])?);
        Ok(scope.contains(name).then(read).transpose()?)
    }

    /// Evaluates an expression written without braces. `None` if it needs something undefined.
    pub fn expression(&self, source: &str, scope: &Scope) -> Result<Option<Value>> {
        Ok(if_defined(render::expression(&self.context(scope), source).and_then(|value| finish(&value)))?)
    }

    /// Decides a `when`, or a list of them that must all hold.
    pub fn condition(&self, condition: &Value, scope: &Scope) -> Result<bool> {
        Ok(condition::holds(&self.context(scope), condition)?)
    }

    pub fn file(&self, path: &Path, syntax: &Syntax, scope: &Scope) -> Result<String> {
        Ok(render::file(&self.context(scope), path, syntax)?)
    }

    /// The items of `with_NAME: terms`, given the terms as they were written.
    pub fn lookup(&self, name: &str, terms: &Value, scope: &Scope) -> Result<Vec<Value>> {
        Ok(lookups::for_loop(&self.context(scope), name, terms)?)
    }

    /// Finds syntax errors and unknown filters, tests and lookups in every string of the value, evaluating nothing.
    pub fn check(&self, value: &Value) -> Result<()> {
        match value.as_str() {
            Some(source) if is_template(source) => self.known(self.0.compile(source, &Form::Inline)),
            _ if data::is_list(value) => data::items(value)?.iter().try_for_each(|item| self.check(item)),
            _ => data::entries(value).iter().flatten().try_for_each(|(_, item)| self.check(item)),
        }
    }

    pub fn check_condition(&self, condition: &Value) -> Result<()> {
        match condition.as_str().map(str::trim) {
            Some(source) if !source.is_empty() && !is_template(source) => {
                self.known(self.0.compile(source, &Form::Expression))
            }
            _ if data::is_list(condition) => {
                data::items(condition)?.iter().try_for_each(|one| self.check_condition(one))
            }
            _ => self.check(condition),
        }
    }

    pub fn check_file(&self, path: &Path, syntax: &Syntax) -> Result<()> {
        self.known(render::compile_file(&*self.0, path, syntax))
    }

    fn known(&self, compiled: Outcome<Arc<Program>>) -> Result<()> {
        for (kind, name, error) in &compiled?.unknown {
            if !self.0.plugins.has(*kind, name)? {
                return Err(error.clone().into());
            }
        }
        Ok(())
    }

    fn evaluate(&self, value: &Value, scope: &Scope) -> Outcome {
        finish(&self.context(scope).evaluate(value)?)
    }

    fn context(&self, scope: &Scope) -> Context {
        Context::new(self.0.clone(), scope)
    }
}

impl Engine for Shared {
    fn compile(&self, source: &str, form: &Form) -> Outcome<Arc<Program>> {
        self.compiler.compile(source, form)
    }

    fn execute(&self, program: &Program, root: Value) -> Outcome<String> {
        self.compiler.execute(program, root)
    }

    fn render_inline(&self, context: &Context, source: &str) -> Outcome {
        render::inline(context, source)
    }

    fn check_exists(&self, kind: Kind, name: &str) -> Outcome<()> {
        match translate::builtin(kind, name) {
            Err(error) if !self.plugins.has(kind, name)? => Err(error),
            _ => Ok(()),
        }
    }

    fn apply(&self, context: &Context, kind: Kind, name: &str, subject: &Value, arguments: &Arguments) -> Outcome {
        if kind == Kind::Lookup && !lookups::only_arranges_terms(name) {
            quorate_base::effects::permit()?;
        }
        match translate::builtin(kind, name) {
            Err(_) if self.plugins.has(kind, name)? => self.plugins.call(context, kind, name, subject, arguments),
            builtin => builtin?.apply(context, subject, arguments),
        }
    }

    fn version(&self) -> AnsibleVersion {
        self.version
    }

    fn is_legacy(&self) -> bool {
        self.is_legacy.load(Ordering::Relaxed)
    }

    fn config(&self) -> &Config {
        &self.config
    }

    fn vault(&self) -> &Vault {
        &self.vault
    }
}

/// Marks the value's strings as a host's, so that even among the operator's variables they are never evaluated.
pub fn literal(value: Value) -> Value {
    fn mark(value: &Value) -> Outcome<Option<Value>> {
        match value.as_str() {
            Some(text) => Ok(Some(Unsafe::value(text))),
            None => data::rebuild(value, mark),
        }
    }
    mark(&value).ok().flatten().unwrap_or(value)
}

/// Compiles a pattern in the syntax of Python's `re`.
pub fn regex(pattern: &str) -> Result<fancy_regex::Regex> {
    Ok(fancy_regex::Regex::clone(&*python::regex::compile(pattern)?))
}

/// Expands `\1` and `\g<name>` as the second argument of Python's `re.sub` does.
pub fn expand_groups(
    replacement: &str,
    regex: &fancy_regex::Regex,
    captures: &fancy_regex::Captures<'_, str>,
) -> Result<String> {
    let mut expanded = String::new();
    python::regex::Replacement::parse(replacement, regex)?.expand(captures, &mut expanded);
    Ok(expanded)
}
