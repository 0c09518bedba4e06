//! The probes of consecutive tasks share a round trip, and give the results of running them one by one.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use lab::Finished;

use crate::support::{Project, Transcript};

/// `tasks` may be followed by more files of the project.
fn project(hosts: &str, tasks: &str) -> Project {
    Project::new(&format!("- hosts: {hosts}\n  gather_facts: false\n  tasks:{tasks}"))
}

/// How many scripts each round trip carried.
pub fn round_trips(run: &Finished) -> Vec<usize> {
    let labels = run.stderr.lines().filter_map(|line| line.split_once(": script [")).map(|(_, label)| label);
    let later = |label: &str| label.split_once("; later probes: ")?.1.split_once(']')?.0.parse().ok();
    labels.map(|label| 1 + later(label).unwrap_or(0)).collect()
}

/// Runs the playbook twice in an empty `work/`, so that it first changes things and then finds them done. Gives the
/// results of both runs, and the round trips of a third.
fn converge(project: &Project) -> (String, Vec<usize>) {
    let mut first = String::new();
    let second = project.in_empty_work(|| {
        let run = project.quorate(&[]).assert_code(0);
        first = Transcript::read(&run.stdout, false).text(run.code);
        project.quorate(&[]).assert_code(0)
    });
    (first + &second.summary(false), round_trips(&project.quorate(&["-vvv"]).assert_code(0)))
}

/// A time limit for every task keeps their probes apart. Gives the round trips without it.
#[track_caller]
fn agrees_with_one_by_one(project: &Project) -> Vec<usize> {
    let (together, trips) = converge(project);
    fs::write(project.path("ansible.cfg"), "[defaults]\ntask_timeout = 600\n").unwrap();
    let (apart, trips_apart) = converge(project);
    assert_eq!(together, apart);
    assert_eq!(trips_apart.iter().max(), Some(&1));
    trips
}

