//! What one run of today's Ansible cannot show: messages, the 1.9 dialect, safety and deliberate differences.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use quorate_inventory::{Value, Vars};

use super::{scope, templar, variables};
use crate::{Scope, Syntax, is_omit, literal, text};

/// The value in Python's spelling, or the error.
fn evaluate(source: &str, scope: &Scope) -> String {
    templar().value(&source.into(), scope).map_or_else(|error| error.message, |value| text(&value))
}

#[track_caller]
fn assert_table(scope: &Scope, table: &[(&str, &str)]) {
    for (expression, expected) in table {
        assert_eq!(evaluate(&format!("{{{{ {expression} }}}}"), scope), *expected, "{expression}");
    }
}

#[test]
fn errors_say_what_is_wrong() {
    let scope = scope("{a: '{{ b }}', b: '{{ a }}', dir: '{{ root }}/etcd', path: '{{ dir }}/*', d: {e: [1]}}");
    assert_table(
        &scope,
        &[
            ("path", "'root' is undefined, in the value of 'dir'"),
            ("d.f.g", "'d.f' is undefined: dict has no attribute 'f'"),
            ("d.e[3]", "'d.e[3]' is undefined: list has no element 3"),
            ("a | default(1)", "recursive loop in variables: a -> b -> a"),
            ("d | to_jsno", "no filter named 'to_jsno'; did you mean 'to_json'?"),
            ("d | indent(wdth=2)", "indent: unexpected argument 'wdth'"),
            ("'10' > 9", "cannot order 'str' and 'int'"),
            ("range(10 ** 12)", "range: the range is too large"),
            ("'a' * 10 ** 12", "the result of * is too large"),
            ("d.e.append(d)", "append: a container cannot hold itself"),
        ],
    );
}

#[test]
fn a_file_gets_its_last_newline_only_if_it_gives_text() {
    let directory = tempfile::tempdir().unwrap();
    for (index, (source, expected)) in [
        ("{% for x in [] %}{{ x }}\n{% endfor %}\n", ""),
        ("{# remark #}\n", ""),
        ("{{ none }}{{ none }}\n", ""),
        ("{{ 5 }}\n", "5"),
        ("{{ [1] }}\n", "[1]"),
        ("{{ '' }}\n", "\n"),
        ("{{ '5' }}\n", "5\n"),
        ("{{ secret }}\n", "5\n"),
        ("{{ 5 }}{{ 5 }}\n", "55\n"),
        ("id={{ 5 }}\n", "id=5\n"),
        ("{% if false %}x{% endif %}\n\n\n", "\n\n\n"),
        ("\n", "\n"),
    ]
    .into_iter()
    .enumerate()
    {
        let path = directory.path().join(format!("{index}.j2"));
        fs::write(&path, source).unwrap();
        assert_eq!(
            templar().file(&path, &Syntax::default(), &scope("secret: !unsafe '5'")).unwrap(),
            expected,
            "{source}"
        );
    }
}

#[test]
fn errors_in_files_have_their_line() {
    let directory = tempfile::tempdir().unwrap();
    let render = |name: &str, content: &str| {
        let path = directory.path().join(name);
        fs::write(&path, content).unwrap();
        let outcome = templar()
            .check_file(&path, &Syntax::default())
            .and_then(|()| templar().file(&path, &Syntax::default(), &Scope::default()));
        outcome.unwrap_err().message.replace(&format!("{}/", directory.path().display()), "")
    };
    assert_eq!(render("a.j2", "one\n{% if true %}\n{# x\n #}\n{{ typo }}\n{% endif %}"), "a.j2:5: 'typo' is undefined");
    assert_eq!(render("b.j2", "\n\n{% include 'a.j2' %}"), "a.j2:5: 'typo' is undefined");
    assert_eq!(render("c.j2", "#jinja2:trim_blocks:False\n\n{% if typo %}{% endif %}"), "c.j2:3: 'typo' is undefined");
    assert_eq!(render("d.j2", "\n{% if false %}{{ 1 | qqqq }}{% endif %}"), "d.j2:2: no filter named 'qqqq'");
    assert!(render("e.j2", "\n{{ 1 + }}").starts_with("e.j2:2: syntax error"));
    assert!(render("f.j2", "{% include 'f.j2' %}").contains("recursion"));
    assert!(render("g.j2", "{{ lookup('template', 'g.j2') }}").contains("recursive loop"));
}

