//! Two answers that differ may both be right, since MongoDB leaves ties, the order of groups and some digits open. This
//! gives the verdict: identical, equivalent and for what reasons, or different and where.

use aggrow_engine::{PreparedQuery, Query, printable};
use aggrow_exec::constant_evaluator;
use aggrow_io::Loss;
use aggrow_plan::optimize::optimize;
use aggrow_plan::{Plan, Stage};
use aggrow_value::{Arena, PathSet, Result, Value};

use crate::answer::decode;
use crate::judge::{Judge, Notes, Stray, as_in_csv};
use crate::legal::choice::is_identical;
use crate::legal::{self, Legal, Scope};
use crate::runner::Runner;
use crate::{Answer, Difference, Reason, Verdict};

/// The most characters of a value that are shown.
const SHOWN: usize = 400;

const FIELD_ORDER: &str = "in the order of fields ";

/// Where the other answer comes from.
#[derive(Clone, Copy, Default)]
pub struct Provenance {
    pub loss: Loss,
    pub has_indexes: bool,
}

pub fn decide(
    query: Option<&Query>,
    ours: &Answer,
    theirs: &Answer,
    provenance: Provenance,
) -> Result<Verdict> {
    let (query, ours, theirs) = match (query, ours, theirs) {
        (_, Answer::Error(ours, _), Answer::Error(theirs, _)) if ours == theirs => {
            return Ok(Verdict::SameError(*ours));
        }
        (_, Answer::Documents(ours), Answer::Documents(theirs)) if ours == theirs => {
            return Ok(Verdict::Identical);
        }
        (Some(query), Answer::Documents(ours), Answer::Documents(theirs)) => (query, ours, theirs),
        _ => {
            let details = vec![("aggrow", ours.summary()), ("MongoDB", theirs.summary())];
            let summary = if ours.count().or(theirs.count()).is_some() {
                "only one side fails"
            } else {
                "the errors differ"
            };
            let difference = Difference {
                summary: summary.to_owned(),
                details,
            };
            let is_early =
                matches!(theirs, Answer::Error(_, message) if !message.contains("xecutor error"));
            return Ok(
                match query.filter(|query| {
                    !is_early && cuts_groups(PreparedQuery::of(query).written_plan(), false)
                }) {
                    Some(_) => Verdict::Undecided(
                        "an error may depend on which groups a limit has left".to_owned(),
                        difference,
                    ),
                    None => Verdict::Different(difference),
                },
            );
        }
    };
    let arena = Arena::new();
    let runner = Runner::new(query)?;
    let mut plan = PreparedQuery::of(query).written_plan().clone();
    let ours = decode(ours, &arena)?;
    let theirs = decode(theirs, &arena)?;
    if is_identical(Value::Array(&ours), Value::Array(&theirs)) {
        return Ok(Verdict::Identical);
    }
    optimize(
        &mut plan,
        &constant_evaluator(&runner.resources),
        &runner.collation,
        &|_| false,
    )?;
    let attempt = |finds_ties| {
        let arena = Arena::new();
        match legal::derive(
            &plan,
            &runner,
            Scope {
                has_indexes: provenance.has_indexes,
                finds_ties,
            },
            &arena,
        ) {
            Ok(legal) => weigh(legal, &ours, &theirs, provenance.loss, &arena),
            Err(error) => {
                let doubt = format!(
                    "another choice that MongoDB leaves open would fail: {}",
                    printable(error.message())
                );
                Verdict::Undecided(
                    doubt,
                    Difference {
                        summary: "the answers differ".to_owned(),
                        details: Vec::new(),
                    },
                )
            }
        }
    };
    Ok(Some(attempt(false))
        .filter(Verdict::agrees)
        .unwrap_or_else(|| attempt(true)))
}

/// Whether a limit or a skip comes after a `$group`, whose order is open.
fn cuts_groups(plan: &Plan, mut is_open: bool) -> bool {
    plan.stages.iter().any(|stage| {
        is_open |= matches!(stage, Stage::Group(_));
        let cuts = is_open && matches!(stage, Stage::Limit(_) | Stage::Skip(_));
        cuts || stage
            .plans()
            .into_iter()
            .any(|inner| cuts_groups(inner, is_open))
    })
}

