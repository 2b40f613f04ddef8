//! Finds the secrets of the URIs in a message: passwords, and options such as `?proxyPassword=`.
//!
//! No parser of URIs can do it. The URI that reaches a message is often the malformed one, with an `@`, a `/` or a
//! space in its password, or has been cut short, or has lost a slash by being taken for a path. Where it is unclear
//! how far a secret goes, more is hidden.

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
        while let Some(found) = text[done..].find(":/") {
            let colon = done + found;
            done = text.len() - text[colon + 1..].trim_start_matches('/').len();
            // One letter is a drive of Windows.
            let scheme = text[..colon].bytes().rev().take(2);
            if scheme.filter(u8::is_ascii_alphanumeric).count() == 2 {
                done = secrets.scan_uri(done);
            }
        }
        secrets
    }

    /// Notes the secrets of the URI whose authority starts there, and gives its end.
    fn scan_uri(&mut self, mut start: usize) -> usize {
        let rest = &self.text[start..];
        let limit = start
            + rest
                .find("://")
                .map_or(rest.len(), |next| scheme_start(rest, next));
        if let Some(password) = password(&self.text[start..limit]) {
            self.ranges
                .push(start + password.start..start + password.end);
            start += password.end;
        }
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

/// Where the word before a colon starts.
fn scheme_start(text: &str, colon: usize) -> usize {
    text[..colon]
        .trim_end_matches(|sign: char| sign.is_ascii_alphanumeric())
        .len()
}

fn first_word(text: &str) -> &str {
    text.split(char::is_whitespace).next().unwrap_or_default()
}

/// The place of the password in a text that starts with a URI's authority.
fn password(text: &str) -> Option<Range<usize>> {
    let ends_user = |sign: char| sign.is_whitespace() || ":/?[\"".contains(sign);
    let colon = text.find(ends_user)?;
    let rest = text[colon..].strip_prefix(':')?;
    let word = first_word(rest);
    let after_digits = word.trim_start_matches(|sign: char| sign.is_ascii_digit());
    let is_port = after_digits.len() < word.len() && !after_digits.starts_with(char::is_alphabetic);
    let len = match (word.rfind('@'), rest.find('@')) {
        (Some(at), _) => at,
        _ if is_port || word.is_empty() => return None,
        // The password has a space.
        (None, Some(at)) => at + first_word(&rest[at..]).rfind('@').unwrap_or_default(),
        // The URI has been cut short.
        (None, None) => word.trim_end_matches(CLOSERS).len(),
    };
    (len > 0).then(|| colon + 1..colon + 1 + len)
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
