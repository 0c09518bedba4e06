//! A slow link, made of a relay, since not every kernel can delay packets.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::channel;
use std::thread::{scope, sleep, spawn};
use std::time::{Duration, Instant};

use crate::{Host, Lab};

impl Lab {
    /// Lengthens each round trip to the host's SSH, in the inventories that the lab writes from now on.
    pub fn delay(&self, host: &Host, round_trip: Duration) {
        let target = (host.address(), host.ssh_port());
        let listen = || {
            self.enter_operator_network();
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a port is free");
            let port = listener.local_addr().expect("it is bound").port();
            spawn(move || {
                for near in listener.incoming().flatten() {
                    let Ok(far) = TcpStream::connect(target) else { continue };
                    relay(&near, &far, round_trip / 2);
                    relay(&far, &near, round_trip / 2);
                }
            });
            port
        };
        let port = scope(|scope| scope.spawn(listen).join().expect("listening does not panic"));
        host.set_variable("ansible_host", "127.0.0.1");
        host.set_variable("ansible_port", &port.to_string());
        host.set_variable("ansible_ssh_extra_args", &format!("-o HostKeyAlias={}", host.address()));
    }
}

/// Each chunk is held back from the moment that it came, so that chunks in flight do not delay each other.
fn relay(from: &TcpStream, to: &TcpStream, delay: Duration) {
    let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().expect("descriptors are left"));
    to.set_nodelay(true).expect("it is a TCP socket");
    let (send, receive) = channel();
    spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = send.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    spawn(move || {
        for (due, chunk) in receive {
            sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&chunk);
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}
