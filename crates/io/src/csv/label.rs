//! The words by which a row says that it sums up others. Every row is asked, so nearly all are ruled out quickly.

use super::header::Header;
use super::records::Cell;

#[rustfmt::skip]
const TOTALS: &[&str] = &[
    "total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "gesamtsumme", "gesamtergebnis",
    "zwischensumme", "insgesamt", "totale", "totaal", "totaux", "total général", "total general", "somme", "summa",
    "razem", "toplam", "Итого", "ИТОГО", "Всего", "合計", "合计", "总计", "総計", "합계",
];
/// These start rows of data as often.
const HINTS: &[&str] = &["all", "alle", "overall", "suma", "ergebnis"];
const MEANS: &[&str] = &["average", "avg", "mean"];

/// For each byte, a bit for the length of each of those words that starts with it, and that ends with it.
static STARTS: [u32; 256] = lengths(false);
static ENDS: [u32; 256] = lengths(true);

const fn lengths(by_last_byte: bool) -> [u32; 256] {
    let mut lengths = [0; 256];
    let lists = [TOTALS, HINTS, MEANS];
    let mut list = 0;
    while list < lists.len() {
        let mut index = 0;
        while index < lists[list].len() {
            let word = lists[list][index].as_bytes();
            let byte = word[if by_last_byte { word.len() - 1 } else { 0 }];
            lengths[byte as usize] |= 1 << word.len();
            lengths[byte.to_ascii_uppercase() as usize] |= 1 << word.len();
            index += 1;
        }
        list += 1;
    }
    lengths
}

/// Whether the text's first or last word is as long as a label with the same first or last letter, or it has
/// punctuation at either end.
#[inline(always)]
fn may_have_label(text: &[u8]) -> bool {
    let (Some(&first), Some(&last)) = (text.first(), text.last()) else {
        return false;
    };
    let any = |mut lengths: u32, is_word: &dyn Fn(usize) -> bool| {
        while lengths != 0 && !is_word(lengths.trailing_zeros() as usize) {
            lengths &= lengths - 1;
        }
        lengths != 0
    };
    let starts = |len: usize| len == text.len() || text.get(len) == Some(&b' ');
    let ends = |len: usize| len < text.len() && text[text.len() - len - 1] == b' ';
    matches!(first, b'*' | b'(' | b'[' | b' ')
        || matches!(last, b':' | b'*' | b'.' | b' ')
        || any(STARTS[usize::from(first)], &starts)
        || any(ENDS[usize::from(last)], &ends)
}

/// Numbers and dates do, and then are no labels.
#[inline(always)]
pub fn has_digits_at_ends(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_digit) && text.last().is_some_and(u8::is_ascii_digit)
}

/// How many cells at a row's start may hold its label.
pub const LABEL_CELLS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    /// Nothing but a word for a total.
    Total,
    /// Such a word before or after others, as in `North Total` and `Total Recall`, or after the row's first cell.
    Part,
    /// A weaker word, such as `All`.
    Hint,
    Mean,
}

impl Label {
    #[inline(always)]
    pub fn of(text: &[u8]) -> Option<Label> {
        may_have_label(text).then(|| Label::of_words(text))?
    }

    fn of_words(text: &[u8]) -> Option<Label> {
        let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
        let start = text.iter().position(is_letter)?;
        let end = text.iter().rposition(is_letter)? + 1;
        let words = &text[start..end];
        match Label::of_word(words) {
            Some(Label::Total) if text.iter().any(u8::is_ascii_digit) => Some(Label::Part),
            None if words.contains(&b' ') => {
                let mut parts = words.split(|&byte| byte == b' ');
                let ends = [parts.next(), parts.next_back()].map(|word| Label::of_word(word?));
                match ends {
                    [Some(Label::Total), _] | [_, Some(Label::Total)] => Some(Label::Part),
                    [first, _] => first.filter(|&label| label == Label::Hint),
                }
            }
            label => label,
        }
    }

    fn of_word(word: &[u8]) -> Option<Label> {
        let lists = [
            (TOTALS, Label::Total),
            (HINTS, Label::Hint),
            (MEANS, Label::Mean),
        ];
        let has_word = |list: &[&str]| {
            list.iter()
                .any(|own| word.eq_ignore_ascii_case(own.as_bytes()))
        };
        lists
            .into_iter()
            .find(|(list, _)| has_word(list))
            .map(|(_, label)| label)
    }

    /// Whether it is worth a pass over the file, wherever its row is.
    pub fn says_total(self) -> bool {
        matches!(self, Label::Total | Label::Part)
    }
}

/// The label among a row's first cells.
#[inline(always)]
pub fn label<'a>(header: &Header, cell_at: impl Fn(usize) -> Cell<'a>) -> Option<Label> {
    let mut is_first = true;
    for index in 0..LABEL_CELLS {
        let cell = cell_at(index);
        match Label::of(cell.text) {
            Some(_) if header.vouches_for(index, cell) => return None,
            Some(Label::Total) if !is_first => return Some(Label::Part),
            Some(label) => return Some(label),
            None => is_first &= cell.text.is_empty(),
        }
    }
    None
}
