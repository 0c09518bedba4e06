//! Torn, corrupt and made-up files give a finding, and never a panic or a loop.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, contextualize_config};

use super::image::*;
use super::*;

/// `PROPTEST_CASES` replaces `cases`.
pub fn config(cases: u32) -> Config {
    contextualize_config(Config { cases, failure_persistence: None, ..Config::default() })
}

/// Runs every reader, and checks what must hold whatever the files say.
pub fn survive(image: &Image) {
    let listing = image.listing();
    let (_, disk) = (inspect::identify(image, &listing), inspect::read(image, &listing));
    let (_, patch) = (contents::keys(image, &listing), image.patch());
    match disk {
        Ok(Disk::Data(Data { log: Some(log), .. })) => assert!(log.commit <= log.last.index),
        _ => assert!(patch.is_err()),
    }
}

fn write_history(steps: &[(u8, u8)]) -> Writer {
    let (mut writer, mut commit) = (Writer::founded(), 1);
    for &(step, number) in steps {
        let Position { term, index } = writer.last;
        let among_uncommitted = commit + u64::from(number) % (index - commit + 1);
        match step % 8 {
            0 => {
                writer.change(i32::from(number % 4), 0xb + u64::from(number / 64), &"x".repeat(usize::from(number % 7)))
            }
            1 => writer.go_to(term + 1, among_uncommitted + 1).put("new term", ""),
            2 => {
                commit = among_uncommitted;
                writer.commit(commit)
            }
            3 if writer.bytes.len() > 1000 => writer.put("before the cut", "").cut(commit),
            4 => writer.v2_put(&format!("/1/{}/{}", number % 3, number % 5), "value"),
            _ => writer.put(&format!("key {number}"), &"v".repeat(usize::from(number) * 5)),
        };
    }
    writer
}

fn histories() -> impl Strategy<Value = Vec<(u8, u8)>> {
    vec(any::<(u8, u8)>(), 0..30)
}

/// Small numbers make loops, and large ones overflow.
fn awkward_number() -> impl Strategy<Value = u64> {
    prop_oneof![
        0..20_u64,
        (0..64_u32, 0..2_u64).prop_map(|(bit, less)| (1 << bit) - less),
        Just(u64::MAX),
        any::<u64>()
    ]
}

/// Overwrites a few bytes or a long run, or cuts the file short.
pub fn harm(bytes: &mut Vec<u8>, (place, kind, byte): (Index, u8, u8)) {
    let start = place.index(bytes.len() + 1);
    match kind % 8 {
        0 => bytes.truncate(start),
        1 => bytes.iter_mut().skip(start).take(600).for_each(|old| *old = 0),
        kind => bytes.iter_mut().skip(start).take(usize::from(kind) - 1).for_each(|old| *old = byte),
    }
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn a_crash_at_any_sector_leaves_a_log_whose_tail_can_be_committed(steps in histories(), crash: Index) {
        let writer = write_history(&steps);
        prop_assert_eq!(writer.image().log().last, writer.last);
        let mut image = writer.image();
        let written = (crash.index(writer.bytes.len()) + 1).next_multiple_of(512);
        image.edit(&writer.name, |bytes| bytes[written..].fill(0));

        let before = image.log();
        if let Some(patch) = image.patch().unwrap() {
            image.edit(&writer.name, |bytes| drop(bytes.splice(patch.offset as usize.., patch.bytes)));
        }
        let after = image.log();
        prop_assert_eq!((after.commit, after.last, after.marks), (before.last.index, before.last, before.marks));
        prop_assert_eq!(after.members, before.members_at_end);
        prop_assert_eq!(image.patch(), Ok(None));
    }

    #[test]
    fn a_harmed_log_never_yields_an_entry_that_was_not_written(steps in histories(), file: Index, harms in vec(any::<(Index, u8, u8)>(), 1..4)) {
        let mut image = write_history(&steps).image();
        let path = image.files.keys().nth(file.index(image.files.len())).unwrap().clone();
        image.edit(&path, |bytes| harms.into_iter().for_each(|how| harm(bytes, how)));
        survive(&image);
        if let Ok(Disk::Data(Data { log: Some(log), .. })) = inspect::read(&image, &image.listing()) {
            let written: Vec<_> = (0..=steps.len()).flat_map(|count| write_history(&steps[..count]).image().log().marks).collect();
            prop_assert!(log.marks.into_iter().all(|mark| written.contains(&mark)));
        }
    }

    /// Without its checksum, a snapshot is read page by page whatever it holds.
    #[test]
    fn any_field_of_a_snapshot_may_hold_anything(
        fields in vec((any::<Index>(), prop_oneof![0..64_usize, 0..4096_usize], awkward_number(), 1..=8_usize), 1..5),
        pages in prop_oneof![4 => Just(usize::MAX), 1 => 0..9_usize],
    ) {
        let saved = include_bytes!("../../../../../tests/fixtures/format-1/saved.db");
        let mut bytes = saved[..pages.min(saved.len() / 4096) * 4096].to_vec();
        for (page, offset, number, width) in fields {
            let start = page.index(saved.len() / 4096) * 4096 + offset / width * width;
            bytes.iter_mut().skip(start).zip(&number.to_le_bytes()[..width]).for_each(|(old, new)| *old = *new);
        }
        let (size, mut image) = (bytes.len() as u64, Writer::founded().image());
        image.files.insert("snap/db".to_owned(), bytes.into());
        survive(&image);
        let path = image.listing().backend.unwrap().path;
        if let Ok(file) = snapshot::check(&image, &path, size) {
            prop_assert_eq!((file.size, file.checksum), (size, None));
        }
    }

    #[test]
    fn records_with_good_checksums_may_hold_anything(
        records in vec((0..7_i64, prop_oneof![0..9_u64, Just(u64::MAX)], 0..3_u64, vec(any::<u8>(), 0..12)), 0..12),
    ) {
        let mut writer = Writer::founded();
        for (kind, index, term, data) in records {
            match kind {
                0 => writer.snapshot(term, index),
                1 => writer.commit(index),
                2 => writer.go_to(term, index.max(1)).put("key", "value"),
                _ => writer.record(kind - 1, &proto::Entry { kind: (term % 2) as i32, term, index, data: data.into() }),
            };
        }
        survive(&writer.image());
    }
}
