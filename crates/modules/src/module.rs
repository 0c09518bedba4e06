//! What a module declares about itself, and the checks that follow from it.

use std::sync::Arc;

use futures::future::{BoxFuture, OptionFuture};
use itertools::Itertools;
use quorate_base::error::{Error, Result};
use quorate_base::suggest::suggest;
use quorate_inventory::{Value, Vars};
use quorate_template::{Scope, Templar, is_template};

use super::behaviour::{ActionPlugin, Behaviour};
use super::external::External;
use super::host::{attributes, lock_path};
use super::parameters::{FREE_FORM, Parameter, Parameters};
use super::{ModuleContext, ModuleResult};

type Run = for<'a> fn(&'a ModuleContext) -> BoxFuture<'a, Result<ModuleResult>>;
type NameSets = &'static [&'static [&'static str]];

#[derive(Clone, Copy)]
enum Implementation {
    Native(Run),
    /// The playbook runner carries it out.
    ActionPlugin(ActionPlugin),
    External(&'static External),
    /// A real module that cannot run from this machine, and why.
    Unavailable(&'static Error),
}

/// A module's name, parameters and behaviour, and the code that carries it out.
pub struct Module {
    pub name: &'static str,
    aliases: &'static [&'static str],
    parameters: &'static [Parameter],
    shared: &'static [Parameter],
    exclusive: NameSets,
    one_of: NameSets,
    free_form: bool,
    open: bool,
    is_partial: bool,
    file_attributes: bool,
    needs_host: bool,
    check_mode: bool,
    runs_jobs: bool,
    probes_first: bool,
    behaviour: Behaviour,
    implementation: Implementation,
}

impl Module {
    const fn declare(name: &'static str, parameters: &'static [Parameter], implementation: Implementation) -> Self {
        Self {
            name,
            aliases: &[],
            parameters,
            shared: &[],
            exclusive: &[],
            one_of: &[],
            free_form: false,
            open: false,
            is_partial: false,
            file_attributes: false,
            needs_host: true,
            check_mode: true,
            runs_jobs: false,
            probes_first: false,
            behaviour: Behaviour::USUAL,
            implementation,
        }
    }

    pub const fn new(name: &'static str, parameters: &'static [Parameter], run: Run) -> Self {
        Self::declare(name, parameters, Implementation::Native(run))
    }

    /// A module that the runner carries out itself, since it acts on the run rather than on a host.
    pub const fn action_plugin(name: &'static str, parameters: &'static [Parameter], plugin: ActionPlugin) -> Self {
        Self::declare(name, parameters, Implementation::ActionPlugin(plugin)).hostless()
    }

    pub(super) fn external(name: &str, external: External) -> &'static Self {
        let check_mode = external.understands_check_mode();
        Self::discovered(name, Implementation::External(Box::leak(Box::new(external))), check_mode)
    }

    pub(super) fn unavailable(name: &str, cause: Error) -> &'static Self {
        let cause = cause.within(format_args!("the module `{name}` cannot run"));
        Self::discovered(name, Implementation::Unavailable(Box::leak(Box::new(cause))), true)
    }

    /// Modules that are found at run time last as long as the process, so that tasks treat all modules alike.
    fn discovered(name: &str, implementation: Implementation, check_mode: bool) -> &'static Self {
        Box::leak(Box::new(Self { check_mode, ..Self::declare(name.to_owned().leak(), &[], implementation).open() }))
    }

    /// Also takes parameters that are declared for several modules.
    pub const fn sharing(self, shared: &'static [Parameter]) -> Self {
        Self { shared, ..self }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// At most one parameter of each set may be given.
    pub const fn exclusive(self, exclusive: NameSets) -> Self {
        Self { exclusive, ..self }
    }

    /// At least one parameter of each set must be given.
    pub const fn one_of(self, one_of: NameSets) -> Self {
        Self { one_of, ..self }
    }

    /// Takes text that is not `key=value`, as the parameter [`FREE_FORM`].
    pub const fn free_form(self) -> Self {
        Self { free_form: true, ..self }
    }

    /// Takes parameters of any name, beside those declared.
    pub const fn open(self) -> Self {
        Self { open: true, ..self }
    }

    /// Lacks some of Ansible's parameters or choices. A task that names one gets Ansible's module, if that is installed.
    pub const fn partial(self) -> Self {
        Self { is_partial: true, ..self }
    }

    /// Takes `owner`, `group`, `mode` and the other parameters that Ansible's file modules share.
    pub const fn file_attributes(self) -> Self {
        Self { file_attributes: true, ..self }
    }

    pub const fn hostless(self) -> Self {
        Self { needs_host: false, ..self }
    }

    /// Cannot predict its effect, so `--check` skips it.
    pub const fn without_check_mode(self) -> Self {
        Self { check_mode: false, ..self }
    }

    /// Honours [`ModuleContext::job`] on the host.
    pub const fn with_jobs(self) -> Self {
        Self { runs_jobs: true, ..self }
    }

    /// Begins with a [probe](ModuleContext::probe), sets no facts, and changes nothing except through its shell.
    pub const fn probing_first(self) -> Self {
        Self { probes_first: true, ..self }
    }

    pub const fn behaving(self, behaviour: Behaviour) -> Self {
        Self { behaviour, ..self }
    }

    pub fn behaviour(&self) -> &Behaviour {
        &self.behaviour
    }

    pub fn as_action_plugin(&self) -> Option<ActionPlugin> {
        match self.implementation {
            Implementation::ActionPlugin(plugin) => Some(plugin),
            _ => None,
        }
    }

    /// Why a task that calls this module is bound to fail.
    pub fn obstacle(&self) -> Option<&Error> {
        match self.implementation {
            Implementation::Unavailable(cause) => Some(cause),
            _ => None,
        }
    }

    /// Whether a task with these arguments should go to Ansible's own module.
    pub fn lacks(&self, given: &Vars) -> bool {
        self.is_partial && self.check(given, false).is_err()
    }

    /// The programs of which a host with these variables needs one, to run this module. A built-in one needs none.
    pub fn interpreters(&self, templar: &Templar, scope: &Scope) -> Result<Vec<String>> {
        match self.implementation {
            Implementation::External(external) => external.interpreters(templar, scope),
            _ => Ok(Vec::new()),
        }
    }

    pub fn is_built_in(&self) -> bool {
        matches!(self.implementation, Implementation::Native(_) | Implementation::ActionPlugin(_))
    }

    pub fn is_free_form(&self) -> bool {
        self.free_form
    }

    pub fn needs_host(&self) -> bool {
        self.needs_host
    }

    pub fn probes_first(&self) -> bool {
        self.probes_first
    }

    pub fn runs_jobs(&self) -> bool {
        self.runs_jobs
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }

    fn declared(&self) -> impl Iterator<Item = &'static Parameter> {
        let of_files = if self.file_attributes { attributes::PARAMETERS } else { &[] };
        self.parameters.iter().chain(self.shared).chain(of_files)
    }

    /// The declaration for a name that a task used; `None` for one that passes through as it is.
    fn declaration(&self, name: &str) -> Result<Option<&'static Parameter>> {
        let found = self.declared().find(|parameter| parameter.names().any(|known| known == name));
        if found.is_some() || self.open || (self.free_form && name == FREE_FORM) {
            return Ok(found);
        }
        if name == FREE_FORM {
            return Err(Error::input(format!("{} takes only key=value parameters", self.name)));
        }
        let error = Error::input(format!("{} does not support the parameter `{name}`", self.name));
        Err(match suggest(name, self.declared().flat_map(Parameter::names)) {
            Some(near) => error.hint(format!("did you mean `{near}`?")),
            None if self.parameters.is_empty() => error,
            None => error.hint(format!("it takes {}", self.declared().map(|known| known.name).sorted().join(", "))),
        })
    }

    /// Checks what can be known before templating, and returns warnings. `complete` is false when
    /// more parameters may arrive at run time.
    pub fn check(&self, given: &Vars, complete: bool) -> Result<Vec<String>> {
        (self.behaviour.check_arguments)(given)?;
        let mut warnings = Vec::from_iter(self.obstacle().map(Error::to_string));
        let mut possible = Vec::new();
        let mut certain = Vec::new();
        for (name, value) in given {
            let declaration = self.declaration(name)?;
            let name = declaration.map_or(&**name, |parameter| parameter.name);
            possible.push(name);
            // A template may come to `omit`, so it counts against nothing yet.
            if let Some(parameter) = declaration.filter(|_| is_literal(value)) {
                warnings.extend(parameter.warning(&parameter.convert(value).map_err(|e| e.within(self.name))?));
                certain.push(name);
            }
        }
        self.check_exclusive(|name| certain.contains(&name))?;
        if complete {
            self.check_required(|name| possible.contains(&name))?;
        }
        Ok(warnings)
    }

    /// Gives templated parameters their main names, types and defaults.
    pub fn bind(&self, given: Vars) -> Result<Parameters> {
        let mut values = Vars::with_capacity(given.len() + self.parameters.len());
        for (name, value) in given {
            match self.declaration(&name)? {
                Some(_) if value.is_none() => {}
                Some(parameter) => {
                    let value = parameter.convert(&value).map_err(|error| error.within(self.name))?;
                    values.insert(Arc::from(parameter.name), value);
                }
                None => drop(values.insert(name, value)),
            }
        }
        self.check_exclusive(|name| values.contains_key(name))?;
        self.check_required(|name| values.contains_key(name))?;
        for parameter in self.declared() {
            if let Some(default) = parameter.default.filter(|_| !values.contains_key(parameter.name)) {
                values.insert(Arc::from(parameter.name), parameter.convert(&Value::from(default))?);
            }
        }
        Ok(Parameters::new(values))
    }

    fn check_exclusive(&self, given: impl Fn(&str) -> bool) -> Result<()> {
        match self.exclusive.iter().find(|set| set.iter().filter(|name| given(name)).count() > 1) {
            Some(set) => Err(self.invalid(format!("parameters are mutually exclusive: {}", set.join("|")))),
            None => Ok(()),
        }
    }

    fn check_required(&self, given: impl Fn(&str) -> bool) -> Result<()> {
        let missing = self.declared().filter(|it| it.required && !given(it.name)).map(|it| it.name).join(", ");
        if !missing.is_empty() {
            return Err(self.invalid(format!("missing required arguments: {missing}")));
        }
        match self.one_of.iter().find(|set| !set.iter().any(|name| given(name))) {
            Some(set) => {
                let names = set.iter().map(|&name| if name == FREE_FORM { "free-form text" } else { name }).join(", ");
                Err(self.invalid(format!("one of the following is required: {names}")))
            }
            None => Ok(()),
        }
    }

    fn invalid(&self, message: String) -> Error {
        Error::input(message).within(self.name)
    }

    /// An error means that the task failed with that message, or that the host was lost.
    pub async fn run(&self, mut call: ModuleContext) -> Result<ModuleResult> {
        if call.check && !self.check_mode {
            return Ok(ModuleResult::skip(format!("remote module ({}) does not support check mode", self.name)));
        }
        for parameter in self.declared().filter(|parameter| parameter.is_path()) {
            if let Some(path) = call.parameters.text(parameter.name) {
                let expanded = call.expand_path(path).await?;
                call.parameters.set(parameter.name, expanded);
            }
        }
        let edited = call.parameters.text("path").filter(|_| self.file_attributes);
        let _path_lock = OptionFuture::from(edited.map(|path| lock_path(&call, path))).await;
        match &self.implementation {
            Implementation::Native(run) => run(&call).await,
            Implementation::External(external) => external.run(&call).await,
            Implementation::Unavailable(cause) => Err(Error::clone(cause)),
            Implementation::ActionPlugin(_) => {
                Err(Error::input(format!("{} works only as a task of a play", self.name)))
            }
        }
    }
}

