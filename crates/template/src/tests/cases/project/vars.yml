n: 5
f: 2.5
s: hello world
digits: "42"
t: true
nothing: null
empty: ""
xs: [3, 1, 2]
words: [b, A, c, a]
d: {a: 1, b: two, c: [1, 2], e: {f: g}}
users:
  - {name: bob, age: 30, groups: [wheel, dev], city: Oslo}
  - {name: Al, age: 25, groups: [dev], city: oslo, admin: true}
  - {name: cy, age: 41, groups: [], city: Rome, admin: false}
lazy: "{{ n + 1 }}"
lazy_list: "{{ xs + [lazy] }}"
lazy_missing: "{{ missing }}"
lazy_broken: "{{ 1 / 0 }}"
partly: {good: "{{ n }}", bad: "{{ missing }}"}
selfish: {base: /opt, bin: "{{ selfish.base }}/bin"}
circle_a: "{{ circle_b }}"
circle_b: "{{ circle_a }}"
raw: !unsafe "{{ not_a_template }}"
lines: "one\ntwo\n\nfour\n"
ok: {changed: true, failed: false, rc: 0, stdout: fine}
bad: {changed: false, failed: true, rc: 1}
looped: {results: [{changed: false}, {changed: true}]}
awkward: ["", "yes", "1", "1.5", "0644", "null", "a: b", "a #b", "- a", " a", "it's", "a\nb", "a\tb", "é", "2020-01-01", "*", "a,b", "http://x:1/", "a\n", "a \nb", "~", "1e3", "-", "@a", "12:30"]
prose: the quick brown fox jumps over the lazy dog and keeps on running until the well-known line is far too long to fit anywhere
