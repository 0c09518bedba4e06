//! The example that ends each command's help.

use clap::Command;

/// By the command's whole name.
const EXAMPLES: &[(&str, &str)] = &[
    ("status", "-i inventory"),
    ("doctor", "-i inventory"),
    ("bootstrap", "-i inventory --dry-run"),
    ("add", "worker-001 worker-002 -i inventory"),
    ("remove", "etcd4 -i inventory"),
    ("replace", "etcd2 etcd4 -i inventory"),
    ("recover-cluster", "--lost etcd4,etcd5 -i inventory"),
    ("apply", "--prune -i inventory"),
    ("plan", "-i inventory"),
    ("scale", "5 --statefulset default/etcd"),
    ("fix-start-script", "-i inventory"),
    ("render", "worker-001 --format env -i inventory"),
    ("discovery", "sync https://discovery.example.com/TOKEN -i inventory"),
    ("discovery sync", "https://discovery.example.com/TOKEN -i inventory"),
    ("snapshot", "save backup.db -i inventory"),
    ("snapshot save", "backup.db -i inventory"),
    ("snapshot restore", "backup.db -i inventory"),
    ("snapshot schedule", "--every 6h --keep 8 -i inventory"),
    ("snapshot list", "s3://backups/etcd/"),
    ("snapshot verify", "backup.db"),
    ("certs", "list -i inventory"),
    ("certs list", "-i inventory"),
    ("certs renew", "--ca-key ca.key -i inventory"),
    ("certs rotate-ca", "--ca-dir new-ca -i inventory"),
    ("certs enable", "--ca-dir ca -i inventory"),
    ("config", "diff -i inventory"),
    ("config show", "quota-backend-bytes -i inventory"),
    ("config diff", "-i inventory"),
    ("config set", "quota-backend-bytes=8589934592 -i inventory"),
    ("config unset", "heartbeat-interval election-timeout -i inventory"),
    ("restart", "-i inventory"),
    ("reboot", "--command /usr/bin/unattended-upgrade -i inventory"),
    ("move-leader", "etcd1 -i inventory"),
    ("downgrade", "etcd-v3.5.30-linux-amd64.tar.gz -i inventory"),
    ("clean", "--older-than 30d -i inventory"),
    ("upgrade", "etcd-v3.5.16-linux-amd64.tar.gz -i inventory"),
    ("defrag", "--compact -i inventory"),
    ("history", "-i inventory"),
    ("inventory", "--graph -i inventory"),
    ("playbook", "site.yml --check --diff -i inventory"),
    ("run", "all -a uptime -i inventory"),
    ("vault", "edit group_vars/all/secrets.yml"),
    ("vault create", "group_vars/all/secrets.yml"),
    ("vault edit", "group_vars/all/secrets.yml --vault-password-file ~/.vault-password"),
    ("vault view", "group_vars/all/secrets.yml"),
    ("vault encrypt", "files/server.key --vault-id prod@prompt"),
    ("vault decrypt", "files/server.key --output -"),
    ("vault encrypt_string", "--stdin-name db_password <password.txt"),
    ("vault rekey", "group_vars/all/secrets.yml --new-vault-password-file ~/.new-password"),
    ("galaxy", "install -r requirements.yml"),
    ("galaxy install", "-r requirements.yml"),
    ("galaxy role", "install geerlingguy.ntp -p roles"),
    ("galaxy role install", "geerlingguy.ntp -p roles"),
    ("galaxy collection", "install community.general"),
    ("galaxy collection install", "community.general:11.0.0"),
    ("completions", "bash >~/.local/share/bash-completion/completions/quorate"),
    ("man-pages", "~/.local/share/man/man1"),
];

pub fn add(root: Command) -> Command {
    add_below(root, "").after_help("Example:\n  quorate doctor -i inventory")
}

fn add_below(command: Command, path: &str) -> Command {
    command.mut_subcommands(|command| {
        let name = format!("{path}{}", command.get_name());
        let command = add_below(command, &format!("{name} "));
        match EXAMPLES.iter().find(|(known, _)| *known == name) {
            Some((_, arguments)) => command.after_help(format!("Example:\n  quorate {name} {arguments}")),
            None => command,
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::cli::Cli;

    #[test]
    fn every_command_has_an_example_that_parses() {
        let root = Cli::with_examples();
        let mut pending = vec![&root];
        while let Some(command) = pending.pop() {
            let help = command.get_after_help().unwrap_or_else(|| panic!("{command} has no example")).to_string();
            let words = help.lines().last().unwrap().split_whitespace().take_while(|word| !word.starts_with('>'));
            root.clone().try_get_matches_from(words).unwrap_or_else(|error| panic!("{help}\n{error}"));
            pending.extend(command.get_subcommands());
        }
    }
}
