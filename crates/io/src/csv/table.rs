//! One file, surveyed: its layout, and the tallies of the columns that a query needs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use aggrow_value::{Code, PathSet, Result, bail, error};

use super::column_type::{ColumnType, Decoder};
use super::documents::Csv;
use super::fields::{self, Column, Node};
use super::header::Header;
use super::infer::{self, Evidence};
use super::line::Line;
use super::look::Traits;
use super::rows::Layout;
use super::survey::{Bounds, Findings, LineFault, Survey};
use super::tally::Tally;
use super::{footer, is_plain_name, quotes, totals};
use crate::excerpt::excerpt;
use crate::input::Opened;
use crate::input::file::Content;
use crate::{Quoting, ReadOptions, Reading, workbook};

/// Opens a file's text from its start, each time that it is called.
pub type Text = Box<dyn Fn() -> Result<Content> + Send + Sync>;

/// Tallies by the paths of their columns.
pub type Tallies = HashMap<String, Tally>;

/// What is known of a table before its text is read.
#[derive(PartialEq)]
pub enum Dialect {
    Unknown,
    NamedTsv,
    /// See [`SheetText`](workbook::SheetText).
    Sheet {
        has_numbers: Vec<bool>,
    },
}

impl Dialect {
    pub(super) fn is_sheet(&self) -> bool {
        matches!(self, Dialect::Sheet { .. })
    }

    /// Whether a column has numbers that were stored as such, and so say nothing of how the author writes one.
    fn has_stored_numbers(&self, column: usize) -> bool {
        matches!(self, Dialect::Sheet { has_numbers } if has_numbers.get(column) == Some(&true))
    }

    fn options(&self, given: &ReadOptions) -> ReadOptions {
        let mut options = given.clone();
        if self.is_sheet() {
            options.delimiter = Some(workbook::DELIMITER);
            options.quoting = Some(Quoting::Double);
        }
        options
    }
}

pub struct Table {
    name: String,
    dialect: Dialect,
    options: Arc<ReadOptions>,
    text: Text,
    layout: Layout,
    /// The first rows of data, until the survey has used them.
    sample: Vec<Line>,
    columns: Vec<Column>,
    /// By the places of the columns. `None` for one that has not been surveyed.
    tallies: Vec<Option<Tally>>,
    reading: Arc<Reading>,
}

impl Table {
    /// Reads its header from the start of its text.
    pub fn new(
        name: &str,
        start: &Opened,
        dialect: Dialect,
        text: Text,
        reading: &Arc<Reading>,
    ) -> Result<Table> {
        let options = Arc::new(dialect.options(&reading.options));
        let mut header = Header::find(start, &dialect, &options)?;
        let columns = fields::columns(header.names.iter().map(|name| &*name.text))?;
        Node::tree(&columns, 0..columns.len())?;
        for (flagged, _) in &reading.column_types {
            let has_name = |column: &Column| column.name == *flagged;
            let is_alike = |column: &&Column| column.name.eq_ignore_ascii_case(flagged.trim());
            if let Some(column) = columns
                .iter()
                .find(is_alike)
                .filter(|_| !columns.iter().any(has_name))
            {
                bail!(
                    Code::BAD_VALUE,
                    "--column-type names {flagged:?}, but the column is {:?}",
                    excerpt(&column.name)
                );
            }
        }
        for note in &header.notes {
            reading.warn(format!("{name}: {note}"));
        }
        Ok(Table {
            name: name.to_owned(),
            dialect,
            text,
            sample: std::mem::take(&mut header.sample),
            layout: Layout {
                header: Arc::new(header),
                quoting: options.quoting.unwrap_or(Quoting::Double),
                data_end: u64::MAX,
                totals: Arc::default(),
            },
            tallies: vec![None; columns.len()],
            columns,
            options,
            reading: reading.clone(),
        })
    }

    /// The places of the columns below the needed fields. Whether an object is there depends on all its cells.
    /// And a row is bad or good whatever the query needs of it.
    fn places(&self, paths: &PathSet) -> Vec<usize> {
        let reads_all = self.reading.options.skip_bad_rows;
        let is_needed = |&index: &usize| {
            let first = self.columns[index].field_names().next();
            reads_all || first.is_some_and(|name| paths.get(name).is_some())
        };
        (0..self.columns.len()).filter(is_needed).collect()
    }

