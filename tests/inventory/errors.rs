//! Bad input gets one error, with its place and cause.

use crate::project::Project;

#[track_caller]
fn assert_refused(file: &str, cases: &[(&str, &str)]) {
    for (text, error) in cases {
        Project::new(&[(file, text)]).inventory(&format!("--list -i {file}")).assert_error(&format!("{file}:{error}"));
    }
}

#[test]
fn broken_ini() {
    assert_refused(
        "hosts",
        &[
            ("a\n[web\n", "2: this section's [ has no ]"),
            ("[web servers]", "1: the group name in [web servers] is empty or has a space"),
            ("[web:var]", "1: [web:var] must end in :vars or :children"),
            ("[web] a", "1: expected name=value, but word 2"),
            ("a\n\nb x=1 y", "3: expected name=value, but word 3"),
            ("a x='open", "1: a quote is not closed"),
            ("a\u{a0}x=1", "1: U+00A0 looks like a space"),
            ("[web]\n[web:vars]\nlonely", "3: expected name=value"),
            ("[web]\n[wbe:vars]\na=1", "2: the group `wbe` is not defined"),
            ("[site:children]\nwbe\n[web]", "2: the group `wbe` is not defined"),
            ("[site:children]\nweb db", "2: expected the name of one group"),
            ("[a:children]\nb\n[b:children]\na", "4: making `a` a child of `b` puts it inside itself"),
            ("[a:children]\na", "2: making `a` a child of `a` puts it inside itself"),
            ("[a:children]\nall", "2: the group `all` cannot be a child"),
            ("[a]\n[a:vars]\nansible_group_priority=high", "3: ansible_group_priority must be a whole number"),
            ("a\nweb:", "2: this looks like YAML"),
            ("a:70000", "1: the port 70000 is not between 1 and 65535"),
            ("''", "1: a host name cannot be empty"),
            ("web[3:1]", "1: the range [3:1] ends before it starts"),
            ("web[01:100]", "1: the range [01:100] starts with a zero"),
            ("web[1:c]", "1: the range [1:c] must run from a number to a number"),
            ("web[1:3:0]", "1: the range [1:3:0] needs a step"),
            ("web[1-3]", "1: brackets in a host name must hold a range"),
        ],
    );
}

#[test]
fn broken_yaml() {
    assert_refused(
        "hosts.yml",
        &[
            ("all:\n  hosts:\n\ta:\n", "3: invalid YAML"),
            ("all:\n  hosts:\n    a: *missing\n", "3: invalid YAML"),
            ("all:\n  hosts:\n    - a\n", "3: expected a mapping of hosts, found a list"),
            ("- a\n", "1: expected a mapping of groups, found a list"),
            ("all:\n  hosts:\n    a: port=22\n", "3: expected a mapping of variables, found text"),
            ("all:\n  hosts:\n    a:\n  b:\n", "4: a group has `hosts`, `vars` and `children`, not `b`"),
            ("all:\n  hosts:\n    010:\n", "3: expected a name, found a number"),
            ("all:\n  vars:\n    a: {{ b }}\n", "3: a mapping cannot be a key"),
            ("all:\n  vars:\n    a: !secret b\n", "3: unknown tag"),
            ("all:\n  vars:\n    a: !!int b\n", "3: not a valid !!int"),
            ("all:\n  vars:\n    <<: 1\n", "3: `<<` can only merge mappings"),
            ("all: &a\n  vars: *a\n", "2: this alias is inside the value that it names"),
            ("a:\n---\nb:\n", "3: a second YAML document"),
            ("# cloud\nplugin: aws_ec2\n", "2: the inventory plugin `aws_ec2` is not supported"),
        ],
    );
}

