//! Tests the client against real etcd.

mod security;

use std::cell::Cell;
use std::time::Duration;

use etcd_client::{AlarmAction, AlarmType, DeleteOptions, Txn, TxnOp};
use hyper::Method;
use quorate_planner::api::{Alarm, AlarmKind, Listing};
use quorate_planner::disk::{Key, Keys, Stamp};
use quorate_planner::member::MemberId;
use quorate_planner::v2_export::V2Export;

use super::server::{Release, Server, eventually, for_each_release, local};
use crate::api::discovery::Entry;
use crate::api::*;
use crate::disk;

for_each_release!(maintenance);
async fn maintenance(release: Release) {
    let mut server = Server::alone(&release, &[]).await;
    let (client, mut etcd) = (server.client(), server.v3().await);
    let puts = (0..100).map(|number| TxnOp::put(format!("key/{number}"), "value", None));
    etcd.txn(Txn::new().and_then(puts.collect::<Vec<_>>())).await.unwrap();
    etcd.delete("key/1", Some(DeleteOptions::new().with_prefix())).await.unwrap();
    etcd.put([0, 0xff], "binary", None).await.unwrap();

    let status = client.status().await.unwrap();
    let members = client.members().await.unwrap();
    assert_eq!((status.version, status.revision, status.leader), (release.version, 4, Some(status.member)));
    assert_eq!(status.applied.is_some(), release.version.has_learners());
    assert_eq!((members[0].id, &members[0].peer_urls), (status.member, &vec![server.peer_url.clone()]));
    assert_eq!(peer_member_list(&local(), &server.peer_url, &Access::default()).await, Ok((status.cluster, members)));
    assert_eq!(client.cluster_version().await, Ok(Some(release.version.series())));
    assert_eq!(client.auth_enabled().await, Ok(false));
    let keys = client.keys().await.unwrap();
    assert_eq!((keys.entries.len(), keys.entries[&Key::v3([0, 0xff])]), (90, Stamp::new(b"binary", 4)));

    client.compact(3).await.unwrap();
    assert_eq!(client.compact(2).await, Err(ApiError::Compacted));
    assert_eq!(client.compact(99).await, Err(ApiError::FutureRevision));
    client.defragment().await.unwrap();
    assert_eq!(
        client.hash_kv(4).await.ok().map(|hash| hash.compact_revision),
        release.version.has_kv_hash().then_some(3)
    );

    if release.version.has_learners() {
        let hash = async |revision| peer_hash(&local(), &server.peer_url, &Access::default(), revision).await;
        assert_eq!(hash(4).await, client.hash_kv(4).await);
        let refused = (hash(2).await, hash(99).await);
        // 3.4 closes the connection without giving the cause.
        assert!(refused.0.is_err() && refused.1.is_err());
        if release.version.series() > (3, 4) {
            assert_eq!(refused, (Err(ApiError::Compacted), Err(ApiError::FutureRevision)));
        }
    }
    let [before, after] = [client.sample_keys(3).await.unwrap(), client.sample_keys(4).await.unwrap()];
    assert!((before.0, after.0) == (89, 90) && before.1 != after.1);

    let (mut saved, progress) = (Vec::new(), Cell::new((0, 0)));
    let size = client.snapshot(&mut saved, |done, total| progress.set((done, total))).await.unwrap();
    assert_eq!((saved.len() as u64, progress.get()), (size, (size, size)));
    let path = server.file("saved.db");
    let verify = |bytes: &[u8]| std::fs::write(&path, bytes).map(|()| disk::snapshot::verify(&path)).unwrap();
    let file = verify(&saved).unwrap();
    assert_eq!((file.size, file.revision, file.keys), (size, 4, 90));
    assert_eq!(verify(&saved[..saved.len() - 32]).map(|copy| (copy.checksum, copy.keys)), Ok((None, 90)));
    assert!(verify(&saved[4096..]).unwrap_err().message.contains("does not match its checksum"));

    server.kill();
    assert!(matches!(client.status().await, Err(ApiError::Unreachable(_))));
    server.start_alone(&["--quota-backend-bytes=1"]).await;
    assert_eq!(client.alarms().await, Ok(Vec::new()));
    assert!(server.v3().await.put("too", "much", None).await.is_err());
    let alarm = Alarm { member: status.member, kind: AlarmKind::NoSpace };
    assert_eq!(client.alarms().await, Ok(vec![alarm]));
    assert_eq!(client.read_with_quorum().await, Ok(()));
    client.disarm(&alarm).await.unwrap();
    assert_eq!(client.alarms().await, Ok(Vec::new()));

    if release.version.has_kv_hash() {
        server.v3().await.alarm(AlarmAction::Activate, AlarmType::Corrupt, None).await.unwrap();
        assert_eq!(client.alarms().await, Ok(vec![Alarm { member: MemberId(0), kind: AlarmKind::Corrupt }]));
        assert_eq!(client.read_with_quorum().await, Ok(()));
    }
}

for_each_release!(membership);
async fn membership(release: Release) {
    change_membership(&release, release.version).await;
}

for_each_release!(membership_as_on_etcd_2: v3_1 "3.1");
async fn membership_as_on_etcd_2(release: Release) {
    change_membership(&release, Version::new(2, 3, 8)).await;
}

