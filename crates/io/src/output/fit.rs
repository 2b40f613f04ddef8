//! Fits a table to a terminal. Wide columns of text are narrowed first. If that is not enough, those in the middle give
//! way to one column of ellipses. A number is never cut, since what is left of it would read as another.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const ELLIPSIS: &str = "…";

/// What stands between two columns.
pub const GAP: &str = "  ";

/// Text is narrowed no further than this while a column could give way.
const LEAST_TEXT_WIDTH: usize = 12;

/// A column as it would be with room for all.
#[derive(Clone, Copy)]
pub struct Extent {
    pub width: usize,
    pub has_only_numbers: bool,
}

impl Extent {
    fn narrowed(self, most: usize) -> usize {
        if self.has_only_numbers {
            self.width
        } else {
            self.width.min(most)
        }
    }
}

/// The width of each column, or `None` if it is left out. Those are all next to each other.
pub fn widths(columns: &[Extent], room: usize) -> Vec<Option<usize>> {
    let with = |shown: usize, most: usize| -> Vec<Option<usize>> {
        let hidden = shown.div_ceil(2)..columns.len() - shown / 2;
        let width =
            |(at, column): (usize, &Extent)| (!hidden.contains(&at)).then(|| column.narrowed(most));
        columns.iter().enumerate().map(width).collect()
    };
    let fits = |widths: &Vec<Option<usize>>| {
        let cells = widths.iter().flatten().map(|width| width + GAP.len());
        let marker = if widths.contains(&None) {
            ELLIPSIS.width() + GAP.len()
        } else {
            0
        };
        cells.sum::<usize>() + marker <= room + GAP.len()
    };
    let mut counts = (1..=columns.len().min(room)).rev();
    let shown = counts
        .find(|&shown| fits(&with(shown, LEAST_TEXT_WIDTH)))
        .unwrap_or(1);
    let mut choices = (1..=room).rev().map(|most| with(shown, most));
    choices
        .find(fits)
        .unwrap_or_else(|| with(shown, LEAST_TEXT_WIDTH))
}

/// Text that is wider ends in an ellipsis.
pub fn cut(mut text: String, width: usize) -> String {
    if text.width() <= width {
        return text;
    }
    let mut taken = ELLIPSIS.width();
    let end = text.find(|character: char| {
        taken += character.width().unwrap_or(0);
        taken > width
    });
    text.truncate(end.unwrap_or(text.len()));
    text + ELLIPSIS
}

/// The same for a column's name. Of a dotted path the end is kept, which tells it from its neighbours.
pub fn cut_name(name: &str, width: usize) -> String {
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    if name.contains('.') {
        reversed(&cut(reversed(name), width))
    } else {
        cut(name.to_owned(), width)
    }
}
