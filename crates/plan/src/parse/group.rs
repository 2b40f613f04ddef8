//! `$group`, its accumulators, and the stages that are short for it.

use std::collections::HashSet;

use aggrow_functions::accumulators::{self, Accumulator, Method, Pick, PickOrder};
use aggrow_functions::{Named, Parameter, SortBy, SortKey};
use aggrow_value::{Code, Constant, Field, Name, Path, Result, Value, bail, codes, ensure};

use super::javascript::KeyAccess;
use super::{Category, Parser};
use crate::{Accumulation, Action, Expr, Group, GroupKey, Mode, Projection, Stage};

codes! {
    GROUP_NOT_OBJECT = 15947, SECOND_ID = 15948, UNKNOWN_ACCUMULATOR = 15952, NO_ID = 15955, DUPLICATE_FIELD = 16406,
    INCLUSION_IN_ID = 17390, SORT_BY_COUNT_OBJECT = 40147, SORT_BY_COUNT_STRING = 40148, SORT_BY_COUNT_TYPE = 40149,
    COUNT_NOT_STRING = 40156, COUNT_EMPTY = 40157, COUNT_DOLLAR = 40158, COUNT_NUL = 40159, COUNT_DOT = 40160,
    NOT_AN_ACCUMULATOR = 40234, DOT_IN_NAME = 40235, DOLLAR_IN_NAME = 40236, ARRAY_ARGUMENT = 40237,
    SEVERAL_ACCUMULATORS = 40238, NO_N_TO_SORT = 5788003, NO_OUTPUT = 5788004, NO_SORT_BY = 5788005,
    PERCENTILE_NOT_OBJECT = 7429703, MEDIAN_NOT_OBJECT = 7436100, COUNT_ID = 9039800, EMPTY_SORT_BY = 9657900,
}

const INPUT_AND_N: Named = Named {
    parameters: &[
        Parameter::required("n", Code(5787906)),
        Parameter::required("input", Code(5787907)),
    ],
    if_not_object: Code(5787801),
    if_unknown: Code(5787901),
};
const OUTPUT_SORT_BY_AND_N: Named = Named {
    parameters: &[
        Parameter::optional("output"),
        Parameter::optional("sortBy"),
        Parameter::optional("n"),
    ],
    if_not_object: Code(5788001),
    if_unknown: Code(5788002),
};

