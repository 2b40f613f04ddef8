//! `$bucket`, which is a `$group` and a `$sort`, and `$bucketAuto`.

use aggrow_functions::buckets::{BUCKET, Granularity};
use aggrow_functions::{Named, SortBy, SortKey};
use aggrow_value::{
    Code, Constant, Field, Path, Result, Value, Variable, bail, codes, compare, ensure,
};

use super::Parser;
use super::forms::optional;
use super::javascript::KeyAccess;
use crate::{BucketAuto, Call, Expr, Group, GroupKey, Stage};

codes! {
    BOUNDARY_NOT_CONSTANT = 40191, TOO_FEW_BOUNDARIES = 40192, BOUNDARY_TYPES_DIFFER = 40193, BOUNDARIES_NOT_RISING = 40194,
    DEFAULT_NOT_CONSTANT = 40195, OUTPUT_NOT_OBJECT = 40196, LACKS_ARGUMENT = 40198, DEFAULT_INSIDE = 40199,
    BOUNDARIES_NOT_ARRAY = 40200, KEY_NOT_EXPRESSION = 40202, AUTO_KEY_NOT_EXPRESSION = 40239, COUNT_NOT_NUMBER = 40241,
    COUNT_NOT_INT = 40242, COUNT_NOT_POSITIVE = 40243, AUTO_OUTPUT_NOT_OBJECT = 40244, AUTO_LACKS_ARGUMENT = 40246,
    GRANULARITY_NOT_STRING = 40261, pub(super) N_READS_KEY = 4544714,
}

const BUCKET_ARGUMENTS: Named = Named {
    parameters: &[
        optional("groupBy"),
        optional("boundaries"),
        optional("default"),
        optional("output"),
    ],
    if_not_object: Code(40201),
    if_unknown: Code(40197),
};
const AUTO_ARGUMENTS: Named = Named {
    parameters: &[
        optional("groupBy"),
        optional("buckets"),
        optional("granularity"),
        optional("output"),
    ],
    if_not_object: Code(40240),
    if_unknown: Code(40245),
};

const COUNT: &[Field<'static>] = &[("count", Value::Object(&[("$sum", Value::Int(1))]))];

fn check_key(key: Value<'_>, code: Code) -> Result<()> {
    let first = if let Value::Object([(name, _), ..]) = key {
        Some(*name)
    } else {
        key.as_str()
    };
    let is_valid = key.is_missing() || first.is_some_and(|text| text.starts_with('$'));
    ensure!(
        is_valid,
        code,
        "groupBy takes a \"$path\" or an expression operator, not {key}"
    );
    Ok(())
}

fn outputs<'v>(output: Value<'v>, code: Code) -> Result<&'v [Field<'v>]> {
    match output {
        Value::Missing => Ok(COUNT),
        Value::Object(fields) => Ok(fields),
        _ => bail!(code, "output takes an object of accumulators, not {output}"),
    }
}

