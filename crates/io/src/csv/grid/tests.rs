use std::sync::Arc;

use super::super::header::Header;
use super::super::line::OwnedCell;
use super::super::rows::Rows;
use super::*;

/// Mostly regular rows, in which each kind of irregularity is rare enough to fall anywhere in a run.
fn text(rng: &mut fastrand::Rng, width: usize, delimiter: &str) -> String {
    let usual = [
        "",
        "a",
        "name",
        "12.5",
        " x ",
        "\"q\"",
        "\"\"",
        "\"a,b\tc\"",
    ];
    let odd = ["\"", "\"\"", "\r", "\n", "\\", "\u{feff}", " ", delimiter];
    let usual = &usual[..rng.usize(2..=usual.len())];
    let line_end = ["\n", "\r\n"][rng.usize(..2)];
    let rarity = 1 << rng.usize(2..12);
    let mut text = String::new();
    for cell in 1..=width * rng.usize(..300) {
        let ending = if cell % width == 0 {
            line_end
        } else {
            delimiter
        };
        for part in [usual[rng.usize(..usual.len())], ending] {
            if rng.usize(..rarity) == 0 {
                text += odd[rng.usize(..odd.len())];
            }
            text += part;
        }
    }
    text
}

#[test]
fn a_run_has_the_rows_and_cells_that_reading_by_rows_finds() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut regular, mut others) = (0, 0);
    for _ in 0..600 {
        let width = rng.usize(1..20);
        let delimiter = [",", ";", "\t", " "][rng.usize(..4)];
        let text = text(&mut rng, width, delimiter);
        let name = OwnedCell {
            text: "name".to_owned(),
            ..OwnedCell::default()
        };
        let line_starts = text.match_indices('\n').map(|(at, _)| at as u64 + 1);
        let layout = Layout {
            header: Arc::new(Header::of(delimiter.as_bytes()[0], vec![name; width])),
            quoting: [Quoting::Double, Quoting::Backslash, Quoting::None][rng.usize(..3)],
            data_end: rng.u64(..=4 * text.len() as u64),
            totals: line_starts.filter(|_| rng.usize(..100) == 0).collect(),
        };
        let chunk = Chunk::of(text.as_bytes());
        let mut rows = Rows::new(layout.clone());
        let mut grid = Grid::default();
        let mut at = 0;
        loop {
            let most = rng.usize(1..400);
            assert!(grid.read(&layout, &chunk, at, most) <= most);
            for row in 0..grid.len() {
                let bytes = rows.next(&chunk, at).ok().flatten().expect(&text);
                assert_eq!(grid.start_of(row), bytes.start, "{text:?}");
                let cells = (0..width).map(|index| grid.cell(&chunk, row, index));
                assert!(cells.eq(rows.record.cells(&chunk)), "{text:?} at {at}");
                at = bytes.end;
            }
            regular += grid.len();
            if grid.len() > 0 {
                assert_eq!(text[at..=grid.end()].trim_start_matches('\r'), "\n");
                continue;
            }
            others += 1;
            at = match rows.next(&chunk, at) {
                Ok(Some(row)) => row.end,
                Ok(None) => break,
                Err(fault) => Rows::after_fault(&chunk, fault.at),
            };
        }
    }
    assert!(regular > 20_000 && others > 5000, "{regular} {others}");
}
