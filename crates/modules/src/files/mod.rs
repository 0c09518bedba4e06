//! Modules that put, get, list and remove whole files.

mod assemble;
mod copy;
mod copy_file;
mod copy_tree;
mod details;
mod fetch;
mod file;
mod find;
mod stat;
mod tempfile;
mod template;

use super::Module;

pub static MODULES: &[&Module] = &[
    &assemble::ASSEMBLE,
    &copy::COPY,
    &fetch::FETCH,
    &fetch::SLURP,
    &file::FILE,
    &find::FIND,
    &stat::STAT,
    &tempfile::TEMPFILE,
    &template::TEMPLATE,
];
