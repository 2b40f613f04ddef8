//! `$densify`.

use aggrow_functions::dates::TimeUnit;
use aggrow_functions::{SortBy, SortKey};
use aggrow_value::{
    Code, Collation, Constant, Path, Result, Value, bail, codes, compare, compare_numbers, ensure,
};

use super::Parser;
use super::options::Options;
use super::sort::check_key_count;
use crate::{Densify, DensifyBounds, Stage};

codes! {
    STEP_NOT_POSITIVE = 5733401, BOUNDS_FALL = 5733402, NOT_TWO_BOUNDS = 5733403, BOUNDS_WRONG_TYPE = 5733404,
    UPPER_NOT_DATE = 5733405, UPPER_NOT_NUMBER = 5733406, NO_PARTITION = 5733408, NUMBERS_WITH_UNIT = 5733409,
    DATES_WITHOUT_UNIT = 5733410, TYPES_DIFFER = 5876900, LOWER_WRONG_TYPE = 5946800, UNKNOWN_BOUNDS = 5946802,
    STEP_NOT_WHOLE = 6586400, PARTITIONED_TWICE = 7472501, PARTITION_IN_FIELD = 8993000, FIELD_IN_PARTITION = 9554500,
}

/// The most documents that MongoDB adds.
const STRICT_LIMIT: u64 = 500_000;

impl Parser<'_> {
    pub(super) fn densify(&mut self, name: &str, specification: Value<'_>) -> Result<Vec<Stage>> {
        let options = self.options(
            name,
            specification,
            Code::FAILED_TO_PARSE,
            &["field", "partitionByFields", "range"],
        )?;
        let field = options.required("field", Options::string)?;
        let partition = options.strings("partitionByFields")?;
        let range = Value::Object(options.required("range", Options::object)?);
        let range = self.options(
            "range",
            range,
            Code::TYPE_MISMATCH,
            &["step", "unit", "bounds"],
        )?;
        let step = range.required("step", Options::number)?;
        let bounds = range.required_any("bounds")?;
        let unit = range.string("unit")?.map(TimeUnit::parse).transpose()?;
        ensure!(
            compare_numbers(step, Value::Int(0)).is_gt(),
            STEP_NOT_POSITIVE,
            "the step must be above 0, not {step}"
        );
        ensure!(
            unit.is_none() || step.as_exact_i64().is_some(),
            STEP_NOT_WHOLE,
            "with a unit, the step is a whole number"
        );
        let bounds = parse_bounds(bounds, step, unit)?;
        let field = self.path(field)?;
        let partition = partition.into_iter().flatten().map(|written| {
            let path = if written.is_empty() {
                Path::default()
            } else {
                self.path(written)?
            };
            ensure!(
                !path.starts_with(&field),
                PARTITION_IN_FIELD,
                "the partition's {path} lies in the field {field}"
            );
            ensure!(
                !field.starts_with(&path),
                FIELD_IN_PARTITION,
                "the field {field} lies in the partition's {written:?}"
            );
            if self.settings.strict {
                check_spellings(&field.to_string(), written)?;
            }
            Ok(path)
        });
        let partition = partition.collect::<Result<Vec<_>>>()?;
        let lacks_partition = partition.is_empty() && matches!(bounds, DensifyBounds::Partition);
        ensure!(
            !lacks_partition,
            NO_PARTITION,
            "the bounds \"partition\" need partitionByFields"
        );
        let limit = if self.settings.strict {
            STRICT_LIMIT
        } else {
            u64::MAX
        };
        let densify = Densify {
            field,
            partition,
            step: Constant::new(step),
            unit,
            bounds,
            limit,
            span: self.span(name),
        };
        let skipped = if let DensifyBounds::Full = densify.bounds {
            densify.partition.len()
        } else {
            0
        };
        let by = SortBy(
            densify
                .paths()
                .skip(skipped)
                .map(|path| SortKey::field(path.clone(), false))
                .collect(),
        );
        check_key_count(by.0.len())?;
        for (at, key) in by.0.iter().enumerate() {
            ensure!(
                !by.0[..at].contains(key),
                PARTITIONED_TWICE,
                "{} is in partitionByFields twice",
                key.path
            );
        }
        Ok(vec![self.sorting(by, name), Stage::Densify(densify)])
    }
}

/// MongoDB looks for overlapping paths letter by letter, and so refuses the field `day` with the partition `dayType`.
fn check_spellings(field: &str, partition: &str) -> Result<()> {
    ensure!(
        !partition.starts_with(field),
        PARTITION_IN_FIELD,
        "MongoDB refuses the partition's {partition}, whose name starts with that of the field {field}"
    );
    ensure!(
        !field.starts_with(partition),
        FIELD_IN_PARTITION,
        "MongoDB refuses the field {field}, whose name starts with that of the partition's {partition}"
    );
    Ok(())
}

fn parse_bounds(
    bounds: Value<'_>,
    step: Value<'_>,
    unit: Option<TimeUnit>,
) -> Result<DensifyBounds> {
    let expected = "bounds is \"full\", \"partition\", or an array of two numbers or two dates";
    let (lower, upper) = match bounds {
        Value::String("full") => return Ok(DensifyBounds::Full),
        Value::String("partition") => return Ok(DensifyBounds::Partition),
        Value::String(_) => bail!(UNKNOWN_BOUNDS, "{expected}, not {bounds}"),
        Value::Array(&[lower, upper]) => (lower, upper),
        Value::Array(_) => bail!(NOT_TWO_BOUNDS, "{expected}, not {bounds}"),
        _ => bail!(BOUNDS_WRONG_TYPE, "{expected}, not {bounds}"),
    };
    ensure!(
        compare(lower, upper, Collation::SIMPLE).is_le(),
        BOUNDS_FALL,
        "the lower bound is above the upper one"
    );
    if lower.is_number() {
        ensure!(
            unit.is_none(),
            NUMBERS_WITH_UNIT,
            "bounds that are numbers take no unit"
        );
        ensure!(
            upper.is_number(),
            UPPER_NOT_NUMBER,
            "{expected}, not {bounds}"
        );
        let is_alike = lower.type_of() == upper.type_of() && lower.type_of() == step.type_of();
        ensure!(
            is_alike,
            TYPES_DIFFER,
            "the bounds and the step must be numbers of one type"
        );
    } else {
        ensure!(
            matches!(lower, Value::Date(_)),
            LOWER_WRONG_TYPE,
            "{expected}, not {bounds}"
        );
        ensure!(
            matches!(upper, Value::Date(_)),
            UPPER_NOT_DATE,
            "{expected}, not {bounds}"
        );
        ensure!(
            unit.is_some(),
            DATES_WITHOUT_UNIT,
            "bounds that are dates need a unit"
        );
    }
    Ok(DensifyBounds::Between(
        Constant::new(lower),
        Constant::new(upper),
    ))
}
