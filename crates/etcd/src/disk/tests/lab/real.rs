//! The readers find the same members and keys as the running etcd reports.

use etcd_client::{Compare, CompareOp, DeleteOptions, PutOptions, Txn, TxnOp};
use hyper::Method;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

/// Few names and values, so that many requests collide and fail.
async fn v2_request(server: &Server, random: &mut StdRng) {
    let path: String = (0..random.random_range(1..4)).map(|_| ["/a", "/b", "/_c"][random.random_range(0..3)]).collect();
    let (value, previous) = (random.random_range(0..3), random.random_range(0..3));
    let (method, query) = match random.random_range(0..15) {
        0 => (Method::PUT, "dir=true".to_owned()),
        1 => (Method::PUT, "dir=true&prevExist=true&ttl=9000".to_owned()),
        2 => (Method::PUT, format!("value={value}&prevExist={}", previous == 0)),
        3 => (Method::PUT, format!("value={value}&prevValue={previous}")),
        4 => (Method::PUT, format!("value={value}&prevIndex={}", random.random_range(1..40))),
        5 => (Method::PUT, "refresh=true&ttl=9000".to_owned()),
        6 => (Method::PUT, "refresh=true&ttl=9000&prevExist=true".to_owned()),
        7 | 8 => (Method::POST, format!("value={value}%ff%e2%82")),
        9 => (Method::DELETE, ["", "dir=true", "recursive=true"][value].to_owned()),
        10 => (Method::DELETE, format!("prevValue={previous}")),
        _ => (Method::PUT, format!("value={value}")),
    };
    server.v2(method, &format!("{path}?{query}")).await;
}

async fn v3_request(etcd: &mut etcd_client::Client, random: &mut StdRng) {
    let [key, value] = [12, 3].map(|choices| random.random_range(0..choices).to_string());
    let put = || TxnOp::put(key.clone(), format!("{value} in a transaction"), None);
    match random.random_range(0..8) {
        0 => drop(etcd.delete(key, Some(DeleteOptions::new().with_prefix())).await.unwrap()),
        1 => {
            let is_new = Compare::create_revision(key.clone(), CompareOp::Equal, 0);
            etcd.txn(Txn::new().when([is_new]).and_then([put()])).await.unwrap();
        }
        2 => {
            let seen = etcd.get(key.clone(), None).await.unwrap().kvs().first().map_or(0, |pair| pair.mod_revision());
            let is_unchanged = Compare::mod_revision(key.clone(), CompareOp::Equal, seen);
            etcd.txn(Txn::new().when([is_unchanged]).and_then([put()])).await.unwrap();
        }
        3 => {
            let lease = etcd.lease_grant(9000, None).await.unwrap().id();
            etcd.put(key, value, Some(PutOptions::new().with_lease(lease))).await.unwrap();
            etcd.lease_revoke(lease).await.unwrap();
        }
        _ => drop(etcd.put(key, value, None).await.unwrap()),
    }
}

