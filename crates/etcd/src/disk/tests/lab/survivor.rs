//! Real etcd accepts a log whose last entries were marked as committed, and keeps them through `--force-new-cluster`.

use std::os::unix::fs::FileExt;

use super::*;
use crate::disk::change::Detail;
use crate::disk::inspect::History;
use crate::disk::tests::image::*;

/// Appends to a stopped member's log, as if its leader had sent more entries.
async fn continue_log(shell: &Shell, server: &Server, write: impl FnOnce(&mut Writer, u64)) {
    let load = |files: &dyn Files, listing: &Listing| History::load(files, listing, Detail::Membership).0.wal;
    let (wal, log) = (examine(shell, &server.paths(), load).await.unwrap(), log_of(shell, server).await);
    let name = format!("wal/{}", files_of(server, "wal")[0].file_name().unwrap().display());
    let mut bytes = vec![0; wal.end.offset as usize];
    std::fs::File::open(server.file("data/member").join(&name)).unwrap().read_exact_at(&mut bytes, 0).unwrap();
    let mut writer = Writer {
        finished: Image::default(),
        name,
        bytes,
        end: wal.end,
        last: log.last,
        identity: wal.identity.unwrap(),
    };
    write(&mut writer, log.commit);
    for (path, bytes) in writer.image().files {
        std::fs::write(server.file("data/member").join(path), bytes).unwrap();
    }
}

async fn commit(shell: &Shell, server: &Server) {
    if let Some(patch) = commit_tail(shell, &server.paths()).await.unwrap() {
        for _ in 0..2 {
            shell.run(&patch.script()).await.unwrap().text().unwrap();
        }
    }
    assert_eq!(commit_tail(shell, &server.paths()).await, Ok(None));
}

/// The keys of the cluster of one that this disk makes, which must take writes and survive a crash.
async fn force(shell: &Shell, server: &mut Server) -> Vec<String> {
    server.start_alone(&["--force-new-cluster"]).await;
    let keys = digests(&server.client().keys().await.unwrap()).into_keys().collect();
    assert_eq!(server.client().members().await.unwrap().len(), 1);
    server.v3().await.put("afterwards", "", None).await.unwrap();
    server.kill();
    let log = log_of(shell, server).await;
    assert_eq!((log.members.len(), log.removed.is_empty()), (1, false));
    server.start_alone(&[]).await;
    assert!(server.client().keys().await.unwrap().entries.contains_key(&Key::v3("afterwards")));
    keys
}

for_each_release!(a_forced_cluster_keeps_the_tail);
async fn a_forced_cluster_keeps_the_tail(release: Release) {
    let shell = shell().await;
    let mut servers = ["a", "b"].map(|name| Server::new(&release, name));
    let cluster = format!("--initial-cluster={},{}", servers[0].entry(), servers[1].entry());
    servers.iter_mut().for_each(|server| server.start(&[&cluster]));
    servers[0].ready().await;
    servers[1].ready().await;
    let status = servers[0].client().status().await.unwrap();
    if status.leader == Some(status.member) {
        servers.reverse();
    }
    let [mut follower, mut leader] = servers;
    eventually(async || leader.v3().await.put("acknowledged", "", None).await).await;
    follower.kill();
    leader.kill();
    let (one, other) = (log_of(&shell, &follower).await, log_of(&shell, &leader).await);
    assert!(one.marks.range(..=one.commit.min(other.commit)).all(|(index, mark)| other.marks[index] == *mark));

    let mut copy = follower.copy();
    commit(&shell, &copy).await;
    assert_eq!(force(&shell, &mut copy).await, ["acknowledged"]);

    continue_log(&shell, &follower, |writer, _| _ = writer.put("tail", "").v2_put("/1/tail", "")).await;
    assert!(!force(&shell, &mut follower.copy()).await.contains(&"tail".to_owned()), "etcd alone drops the tail");

    let endings: [fn(&mut Writer, u64); 4] = [
        |writer, _| {
            writer.put("torn", &"x".repeat(2000));
            writer.bytes.truncate(writer.bytes.len() - 1200);
        },
        |writer, commit| _ = writer.cut(commit),
        |writer, _| {
            let Position { term, index } = writer.last;
            writer.go_to(term + 2, index + 1).change(ADD, 0xb, "b").change(ADD, 0xd, "b");
        },
        |writer, _| {
            let own = writer.identity.member.0;
            writer.change(REMOVE, own, "").put("after its removal", "");
        },
    ];
    for (number, ending) in endings.into_iter().enumerate() {
        let mut copy = follower.copy();
        continue_log(&shell, &copy, ending).await;
        assert_eq!(log_of(&shell, &copy).await.torn, number == 0);
        commit(&shell, &copy).await;
        assert_eq!(force(&shell, &mut copy).await, ["/tail (v2)", "acknowledged", "tail"], "ending {number}");
    }
}
