//! Walks the B+trees of a bbolt file, fetching pages in batches.
//!
//! Every page starts with its number (8 bytes), kind (2), element count (2) and count of further pages (4). Pages 0 and
//! 1 each hold a meta record, and the valid one with the later transaction leads to the root bucket.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::{Buf, Bytes};
use itertools::Itertools;

use super::files::{BLOCK, Fault, Files, Reading};
use super::listing::File;

pub const MAGIC: u32 = 0xED0C_DAED;
const PAGE_SIZES: [u64; 5] = [4096, 8192, 16_384, 32_768, 65_536];
const PAGE_HEADER: usize = 16;
const ELEMENT: usize = 16;
const BUCKET_HEADER: usize = 16;
const BRANCH_PAGE: u16 = 0x01;
const LEAF_PAGE: u16 = 0x02;
const FREELIST_PAGE: u16 = 0x10;
const NO_FREELIST: u64 = u64::MAX;

/// Holds both meta records at any page size.
const HEAD: u64 = 65_536 + BLOCK;
/// A file up to this size is fetched in one piece, which gives a running etcd little time to change it.
const SMALL_FILE: u64 = 4 << 20;
const BATCH_PAGES: usize = 256;
const BATCH_BYTES: u64 = 4 << 20;
/// Fetching this much between two wanted pages costs less than another `dd`.
const BRIDGED_GAP: u64 = 32 << 10;
const LARGEST_NODE: u64 = 256 << 20;
const DEEPEST_TREE: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Meta {
    page_size: u64,
    root: u64,
    freelist: u64,
    pages: u64,
    transaction: u64,
}

impl Meta {
    fn newest(head: &[u8]) -> Option<Self> {
        let at = |offset: u64| Self::parse(head.get(offset as usize + PAGE_HEADER..)?.get(..64)?);
        let second = PAGE_SIZES.into_iter().find_map(|size| at(size).filter(|meta| meta.page_size == size));
        at(0).into_iter().chain(second).max_by_key(|meta| meta.transaction)
    }

    fn parse(record: &[u8]) -> Option<Self> {
        let mut fields = record;
        let [magic, version, page_size, _flags] = [(); 4].map(|()| fields.get_u32_le());
        let [root, _sequence, freelist, pages, transaction, checksum] = [(); 6].map(|()| fields.get_u64_le());
        let page_size = u64::from(page_size);
        let is_valid = magic == MAGIC && version == 2 && checksum == fnv1a(&record[..56]);
        (is_valid && PAGE_SIZES.contains(&page_size)).then_some(Self { page_size, root, freelist, pages, transaction })
    }
}

pub fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// The value under a bucket's name: its root page, or zero followed by its only leaf.
pub struct Bucket(Bytes);

/// How much of a tree to visit.
#[derive(Clone, Copy)]
pub enum Coverage {
    All,
    /// About one batch of each level, evenly spread.
    Sample,
}

/// Takes a key and its value, and returns an error if they are malformed.
pub type Visitor<'a> = dyn FnMut(&[u8], Bytes) -> Result<(), String> + 'a;

/// An open bbolt file, as of its latest valid transaction.
pub struct Bolt<'a> {
    files: &'a dyn Files,
    path: &'a str,
    meta: Meta,
    whole: Option<Bytes>,
}

impl<'a> Bolt<'a> {
    pub fn open(files: &'a dyn Files, File { path, size }: &'a File) -> Reading<Self> {
        let wanted = if *size <= SMALL_FILE { size / BLOCK * BLOCK } else { HEAD };
        let mut bytes = files.read(path, &[0..wanted, 0..HEAD])?;
        let start = bytes.split_to(bytes.len().min(wanted as usize));
        let Some(meta) = Meta::newest(&start) else {
            let cause = if *size < 2 * BLOCK {
                format!("it is only {size} bytes long")
            } else {
                "it has no valid meta page".into()
            };
            return Err(Fault::damage_at(path, 0, format_args!("the database is unusable: {cause}")));
        };
        if Meta::newest(&bytes) != Some(meta) {
            return Err(Fault::Changed);
        }
        let needed = meta.pages.saturating_mul(meta.page_size);
        if *size < needed {
            return Err(Fault::damage_at(
                path,
                *size,
                format_args!("the database is cut short: it needs {needed} bytes"),
            ));
        }
        let bolt = Self { files, path, meta, whole: (*size <= SMALL_FILE).then_some(start) };
        bolt.check_freelist()?;
        Ok(bolt)
    }

    pub fn size(&self) -> u64 {
        self.meta.pages * self.meta.page_size
    }

