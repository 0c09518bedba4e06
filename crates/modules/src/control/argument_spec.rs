//! `validate_argument_spec`, which checks a role's variables against its `argument_specs`.

use itertools::Itertools;
use minijinja::value::ValueKind;
use quorate_base::error::Result;
use quorate_inventory::value::is_mapping;
use quorate_inventory::{Value, Vars};
use quorate_template as template;

use crate::values;
use crate::{Module, ModuleContext, ModuleResult, Parameter};

const PARAMETERS: &[Parameter] = &[Parameter::map("argument_spec").required(), Parameter::map("provided_arguments")];
pub static VALIDATE_ARGUMENT_SPEC: Module =
    Module::new("validate_argument_spec", PARAMETERS, |call| Box::pin(run(call))).hostless();

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let mapping = |name| call.parameters.value(name).and_then(values::mapping).unwrap_or_default();
    let spec = mapping("argument_spec");
    let mut given = Vars::new();
    for name in spec.keys() {
        given.extend(call.templar.variable(name, &call.scope)?.map(|value| (name.clone(), value)));
    }
    given.extend(mapping("provided_arguments"));
    let faults = faults(&spec, &with_main_names(&spec, given), "");
    if faults.is_empty() {
        return Ok(ModuleResult::new(false).with("msg", "The arg spec validation passed"));
    }
    Ok(ModuleResult::failure(format!("Validation of arguments failed:\n{}", faults.join("\n")))
        .with("argument_errors", faults))
}

fn faults(spec: &Vars, given: &Vars, within: &str) -> Vec<String> {
    let unknown = given.keys().filter(|name| !spec.contains_key(*name));
    let mut found = unknown.map(|name| format!("{within}{name} is not a supported parameter")).collect_vec();
    for (name, rules) in spec {
        let (name, value) = (format!("{within}{name}"), given.get(name).filter(|value| !value.is_none()));
        let rules = values::mapping(rules).unwrap_or_default();
        match value {
            Some(value) => found.extend(value_faults(&name, value, &rules)),
            None if rules.get("required").is_some_and(Value::is_true) => {
                found.push(format!("missing required arguments: {name}"))
            }
            None => {}
        }
    }
    found
}

fn value_faults(name: &str, value: &Value, rules: &Vars) -> Vec<String> {
    let word = |key: &str| rules.get(key).and_then(Value::as_str);
    let kind = word("type").unwrap_or("str");
    let (items, item_kind) = match kind {
        "list" if !is_mapping(value) => (values::list(value), word("elements").unwrap_or("raw")),
        _ => (vec![value.clone()], kind),
    };
    let choices = rules.get("choices").map(|choices| values::list(choices).iter().map(template::text).collect_vec());
    let mut found = Vec::new();
    for item in &items {
        let Some(item) = &convert(item, item_kind) else {
            found.push(format!("argument '{name}' is of type {} and cannot be converted to {item_kind}", item.kind()));
            continue;
        };
        if let Some(choices) = choices.as_ref().filter(|choices| !choices.iter().any(|choice| is_choice(item, choice)))
        {
            found.push(format!(
                "value of {name} must be one of: {}, got: {}",
                choices.join(", "),
                template::text(item)
            ));
        } else if let Some((spec, given)) = rules.get("options").and_then(values::mapping).zip(values::mapping(item)) {
            let given = with_main_names(&spec, given);
            found.extend(faults(&spec, &given, &format!("{name}.")));
            found.extend(
                combination_faults(rules, &spec, &given).iter().map(|fault| format!("{fault} found in {name}")),
            );
        }
    }
    found
}

fn with_main_names(spec: &Vars, mut given: Vars) -> Vars {
    for (name, rules) in spec {
        for alias in values::list(&rules.get_attr("aliases").unwrap_or_default()) {
            if let Some(value) = given.shift_remove(template::text(&alias).as_str()) {
                given.insert(name.clone(), value);
            }
        }
    }
    given
}

/// Applies the rules that say which options go together.
fn combination_faults(rules: &Vars, spec: &Vars, given: &Vars) -> Vec<String> {
    let value = |name: &str| given.get(name).cloned().or_else(|| spec.get(name)?.get_attr("default").ok());
    let has = |name: &&String| value(name).is_some_and(|value| !value.is_undefined() && !value.is_none());
    let entries = |rule: &str| rules.get(rule).map(values::list).unwrap_or_default();
    let sets = |rule| entries(rule).iter().map(values::names).collect_vec();
    let mut found = Vec::new();
    for set in sets("mutually_exclusive") {
        let is_broken = set.iter().filter(|name| given.contains_key(name.as_str())).count() > 1;
        found.extend(is_broken.then(|| format!("parameters are mutually exclusive: {}", set.join("|"))));
    }
    for set in sets("required_together").iter().filter(|set| !set.iter().map(|name| has(&name)).all_equal()) {
        found.push(format!("parameters are required together: {}", set.join(", ")));
    }
    for set in sets("required_one_of").iter().filter(|set| set.iter().filter(has).count() == 0) {
        found.push(format!("one of the following is required: {}", set.join(", ")));
    }
    for entry in entries("required_if") {
        let [name, wanted, needed, any @ ..] = &values::list(&entry)[..] else { continue };
        let (name, needed) = (template::text(name), values::names(needed));
        let enough = if any.first().is_some_and(Value::is_true) { 1 } else { needed.len() };
        let applies = value(&name).is_some_and(|value| is_choice(&value, &template::text(wanted)));
        if applies && needed.iter().filter(has).count() < enough {
            found.push(format!(
                "{name} is {wanted} but these are missing: {}",
                needed.iter().filter(|it| !has(it)).join(", ")
            ));
        }
    }
    for (name, needed) in rules.get("required_by").and_then(values::mapping).unwrap_or_default() {
        let missing = values::names(&needed).iter().filter(|other| !has(other)).join(", ");
        if has(&&name.to_string()) && !missing.is_empty() {
            found.push(format!("missing parameter(s) required by '{name}': {missing}"));
        }
    }
    found
}

/// YAML turns the choice `yes` into a boolean before it is seen here.
fn is_choice(value: &Value, choice: &str) -> bool {
    template::text(value) == choice
        || (value.kind() == ValueKind::Bool && values::boolean(&choice.into()) == Ok(value.is_true()))
}

fn convert(value: &Value, kind: &str) -> Option<Value> {
    let is_pairs = || value.as_str().is_some_and(|text| text.starts_with('{') || text.contains('='));
    match kind {
        "bool" => values::boolean(value).ok().map(Value::from),
        "int" => values::integer(value).ok().map(Value::from),
        "float" => values::number(value).ok().map(|_| value.clone()),
        "list" if is_mapping(value) => None,
        "dict" if !is_mapping(value) && !is_pairs() => None,
        _ => Some(value.clone()),
    }
}
