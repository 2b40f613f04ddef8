//! What planning a pipeline has learnt from outside it: the time, collections' metadata, and random values of `let`.
//!
//! A plan cannot be sent to another process, but the same one can be made there from the pipeline and its journal.

use std::cell::RefCell;

use aggrow_value::{Arena, Code, Constant, Result, Type, bson, clock, error};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Journal {
    pub time: i64,
    /// In the order of the questions, each as a document with one field.
    answers: Vec<Option<Vec<u8>>>,
}

/// A journal that is being written, or read.
pub(crate) struct Pen {
    pub journal: RefCell<Journal>,
    is_reading: bool,
}

impl Pen {
    pub fn new(written: Option<Journal>) -> Pen {
        let is_reading = written.is_some();
        Pen {
            journal: written
                .unwrap_or_else(|| Journal {
                    time: clock::now(),
                    answers: Vec::new(),
                })
                .into(),
            is_reading,
        }
    }

    pub fn answer(
        &self,
        ask: impl FnOnce() -> Result<Option<Constant>>,
    ) -> Result<Option<Constant>> {
        if !self.is_reading {
            let encode = |constant: &Constant| {
                let mut bytes = Vec::new();
                bson::write_document(&mut bytes, &[("", constant.get())]);
                bytes
            };
            return ask().inspect(|answer| {
                self.journal
                    .borrow_mut()
                    .answers
                    .push(answer.as_ref().map(encode))
            });
        }
        let answers = &mut self.journal.borrow_mut().answers;
        let next = (!answers.is_empty()).then(|| answers.remove(0));
        let decode = |bytes: Vec<u8>| {
            Ok(Constant::new(
                bson::decode(Type::Object, &bytes, &Arena::new())?.get(""),
            ))
        };
        next.ok_or_else(|| error!(Code::INTERNAL, "a worker has parsed the pipeline otherwise"))?
            .map(decode)
            .transpose()
    }
}
