//! A TCP connection that starts on the host.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use quorate_base::error::{Error, Result};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::launch::Launcher;
use super::session::hand_over;
use super::stream::{Pipes, Reader, Writer};
use super::{Become, quote};

pub struct Tunnel {
    reader: Reader,
    writer: Writer,
}

impl Tunnel {
    pub(super) fn new(reader: Reader, writer: Writer) -> Self {
        Self { reader, writer }
    }

    pub(super) fn over(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        let (reader, writer) = socket.into_split();
        Ok(Self::new(Box::new(reader), Box::new(writer)))
    }

    /// For hosts whose sshd forbids TCP forwarding.
    pub(super) async fn through_command(launcher: &Launcher, host: &str, port: u16) -> Result<Self> {
        let script = format!("set -- {} {port}\n{}", quote(host), include_str!("relay.sh"));
        let Pipes { stdin, mut stdout, mut stderr } = hand_over(launcher.shell(&Become::Login).await?, &script).await?;
        if stdout.line().await.is_err() {
            let words = stderr.last_words().await;
            return Err(Error::failed(words.rsplit(": ").next().unwrap_or_default()));
        }
        stderr.drain();
        Ok(Self::new(stdout.into_reader(), stdin))
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(context, buffer)
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.writer).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}
