//! The binary form of values.

mod read;
mod size;
mod write;

pub use read::{
    Element, Elements, check, check_depth, decode, decode_document, overrun, payload_length,
    split_typed, text, utf8,
};
pub use size::{document_size, payload_size};
pub use write::{
    OLD_BINARY_SUBTYPE, begin_document, begin_element, end_document, stored_bytes, write_document,
    write_element, write_index, write_value,
};
