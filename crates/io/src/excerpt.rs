//! A cell or a name may be megabytes long. A message shows only its start, so that the place and the cause stay in view.

const SHOWN_CHARACTERS: usize = 100;

/// The text, or its start and an ellipsis.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
