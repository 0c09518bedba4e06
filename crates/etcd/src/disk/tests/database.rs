//! A writer for small bbolt files, as versions of etcd that the lab lacks would write them.

use bytes::Bytes;

use crate::disk::bolt::{MAGIC, fnv1a};

const PAGE: usize = 4096;

type Pair = (Vec<u8>, Vec<u8>);

/// Takes bucket, key and value. Every bucket is inline in the root page, and `key` and `meta` always exist.
pub fn database(records: &[(&str, &str, &[u8])]) -> Bytes {
    let mut buckets = std::collections::BTreeMap::from([("key", Vec::new()), ("meta", Vec::new())]);
    for &(bucket, key, value) in records {
        buckets.entry(bucket).or_default().push((key.into(), value.into()));
    }
    let inline = |(name, pairs): (&str, Vec<Pair>)| (name.into(), [vec![0; 16], leaf(0, pairs)].concat());
    let mut pages = [meta(0), meta(1), leaf(2, buckets.into_iter().map(inline).collect())];
    pages.iter_mut().for_each(|page| page.resize(PAGE, 0));
    pages.concat().into()
}

fn header(number: u64, kind: u16, count: usize) -> Vec<u8> {
    [&number.to_le_bytes()[..], &kind.to_le_bytes(), &(count as u16).to_le_bytes(), &[0; 4]].concat()
}

fn meta(number: u64) -> Vec<u8> {
    let (root, freelist, pages) = (2, u64::MAX, 3);
    let mut record = [MAGIC, 2, PAGE as u32, 0].map(u32::to_le_bytes).concat();
    record.extend([root, 0, freelist, pages, number].map(u64::to_le_bytes).concat());
    record.extend(fnv1a(&record).to_le_bytes());
    [header(number, 4, 0), record].concat()
}

fn leaf(number: u64, mut pairs: Vec<Pair>) -> Vec<u8> {
    pairs.sort();
    let (mut page, mut data) = (header(number, 2, pairs.len()), Vec::<u8>::new());
    for (position, (key, value)) in pairs.iter().enumerate() {
        let offset = (pairs.len() - position) * 16 + data.len();
        page.extend([0, offset, key.len(), value.len()].map(|field| (field as u32).to_le_bytes()).concat());
        data.extend(key.iter().chain(value));
    }
    [page, data].concat()
}
