//! Writing to a pipe waits until its reader reads, and opening a named one until it has a reader. Nothing portable
//! interrupts either. So a thread of its own does both, and a query that is stopped leaves that thread behind.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use super::Check;

/// How long the output may take no piece before the query is asked whether it has been stopped.
const PATIENCE: Duration = Duration::from_millis(100);
const PIECE_BYTES: usize = 256 << 10;
const PIECES_UNDER_WAY: usize = 4;

/// A writer that fails, where another would wait, once its query has been stopped.
pub struct Relay {
    pieces: Sender<Vec<u8>>,
    /// One answer for opening the output, and one for each piece, whose buffer it gives back.
    answers: Receiver<io::Result<Vec<u8>>>,
    unanswered: usize,
    check: Check,
}

impl Relay {
    pub fn open<W: Write>(
        open: impl FnOnce() -> io::Result<W> + Send + 'static,
        check: &Check,
    ) -> io::Result<Relay> {
        let (pieces, pending) = mpsc::channel::<Vec<u8>>();
        let (answer, answers) = mpsc::channel();
        let relay_all = move || {
            let outcome = open().and_then(|mut out| {
                _ = answer.send(Ok(Vec::new()));
                for piece in pending {
                    out.write_all(&piece)?;
                    out.flush()?;
                    if answer.send(Ok(piece)).is_err() {
                        break;
                    }
                }
                Ok(())
            });
            if let Err(cause) = outcome {
                _ = answer.send(Err(cause));
            }
        };
        std::thread::Builder::new().spawn(relay_all)?;
        let mut relay = Relay {
            pieces,
            answers,
            unanswered: 1,
            check: check.clone(),
        };
        relay.flush()?;
        Ok(relay)
    }

    fn next_answer(&mut self) -> io::Result<Vec<u8>> {
        loop {
            match self.answers.recv_timeout(PATIENCE) {
                Ok(answer) => {
                    self.unanswered -= usize::from(answer.is_ok());
                    return answer;
                }
                Err(RecvTimeoutError::Timeout) => (self.check)()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(io::Error::other("an earlier write has failed"));
                }
            }
        }
    }
}

impl Write for Relay {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut piece = if self.unanswered < PIECES_UNDER_WAY {
            Vec::new()
        } else {
            self.next_answer()?
        };
        let len = bytes.len().min(PIECE_BYTES);
        piece.clear();
        piece.extend_from_slice(&bytes[..len]);
        // If the thread has ended, its error is among the answers.
        _ = self.pieces.send(piece);
        self.unanswered += 1;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.unanswered > 0 {
            self.next_answer()?;
        }
        Ok(())
    }
}
