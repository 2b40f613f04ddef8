//! BSON, the form of dumps, of the wire protocol and of objects that no stage has opened. It is read and written here, and
//! not by the `bson` crate, so that values borrow from their bytes.

mod read;
mod size;
mod write;

pub use read::{
    Element, Elements, check, check_depth, decode, decode_document, documents, overrun,
    payload_length, split_typed, text, utf8,
};
pub use size::{document_size, payload_size};
pub use write::{
    OLD_BINARY_SUBTYPE, begin_document, begin_element, end_document, stored_bytes, write_document,
    write_element, write_index, write_value,
};
