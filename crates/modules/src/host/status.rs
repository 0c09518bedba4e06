//! What `stat` says of a file.

use std::collections::HashMap;

use crate::ModuleResult;
use crate::call::lossy;

/// Shell functions for scripts that report a [`Status`].
pub const STATUS_FUNCTIONS: &str = include_str!("status.sh");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Regular,
    Directory,
    Link,
    Block,
    Character,
    Pipe,
    Socket,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub kind: FileKind,
    /// The permission bits alone.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub device: u64,
    pub inode: u64,
    pub links: u64,
    pub owner: Option<String>,
    pub group: Option<String>,
    /// The SELinux label, where SELinux is on.
    pub context: Option<String>,
}

impl Status {
    pub fn parse(line: &str) -> Option<Self> {
        let fields: Vec<&str> = line.trim_end_matches('\n').splitn(10, '/').collect();
        let [mode, uid, gid, size, device, inode, links, owner, group, context] = fields[..] else { return None };
        let mode = u32::from_str_radix(mode, 16).ok()?;
        let name = |name: &str| (name != "UNKNOWN").then(|| name.to_owned());
        Some(Self {
            kind: match mode >> 12 {
                0o01 => FileKind::Pipe,
                0o02 => FileKind::Character,
                0o04 => FileKind::Directory,
                0o06 => FileKind::Block,
                0o12 => FileKind::Link,
                0o14 => FileKind::Socket,
                _ => FileKind::Regular,
            },
            mode: mode & 0o7777,
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            size: size.parse().ok()?,
            device: device.parse().ok()?,
            inode: inode.parse().ok()?,
            links: links.parse().ok()?,
            owner: name(owner),
            group: name(group),
            context: context.contains(':').then(|| context.to_owned()),
        })
    }

    pub fn is_directory(&self) -> bool {
        self.kind == FileKind::Directory
    }

    pub fn is_link(&self) -> bool {
        self.kind == FileKind::Link
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }

    /// As the `file` module's `state` names it.
    pub fn state(&self) -> &'static str {
        match self.kind {
            FileKind::Link => "link",
            FileKind::Directory => "directory",
            _ if self.links > 1 => "hard",
            _ => "file",
        }
    }
}

impl ModuleResult {
    /// Adds the return values that Ansible gives with any `path` or `dest` that exists.
    pub fn describing(self, status: Option<&Status>) -> Self {
        let Some(status) = status else { return self };
        let outcome = self
            .with("uid", status.uid)
            .with("gid", status.gid)
            .with("owner", status.owner.clone().unwrap_or_else(|| status.uid.to_string()))
            .with("group", status.group.clone().unwrap_or_else(|| status.gid.to_string()))
            .with("mode", format!("0{:03o}", status.mode))
            .with("state", status.state())
            .with("size", status.size);
        match &status.context {
            Some(context) => outcome.with("secontext", context),
            None => outcome,
        }
    }
}

/// A script's answer, in which each field is `\0name\0value`. A field named `content` runs to the end.
pub struct Fields<'a>(HashMap<&'a [u8], &'a [u8]>);

impl<'a> Fields<'a> {
    pub fn parse(printed: &'a [u8]) -> Self {
        let split = |bytes: &'a [u8]| match memchr::memchr(0, bytes) {
            Some(end) => (&bytes[..end], &bytes[end + 1..]),
            None => (bytes, &bytes[..0]),
        };
        let mut fields = HashMap::new();
        let mut rest = split(printed).1;
        while !rest.is_empty() {
            let (name, after) = split(rest);
            let value;
            (value, rest) = if name == b"content" { (after, &after[..0]) } else { split(after) };
            fields.insert(name, value);
        }
        Self(fields)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.0.iter().map(|(&name, &value)| (name, value))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name.as_bytes())
    }

    pub fn bytes(&self, name: &str) -> Option<&'a [u8]> {
        self.0.get(name.as_bytes()).copied()
    }

    /// The field without its last newline; `None` if that leaves nothing.
    pub fn line(&self, name: &str) -> Option<String> {
        let bytes = self.bytes(name)?;
        Some(lossy(bytes.strip_suffix(b"\n").unwrap_or(bytes))).filter(|line| !line.is_empty())
    }

    pub fn status(&self, name: &str) -> Option<Status> {
        Status::parse(&self.line(name)?)
    }

    pub fn umask(&self) -> u32 {
        self.line("umask").and_then(|umask| u32::from_str_radix(&umask, 8).ok()).unwrap_or(0o022)
    }
}
