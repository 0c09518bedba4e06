//! Works out the items of `loop` and `with_*`, and their `loop_control` variables.

use std::sync::Arc;

use quorate_base::error::{Error, Result};
use quorate_inventory::Value;
use quorate_inventory::value::is_mapping;
use quorate_modules::values;
use quorate_template::{self as template, Scope};

use super::result::Item;
use super::task::TaskRun;
use crate::model::Loop;

/// The lookups to which Ansible 1.9 gave a variable's name without `{{ }}`, as the whole value or as each term.
const BARE_SOURCE: &[&str] =
    &["items", "dict", "list", "flattened", "indexed_items", "random_choice", "nested", "together", "cartesian"];
const BARE_TERMS: &[&str] = &["nested", "together", "cartesian", "flattened"];

/// `None` if the task is to run once, without an item.
pub fn items(task: &TaskRun, scope: &Scope) -> Result<Option<Vec<Item>>> {
    let Some(looping) = &task.task.looping else { return Ok(None) };
    match loop_values(task, looping, scope) {
        Ok(values) => with_variables(task, looping, &values, scope).map(Some),
        // A `when` may be there to guard against the very variable that the loop lacks.
        Err(_) if task.unmet_condition(scope).is_ok_and(|unmet| unmet.is_some()) => Ok(None),
        Err(error) => Err(error),
    }
}

fn loop_values(task: &TaskRun, looping: &Loop, scope: &Scope) -> Result<Vec<Value>> {
    let templar = task.templar();
    let Some(lookup) = looping.lookup.as_deref() else {
        let source = templar.value(&looping.source, scope).map_err(|error| error.within("loop"))?;
        return match values::is_list(&source) {
            true => Ok(values::list(&source)),
            false => Err(Error::input(format!("`loop` needs a list, and was given a {}", source.kind()))
                .hint("`dict2items` makes one of a mapping, and `query` of a lookup")),
        };
    };
    let terms = with_bare_names(task, lookup, &looping.source, scope)?;
    let found = templar.lookup(lookup, &terms, &scope.with_action(&task.task.action_name));
    found.map_err(|error| error.within(format_args!("with_{lookup}")))
}

fn with_bare_names(task: &TaskRun, lookup: &str, source: &Value, scope: &Scope) -> Result<Value> {
    // These two lookups can do nothing with a word.
    let is_word = !task.templar().is_legacy() && !matches!(lookup, "dict" | "subelements");
    if !values::is_list(source) {
        return if BARE_SOURCE.contains(&lookup) {
            bare(task, source, scope, true, is_word)
        } else {
            Ok(source.clone())
        };
    }
    let is_bare = |index| BARE_TERMS.contains(&lookup) || (lookup == "subelements" && index == 0);
    let terms = values::list(source).into_iter().enumerate();
    terms
        .map(|(index, term)| if is_bare(index) { bare(task, &term, scope, false, is_word) } else { Ok(term) })
        .collect()
}

/// In the dialect of 1.9, text that names a list or a mapping stands for it. Any other text is itself.
fn bare(task: &TaskRun, term: &Value, scope: &Scope, is_whole: bool, is_word: bool) -> Result<Value> {
    let Some(text) = term.as_str().filter(|text| !template::is_template(text)) else { return Ok(term.clone()) };
    match task.templar().expression(text, scope) {
        Ok(Some(value)) if (values::is_list(&value) || is_mapping(&value)) && is_word => {
            let advice = format!("write \"{{{{ {text} }}}}\" for the variable, or set QUORATE_ANSIBLE_VERSION=1.9");
            task.run.notifier.warn(&format!("{}: the loop has the word `{text}`; {advice}", task.task.place));
            Ok(term.clone())
        }
        Ok(Some(value)) if values::is_list(&value) || is_mapping(&value) => Ok(template::literal(value)),
        _ if is_word => Ok(term.clone()),
        Ok(None) if is_whole && task.task.context.legacy => Err(Error::input(format!("'{text}' is undefined"))),
        Err(error) if scope.contains(text.split(['.', '[', ' ', '|']).next().unwrap_or(text)) => Err(error),
        _ => Ok(term.clone()),
    }
}

fn with_variables(task: &TaskRun, looping: &Loop, all: &[Value], scope: &Scope) -> Result<Vec<Item>> {
    let run = &task.run;
    let name = |given| run.resolve(given, scope, |name| values::variable_name(&template::text(name)));
    let flag = |given: &Option<Value>| run.resolve(given.as_ref(), scope, values::boolean);
    let variable = name(Some(&looping.variable))?.unwrap_or_else(|| "item".into());
    let index_variable = name(looping.index_variable.as_ref())?;
    let is_extended = flag(&looping.extended)?.unwrap_or(false);
    let all_items = (is_extended && flag(&looping.extended_all_items)?.unwrap_or(true)).then(|| Value::from(all));
    let item = |(index, value): (usize, &Value)| {
        let mut variables = values::vars([(&variable, value.clone()), ("ansible_loop_var", Value::from(&variable))]);
        if let Some(name) = &index_variable {
            variables.extend(values::vars([(name, index.into()), ("ansible_index_var", Value::from(name))]));
        }
        if is_extended {
            variables.insert("ansible_loop".into(), progress(all, index, all_items.as_ref()));
        }
        Item { value: value.clone(), variables: Arc::new(variables) }
    };
    Ok(all.iter().enumerate().map(item).collect())
}

pub fn label(task: &TaskRun, item: &Item, scope: &Scope) -> Value {
    let Some(label) = task.task.looping.as_ref().and_then(|looping| looping.label.as_ref()) else {
        return item.value.clone();
    };
    // A label is there to keep the item out of sight, so a broken one must not show it.
    task.templar().value(label, scope).unwrap_or_else(|_| label.clone())
}

/// `ansible_loop`.
fn progress(all: &[Value], index: usize, all_items: Option<&Value>) -> Value {
    let length = all.len();
    let mut fields = values::vars([
        ("index", (index + 1).into()),
        ("index0", index.into()),
        ("first", (index == 0).into()),
        ("last", (index + 1 == length).into()),
        ("length", length.into()),
        ("revindex", (length - index).into()),
        ("revindex0", (length - index - 1).into()),
    ]);
    let previous = index.checked_sub(1).and_then(|before| all.get(before));
    let optional = [("allitems", all_items), ("nextitem", all.get(index + 1)), ("previtem", previous)];
    fields.extend(optional.into_iter().filter_map(|(name, value)| Some((name.into(), value?.clone()))));
    values::from_vars(&fields)
}
