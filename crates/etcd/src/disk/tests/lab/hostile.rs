//! A real member's files, corrupted at random, give a finding and never a panic or a loop.

use proptest::collection::vec;
use proptest::prelude::any;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use super::*;
use crate::disk::tests::hostile::{config, harm, survive};
use crate::disk::tests::image::Image;

for_each_release!(harmed_files_of_a_real_member: v3_5 "3.5");
async fn harmed_files_of_a_real_member(release: Release) {
    let mut server = Server::alone(&release, &["--snapshot-count=20"]).await;
    let mut etcd = server.v3().await;
    for number in 0..45 {
        etcd.put(format!("key {}", number % 30), vec![b'v'; number * number * 3], None).await.unwrap();
    }
    server.client().defragment().await.unwrap();
    server.kill();
    let mut sound = Image::default();
    for path in [files_of(&server, "wal"), files_of(&server, "snap"), vec![server.file("data/member/snap/db")]].concat()
    {
        let mut bytes = std::fs::read(&path).unwrap();
        bytes.truncate(256 << 10);
        let name = path.strip_prefix(server.file("data/member")).unwrap();
        sound.files.insert(name.to_str().unwrap().to_owned(), bytes.into());
    }
    assert_eq!((sound.keys().complete, sound.keys().entries.len()), (true, 30));

    let harms = (any::<Index>(), vec(any::<(Index, u8, u8)>(), 1..4), vec(any::<(Index, u8, u8)>(), 0..4));
    let outcome = TestRunner::new(config(500)).run(&harms, |(file, anywhere, in_headers)| {
        let mut image = sound.clone();
        if in_headers.is_empty() {
            let path = sound.files.keys().nth(file.index(sound.files.len())).unwrap();
            image.edit(path, |bytes| anywhere.into_iter().for_each(|how| harm(bytes, how)));
        }
        // Page numbers, counts and lengths are all near the start of a page. Small ones make loops.
        for (page, offset, byte) in in_headers {
            image.edit("snap/db", |bytes| {
                let start = page.index(bytes.len() / 4096) * 4096;
                bytes[start + usize::from(offset % 64)] = if byte < 200 { byte % 40 } else { byte };
            });
        }
        survive(&image);
        Ok(())
    });
    outcome.unwrap();
}
