//! Writing a workbook of one sheet, with the columns that CSV has. A cell has a type of Excel's where that holds its value
//! exactly, and is text otherwise. No cell is ever a formula.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Seek, Write};

use aggrow_value::calendar::{Iso, MILLIS_PER_DAY};
use aggrow_value::text::{self, Hex, JsonMode};
use aggrow_value::{Decimal, Value};
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};
use unicode_width::UnicodeWidthStr;

use super::INFALLIBLE;
use super::flat::{FlatColumns, columns};
use super::ids::uuid_text;
use super::parts::{Growth, Part};
use super::spool::Spooled;
use crate::csv::column_names;
use crate::input::file::guarded;
use crate::profile::Profile;
use crate::workbook::{TEXT_FORMAT, UNIX_EPOCH};

/// Excel's limits. The header takes one row.
pub const MAX_DOCUMENTS: usize = (1 << 20) - 1;
const MAX_COLUMNS: usize = 1 << 14;
const MAX_TEXT_UNITS: usize = 32_767;
/// Excel keeps 15 digits.
const EXACT_BELOW: u64 = 1_000_000_000_000_000;
/// From 1 March 1900, before which spreadsheets disagree, to the end of 9999.
const DATES: std::ops::Range<i64> = -2_203_891_200_000..253_402_300_800_000;

/// In characters. The padding leaves room for the header's filter button.
const MAX_WIDTH: usize = 60;
const PADDING: usize = 3;
/// The general format rounds a double to so many.
const DOUBLE_WIDTH: usize = 11;

/// By how much of a date they show.
const DATE_FORMATS: [&str; 3] = [
    "yyyy-mm-dd",
    "yyyy-mm-dd hh:mm:ss",
    "yyyy-mm-dd hh:mm:ss.000",
];

enum ExcelValue<'a> {
    Empty,
    Bool(bool),
    Integer(i64),
    Double(f64),
    Date(i64),
    Text(Cow<'a, str>),
    /// Text that stands for a value of another type.
    Spelled(String),
}

/// The double that Excel shows as that very decimal.
fn exact_double(number: Decimal) -> Option<f64> {
    let double = number.to_f64();
    let is_same = || Decimal::from_f64_15_digits(double).compare(number).is_eq();
    (double.is_finite() && is_same()).then_some(double)
}

impl<'a> ExcelValue<'a> {
    fn of(value: Value<'a>) -> ExcelValue<'a> {
        match value {
            Value::Missing | Value::Null => ExcelValue::Empty,
            Value::Bool(truth) => ExcelValue::Bool(truth),
            Value::Int(number) => ExcelValue::Integer(number.into()),
            Value::Long(number) if number.unsigned_abs() < EXACT_BELOW => {
                ExcelValue::Integer(number)
            }
            Value::Double(number) if number.is_finite() => ExcelValue::Double(number),
            Value::Decimal(number) if let Some(double) = exact_double(number) => {
                ExcelValue::Double(double)
            }
            Value::Date(millis) if DATES.contains(&millis) => ExcelValue::Date(millis),
            Value::String(text) => ExcelValue::Text(text.into()),
            Value::ObjectId(id) => ExcelValue::Text(Hex(&id).to_string().into()),
            _ if let Some(uuid) = uuid_text(value) => ExcelValue::Text(uuid.to_string().into()),
            _ => ExcelValue::Spelled(spelled(value)),
        }
    }
}

fn spelled(value: Value<'_>) -> String {
    match value {
        Value::Double(_) => value.to_string(),
        Value::Decimal(number) => number.to_string(),
        Value::Date(millis) => Iso(millis).to_string(),
        _ => {
            let mut json = Vec::new();
            text::write_json(&mut json, value, JsonMode::Relaxed).expect(INFALLIBLE);
            String::from_utf8(json).expect("JSON is text")
        }
    }
}

fn text_width(text: &str) -> usize {
    text[..text.floor_char_boundary(4 * MAX_WIDTH)].width()
}

/// What a column must show.
#[derive(Clone, Copy, Default)]
struct Look {
    width: usize,
    /// The place of its format among [`DATE_FORMATS`].
    date_format: usize,
}

impl Look {
    fn of(cell: &ExcelValue<'_>) -> Look {
        let date_format = match *cell {
            ExcelValue::Date(millis) => {
                usize::from(millis % MILLIS_PER_DAY != 0) + usize::from(millis % 1000 != 0)
            }
            _ => 0,
        };
        let width = match cell {
            ExcelValue::Empty => 0,
            ExcelValue::Bool(_) => "FALSE".len(),
            ExcelValue::Integer(number) => itoa::Buffer::new().format(*number).len(),
            ExcelValue::Double(_) => DOUBLE_WIDTH,
            ExcelValue::Date(_) => DATE_FORMATS[date_format].len(),
            ExcelValue::Text(text) => text_width(text),
            ExcelValue::Spelled(text) => text_width(text),
        };
        Look { width, date_format }
    }

