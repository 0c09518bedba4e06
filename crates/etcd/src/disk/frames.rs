//! Reads and writes the records of one WAL segment.
//!
//! A frame is an 8-byte header, a record, and padding to a multiple of 8. The header's low 56 bits are the record's
//! length; if its top bit is set, the lowest three bits of that byte are the padding's length. A header of zero ends
//! the segment.

use bytes::Bytes;
use prost::Message;

use super::files::{BLOCK, Fault, Files, Reading};
use super::proto::Record;

pub const METADATA: i64 = 1;
pub const ENTRY: i64 = 2;
pub const STATE: i64 = 3;
pub const CRC: i64 = 4;
pub const SNAPSHOT: i64 = 5;

const HEADER: usize = 8;
const SECTOR: u64 = 512;
/// etcd takes requests of 1.5 MB unless told otherwise, and warns of any limit above 10 MB.
const LARGEST_RECORD: u64 = 128 << 20;
/// Reads grow from one block to this, so that little of the preallocated zeros after the end is fetched.
/// Every host is read at once, and each has a few copies of this much in memory.
const LARGEST_READ: u64 = 1 << 20;

/// Where a segment's valid records end, and what the next one has to continue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct End {
    pub offset: u64,
    /// The running CRC-32C over the data of all records so far.
    pub crc: u32,
    /// etcd 2 neither writes nor reads padding.
    pub is_padded: bool,
    /// Whether a record follows that a crash left half written.
    pub is_torn: bool,
}

/// A reader of the records in one WAL segment.
pub struct Frames<'a> {
    files: &'a dyn Files,
    path: &'a str,
    /// Fetched, and not yet consumed.
    buffer: Bytes,
    next_read: u64,
    is_exhausted: bool,
    pub end: End,
}

impl<'a> Frames<'a> {
    /// `crc` is where the previous segment ended, or 0 if it was not read.
    pub fn new(files: &'a dyn Files, path: &'a str, crc: u32) -> Self {
        Self {
            files,
            path,
            buffer: Bytes::new(),
            next_read: BLOCK,
            is_exhausted: false,
            end: End { crc, ..End::default() },
        }
    }

    /// The next record and its offset, or `None` at the end or at a torn record.
    pub fn next(&mut self) -> Reading<Option<(u64, Record)>> {
        let offset = self.end.offset;
        let damage = |cause| Err(Fault::damage_at(self.path, offset, cause));
        self.fill(HEADER)?;
        let Some(header) = self.buffer.first_chunk().copied().map(u64::from_le_bytes) else {
            self.end.is_torn = !self.buffer.is_empty();
            return Ok(None);
        };
        if header == 0 {
            return Ok(None);
        }
        let Some((length, padding)) = sizes(header) else { return damage("this is not the start of a record") };
        let size = HEADER + length + padding;
        self.fill(size)?;
        if self.buffer.len() < size {
            self.end.is_torn = true;
            return Ok(None);
        }
        let frame = self.buffer.split_to(size);
        let record = Record::decode(frame.slice(HEADER..HEADER + length)).ok();
        match record.and_then(|record| Some((self.crc_after(&record)?, record))) {
            Some((crc, record)) => {
                let is_padded = self.end.is_padded || padding > 0;
                self.end = End { offset: offset + size as u64, crc, is_padded, is_torn: false };
                Ok(Some((offset, record)))
            }
            None if has_unwritten_sector(offset + HEADER as u64, &frame[HEADER..]) => {
                self.end.is_torn = true;
                Ok(None)
            }
            None if offset == 0 => damage("the segment does not continue the one before it"),
            None => damage("the record does not match its checksum"),
        }
    }

    fn crc_after(&self, record: &Record) -> Option<u32> {
        let expected = match record.kind {
            CRC if self.end.crc == 0 => record.crc(),
            CRC => self.end.crc,
            _ => crc32c::crc32c_append(self.end.crc, &record.data),
        };
        (expected == record.crc()).then_some(expected)
    }

    fn fill(&mut self, wanted: usize) -> Reading<()> {
        if self.buffer.len() >= wanted || self.is_exhausted {
            return Ok(());
        }
        let start = self.end.offset + self.buffer.len() as u64;
        let length = self.next_read.max((wanted - self.buffer.len()) as u64).next_multiple_of(BLOCK);
        let bytes = self.files.read_range(self.path, start..start + length)?;
        self.is_exhausted = (bytes.len() as u64) < length;
        self.next_read = (start + length).saturating_mul(4).clamp(16 * BLOCK, LARGEST_READ);
        self.buffer = [&self.buffer[..], &bytes].concat().into();
        Ok(())
    }
}

/// The lengths of the record and of its padding.
fn sizes(header: u64) -> Option<(usize, usize)> {
    let length = header & ((1 << 56) - 1);
    let padding = match header >> 56 {
        0 => 0,
        flags @ 0x81..=0x87 if (length + (flags & 7)).is_multiple_of(8) => flags & 7,
        _ => return None,
    };
    (length <= LARGEST_RECORD).then_some((length as usize, padding as usize))
}

/// etcd's own test for a torn write: sectors are written whole, over preallocated zeros.
fn has_unwritten_sector(offset: u64, bytes: &[u8]) -> bool {
    let (head, rest) = bytes.split_at(bytes.len().min((SECTOR - offset % SECTOR) as usize));
    [head]
        .into_iter()
        .chain(rest.chunks(SECTOR as usize))
        .any(|sector| !sector.is_empty() && sector.iter().all(|&byte| byte == 0))
}

/// The frame that continues a segment at `end`, and the end after it.
pub fn encode(end: End, kind: i64, data: Vec<u8>) -> (Vec<u8>, End) {
    let crc = crc32c::crc32c_append(end.crc, &data);
    let record = Record { kind, crc: Some(crc), data: data.into() }.encode_to_vec();
    let padding = if end.is_padded { record.len().next_multiple_of(8) - record.len() } else { 0 };
    let flags = if padding > 0 { (0x80 | padding as u64) << 56 } else { 0 };
    let frame = [&(flags | record.len() as u64).to_le_bytes(), record.as_slice(), &[0; 8][..padding]].concat();
    let offset = end.offset + frame.len() as u64;
    (frame, End { offset, crc, is_torn: false, ..end })
}
