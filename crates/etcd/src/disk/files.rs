//! Reads byte ranges of files, on a host or on this machine.

use std::fmt::Display;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use quorate_base::error::{Error, Result};
use quorate_base::quote::quote;
use quorate_remote::Shell;
use tokio::sync::{mpsc, oneshot};

/// Ranges start and end on multiples of this, so that `dd` can seek to them.
pub const BLOCK: u64 = 4096;
/// For one batch of a few megabytes. A failing disk can hang a read for ever.
pub const READ_TIMEOUT: Duration = Duration::from_secs(60);

pub type Reading<T> = Result<T, Fault>;

/// Why a file could not be read to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The files could not be read, so nothing is known about them.
    Unreadable(Error),
    Damage(String),
    /// A running etcd wrote to the file meanwhile.
    Changed,
}

impl Fault {
    pub fn damage(path: &str, cause: impl Display) -> Self {
        Self::Damage(format!("{path}: {cause}"))
    }

    pub fn damage_at(path: &str, offset: u64, cause: impl Display) -> Self {
        Self::Damage(format!("{path}, offset {offset}: {cause}"))
    }

    /// The files may be intact, but this reader does not support them.
    pub fn unsupported(path: &str, cause: impl Display) -> Self {
        Self::Unreadable(Error::refused(format!("{path}: {cause}")))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Unreadable(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unreadable(error) => error,
            Fault::Damage(problem) => Error::failed(problem),
            Fault::Changed => Error::failed("the files kept changing while they were read"),
        }
    }
}

pub trait Files {
    /// The ranges' bytes, read in order and joined. The result is shorter if the file ends first.
    fn read(&self, path: &str, ranges: &[Range<u64>]) -> Result<Bytes>;

    fn read_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        self.read(path, &[range])
    }
}

impl Files for std::fs::File {
    fn read(&self, path: &str, ranges: &[Range<u64>]) -> Result<Bytes> {
        let (mut file, mut bytes) = (self, Vec::new());
        for range in ranges {
            file.seek(SeekFrom::Start(range.start))
                .and_then(|_| file.take(range.end - range.start).read_to_end(&mut bytes))
                .map_err(|error| Error::input(error).within(path))?;
        }
        Ok(bytes.into())
    }
}

/// Runs `work` on a thread of its own, doing its reads through `shell`. The parsers thus need not be async, cannot
/// starve the connections' keepalives, and stop at their next read if this future is dropped.
pub async fn through<T: Send + 'static>(
    shell: &Shell,
    work: impl FnOnce(&dyn Files) -> T + Send + 'static,
) -> Result<T> {
    let (sender, mut requests) = mpsc::channel(1);
    let worker = tokio::task::spawn_blocking(move || work(&Remote(sender)));
    while let Some((script, reply)) = requests.recv().await {
        let output = shell.run_with(&script, &[], Some(READ_TIMEOUT)).await?;
        let _ = reply.send(match output.success() {
            true => Ok(output.stdout.into()),
            false => Err(Error::failed(error_line(&output.stderr))),
        });
    }
    worker.await.map_err(Error::failed)
}

/// `dd` mixes its errors with its statistics.
fn error_line(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr);
    text.lines().find(|line| line.contains("dd: ")).unwrap_or("the file could not be read").to_owned()
}

struct Remote(mpsc::Sender<(String, oneshot::Sender<Result<Bytes>>)>);

impl Files for Remote {
    fn read(&self, path: &str, ranges: &[Range<u64>]) -> Result<Bytes> {
        let mut script = format!("file={}\n", quote(path));
        for Range { start, end } in ranges {
            let block = 1 << (start | end).trailing_zeros().min(20);
            let (skip, count) = (start / block, (end - start) / block);
            script += &format!("dd if=\"$file\" bs={block} skip={skip} count={count} || exit\n");
        }
        let abandoned = || Error::failed("the reading was abandoned");
        let (reply, answer) = oneshot::channel();
        self.0.blocking_send((script, reply)).map_err(|_| abandoned())?;
        answer.blocking_recv().map_err(|_| abandoned())?
    }
}
