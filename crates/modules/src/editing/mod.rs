//! Modules that edit part of a text file. Each is a pure function from the old text to the new.

mod blockinfile;
mod ini_file;
mod lineinfile;
mod replace;
mod shared;

use super::Module;

pub static MODULES: &[&Module] =
    &[&blockinfile::BLOCKINFILE, &ini_file::INI_FILE, &lineinfile::LINEINFILE, &replace::REPLACE];
