//! Finds where the most common values end, in a few instructions each. What these functions pass is valid JSON; the
//! rest is left to the scanner, which knows the whole grammar and words the errors.

use wide::u8x16;

#[inline(always)]
fn vector_at(bytes: &[u8], at: usize) -> Option<u8x16> {
    Some(u8x16::from_array(*bytes.get(at..at + 16)?.first_chunk()?))
}

/// A bit for each quote, backslash and control character.
#[inline(always)]
pub fn specials(vector: u8x16) -> u32 {
    let is_control = vector.min(u8x16::splat(0x1F)).simd_eq(vector);
    (vector.simd_eq(u8x16::splat(b'"')) | vector.simd_eq(u8x16::splat(b'\\')) | is_control)
        .to_bitmask()
}

/// The end of a string without escapes, from just after its opening quote.
#[inline(always)]
fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        let found = specials(vector_at(bytes, at)?);
        if found != 0 {
            at += found.trailing_zeros() as usize;
            return (*bytes.get(at)? == b'"').then_some(at + 1);
        }
        at += 16;
    }
}

/// The end of a number without a sign or an exponent that takes under 16 bytes.
#[inline(always)]
fn number_end(bytes: &[u8], at: usize) -> Option<usize> {
    let vector = vector_at(bytes, at)?;
    let values = vector - u8x16::splat(b'0');
    let is = |byte| vector.simd_eq(u8x16::splat(byte)).to_bitmask();
    let digits = values.min(u8x16::splat(9)).simd_eq(values).to_bitmask();
    let whole = digits.trailing_ones();
    let is_valid = digits & 1 == 1 && is(b'0') & digits >> 1 & 1 == 0;
    let point = is(b'.') & digits >> 1 & 1 << whole;
    let len = (digits | point).trailing_ones();
    (is_valid && (is(b',') | is(b'}')) >> len & 1 == 1).then_some(at + len as usize)
}

/// The end of such a string or number, of an array of such strings, or of an object such as `{"$oid":"..."}`.
#[inline(always)]
pub fn plain_end(bytes: &[u8], at: usize) -> Option<usize> {
    match bytes.get(at..at + 3)? {
        [b'"', ..] => string_end(bytes, at + 1),
        [b'{', b'"', b'$'] => {
            let colon = string_end(bytes, at + 3)?;
            let end = (bytes.get(colon..colon + 2)? == b":\"")
                .then(|| string_end(bytes, colon + 2))??;
            (*bytes.get(end)? == b'}').then_some(end + 1)
        }
        [b'[', b'"', _] => {
            let mut end = string_end(bytes, at + 2)?;
            while bytes.get(end..end + 2)? == b",\"" {
                end = string_end(bytes, end + 2)?;
            }
            (bytes[end] == b']').then_some(end + 1)
        }
        _ => number_end(bytes, at),
    }
}

#[cfg(test)]
#[test]
fn what_is_passed_is_valid_and_is_the_whole_value() {
    let tokens = [
        "0", "7", "12345", ".", ",", "}", "e", "-", "\"", "\"a\"", "{\"$a\":", "[", "]", "\\", "\n",
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut passed = 0;
    for _ in 0..200_000 {
        let text: String = (0..rng.usize(1..8))
            .map(|_| tokens[rng.usize(..tokens.len())])
            .collect();
        let chunk = crate::chunking::chunks::Chunk::of(text.as_bytes());
        if let Some(end) = plain_end(chunk.padded(), 0) {
            let mut scanner = super::Scanner::new(&chunk, 0);
            assert!(scanner.skip(0).is_ok() && scanner.at == end, "{text}");
            passed += 1;
        }
    }
    assert!(passed > 10_000);
}
