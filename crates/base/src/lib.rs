//! What every other crate shares, with no network and no async runtime. [`error::Error`] is the error that reaches the
//! operator, and [`ask::Ask`] is how a library asks a question without printing. [`script::Script`] builds shell text,
//! and [`text`] reads the operator's files. The other modules are small helpers for text.
//!
//! This crate is internal to quorate, and has no stable API.

pub mod ask;
pub mod effects;
pub mod error;
pub mod fnmatch;
pub mod lossless;
pub mod path;
pub mod quote;
pub mod script;
pub mod suggest;
pub mod text;
pub mod words;
