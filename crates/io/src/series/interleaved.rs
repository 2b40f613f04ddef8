//! Objects or arrays of one shape are stored as a stream for each of their scalars. A *reference* gives the shape, and
//! each stream's first literal. The streams' blocks then follow in the order in which a reader comes to need them.
//!
//! ```text
//! values      {x: 1, gps: {y: 2}}   {x: 2}   {x: 3, gps: {y: 4}}
//! stored      0xF1   {x: 1, gps: {y: 2}}   x: [0, +1, +1]   y: [0, skip, +2]   0x00
//! ```
//!
//! An object all of whose scalars are skipped is missing, unless it is empty in the reference too.

use aggrow_value::bson::{self, Elements};
use aggrow_value::{PathSet, Result, Type};

use super::deltas::Deltas;
use super::{FIELD_DEPTH, damaged};

/// The control bytes that start such a stretch. In the oldest kind an array is one scalar.
const WHOLE_ARRAYS: u8 = 0xF0;
const OBJECTS: u8 = 0xF1;
const ARRAYS: u8 = 0xF2;

pub const END: u8 = 0;

/// The reference, from its first byte to its last.
enum ShapeStep<'a> {
    Open { kind: Type, name: &'a [u8] },
    Scalar { name: &'a [u8], is_needed: bool },
    Close { is_empty: bool },
}

/// An object or an array that is being written.
struct OpenDocument {
    /// Where its element starts, and its length.
    element: usize,
    document: usize,
    has_content: bool,
}

pub struct Interleaved<'a> {
    pub kind: Type,
    steps: Vec<ShapeStep<'a>>,
    streams: Vec<Deltas<'a>>,
    opened: Vec<OpenDocument>,
}

fn write_head(out: &mut Vec<u8>, kind: Type, name: &[u8]) {
    out.push(kind as u8);
    out.extend_from_slice(name);
    out.push(0);
}

impl<'a> Interleaved<'a> {
    pub fn starts(control: u8) -> bool {
        matches!(control, WHOLE_ARRAYS | OBJECTS | ARRAYS)
    }

    /// Takes the control byte and the reference. Its values will have at least those paths.
    pub fn new(input: &mut &'a [u8], paths: &PathSet) -> Result<Interleaved<'a>> {
        let control = input[0];
        let rest = &input[1..];
        let split = |len| rest.split_at_checked(len);
        let (reference, rest) = (bson::payload_length(Type::Object, rest).and_then(split))
            .ok_or_else(|| damaged("a column ends in the middle of an object"))?;
        bson::check(Type::Object, reference, FIELD_DEPTH)?;
        *input = rest;
        let mut all = Interleaved {
            kind: if control == ARRAYS {
                Type::Array
            } else {
                Type::Object
            },
            steps: Vec::new(),
            streams: Vec::new(),
            opened: Vec::new(),
        };
        all.add_steps(all.kind, reference, Some(paths), control != WHOLE_ARRAYS)?;
        if all.streams.is_empty() {
            return Err(damaged("interleaved objects have no values"));
        }
        Ok(all)
    }

    fn add_steps(
        &mut self,
        parent: Type,
        document: &'a [u8],
        paths: Option<&PathSet>,
        opens_arrays: bool,
    ) -> Result<()> {
        for element in Elements::of(document)? {
            let bson::Element {
                kind,
                name,
                payload,
            } = element?;
            let inner = match paths {
                Some(paths) if parent == Type::Object => paths.get(bson::utf8(name)?),
                _ => paths,
            };
            if kind == Type::Object || (kind == Type::Array && opens_arrays) {
                self.steps.push(ShapeStep::Open { kind, name });
                self.add_steps(kind, payload, inner, opens_arrays)?;
                let is_empty = Elements::of(payload)?.next().is_none();
                self.steps.push(ShapeStep::Close { is_empty });
            } else {
                let is_needed = inner.is_some();
                self.steps.push(ShapeStep::Scalar { name, is_needed });
                self.streams.push(Deltas::after(kind, payload));
            }
        }
        Ok(())
    }

    /// Takes the byte that ends the stretch, if that comes next.
    pub fn has_ended(&self, input: &mut &'a [u8]) -> Result<bool> {
        let Some(rest) = input
            .strip_prefix(&[END])
            .filter(|_| self.streams[0].is_used_up())
        else {
            return Ok(false);
        };
        if !self.streams.iter().all(Deltas::is_used_up) {
            return Err(damaged(
                "the fields of interleaved objects differ in number",
            ));
        }
        *input = rest;
        Ok(true)
    }

    /// Appends the next value's BSON, which has not been checked, and tells whether the measurement has it.
    pub fn write_next(&mut self, input: &mut &'a [u8], out: &mut Vec<u8>) -> Result<bool> {
        let root = bson::begin_document(out);
        let mut has_content = false;
        let mut streams = self.streams.iter_mut();
        for step in &self.steps {
            match *step {
                ShapeStep::Open { kind, name } => {
                    let element = out.len();
                    write_head(out, kind, name);
                    self.opened.push(OpenDocument {
                        element,
                        document: bson::begin_document(out),
                        has_content,
                    });
                    has_content = false;
                }
                ShapeStep::Scalar { name, is_needed } => {
                    let stream = streams.next().expect("each scalar has one");
                    let is_present = stream.advance(input)?;
                    has_content |= is_present;
                    if is_present && is_needed {
                        write_head(out, stream.kind(), name);
                        stream.write_payload(out);
                    }
                }
                ShapeStep::Close { is_empty } => {
                    let opened = self.opened.pop().expect("it was opened");
                    has_content |= is_empty;
                    if has_content {
                        bson::end_document(out, opened.document);
                    } else {
                        out.truncate(opened.element);
                    }
                    has_content |= opened.has_content;
                }
            }
        }
        bson::end_document(out, root);
        Ok(has_content)
    }
}