    fn check_freelist(&self) -> Reading<()> {
        let number = self.meta.freelist;
        if number != NO_FREELIST
            && self.first_pages(&[number])?.iter().any(|page| Header::of(page).kind != FREELIST_PAGE)
        {
            return Err(self.damage(number, "this is not the list of free pages"));
        }
        Ok(())
    }

    pub fn buckets(&self) -> Reading<BTreeMap<Vec<u8>, Bucket>> {
        let root = Bucket([self.meta.root.to_le_bytes(), [0; 8]].concat().into());
        let mut buckets = BTreeMap::new();
        self.walk(&root, Coverage::All, &mut |name, value| {
            buckets.insert(name.to_vec(), Bucket(Bytes::copy_from_slice(&value)));
            if buckets.len() > 256 { Err("there are far more buckets than etcd makes".to_owned()) } else { Ok(()) }
        })?;
        Ok(buckets)
    }

    /// Visits a bucket's keys in order. A fault ends the walk, after the keys before it were visited.
    pub fn walk(&self, Bucket(bucket): &Bucket, coverage: Coverage, visitor: &mut Visitor) -> Reading<()> {
        let mut walk = Walk { bolt: self, coverage, visitor, pages_left: self.meta.pages, last_key: None };
        match bucket.first_chunk().copied().map(u64::from_le_bytes) {
            Some(0) if bucket.len() >= BUCKET_HEADER + PAGE_HEADER => {
                walk.leaf(self.meta.root, &bucket.slice(BUCKET_HEADER..))
            }
            Some(root) if root != 0 => walk.level(&[root], 0),
            _ => Err(self.damage(self.meta.root, "a bucket has no root")),
        }
    }

    fn first_pages(&self, numbers: &[u64]) -> Reading<Vec<Bytes>> {
        let pages = self.fetch(&numbers.iter().map(|&number| number..number.saturating_add(1)).collect_vec())?;
        match numbers.iter().zip(&pages).find(|(number, page)| Header::of(page).number != **number) {
            Some((&number, _)) => Err(self.damage(number, "the page has been overwritten")),
            None => Ok(pages),
        }
    }

    /// The bytes of each run of pages, in one round trip.
    fn fetch(&self, runs: &[Range<u64>]) -> Reading<Vec<Bytes>> {
        let Meta { page_size, pages, .. } = self.meta;
        if let Some(run) = runs.iter().find(|run| run.start < 2 || run.end > pages || run.is_empty()) {
            return Err(Fault::damage(self.path, format_args!("page {} is outside the database", run.start)));
        }
        let wanted = runs.iter().map(|run| run.start * page_size..run.end * page_size);
        let pieces = match &self.whole {
            Some(whole) => vec![(0, whole.clone())],
            None => self.fetch_pieces(wanted.clone())?,
        };
        let cut = |range: Range<u64>| {
            let (start, piece) = &pieces[pieces.partition_point(|(start, _)| *start <= range.start) - 1];
            piece.slice((range.start - start) as usize..(range.end - start) as usize)
        };
        Ok(wanted.map(cut).collect())
    }

    /// Pieces of the file that cover the ranges, in order, each with its offset.
    fn fetch_pieces(&self, wanted: impl Iterator<Item = Range<u64>>) -> Reading<Vec<(u64, Bytes)>> {
        let join = |left: Range<u64>, right: Range<u64>| match right.start <= left.end + BRIDGED_GAP {
            true => Ok(left.start..left.end.max(right.end)),
            false => Err((left, right)),
        };
        let mut ranges = wanted.sorted_by_key(|range| range.start).coalesce(join).collect_vec();
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        // The meta pages are read again to detect a newer commit, since only then can bbolt have reused our pages.
        ranges.push(0..self.meta.page_size + BLOCK);
        let mut bytes = self.files.read(self.path, &ranges)?;
        if bytes.len() as u64 != ranges.iter().map(|range| range.end - range.start).sum::<u64>() {
            return Err(Fault::Changed);
        }
        let mut pieces =
            ranges.iter().map(|range| (range.start, bytes.split_to((range.end - range.start) as usize))).collect_vec();
        match pieces.pop().and_then(|(_, head)| Meta::newest(&head)) {
            Some(meta) if meta == self.meta => Ok(pieces),
            _ => Err(Fault::Changed),
        }
    }

    fn damage(&self, page: u64, cause: impl std::fmt::Display) -> Fault {
        Fault::damage_at(self.path, page.saturating_mul(self.meta.page_size), cause)
    }
}

struct Header {
    number: u64,
    kind: u16,
    count: usize,
    pages: u64,
}

impl Header {
    /// `page` is at least a header long.
    fn of(mut page: &[u8]) -> Self {
        let (number, kind, count) = (page.get_u64_le(), page.get_u16_le(), page.get_u16_le().into());
        Self { number, kind, count, pages: u64::from(page.get_u32_le()) + 1 }
    }
}

