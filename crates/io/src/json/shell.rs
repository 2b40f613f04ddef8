//! What mongosh and the older shells print: JSON with comments, other quotes, bare names and constructors.

use aggrow_column::Builder;
use aggrow_value::{Arena, Code, Error, bson, error, text};

use crate::bson::put_id_first;
use crate::chunking::row_source::Fault;

/// Whether JSON that fails at those bytes may be a shell's.
pub fn may_continue(rest: &[u8]) -> bool {
    matches!(
        rest.first(),
        Some(b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' | b'\'' | b'`' | b'/')
    )
}

/// The length of the space and the comments that the bytes start with.
pub fn blank_length(bytes: &[u8]) -> usize {
    let mut rest = bytes.trim_ascii_start();
    while let [b'/', b'/' | b'*', ..] = rest {
        let Some(length) = token_length(rest).or((rest[1] == b'/').then_some(rest.len())) else {
            break;
        };
        rest = rest[length..].trim_ascii_start();
    }
    bytes.len() - rest.len()
}

/// The length of the comment, string or regular expression that the bytes start with; `None` if it does not end.
fn token_length(bytes: &[u8]) -> Option<usize> {
    match bytes {
        [b'/', b'/', ..] => memchr::memchr2(b'\n', b'\r', bytes),
        [b'/', b'*', rest @ ..] => memchr::memmem::find(rest, b"*/").map(|at| at + 4),
        _ => {
            let mut at = 1;
            let mut in_class = false;
            loop {
                match *bytes.get(at)? {
                    b'\\' => at += 1,
                    bracket @ (b'[' | b']') if bytes[0] == b'/' => in_class = bracket == b'[',
                    byte if (byte == bytes[0] && !in_class)
                        || (byte == b'\n' && bytes[0] != b'`') =>
                    {
                        return Some(at + 1);
                    }
                    _ => {}
                }
                at += 1;
            }
        }
    }
}

/// The end of the first document in the bytes.
pub fn document_end(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    let mut depth = 0;
    loop {
        match bytes.get(at)? {
            b'"' | b'\'' | b'`' | b'/' => at += token_length(&bytes[at..])? - 1,
            b'{' => depth += 1,
            b'}' if depth <= 1 => return Some(at + 1),
            b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

pub fn boundary(bytes: &[u8]) -> Option<usize> {
    std::iter::successors(document_end(bytes), |&end| {
        Some(end + document_end(&bytes[end..])?)
    })
    .last()
}

/// The error for the places where a shell says that it has left something out.
pub fn omission(rest: &[u8]) -> Option<Error> {
    let marks: [&[u8]; 6] = [
        b"Type \"it\"",
        b"has more",
        b"Object]",
        b"Array]",
        b"...",
        b"..",
    ];
    let advice = "print it with printjson(cursor.toArray()), or use mongoexport";
    let is_marked = marks.iter().any(|mark| rest.starts_with(mark));
    is_marked.then(|| {
        error!(
            Code::FAILED_TO_PARSE,
            "the printout is incomplete: the shell left out what belongs here; {advice}"
        )
    })
}

/// Adds the document that starts at `at`, and gives its end.
pub fn read(
    bytes: &[u8],
    at: usize,
    keeps_order: bool,
    builder: &mut Builder,
) -> Result<usize, Fault> {
    let end = document_end(&bytes[at..]).map_or(bytes.len(), |length| at + length);
    let written = bson::utf8(&bytes[at..end]).map_err(|_| Fault {
        at,
        error: super::scanner::not_utf_8(),
    })?;
    let arena = Arena::new();
    let fields = text::Parser::for_data(written, &arena)
        .document()
        .map_err(|error| {
            let place = at + error.span().map_or(0, |span| span.start);
            Fault {
                at: place,
                error: omission(&bytes[place..]).unwrap_or(error),
            }
        })?;
    match builder.begin_object() {
        Some(object) => {
            fields.iter().for_each(|&(name, value)| {
                object
                    .field(name.as_bytes())
                    .into_iter()
                    .for_each(|child| child.push(value))
            });
            object.end();
        }
        None => builder.push_document(|out| {
            let start = out.len();
            bson::write_document(out, fields);
            if !keeps_order {
                put_id_first(&mut out[start..]);
            }
        }),
    }
    Ok(end)
}
