//! One client: its messages in turn, each answered before the next is read.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use aggrow_value::{Code, Result, error};

use crate::listener::Shared;
use crate::login::Login;
use crate::replies::Reply;
use crate::turns::Turn;
use crate::wire::{self, MAX_MESSAGE_BYTES, Message};
use crate::{commands, watch};

/// Before it has logged in, a client may send only this much at once, and be silent only this long. Drivers keep a
/// connection that never logs in, and greet on it every ten seconds.
const STRANGER_BYTES: usize = 16 << 10;
const STRANGER_SILENCE: Duration = Duration::from_secs(60);

/// Only a few longer messages are in memory at once; the others wait unread. Their clients may not be silent for long.
const LONG_MESSAGE_BYTES: usize = 64 << 10;
const LONG_MESSAGE_SILENCE: Duration = Duration::from_secs(60);

/// A client that takes none of a reply for this long is gone.
const WRITE_PATIENCE: Duration = Duration::from_secs(600);

pub struct Connection<'a> {
    pub shared: &'a Shared,
    pub number: u64,
    pub peer: SocketAddr,
    pub login: Login<'a>,
    /// Held from when a message needs it until its reply is out of the way.
    turn: Option<Turn<'a>>,
    /// The same for having a long message in memory.
    long_message_turn: Option<Turn<'a>>,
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
        turn: None,
        long_message_turn: None,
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

impl<'a> Connection<'a> {
    fn converse(mut self, mut stream: impl Read + Write, socket: &TcpStream) -> io::Result<()> {
        while !self.login.has_failed_too_often()
            && let Some(bytes) = self.read(&mut stream, socket)?
        {
            let reply = self.answer(bytes)?;
            self.turn = None;
            self.long_message_turn = None;
            if let Some(reply) = reply {
                reply.send(&mut stream)?;
            }
        }
        Ok(())
    }

    /// The next whole message, or `None` at the end.
    fn read(&mut self, stream: &mut impl Read, socket: &TcpStream) -> io::Result<Option<Vec<u8>>> {
        let is_known = self.login.is_done();
        let most_bytes = if is_known {
            MAX_MESSAGE_BYTES
        } else {
            STRANGER_BYTES
        };
        socket.set_read_timeout((!is_known).then_some(STRANGER_SILENCE))?;
        let Some(length) = wire::read_length(stream, most_bytes)? else {
            return Ok(None);
        };
        if length > LONG_MESSAGE_BYTES {
            let turn = self.shared.long_message_turns.wait(self.number);
            self.long_message_turn = Some(turn.map_err(io::Error::other)?);
            socket.set_read_timeout(Some(LONG_MESSAGE_SILENCE))?;
        }
        wire::read_rest(stream, length)
    }

    fn answer(&mut self, bytes: Vec<u8>) -> io::Result<Option<Reply<'a>>> {
        let message = Message::parse(&bytes)?;
        let reply = commands::answer(self, &message);
        self.shared
            .activity
            .count_exchange(bytes.len(), reply.as_bytes().len());
        let replies = &self.shared.replies;
        let refuse = |cause| {
            let error = error!(
                Code::FILE_STREAM_FAILED,
                "the temporary file of a reply: {cause}"
            );
            replies.hold(message.reply(commands::refusal(&error).into_bytes()))
        };
        let held = || {
            replies
                .hold(message.reply(reply.into_bytes()))
                .or_else(refuse)
        };
        message.wants_reply.then(held).transpose()
    }

    pub fn wait_for_turn(&mut self) -> Result<()> {
        self.turn = Some(self.shared.turns.wait(self.number)?);
        Ok(())
    }
}
