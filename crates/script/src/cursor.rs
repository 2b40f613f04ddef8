//! The results of a query, as JavaScript reads them.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use aggrow_engine::{BsonChunks, Query};
use aggrow_javascript::to_js;
use aggrow_value::{Arena, Error, Result, Value, bson};
use rquickjs::Ctx;

use crate::host::Host;

/// JavaScript gets this many documents at a time, so that a script which wants a few does not pay for a whole batch.
const CURSOR_STEP: usize = 128;

/// A running query. It is cancelled when JavaScript drops the function that reads it.
pub struct Cursor {
    host: Rc<Host>,
    query: Query,
    /// The text that the places of its errors are in.
    script: Arc<str>,
    chunks: BsonChunks,
    chunk: Vec<u8>,
    taken_bytes: usize,
}

impl Cursor {
    /// Takes a database, a command, a stack trace, and whether the command stands for a `count`.
    pub fn open(host: &Rc<Host>, args: &[Value<'_>]) -> Result<Cursor> {
        let (_, query) = host.prepare(args, args[3].is_truthy())?;
        Ok(Cursor {
            host: host.clone(),
            script: host.run.borrow().script.text.clone(),
            chunks: BsonChunks::new(query.run()?)?,
            query,
            chunk: Vec::new(),
            taken_bytes: 0,
        })
    }

    /// The next few documents as an array, which is empty at the end.
    pub fn next<'js>(
        cursor: &RefCell<Cursor>,
        ctx: &Ctx<'js>,
    ) -> rquickjs::Result<rquickjs::Value<'js>> {
        let arena = Arena::new();
        let host = cursor.borrow().host.clone();
        let documents = cursor.borrow_mut().take(&arena);
        to_js(ctx, documents.map_err(|error| host.thrown(ctx, error))?)
    }

    fn take<'a>(&mut self, arena: &'a Arena) -> Result<Value<'a>> {
        self.host.run.borrow_mut().has_queried = true;
        while self.taken_bytes == self.chunk.len() {
            let next = self.chunks.next();
            self.host.report_warnings(&self.query);
            let Some(chunk) = next else { break };
            self.chunk = chunk.map_err(|error| self.in_current_script(error.into()))?;
            self.taken_bytes = 0;
        }
        let mut documents = Vec::new();
        for bytes in bson::documents(&self.chunk[self.taken_bytes..]).take(CURSOR_STEP) {
            self.taken_bytes += bytes.len();
            documents.push(Value::Object(bson::decode_document(
                arena.alloc_slice_copy(bytes),
                arena,
            )?));
        }
        Ok(Value::array(arena, documents))
    }

    /// At a prompt, a cursor may be from an earlier input.
    fn in_current_script(&self, error: Error) -> Error {
        if Arc::ptr_eq(&self.script, &self.host.run.borrow().script.text) {
            error
        } else {
            Error::new(error.code(), error.message())
        }
    }
}