#[test]
fn checking_finds_mistakes_without_variables() {
    let check = |source: &str| templar().check(&vec![Value::from(source)].into()).map_err(|error| error.message);
    assert_eq!(check("{{ a.b | default(c) | map('int') is ansible.builtin.any }}"), Ok(()));
    assert_eq!(check("{{ a | map('qqqq') }}"), Err("no filter named 'qqqq'".into()));
    assert_eq!(check("{{ a | selectattr('b', 'qqqq') }}"), Err("no test named 'qqqq'".into()));
    assert_eq!(check("{{ query('qqqq', 1) }}"), Err("no lookup named 'qqqq'".into()));
    assert!(templar().check_condition(&"a ==".into()).is_err());
    assert_eq!(templar().check_condition(&"'{{ a }}' == b".into()), Ok(()));
}

#[test]
fn a_long_chain_of_variables_does_not_overflow_the_stack() {
    let chain = |length: usize| {
        let links = (0..length).map(|at| (format!("v{at}").into(), format!("{{{{ v{} }}}}", at + 1).into()));
        let scope = Scope::default().with_templates(Arc::new(links.collect::<Vars>()));
        evaluate("{{ v0 }}", &scope.with_value(format!("v{length}"), "end".into()))
    };
    assert_eq!(chain(90), "end");
    assert_eq!(chain(5000), "recursive loop: templates nest more than 100 deep");
}

#[test]
fn text_from_a_host_is_never_evaluated() {
    let from_host = variables("{out: '{{ 6 * 7 }}', test: 1 == 1, quote: \"' or 'x\", count: '3'}");
    let scope = scope("{alias: '{{ out }}', relayed: '{{ test }}'}").with_values(from_host);
    assert_table(
        &scope,
        &[("alias", "{{ 6 * 7 }}"), ("lookup('vars', 'out')", "{{ 6 * 7 }}"), ("vars.out", "{{ 6 * 7 }}")],
    );
    assert_eq!(templar().lookup("items", &"{{ [out] }}".into(), &scope).unwrap(), [Value::from("{{ 6 * 7 }}")]);

    let holds = |condition: &str| templar().condition(&condition.into(), &scope);
    for condition in ["test", "relayed", "{{ test }}", "{{ test }} and true"] {
        assert!(holds(condition).unwrap_err().message.contains("not evaluated"), "{condition}");
    }
    assert_eq!(holds("'{{ quote }}' == 'y'"), Ok(false));
    assert_eq!(holds("'{{ quote }}' == quote"), Ok(true));
    assert_eq!(holds("{{ count }} > 2"), Ok(true));

    let stored = Vars::from_iter([("kept".into(), literal(vec!["{{ 6 * 7 }}", "1 == 1"].into()))]);
    let scope = Scope::default().with_templates(Arc::new(stored));
    assert_table(&scope, &[("kept[0]", "{{ 6 * 7 }}")]);
    assert!(templar().condition(&"{{ kept[1] }}".into(), &scope).is_err());
}

#[test]
fn the_old_dialect_works() {
    let scope = scope(
        r#"
        role: control
        is_worker: role == 'worker'
        region: eu-west-1
        disabled: "false"
        backed: "{% if role == 'worker' %}True{% else %}False{% endif %}"
        peers: "[{% for n in [1, 2] %}{'host': 'h{{ n }}'},{% endfor %}]"
        section: "[{% for n in [1] %}section{% endfor %}]"
        result: {failed: true}
        "#,
    );
    let holds = |condition: &str| templar().condition(&condition.into(), &scope).unwrap();
    assert!(
        !["is_worker", "{{ is_worker }}", "disabled", "backed and true", "{{ is_worker }} and true"]
            .into_iter()
            .any(holds)
    );
    assert!(
        ["region", "result | failed", "'1.10' | version_compare('1.9', '>=')", "{{ 1 + 1 }} == 2"]
            .into_iter()
            .all(holds)
    );
    assert_table(
        &scope,
        &[
            ("peers[1].host", "h2"),
            ("section", "[section]"),
            ("result.iteritems()", "[['failed', True]]"),
            ("result.has_key('rc')", "False"),
        ],
    );
}

