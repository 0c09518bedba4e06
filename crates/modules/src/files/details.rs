//! The many properties of a file that `stat` and `find` return.

use std::sync::Arc;

use quorate_inventory::{Value, Vars};

use crate::host::{FileKind, Status};

/// For `stat -c`: three times, blocks, block size and device type, then what [`Status`] reads.
pub const FORMAT: &str = "%.9X/%.9Y/%.9Z/%b/%o/%t/%T/%f/%u/%g/%s/%d/%i/%h/%U/%G/";

pub struct Details {
    pub status: Status,
    pub accessed: f64,
    pub modified: f64,
    pub changed: f64,
    pub blocks: u64,
    pub block_size: u64,
    pub device_type: u64,
}

impl Details {
    pub fn parse(line: &str) -> Option<Self> {
        let fields: Vec<&str> = line.splitn(8, '/').collect();
        let [accessed, modified, changed, blocks, block_size, major, minor, status] = fields[..] else { return None };
        let (major, minor) = (u32::from_str_radix(major, 16).ok()?, u32::from_str_radix(minor, 16).ok()?);
        let (major, minor) = (u64::from(major), u64::from(minor));
        Some(Self {
            status: Status::parse(status)?,
            accessed: accessed.parse().ok()?,
            modified: modified.parse().ok()?,
            changed: changed.parse().ok()?,
            blocks: blocks.parse().ok()?,
            block_size: block_size.parse().ok()?,
            // Linux's makedev.
            device_type: (major & !0xfff) << 32 | (major & 0xfff) << 8 | (minor & !0xff) << 12 | (minor & 0xff),
        })
    }

    pub fn values(&self, path: &str) -> Vars {
        let status = &self.status;
        let kinds = [
            ("isdir", FileKind::Directory),
            ("ischr", FileKind::Character),
            ("isblk", FileKind::Block),
            ("isreg", FileKind::Regular),
            ("isfifo", FileKind::Pipe),
            ("islnk", FileKind::Link),
            ("issock", FileKind::Socket),
        ];
        let bits = [
            ("rusr", 0o400),
            ("wusr", 0o200),
            ("xusr", 0o100),
            ("rgrp", 0o40),
            ("wgrp", 0o20),
            ("xgrp", 0o10),
            ("roth", 0o4),
            ("woth", 0o2),
            ("xoth", 0o1),
            ("isuid", 0o4000),
            ("isgid", 0o2000),
        ];
        let plain: [(&str, Value); 11] = [
            ("path", path.into()),
            ("mode", format!("{:04o}", status.mode).into()),
            ("uid", status.uid.into()),
            ("gid", status.gid.into()),
            ("size", status.size.into()),
            ("inode", status.inode.into()),
            ("dev", status.device.into()),
            ("nlink", status.links.into()),
            ("atime", self.accessed.into()),
            ("mtime", self.modified.into()),
            ("ctime", self.changed.into()),
        ];
        let kinds = kinds.map(|(name, kind)| (name, Value::from(status.kind == kind)));
        let bits = bits.map(|(name, bit)| (name, Value::from(status.mode & bit != 0)));
        plain.into_iter().chain(kinds).chain(bits).map(|(name, value)| (Arc::from(name), value)).collect()
    }
}
