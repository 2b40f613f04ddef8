//! Regular expressions in MongoDB's dialect, which is PCRE2.

mod dialect;
mod literals;

use std::cell::RefCell;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use aggrow_value::{Code, Error, Result, bail, codes, ensure, error};
use literals::Literals;
use pcre2::bytes::{CaptureLocations, RegexBuilder};
use thread_local::ThreadLocal;

use crate::Prepared;

codes! { INVALID_PATTERN = 51091, INVALID_FLAG = 51108, INVALID_PATTERN_IN_EXPRESSION = 51111, MATCH_FAILED = 51156 }

/// Room for deep backtracking; PCRE2's default of 32 KB fails on ordinary patterns over long text.
const JIT_STACK_BYTES: usize = 8 << 20;

/// MongoDB's limit.
const MAX_PATTERN_BYTES: usize = 32_764;

/// How many of the patterns that come from documents a thread keeps compiled: few enough to search one by one.
const CACHED_PATTERNS: usize = 64;

/// Checking this much text costs about as much as compiling a pattern.
const CHECKED_BYTES: usize = 4 << 10;

#[derive(Clone)]
pub struct Regex {
    pub pattern: String,
    pub flags: String,
    compiled: pcre2::bytes::Regex,
    builder: RegexBuilder,
    literals: Option<Arc<Literals>>,
    without_check: Arc<OnceLock<Option<pcre2::bytes::Regex>>>,
}

impl Regex {
    pub fn new(pattern: &str, flags: &str) -> Result<Regex> {
        Regex::compile(pattern, flags, INVALID_PATTERN)
    }

    fn compile(pattern: &str, flags: &str, if_invalid: Code) -> Result<Regex> {
        ensure!(
            !pattern.contains('\0'),
            Code::BAD_VALUE,
            "a regular expression cannot hold a NUL character"
        );
        let mut builder = RegexBuilder::new();
        builder
            .utf(true)
            .jit_if_available(true)
            .max_jit_stack_size(Some(JIT_STACK_BYTES));
        for flag in flags.chars() {
            match flag {
                'i' => builder.caseless(true),
                'm' => builder.multi_line(true),
                's' => builder.dotall(true),
                'x' => builder.extended(true),
                'u' => continue,
                _ => bail!(
                    INVALID_FLAG,
                    "{flag:?} is not a flag of regular expressions; they are i, m, s, u and x"
                ),
            };
        }
        let len = pattern.len();
        ensure!(
            len <= MAX_PATTERN_BYTES,
            if_invalid,
            "a pattern may have {MAX_PATTERN_BYTES} bytes, not {len}"
        );
        let build = |text: &str| {
            let compiled = builder.build(text);
            compiled.map_err(|cause| error!(if_invalid, "in {pattern:?}: {cause}"))
        };
        // An error gives its offset in the pattern as it was written.
        let mut compiled = build(pattern)?;
        if (flags.contains('i') || pattern.contains("(?"))
            && let Some(cased) = dialect::with_cased_properties(pattern, flags.contains('x'))
        {
            compiled = build(&cased)?;
        }
        Ok(Regex {
            pattern: pattern.to_owned(),
            flags: flags.to_owned(),
            compiled,
            builder,
            literals: Literals::of(pattern, flags).map(Arc::new),
            without_check: Arc::default(),
        })
    }

    /// The compiled pattern to use once that many bytes have been searched.
    ///
    /// PCRE2 checks that all the rest of a text is UTF-8 before each search. The crate turns that off only together with
    /// Unicode classes, which `(?a)` turns off again. A pattern keeps the check if that could change its meaning, or if
    /// it starts with options such as `(*UCP)`, which must come first.
    fn compiled_for(&self, bytes: usize) -> &pcre2::bytes::Regex {
        if bytes <= CHECKED_BYTES {
            return &self.compiled;
        }
        let without_check = self.without_check.get_or_init(|| {
            dialect::allows_ascii_option(&self.pattern).then_some(())?;
            let ascii_classes = format!("(?a){}", self.compiled.as_str());
            self.builder.clone().ucp(true).build(&ascii_classes).ok()
        });
        without_check.as_ref().unwrap_or(&self.compiled)
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.compiled
            .is_match(text.as_bytes())
            .map_err(|cause| self.failure(cause))
    }

    /// [`Regex::is_match`] for many texts on one thread. Most are decided by the pattern's literals.
    pub fn matcher(&self) -> impl FnMut(&str) -> Result<bool> {
        let mut lowered = Vec::new();
        let mut groups = None;
        let mut searched_bytes = 0;
        move |text| {
            let literals = self.literals.as_ref();
            if let Some(verdict) = literals.and_then(|own| own.verdict(text, &mut lowered)) {
                return Ok(verdict);
            }
            let groups = groups.get_or_insert_with(|| self.compiled.capture_locations());
            searched_bytes += text.len();
            let compiled = self.compiled_for(searched_bytes);
            match compiled.captures_read(groups, text.as_bytes()) {
                Ok(found) => Ok(found.is_some()),
                Err(cause) => Err(self.failure(cause)),
            }
        }
    }

