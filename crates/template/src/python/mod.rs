//! The parts of Python that show through Jinja: operators, methods and the standard library.

pub mod format;
pub mod json;
pub mod methods;
pub mod mutable;
pub mod operators;
pub mod random;
pub mod regex;
pub mod set;
pub mod time;
pub mod url;

pub use crate::convert::{as_float, as_integer, repr, text, truth};
pub use crate::data::type_name;
