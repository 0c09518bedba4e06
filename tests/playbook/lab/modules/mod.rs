//! The modules against real ansible-core: the same results, the same files, and no Python on quorate's host.

mod contest;
mod external;
mod facts;
mod safety;

use contest::agree;

#[test]
fn commands() {
    agree(include_str!("cases/commands.txt"));
}

#[test]
fn file_stat_and_find() {
    agree(include_str!("cases/file.txt"));
}

#[test]
fn copy_template_and_fetch() {
    agree(include_str!("cases/copy.txt"));
}

#[test]
fn editing() {
    agree(include_str!("cases/editing.txt"));
}

#[test]
fn network_and_archives() {
    agree(include_str!("cases/network.txt"));
}
