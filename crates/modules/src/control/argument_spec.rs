//! `validate_argument_spec`, which checks a role's variables against its `argument_specs`.

use itertools::Itertools;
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
    let faults = faults(&spec, &given, "");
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
        if !converts(item, item_kind) {
            found.push(format!("argument '{name}' is of type {} and cannot be converted to {item_kind}", item.kind()));
        } else if let Some(choices) = choices.as_ref().filter(|choices| !choices.contains(&template::text(item))) {
            found.push(format!(
                "value of {name} must be one of: {}, got: {}",
                choices.join(", "),
                template::text(item)
            ));
        } else if let Some((spec, given)) = rules.get("options").and_then(values::mapping).zip(values::mapping(item)) {
            found.extend(faults(&spec, &given, &format!("{name}.")));
        }
    }
    found
}

fn converts(value: &Value, kind: &str) -> bool {
    match kind {
        "bool" => values::boolean(value).is_ok(),
        "int" => values::integer(value).is_ok(),
        "float" => values::number(value).is_ok(),
        "list" => !is_mapping(value),
        "dict" => is_mapping(value) || value.as_str().is_some_and(|text| text.starts_with('{') || text.contains('=')),
        _ => true,
    }
}
