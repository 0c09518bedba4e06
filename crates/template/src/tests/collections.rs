//! Filters, tests and lookups that ansible-core lacks. The values are those of Ansible 12's collections, and of libcrypt.

use super::{scope, templar};
use crate::to_json;

#[test]
fn each_gives_what_its_collection_does() {
    let cases = [
        ("['10.9.0.7', '10.9.0.0/24', 'seven'] | map('ipaddr', 'net')", r#"[null, "10.9.0.0/24", false]"#),
        ("['10.9.0.7', '10.9.0.0/24'] | map('ipaddr', 'address/prefix')", r#"["10.9.0.7/32", false]"#),
        ("['10.9.0.7', '10.8.0.1', 'seven'] | ipaddr('10.8.0.0/24')", r#"["10.8.0.1"]"#),
        (
            "['127.0.0.1', '203.0.113.1', '192.0.0.9', '224.0.0.1', '2001:db8::1'] | ipaddr('private')",
            r#"["127.0.0.1", "203.0.113.1", "2001:db8::1"]"#,
        ),
        ("['192.0.2.1', '192.0.0.9', '224.0.0.1', 'fec0::1'] | ipaddr('public')", r#"["192.0.0.9", "fec0::1"]"#),
        (
            "['10.0.0.0/24' | next_nth_usable(3), '10.0.0.0/24' | network_in_usable('10.0.0.0')]",
            r#"["10.0.0.3", false]"#,
        ),
        (
            "['10.0.0.1', '10.0.0.0/8', '10.0.0.1/8', '::1'] | select('ansible.utils.ipv4')",
            r#"["10.0.0.1", "10.0.0.0/8"]"#,
        ),
        (
            "['10.0.0.1', '10.0.0.1/32', '11.0.0.1'] | select('ip_address') | select('in_network', '10.0.0.0/8')",
            r#"["10.0.0.1"]"#,
        ),
        ("[{'n': 'a', 'up': false}, {'n': 'b', 'up': true}] | community.general.json_query('[?up].n')", r#"["b"]"#),
        ("[{'n': 'a', 'id': 1}, {'n': 'b', 'id': 2}] | json_query('[?n==`b` && id > `1`].id | [0]')", "2"),
        (
            "['a' | dict_kv('k'), [[1, 2]] | community.general.dict, 'aba' | counter]",
            r#"[{"k": "a"}, {"1": 2}, {"a": 2, "b": 1}]"#,
        ),
        ("[{'n': 'a'}] | groupby_as_dict('n')", r#"{"a": {"n": "a"}}"#),
        ("lookup('random_string', length=9, special=false, min_numeric=8) is match('\\\\d*[^\\\\W_]\\\\d*$')", "true"),
        ("'word' | password_hash('md5', 'abcdefgh')", r#""$1$abcdefgh$mzswo1dQAnhU66ARk1Ljd/""#),
        (
            "'U*U' | password_hash('bcrypt', 'C' * 21 ~ '.', rounds=5, ident='2a')",
            r#""$2a$05$CCCCCCCCCCCCCCCCCCCCC.E5YPO9kmyuRGyh0XouQYb4YMJKvyOeW""#,
        ),
    ];
    for (source, expected) in cases {
        let value = templar().expression(source, &scope("")).unwrap().unwrap();
        assert_eq!(to_json(&value, None, false), expected, "{source}");
    }
}

#[test]
fn a_query_that_is_wrong_or_too_deep_is_an_error() {
    for query in ["[?".to_owned(), "(".repeat(4000), "!".repeat(5000)] {
        assert!(templar().expression(&format!("[] | json_query('{query}')"), &scope("")).is_err());
    }
}
