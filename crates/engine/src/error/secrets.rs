//! Finds the secrets of the URIs in a message: passwords, and options such as `?proxyPassword=`.
//!
//! No parser of URIs can do it. The URI that reaches a message is often the malformed one, with an `@`, a `/` or a
//! space in its password, or has been cut short, has a mistyped scheme, or has lost a slash by being taken for a
//! path. Where it is unclear how far a secret goes, more is hidden.

use std::ops::Range;

const MASK: &str = "***";

/// An option is secret if its name has one of these in it.
const SECRET_WORDS: [&str; 8] = [
    "authmechanismproperties",
    "credential",
    "key",
    "pass",
    "pwd",
    "secret",
    "sig",
    "token",
];

/// What a message may put right after a URI.
const CLOSERS: [char; 8] = ['"', '\'', '`', ':', ',', ')', ']', '}'];

const QUOTES: [char; 3] = ['"', '\'', '`'];

/// What may stand between a scheme and the authority, if it is mistyped too.
const SEPARATORS: [char; 4] = [':', '/', ';', '\\'];

pub struct Secrets<'a> {
    text: &'a str,
    /// In order, and apart.
    ranges: Vec<Range<usize>>,
}

impl<'a> Secrets<'a> {
    pub fn of(text: &'a str) -> Secrets<'a> {
        let mut secrets = Secrets {
            text,
            ranges: Vec::new(),
        };
        let mut done = 0;
        while let Some(found) = text[done..].find(SEPARATORS) {
            let (before, rest) = text.split_at(done + found);
            let after = rest.trim_start_matches(SEPARATORS);
            let separator = &rest[..rest.len() - after.len()];
            let scheme = &before[scheme_start(before)..];
            let quote = before[..scheme_start(before)].chars().next_back();
            let quote = quote.filter(|sign| QUOTES.contains(sign));
            // One letter is a drive of Windows.
            if scheme.len() > 1 && separator.starts_with(":/") {
                done = text.len() - rest[1..].trim_start_matches('/').len();
                done = secrets.scan_uri(done, quote);
                continue;
            }
            done = text.len() - after.len();
            let may_be_mistyped = separator.contains("//") || scheme.starts_with("mongodb");
            let has_user = |found: Range<usize>| after[found.end..].starts_with('@');
            if may_be_mistyped && password(after, quote).is_some_and(has_user) {
                done = secrets.scan_uri(done, quote);
            }
        }
        secrets
    }

    /// Notes the secrets of the URI whose authority starts there, and gives its end. `quote` is the one before it.
    fn scan_uri(&mut self, mut start: usize, quote: Option<char>) -> usize {
        if let Some(password) = password(&self.text[start..], quote) {
            self.ranges
                .push(start + password.start..start + password.end);
            start += password.end;
        }
        let rest = &self.text[start..];
        let next = rest.find("://").map(|colon| scheme_start(&rest[..colon]));
        let limit = start + next.unwrap_or(rest.len());
        let uri = first_word(&self.text[start..limit]);
        let mut done = 0;
        while let Some(found) = uri[done..].find(['?', '&', ';']) {
            done += found + 1;
            if let Some(value) = secret_value(&uri[done..]) {
                self.ranges
                    .push(start + done + value.start..start + done + value.end);
                done += value.end;
            }
        }
        start + uri.len()
    }

    /// A part of the text, with a mask for each secret that it touches.
    pub fn hidden_in(&self, part: Range<usize>) -> String {
        let mut shown = String::with_capacity(part.len());
        let mut done = part.start;
        for secret in &self.ranges {
            if secret.start < part.end && done < secret.end {
                shown.push_str(&self.text[done..secret.start.max(done)]);
                shown.push_str(MASK);
                done = secret.end.min(part.end);
            }
        }
        shown + &self.text[done..part.end]
    }
}

/// Where the scheme starts that a text ends in.
fn scheme_start(text: &str) -> usize {
    text.trim_end_matches(is_in_scheme).len()
}

fn is_in_scheme(sign: char) -> bool {
    sign.is_ascii_alphanumeric() || sign == '+'
}

fn first_word(text: &str) -> &str {
    text.split(char::is_whitespace).next().unwrap_or_default()
}

/// The place of the password in a text that starts with a URI's authority.
fn password(text: &str, quote: Option<char>) -> Option<Range<usize>> {
    let ends_user = |sign: char| sign.is_whitespace() || ":/?[\"".contains(sign);
    let colon = text.find(ends_user)?;
    let rest = text[colon..].strip_prefix(':')?;
    let word = first_word(rest);
    let after_digits = word.trim_start_matches(|sign: char| sign.is_ascii_digit());
    let is_port = after_digits.len() < word.len() && !after_digits.starts_with(char::is_alphabetic);
    let len = match rest.find('@') {
        _ if word.is_empty() => return None,
        Some(at) if is_port && uri_len(&rest[..at], quote) < at => return None,
        Some(at) => at + rest[at..at + uri_len(&rest[at..], quote)].rfind('@')?,
        None if is_port => return None,
        // The URI has been cut short.
        None => word.trim_end_matches(CLOSERS).len(),
    };
    (len > 0).then(|| colon + 1..colon + 1 + len)
}

/// How much of a text may belong to the URI that it starts in. A space alone does not end one; its closing quote does,
/// and so do the `: ` after which a message goes on, a new line, and another URI.
fn uri_len(text: &str, quote: Option<char>) -> usize {
    let is_break = |sign: char| sign.is_whitespace() || CLOSERS.contains(&sign);
    let is_end = |&(at, sign): &(usize, char)| {
        let after = &text[at + sign.len_utf8()..];
        match sign {
            '\n' => true,
            _ if Some(sign) == quote => after.chars().next().is_none_or(is_break),
            ':' => quote.is_none() && after.starts_with(' '),
            _ => is_break(sign) && after.trim_start_matches(is_in_scheme).starts_with("://"),
        }
    };
    let end = text.char_indices().find(is_end);
    end.map_or(text.len(), |(at, _)| at)
}

/// The place of the value in a text that starts with `name=value`, if it is secret.
fn secret_value(text: &str) -> Option<Range<usize>> {
    let equals = text.find(['=', '?', '&', ';'])?;
    let rest = text[equals..].strip_prefix('=')?;
    let name = text[..equals].to_ascii_lowercase();
    if !SECRET_WORDS.iter().any(|word| name.contains(word)) {
        return None;
    }
    let len = rest
        .find('&')
        .unwrap_or_else(|| rest.trim_end_matches(CLOSERS).len());
    (len > 0).then(|| equals + 1..equals + 1 + len)
}
