//! Raft's and etcd's rules, on logs written for the purpose.

use quorate_planner::member::Member;

use super::image::*;
use super::*;
use crate::disk::frames::{self, End};

fn ids(members: &[Member]) -> Vec<u64> {
    members.iter().map(|member| member.id.0).collect()
}

fn at(term: u64, index: u64) -> Position {
    Position { term, index }
}

#[test]
fn a_later_leader_replaces_the_tail() {
    let mut writer = Writer::founded();
    writer.put("kept", "").change(REMOVE, OWN, "").put("lost", "").go_to(3, 3).put("new", "");
    let (log, keys) = (writer.image().log(), writer.image().keys());
    assert_eq!((log.first, log.commit, log.last, log.own_removal), (1, 1, at(3, 3), None));
    assert_eq!([0, 2, 3, 4].map(|index| log.term_at(index)), [None, Some(1), Some(3), None]);
    assert_eq!(digests(&keys).into_keys().collect::<Vec<_>>(), ["kept", "new"]);
    assert_eq!((keys.since, keys.entries[&Key::v3("new")].index), (1, Some(3)));
}

#[test]
fn changes_that_etcd_rejects_count_for_nothing() {
    let mut writer = Writer::founded();
    writer.change(ADD, 0xb, "b").change(REMOVE, 0xb, "").change(ADD, 0xb, "b").change(ADD, 0xd, "own");
    writer.change(ADD_LEARNER, 0xe, "ee").change(ADD_LEARNER, 0xf, "ffff").change(UPDATE, 0xe, "own");
    writer.change(REMOVE, 0x99, "").commit(9).change(ADD, 0xe, "promote").change(REMOVE, OWN, "");
    let log = writer.image().log();
    assert_eq!((ids(&log.members), ids(&log.members_at_end)), (vec![OWN, 0xe], vec![0xe]));
    assert_eq!((log.members[1].is_learner, log.members_at_end[0].is_learner), (true, false));
    assert_eq!((log.members[1].peer_urls[0].port, log.removed, log.own_removal), (2, [MemberId(0xb)].into(), Some(11)));
}

#[test]
fn a_snapshot_from_the_leader_supersedes_the_log() {
    for stale_entries in [2, 9, 12] {
        let mut writer = Writer::founded();
        (0..stale_entries).for_each(|_| _ = writer.put("stale", ""));
        let log = writer.snapshot(4, 10).image().log();
        assert_eq!(
            (log.last, log.terms, log.marks.len(), ids(&log.members)),
            (at(4, 10), vec![at(4, 10)], 0, vec![OWN])
        );
        assert_eq!(writer.image().patch(), Ok(None));

        let log = writer.go_to(5, 11).put("new", "").image().log();
        assert_eq!((log.first, log.terms), (11, vec![at(4, 10), at(5, 11)]));
    }
}

#[test]
fn an_unusable_snapshot_is_passed_over_while_the_log_covers_it() {
    let mut writer = Writer::founded();
    writer.put("a", "").put("b", "").snapshot(1, 3).snapshot_file(2, 50).cut(3).put("c", "").snapshot(1, 4);
    let mut image = writer.image();
    image.edit("snap/0000000000000001-0000000000000004.snap", |bytes| bytes[20] ^= 1);
    assert_eq!((image.log().first, image.log().last), (1, at(1, 4)));

    image.files.remove(&segment_name(0, 0));
    let problem = image.problem();
    assert!(problem.contains(".snap: ") && problem.contains("no usable snapshot"), "{problem}");
}

#[test]
fn segments_must_follow_each_other() {
    let mut writer = Writer::founded();
    writer.put("a", "").cut(1).put("b", "").put("c", "").cut(1);
    assert_eq!(writer.image().log().last, at(1, 4));
    let damaged = |damage: fn(&mut Image, &str)| {
        let mut image = writer.image();
        damage(&mut image, &segment_name(1, 3));
        assert!(!image.keys().complete && image.keys().entries.contains_key(&Key::v3("a")));
        image.problem()
    };
    assert!(damaged(|image, path| drop(image.files.remove(path))).ends_with("the segment before it is missing"));
    assert!(damaged(|image, path| image.edit(path, |bytes| bytes.truncate(bytes.len() - 9))).contains("cut short"));
    assert!(
        damaged(|image, path| image.edit(path, |bytes| bytes.truncate(bytes.len() - 40))).contains(".wal, offset ")
    );
}

#[test]
fn a_log_behind_its_commit_mark_is_damaged() {
    assert!(Writer::founded().commit(7).image().problem().ends_with("ends at entry 1, though entry 7 was committed"));
}

#[test]
fn a_key_that_only_the_tail_deletes_is_still_held() {
    let mut writer = Writer::founded();
    writer.put("a", "").put("b", "").delete("a").commit(4).delete("b");
    assert_eq!(digests(&writer.image().keys()).into_keys().collect::<Vec<_>>(), ["b"]);
}

#[test]
fn marks_tell_forks_apart() {
    let marks = |value| Writer::founded().put("same", "").put("key", value).image().log().marks;
    let (one, other) = (marks("1"), marks("2"));
    assert_eq!([1, 2, 3].map(|index| one[&index] == other[&index]), [true, true, false]);
}

#[test]
fn the_tail_is_committed_only_where_that_is_safe() {
    let refusal = |writer: &mut Writer| writer.put("tail", "").image().patch().unwrap_err().message;
    assert!(refusal(Writer::founded().change(REMOVE, OWN, "").commit(2)).contains("has been removed"));
    assert!(refusal(Writer::founded().entry(2, &())).contains("unknown type 2"));
    assert!(refusal(Writer::founded().record(6, &())).contains("type 6"));
    assert!(
        refusal(Writer::founded().record(frames::STATE, &proto::Compare { version: 1, ..Default::default() }))
            .contains("newer")
    );
    assert_eq!(Writer::founded().change(REMOVE, OWN, "").put("tail", "").image().patch(), Ok(None));
}

#[test]
fn a_log_from_etcd_2_gets_no_padding() {
    let mut writer = Writer::at(End::default());
    writer.change(ADD, OWN, "own").commit(1).v2_put("/0/version", "2.3.0").v2_put("/1/key", "value");
    let patch = writer.image().patch().unwrap().unwrap();
    assert_eq!(writer.commit(3).bytes[patch.offset as usize..], patch.bytes);
    assert!(writer.image().keys().complete, "etcd 2 has no backend to miss");
}

#[test]
fn preallocated_zeros_are_not_fetched() {
    let mut image = Writer::founded().put("key", &"x".repeat(10_000)).image();
    image.edit(&segment_name(0, 0), |bytes| *bytes = [bytes.as_slice(), &vec![0; 64_000_000]].concat());
    assert_eq!(image.log().last.index, 2);
    assert!(image.fetched.get() < 100_000);
}
