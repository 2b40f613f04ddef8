//! The cells of a sheet that have values, each as the text that CSV would have. They wait in a temporary file, since a
//! row cannot be written before the sheet's last row has shown which columns there are.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use aggrow_value::calendar::{Iso, MILLIS_PER_DAY};
use aggrow_value::text::{self, JsonMode};
use aggrow_value::{Code, Error, Result, Value, ensure, error};
use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use calamine::{DataRef, ExcelDateTime, Style};
use tempfile::SpooledTempFile;

use super::formulas::Formulas;
use super::sheets::{FORMAT, Workbook};
use crate::Reading;
use crate::input::file::{guarded, io_error};

const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: u32 = 1 << 14;

/// The serial numbers of 1970's first day, in Excel's two calendars.
pub const UNIX_EPOCH: f64 = 25_569.0;
const UNIX_EPOCH_OF_1904: f64 = 24_107.0;
/// Excel counts a 29 February 1900, which never was.
const AFTER_FALSE_LEAP_DAY: f64 = 61.0;
const AFTER_YEAR_9999: f64 = 2_958_466.0;

/// The number format by which a cell is text.
pub const TEXT_FORMAT: &str = "@";

/// A greater double may stand for several integers.
const MAX_INTEGER: f64 = (1u64 << 53) as f64;

/// How many cells are read between two looks at whether the query has been stopped.
const CELLS_PER_CHECK: usize = 1 << 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub row: u32,
    pub column: u32,
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let letters = rust_xlsxwriter::column_number_to_name(self.column as u16);
        write!(f, "{letters}{}", self.row + 1)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum CellKind {
    /// The cell is formatted as text, so it is that whatever it looks like.
    DeclaredText,
    Number,
    /// Its text tells what it is, as in CSV.
    #[default]
    Other,
}

#[derive(Clone, Default)]
pub struct SheetCell {
    pub address: Address,
    pub kind: CellKind,
    pub text: String,
}

pub struct SheetCells {
    spool: BufReader<SpooledTempFile>,
    /// Those that have a value, each with whether it has a number.
    pub columns: BTreeMap<u32, bool>,
    /// Those that have a value.
    pub rows: Vec<u32>,
}

/// For each cell in order, whether it is formatted as text. It is empty if the workbook has no such format.
fn text_formats(
    workbook: &mut Workbook,
    sheet: &str,
    check: &dyn Fn() -> Result<()>,
) -> Result<BooleanBuffer> {
    let mut reader = guarded(FORMAT, || workbook.worksheet_cells_reader(sheet))?;
    let is_text = |style: &Style| {
        style
            .number_format
            .as_ref()
            .is_some_and(|own| own.format_code == TEXT_FORMAT)
    };
    let styles: Vec<bool> = reader.styles().iter().map(is_text).collect();
    let mut cells = BooleanBufferBuilder::new(0);
    if styles.contains(&true) {
        while let Some((_, style)) = guarded(FORMAT, || reader.next_cell_with_style_id())? {
            if cells.len().is_multiple_of(CELLS_PER_CHECK) {
                check()?;
            }
            cells.append(styles.get(style) == Some(&true));
        }
    }
    Ok(cells.finish())
}

impl SheetCells {
    pub fn read(
        workbook: &mut Workbook,
        sheet: &str,
        formulas: &mut Formulas,
        reading: &Reading,
        check: &dyn Fn() -> Result<()>,
    ) -> Result<SheetCells> {
        let failed = |cause| io_error(&reading.in_temporary_file(cause));
        let is_1904 = workbook.has_1904_epoch();
        let has_decimal_comma = reading.options.has_decimal_comma == Some(true);
        let text_formats = text_formats(workbook, sheet, check)?;
        let mut reader = guarded(FORMAT, || workbook.worksheet_cells_reader(sheet))?;
        let mut spool = BufWriter::new(reading.spooled_file());
        let mut columns = BTreeMap::new();
        let mut rows = Vec::new();
        let mut cell = SheetCell::default();
        for index in 0usize.. {
            let Some(record) = guarded(FORMAT, || reader.next_cell_with_formula())? else {
                break;
            };
            if index.is_multiple_of(CELLS_PER_CHECK) {
                check()?;
            }
            let (row, column) = record.pos;
            let address = Address { row, column };
            ensure!(
                row < MAX_ROWS && column < MAX_COLUMNS && (index == 0 || cell.address < address),
                Code::FAILED_TO_PARSE,
                "invalid {FORMAT}: a cell of row {} is out of its place",
                u64::from(row) + 1
            );
            cell.address = address;
            if let Some(formula) = &record.formula {
                formulas.note(address, formula, &record.value)?;
            }
            cell.set(&record.value, is_1904, has_decimal_comma)?;
            if cell.text.is_empty() {
                continue;
            }
            if cell.kind == CellKind::Other
                && index < text_formats.len()
                && text_formats.value(index)
            {
                cell.kind = CellKind::DeclaredText;
            }
            *columns.entry(column).or_default() |= cell.kind == CellKind::Number;
            if rows.last() != Some(&row) {
                rows.push(row);
            }
            cell.write(&mut spool).map_err(failed)?;
        }
        let mut spool = spool
            .into_inner()
            .map_err(|cause| failed(cause.into_error()))?;
        spool.rewind().map_err(failed)?;
        Ok(SheetCells {
            spool: BufReader::new(spool),
            columns,
            rows,
        })
    }

