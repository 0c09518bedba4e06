//! `access_time` and `modification_time`.

use jiff::fmt::strtime;
use quorate_base::error::{Error, Result};

use crate::ModuleContext;
use crate::host::{switch, tree};

pub const DEFAULT_FORMAT: &str = "%Y%m%d%H%M.%S";

/// Pairs of `touch`'s letter for a time and its new value. Those to preserve are left out.
pub struct Times(Vec<(&'static str, String)>);

impl Times {
    pub fn requested(call: &ModuleContext, default: &str) -> Result<Self> {
        let mut times = Vec::new();
        for (letter, name) in [("a", "access_time"), ("m", "modification_time")] {
            match call.parameters.text(name).unwrap_or(default) {
                "preserve" => {}
                "now" => times.push((letter, "now".to_owned())),
                text => {
                    let format = call.parameters.required(&format!("{name}_format"))?;
                    let invalid = || Error::input(format!("{name}: `{text}` is not a time in the format {format}"));
                    times.push((letter, civil_time(text, format).ok_or_else(invalid)?));
                }
            }
        }
        Ok(Self(times))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether any time differed.
    pub async fn apply(&self, call: &ModuleContext, path: &str, recurse: bool) -> Result<bool> {
        if self.is_empty() {
            return Ok(false);
        }
        let path = tree::starting_point(path);
        let mut arguments = vec![path.as_str(), switch(recurse), switch(call.check)];
        arguments.extend(self.0.iter().flat_map(|(letter, time)| [*letter, time]));
        Ok(!call.script(include_str!("times.sh"), &arguments).await?.text()?.is_empty())
    }
}

/// The time as `date -d` takes it. The host's own zone gives it meaning.
fn civil_time(text: &str, format: &str) -> Option<String> {
    let time = strtime::parse(format, text).ok()?.to_datetime().ok()?;
    Some(time.strftime("%Y-%m-%d %H:%M:%S").to_string())
}
