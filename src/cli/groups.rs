//! Groups the commands in the program's own help. clap lists them under one heading.

use clap::Command;
use itertools::Itertools;

const GROUPS: &[(&str, &[&str])] = &[
    ("Look at etcd", &["status", "doctor", "history", "render"]),
    ("Change its members", &["bootstrap", "add", "remove", "replace", "plan", "apply", "scale"]),
    ("Repair it", &["recover-cluster", "fix-start-script", "discovery"]),
    (
        "Maintain it",
        &["snapshot", "certs", "config", "restart", "reboot", "move-leader", "upgrade", "downgrade", "defrag", "clean"],
    ),
    ("In place of Ansible", &["playbook", "run", "inventory", "vault", "galaxy"]),
    ("Set up quorate", &["completions", "man-pages"]),
];

/// The commands are hidden from clap's own list, so the result must not be used for completions or manual pages.
pub fn add(root: Command) -> Command {
    let (header, literal) = (*root.get_styles().get_header(), *root.get_styles().get_literal());
    let width = GROUPS.iter().flat_map(|(_, names)| *names).map(|name| name.len()).max().unwrap_or(0);
    let line = |name: &&str| {
        let about = root.find_subcommand(name).and_then(Command::get_about).map(ToString::to_string);
        format!("  {literal}{name:width$}{literal:#}  {}\n", about.unwrap_or_default())
    };
    let groups = GROUPS
        .iter()
        .map(|(title, names)| format!("{header}{title}:{header:#}\n{}\n", names.iter().map(line).format("")));
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{}{{all-args}}{{after-help}}",
        groups.format("")
    );
    root.help_template(template)
        .override_usage("quorate [OPTIONS] <COMMAND>")
        .mut_subcommands(|command| command.hide(true))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::Cli;

    #[test]
    fn every_command_is_in_one_group() {
        let (root, grouped) = (Cli::with_examples(), GROUPS.iter().flat_map(|(_, names)| names.iter().copied()));
        assert_eq!(
            grouped.sorted().collect_vec(),
            root.get_subcommands().map(Command::get_name).sorted().collect_vec()
        );
    }
}
