//! `$setWindowFields`: its partitions, its frames, and `$fill`, which is short for it.

use aggrow_functions::dates::TimeUnit;
use aggrow_functions::{SortBy, SortKey};
use aggrow_value::{
    Arena, Code, Constant, Field, Path, Result, Value, Variable, bail, codes, compare_numbers,
    ensure,
};

use super::Parser;
use super::options::Options;
use super::projection::Draft;
use crate::{Action, Bound, Expr, Frame, FrameUnit, Stage, Window};

codes! {
    PARTITION_NOT_PATH = 16873, BOUNDS_CROSS = 5339900, DOCUMENTS_NEED_SORT = 5339901, RANGE_NEEDS_ONE_KEY = 5339902,
    FILL_NOT_OBJECT = 6050200, FILL_TWICE = 6050201, UNKNOWN_METHOD = 6050202, NOTHING_TO_FILL = 6050203,
    PARTITIONED_TWICE = 6050204, OUTPUTS_OVERLAP = 6307900, RANGE_NEEDS_ASCENDING = 8947401,
}

const MALFORMED: Code = Code::FAILED_TO_PARSE;

impl Parser<'_> {
    pub(super) fn set_window_fields(
        &mut self,
        name: &str,
        specification: Value<'_>,
    ) -> Result<Vec<Stage>> {
        let options = self.options(
            name,
            specification,
            MALFORMED,
            &["partitionBy", "sortBy", "output"],
        )?;
        let sort_by = options.object("sortBy")?;
        let outputs = options.required("output", Options::object)?;
        let partition = options
            .any("partitionBy")
            .map(|key| self.expression(key))
            .transpose()?;
        let sort_by = sort_by.map(|keys| self.sort_by(keys)).transpose()?;
        self.windows(name, partition, sort_by, outputs)
    }

    fn windows(
        &mut self,
        name: &str,
        partition: Option<Expr>,
        sort_by: Option<SortBy>,
        written: &[Field<'_>],
    ) -> Result<Vec<Stage>> {
        let is_array = matches!(partition, Some(Expr::Array(_)));
        ensure!(
            !is_array,
            Code::TYPE_MISMATCH,
            "partitionBy cannot be an array; use an object for several keys"
        );
        let mut draft = Draft::default();
        let mut outputs = Vec::new();
        for &(field, function) in written {
            self.at(field, |parser| {
                outputs.push(parser.window_output(field, function, sort_by.as_ref())?);
                let path = Path::parse(field)?;
                let is_apart = draft
                    .insert(&path, Action::Compute(outputs.len() - 1))
                    .is_ok();
                ensure!(is_apart, OUTPUTS_OVERLAP, "{path} overlaps another output");
                Ok(())
            })?;
        }
        let is_partitioned = partition.is_some();
        let sort_by = sort_by.unwrap_or(SortBy(Vec::new()));
        let is_divided = partition
            .as_ref()
            .is_some_and(|key| key.as_constant().is_none());
        let keys = is_divided
            .then(|| SortKey::metadata(Variable::KEY, false))
            .into_iter()
            .chain(sort_by.0.clone());
        let sort = Some(SortBy(keys.collect()))
            .filter(|by| !by.0.is_empty())
            .map(|by| self.sorting(by, name));
        let sort_by = match &sort {
            Some(Stage::Sort(sort)) if !is_divided => sort.by.clone(),
            _ => sort_by,
        };
        let window = Window {
            is_partitioned,
            sort_by,
            outputs,
            fields: draft.fields,
            span: self.span(name),
        };
        let annotation = partition.map(|key| Stage::Annotate(Variable::KEY, key));
        Ok(annotation
            .into_iter()
            .chain(sort)
            .chain([Stage::Window(window)])
            .collect())
    }

    /// The `window` beside a function.
    pub(super) fn frame(&mut self, written: Value<'_>, sort_by: Option<&SortBy>) -> Result<Frame> {
        let Value::Object(fields) = written else {
            bail!(MALFORMED, "window is an object, not {written}")
        };
        let names: Vec<&str> = fields.iter().map(|(name, _)| *name).collect();
        let (unit, bounds) = match names[..] {
            [] => return Ok(Frame::WHOLE),
            ["documents"] => (FrameUnit::Documents, written.get("documents")),
            ["range"] => (FrameUnit::Range, written.get("range")),
            ["range", "unit"] | ["unit", "range"] => (
                FrameUnit::Time(time_unit(written.get("unit"))?),
                written.get("range"),
            ),
            _ => bail!(
                MALFORMED,
                "a window has either documents, or range and perhaps unit"
            ),
        };
        let Value::Array(&[lower, upper]) = bounds else {
            bail!(MALFORMED, "a window has two bounds, not {bounds}")
        };
        let frame = Frame {
            unit,
            lower: self.bound(lower, unit)?,
            upper: self.bound(upper, unit)?,
        };
        if let (Some(lower), Some(upper)) = (frame.lower.distance(), frame.upper.distance()) {
            let is_ordered = compare_numbers(lower, upper).is_le();
            ensure!(
                is_ordered,
                BOUNDS_CROSS,
                "the window's lower bound is above its upper one"
            );
        }
        match (unit, sort_by.map(|by| &by.0[..])) {
            (FrameUnit::Documents, None) => {
                ensure!(
                    frame.is_whole(),
                    DOCUMENTS_NEED_SORT,
                    "a window of documents needs a sortBy"
                );
            }
            (FrameUnit::Documents, _) => {}
            (_, Some([key])) => ensure!(
                !key.descending,
                RANGE_NEEDS_ASCENDING,
                "a range needs an ascending sortBy"
            ),
            _ => bail!(RANGE_NEEDS_ONE_KEY, "a range needs a sortBy of one field"),
        }
        Ok(frame)
    }

    fn bound(&mut self, written: Value<'_>, unit: FrameUnit) -> Result<Bound> {
        let bound = match written {
            Value::String("unbounded") => return Ok(Bound::Unbounded),
            Value::String("current") => return Ok(Bound::Current),
            Value::String(_) => Constant::NULL,
            _ => self.constant(written, MALFORMED, "a window's bound")?,
        };
        let (is_valid, expected) = match unit {
            FrameUnit::Range => (bound.get().is_number(), "a number"),
            _ => (bound.get().as_exact_i32().is_some(), "a 32-bit integer"),
        };
        ensure!(
            is_valid,
            MALFORMED,
            "a bound is \"unbounded\", \"current\" or {expected}, not {written}"
        );
        Ok(Bound::Distance(bound))
    }

    pub(super) fn fill(&mut self, name: &str, specification: Value<'_>) -> Result<Vec<Stage>> {
        let names = ["partitionBy", "partitionByFields", "sortBy", "output"];
        let options = self.options(name, specification, MALFORMED, &names)?;
        let key = options.any("partitionBy");
        let paths = options.strings("partitionByFields")?;
        let is_valid = matches!(key, None | Some(Value::String(_) | Value::Object(_)));
        ensure!(
            is_valid,
            Code::TYPE_MISMATCH,
            "$fill takes a \"$path\" or an object as partitionBy"
        );
        let sort_by = options.object("sortBy")?;
        let outputs = options.required("output", Options::object)?;
        ensure!(
            !outputs.is_empty(),
            NOTHING_TO_FILL,
            "$fill needs at least one field in output"
        );
        let arena = Arena::new();
        let mut functions = Vec::new();
        let mut values = Vec::new();
        for &(field, how) in outputs {
            let how = self.at(field, |parser| {
                parser.options(field, how, FILL_NOT_OBJECT, &["method", "value"])
            })?;
            let current = Value::String(arena.alloc_str(&format!("${field}")));
            let call = |operator, argument| (field, Value::object(&arena, [(operator, argument)]));
            self.path(field)?;
            match (how.string("method")?, how.any("value")) {
                (Some(_), Some(_)) => bail!(
                    FILL_TWICE,
                    "{field} is filled by a method or with a value, not both"
                ),
                (Some("locf"), _) => functions.push(call("$locf", current)),
                (Some("linear"), _) => functions.push(call("$linearFill", current)),
                (Some(other), _) => {
                    bail!(
                        UNKNOWN_METHOD,
                        "the method of $fill is \"locf\" or \"linear\", not {other:?}"
                    )
                }
                (None, value) => values.extend(
                    value.map(|value| call("$ifNull", Value::array(&arena, [current, value]))),
                ),
            }
        }
        ensure!(
            key.is_none() || paths.is_none(),
            PARTITIONED_TWICE,
            "$fill takes partitionBy or partitionByFields, not both"
        );
        // With a method, MongoDB takes such a string as a constant.
        if let Some(Value::String(text)) = key
            && functions.is_empty()
        {
            ensure!(
                text.starts_with('$'),
                PARTITION_NOT_PATH,
                "partitionBy is a path that starts with $, not {text:?}"
            );
        }
        let parts = (0..).zip(paths.iter().flatten()).map(|(index, path)| {
            Ok((
                format!("{index}").into(),
                Expr::Path(Variable::ROOT, self.path(path)?),
            ))
        });
        let parts = Some(parts.collect::<Result<Vec<_>>>()?)
            .filter(|parts| !parts.is_empty())
            .map(Expr::Object);
        let partition = key.map(|key| self.expression(key)).transpose()?.or(parts);
        let sort_by = sort_by.map(|keys| self.sort_by(keys)).transpose()?;
        let mut stages = if functions.is_empty() {
            Vec::new()
        } else {
            self.windows(name, partition, sort_by, &functions)?
        };
        stages.extend(if values.is_empty() {
            Vec::new()
        } else {
            self.add_fields(Value::Object(&values))?
        });
        Ok(stages)
    }
}

pub(super) fn time_unit(written: Value<'_>) -> Result<TimeUnit> {
    let Value::String(name) = written else {
        bail!(
            MALFORMED,
            "unit is a string such as \"hour\", not {written}"
        )
    };
    TimeUnit::parse(name)
}
