//! Large input gives the right value, and input beyond a limit gives an error that names the limit.

use std::sync::Arc;

use quorate_inventory::{Value, Vars};

use super::{scope, templar};
use crate::{History, Scope, Syntax, lines, text};

const TOO_DEEP: &str = "a value is nested deeper than the limit of 200 levels";
const TOO_LONG: &str = "the text is longer than the limit of 256 MiB";
const TOO_MANY: &str = "a value holds more than the limit of 50000000 items";
const TOO_CHAINED: &str = "more than the limit of 1000 operators, filters or elifs are chained";

fn evaluate(source: &str, scope: &Scope) -> String {
    templar().value(&source.into(), scope).map_or_else(|error| error.message, |value| text(&value))
}

#[track_caller]
fn assert_table(scope: &Scope, table: &[(&str, &str)]) {
    for (expression, expected) in table {
        assert_eq!(evaluate(&format!("{{{{ {expression} }}}}"), scope), *expected, "{expression}");
    }
}

#[track_caller]
fn assert_fails(source: &str, scope: &Scope, limit: &str) {
    let outcome = evaluate(source, scope);
    assert!(outcome.contains(limit), "{source:.200} gave {outcome:.200}");
}

/// `v0` is `first`, and each of `v1` to `v12` is `next` with the one before it for `@`.
fn levels(first: &str, next: &str) -> Scope {
    let level = |at: usize| format!("v{at}: {}\n", next.replace('@', &format!("v{}", at - 1)));
    scope(&format!("v0: {first}\n{}", (1..=12).map(level).collect::<String>()))
}

#[test]
fn sets_compare_as_python_does() {
    assert_table(
        &Scope::default(),
        &[
            ("[{'a': 1, 'b': [2]}, {'b': [2.0], 'a': true}, {'a': 2}] | unique", "[{'a': 1, 'b': [2]}, {'a': 2}]"),
            ("[1, '1', [1], {'x': 1, 'y': 2}] | difference([1.0, {'y': 2, 'x': 1}])", "['1', [1]]"),
            ("[[1, 2], [2, 1]] | intersect([[2, 1]])", "[[2, 1]]"),
            ("[{'x': 1, 'y': 2}] is subset([3, {'y': 2, 'x': 1}])", "True"),
            ("[1, 'a', [2]] | select('in', [true, [2]])", "[1, [2]]"),
            ("[{'a': 1}, {}] | selectattr('a', 'in', [1]) | default('undefined')", "undefined"),
            ("[[1], [2, 3]] | sum(start=[0])", "[0, 1, 2, 3]"),
        ],
    );
}

#[test]
fn sets_take_long_lists() {
    let rows = |from: usize| (from..from + 20_000).map(|id| Value::from_pairs([("id", id)])).collect::<Value>();
    assert_table(
        &Scope::default().with_value("a", rows(0)).with_value("b", rows(19_998)),
        &[
            ("a | intersect(b)", "[{'id': 19998}, {'id': 19999}]"),
            ("a | difference(b) | last", "{'id': 19997}"),
            ("a | union(b) | length", "39998"),
            ("a | symmetric_difference(b) | length", "39996"),
            ("(a + b) | unique | length", "39998"),
            ("a | reject('in', b) | length", "19998"),
            ("(a + b) is superset(b)", "True"),
            ("({'k': a} | combine({'k': b}, list_merge='append_rp')).k | length", "39998"),
        ],
    );
}

