//! The results of `run`.
