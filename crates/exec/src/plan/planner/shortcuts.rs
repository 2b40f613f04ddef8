//! What a source that lasts from one query to the next, as a server's do, can answer without a scan.
//!
//! | Query | Shortcut |
//! |---|---|
//! | `count({})` | The remembered count stands in for the documents |
//! | `count({_id: {$gt: x}})` | So does the length of a range of the `_id` index |
//! | `find({_id: {$gt: x}}).sort({_id: 1}).skip(40).limit(20)` | Those 20 documents are fetched. So they are without the sort |
//! | `find({_id: {$in: [x, y]}, a: 1})` | Two are fetched, and then filtered |

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{IdIndex, Source, Threshold};
use aggrow_functions::accumulators::{self, Method};
use aggrow_functions::query::{Query, Test};
use aggrow_plan::{self as logical, Accumulation, Expr, Origin, Plan, Predicate, Stage, TopK};
use aggrow_value::{Collation, Constant, Path, Result, Value};

use crate::operators::scan::empty_request;
use crate::operators::selection::Selection;
use crate::runtime::context::TaskContext;

/// To fetch a document costs as much as to scan this many. A few may always be fetched.
const FETCH_COST: usize = 32;
const FEW_ROWS: Threshold = Threshold::new(1000, 20);
/// A scan skips fewer documents than this at once.
const FAR_ROWS: Threshold = Threshold::new(2000, 3);

pub enum Shortcut {
    /// One that reads no collection.
    Plan(Box<Plan>),
    /// Another source for the same scan, and the stages to follow it.
    Selection(Selection, Vec<Stage>),
}

pub fn shortcut(
    scan: &logical::Scan,
    stages: &[Stage],
    source: &Arc<dyn Source>,
    context: &TaskContext,
) -> Result<Option<Shortcut>> {
    let conjuncts = scan.filter.as_ref().map_or(&[][..], Predicate::conjuncts);
    let is_count = with_count(stages, 0).is_some();
    if is_count && conjuncts.is_empty() {
        let count = source.remembered_count(empty_request(context))?;
        return Ok(count.and_then(|count| with_count(stages, count)));
    }
    let tests: Vec<&Test> = conjuncts
        .iter()
        .filter_map(|conjunct| id_test(conjunct, &context.collation))
        .collect();
    let is_exact = tests.len() == conjuncts.len();
    let page = Page::of(stages, &context.collation).filter(|_| is_exact);
    let is_worthwhile = |page: &Page| page.direction.is_some() || page.rows.start >= FAR_ROWS.get();
    if tests.is_empty() && !page.as_ref().is_some_and(is_worthwhile) {
        return Ok(None);
    }
    let Some(index) = source.id_index(empty_request(context))? else {
        return Ok(None);
    };

    let matches = matching(&index, &tests);
    let count: usize = matches.iter().map(Range::len).sum();
    if is_count && is_exact {
        return Ok(with_count(stages, count as u64));
    }
    let total = index.row_ids().len();
    let most = FEW_ROWS.get().max(total / FETCH_COST);
    let (mut row_ids, stages) = match page {
        Some(page) if page.is_known_to(&index) && page.within(count).len() <= most => {
            (page.row_ids(&index, &matches, count), page.later_stages)
        }
        _ if count <= most => (row_ids_at(&index, &matches, 0..count), stages.to_vec()),
        _ => return Ok(None),
    };
    row_ids.sort_unstable();
    let selection = Selection {
        source: source.clone(),
        row_ids: row_ids.into(),
        average_bytes: source.bytes().unwrap_or(0) as usize / total.max(1),
    };
    Ok(Some(Shortcut::Selection(selection, stages)))
}

/// If the first stage only counts its documents: a plan that gives the same for that many.
fn with_count(stages: &[Stage], count: u64) -> Option<Shortcut> {
    let [Stage::Group(group), later_stages @ ..] = stages else {
        return None;
    };
    let is_constant = |part: &Expr| part.as_constant().is_some();
    (group.key.parts.iter().all(is_constant) && group.order.is_none()).then_some(())?;
    let total = |own: &Accumulation| {
        let total = match (own.accumulator.method, own.input.as_constant()?.get()) {
            (Method::Count, _) | (Method::Sum, Value::Int(1)) => Value::integer(count as i64),
            (Method::Sum, Value::Long(1)) => Value::Long(count as i64),
            (Method::Sum, Value::Double(1.0)) => Value::Double(count as f64),
            _ => return None,
        };
        Some(Accumulation {
            accumulator: accumulators::find("$sum")?,
            input: Expr::Constant(Constant::new(total)),
            ..own.clone()
        })
    };
    let mut group = group.clone();
    group.accumulations = group
        .accumulations
        .iter()
        .map(total)
        .collect::<Option<_>>()?;
    let documents = match count {
        0 => Value::Array(&[]),
        _ => Value::Array(&[Value::Object(&[])]),
    };
    Some(Shortcut::Plan(Box::new(Plan {
        origin: Origin::Documents(Expr::Constant(Constant::new(documents)), None),
        stages: [&[Stage::Group(group)], later_stages].concat(),
    })))
}

