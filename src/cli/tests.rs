//! Pins `--help`, and checks that the reference names everything that a script can depend on.

use clap::Command;
use insta::assert_snapshot;
use itertools::Itertools;
use quorate_planner::diagnose::Code;
use quorate_planner::plan::RefusalCode;
use serde_json::json;
use strum::IntoEnumIterator;

use super::Cli;

const REFERENCE: &str = include_str!("../../docs/reference.md");

/// Every command, each with the words that lead to it. The program itself comes first, with none.
fn commands() -> Vec<(String, Command)> {
    let mut root = super::groups::add(Cli::with_examples()).term_width(100);
    root.build();
    let mut found = vec![(String::new(), root)];
    for next in 0.. {
        let Some((words, command)) = found.get(next).cloned() else { break };
        let below = command.get_subcommands().filter(|below| below.get_name() != "help");
        found.extend(below.map(|below| (format!("{words} {}", below.get_name()).trim().to_owned(), below.clone())));
    }
    found
}

/// The flags that every command shares are pinned once, with the program's own help.
#[test]
fn help() {
    for (words, command) in commands() {
        let is_root = words.is_empty();
        let mut command = command.mut_args(|flag| {
            let is_hidden = flag.is_hide_set() || (flag.is_global_set() && !is_root);
            flag.hide(is_hidden).hide_env_values(true)
        });
        let name = if is_root { "quorate".to_owned() } else { words.replace([' ', '-'], "_") };
        assert_snapshot!(name, command.render_long_help().to_string());
    }
}

#[test]
fn the_reference_names_every_command_flag_finding_and_refusal() {
    let commands = commands();
    let flags = commands.iter().flat_map(|(_, command)| command.get_arguments()).filter(|flag| !flag.is_hide_set());
    let flags = flags.filter_map(|flag| Some(format!("--{}", flag.get_long()?)));
    let codes = Code::iter().map(|code| json!(code)).chain(RefusalCode::iter().map(|code| json!(code)));
    let codes = codes.map(|code| code.as_str().unwrap().to_owned());
    let names = commands.iter().skip(1).map(|(words, _)| words.clone()).chain(flags).chain(codes);

    let as_code = REFERENCE.split('`').skip(1).step_by(2).join(" ");
    let words =
        format!(" {} ", as_code.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), " "));
    let missing = names.filter(|name| !words.contains(&format!(" {name} "))).unique().collect_vec();
    assert!(missing.is_empty(), "docs/reference.md does not name {missing:?}");
}
