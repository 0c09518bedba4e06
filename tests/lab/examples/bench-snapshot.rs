//! `./dev bench snapshot [MEGABYTES [MEMBERS]]`: the time and memory that saving and restoring a large store take.

use std::time::Duration;
use std::{env, fs, process};

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{Client, Cluster, Lab, Layout, Scene, bench, wait_for};
use serde_json::json;

/// About what Kubernetes keeps for a pod.
const VALUE_BYTES: usize = 7000;
/// The most that etcd takes in one transaction.
const BATCH: u64 = 128;

fn main() {
    let (megabytes, members) = (argument(1, 1000), argument(2, 3));
    let cluster = Cluster::new(Layout::Debian).with("quota-backend-bytes", &(4_000_000 * megabytes).to_string());
    let scene = Scene::with_spares(Lab::durable(), cluster, "3.5", members as usize, 0);
    let client = scene.cluster.client(&scene.members[0]).with_timeout(Duration::from_secs(60));
    let keys = fill(&client, megabytes * 1_000_000);

    let saving = bench::time_and_memory(&scene.lab, &["snapshot", "save", "large.db"]);
    let size = fs::metadata(scene.lab.home().join("large.db")).expect("it was saved").len();
    println!("A snapshot of {} MB, with {keys} keys. Members: {members}.\nsave: {saving}", size / 1_000_000);
    println!("restore: {}", bench::time_and_memory(&scene.lab, &["snapshot", "restore", "large.db", "--yes"]));
    scene.cluster.assert_whole(&scene.members, None, &[key(0), key(keys - 1)]);
}

fn argument(position: usize, default: u64) -> u64 {
    match env::args().nth(position).map(|word| word.parse()) {
        None => default,
        Some(Ok(number @ 1..=2000)) => number,
        Some(_) => {
            eprintln!("usage: ./dev bench snapshot [MEGABYTES [MEMBERS]], with at most 2000 megabytes");
            process::exit(2)
        }
    }
}

fn key(number: u64) -> String {
    format!("/registry/pods/default/pod-{number:08}")
}

/// Writes until the store has this size, and gives the number of keys.
fn fill(client: &Client, bytes: u64) -> u64 {
    let value = BASE64_STANDARD.encode("x".repeat(VALUE_BYTES));
    let size = || {
        let status = wait_for("etcd tells its size", || client.v3("maintenance/status", &json!({})));
        status["dbSize"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
    };
    let mut keys = 0;
    while bytes > size() {
        let put = |number| {
            format!(r#"{{"requestPut":{{"key":"{}","value":"{value}"}}}}"#, BASE64_STANDARD.encode(key(number)))
        };
        let request = format!(r#"{{"success":[{}]}}"#, (keys..keys + BATCH).map(put).collect::<Vec<_>>().join(","));
        wait_for("etcd takes the keys", || client.request("POST", "/v3/kv/txn", &request));
        keys += BATCH;
    }
    keys
}