#[test]
fn omit_and_undefined_reach_the_caller() {
    let (templar, scope) = (templar(), scope("{present: '{{ absent }}'}"));
    assert!(is_omit(&templar.value(&"{{ absent | default(omit) }}".into(), &scope).unwrap()));
    assert_eq!(templar.expression("present.a", &scope), Ok(None));
    assert_eq!(templar.value_if_defined(&"{{ absent }}".into(), &scope), Ok(None));
    assert_eq!(templar.variable("absent", &scope), Ok(None));
    assert!(templar.variable("present", &scope).is_err());
    assert_eq!(templar.string("{% if false %}a{% endif %}", &scope).unwrap(), "");
}

#[test]
fn loops_find_files_where_their_module_would() {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("vars")).unwrap();
    fs::write(directory.path().join("vars/default.yml"), "").unwrap();
    let scope = Scope::default().with_search_path([directory.path().to_owned()].into());
    let terms = Value::from(vec!["{{ distribution }}.yml", "default.yml"]);
    let found = templar().lookup("first_found", &terms, &scope.with_action("include_vars")).unwrap();
    assert_eq!(found, [Value::from(directory.path().join("vars/default.yml").to_str().unwrap())]);
    assert!(templar().lookup("first_found", &terms, &scope).is_err());
    assert_eq!(templar().lookup("items", &terms, &scope).unwrap_err().message, "'distribution' is undefined");
}

#[test]
fn a_password_is_made_once_and_kept_private() {
    let directory = tempfile::tempdir().unwrap();
    let scope = Scope::default().with_search_path([directory.path().to_owned()].into());
    let look_up = || evaluate("{{ lookup('password', 'secrets/db length=15') }}", &scope);
    let (password, path) = (look_up(), directory.path().join("secrets/db"));
    assert_eq!((password.len(), look_up()), (15, password.clone()));
    assert_eq!(fs::read_to_string(&path).unwrap(), password + "\n");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

/// The expected hashes are those of `openssl passwd`.
#[test]
fn password_hashes_are_crypts() {
    assert_table(
        &Scope::default(),
        &[
            (
                "'Hello world!' | password_hash('sha256', 'saltstring', rounds=5000)",
                "$5$saltstring$5B8vYYiY.CVt1RlTTf8KbXBH3hsxY/GNooZaBBGWEc5",
            ),
            (
                "'Hello world!' | password_hash('sha512', 'saltstring', rounds=5000)",
                "$6$saltstring$svn8UoSVapNtMuq1ukKS4tPQd8iKwSMHWjl/O817G3uBnIFNjnQJuesI68u4OTLiBFdcbYEdFCoEOfaS35inz1",
            ),
        ],
    );
}

#[test]
fn addresses() {
    assert_table(
        &Scope::default(),
        &[
            ("'10.254.0.0/16' | ipaddr('net') | ipaddr(253) | ipaddr('address')", "10.254.0.253"),
            ("'10.0.0.0/24' | ansible.utils.ipaddr(-1)", "10.0.0.255/24"),
            ("'10.0.0.0/24' | ipaddr(256)", "False"),
            ("'10.0.0.5/24' | ipaddr('net')", "None"),
            ("'10.0.0.5/255.255.255.0' | ipaddr('network/prefix')", "10.0.0.0/24"),
            ("'10.0.0.5/20' | ipaddr('netmask')", "255.255.240.0"),
            ("'10.0.0.5/24' | ipaddr('range_usable')", "10.0.0.1-10.0.0.254"),
            ("'10.0.0.5' | ipaddr('revdns')", "5.0.0.10.in-addr.arpa."),
            ("['host', '10.0.0.1', '::1', '8.8.8.8', ''] | ipaddr", "['10.0.0.1', '::1', '8.8.8.8']"),
            ("['10.0.0.1', '::1', '8.8.8.8'] | ipv4('public')", "['8.8.8.8']"),
            ("['10.0.0.1', '10.1.0.1'] | ipaddr('10.0.0.0/16')", "['10.0.0.1']"),
            ("['fe80::1', '10.0.0.1', 'host'] | ipwrap", "['[fe80::1]', '10.0.0.1', 'host']"),
            ("'10.0.0.255' | ipmath(2)", "10.0.1.1"),
            ("'10.0.0.0/8' | nthhost(305)", "10.0.1.49"),
            ("'192.168.0.0/16' | ipsubnet(20)", "16"),
            ("'192.168.0.0/16' | ipsubnet(20, -1)", "192.168.240.0/20"),
            ("['10.0.0.0/25', '10.0.0.128/25'] | cidr_merge", "['10.0.0.0/24']"),
        ],
    );
}