impl Parser<'_> {
    pub(super) fn group(&mut self, specification: Value<'_>) -> Result<Vec<Stage>> {
        let Value::Object(fields) = specification else {
            bail!(
                GROUP_NOT_OBJECT,
                "$group takes an object, not {}",
                specification.type_name()
            );
        };
        let mut stages = vec![Stage::Group(self.grouping(fields)?)];
        stages.extend(self.custom_accumulators(fields, KeyAccess::Allowed)?);
        Ok(stages)
    }

    pub(super) fn grouping(&mut self, fields: &[Field<'_>]) -> Result<Group> {
        let mut key = None;
        let mut accumulations = Vec::new();
        let mut names = HashSet::new();
        for &(name, value) in fields {
            self.at(name, |parser| {
                if name == "_id" {
                    ensure!(key.is_none(), SECOND_ID, "$group has two _id fields");
                    key = Some(parser.group_key(value)?);
                } else {
                    let is_new = names.insert(name);
                    ensure!(is_new, DUPLICATE_FIELD, "the field {name:?} is given twice");
                    accumulations.push(parser.accumulation(name, value)?);
                }
                Ok(())
            })?;
        }
        let Some(key) = key else {
            bail!(
                NO_ID,
                "$group needs an _id; null makes one group of all documents"
            )
        };
        Ok(Group {
            key,
            accumulations,
            order: None,
        })
    }

    fn group_key(&mut self, key: Value<'_>) -> Result<GroupKey> {
        match key {
            Value::Object(fields @ [(first, _), ..]) if !first.starts_with('$') => {
                let is_flag =
                    |(_, value): &&Field<'_>| value.is_number() || matches!(value, Value::Bool(_));
                if let Some((name, value)) = fields.iter().find(is_flag) {
                    bail!(
                        INCLUSION_IN_ID,
                        "a group key cannot include a field with {value}; write \"${name}\""
                    );
                }
                let (names, parts) = self.object(fields)?.into_iter().unzip();
                Ok(GroupKey {
                    parts,
                    names: Some(names),
                })
            }
            _ => Ok(GroupKey {
                parts: vec![self.expression(key)?],
                names: None,
            }),
        }
    }

    pub(super) fn accumulation(
        &mut self,
        name: &str,
        specification: Value<'_>,
    ) -> Result<Accumulation> {
        let (operator, arguments) = match specification {
            Value::Object(&[(operator, arguments), ..]) if operator.starts_with('$') => {
                (operator, arguments)
            }
            _ => bail!(
                NOT_AN_ACCUMULATOR,
                "the field {name:?} needs an accumulator, such as {{$first: ...}}"
            ),
        };
        ensure!(
            !name.contains('.'),
            DOT_IN_NAME,
            "the name of an accumulated field cannot hold a dot"
        );
        ensure!(
            !name.starts_with('$'),
            DOLLAR_IN_NAME,
            "the name of an accumulated field cannot start with $"
        );
        let is_alone = matches!(specification, Value::Object([_]));
        ensure!(
            is_alone,
            SEVERAL_ACCUMULATORS,
            "the field {name:?} takes one accumulator"
        );
        self.at(operator, |parser| {
            let is_array = matches!(arguments, Value::Array(_));
            ensure!(
                !is_array,
                ARRAY_ARGUMENT,
                "as an accumulator, {operator} takes one argument, not an array"
            );
            if operator == "$accumulator" {
                return parser.collected_arguments(name, operator, arguments);
            }
            let accumulator = accumulators::find(operator)
                .ok_or_else(|| Category::Accumulator.unknown(operator, UNKNOWN_ACCUMULATOR))?;
            parser.accumulator_call(name, accumulator, operator, arguments)
        })
    }

    pub(super) fn accumulator_call(
        &mut self,
        name: &str,
        accumulator: &'static Accumulator,
        operator: &str,
        arguments: Value<'_>,
    ) -> Result<Accumulation> {
        let mut accumulation = Accumulation {
            span: self.span(operator),
            ..counting(name, accumulator)
        };
        match accumulator.method {
            Method::Count => {
                ensure!(
                    matches!(arguments, Value::Object([])),
                    Code::TYPE_MISMATCH,
                    "$count takes {{}}"
                );
            }
            Method::Pick(Pick {
                order: PickOrder::SortBy,
                many,
                ..
            }) => {
                self.sorted_pick(&mut accumulation, arguments, many)?;
            }
            Method::Pick(Pick { many: true, .. }) => {
                let arguments = self.named(operator, arguments, &INPUT_AND_N)?;
                accumulation.n = Some(self.expression(arguments[0])?);
                accumulation.input = self.expression(arguments[1])?;
            }
            _ if matches!(operator, "$median" | "$percentile") => {
                let has_p = operator == "$percentile";
                let code = if has_p {
                    PERCENTILE_NOT_OBJECT
                } else {
                    MEDIAN_NOT_OBJECT
                };
                (accumulation.input, accumulation.parameter) =
                    self.percentile_arguments(operator, arguments, has_p, code)?;
            }
            _ => accumulation.input = self.expression(arguments)?,
        }
        Ok(accumulation)
    }

    /// The arguments of `$top`, `$bottom`, `$topN` and `$bottomN`.
    fn sorted_pick(
        &mut self,
        accumulation: &mut Accumulation,
        arguments: Value<'_>,
        many: bool,
    ) -> Result<()> {
        let operator = accumulation.accumulator.name;
        let parameters = &OUTPUT_SORT_BY_AND_N.parameters[..2 + usize::from(many)];
        let arguments = self.named(
            operator,
            arguments,
            &Named {
                parameters,
                ..OUTPUT_SORT_BY_AND_N
            },
        )?;
        ensure!(
            !arguments.get(2).is_some_and(Value::is_missing),
            NO_N_TO_SORT,
            "{operator} needs the argument \"n\""
        );
        accumulation.input = match arguments[0] {
            Value::Missing if self.settings.strict => {
                bail!(NO_OUTPUT, "{operator} needs the argument \"output\"")
            }
            Value::Missing => Expr::root(),
            output => self.expression(output)?,
        };
        accumulation.sort_by = Some(match arguments[1] {
            Value::Missing => bail!(NO_SORT_BY, "{operator} needs the argument \"sortBy\""),
            Value::Object([]) => {
                bail!(EMPTY_SORT_BY, "{operator} needs at least one key in sortBy")
            }
            Value::Object(keys) => self.sort_by(keys)?.evaluated(),
            other => bail!(
                Code::EXPECTED_OBJECT,
                "{operator} takes an object as sortBy, not {}",
                other.type_name()
            ),
        });
        accumulation.n = arguments.get(2).map(|&n| self.expression(n)).transpose()?;
        Ok(())
    }

    pub(super) fn count(&mut self, name: Value<'_>) -> Result<Vec<Stage>> {
        let Value::String(name) = name else {
            bail!(COUNT_NOT_STRING, "$count takes a field name, not {name}")
        };
        ensure!(
            !name.is_empty(),
            COUNT_EMPTY,
            "the name of the count cannot be empty"
        );
        ensure!(
            !name.starts_with('$'),
            COUNT_DOLLAR,
            "the name of the count cannot start with $"
        );
        ensure!(
            !name.contains('\0'),
            COUNT_NUL,
            "the name of the count cannot hold a NUL character"
        );
        ensure!(
            !name.contains('.'),
            COUNT_DOT,
            "the name of the count cannot hold a dot"
        );
        ensure!(
            name != "_id",
            COUNT_ID,
            "the name of the count cannot be _id"
        );
        let key = GroupKey {
            parts: vec![Expr::Constant(Constant::NULL)],
            names: None,
        };
        let fields = [(Name::from(name), Action::Listed)].into();
        Ok(vec![
            count_by(key, name),
            Stage::Project(Projection::new(Mode::Include, fields, Vec::new())),
        ])
    }

    pub(super) fn sort_by_count(&mut self, name: &str, key: Value<'_>) -> Result<Vec<Stage>> {
        let (code, is_expression) = match key {
            Value::Object(fields) => (
                SORT_BY_COUNT_OBJECT,
                fields
                    .first()
                    .is_some_and(|(name, _)| name.starts_with('$')),
            ),
            Value::String(text) => (SORT_BY_COUNT_STRING, text.starts_with('$')),
            _ => (SORT_BY_COUNT_TYPE, false),
        };
        ensure!(
            is_expression,
            code,
            "$sortByCount takes a \"$path\" or an expression operator, not {key}"
        );
        let by = SortBy(vec![SortKey::field(Path::split("count"), true)]);
        Ok(vec![
            count_by(self.group_key(key)?, "count"),
            self.sorting(by, name),
        ])
    }
}

/// An accumulation whose input is the constant 1.
fn counting(name: &str, accumulator: &'static Accumulator) -> Accumulation {
    let input = Expr::Constant(Constant::fixed(Value::Int(1)));
    Accumulation {
        name: name.into(),
        accumulator,
        input,
        n: None,
        sort_by: None,
        parameter: None,
        span: None,
    }
}

fn count_by(key: GroupKey, name: &str) -> Stage {
    let count = accumulators::find("$count").expect("$count is in the table");
    Stage::Group(Group {
        key,
        accumulations: vec![counting(name, count)],
        order: None,
    })
}
