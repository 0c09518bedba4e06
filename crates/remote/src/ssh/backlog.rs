//! What a channel has received and its reader has yet to take.
//!
//! russh reopens a channel's window as data arrives, so the only way to slow a sender is to stop reading the whole
//! connection. That is done for a reader that is merely slow. For one that has stopped, the data overflows into a
//! nameless file, and the other channels go on.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Buf, Bytes};
use parking_lot::{Mutex, MutexGuard};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::Notify;

const MEMORY_BYTES: usize = 2 * 1024 * 1024;

/// A reader that takes nothing for this long has stopped.
const STALL_TIME: Duration = Duration::from_millis(100);

pub fn new() -> (Sender, Receiver) {
    let shared = Arc::new(Shared::default());
    (Sender(shared.clone()), Receiver(shared))
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    taken: Notify,
}

#[derive(Default)]
struct State {
    chunks: VecDeque<Bytes>,
    bytes_in_memory: usize,
    /// Comes after `chunks`.
    overflow: Option<Overflow>,
    reader: Option<Waker>,
    reader_stopped: bool,
    reader_gone: bool,
    /// Set at the end of the stream, to the reason if that is an error.
    end: Option<Option<String>>,
}

struct Overflow {
    file: File,
    read: u64,
    written: u64,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl State {
    fn is_full(&self) -> bool {
        self.bytes_in_memory >= MEMORY_BYTES || self.overflow.is_some()
    }

    fn store(&mut self, data: Bytes) -> io::Result<()> {
        if !self.is_full() {
            self.bytes_in_memory += data.len();
            self.chunks.push_back(data);
            return Ok(());
        }
        let overflow = match &mut self.overflow {
            Some(overflow) => overflow,
            none => none.insert(Overflow { file: tempfile::tempfile()?, read: 0, written: 0 }),
        };
        overflow.file.write_all_at(&data, overflow.written)?;
        overflow.written += data.len() as u64;
        Ok(())
    }

    /// Gives false if there is nothing to take.
    fn take(&mut self, buffer: &mut ReadBuf<'_>) -> io::Result<bool> {
        if let Some(chunk) = self.chunks.front_mut() {
            let size = chunk.len().min(buffer.remaining());
            buffer.put_slice(&chunk[..size]);
            chunk.advance(size);
            self.bytes_in_memory -= size;
            self.chunks.pop_front_if(|chunk| chunk.is_empty());
        } else if let Some(overflow) = self.overflow.as_mut().filter(|it| it.read < it.written) {
            let size = overflow.file.read_at(buffer.initialize_unfilled(), overflow.read)?;
            buffer.advance(size);
            overflow.read += size as u64;
            self.overflow.take_if(|overflow| overflow.read >= overflow.written);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn wake_reader(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}

pub struct Sender(Arc<Shared>);

impl Sender {
    pub async fn send(&self, data: Bytes) {
        loop {
            let taken = self.0.taken.notified();
            if !self.must_wait() {
                break;
            }
            if tokio::time::timeout(STALL_TIME, taken).await.is_err() {
                self.0.state().reader_stopped = true;
            }
        }
        let mut state = self.0.state();
        if state.reader_gone || state.end.is_some() || data.is_empty() {
            return;
        }
        if let Err(cause) = state.store(data) {
            state.end = Some(Some(format!("cannot set aside unread data: {cause}")));
        }
        state.wake_reader();
    }

    fn must_wait(&self) -> bool {
        let state = self.0.state();
        state.is_full() && !state.reader_stopped && !state.reader_gone
    }

    /// The reader gets what is stored, and then the end of the stream or the error. The first call counts.
    pub fn finish(&self, error: Option<String>) {
        let mut state = self.0.state();
        state.end.get_or_insert(error);
        state.wake_reader();
    }

    pub async fn reader_gone(&self) {
        loop {
            let taken = self.0.taken.notified();
            if self.0.state().reader_gone {
                return;
            }
            taken.await;
        }
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.finish(None);
    }
}

pub struct Receiver(Arc<Shared>);

impl AsyncRead for Receiver {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut state = self.0.state();
        let was_full = state.is_full();
        if state.take(buffer)? {
            state.reader_stopped = false;
            if was_full {
                self.0.taken.notify_waiters();
            }
            return Poll::Ready(Ok(()));
        }
        match &state.end {
            Some(Some(reason)) => Poll::Ready(Err(io::Error::new(io::ErrorKind::ConnectionAborted, reason.clone()))),
            Some(None) => Poll::Ready(Ok(())),
            None => {
                state.reader = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.0.state().reader_gone = true;
        self.0.taken.notify_waiters();
    }
}
