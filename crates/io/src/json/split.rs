//! Finds the end of a document without parsing up to it.

use wide::u8x16;

/// The last `}` that only space with a line break separates from a `{`. A string cannot hold a line break, and
/// within a document those two never meet, so this is a boundary wherever it is found.
pub fn between_lines(bytes: &[u8]) -> Option<usize> {
    let mut end = bytes.len();
    loop {
        let line_break = memchr::memrchr(b'\n', &bytes[..end])?;
        let before = bytes[..line_break].trim_ascii_end();
        if before.ends_with(b"}") && bytes[line_break..].trim_ascii_start().starts_with(b"{") {
            return Some(before.len());
        }
        end = before.len();
    }
}

/// The last `}` that closes a document, by following quotes and braces from the start, 64 bytes at a time.
pub fn by_depth(bytes: &[u8]) -> Option<usize> {
    let mut depth = 0i64;
    let mut boundary = None;
    let mut in_string = 0;
    let mut first_is_escaped = false;
    for (number, block) in bytes.as_chunks::<64>().0.iter().enumerate() {
        let mut escaped = u64::from(first_is_escaped);
        let mut backslashes = positions(block, b'\\') & !escaped;
        first_is_escaped = false;
        while backslashes != 0 {
            let backslash = backslashes & backslashes.wrapping_neg();
            escaped |= backslash << 1;
            first_is_escaped = backslash >> 63 == 1;
            backslashes &= !(backslash | backslash << 1);
        }
        // Each bit becomes the parity of the quotes up to it.
        let quotes = positions(block, b'"') & !escaped;
        let strings = [1, 2, 4, 8, 16, 32]
            .iter()
            .fold(quotes, |bits, shift| bits ^ bits << shift)
            ^ in_string;
        in_string = (strings as i64 >> 63) as u64;
        let opening = positions(block, b'{') & !strings;
        let mut braces = opening | positions(block, b'}') & !strings;
        while braces != 0 {
            let at = braces.trailing_zeros();
            depth += (opening >> at & 1) as i64 * 2 - 1;
            if depth <= 0 {
                boundary = Some(number * 64 + at as usize + 1);
            }
            braces &= braces - 1;
        }
    }
    boundary
}

#[inline]
fn positions(block: &[u8; 64], byte: u8) -> u64 {
    let masks = block.as_chunks::<16>().0.iter().map(|&vector| {
        u8x16::from_array(vector)
            .simd_eq(u8x16::splat(byte))
            .to_bitmask()
    });
    masks.enumerate().fold(0, |bits, (index, mask)| {
        bits | u64::from(mask) << (16 * index)
    })
}