impl Parser<'_> {
    pub(super) fn bucket(&mut self, name: &str, specification: Value<'_>) -> Result<Vec<Stage>> {
        self.in_written_order(
            specification,
            &[LACKS_ARGUMENT, DEFAULT_INSIDE],
            |parser, part| parser.fixed_buckets(name, part),
        )
    }

    pub(super) fn bucket_auto(
        &mut self,
        name: &str,
        specification: Value<'_>,
    ) -> Result<Vec<Stage>> {
        let late = [AUTO_LACKS_ARGUMENT, COUNT_NOT_POSITIVE];
        self.in_written_order(specification, &late, |parser, part| {
            parser.even_buckets(name, part)
        })
    }

    fn fixed_buckets(&mut self, name: &str, specification: Value<'_>) -> Result<Vec<Stage>> {
        let [key, boundaries, default, output] =
            self.named(name, specification, &BUCKET_ARGUMENTS)?[..]
        else {
            unreachable!("there is a value for each parameter");
        };
        check_key(key, KEY_NOT_EXPRESSION)?;
        let boundaries = (!boundaries.is_missing())
            .then(|| self.boundaries(boundaries))
            .transpose()?;
        let default = self.constant(default, DEFAULT_NOT_CONSTANT, "the default of $bucket")?;
        let output = outputs(output, OUTPUT_NOT_OBJECT)?;
        let (Some(boundaries), false) = (boundaries, key.is_missing()) else {
            bail!(LACKS_ARGUMENT, "$bucket needs groupBy and boundaries");
        };
        if let Value::Array([first, .., last]) = boundaries.get() {
            let is_below = |boundary| compare(default.get(), boundary, &self.collation).is_lt();
            let is_outside = default.get().is_missing() || is_below(*first) || !is_below(*last);
            ensure!(
                is_outside,
                DEFAULT_INSIDE,
                "the default of $bucket must lie outside its boundaries"
            );
        }
        let arguments = vec![
            self.expression(key)?,
            Expr::Constant(boundaries),
            Expr::Constant(default),
        ];
        let bucket = Expr::Call(Call {
            function: &BUCKET,
            arguments,
            omitted: 0,
            span: self.span(name),
        });
        let group = self.grouping(&[&[("_id", Value::Null)], output].concat())?;
        let by = SortBy(vec![SortKey::field(Path::split("_id"), false)]);
        let mut stages = vec![Stage::Group(Group {
            key: GroupKey {
                parts: vec![bucket],
                names: None,
            },
            ..group
        })];
        stages.extend(self.custom_accumulators(output, KeyAccess::Allowed)?);
        stages.push(self.sorting(by, name));
        Ok(stages)
    }

    fn boundaries(&mut self, written: Value<'_>) -> Result<Constant> {
        let Value::Array(written) = written else {
            bail!(
                BOUNDARIES_NOT_ARRAY,
                "boundaries is an array, not {written}"
            )
        };
        let constants = written
            .iter()
            .map(|&boundary| self.constant(boundary, BOUNDARY_NOT_CONSTANT, "a boundary"));
        let constants = constants.collect::<Result<Vec<_>>>()?;
        let values: Vec<Value<'_>> = constants
            .iter()
            .map(|constant| constant.get().or_null())
            .collect();
        ensure!(
            values.len() >= 2,
            TOO_FEW_BOUNDARIES,
            "$bucket needs at least 2 boundaries"
        );
        for &[lower, upper] in values.array_windows() {
            let is_alike = lower.type_of().rank() == upper.type_of().rank();
            ensure!(
                is_alike,
                BOUNDARY_TYPES_DIFFER,
                "the boundaries {lower} and {upper} have different types"
            );
            let is_rising = compare(lower, upper, &self.collation).is_lt();
            ensure!(
                is_rising,
                BOUNDARIES_NOT_RISING,
                "boundaries must rise, but {upper} follows {lower}"
            );
        }
        Ok(Constant::new(Value::Array(&values)))
    }

    fn even_buckets(&mut self, name: &str, specification: Value<'_>) -> Result<Vec<Stage>> {
        let [key, count, granularity, output] =
            self.named(name, specification, &AUTO_ARGUMENTS)?[..]
        else {
            unreachable!("there is a value for each parameter");
        };
        check_key(key, AUTO_KEY_NOT_EXPRESSION)?;
        ensure!(
            key != Value::String("$"),
            AUTO_KEY_NOT_EXPRESSION,
            "groupBy needs a path after its $"
        );
        ensure!(
            count.is_missing() || count.is_number(),
            COUNT_NOT_NUMBER,
            "buckets is a number, not {count}"
        );
        let is_int = count.is_missing() || count.as_exact_i32().is_some();
        ensure!(
            is_int,
            COUNT_NOT_INT,
            "buckets is a 32-bit integer, not {count}"
        );
        let output = Some(outputs(output, AUTO_OUTPUT_NOT_OBJECT)?)
            .filter(|output| !output.is_empty())
            .unwrap_or(COUNT);
        let accumulations = output
            .iter()
            .map(|&(name, value)| self.at(name, |parser| parser.accumulation(name, value)));
        let accumulations = accumulations.collect::<Result<Vec<_>>>()?;
        let reads_key = accumulations
            .iter()
            .flat_map(|accumulation| &accumulation.n)
            .any(|n| n.uses(Variable::ROOT));
        ensure!(
            !reads_key,
            N_READS_KEY,
            "in $bucketAuto, n cannot read a field"
        );
        let granularity = match granularity {
            Value::Missing => None,
            Value::String(series) => Some(self.at(series, |_| Granularity::parse(series))?),
            other => bail!(
                GRANULARITY_NOT_STRING,
                "granularity is a string such as \"R5\", not {other}"
            ),
        };
        let (Some(count), false) = (count.as_exact_i32(), key.is_missing()) else {
            bail!(AUTO_LACKS_ARGUMENT, "$bucketAuto needs groupBy and buckets");
        };
        ensure!(count > 0, COUNT_NOT_POSITIVE, "buckets must be at least 1");
        let key = self.expression(key)?;
        let count = count as usize;
        let span = self.span(name);
        let mut stages = vec![Stage::BucketAuto(BucketAuto {
            key,
            count,
            granularity,
            accumulations,
            span,
        })];
        stages.extend(self.custom_accumulators(output, KeyAccess::Refused)?);
        Ok(stages)
    }
}
