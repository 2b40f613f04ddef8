//! The planning snapshot, with which a worker in another process arrives at the caller's plan.
//!
//! A plan cannot be sent, so the worker parses the pipeline again. Parsing asks the outside for the time, for
//! local times, for collections' metadata and for the random values of `let`. The caller records those answers, and the worker replays
//! them.

use std::cell::RefCell;
use std::collections::VecDeque;

use aggrow_value::{Arena, Code, Constant, Error, Result, Type, Value, bson, clock};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PlanningSnapshot {
    time: i64,
    /// In the order of the questions, each as a document with one field.
    answers: VecDeque<Option<Vec<u8>>>,
}

/// Stands between the parser and the outside, and records a snapshot or replays one.
pub(crate) struct Recorder {
    snapshot: RefCell<PlanningSnapshot>,
    is_replaying: bool,
}

impl Recorder {
    pub fn recording() -> Recorder {
        let snapshot = PlanningSnapshot {
            time: clock::now(),
            answers: VecDeque::new(),
        };
        Recorder {
            snapshot: snapshot.into(),
            is_replaying: false,
        }
    }

    pub fn replaying(snapshot: PlanningSnapshot) -> Recorder {
        Recorder {
            snapshot: snapshot.into(),
            is_replaying: true,
        }
    }

    /// The value of `$$NOW`.
    pub fn time(&self) -> i64 {
        self.snapshot.borrow().time
    }

    /// The next recorded answer, or else that of `ask`, which is then recorded.
    pub fn answer(
        &self,
        ask: impl FnOnce() -> Result<Option<Constant>>,
    ) -> Result<Option<Constant>> {
        if self.is_replaying {
            let answer = self.snapshot.borrow_mut().answers.pop_front();
            let answer = answer.ok_or_else(disagreement)?;
            return answer.as_deref().map(decode).transpose();
        }
        let answer = ask()?;
        let encoded = answer.as_ref().map(encode);
        self.snapshot.borrow_mut().answers.push_back(encoded);
        Ok(answer)
    }

    /// The moment of a local time, in the caller's zone.
    pub fn moment(&self, shown: i64) -> Result<i64> {
        let ask = || {
            Ok(Some(Constant::fixed(Value::Long(clock::from_local(
                shown,
            )?))))
        };
        let answer = self
            .answer(ask)?
            .and_then(|moment| moment.get().as_exact_i64());
        answer.ok_or_else(disagreement)
    }

    pub fn finish(self) -> PlanningSnapshot {
        self.snapshot.into_inner()
    }
}

fn disagreement() -> Error {
    Error::new(Code::INTERNAL, "a worker has parsed the pipeline otherwise")
}

fn encode(answer: &Constant) -> Vec<u8> {
    let mut bytes = Vec::new();
    bson::write_document(&mut bytes, &[("", answer.get())]);
    bytes
}

fn decode(bytes: &[u8]) -> Result<Constant> {
    let arena = Arena::new();
    let document = bson::decode(Type::Object, bytes, &arena)?;
    Ok(Constant::new(document.get("")))
}