#[test]
fn the_lines_of_long_text_read_as_a_list() {
    let output = format!("a\r\n\nb\rc\n{}last\r", (0..200_000).map(|line| format!("{line}\n")).collect::<String>());
    assert!(output.len() > 1 << 20);
    assert_table(
        &Scope::default().with_value("all", lines(output.into())).with_value("few", lines("a\r\r\n\nb".into())),
        &[
            ("few", "['a', '', '', 'b']"),
            ("all[:5]", "['a', '', 'b', 'c', '0']"),
            (
                "[all | length, all | first, all | last, all[-2], all[64], all[70]]",
                "[200005, 'a', 'last', '199999', '60', '66']",
            ),
            ("all[200005] is defined", "False"),
            ("['123' in all, 'x' in all, all.index('c'), all | type_debug]", "[True, False, 3, 'list']"),
            ("all == all | list", "True"),
            ("(all | to_json)[-17:]", r#""199999", "last"]"#),
        ],
    );
}

#[test]
fn a_history_gives_back_each_version_exactly() {
    let steps = [
        "{'list': x.list + [n], 'text': x.text ~ 'é', 'map': x.map | combine({n: [n]})}",
        "{'list': [n] + x.list, 'text': 'è' ~ x.text[1:], 'map': x.map | combine({0: [n]}, list_merge='append')}",
        "{'list': x.list[1:] + [1], 'text': x.text[:-1] ~ 'ĩ', 'map': {n: 1} | combine(x.map)}",
        "{'list': x.list[:-1] + [true], 'text': x.text, 'map': x.map}",
        "{'map': x.map, 'text': x.text ~ x.text[:2], 'list': x.list | reverse}",
    ];
    let (templar, mut history, mut versions) = (templar(), History::default(), Vec::new());
    let mut latest = templar.variable("x", &scope("x: {list: [], text: '', map: {}}")).unwrap().unwrap();
    for (n, step) in steps.iter().cycle().take(600).enumerate() {
        let scope = Scope::default().with_value("x", latest).with_value("n", n.into());
        latest = templar.expression(step, &scope).unwrap().unwrap();
        versions.push((history.keep(latest.clone()), text(&latest)));
    }
    for (kept, expected) in versions.iter().chain(versions.iter().rev().step_by(41)) {
        assert_eq!(text(kept), *expected);
    }
}

#[test]
fn chains_have_a_limit() {
    let none = Scope::default();
    let chain = |first: &str, link: &str, links: usize| format!("{{{{ {first}{} }}}}", link.repeat(links));
    let branches = |count: usize| format!("{{% if 0 %}}{}{{% else %}}last{{% endif %}}", "{% elif 0 %}".repeat(count));
    assert_eq!(evaluate(&chain("1", " + 1", 1000), &none), "1001");
    assert_eq!(evaluate(&chain("0", " or 0", 999).replace("0 }}", "7 }}"), &none), "7");
    assert_eq!(evaluate(&chain("-1", " | abs", 999), &none), "1");
    assert_eq!(evaluate(&branches(1000), &none), "last");
    assert_eq!(evaluate(&format!("{{{{ [{}] | sum }}}}", "1 + 1, ".repeat(3000)), &none), "6000");
    assert_eq!(evaluate(&chain("1", " + 1", 1001), &none), TOO_CHAINED);
    for link in [" + 1", " ~ 1", " and 1", " | abs", ".a", "[0]", "()", " if 1 else 1", " is odd"] {
        assert_eq!(evaluate(&chain("a", link, 30_000), &none), TOO_CHAINED, "{link}");
    }
    for opening in ["not ", "-", "[", "("] {
        assert_eq!(evaluate(&chain("", opening, 100_000), &none), TOO_CHAINED, "{opening}");
    }
    assert_eq!(evaluate(&branches(30_000), &none), TOO_CHAINED);

    let long = Arc::new(Vars::from_iter([("long".into(), format!("{}1", "not ".repeat(30_000)).into())]));
    assert_eq!(templar().condition(&"long".into(), &none.with_values(long.clone())), Ok(true));
    assert_eq!(templar().condition(&"long".into(), &none.with_templates(long)).unwrap_err().message, TOO_CHAINED);
}

#[test]
fn nesting_has_a_limit() {
    let repeated = |step: &str, times: usize| {
        let start = "{% set ns = namespace(x=[]) %}";
        format!("{start}{{% for _ in range({times}) %}}{step}{{% endfor %}}{{{{ ns.x | to_json | length }}}}")
    };
    assert_eq!(evaluate(&repeated("{% set ns.x = [ns.x] %}", 190), &Scope::default()), "382");
    for step in [
        "{% set ns.x = [ns.x] %}",
        "{% set ns.x = {'a': ns.x} %}",
        "{% set ns.x = {(ns.x,): 1} %}",
        "{% set ns.x = namespace(a=ns.x) %}",
        "{% set ns.x, other = [ns.x], 1 %}",
        "{% do ns.x.append([]) %}{% set ns.x = ns.x[0] %}",
    ] {
        assert_fails(&repeated(step, 100_000), &Scope::default(), TOO_DEEP);
    }
    assert_fails(&repeated("{% set ns.x = cycler([ns.x]) %}", 100_000), &Scope::default(), "cannot hold another");
    assert_fails(&format!("{{% set x = 1 %}}{}", "{% set x = [x] %}".repeat(300)), &Scope::default(), TOO_DEEP);
}

#[test]
fn a_namespace_cannot_hold_itself() {
    for step in ["{% set a.x = a %}", "{% set a.x = [{'k': a}] %}", "{% set b.x = a %}{% set a.x = b %}"] {
        let source = format!("{{% set a = namespace() %}}{{% set b = namespace() %}}{step}{{{{ a }}}}");
        assert_eq!(evaluate(&source, &Scope::default()), "a container cannot hold itself");
    }
}

#[test]
fn variables_that_multiply_have_limits() {
    let in_text = levels("lol", &format!("'{}'", "{{ @ }}".repeat(10)));
    assert_table(
        &in_text,
        &[("v5 | length", "300000"), ("v12 | default(1)", &format!("{TOO_LONG}, in the value of 'v8'"))],
    );
    let in_lists = levels("lol", &format!("[{}]", "'{{ @ }}', ".repeat(10)));
    assert_table(
        &in_lists,
        &[("v3 | flatten | length", "1000"), ("v12", "'v12' expands to more than the limit of 10000 templates")],
    );
    assert_fails("{{ v12 }}", &levels("1", "'{{ [@] * 10 }}'"), TOO_MANY);
    assert_fails("{{ v12 }}", &levels("\"{{ 'x' * 100000 }}\"", "'{{ [@] * 10 }}'"), "limit of 1 GiB of text");
}

#[test]
fn text_and_lists_have_limits() {
    let scope = Scope::default().with_value("big", "x".repeat(100 << 20).into());
    for expression in ["big ~ big ~ big", "big + big + big", "[1, 2, 3, 4] | join(big)", "'aaa'.replace('a', big)"] {
        assert_fails(&format!("{{{{ {expression} }}}}"), &scope, TOO_LONG);
    }
    for expression in [
        "'%99999999999s' % 'a'",
        "'{:>99999999999}'.format(1)",
        "('%(a)s' * 100000) % {'a': big}",
        "('{0}' * 100000).format(big)",
        "('{a[b]:>3}' * 100000).format(a={'b': big})",
        "'{}{}{}'.format(big, big, big)",
        "'a b c d' | wordwrap(1, wrapstring=big)",
        "big[:1000000] | json_query('@' ~ ' | [@, @]' * 60)",
    ] {
        assert_fails(&format!("{{{{ {expression} }}}}"), &scope, TOO_LONG);
    }
    assert_table(&scope, &[("'%%99999999999 %3d' % 1", "%99999999999   1")]);
    assert_fails("{{ lookup('file', '/dev/zero') }}", &scope, "larger than the limit of 256 MiB");
    assert_fails("{{ lookup('pipe', 'yes') }}", &scope, TOO_LONG);
    assert_fails("{{ lookup('pipe', 'yes >&2') }}", &scope, TOO_LONG);
    let scope = Scope::default().with_value("half", vec![Value::from(0); 9_000_000].into());
    assert_fails("{{ half + half }}", &scope, "the list is longer than the limit of 16777216 items");
}

#[test]
fn the_precision_of_a_number_has_a_limit() {
    let none = Scope::default();
    for kind in ["f", "e", "g"] {
        for source in ["{{ '%.@' % 1.5 }}", "{{ '{:,.@}'.format(1.5) }}"] {
            assert!(evaluate(&source.replace('@', &format!("10000{kind}")), &none).starts_with("1.5"));
            assert_fails(&source.replace('@', &format!("70000{kind}")), &none, "limit of 10000 digits");
        }
    }
    assert_table(&none, &[("'%.70000s' % 'text'", "text")]);
}

#[test]
fn what_a_filter_makes_of_each_item_is_added_up() {
    assert_fails("{{ range(1000000) | map('center', 1000000) | length }}", &Scope::default(), "limit of 1 GiB of text");
}

#[test]
fn what_macros_blocks_and_recursive_loops_write_is_added_up() {
    const TOO_MUCH: &str = "the template writes more than the limit of 512 MiB";
    let scope = Scope::default().with_value("part", "x".repeat(1 << 20).into());
    let endless = |text: &str| format!("{{% for _ in range(100000) %}}{text}{{% endfor %}}");
    for body in [endless("{{ part }}"), endless(&"x".repeat(1 << 16))] {
        for source in [
            "{% set all %}@{% endset %}",
            "{% filter upper %}@{% endfilter %}",
            "{% macro all() %}@{% endmacro %}{{ all() | length }}",
            "{% set all %}{% for n in [0] recursive %}{% if n %}@{% else %}{{ loop([1]) }}{% endif %}{% endfor %}{% endset %}",
        ] {
            assert_fails(&source.replace('@', &body), &scope, TOO_MUCH);
        }
    }
    let doubling =
        "{% macro m(n) %}{{ m(n - 1) if n else part }}{{ m(n - 1) if n else part }}{% endmacro %}{{ m(30) }}";
    assert_fails(doubling, &scope, TOO_MUCH);
    let one_after_another = "{% for _ in range(300) %}{% set copy %}{{ part }}{% endset %}{% endfor %}done";
    assert_eq!(evaluate(one_after_another, &scope), "done");
}

#[test]
fn the_groups_of_many_hosts_count_once() {
    let groups = Value::from_pairs([("all", (0..10_000).collect::<Value>())]);
    let hosts = (0..10_000).map(|id| Value::from_pairs([("id", id.into()), ("groups", groups.clone())])).collect();
    assert_table(&Scope::default().with_value("hosts", hosts), &[("(hosts | flatten)[-1].groups.all[-1]", "9999")]);
}

#[test]
fn a_limit_in_a_file_names_its_place() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("a.j2");
    let render = |content: &str| {
        std::fs::write(&path, content).unwrap();
        let error = templar().file(&path, &Syntax::default(), &Scope::default()).unwrap_err();
        error.message.replace(&format!("{}/", directory.path().display()), "")
    };
    assert_eq!(render(&format!("\n{{{{ 1{} }}}}", " + 1".repeat(30_000))), format!("a.j2:2: {TOO_CHAINED}"));
    assert_eq!(render("{% set a = namespace() %}\n\n{% set a.x = a %}"), "a.j2:3: a container cannot hold itself");
    assert_eq!(render("{% for _ in range(300) %}{{ 'x' * 2 ** 20 }}{% endfor %}"), format!("a.j2: {TOO_LONG}"));
}
