//! What accumulators leave open. Each gets a hidden `$push` of its candidates, with their runs and their sort keys.

use aggrow_functions::accumulators::{self, Method, Pick, PickOrder};
use aggrow_functions::{SortBy, SortKey};
use aggrow_plan::{Accumulation, Expr, Stage, Variable};
use aggrow_value::{PathSet, Result, Value, compare, equal};

use super::Walk;
use super::choice::{Choice, Run, is_identical, slice};
use super::flow::{DOCUMENT, Flow, RUN, beside, field, in_sequence, run_of};
use crate::Reason;

const VALUE: &str = "value";

fn candidates(input: &Expr, sort_by: Option<&SortBy>, index: usize) -> Accumulation {
    let keys = sort_by
        .iter()
        .flat_map(|by| &by.0)
        .filter(|key| key.is_field());
    let mut keys: Vec<_> = keys
        .map(|key| (key.path[0].clone(), field(&key.path[0])))
        .collect();
    keys.sort_by(|(a, _), (b, _)| a.cmp(b));
    keys.dedup_by(|(a, _), (b, _)| a == b);
    let mut fields = vec![
        (VALUE.into(), input.clone()),
        (DOCUMENT.into(), Expr::Object(keys)),
        beside(RUN),
    ];
    fields.extend(
        sort_by
            .iter()
            .flat_map(|by| &by.0)
            .filter(|key| Variable::SEARCH_METADATA.contains(&key.variable))
            .map(|key| beside(key.variable)),
    );
    Accumulation {
        name: hidden(index).into(),
        accumulator: accumulators::find("$push").expect("it is in the table"),
        input: Expr::Object(fields),
        n: None,
        sort_by: None,
        parameter: None,
        span: None,
    }
}

fn hidden(index: usize) -> String {
    format!("\u{1}{index}")
}