struct Walk<'a, 'b> {
    bolt: &'a Bolt<'a>,
    coverage: Coverage,
    visitor: &'a mut Visitor<'b>,
    /// A valid tree visits no page twice, so this limit stops the walk of a corrupt tree that loops.
    pages_left: u64,
    last_key: Option<Vec<u8>>,
}

impl Walk<'_, '_> {
    fn level(&mut self, numbers: &[u64], depth: usize) -> Reading<()> {
        let step = match self.coverage {
            Coverage::All => 1,
            Coverage::Sample => numbers.len().div_ceil(BATCH_PAGES).max(1),
        };
        for batch in numbers.iter().copied().step_by(step).collect_vec().chunks(BATCH_PAGES) {
            let children = self.batch(batch)?;
            if let Some(&child) = children.first() {
                if depth == DEEPEST_TREE {
                    return Err(self.bolt.damage(child, "the tree loops"));
                }
                self.level(&children, depth + 1)?;
            }
        }
        Ok(())
    }

    /// Visits the leaves among these nodes, and returns the children of the branches.
    fn batch(&mut self, numbers: &[u64]) -> Reading<Vec<u64>> {
        let page_size = self.bolt.meta.page_size;
        let first_pages = self.bolt.first_pages(numbers)?;
        let mut children = Vec::new();
        let mut rest = first_pages.as_slice();
        while !rest.is_empty() {
            // Nodes with overflow pages are fetched again in full, a few megabytes at a time.
            let totals = rest.iter().scan(0, |total, page| {
                *total += Header::of(page).pages * page_size;
                Some(*total)
            });
            let (group, later) = rest.split_at(totals.take_while(|&total| total <= BATCH_BYTES).count().max(1));
            for node in self.whole_nodes(group)? {
                self.node(&node, &mut children)?;
            }
            rest = match self.coverage {
                Coverage::All => later,
                // With values of a megabyte, one batch of leaves would be most of the file.
                Coverage::Sample => &[],
            };
        }
        Ok(children)
    }

    fn whole_nodes(&mut self, first_pages: &[Bytes]) -> Reading<Vec<Bytes>> {
        let mut runs = Vec::new();
        for Header { number, pages, .. } in first_pages.iter().map(|page| Header::of(page)) {
            if pages > self.pages_left || pages * self.bolt.meta.page_size > LARGEST_NODE {
                return Err(self.bolt.damage(number, "the tree takes more pages than the database has"));
            }
            self.pages_left -= pages;
            runs.extend((pages > 1).then_some(number..number + pages));
        }
        let mut long_nodes = self.bolt.fetch(&runs)?.into_iter();
        Ok(first_pages
            .iter()
            .filter_map(|page| if Header::of(page).pages > 1 { long_nodes.next() } else { Some(page.clone()) })
            .collect())
    }

    fn node(&mut self, node: &Bytes, children: &mut Vec<u64>) -> Reading<()> {
        let Header { number, kind, count, .. } = Header::of(node);
        match (kind, elements(node)) {
            (LEAF_PAGE, _) => self.leaf(number, node),
            (BRANCH_PAGE, Some(elements)) if count > 0 && (children.len() + count) as u64 <= self.pages_left => {
                children.extend(elements.map(|element| (&element[8..]).get_u64_le()));
                Ok(())
            }
            _ => Err(self.bolt.damage(number, "the page is not a part of a tree")),
        }
    }

    fn leaf(&mut self, number: u64, node: &Bytes) -> Reading<()> {
        let damage = |cause: &str| self.bolt.damage(number, cause);
        let overruns = || damage("the page's keys run past its end");
        let mut used = 0;
        for (position, mut element) in elements(node).ok_or_else(overruns)?.enumerate() {
            let [_flags, offset, key_length, value_length] = [(); 4].map(|()| u64::from(element.get_u32_le()));
            let start = (PAGE_HEADER + position * ELEMENT) as u64 + offset;
            let end = start + key_length + value_length;
            if start < used || end > node.len() as u64 {
                return Err(overruns());
            }
            used = end;
            let mut value = node.slice(start as usize..end as usize);
            let key = value.split_to(key_length as usize);
            if self.last_key.as_deref().is_some_and(|last| *last >= *key) {
                return Err(damage("the page's keys are out of order"));
            }
            (self.visitor)(&key, value).map_err(|cause| damage(&cause))?;
            self.last_key = Some(key.to_vec());
        }
        Ok(())
    }
}

fn elements(node: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    Some(node.get(PAGE_HEADER..PAGE_HEADER + Header::of(node).count * ELEMENT)?.chunks_exact(ELEMENT))
}
