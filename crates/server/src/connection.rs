//! One client: its messages in turn, each answered before the next is read.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use crate::listener::Shared;
use crate::login::Login;
use crate::wire::{self, MAX_MESSAGE_BYTES, Message};
use crate::{commands, watch};

/// Before it has logged in, a client may send only this much at once, and be silent only this long. Drivers keep a
/// connection that never logs in, and greet on it every ten seconds.
const STRANGER_BYTES: usize = 16 << 10;
const STRANGER_SILENCE: Duration = Duration::from_secs(60);

/// A client that takes none of a reply for this long is gone.
const WRITE_PATIENCE: Duration = Duration::from_secs(600);

pub struct Connection<'a> {
    pub shared: &'a Shared,
    pub number: u64,
    pub peer: SocketAddr,
    pub login: Login<'a>,
}

pub fn serve(
    shared: &Shared,
    number: u64,
    socket: &Arc<TcpStream>,
    peer: SocketAddr,
) -> io::Result<()> {
    socket.set_nodelay(true)?;
    socket.set_write_timeout(Some(WRITE_PATIENCE))?;
    watch::set_socket(socket.clone());
    let connection = Connection {
        shared,
        number,
        peer,
        login: Login::new(shared.account.as_ref()),
    };
    match shared
        .tls
        .clone()
        .map(rustls::ServerConnection::new)
        .transpose()
        .map_err(io::Error::other)?
    {
        Some(tls) => connection.converse(rustls::StreamOwned::new(tls, &**socket), socket),
        None => connection.converse(&**socket, socket),
    }
}

impl Connection<'_> {
    fn converse(mut self, mut stream: impl Read + Write, socket: &TcpStream) -> io::Result<()> {
        while !self.login.has_failed_too_often() {
            let is_known = self.login.is_done();
            socket.set_read_timeout((!is_known).then_some(STRANGER_SILENCE))?;
            let Some(bytes) = wire::read(
                &mut stream,
                if is_known {
                    MAX_MESSAGE_BYTES
                } else {
                    STRANGER_BYTES
                },
            )?
            else {
                break;
            };
            let message = Message::parse(&bytes)?;
            let reply = commands::answer(&mut self, &message);
            if message.wants_reply {
                stream
                    .write_all(&message.reply(reply.as_bytes()))
                    .and_then(|()| stream.flush())?;
            }
        }
        Ok(())
    }
}
