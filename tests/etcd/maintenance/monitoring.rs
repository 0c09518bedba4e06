//! What scripts and monitoring systems read.

use lab::Lab;

use crate::support::*;

#[test]
fn exit_codes_metrics_and_a_cluster_without_an_inventory() {
    let scene = spares!(Debian, "3.5", 3 + 1);
    scene.succeed("doctor");
    scene.quorate("doctor --fail-on warning").assert_code(UNHEALTHY);
    scene.quorate("doctor --format nagios").assert_code(1).assert_says("ETCD WARNING - 3 voters");
    scene.quorate("doctor --format nagios --group none").assert_code(3).assert_says("ETCD UNKNOWN");
    scene.quorate("plan --detailed-exitcode").assert_code(2);
    scene.quorate("plan --detailed-exitcode --group none").assert_code(1);
    scene.list(&scene.members);
    scene.succeed("plan --detailed-exitcode");

    let (lab, program) = (&scene.lab, Lab::quorate_binary().display().to_string());
    let watched = lab.run("sh", &["-c", &format!("{program} -i inventory status --watch 1 | grep -m 2 Healthy")]);
    assert_eq!(watched.assert_code(0).stdout.lines().count(), 2);

    let (first, new) = (scene.members[0].address(), scene.others[0].address());
    let without_inventory = |words: &str| {
        let login = format!("--discover {first} --user {} --private-key {}", lab.user(), lab.private_key().display());
        lab.run(&program, &format!("{words} {login}").split(' ').collect::<Vec<_>>()).assert_code(DONE)
    };
    assert_eq!(without_inventory("status --json").json()["tally"]["up"], 3);
    without_inventory(&format!("add {new} --yes"));
    scene.list(&scene.hosts());
    scene.succeed("history --since 1h").assert_says("member add");
    scene.succeed("history --since 2999-01-01").assert_says("No host remembers");

    scene.cluster.stop(&scene.others);
    scene.quorate("doctor --format nagios").assert_code(2);
    let metrics = scene.succeed("doctor --format prometheus").assert_says("quorate_voters_up 3");
    metrics.assert_says(r#"quorate_finding{code="member-down",severity="error",host="node4"} 1"#);
}
