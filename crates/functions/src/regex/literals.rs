//! The plain text that every match of a pattern has. Most rows lack it, and many patterns are nothing else.
//!
//! ```text
//! ^a.*@b      starts with "a", and has "@b" later      that decides it
//! id-\d+-x    has "id-", and "-x" later                the engine sees only the texts that pass
//! ```
//!
//! It reads only the common syntax, and says nothing of a pattern that has any other.

use std::iter::Peekable;
use std::str::Chars;

use memchr::memmem::Finder;

pub struct Literals {
    /// What the text starts with. It may be empty.
    prefix: Vec<u8>,
    /// What follows, in this order.
    inner: Vec<Finder<'static>>,
    /// What it ends with, if it has no line break. It may be empty.
    suffix: Vec<u8>,
    /// Whether nothing may lie between the prefix and the end.
    is_exact: bool,
    /// Whether only `.*` stands between the literals, so that having them is enough.
    is_enough: bool,
    /// Whether it has `.*` or `$`, which treat a line break apart.
    minds_lines: bool,
    /// If so, the literals are lower-case ASCII.
    is_caseless: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Start,
    Literal(char),
    Dot,
    /// `.*`
    Gap,
    End,
    Other,
}

/// `None` for a pattern with alternatives at its top, or with rare syntax. The pattern is valid.
fn pieces(pattern: &str, is_caseless: bool) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut rest = pattern.chars().peekable();
    let mut depth = 0;
    while let Some(next) = rest.next() {
        let piece = match next {
            '\\' => match rest.next()? {
                escaped if escaped.is_ascii_punctuation() => Piece::Literal(escaped),
                'd' | 'D' | 's' | 'S' | 'w' | 'W' | 'b' | 'B' => Piece::Other,
                _ => return None,
            },
            '[' => skip_class(&mut rest).map(|()| Piece::Other)?,
            '(' => {
                let has_options = rest.next_if_eq(&'?').is_some() && rest.next() != Some(':');
                if has_options || rest.peek() == Some(&'*') {
                    return None;
                }
                depth += 1;
                Piece::Other
            }
            ')' => {
                depth -= 1;
                Piece::Other
            }
            '|' if depth == 0 => return None,
            '*' | '+' | '?' | '{' => {
                if next == '{' {
                    rest.next_if(char::is_ascii_digit)?;
                    while rest
                        .next_if(|&own| own.is_ascii_digit() || own == ',')
                        .is_some()
                    {}
                    rest.next_if_eq(&'}')?;
                }
                match pieces.pop()? {
                    Piece::Dot if next == '*' => Piece::Gap,
                    _ => Piece::Other,
                }
            }
            '^' if pieces.is_empty() => Piece::Start,
            '$' if rest.peek().is_none() => Piece::End,
            '.' => Piece::Dot,
            '^' | '$' => Piece::Other,
            _ if is_caseless && !next.is_ascii() => Piece::Other,
            _ if is_caseless => Piece::Literal(next.to_ascii_lowercase()),
            _ => Piece::Literal(next),
        };
        pieces.push(if depth > 0 { Piece::Other } else { piece });
    }
    Some(pieces)
}

fn skip_class(rest: &mut Peekable<Chars<'_>>) -> Option<()> {
    rest.next_if_eq(&'^');
    rest.next_if_eq(&']');
    loop {
        match rest.next()? {
            ']' => return Some(()),
            '[' => return None,
            '\\' => {
                _ = rest
                    .next()
                    .filter(|&own| own.is_ascii_punctuation() || "dDsSwW".contains(own))?
            }
            _ => {}
        }
    }
}

impl Literals {
    pub fn of(pattern: &str, flags: &str) -> Option<Literals> {
        if flags.contains(['m', 'x']) {
            return None;
        }
        let is_caseless = flags.contains('i');
        let pieces = pieces(pattern, is_caseless)?;
        let text = |run: &[Piece]| {
            let characters = run.iter().filter_map(|piece| match piece {
                Piece::Literal(character) => Some(character),
                _ => None,
            });
            String::from_iter(characters).into_bytes()
        };
        let is_between = |piece: &Piece| matches!(piece, Piece::Dot | Piece::Gap | Piece::Other);
        let mut runs: Vec<&[Piece]> = pieces.split(is_between).collect();
        let is_exact = runs.len() == 1 && matches!(pieces[..], [Piece::Start, .., Piece::End]);
        let prefix = match pieces.first() {
            Some(Piece::Start) => text(runs.remove(0)),
            _ => Vec::new(),
        };
        let suffix = runs.pop_if(|run| run.last() == Some(&Piece::End));
        let inner = runs.into_iter().map(text).filter(|run| !run.is_empty());
        let literals = Literals {
            prefix,
            inner: inner.map(|run| Finder::new(&run).into_owned()).collect(),
            suffix: suffix.map_or(Vec::new(), text),
            is_exact,
            is_enough: !pieces.contains(&Piece::Dot) && !pieces.contains(&Piece::Other),
            minds_lines: pieces.contains(&Piece::Gap) || pieces.contains(&Piece::End),
            is_caseless,
        };
        let says_nothing =
            literals.prefix.is_empty() && literals.inner.is_empty() && literals.suffix.is_empty();
        (!says_nothing).then_some(literals)
    }

    pub fn may_start_with(&self, byte: u8) -> bool {
        self.prefix
            .first()
            .is_none_or(|&first| match self.is_caseless {
                true => !byte.is_ascii() || byte.to_ascii_lowercase() == first,
                false => byte == first,
            })
    }

    /// Whether the text matches, or `None` if only the engine can tell. `lowered` lends its memory.
    #[inline]
    pub fn verdict(&self, text: &str, lowered: &mut Vec<u8>) -> Option<bool> {
        let mut text = text.as_bytes();
        let differs = |(own, other): (&u8, &u8)| {
            *own != if self.is_caseless {
                other.to_ascii_lowercase()
            } else {
                *other
            }
        };
        if let Some(at) = self.prefix.iter().zip(text).position(differs) {
            // Letters such as the Kelvin sign are another case of an ASCII one.
            return (!self.is_caseless || text[at].is_ascii()).then_some(false);
        }
        if self.is_caseless {
            text.is_ascii().then_some(())?;
            lowered.clear();
            lowered.extend(text.iter().map(u8::to_ascii_lowercase));
            text = lowered;
        }
        let Some(mut rest) = text.get(self.prefix.len()..) else {
            return Some(false);
        };
        for literal in &self.inner {
            let Some(at) = literal.find(rest) else {
                return Some(false);
            };
            rest = &rest[at + literal.needle().len()..];
        }
        if self.minds_lines && memchr::memchr2(b'\n', b'\r', text).is_some() {
            return None;
        }
        // `memcmp` is slow on the dangling pointer of an empty vector.
        let has_suffix = self.suffix.is_empty() || rest.ends_with(&self.suffix);
        let has_all = has_suffix && (rest.is_empty() || !self.is_exact);
        (self.is_enough || !has_all).then_some(has_all)
    }
}
