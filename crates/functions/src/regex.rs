//! Regular expressions in MongoDB's dialect, which is PCRE2.

use std::fmt;

use aggrow_value::{Code, Result, bail, codes, ensure, error};
use pcre2::bytes::RegexBuilder;

codes! { INVALID_PATTERN = 51091, INVALID_FLAG = 51108, MATCH_FAILED = 51156 }

/// Room for deep backtracking; PCRE2's default of 32 KB fails on ordinary patterns over long text.
const JIT_STACK_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Regex {
    pub pattern: String,
    pub flags: String,
    compiled: pcre2::bytes::Regex,
}

impl Regex {
    pub fn new(pattern: &str, flags: &str) -> Result<Regex> {
        let has_nul = pattern.contains('\0') || flags.contains('\0');
        ensure!(!has_nul, Code::BAD_VALUE, "a regular expression cannot hold a NUL character");
        let mut builder = RegexBuilder::new();
        builder.utf(true).jit_if_available(true).max_jit_stack_size(Some(JIT_STACK_BYTES));
        for flag in flags.chars() {
            match flag {
                'i' => builder.caseless(true),
                'm' => builder.multi_line(true),
                's' => builder.dotall(true),
                'x' => builder.extended(true),
                'u' => continue,
                _ => bail!(INVALID_FLAG, "{flag:?} is not a flag of regular expressions; they are i, m, s, u and x"),
            };
        }
        let compiled = builder.build(pattern).map_err(|cause| error!(INVALID_PATTERN, "in {pattern:?}: {cause}"))?;
        Ok(Regex { pattern: pattern.to_owned(), flags: flags.to_owned(), compiled })
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.compiled.is_match(text.as_bytes()).map_err(|cause| error!(MATCH_FAILED, "in {self:?}: {cause}"))
    }
}

impl fmt::Debug for Regex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", aggrow_value::Value::Regex(&(&self.pattern, &self.flags)))
    }
}