    fn merge(&mut self, other: Look) {
        self.width = self.width.max(other.width);
        self.date_format = self.date_format.max(other.date_format);
    }
}

fn looks(spooled: &Spooled, parts: &[Part], flat: &FlatColumns<'_>) -> io::Result<Vec<Look>> {
    let mut all = vec![Look::default(); flat.all.len()];
    let of_part = |part: &Part| {
        let mut looks = vec![Look::default(); flat.all.len()];
        flat.for_each_row(spooled.read(part)?, |row| {
            for (look, &value) in looks.iter_mut().zip(row) {
                look.merge(Look::of(&ExcelValue::of(value)));
            }
        });
        Ok(looks)
    };
    spooled.in_order(parts, of_part, |looks| {
        all.iter_mut()
            .zip(looks)
            .for_each(|(all, look)| all.merge(look));
        Ok(())
    })?;
    Ok(all)
}

pub fn too_many_rows() -> io::Error {
    io::Error::other(format!(
        "a sheet holds {MAX_DOCUMENTS} documents below its header, and there are more; \
         filter or group them, or write CSV or Parquet"
    ))
}

struct SheetWriter<'a> {
    sheet: &'a mut Worksheet,
    names: &'a [String],
    looks: Vec<Look>,
    date_formats: [Format; 3],
    /// The general format would show a long as 1.23457E+11.
    long_format: Format,
    /// Without one, LibreOffice may show 1 and 0.
    bool_format: Format,
    /// It keeps `007` or `=1` text when the cell is edited, and when the sheet is read again.
    text_format: Format,
    row: u32,
    /// The columns in which a number or a date is text.
    inexact: BTreeSet<usize>,
}

impl SheetWriter<'_> {
    fn write_header(&mut self, documents: u32) -> Result<(), XlsxError> {
        let bold = Format::new().set_bold();
        for (column, (name, look)) in (0..).zip(self.names.iter().zip(&self.looks)) {
            let width = look.width.max(name.width()).min(MAX_WIDTH) + PADDING;
            self.sheet.set_column_width(column, width as f64)?;
            self.sheet
                .write_string_with_format(0, column, name, &bold)?;
        }
        if let Some(last) = self.names.len().checked_sub(1) {
            self.sheet.set_freeze_panes(1, 0)?;
            self.sheet.autofilter(0, 0, documents, last as u16)?;
        }
        Ok(())
    }

    fn write_row(&mut self, values: &[Value<'_>]) -> io::Result<()> {
        self.row += 1;
        for (index, &value) in values.iter().enumerate() {
            let cell = ExcelValue::of(value);
            let text = match &cell {
                ExcelValue::Text(text) => Some(&**text),
                ExcelValue::Spelled(text) => Some(&**text),
                _ => None,
            };
            if let Some(text) = text {
                if text.len() > MAX_TEXT_UNITS && text.encode_utf16().count() > MAX_TEXT_UNITS {
                    return Err(io::Error::other(format!(
                        "a cell holds {MAX_TEXT_UNITS} characters, and {:?} of document {} has more; \
                         shorten it or leave it out",
                        self.names[index], self.row
                    )));
                }
                if value.is_number() || matches!(value, Value::Date(_)) {
                    self.inexact.insert(index);
                }
            }
            self.write_cell(index, cell).map_err(io::Error::other)?;
        }
        Ok(())
    }

    fn write_cell(&mut self, index: usize, cell: ExcelValue<'_>) -> Result<(), XlsxError> {
        let SheetWriter { sheet, row, .. } = self;
        let column = index as u16;
        match cell {
            ExcelValue::Empty => return Ok(()),
            ExcelValue::Bool(truth) => {
                sheet.write_boolean_with_format(*row, column, truth, &self.bool_format)
            }
            ExcelValue::Integer(number) if let Ok(int) = i32::try_from(number) => {
                sheet.write_number(*row, column, int)
            }
            ExcelValue::Integer(long) => {
                sheet.write_number_with_format(*row, column, long as f64, &self.long_format)
            }
            ExcelValue::Double(number) => sheet.write_number(*row, column, number),
            ExcelValue::Date(millis) => {
                let serial = millis as f64 / MILLIS_PER_DAY as f64 + UNIX_EPOCH;
                let format = &self.date_formats[self.looks[index].date_format];
                sheet.write_number_with_format(*row, column, serial, format)
            }
            ExcelValue::Text(text) if text.is_empty() => return Ok(()),
            ExcelValue::Text(text) => {
                sheet.write_string_with_format(*row, column, text, &self.text_format)
            }
            ExcelValue::Spelled(text) => sheet.write_string(*row, column, text),
        }
        .map(drop)
    }
}