/// True for a value that templating will leave as it is.
fn is_literal(value: &Value) -> bool {
    match value.as_str() {
        Some(text) => !is_template(text),
        None => value.as_object().is_none() && !value.is_none(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARAMETERS: &[Parameter] = &[
        Parameter::path("path").required().aliases(&["dest"]),
        Parameter::text("state").choices(&["present", "absent"]).default("present"),
        Parameter::text("before"),
        Parameter::text("after"),
        Parameter::flag("force").default("no"),
    ];
    static SAMPLE: Module = Module::action_plugin("sample", PARAMETERS, ActionPlugin::Hook)
        .file_attributes()
        .exclusive(&[&["before", "after"]]);

    fn given(pairs: &[(&str, &str)]) -> Vars {
        pairs.iter().map(|&(name, value)| (Arc::from(name), Value::from(value))).collect()
    }

    fn refusal(pairs: &[(&str, &str)]) -> Error {
        SAMPLE.check(&given(pairs), true).unwrap_err()
    }

    #[test]
    fn binding_applies_aliases_types_and_defaults() {
        let bound = SAMPLE.bind(given(&[("dest", "/a"), ("force", "Yes")])).unwrap();
        assert_eq!(bound.text("path"), Some("/a"));
        assert_eq!(bound.text("state"), Some("present"));
        assert!(bound.flag("force"));
    }

    #[test]
    fn mistakes_are_found_before_templating() {
        assert_eq!(refusal(&[("path", "/a"), ("onwer", "x")]).hint.unwrap(), "did you mean `owner`?");
        assert_eq!(refusal(&[]).message, "sample: missing required arguments: path");
        assert!(refusal(&[("path", "/a"), ("state", "gone")]).message.contains("one of: present, absent, got: gone"));
        assert!(refusal(&[("path", "/a"), ("before", "x"), ("after", "y")]).message.contains("before|after"));
    }

    #[test]
    fn templates_are_left_for_run_time() {
        let pairs = [("path", "{{ p }}"), ("state", "{{ s }}"), ("before", "{{ omit }}"), ("after", "y")];
        assert_eq!(SAMPLE.check(&given(&pairs), true), Ok(vec![]));
        assert_eq!(SAMPLE.check(&given(&[]), false), Ok(vec![]));
    }

    #[test]
    fn a_decimal_mode_is_warned_of() {
        let with_mode = |mode: i64| {
            let mut parameters = given(&[("path", "/a")]);
            parameters.insert("mode".into(), mode.into());
            SAMPLE.check(&parameters, true).unwrap()
        };
        assert!(with_mode(755)[0].contains("01363"));
        assert!([0o644, 0o755, 0o777, 0o1777, 0o2775, 0o4755].iter().all(|&mode| with_mode(mode).is_empty()));
    }
}
