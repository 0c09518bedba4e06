//! A command's standard streams, and reading them up to a marker.

use std::io::{self, Cursor};

use futures::FutureExt;
use memchr::memmem;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Send + Sync + Unpin>;

const READ_BYTES: usize = 32 * 1024;

pub struct Pipes {
    pub stdin: Writer,
    pub stdout: Scanner,
    pub stderr: Scanner,
}

impl Pipes {
    pub fn new(stdin: Writer, stdout: Reader, stderr: Reader) -> Self {
        Self { stdin, stdout: Scanner::new(stdout), stderr: Scanner::new(stderr) }
    }
}

/// A random string that marks where a script's output ends.
pub fn marker() -> String {
    format!("{:032x}", rand::random::<u128>())
}

pub struct Scanner {
    reader: Reader,
    unread: Vec<u8>,
}

/// Says whether reading from the host failed, or writing its output here.
pub enum CopyError {
    Read(io::Error),
    Write(io::Error),
}

impl Scanner {
    pub fn new(reader: impl AsyncRead + Send + Sync + Unpin + 'static) -> Self {
        Self { reader: Box::new(reader), unread: Vec::new() }
    }

    /// Reads some more, or fails at the end of the stream. Safe to cancel.
    pub async fn fill(&mut self) -> io::Result<()> {
        self.unread.reserve(READ_BYTES);
        match self.reader.read_buf(&mut self.unread).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    pub fn unread(&self) -> &[u8] {
        &self.unread
    }

    pub fn discard_unread(&mut self) {
        self.unread.clear();
    }

    /// Drops everything through `marker` if that has been read.
    pub fn skip_through(&mut self, marker: &str) -> bool {
        let found = memmem::find(&self.unread, marker.as_bytes());
        found.map(|start| self.unread.drain(..start + marker.len())).is_some()
    }

    /// Copies what comes before `marker`, and drops the marker.
    pub async fn copy_until(&mut self, marker: &str, sink: &mut (impl AsyncWrite + Unpin)) -> Result<(), CopyError> {
        loop {
            let found = memmem::find(&self.unread, marker.as_bytes());
            let certain = found.unwrap_or(self.unread.len().saturating_sub(marker.len()));
            sink.write_all(&self.unread[..certain]).await.map_err(CopyError::Write)?;
            if found.is_some() {
                self.unread.drain(..certain + marker.len());
                return Ok(());
            }
            self.unread.drain(..certain);
            self.fill().await.map_err(CopyError::Read)?;
        }
    }

    pub async fn line(&mut self) -> io::Result<String> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line = String::from_utf8_lossy(&self.unread[..end]).into_owned();
                self.unread.drain(..=end);
                return Ok(line);
            }
            self.fill().await?;
        }
    }

    /// The last lines of a stream that is ending, as one line for an error message.
    pub async fn last_lines(&mut self) -> String {
        while self.unread.len() < 32 * READ_BYTES && self.fill().await.is_ok() {}
        let text = String::from_utf8_lossy(&self.unread);
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        lines[lines.len().saturating_sub(3)..].join("; ").replace(char::is_control, " ")
    }

    /// Whether the stream is open and has nothing to read.
    pub fn is_quiet(&mut self) -> bool {
        self.unread.is_empty() && self.fill().now_or_never().is_none()
    }

    pub fn into_reader(self) -> Reader {
        if self.unread.is_empty() { self.reader } else { Box::new(Cursor::new(self.unread).chain(self.reader)) }
    }

    /// Reads on in the background, so that the writer neither blocks nor gets SIGPIPE.
    pub fn drain(mut self) {
        tokio::spawn(async move { tokio::io::copy(&mut self.reader, &mut tokio::io::sink()).await });
    }
}