fn install(project: &Project, name: &str, script: &str) {
    let path = project.path("bin").join(name);
    fs::create_dir(project.path("bin")).unwrap();
    fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Puts a `stat` in `bin/` that runs `commands` before the real one. `$path` is the file.
fn wrap_stat(project: &Project, commands: &str) {
    install(project, "stat", &format!("for path; do :; done\n{commands}\nPATH=/usr/bin:/bin exec stat \"$@\""));
}

#[test]
fn a_converged_play_takes_one_round_trip_for_each_host() {
    let tasks = r#"
    - {file: {path: "work/{{ inventory_hostname }}/{{ item }}", state: directory}, loop: [x, y]}
    - {copy: {dest: "work/{{ inventory_hostname }}/x/a", content: "it's\n"}, register: copied}
    - {file: {path: work/skipped, state: directory}, when: false}
    - {command: "false", tags: never}
    - block:
        - template: {src: a.j2, dest: "work/{{ inventory_hostname }}/b"}
        - lineinfile: {path: "work/{{ inventory_hostname }}/c", line: "{{ item }}", create: true}
          with_items: [one, two]
      always:
        - file: {path: "work/{{ inventory_hostname }}/link", src: b, state: link}
    - {stat: {path: "work/{{ inventory_hostname }}/b"}, register: found}
    - debug: {msg: "{{ copied.checksum }} {{ found.stat.checksum }} {{ found.stat.size }}"}
-- a.j2 --
{{ inventory_hostname }}
"#;
    assert_eq!(agrees_with_one_by_one(&project("all", tasks)), [8, 8, 8]);
}

#[test]
fn a_task_sees_what_earlier_ones_changed() {
    let tasks = r#"
    - {stat: {path: work/a}, register: before}
    - copy: {dest: work/a, content: "one\n"}
    - {lineinfile: {path: work/a, line: "{{ item }}"}, loop: [two, two, three]}
    - {stat: {path: work/a}, register: during}
    - {file: {path: work/a, state: absent}, changed_when: false}
    - {stat: {path: work/a}, register: after}
    - assert: {that: [not before.stat.exists, during.stat.size == 14, not after.stat.exists]}
"#;
    assert_eq!(agrees_with_one_by_one(&project("a", tasks))[0], 8);
}

#[test]
fn a_host_sees_what_another_name_for_its_machine_changed() {
    let tasks = "
    - stat: {path: work/a}
    - {copy: {dest: work/a, content: x}, when: inventory_hostname == 'b'}
    - {stat: {path: work/a}, register: after}
    - assert: {that: after.stat.exists}
";
    let project = project("a:b", tasks);
    let run = project.in_empty_work(|| project.quorate(&["-vvv"]).assert_code(0)).finished;
    assert_eq!(round_trips(&run)[..2].iter().sum::<usize>(), 2 + 3, "{run}");
}

#[test]
fn nothing_is_sent_past_a_task_that_may_write_or_wait() {
    for between in [
        "command: 'true'",
        "pause: {seconds: 1}",
        "wait_for: {path: site.yml}",
        "meta: flush_handlers",
        "set_fact: {x: 1}",
        "{stat: {path: a}, delegate_to: b}",
        "{stat: {path: a}, register: r, until: r is success}",
        "{stat: {path: a}, loop: [1, 2], loop_control: {pause: 0.1}}",
        "{stat: {path: a}, vars: {ansible_timeout: 77}}",
        "{systemd: {daemon_reload: true}, environment: {PATH: bin}}",
    ] {
        let probes = "\n    - stat: {path: a}\n    - stat: {path: b}";
        let project = project("a", &format!("{probes}\n    - {between}{probes}\n"));
        install(&project, "systemctl", ":");
        let run = project.quorate(&["-vvv"]).assert_code(0);
        let trips = round_trips(&run);
        assert_eq!([trips.first(), trips.last()], [Some(&2); 2], "{between}: {run}");
    }
}

#[test]
fn a_task_that_reads_a_registered_result_waits_for_it() {
    let tasks = r#"
    - {stat: {path: site.yml}, register: first}
    - {stat: {path: inventory}, register: second}
    - {stat: {path: "{{ first.stat.path | default('wrong') }}"}, register: third}
    - {stat: {path: wrong}, when: third is not defined}
    - assert: {that: third.stat.exists}
"#;
    assert_eq!(round_trips(&project("a", tasks).quorate(&["-vvv"]).assert_code(0)), [2, 1]);
}

#[test]
fn a_wrong_prediction_is_not_used() {
    let tasks = r#"
    - {stat: {path: site.yml}, register: first}
    - {stat: {path: "{{ hostvars.a.first.stat.path | default('wrong') }}"}, register: second}
    - assert: {that: second.stat.exists}
"#;
    assert_eq!(round_trips(&project("a", tasks).quorate(&["-vvv"]).assert_code(0)), [2, 1]);
}

#[test]
fn a_lookup_runs_once_and_in_its_turn() {
    let tasks = r#"
    - {stat: {path: log}, register: before}
    - stat: {path: "{{ lookup('pipe', 'echo argument >>log', errors='ignore') }}x"}
    - {stat: {path: a}, when: "lookup('pipe', 'echo condition >>log') == ''"}
    - template: {src: a.j2, dest: out}
    - {stat: {path: "{{ item }}"}, with_lines: echo loop >>log; echo a}
    - {stat: {path: secret}, register: no_secret}
    - stat: {path: "{{ lookup('password', 'secret') }}"}
    - assert: {that: [not before.stat.exists, not no_secret.stat.exists]}
-- a.j2 --
{% macro deep() %}{{ lookup('pipe', 'echo template >>log') }}{% endmacro %}{{ deep() }}
"#;
    let project = project("a", tasks);
    project.quorate(&[]).assert_code(0);
    assert_eq!(project.read("log"), "argument\ncondition\ntemplate\nloop\n");
}

#[test]
fn a_host_sees_what_a_lookup_changed() {
    let tasks = r#"
    - {stat: {path: a}, changed_when: "lookup('pipe', 'touch b') != ''"}
    - {stat: {path: b}, register: after}
    - assert: {that: after.stat.exists}
"#;
    assert_eq!(round_trips(&project("a", tasks).quorate(&["-vvv"]).assert_code(0)), [2, 1]);
}

#[test]
fn a_failure_is_reported_by_its_own_task_and_stops_the_host() {
    let tasks = "
    - {stat: {path: a}, name: first}
    - {stat: {path: site.yml}, name: second}
    - {copy: {dest: never, content: x}, name: third}
  environment: {PATH: 'bin:/usr/bin:/bin'}
";
    let project = project("a", tasks);
    wrap_stat(&project, "echo \"no luck with $path\" >&2; exit 1");
    let run = project.quorate(&["-vvv"]).assert_code(2).assert_says("no luck with site.yml").assert_says("ok=1 ");
    assert_eq!(round_trips(&run), [3]);
    assert!(!project.path("never").exists());
}

#[test]
fn a_later_probe_that_hangs_does_not_hold_up_the_task_that_frees_it() {
    let tasks = "
    - copy: {dest: freed, content: x}
    - {stat: {path: site.yml}, register: found}
    - assert: {that: found.stat.exists}
  environment: {PATH: 'bin:/usr/bin:/bin'}
";
    let project = project("a", tasks);
    wrap_stat(&project, "while [ \"$path\" = site.yml ] && [ ! -e freed ] && [ -e site.yml ]; do sleep 0.1; done");
    assert_eq!(round_trips(&project.quorate(&["-vvv"]).assert_code(0))[0], 2);
}

#[test]
fn a_large_file_is_read_only_in_its_turn() {
    let tasks = "
    - stat: {path: a}
    - {stat: {path: large}, register: found}
    - lineinfile: {path: large, line: x}
    - stat: {path: b}
    - assert: {that: \"found.stat.checksum == lookup('pipe', 'sha1sum large')[:40]\"}
";
    let project = project("a", tasks);
    fs::write(project.path("large"), "x\n".repeat(600_000)).unwrap();
    assert_eq!(round_trips(&project.quorate(&["-vvv"]).assert_code(0).assert_says("changed=0")), [4, 1, 1]);
}

#[test]
fn a_play_that_changes_everything_wastes_few_probes() {
    let project = project("a", "\n    - {copy: {dest: 'work/{{ item }}', content: x}, loop: '{{ range(40) }}'}\n");
    let run = project.in_empty_work(|| project.quorate(&["-vvv"]).assert_code(0)).finished;
    let (needed, first_set) = (2 * 40, 32);
    assert!(round_trips(&run).iter().sum::<usize>() <= needed + first_set + 40, "{run}");
}

#[test]
fn probes_go_with_the_facts_though_a_files_content_needs_them() {
    let project = Project::new(
        r#"- hosts: all
  tasks:
    - copy: {dest: "work/{{ inventory_hostname }}", content: "{{ ansible_facts.system }}"}
    - template: {src: a.j2, dest: "work/{{ inventory_hostname }}.txt"}
    - {stat: {path: "work/{{ ansible_facts.system }}"}, register: found}
    - assert: {that: not found.stat.exists}
-- a.j2 --
{{ ansible_facts.system }}
"#,
    );
    assert_eq!(agrees_with_one_by_one(&project), [3, 3, 3, 1, 1, 1]);
}

#[test]
fn probes_go_with_the_facts_into_roles_and_a_role_that_is_done_is_not_run_again() {
    let project = Project::new(
        r#"- hosts: a
  roles: [base, {role: service, name_of_file: second}]
-- roles/base/tasks/main.yml --
- lineinfile: {path: work/base, line: x, create: true}
-- roles/service/meta/main.yml --
dependencies: [base]
-- roles/service/defaults/main.yml --
name_of_file: wrong
-- roles/service/tasks/main.yml --
- copy: {dest: "work/{{ name_of_file }}", content: x}
"#,
    );
    assert_eq!(agrees_with_one_by_one(&project)[0], 4);
    assert_eq!(project.quorate(&[]).stdout.matches("TASK [base : lineinfile]").count(), 1);
}

#[test]
fn a_host_sees_what_a_local_fact_changed() {
    let tasks = "
    - setup: {fact_path: bin}
    - {stat: {path: log}, register: after}
    - assert: {that: [after.stat.size == 2, ansible_local.own.a == 1]}
";
    let project = project("a", tasks);
    install(&project, "own.fact", r#"echo x >>log; echo '{"a": 1}'"#);
    assert_eq!(round_trips(&project.quorate(&["-vvv"]).assert_code(0)), [2, 1, 1]);
}

#[test]
fn probes_behind_a_command_see_what_every_host_wrote() {
    let tasks = r#"
    - {shell: "sleep {{ 0.3 if inventory_hostname == 'b' else 0 }}; printf x >>work/log", changed_when: false}
    - {stat: {path: work/log}, register: after}
    - assert: {that: after.stat.size == ansible_play_hosts | length}
"#;
    for (hosts, expected) in [("a", &[2][..]), ("a:b", &[1; 4])] {
        let project = project(hosts, tasks);
        let run = project.in_empty_work(|| project.quorate(&["-vvv"]).assert_code(0)).finished;
        assert_eq!(round_trips(&run), expected, "{run}");
    }
}

#[test]
fn a_command_before_probes_runs_once_even_if_it_ends_the_shell() {
    let tasks = "
    - {command: bin/end-shell, changed_when: false, ignore_errors: true}
    - {stat: {path: log}, register: after}
    - assert: {that: after.stat.size == 2}
";
    let project = project("a", tasks);
    let script = r#"echo x >>log
        shell=$PPID
        while read -r _ _ _ parent _ <"/proc/$shell/stat" && [ "$(cat "/proc/$parent/comm")" = sh ]; do shell=$parent; done
        kill -9 "$shell""#;
    install(&project, "end-shell", script);
    let run = project.quorate(&["-vvv"]).assert_code(0).assert_says("the shell on the host ended");
    assert_eq!(round_trips(&run), [2, 1]);
}

#[test]
fn a_process_that_a_command_leaves_cannot_write_into_a_probe() {
    let tasks = "
    - {shell: '(sleep 0.1; printf \"\\\\0directory\\\\0\") &', changed_when: false}
    - copy: {dest: kept, content: x}
  environment: {PATH: 'bin:/usr/bin:/bin'}
";
    let project = project("a", tasks);
    fs::write(project.path("kept"), "x").unwrap();
    wrap_stat(&project, "sleep 0.3");
    assert_eq!(round_trips(&project.quorate(&["-vvv"]).assert_code(0).assert_says("changed=0")), [2, 1]);
}