fn is_id(path: &Path) -> bool {
    matches!(&path[..], [only] if &**only == "_id")
}

/// The test of a condition on `_id`, if it is true of just the keys that [`IdIndex::range`] finds.
fn id_test<'a>(conjunct: &'a Predicate, collation: &Collation) -> Option<&'a Test> {
    let is_key = |operand: &Value<'_>| match operand {
        Value::String(_) | Value::Object(_) => collation.is_simple(),
        Value::ObjectId(_) | Value::Date(_) | Value::Binary(..) | Value::Bool(_) => true,
        other => other.is_number() && !other.is_nan(),
    };
    match conjunct {
        Query::Field(path, test) if is_id(path) => match test {
            Test::Compare(_, operand) => is_key(&operand.get()).then_some(test),
            Test::In(set) => set.values().iter().all(is_key).then_some(test),
            _ => None,
        },
        _ => None,
    }
}

/// The places in the index that pass all the tests, as ranges that rise.
fn matching(index: &IdIndex, tests: &[&Test]) -> Vec<Range<usize>> {
    let mut kept = Vec::from_iter(std::iter::once(0..index.row_ids().len()));
    for test in tests {
        let mut passing = match test {
            Test::Compare(comparison, operand) => {
                vec![index.range(operand.get(), |order| comparison.accepts(order))]
            }
            Test::In(set) => {
                let equal = |&value| index.range(value, |order| order.is_eq());
                set.values().iter().map(equal).collect()
            }
            _ => unreachable!("it is a test of the index"),
        };
        passing.retain(|range| !range.is_empty());
        passing.sort_unstable_by_key(|range| range.start);
        passing.dedup();
        let overlaps = |own: Range<usize>| {
            let first = passing.partition_point(|other| other.end <= own.start);
            let others = passing[first..].iter();
            let overlaps =
                others.map(move |other| own.start.max(other.start)..own.end.min(other.end));
            overlaps.take_while(|overlap| !overlap.is_empty())
        };
        kept = kept.into_iter().flat_map(overlaps).collect();
    }
    kept
}

/// The row ids of some of the matches, which are counted through all their ranges.
fn row_ids_at(index: &IdIndex, matches: &[Range<usize>], wanted: Range<usize>) -> Vec<u64> {
    let all = matches
        .iter()
        .flat_map(|range| &index.row_ids()[range.clone()]);
    all.skip(wanted.start).take(wanted.len()).copied().collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Ascending,
    Descending,
}

/// The first stages of a plan, if they only take a stretch of its documents.
struct Page {
    /// That of a sort by `_id`. Without one, they are in the order of the input.
    direction: Option<Direction>,
    rows: Range<usize>,
    /// Those that follow once just that stretch is read.
    later_stages: Vec<Stage>,
}

impl Page {
    fn of(stages: &[Stage], collation: &Collation) -> Option<Page> {
        let saturated = |count: u64| usize::try_from(count).unwrap_or(usize::MAX);
        if let [Stage::TopK(top_k), later_stages @ ..] = stages {
            let [key] = &top_k.sort.by.0[..] else {
                return None;
            };
            let is_by_id = key.is_field() && is_id(&key.path) && collation.is_simple();
            let sort = Stage::TopK(TopK {
                skip: 0,
                ..top_k.clone()
            });
            return (is_by_id && !top_k.is_per_key).then(|| Page {
                direction: Some(match key.descending {
                    true => Direction::Descending,
                    false => Direction::Ascending,
                }),
                rows: saturated(top_k.skip)..saturated(top_k.k),
                later_stages: [&[sort], later_stages].concat(),
            });
        }
        let mut rows = 0..usize::MAX;
        let mut later_stages = stages;
        while let [first, rest @ ..] = later_stages {
            match *first {
                Stage::Skip(skip) => rows.start = rows.start.saturating_add(saturated(skip)),
                Stage::Limit(limit) => {
                    rows.end = rows.end.min(rows.start.saturating_add(saturated(limit)));
                }
                _ => break,
            }
            later_stages = rest;
        }
        Some(Page {
            direction: None,
            rows,
            later_stages: later_stages.to_vec(),
        })
    }

    /// The index does not say how a sort breaks ties.
    fn is_known_to(&self, index: &IdIndex) -> bool {
        self.direction.is_none() || !index.has_ties()
    }

    /// Its rows, of that many.
    fn within(&self, count: usize) -> Range<usize> {
        let end = self.rows.end.min(count);
        self.rows.start.min(end)..end
    }

    fn row_ids(&self, index: &IdIndex, matches: &[Range<usize>], count: usize) -> Vec<u64> {
        let rows = self.within(count);
        match self.direction {
            Some(Direction::Descending) => {
                row_ids_at(index, matches, count - rows.end..count - rows.start)
            }
            None if !index.is_in_input_order() && !rows.is_empty() => {
                let mut all = row_ids_at(index, matches, 0..count);
                all.select_nth_unstable(rows.end - 1);
                all.truncate(rows.end);
                all.select_nth_unstable(rows.start);
                all.split_off(rows.start)
            }
            Some(Direction::Ascending) | None => row_ids_at(index, matches, rows),
        }
    }
}