impl<'a> Walk<'a, '_> {
    pub fn group(&mut self, flow: &mut Flow<'a>, stage: &Stage) -> Result<()> {
        let mut stage = stage.clone();
        let (keys, accumulations, is_bucket) = match &mut stage {
            Stage::Group(group) => (
                Expr::Array(group.key.parts.clone()),
                &mut group.accumulations,
                false,
            ),
            Stage::BucketAuto(bucket) => (bucket.key.clone(), &mut bucket.accumulations, true),
            _ => unreachable!("the caller has matched it"),
        };
        let written = accumulations.clone();
        let is_ordered = flow.is_ordered() && !is_bucket;
        let needs_candidates = |accumulation: &Accumulation| match accumulation.accumulator.method {
            Method::Pick(Pick {
                order: PickOrder::SortBy | PickOrder::Value,
                ..
            }) => self.scope.finds_ties,
            Method::Pick(_) | Method::Collect { .. } => self.scope.finds_ties && !is_ordered,
            Method::Sum | Method::Count | Method::Average => false,
        };
        let needing = written
            .iter()
            .enumerate()
            .filter(|(_, accumulation)| needs_candidates(accumulation));
        accumulations.extend(
            needing.map(|(index, each)| candidates(&each.input, each.sort_by.as_ref(), index)),
        );
        accumulations.extend(
            (self.scope.finds_ties && !is_ordered).then(|| candidates(&keys, None, written.len())),
        );
        let mut rows = Vec::new();
        for row in self.execute(flow, [stage])? {
            let group = row.get(DOCUMENT);
            let pushed = |index| group.get(&hidden(index)).as_array();
            let keys = pushed(written.len()).unwrap_or_default();
            self.check_twins(keys.iter().map(|key| key.get(VALUE)).collect());
            let mut fields = vec![("_id", group.get("_id"))];
            for (index, accumulation) in written.iter().enumerate() {
                let own = group.get(&accumulation.name);
                let name = &*self.arena.alloc_str(&accumulation.name);
                let same_document = |other: &Accumulation| {
                    other.accumulator.name == accumulation.accumulator.name
                        && other.sort_by == accumulation.sort_by
                };
                let link = written
                    .iter()
                    .position(same_document)
                    .map(|first| self.links + first);
                let entries = pushed(index).map(|entries| {
                    if is_bucket {
                        vec![entries]
                    } else {
                        by_run(entries)
                    }
                });
                let value = match (accumulation.accumulator.method, entries) {
                    (Method::Pick(pick), Some(entries)) => {
                        let runs =
                            self.ranked(accumulation, pick.order, &entries, &flow.inexact)?;
                        self.pick(
                            pick,
                            runs,
                            own,
                            link.filter(|_| !pick.many && pick.order != PickOrder::Value),
                        )
                    }
                    (Method::Collect { distinct: true, .. }, entries) => {
                        self.check_twins(
                            entries
                                .unwrap_or_default()
                                .concat()
                                .iter()
                                .map(|entry| entry.get(VALUE))
                                .collect(),
                        );
                        self.choices.add_set(own, self.arena)
                    }
                    (Method::Collect { then: None, .. }, Some(entries)) => {
                        let values = |run: &[Value<'a>]| {
                            run.iter()
                                .map(|entry| entry.get(VALUE))
                                .filter(|value| !value.is_missing())
                                .collect()
                        };
                        let runs = entries
                            .into_iter()
                            .map(|run| Run::new(values(run), Reason::Order))
                            .collect();
                        self.choices.add(
                            Choice {
                                runs,
                                is_array: true,
                                link: None,
                            },
                            self.arena,
                        )
                    }
                    (_, entries) => {
                        let follows_order = ["$mergeObjects", "$concatArrays"]
                            .contains(&accumulation.accumulator.name);
                        if follows_order && entries.iter().flatten().any(|run| run.len() > 1) {
                            self.doubt(
                                "an accumulator joins values whose order MongoDB leaves open",
                            );
                        }
                        own
                    }
                };
                fields.push((name, value));
            }
            self.links += written.len();
            rows.push(Value::object(
                self.arena,
                [(DOCUMENT, Value::object(self.arena, fields))],
            ));
        }
        if is_bucket {
            flow.pending = None;
            flow.runs = in_sequence(rows).collect();
        } else {
            flow.scatter(rows)
        }
        Ok(())
    }

    /// Of equal values such as 1 and 1.0, the first one met stands for all.
    fn check_twins(&mut self, mut values: Vec<Value<'a>>) {
        let collation = &self.runner.collation;
        values.sort_by(|&a, &b| compare(a, b, collation));
        if values
            .windows(2)
            .any(|pair| equal(pair[0], pair[1], collation) && !is_identical(pair[0], pair[1]))
        {
            self.doubt("MongoDB leaves open which of several equal values stands for them");
        }
    }

    /// The candidates in the accumulator's order.
    fn ranked(
        &self,
        accumulation: &Accumulation,
        order: PickOrder,
        entries: &[&[Value<'a>]],
        inexact: &PathSet,
    ) -> Result<Vec<Run<'a>>> {
        let output = |entry: &Value<'a>| entry.get(VALUE).or_null();
        let entries_in_order = entries.iter().copied().flatten();
        let by_value = SortBy(vec![SortKey::metadata(
            Variable::KEY,
            accumulation.accumulator.name.starts_with("$max"),
        )]);
        let (by, mut keyed): (_, Vec<_>) = match (order, &accumulation.sort_by) {
            (PickOrder::SortBy, Some(by)) => (
                by,
                entries_in_order
                    .map(|entry| Ok((self.keys(by, *entry)?, output(entry))))
                    .collect::<Result<_>>()?,
            ),
            (PickOrder::Value, _) => (
                &by_value,
                entries_in_order
                    .map(output)
                    .filter(|value| !value.is_nullish())
                    .map(|value| (vec![value], value))
                    .collect(),
            ),
            _ => {
                return Ok(entries
                    .iter()
                    .map(|run| Run::new(run.iter().map(output).collect(), Reason::Tie))
                    .collect());
            }
        };
        keyed.sort_by(|(a, _), (b, _)| by.compare(a, b, &self.runner.collation));
        Ok(self.ties(by, inexact, &keyed))
    }

    fn pick(
        &mut self,
        pick: Pick,
        mut runs: Vec<Run<'a>>,
        own: Value<'a>,
        link: Option<usize>,
    ) -> Value<'a> {
        let count = if pick.many {
            own.as_array().map_or(0, <[_]>::len)
        } else {
            1
        };
        let total: usize = runs.iter().map(|run| run.take).sum();
        let skip = if pick.from_end && pick.order != PickOrder::Value {
            total.saturating_sub(count)
        } else {
            0
        };
        slice(&mut runs, skip, count);
        self.choices.add(
            Choice {
                runs,
                is_array: pick.many,
                link,
            },
            self.arena,
        )
    }
}

fn by_run<'e, 'a>(entries: &'e [Value<'a>]) -> Vec<&'e [Value<'a>]> {
    entries
        .chunk_by(|&a, &b| run_of(a).is_some() && run_of(a) == run_of(b))
        .collect()
}