/// The library panics if it cannot write its temporary file.
pub fn write(profile: &Profile, spooled: &Spooled, out: &mut dyn Write) -> io::Result<()> {
    let mut file = spooled.reading().temporary_file()?;
    let saved = guarded("workbook", || {
        Ok::<_, io::Error>(save(profile, spooled, &mut file))
    });
    let refusal = io::Error::other("it cannot be written");
    saved.map_err(|_| spooled.reading().in_temporary_file(refusal))??;
    file.rewind()?;
    io::copy(&mut file, out).map(drop)
}

fn save(profile: &Profile, spooled: &Spooled, file: &mut std::fs::File) -> io::Result<()> {
    let reading = spooled.reading();
    let flat = columns(profile, true)?;
    if flat.all.len() > MAX_COLUMNS {
        return Err(io::Error::other(format!(
            "a sheet holds {MAX_COLUMNS} columns, and there are more"
        )));
    }
    let paths: Vec<&[&str]> = flat.all.iter().map(|column| &*column.path).collect();
    let names = column_names(&paths);
    let parts = Growth::of_lines(names.len()).parts(&spooled.blocks);
    let mut workbook = Workbook::new();
    workbook
        .set_tempdir(reading.temp_dir())
        .map_err(io::Error::other)?;
    let mut writer = SheetWriter {
        sheet: workbook
            .add_worksheet_with_constant_memory()
            .map_err(io::Error::other)?,
        names: &names,
        looks: looks(spooled, &parts, &flat)?,
        date_formats: DATE_FORMATS.map(|code| Format::new().set_num_format(code)),
        long_format: Format::new().set_num_format("0"),
        bool_format: Format::new().set_num_format(r#""TRUE";"TRUE";"FALSE""#),
        text_format: Format::new().set_num_format(TEXT_FORMAT),
        row: 0,
        inexact: BTreeSet::new(),
    };
    writer
        .write_header(profile.total() as u32)
        .map_err(io::Error::other)?;
    spooled.in_order(
        &parts,
        |part| spooled.read(part),
        |documents| {
            let mut written = Ok(());
            flat.for_each_row(documents, |row| {
                if written.is_ok() {
                    written = writer.write_row(row);
                }
            });
            written
        },
    )?;
    let inexact = Vec::from_iter(writer.inexact.iter().map(|&index| &*names[index]));
    if !inexact.is_empty() {
        reading.warn(format!(
            "numbers and dates that Excel cannot hold exactly are text in: {}",
            inexact.join(", ")
        ));
    }
    if profile
        .objects
        .as_ref()
        .is_some_and(|documents| documents.is_irregular)
    {
        reading.warn("a document has a field twice, and a sheet holds only the first".to_owned());
    }
    workbook
        .save_to_writer(io::BufWriter::new(file))
        .map_err(io::Error::other)
}