    fn pass(
        &self,
        layout: &Layout,
        columns: &[usize],
        is_tolerant: bool,
        bounds: Bounds<'_>,
    ) -> Result<Findings> {
        let survey = Survey {
            file: &self.name,
            layout,
            columns,
            tail: self.reading.options.skip_footer.unwrap_or(0).max(2),
            is_tolerant,
        };
        survey.run(self.content()?, bounds)
    }

    pub fn content(&self) -> Result<Content> {
        (self.text)().map_err(|error| error.within(&self.name))
    }

    /// Settles its quoting and its footer, and tallies the columns that those paths need.
    pub fn survey(&mut self, paths: &PathSet, bounds: Bounds<'_>) -> Result<()> {
        let options = self.options.clone();
        if let Some(count @ 1..) = options.skip_footer {
            let tail = self.pass(&self.layout, &[], true, bounds)?.tail;
            let footer = &tail[tail.len().saturating_sub(count)..];
            self.layout.data_end = footer.first().map_or(u64::MAX, |line| line.start);
        }
        let mut places = self.places(paths);
        let pass = |quoting, is_first_choice| {
            let layout = Layout {
                quoting,
                ..self.layout.clone()
            };
            self.pass(
                &layout,
                &places,
                is_first_choice && options.skip_bad_rows,
                bounds,
            )
        };
        let (quoting, mut findings) = match options.quoting {
            Some(quoting) => (quoting, pass(quoting, true)?),
            None => quotes::find(&self.name, &self.layout.header, pass)?,
        };
        self.layout.quoting = quoting;
        if let Some(fault) = findings.fault.take().filter(|_| !options.skip_bad_rows) {
            return Err(fault.in_file(&self.name));
        }
        let sample = std::mem::take(&mut self.sample);
        if options.skip_footer.is_none() && self.cut_footer(&findings)? {
            findings = self.pass(&self.layout, &places, true, bounds)?;
        }
        if options.skips_totals != Some(false) && self.cut_totals(&findings, &sample, bounds)? {
            findings = self.pass(&self.layout, &places, true, bounds)?;
        }
        let delimiter = self.layout.header.delimiter;
        let is_open = |tally: &Tally| infer::needs_neighbours(tally, delimiter);
        if places.len() < self.columns.len() && findings.tallies.iter().any(is_open) {
            places = self.places(&PathSet::Whole);
            findings = self.pass(&self.layout, &places, true, bounds)?;
        }
        for (index, mut tally) in places.into_iter().zip(findings.tallies) {
            tally.delimiters.insert(delimiter);
            self.tallies[index] = Some(tally);
        }
        Ok(())
    }

    /// Fails on a last row that is a note or is cut off. If bad rows are skipped, it tells whether it has skipped one.
    fn cut_footer(&mut self, findings: &Findings) -> Result<bool> {
        let (Err(error), Some(last)) = (
            footer::check(&self.layout.header, findings),
            findings.tail.last(),
        ) else {
            return Ok(false);
        };
        let line = last.number;
        let error = LineFault { line, error }.in_file(&self.name);
        if !self.reading.options.skip_bad_rows {
            return Err(error);
        }
        self.reading.skip(|| error);
        self.layout.data_end = last.start;
        Ok(true)
    }

    /// Leaves out the totals, and tells whether there are any. Unasked, it does so only for one sure total at the end.
    fn cut_totals(
        &mut self,
        findings: &Findings,
        sample: &[Line],
        bounds: Bounds<'_>,
    ) -> Result<bool> {
        let totals = totals::find(&self.layout, findings, sample, || self.content(), bounds)?;
        let (Some(first), Some(last_row)) = (totals.first(), findings.tail.last()) else {
            return Ok(false);
        };
        let name = &self.name;
        let line = first.line;
        if self.reading.options.skips_totals.is_none()
            && !(first.is_sure && first.start == last_row.start)
        {
            let error = error!(
                Code::FAILED_TO_PARSE,
                "this row {}; --totals skip leaves such rows out, and --totals keep reads them as data",
                first.sign
            );
            return Err(LineFault { line, error }.in_file(name));
        }
        self.reading.warn(match totals.len() {
            1 => format!("{name}: line {line} {}, and is left out", first.sign),
            count => format!("{name}: {count} rows of totals are left out, from line {line} on"),
        });
        self.layout.totals = totals.iter().map(|total| total.start).collect();
        Ok(true)
    }