/// Both answers must be legal: aggrow's came from the optimized plan, and the legal ones from the plain one.
fn weigh<'a>(
    mut legal: Legal<'a>,
    ours: &[Value<'a>],
    theirs: &[Value<'a>],
    loss: Loss,
    arena: &'a Arena,
) -> Verdict {
    let mut notes = Notes::default();
    let mut theirs = theirs.to_vec();
    let own = check(&legal, ours, Loss::None, "optimized", &mut notes, arena);
    // The legal answers are made one stage at a time, which loses the place that a missing field keeps for a later stage.
    if own.is_err()
        && legal.runs.len() == 1
        && ours.len() == theirs.len()
        && lacking(ours.iter().copied(), &theirs).is_none()
    {
        return Verdict::Equivalent([Reason::Order].into());
    }
    if loss == Loss::Types {
        let runs = legal.runs.iter_mut().chain(
            legal
                .choices
                .0
                .iter_mut()
                .flat_map(|choice| &mut choice.runs),
        );
        runs.flat_map(|run| &mut run.rows)
            .chain(&mut theirs)
            .for_each(|row| *row = as_in_csv(*row, arena));
        notes.reasons.insert(Reason::Format);
    }
    let other = check(&legal, &theirs, loss, "MongoDB", &mut notes, arena);
    let is_in_order_of_fields = |checked: &Result<(), Difference>| matches!(checked, Err(difference) if difference.summary.contains(FIELD_ORDER));
    if is_in_order_of_fields(&own) && is_in_order_of_fields(&other) {
        let doubt = "a missing field may have kept its place for a later stage";
        legal.doubt.get_or_insert_with(|| doubt.to_owned());
    }
    match (other.and(own), legal.doubt) {
        (Ok(()), _) if notes.reasons.is_empty() => Verdict::Equivalent([Reason::Order].into()),
        (Ok(()), _) => Verdict::Equivalent(notes.reasons),
        (Err(difference), Some(doubt)) => Verdict::Undecided(doubt, difference),
        (Err(difference), None) => Verdict::Different(difference),
    }
}

fn check<'a>(
    legal: &Legal<'a>,
    found: &[Value<'a>],
    loss: Loss,
    side: &'static str,
    notes: &mut Notes,
    arena: &'a Arena,
) -> Result<(), Difference> {
    let show = |value: Value<'a>| {
        let text = legal
            .choices
            .settle(value, &PathSet::Whole, arena)
            .to_string();
        text.char_indices()
            .nth(SHOWN)
            .map_or(text.clone(), |(end, _)| format!("{} ...", &text[..end]))
    };
    let typed = |value: Value<'a>| match legal.choices.settle(value, &PathSet::Whole, arena) {
        Value::Missing => "missing".to_owned(),
        value => format!("{} ({})", show(value), value.type_name()),
    };
    let count: usize = legal.runs.iter().map(|run| run.take).sum();
    let mut runs = legal.runs.clone();
    legal::choice::slice(&mut runs, 0, found.len());
    let fitted = Judge { legal, loss }.sequence(
        &runs,
        &found[..count.min(found.len())],
        Some(&legal.inexact),
        notes,
    );
    let counts = (count != found.len())
        .then(|| format!("aggrow has {count} documents, and {side} {}", found.len()));
    match (fitted, counts) {
        (Ok(()), None) => Ok(()),
        (Ok(()), Some(summary)) => {
            let ours = legal
                .runs
                .iter()
                .flat_map(|run| run.own())
                .map(|&row| legal.choices.settle(row, &PathSet::Whole, arena));
            let extra = match found.get(count) {
                Some(&extra) => Some((side, extra)),
                None => lacking(ours, found).map(|row| ("aggrow", row)),
            };
            Err(Difference {
                summary,
                details: Vec::from_iter(
                    extra.map(|(side, row)| (side, format!("also has {}", show(row)))),
                ),
            })
        }
        (
            Err(Stray {
                index,
                nearest,
                mut mismatch,
            }),
            counts,
        ) => {
            mismatch.path.reverse();
            let path = if mismatch.path.is_empty() {
                "the top".to_owned()
            } else {
                printable(&mismatch.path.join("."))
            };
            let are_objects = mismatch
                .legal
                .as_object()
                .and(mismatch.found.as_object())
                .is_some();
            let is_order = are_objects && legal.choices.get(mismatch.legal).is_none();
            let place = format!(
                "document {} differs {}at {path}",
                index + 1,
                if is_order { FIELD_ORDER } else { "" }
            );
            let details = vec![
                ("aggrow", typed(mismatch.legal)),
                (side, typed(mismatch.found)),
                ("aggrow", format!("in {}", show(nearest))),
                (side, format!("in {}", show(found[index]))),
            ];
            Err(Difference {
                summary: counts.map_or(place.clone(), |counts| format!("{counts}; {place}")),
                details,
            })
        }
    }
}

/// The first row that the others have less often.
fn lacking<'a>(
    mut rows: impl Iterator<Item = Value<'a>>,
    others: &[Value<'a>],
) -> Option<Value<'a>> {
    let mut counts = hashbrown::HashMap::<String, i64>::new();
    for other in others {
        *counts.entry(other.to_string()).or_default() += 1;
    }
    rows.find(|row| {
        counts.get_mut(&row.to_string()).is_none_or(|count| {
            *count -= 1;
            *count < 0
        })
    })
}
