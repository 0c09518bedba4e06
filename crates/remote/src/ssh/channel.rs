//! An SSH channel as three plain streams.

use std::sync::Arc;

use bytes::BytesMut;
use russh::client::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf};
use tokio::io::{AsyncReadExt, DuplexStream};

use super::backlog::{self, Sender};
use super::session::SshSession;
use crate::stream::{Pipes, Scanner};

const PACKET_BYTES: usize = 32 * 1024;

/// Dropping stdin sends the end of input. The channel closes when stdout is dropped too.
pub fn into_pipes(channel: Channel<Msg>, session: Arc<SshSession>) -> Pipes {
    let (stdin, outgoing) = tokio::io::duplex(4 * PACKET_BYTES);
    let ((stdout_sender, stdout), (stderr_sender, stderr)) = (backlog::new(), backlog::new());
    tokio::spawn(async move {
        let (mut reader, writer) = channel.split();
        let abandoned = async {
            send(outgoing, &writer).await;
            stdout_sender.reader_gone().await;
        };
        tokio::select! {
            () = receive(&mut reader, [&stdout_sender, &stderr_sender], &session) => {}
            () = abandoned => {}
        }
        // A reader that nobody polls would block the whole connection, and the close with it.
        drop(reader);
        let _ = writer.close().await;
    });
    Pipes { stdin: Box::new(stdin), stdout: Scanner::new(stdout), stderr: Scanner::new(stderr) }
}

async fn send(mut outgoing: DuplexStream, writer: &ChannelWriteHalf<Msg>) {
    let mut buffer = BytesMut::new();
    loop {
        if buffer.capacity() < PACKET_BYTES / 4 {
            buffer.reserve(PACKET_BYTES);
        }
        let has_data = outgoing.read_buf(&mut buffer).await.is_ok_and(|size| size > 0);
        if !has_data || writer.data_bytes(buffer.split()).await.is_err() {
            break;
        }
    }
    let _ = writer.eof().await;
}

async fn receive(reader: &mut ChannelReadHalf, streams: [&Sender; 2], session: &SshSession) {
    let [stdout, stderr] = streams;
    let finish = |error: Option<String>| streams.iter().for_each(|stream| stream.finish(error.clone()));
    loop {
        match reader.wait().await {
            Some(ChannelMsg::Data { data }) => stdout.send(data).await,
            Some(ChannelMsg::ExtendedData { data, .. }) => stderr.send(data).await,
            Some(ChannelMsg::Eof) => finish(None),
            Some(ChannelMsg::Failure) => return finish(Some("sshd refused to run a command".to_owned())),
            Some(ChannelMsg::Close) => return,
            Some(_) => {}
            None => return finish(session.is_lost().then(|| session.loss().message)),
        }
    }
}