    /// Reads the next into `cell`, and tells whether there is one.
    pub fn next_into(&mut self, cell: &mut SheetCell) -> io::Result<bool> {
        if self.spool.fill_buf()?.is_empty() {
            return Ok(false);
        }
        let mut head = [[0; 4]; 4];
        self.spool.read_exact(head.as_flattened_mut())?;
        let [row, column, kind, len] = head.map(u32::from_le_bytes);
        cell.address = Address { row, column };
        cell.kind = [CellKind::DeclaredText, CellKind::Number, CellKind::Other][kind as usize];
        cell.text.clear();
        (&mut self.spool)
            .take(len.into())
            .read_to_string(&mut cell.text)?;
        Ok(true)
    }
}

impl SheetCell {
    fn set(&mut self, value: &DataRef<'_>, is_1904: bool, has_decimal_comma: bool) -> Result<()> {
        self.text.clear();
        self.kind = match value {
            DataRef::Int(_) | DataRef::Float(_) => CellKind::Number,
            _ => CellKind::Other,
        };
        let written = match value {
            DataRef::Empty => Ok(()),
            DataRef::SharedString(text) => self.text.write_str(text),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                self.text.write_str(text)
            }
            DataRef::Int(number) => write!(self.text, "{number}"),
            DataRef::Bool(truth) => write!(self.text, "{truth}"),
            DataRef::Error(error) => write!(self.text, "{error}"),
            DataRef::Float(number) => self.set_number(*number, has_decimal_comma),
            DataRef::DateTime(time) => return self.set_time(time, is_1904),
        };
        written.map_err(|cause| error!(Code::INTERNAL, "{cause}"))
    }

    /// A sheet has only doubles. One that is whole is an integer.
    fn set_number(&mut self, number: f64, has_decimal_comma: bool) -> std::fmt::Result {
        if number.fract() == 0.0 && number.abs() <= MAX_INTEGER {
            return self
                .text
                .write_str(itoa::Buffer::new().format(number as i64));
        }
        let mut digits = std::mem::take(&mut self.text).into_bytes();
        text::write_json(&mut digits, Value::Double(number), JsonMode::Relaxed)
            .map_err(|_| std::fmt::Error)?;
        self.text = String::from_utf8(digits).map_err(|_| std::fmt::Error)?;
        if let Some(point) = self.text.find('.').filter(|_| has_decimal_comma) {
            self.text.replace_range(point..=point, ",");
        }
        Ok(())
    }

    /// A time of day or a duration is text such as `36:00:00`. A date has no more parts than it needs, since it may be a
    /// column's name.
    fn set_time(&mut self, time: &ExcelDateTime, is_1904: bool) -> Result<()> {
        let serial = time.as_f64();
        let millis = |days: f64| (days * MILLIS_PER_DAY as f64).round() as i64;
        if time.is_duration() || (0.0..1.0).contains(&serial) {
            self.set_duration(millis(serial));
            return Ok(());
        }
        let epoch = match is_1904 {
            true => UNIX_EPOCH_OF_1904,
            false if (1.0..AFTER_FALSE_LEAP_DAY).contains(&serial) => UNIX_EPOCH - 1.0,
            false => UNIX_EPOCH,
        };
        if serial.is_nan() || serial.abs() >= AFTER_YEAR_9999 {
            return Err(self.no_date(serial));
        }
        let instant = Iso(millis(serial) - millis(epoch));
        write!(self.text, "{instant}").expect("a string takes any text");
        for needless in ["Z", ".000", "T00:00:00"] {
            self.text
                .truncate(self.text.trim_end_matches(needless).len());
        }
        Ok(())
    }

    fn no_date(&self, serial: f64) -> Error {
        error!(
            Code::FAILED_TO_PARSE,
            "cell {} is formatted as a date, but {serial} is none", self.address
        )
    }

    fn set_duration(&mut self, millis: i64) {
        let sign = if millis < 0 { "-" } else { "" };
        let seconds = millis.unsigned_abs() / 1000;
        let [hours, minutes, seconds] = [seconds / 3600, seconds / 60 % 60, seconds % 60];
        self.text = format!("{sign}{hours:02}:{minutes:02}:{seconds:02}");
        if let fraction @ 1.. = millis.unsigned_abs() % 1000 {
            self.text += &format!(".{fraction:03}");
        }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Address { row, column } = self.address;
        let head = [row, column, self.kind as u32, self.text.len() as u32];
        out.write_all(head.map(u32::to_le_bytes).as_flattened())?;
        out.write_all(self.text.as_bytes())
    }
}
