//! Large results that are stored in less memory than the lists and dictionaries that they read as.

mod history;
mod lines;

use minijinja::Value;

pub use history::History;
pub use lines::lines;

/// Whether the value is one of these. They hold only finished data, so nothing needs to look inside them for errors.
pub fn is_compact(value: &Value) -> bool {
    value.downcast_object_ref::<lines::Lines>().is_some() || value.downcast_object_ref::<history::Version>().is_some()
}
