//! The filters of `community.general` that are in common use.

use indexmap::IndexMap;
use itertools::Itertools;
use minijinja::Value;

use crate::call::{Builtin, Call, strict};
use crate::context::on_deep_stack;
use crate::data::{Dictionary, dictionary, item, items};
use crate::error::{Outcome, TemplateError, fail};
use crate::limits::{Output, exceeded};
use crate::python::json::to_json;
use crate::python::repr;

const LONGEST_QUERY: usize = 4096;

pub static FILTERS: &[Builtin] = &[
    strict("json_query", "expr", json_query),
    strict("dict_kv", "key", |subject, call| Ok(dictionary([(call.required("key")?, subject.clone())]))),
    strict("dict", "", |subject, _| {
        let pair =
            |pair: &Value| items(pair)?.into_iter().collect_tuple().ok_or_else(|| TemplateError::new("expected pairs"));
        Ok(Value::from_object(items(subject)?.iter().map(pair).collect::<Outcome<Dictionary>>()?))
    }),
    strict("counter", "", |subject, _| {
        let mut counts = IndexMap::<Value, usize>::new();
        items(subject)?.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
        Ok(dictionary(counts))
    }),
    strict("groupby_as_dict", "attribute", |subject, call| {
        let (attribute, mut groups) = (call.required("attribute")?, Dictionary::new());
        for entry in items(subject)? {
            let key = item(&entry, &attribute)
                .ok_or_else(|| TemplateError::new(format_args!("an item has no {}", repr(&attribute))))?;
            if groups.insert(key.clone(), entry).is_some() {
                return fail(format_args!("{} is not unique", repr(&key)));
            }
        }
        Ok(Value::from_object(groups))
    }),
];

fn json_query(subject: &Value, call: &Call<'_>) -> Outcome {
    let query = call.text("expr")?;
    if query.len() > LONGEST_QUERY {
        return fail(format_args!("the query is longer than the limit of {LONGEST_QUERY} bytes"));
    }
    // Python's JMESPath takes a literal that is not JSON for a string, and playbooks rely on that.
    let part = |(index, part): (usize, &str)| match index % 2 == 1
        && serde_json::from_str::<serde_json::Value>(part).is_err()
    {
        true => serde_json::Value::from(part.trim_start()).to_string(),
        false => part.to_owned(),
    };
    let (query, data) = (query.split('`').enumerate().map(part).join("`"), to_json(subject, None, false));
    // The parser calls itself for each bracket.
    let found = on_deep_stack(|| {
        let data = jmespath::Variable::from_json(&data).map_err(TemplateError::new)?;
        let found = jmespath::compile(&query).and_then(|query| query.search(data)).map_err(TemplateError::new)?;
        // Its parts may be shared, so it can be far larger written out.
        let mut written = Output::default();
        serde_json::to_writer(&mut written, &found).map_err(exceeded)?;
        Ok(written.0)
    })?;
    serde_json::from_slice(&found).map_err(TemplateError::new)
}
