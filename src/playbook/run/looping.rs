//! `loop`, `with_*` and `loop_control`.

use std::sync::Arc;

use super::job::{HostResult, Job, VarUpdate, Work, seconds, status, unchanged};
use super::turn::TaskRun;
use crate::error::{Error, Result};
use crate::inventory::value::is_mapping;
use crate::inventory::{Value, Vars};
use crate::playbook::event::{Status, TaskResult};
use crate::playbook::model::Loop;
use crate::playbook::values;
use crate::template::{self, Scope};

/// The lookups to which Ansible 1.9 gave a variable's name without `{{ }}`, as the whole value or as each term.
const BARE_SOURCE: &[&str] =
    &["items", "dict", "list", "flattened", "indexed_items", "random_choice", "nested", "together", "cartesian"];
const BARE_TERMS: &[&str] = &["nested", "together", "cartesian", "flattened"];

#[derive(Clone, PartialEq)]
pub struct Item {
    pub value: Value,
    /// `item`, and whatever else `loop_control` asks for.
    pub variables: Arc<Vars>,
}

impl TaskRun<'_> {
    pub(super) fn work(&self, scope: &Scope) -> Result<Work> {
        let Some(looping) = &self.task.looping else { return Ok(Work::Once) };
        match self.loop_values(looping, scope) {
            Ok(values) => self.items(looping, &values, scope).map(Work::Loop),
            // A condition may guard against the very thing that the loop lacks.
            Err(_) if self.unmet_condition(scope).is_ok_and(|unmet| unmet.is_some()) => Ok(Work::Once),
            Err(error) => Err(error),
        }
    }

    fn loop_values(&self, looping: &Loop, scope: &Scope) -> Result<Vec<Value>> {
        let templar = &self.batch.runner.loader.templar;
        let Some(lookup) = looping.lookup.as_deref() else {
            let source = templar.value(&looping.source, scope).map_err(|error| error.within("loop"))?;
            return match values::is_list(&source) {
                true => Ok(values::list(&source)),
                false => Err(Error::input(format!("`loop` needs a list, and was given a {}", source.kind()))
                    .hint("`dict2items` makes one of a mapping, and `query` of a lookup")),
            };
        };
        let terms = self.with_bare_names(lookup, &looping.source, scope)?;
        let found = templar.lookup(lookup, &terms, &scope.with_action(&self.task.action_name));
        found.map_err(|error| error.within(format_args!("with_{lookup}")))
    }

    fn with_bare_names(&self, lookup: &str, source: &Value, scope: &Scope) -> Result<Value> {
        if !values::is_list(source) {
            return if BARE_SOURCE.contains(&lookup) { self.bare(source, scope, true) } else { Ok(source.clone()) };
        }
        let is_bare = |index| BARE_TERMS.contains(&lookup) || (lookup == "subelements" && index == 0);
        let terms = values::list(source).into_iter().enumerate();
        terms.map(|(index, term)| if is_bare(index) { self.bare(&term, scope, false) } else { Ok(term) }).collect()
    }

    /// Text that names a list or a mapping stands for it. Any other text is itself, as in today's Ansible.
    fn bare(&self, term: &Value, scope: &Scope, is_whole: bool) -> Result<Value> {
        let Some(text) = term.as_str().filter(|text| !template::is_template(text)) else { return Ok(term.clone()) };
        match self.batch.runner.loader.templar.expression(text, scope) {
            Ok(Some(value)) if values::is_list(&value) || is_mapping(&value) => Ok(template::literal(value)),
            Ok(None) if is_whole && self.task.context.legacy => Err(Error::input(format!("'{text}' is undefined"))),
            Err(error) if scope.contains(text.split(['.', '[', ' ', '|']).next().unwrap_or(text)) => Err(error),
            _ => Ok(term.clone()),
        }
    }

    fn items(&self, looping: &Loop, all: &[Value], scope: &Scope) -> Result<Vec<Item>> {
        let runner = self.batch.runner;
        let name = |given| runner.resolve(given, scope, |name| values::variable_name(&template::text(name)));
        let flag = |given: &Option<Value>| runner.resolve(given.as_ref(), scope, values::boolean);
        let variable = name(Some(&looping.variable))?.unwrap_or_else(|| "item".into());
        let index_variable = name(looping.index_variable.as_ref())?;
        let is_extended = flag(&looping.extended)?.unwrap_or(false);
        let all_items = (is_extended && flag(&looping.extended_all_items)?.unwrap_or(true)).then(|| Value::from(all));
        let item = |(index, value): (usize, &Value)| {
            let mut variables =
                values::vars([(&variable, value.clone()), ("ansible_loop_var", Value::from(&variable))]);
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

    pub(super) async fn each_item(&self, job: &Job, items: &[Item]) -> HostResult {
        let runner = self.batch.runner;
        let mut whole = HostResult::new(job.host.clone(), TaskResult::new(Status::Ok, unchanged()));
        let Some(looping) = &self.task.looping else { return whole };
        let mut results = Vec::with_capacity(items.len());
        let mut learnt = job.scope.clone();
        for item in items {
            let scope = learnt.with_values(item.variables.clone());
            let pause = runner.resolve(looping.pause.as_ref().filter(|_| !results.is_empty()), &scope, values::number);
            let mut one = match pause {
                Ok(pause) => {
                    if let Some(pause) = pause {
                        tokio::time::sleep(seconds(pause)).await;
                    }
                    self.item(&job.host, &scope, Some(item)).await
                }
                Err(error) => HostResult::new(job.host.clone(), self.own_failure(error.within("pause"))),
            };
            one.result.values.extend(Vars::clone(&item.variables));
            one.updates.drain(..).for_each(|update| learn(&mut whole.updates, update));
            learnt = self.after(&job.scope, &one.result, &whole.updates);
            let breaks = self.breaks(looping, &mut one.result, &learnt.with_values(item.variables.clone()));
            if one.includes.is_empty() {
                self.report_item(&job.host, &self.label(item, &scope), &one.result);
            }
            whole.notifications.append(&mut one.notifications);
            whole.includes.append(&mut one.includes);
            let is_lost = one.result.status == Status::Unreachable && !one.result.ignored;
            results.push(one.result);
            if breaks || is_lost {
                break;
            }
        }
        whole.result = sum(results);
        whole
    }

    fn breaks(&self, looping: &Loop, result: &mut TaskResult, scope: &Scope) -> bool {
        if looping.break_when.is_empty() {
            return false;
        }
        self.batch.runner.loader.templar.condition(&looping.break_when.iter().collect(), scope).unwrap_or_else(
            |error| {
                result.status = Status::Failed;
                result.values.extend(self.own_failure(error.within("break_when")).values);
                true
            },
        )
    }

    pub(super) fn label(&self, item: &Item, scope: &Scope) -> Value {
        let Some(label) = self.task.looping.as_ref().and_then(|looping| looping.label.as_ref()) else {
            return item.value.clone();
        };
        // A label is there to keep the item out of sight, so a broken one must not show it.
        self.batch.runner.loader.templar.value(label, scope).unwrap_or_else(|_| label.clone())
    }
}

/// Keeps one update for each layer, so that a long loop does not stack a layer of variables for every item.
fn learn(updates: &mut Vec<VarUpdate>, update: VarUpdate) {
    match updates.iter_mut().find(|earlier| earlier.layer == update.layer && earlier.host == update.host) {
        Some(earlier) => earlier.vars.extend(update.vars),
        None => updates.push(update),
    }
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

fn sum(items: Vec<TaskResult>) -> TaskResult {
    let any = |status| items.iter().any(|item| item.status == status);
    let all_skipped = items.iter().all(|item| item.status == Status::Skipped);
    let mut sum = TaskResult::new(Status::Ok, Vars::new());
    sum.set("results", items.iter().map(|item| values::from_vars(&item.values)).collect::<Value>());
    sum.set("changed", items.iter().any(|item| item.flag("changed")));
    sum.set("skipped", all_skipped);
    match () {
        () if items.is_empty() => sum.set("skipped_reason", "No items in the list"),
        () if all_skipped => sum.set("msg", "All items skipped"),
        () if any(Status::Failed) => sum.set("msg", "One or more items failed"),
        () => sum.set("msg", "All items completed"),
    }
    for (name, status) in [("failed", Status::Failed), ("unreachable", Status::Unreachable)] {
        if any(status) {
            sum.set(name, true);
        }
    }
    sum.status = status(&sum.values);
    let fell = matches!(sum.status, Status::Failed | Status::Unreachable);
    sum.ignored = fell && items.iter().filter(|item| item.status == sum.status).all(|item| item.ignored);
    sum.no_log = items.iter().any(|item| item.no_log);
    sum.sums_items = true;
    sum
}