async fn change_membership(release: &Release, version: Version) {
    let mut first = Server::new(release, "first");
    first.start(&[&format!("--initial-cluster={}", first.entry())]);
    first.ready().await;
    let mut second = Server::new(release, "second");
    let (client, urls) = (first.client_of(version), [second.peer_url.clone()]);
    let status = client.status().await.unwrap();
    let by_grpc = first.client().status().await.unwrap();
    assert_eq!((status.member, status.cluster, status.term), (by_grpc.member, by_grpc.cluster, by_grpc.term));
    assert_eq!((status.leader, status.version), (Some(status.member), release.version));
    assert_eq!(client.auth_enabled().await, Ok(false));
    assert_eq!(client.member_add(std::slice::from_ref(&first.peer_url), false).await, Err(ApiError::PeerUrlExists));
    assert_eq!(client.member_update(MemberId(7), &urls).await, Err(ApiError::MemberNotFound));

    let is_learner = version.has_learners();
    if !is_learner {
        assert!(matches!(client.member_add(&urls, true).await, Err(ApiError::Other(_))), "it would have added a voter");
    }
    let added = client.member_add(&urls, is_learner).await.unwrap();
    assert_eq!((added.has_started(), added.is_learner), (false, is_learner));
    assert!(client.members().await.unwrap().contains(&added));
    if is_learner {
        assert_eq!(client.member_promote(added.id).await, Err(ApiError::LearnerBehind));
        assert_eq!(client.member_promote(status.member).await, Err(ApiError::AlreadyVoter));
        assert_eq!(client.member_add(&[urls[0].with_host("127.0.0.1")], true).await, Err(ApiError::TooManyLearners));
    } else {
        assert!(client.with_timeout(Duration::from_millis(500)).read_with_quorum().await.unwrap_err().is_transient());
        eventually(async || client.status().await.unwrap().leader.map_or(Ok(()), Err)).await;
    }

    second.start(&[
        "--initial-cluster-state=existing",
        &format!("--initial-cluster={},{}", first.entry(), second.entry()),
    ]);
    let newcomer = second.client_of(version);
    assert_eq!(eventually(async || newcomer.status().await).await.is_learner, is_learner);
    if is_learner {
        assert_eq!(newcomer.keys().await.unwrap().entries.len(), 0);
        eventually(async || client.member_promote(added.id).await).await;
    }
    eventually(async || newcomer.read_with_quorum().await).await;
    let moved = [second.peer_url.clone(), second.peer_url.with_host("127.0.0.1")];
    eventually(async || client.member_update(added.id, &moved).await).await;
    assert!(
        client.members().await.unwrap().iter().any(|member| member.name == "second" && member.peer_urls.len() == 2)
    );
    if version.can_move_leader() {
        eventually(async || client.move_leader(added.id).await.or(newcomer.move_leader(added.id).await)).await;
        assert_eq!(newcomer.status().await.unwrap().leader, Some(added.id));
        eventually(async || newcomer.move_leader(status.member).await).await;
    }
    eventually(async || {
        let outcome = client.with_timeout(Duration::from_secs(3)).member_remove(added.id).await;
        if outcome == Err(ApiError::MemberNotFound) { Ok(()) } else { Err(outcome) }
    })
    .await;
    assert_eq!(client.members().await.unwrap().len(), 1);
}

#[tokio::test]
async fn v2_keys_move_between_clusters() {
    let (Some(old), Some(new)) = (Release::find("3.1"), Release::find("3.5")) else { return };
    let (source, mut target) = (Server::alone(&old, &[]).await, Server::alone(&new, &[]).await);
    for request in [
        "/calico/a%20b%3F%25%C3%A9?value=x%26y%3D%0A%2B",
        "/blank?value=",
        "/empty?dir=true",
        "/leased?dir=true&ttl=900",
        "/leased/key?value=1&ttl=800",
        "/_hidden/key?value=2",
        "/calico/_hidden?value=3",
    ] {
        assert!(source.v2(Method::PUT, request).await);
    }
    assert_eq!(source.client().keys().await.unwrap().entries.len(), 3);
    let mut known = Keys::default();
    known.entries.extend(
        ["/_hidden/key", "/calico/_hidden", "/_gone", "/blank/_x"].map(|name| (Key::v2(name), Stamp::new(b"", 0))),
    );
    let export = source.client().with_hidden_keys(&known).v2_export().await.unwrap().unwrap();
    let export: V2Export = serde_json::from_str(&serde_json::to_string(&export).unwrap()).unwrap();
    assert_eq!(export.len(), 9);

    let client = target.client().with_hidden_keys(&known);
    for _ in 0..2 {
        client.v2_import(&export).await.unwrap();
        let shape = |export: &V2Export| {
            export
                .nodes
                .iter()
                .map(|node| (node.key.clone(), node.value.clone(), node.ttl.is_some()))
                .collect::<Vec<_>>()
        };
        assert_eq!(shape(&client.v2_export().await.unwrap().unwrap()), shape(&export));
    }

    target.kill();
    target.flags.clear();
    target.start_alone(&[]).await;
    assert_eq!(client.v2_export().await, Ok(None));
    assert!(client.v2_import(&export).await.unwrap_err().to_string().contains("the v2 API is off"));
}

for_each_release!(discovery: v3_3 "3.3");
async fn discovery(release: Release) {
    let service = Server::alone(&release, &[]).await;
    let url = format!("{}/v2/keys/_etcd/registry/token", service.client_url);
    let entry = Entry::new(local(), &url).unwrap();
    assert_eq!(entry.read().await, Ok(Listing::default()));

    entry.set_size(1).await.unwrap();
    let mut founder = Server::new(&release, "founder");
    founder.start(&["--discovery", &url]);
    founder.ready().await;
    let id = founder.client().status().await.unwrap().member.to_string();
    assert_eq!(entry.read().await, Ok(Listing { size: Some(1), members: [(id.clone(), founder.entry())].into() }));

    entry.put("1a", "b=http://b:2380").await.unwrap();
    entry.delete(&id).await.unwrap();
    entry.delete(&id).await.unwrap();
    assert_eq!(entry.read().await.unwrap().members, [("1a".into(), "b=http://b:2380".into())].into());
}