    /// The type that a flag or the header gives a column.
    fn named_type(&self, index: usize) -> Option<ColumnType> {
        let column = &self.columns[index];
        let mut flags = self.reading.column_types.iter();
        let flag = flags.rfind(|(name, _)| *name == column.name || *name == column.key());
        let named = flag.map(|(_, kind)| kind).or(column.kind.as_ref());
        let marked = self
            .is_marked_as_text(index)
            .then_some(ColumnType::QuotedText);
        named.cloned().or(marked)
    }

    fn is_marked_as_text(&self, index: usize) -> bool {
        let seen = self.tallies[index]
            .as_ref()
            .map_or(Traits::NONE, |tally| tally.seen);
        if self.dialect.is_sheet() {
            return seen.has(Traits::QUOTED)
                && !seen.has(Traits::BARE)
                && !seen.has(Traits::TAGGED);
        }
        let has_plain_name =
            is_plain_name(&self.columns[index].name) && (seen.is_text() || !seen.has(Traits::BARE));
        self.layout.header.may_mark(index)
            && !seen.has(Traits::BARE_TEXT)
            && seen.has(Traits::NEEDLESSLY_QUOTED | Traits::QUOTED.when(has_plain_name))
    }

    /// Adds the tallies of the columns whose type is inferred. One that is marked as text makes its namesakes text too.
    pub fn add_tallies(&self, all: &mut Tallies) {
        for (index, tally) in self.tallies.iter().enumerate() {
            let tally = match (tally, self.named_type(index)) {
                (Some(tally), None) => tally,
                (Some(tally), Some(ColumnType::QuotedText)) if !tally.seen.has(Traits::BARE) => {
                    &tally.as_codes()
                }
                _ => continue,
            };
            all.entry(self.columns[index].key())
                .or_default()
                .merge(tally);
        }
    }

    /// How many columns it has.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// What reads its rows as documents that have those paths. `all` has the tallies of the whole collection.
    pub fn format(&self, paths: &PathSet, all: &Tallies) -> Result<Csv> {
        let is_counted = |&index: &usize| {
            !self.dialect.has_stored_numbers(index)
                && !matches!(
                    self.named_type(index),
                    Some(ColumnType::Text | ColumnType::QuotedText)
                )
        };
        let tallies = (0..self.columns.len())
            .filter(is_counted)
            .filter_map(|index| self.tallies[index].as_ref());
        let mut neighbours: Vec<Traits> = tallies
            .map(|tally| tally.seen)
            .filter(|seen| !seen.is_text())
            .collect();
        let mut known = HashSet::new();
        neighbours.retain(|&seen| known.insert(seen));
        let decoders =
            (0..self.columns.len()).map(|index| self.decoder(index, paths, all, &neighbours));
        let decoders = decoders.collect::<Result<_>>()?;
        let options = &self.reading.options;
        let mut root = Node::tree(&self.columns, self.places(paths).into_iter())?;
        let id = root.fields.iter().position(|field| field.name == "_id");
        if let Some(id) = id.filter(|_| !options.keeps_id_in_place) {
            root.fields[..=id].rotate_right(1);
        }
        let names = self
            .columns
            .iter()
            .map(|column| column.name.clone())
            .collect();
        Ok(Csv::new(self.layout.clone(), root, decoders, names))
    }

    fn decoder(
        &self,
        index: usize,
        paths: &PathSet,
        all: &Tallies,
        neighbours: &[Traits],
    ) -> Result<Decoder> {
        let column = &self.columns[index];
        let named = self.named_type(index);
        let Some(own) = &self.tallies[index] else {
            return Ok(Decoder::new(ColumnType::Text));
        };
        let evidence = Evidence {
            name: &column.name,
            delimiter: self.layout.header.delimiter,
            named,
            own,
            all: all.get(&column.key()).unwrap_or(own),
            neighbours,
            used: self
                .reading
                .field_use(column.field_names().last().unwrap_or_default()),
            is_sheet: self.dialect.is_sheet(),
            has_stored_numbers: self.dialect.has_stored_numbers(index),
            options: &self.options,
        };
        let is_needed = column.field_names().try_fold(paths, PathSet::get).is_some();
        match evidence.decoder() {
            Err(_) if !is_needed => Ok(Decoder::new(ColumnType::Auto)),
            Err(error) => Err(error),
            Ok(decoder) => evidence
                .check_joins(&decoder.kind, &self.reading)
                .map(|()| decoder),
        }
    }
}