for_each_release!(the_disk_agrees_with_etcd);
async fn the_disk_agrees_with_etcd(release: Release) {
    let shell = shell().await;
    let mut server = Server::alone(&release, &[]).await;
    let mut random = StdRng::seed_from_u64(release.version.minor.into());
    // First with the whole log, then from a raft snapshot.
    for flags in [&["--snapshot-count=130"], &["--snapshot-count=100000"]] {
        let mut etcd = server.v3().await;
        assert!(server.v2(Method::PUT, "/expiring/key?value=1&ttl=1").await);
        for _ in 0..100 {
            v2_request(&server, &mut random).await;
            v3_request(&mut etcd, &mut random).await;
        }
        eventually(async || (!server.v2(Method::GET, "/expiring/key").await).then_some(()).ok_or("it has not expired"))
            .await;
        // Its name depends on the count of all v2 writes so far.
        assert!(server.v2(Method::POST, "/queue?value=last").await);
        // Killing etcd may lose the latest commit mark, but not one that a synced entry follows.
        etcd.put("final", "", None).await.unwrap();
        let client = server.client();
        let (status, members) = (client.status().await.unwrap(), client.members().await.unwrap());
        let identity = Identity { member: status.member, cluster: status.cluster };
        assert_eq!(identify(&shell, &server.paths()).await, Ok(Disk::Data(Data { identity, log: None })));
        assert_eq!(log_of(&shell, &server).await.members, members);

        server.kill();
        let (log, on_disk) = (log_of(&shell, &server).await, keys(&shell, &server.paths()).await.unwrap());
        assert!(log.last >= Position { term: status.term, index: status.index });
        // Without its backend, the disk gives the same keys from the log alone.
        if files_of(&server, "snap").is_empty() {
            let copy = server.copy();
            std::fs::remove_file(copy.file("data/member/snap/db")).unwrap();
            let salvaged = keys(&shell, &copy.paths()).await.unwrap();
            assert_eq!((salvaged.complete, digests(&salvaged)), (false, digests(&on_disk)));
        }

        server.start_alone(flags).await;
        let served = client.with_hidden_keys(&on_disk).keys().await.unwrap();
        assert_eq!((on_disk.complete, digests(&on_disk)), (true, digests(&served)));
        assert!(on_disk.entries.keys().any(|key| key.to_string().contains("/_c")));
        let mut v2_only = served.clone();
        v2_only.entries.retain(|key, _| key.api == Api::V2);
        assert_eq!(digests(&v2_keys(&shell, &server.paths()).await.unwrap()), digests(&v2_only));
        for (key, stamp) in &on_disk.entries {
            let is_known = key.api == Api::V2 || stamp.revision != 0;
            assert!(!is_known || stamp.revision == served.entries[key].revision, "{key}");
            assert!(stamp.index.is_some_and(|index| index <= log.last.index), "{key}");
        }
    }
    assert!(!files_of(&server, "snap").is_empty());
}

for_each_release!(v2_keys_are_found_whether_or_not_the_log_has_any);
async fn v2_keys_are_found_whether_or_not_the_log_has_any(release: Release) {
    let shell = shell().await;
    let mut server = Server::alone(&release, &[]).await;
    let names = |keys: Keys| (keys.complete, keys.entries.keys().map(|key| key.name.to_vec()).collect::<Vec<_>>());
    server.v3().await.put("/_v3", "x", None).await.unwrap();
    assert_eq!(names(v2_keys(&shell, &server.paths()).await.unwrap()), (true, Vec::new()));

    // The length of this key's path is the byte for a new line.
    assert!(server.v2(Method::PUT, "/_hidden?value=x").await);
    let hidden = (true, vec![b"/_hidden".to_vec()]);
    assert_eq!(names(v2_keys(&shell, &server.paths()).await.unwrap()), hidden);

    server.kill();
    server.start_alone(&["--snapshot-count=1"]).await;
    eventually(async || (!files_of(&server, "snap").is_empty()).then_some(()).ok_or("there is no raft snapshot")).await;
    let in_snapshot = examine(&shell, &server.paths(), contents::v2_keys_in_snapshot).await.unwrap();
    assert_eq!(names(in_snapshot.unwrap()), hidden);
}

for_each_release!(a_large_member_is_read_while_it_is_written_to: v3_5 "3.5");
async fn a_large_member_is_read_while_it_is_written_to(release: Release) {
    let shell = shell().await;
    let mut server = Server::alone(&release, &["--snapshot-count=60"]).await;
    let mut etcd = server.v3().await;
    let writing = async {
        for number in 0..70 {
            etcd.put(format!("large {number}"), vec![number + 1; 1 << 20], None).await.unwrap();
        }
        for batch in 0..30 {
            let puts = (0..100).map(|number| TxnOp::put(format!("small {batch} {number}"), [b'v'; 200], None));
            etcd.txn(Txn::new().and_then(puts.collect::<Vec<_>>())).await.unwrap();
        }
    };
    let reading = async {
        loop {
            log_of(&shell, &server).await;
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    };
    tokio::select! { () = writing => {}, () = reading => {} }
    let served = server.client().keys().await.unwrap();
    server.kill();

    assert_eq!((files_of(&server, "wal").len(), served.entries.len()), (2, 3070));
    let on_disk = keys(&shell, &server.paths()).await.unwrap();
    assert_eq!((on_disk.complete, digests(&on_disk)), (true, digests(&served)));
    assert!(log_of(&shell, &server).await.last.index > 100);
}