#[test]
fn limits_are_refused_before_the_work_is_done() {
    let wide: String = (0..1000).map(|number| format!("v{number}=1 ")).collect();
    let chain: String = (0..200).map(|level| format!("[g{level}:children]\ng{}\n", level + 1)).collect();
    assert_refused(
        "hosts",
        &[
            ("h[0:18446744073709551615]", "1: this range names more than the limit of 1000000 hosts"),
            ("h[0:999][0:999][0:999]", "1: this range names more than the limit"),
            (&format!("{}[1:9]", "h".repeat(300)), "1: a name with a range is longer than the limit"),
            (&format!("h[1:20000] {wide}"), "1: ranges expand to more than the limit of 10000000"),
            (&chain, "201: groups nest deeper than the limit of 100 levels"),
        ],
    );
    let aliases = |each: &str| -> String {
        let level = |level: usize| format!("a{level}: &a{level} [{}]\n", each.replace('N', &(level - 1).to_string()));
        "a0: &a0 x\n".to_owned() + &(1..200).map(level).collect::<String>()
    };
    assert_refused(
        "hosts.yml",
        &[
            (&aliases(&"*aN,".repeat(10)), "8: aliases expand to more than the limit"),
            (&aliases("*aN"), "101: nested deeper than the limit of 100 levels"),
            (&format!("a: {}{}", "[".repeat(150), "]".repeat(150)), "1: nested deeper than the limit"),
            (&format!("a: {}", "[".repeat(100_000)), "1: "),
        ],
    );
    let project = Project::new(&[("directory/hosts", "a")]);
    std::fs::File::create(project.path("huge")).unwrap().set_len(1 << 30).unwrap();
    project.inventory("--list -i huge").assert_error("huge: larger than the limit of 256 MiB");
    std::os::unix::fs::symlink(".", project.path("directory/loop")).unwrap();
    project.inventory("--list -i directory").assert_error("directory/loop/loop/");
}

#[test]
fn broken_scripts() {
    for (body, error) in [
        ("exit 3", "script failed (exit status: 3)"),
        ("echo hello", "script --list did not print a JSON object: expected value at line 1"),
        (r#"echo '{"web": {"hosts": "a"}}'"#, "the output of script: group `web`: its hosts must be a list"),
    ] {
        Project::new(&[("script", &format!("#!/bin/sh\n{body}"))]).inventory("--list -i script").assert_error(error);
    }
    Project::new(&[("script", "#!/bin/sh\r\n")]).inventory("--list -i script").assert_error("cannot run script");
}

#[test]
fn bad_flags_and_files_beside_the_inventory() {
    let project = Project::new(&[("hosts", "[web]\nweb1\nweb2\n[empty]"), ("none", "\n"), ("list.yml", "- a")]);
    for (arguments, error) in [
        ("--list -i missing", "cannot read missing: No such file"),
        ("--list --limit ''", "--limit is empty"),
        ("--list --limit ,", "--limit is empty"),
        ("--list --limit @none", "--limit is empty"),
        ("--list --limit empty", "--limit `empty` matches no host"),
        ("--list --limit web[9]", "--limit `web[9]` matches no host"),
        ("--list --limit '~('", "invalid host pattern `~(`"),
        ("--list -e 'a=b c'", "--extra-vars: word 2 is not key=value"),
        ("--list -e 'a=\"b'", "--extra-vars: a quote or a Jinja block is not closed"),
        ("--list -e @list.yml", "list.yml:1: expected a mapping of variables, found a list"),
        ("--host web3", "the inventory has no host `web3`"),
        ("--host web", "--host takes one host, and `web` matches 2"),
        ("--graph db", "the inventory has no group `db`"),
    ] {
        project.inventory(&format!("-i hosts {arguments}")).assert_error(error);
    }
    project.write("group_vars/web.yml", b"a: 1\nb: caf\xe9\n");
    project.inventory("-i hosts --list").assert_error("group_vars/web.yml:2: this is not UTF-8 text");
    project.write("ansible.cfg", "\nforks = 5\n");
    project.inventory("-i hosts --list").assert_error("ansible.cfg:2: a setting needs a section above it");
}
