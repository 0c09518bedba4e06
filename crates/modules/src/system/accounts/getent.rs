use indexmap::IndexMap;
use quorate_base::error::{Error, Result};
use quorate_inventory::Value;

use crate::call::lossy;
use crate::system::program::Program;
use crate::{Module, ModuleContext, ModuleResult, Parameter};

pub static GETENT: Module = Module::new("getent", PARAMETERS, |call| Box::pin(run(call)));

const PARAMETERS: &[Parameter] = &[
    Parameter::text("database").required(),
    Parameter::text("key"),
    Parameter::text("service"),
    Parameter::text("split"),
    Parameter::flag("fail_key").default("yes"),
];

const NOT_FOUND: &str = "One or more supplied key could not be found in the database.";

async fn run(call: &ModuleContext) -> Result<ModuleResult> {
    let (database, key) = (call.parameters.required("database")?, call.parameters.text("key"));
    let getent =
        Program::new("getent").option("-s", call.parameters.text("service")).words(["--", database]).words(key);
    let output = getent.output(call).await?;
    let has_colons = ["passwd", "shadow", "group", "gshadow"].contains(&database);
    let (mut outcome, records) = match output.status {
        0 => (
            ModuleResult::new(false),
            records(&lossy(&output.stdout), call.parameters.text("split").or(has_colons.then_some(":"))),
        ),
        2 if !call.parameters.flag("fail_key") => {
            (ModuleResult::new(false).with("msg", NOT_FOUND), Value::from_pairs([(key, ())]))
        }
        1 => return Err(Error::failed("Missing arguments, or database unknown.")),
        2 => return Err(Error::failed(NOT_FOUND)),
        3 => return Err(Error::failed("Enumeration not supported on this database.")),
        _ => return Ok(getent.failure(&output)),
    };
    outcome.facts.insert(format!("getent_{database}").into(), records);
    Ok(outcome)
}

/// Each key's fields, or a list of those for a key that has several lines.
fn records(listing: &str, separator: Option<&str>) -> Value {
    let mut records = IndexMap::<&str, Vec<Value>>::new();
    for line in listing.lines() {
        let fields: Vec<&str> =
            separator.map_or_else(|| line.split_whitespace().collect(), |separator| line.split(separator).collect());
        if let Some((key, rest)) = fields.split_first() {
            records.entry(key).or_default().push(rest.iter().copied().collect());
        }
    }
    Value::from_pairs(
        records
            .into_iter()
            .map(|(key, lines)| (key, if let [only] = &lines[..] { only.clone() } else { lines.into() })),
    )
}
