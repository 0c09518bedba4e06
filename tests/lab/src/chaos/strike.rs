//! Runs a command with a fault in the middle of it.

use std::slice::from_ref;
use std::sync::mpsc::channel;
use std::thread::{scope, sleep};
use std::time::Duration;

use super::script::{Act, Fault, Silence};
use crate::{Finished, Host, Running, Scene, step_of};

/// Gives how the command ended. By then the fault has been lifted.
pub fn run_under_fault(scene: &Scene, act: &Act, command: &[&str]) -> Finished {
    if let Fault::Unanswered(silence @ Silence { throughout: true, .. }) = act.fault {
        let victim = &scene.hosts()[act.victim.unwrap_or(act.members[0])];
        return in_silence(scene, silence, victim, || scene.lab.quorate(command));
    }
    let mut run = scene.lab.start_quorate(command);
    let Some(victim) = await_the_moment(scene, act, &mut run) else { return run.wait() };
    eprintln!("{:?} strikes {victim:?}", act.fault);
    if act.fault == Fault::Kill {
        return run.kill();
    }
    let (end, ended) = channel();
    scope(|scope| {
        let run = scope.spawn(move || {
            let finished = run.wait();
            let _ = end.send(());
            finished
        });
        strike(scene, act.fault, &victim, command, || _ = ended.recv_timeout(act.hold));
        run.join().expect("the command does not hang")
    })
}

/// Gives the host to strike. `None` if the command ends first.
fn await_the_moment(scene: &Scene, act: &Act, run: &mut Running) -> Option<Host> {
    let is_due = |line: &str| step_of(line).is_some_and(|step| step.number as f64 > act.progress * step.total as f64);
    let line = run.wait_for_line(is_due)?;
    sleep(act.delay);
    eprintln!("at {line}");
    let (hosts, name) = (scene.hosts(), step_of(&line)?.host);
    let of_the_step = hosts.iter().position(|host| host.name == name && host.is_on());
    Some(hosts[act.victim.or(of_the_step).unwrap_or(act.members[0])].clone())
}

fn strike(scene: &Scene, fault: Fault, victim: &Host, command: &[&str], hold: impl FnOnce()) {
    match fault {
        Fault::Kill => {}
        Fault::SshCut => behind_firewall(from_ref(victim), "tcp dport 22 reject with tcp reset", hold),
        Fault::Partition => behind_firewall(from_ref(victim), "tcp dport 2380 drop\ntcp sport 2380 drop", hold),
        Fault::Unanswered(silence) => in_silence(scene, silence, victim, hold),
        Fault::PowerOff => {
            victim.power_off();
            hold();
            victim.power_on();
        }
        Fault::FullDisk => {
            victim.fill_disk();
            hold();
            victim.free_disk();
        }
        Fault::LeaderKilled => {
            let client = |host: &Host| scene.cluster.client(host).with_timeout(Duration::from_millis(300));
            let leader =
                scene.hosts().into_iter().find(|host| host.is_on() && client(host).is_leader().is_ok_and(|is| is));
            // Where nobody leads, any etcd will do.
            leader.as_ref().unwrap_or(victim).try_sh("pkill --signal KILL --exact etcd");
        }
        Fault::SecondOperator => {
            let second = scene.lab.quorate(command);
            eprintln!("the second operator ran {second}");
            assert!(matches!(second.code, Some(0 | 3)), "the second operator neither waited nor was refused");
        }
    }
}

fn in_silence<T>(scene: &Scene, silence: Silence, victim: &Host, hold: impl FnOnce() -> T) -> T {
    let mut hosts = scene.hosts();
    hosts.retain(|host| host.is_on() && (silence.on_all_hosts || host == victim));
    let verdict = if silence.drops { "drop" } else { "reject with tcp reset" };
    behind_firewall(&hosts, &format!("iif lo tcp dport 2379 {verdict}"), hold)
}

fn behind_firewall<T>(hosts: &[Host], rules: &str, hold: impl FnOnce() -> T) -> T {
    hosts.iter().for_each(|host| host.firewall(rules));
    let outcome = hold();
    hosts.iter().for_each(|host| host.firewall(""));
    outcome
}
