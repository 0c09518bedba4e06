//! Stops reading from a script that writes too much.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};

use super::stream::{Pipes, Reader};

/// How much of each stream a script may write, where that is kept in memory.
pub const MOST_OUTPUT_BYTES: usize = 256 << 20;

/// Room for what the shell itself writes around a script's output.
const FRAMING_BYTES: usize = 1024;

/// How many more bytes stdout and stderr may bring.
pub struct OutputCap([Arc<AtomicUsize>; 2]);

impl OutputCap {
    pub fn around(Pipes { stdin, stdout, stderr }: Pipes) -> (Pipes, Self) {
        let allowances = [(); 2].map(|()| Arc::new(AtomicUsize::new(MOST_OUTPUT_BYTES)));
        let stdout = CappedReader { reader: stdout.into_reader(), allowance: allowances[0].clone() };
        let stderr = CappedReader { reader: stderr.into_reader(), allowance: allowances[1].clone() };
        (Pipes::new(stdin, Box::new(stdout), Box::new(stderr)), Self(allowances))
    }

    /// Starts the count for the next script.
    pub fn allow(&self, most_stdout: usize) {
        for (allowance, most) in self.0.iter().zip([most_stdout, MOST_OUTPUT_BYTES]) {
            allowance.store(most.saturating_add(FRAMING_BYTES), Relaxed);
        }
    }

    pub fn is_reached(&self) -> bool {
        self.0.iter().any(|allowance| allowance.load(Relaxed) == 0)
    }
}

struct CappedReader {
    reader: Reader,
    allowance: Arc<AtomicUsize>,
}

impl AsyncRead for CappedReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (left, before) = (self.allowance.load(Relaxed), buffer.filled().len());
        if left == 0 {
            return Poll::Ready(Err(io::ErrorKind::QuotaExceeded.into()));
        }
        ready!(Pin::new(&mut self.reader).poll_read(context, buffer))?;
        self.allowance.store(left.saturating_sub(buffer.filled().len() - before), Relaxed);
        Poll::Ready(Ok(()))
    }
}
