//! The apostrophe that keeps a spreadsheet from running text as a formula. Writing adds one, and reading takes it off.

/// Whether a spreadsheet would run the text, but for any apostrophes that it starts with. Text that has its own gets
/// one more, so that it too reads back as it was.
#[inline]
pub fn is_needed(text: &str) -> bool {
    if text.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return false;
    }
    let text = text.trim_start_matches('\'');
    text.starts_with(['\t', '\r', '\n'])
        || text
            .trim_start()
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

#[inline]
pub fn removed(cell: &str) -> &str {
    match cell.strip_prefix('\'') {
        Some(text) if is_needed(text) => text,
        _ => cell,
    }
}
