//! A TCP connection that starts on the host.

use std::io;

use tokio::net::TcpStream;

use super::stream::{Reader, Writer};

pub type Tunnel = tokio::io::Join<Reader, Writer>;

pub fn join(reader: Reader, writer: Writer) -> Tunnel {
    tokio::io::join(reader, writer)
}

pub fn over(socket: TcpStream) -> io::Result<Tunnel> {
    socket.set_nodelay(true)?;
    let (reader, writer) = socket.into_split();
    Ok(join(Box::new(reader), Box::new(writer)))
}
