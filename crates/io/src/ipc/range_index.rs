//! The index that pandas keeps only in a schema's metadata.
//!
//! `frame.set_index("id")` with the ids 101, 102 and 103 is written with no column `id`, but with `{"kind": "range",
//! "name": "id", "start": 101, "stop": 104, "step": 1}`. An index with a name is data, so it becomes the last column,
//! as it would be if its steps were uneven.

use aggrow_value::{Code, Result, ensure};
use arrow::array::Int64Array;
use arrow::datatypes::{DataType, Field, Schema};

use crate::excerpt::excerpt;

#[derive(Clone)]
pub struct RangeIndex {
    pub name: String,
    start: i64,
    step: i64,
    len: u64,
}

impl RangeIndex {
    /// `None` also if it has no name, or that of a column.
    pub fn of(schema: &Schema) -> Option<RangeIndex> {
        let pandas: serde_json::Value =
            serde_json::from_str(schema.metadata().get("pandas")?).ok()?;
        let index = Some(&pandas["index_columns"][0]).filter(|index| index["kind"] == "range")?;
        let name = match &index["name"] {
            serde_json::Value::Null => return None,
            serde_json::Value::String(name) => name.clone(),
            other => other.to_string(),
        };
        if name.contains('\0') || schema.column_with_name(&name).is_some() {
            return None;
        }
        let start = index["start"].as_i64()?;
        let stop = index["stop"].as_i64()?;
        let step = index["step"].as_i64().filter(|&step| step != 0)?;
        let is_empty = (stop > start) != (step > 0);
        let span = if is_empty { 0 } else { stop.abs_diff(start) };
        Some(RangeIndex {
            name,
            start,
            step,
            len: span.div_ceil(step.unsigned_abs()),
        })
    }

    pub fn added_to(&self, schema: &Schema) -> Schema {
        let own = Field::new(&self.name, DataType::Int64, false).into();
        let fields = Vec::from_iter(schema.fields().iter().cloned().chain([own]));
        Schema::new_with_metadata(fields, schema.metadata().clone())
    }

    /// Fails unless it numbers that many rows: a table that was filtered or split keeps the range of the whole.
    /// `None` is for rows that cannot be counted ahead.
    pub fn check(&self, rows: Option<u64>) -> Result<()> {
        let name = excerpt(&self.name);
        let len = &self.len;
        ensure!(
            rows == Some(*len),
            Code::FAILED_TO_PARSE,
            "column {name:?}: pandas kept this index only as a range of {len} numbers, but {}; \
             write the frame after reset_index(), or project other fields",
            match rows {
                Some(rows) => format!("the file has {rows} rows"),
                None => "the rows of a stream cannot be counted ahead".to_owned(),
            }
        );
        Ok(())
    }

    /// Its values in those rows of the file.
    pub fn values(&self, rows: impl Iterator<Item = u64>) -> Int64Array {
        let value = |row: u64| self.start.wrapping_add(self.step.wrapping_mul(row as i64));
        Int64Array::from_iter_values(rows.map(value))
    }
}