    /// One for many texts.
    pub fn searcher(&self) -> Searcher {
        Searcher::new(self.clone())
    }

    /// For each byte, whether a text that starts with it may match. An empty text counts as starting with zero.
    pub fn first_bytes(&self) -> [bool; 256] {
        let literals = self.literals.as_ref();
        std::array::from_fn(|byte| literals.is_none_or(|own| own.may_start_with(byte as u8)))
    }

    fn failure(&self, cause: pcre2::Error) -> Error {
        error!(MATCH_FAILED, "in {self:?}: {cause}")
    }
}

impl fmt::Debug for Regex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}",
            aggrow_value::Value::Regex(&(&self.pattern, &self.flags))
        )
    }
}

/// A regular expression, and the groups of its latest match.
pub struct Searcher {
    regex: Regex,
    searched_bytes: usize,
    groups: CaptureLocations,
}

/// A constant pattern, compiled once. A search needs scratch space, so each thread has a searcher of its own.
pub(crate) struct ConstantPattern {
    pub regex: Regex,
    searchers: ThreadLocal<RefCell<Searcher>>,
}

impl ConstantPattern {
    /// `None` if the pattern is invalid.
    pub fn prepare(pattern: &str, flags: &str) -> Option<Prepared> {
        // The check of the call has left it in the cache, and a `$lookup` may plan its pipeline for each document.
        let regex = Searcher::with(pattern, flags, |searcher| Ok(searcher.regex.clone())).ok()?;
        Some(Box::new(ConstantPattern {
            regex,
            searchers: ThreadLocal::new(),
        }))
    }

    /// Lends this thread's searcher.
    pub fn with<T>(&self, search: impl FnOnce(&mut Searcher) -> T) -> T {
        let searcher = self
            .searchers
            .get_or(|| RefCell::new(self.regex.searcher()));
        search(&mut searcher.borrow_mut())
    }
}

impl Searcher {
    fn new(regex: Regex) -> Searcher {
        Searcher {
            groups: regex.compiled.capture_locations(),
            searched_bytes: 0,
            regex,
        }
    }

    /// Lends the searcher for a pattern from this thread's cache. `search` must not ask for another.
    pub fn with<T>(
        pattern: &str,
        flags: &str,
        search: impl FnOnce(&mut Searcher) -> Result<T>,
    ) -> Result<T> {
        thread_local!(static CACHE: RefCell<Vec<Searcher>> = const { RefCell::new(Vec::new()) });
        CACHE.with_borrow_mut(|cache| {
            let is_wanted =
                |cached: &Searcher| cached.regex.pattern == pattern && cached.regex.flags == flags;
            if let Some(cached) = cache.iter_mut().rev().find(|cached| is_wanted(cached)) {
                return search(cached);
            }
            let regex = Regex::compile(pattern, flags, INVALID_PATTERN_IN_EXPRESSION)?;
            if cache.len() == CACHED_PATTERNS {
                cache.remove(0);
            }
            search(cache.push_mut(Searcher::new(regex)))
        })
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.regex.is_match(text)
    }

    /// The first match at or after a position, which is on a character boundary or past the end.
    pub fn find(&mut self, text: &str, from: usize) -> Result<Option<Range<usize>>> {
        if from > text.len() {
            return Ok(None);
        }
        // For many matches in a long text, a check before each would take quadratic time.
        self.searched_bytes = self.searched_bytes.saturating_add(text.len() - from);
        let compiled = self.regex.compiled_for(self.searched_bytes);
        let found = compiled.captures_read_at(&mut self.groups, text.as_bytes(), from);
        if found.map_err(|cause| self.regex.failure(cause))?.is_none() {
            return Ok(None);
        }
        // `\C` matches one byte, and `\K` moves the start.
        let mut groups = (0..self.groups.len()).filter_map(|group| self.groups.get(group));
        if groups.any(|(start, end)| text.get(start..end).is_none()) {
            return Err(Error::unsupported("a match that splits a character"));
        }
        Ok(self
            .groups
            .get(0)
            .map(|(start, end)| start.max(from)..end.max(from)))
    }

    /// The bytes of each group in the latest match; `None` for a group that took no part.
    pub fn group_ranges(&self) -> impl ExactSizeIterator<Item = Option<Range<usize>>> {
        (1..self.groups.len()).map(|group| self.groups.get(group).map(|(start, end)| start..end))
    }

    /// The same as text.
    pub fn groups<'t>(&self, text: &'t str) -> impl Iterator<Item = Option<&'t str>> {
        self.group_ranges().map(|bytes| text.get(bytes?))
    }

    /// Where the search goes on after a match: one character further if it was empty.
    pub fn after(text: &str, found: &Range<usize>) -> usize {
        found.end
            + if found.is_empty() {
                text[found.end..].chars().next().map_or(1, char::len_utf8)
            } else {
                0
            }
    }
}
