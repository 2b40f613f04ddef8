//! Whether an answer is one of the legal ones, and where it is not.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use aggrow_io::Loss;
use aggrow_value::{Arena, Collation, PathSet, Value, arithmetic, compare_numbers, sort_key};
use hashbrown::{DefaultHashBuilder, HashMap};

use crate::Reason;
use crate::legal::Legal;
use crate::legal::choice::{Run, collect_open, is_identical, token};

/// How far sums may lie apart, relative to their size.
const DOUBLE_TOLERANCE: f64 = 1e-12;
const DECIMAL_TOLERANCE: f64 = 1e-30;

pub fn is_near(left: Value<'_>, right: Value<'_>) -> bool {
    let tolerance = match (left, right) {
        (Value::Double(_), Value::Double(_)) => DOUBLE_TOLERANCE,
        (Value::Decimal(_), Value::Decimal(_)) => DECIMAL_TOLERANCE,
        _ => return false,
    };
    let size = |value: Option<Value<'_>>| {
        value
            .and_then(|value| value.as_f64())
            .unwrap_or(f64::NAN)
            .abs()
    };
    // Terms that cancel leave zero on one side, and a rounding error on the other.
    let scale = if size(Some(left)) == 0.0 || size(Some(right)) == 0.0 {
        1e-2
    } else {
        size(Some(left))
    };
    left.is_finite() && size(arithmetic::subtract(left, right)) <= scale * tolerance
}

/// A value with no more than CSV keeps of it.
pub fn as_in_csv<'a>(value: Value<'a>, arena: &'a Arena) -> Value<'a> {
    match value {
        _ if token(value).is_some() => value,
        Value::String(text) => aggrow_io::read_back(text, arena).or_null(),
        Value::Decimal(number) => aggrow_io::read_back(arena.alloc_str(&number.to_string()), arena),
        Value::Array(items) => Value::array(
            arena,
            Vec::from_iter(items.iter().map(|&item| as_in_csv(item, arena))),
        ),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields
                .iter()
                .map(|&(name, inner)| (name, as_in_csv(inner, arena)))
                .collect();
            fields.retain(|(_, inner)| !inner.is_nullish());
            fields.sort_by_key(|(name, _)| *name);
            Value::object(arena, fields)
        }
        _ => value,
    }
}

/// A place where the answer has what no legal one has.
pub struct Mismatch<'a> {
    /// Innermost first.
    pub path: Vec<String>,
    pub legal: Value<'a>,
    pub found: Value<'a>,
}

/// A row that has no place in its run, and the most similar one that is left there.
pub struct Stray<'a> {
    pub index: usize,
    pub nearest: Value<'a>,
    pub mismatch: Mismatch<'a>,
}

#[derive(Clone, Default)]
pub struct Notes {
    pub reasons: BTreeSet<Reason>,
    /// For each link, the rows that all its choices so far could have come from.
    links: Vec<(usize, Vec<usize>)>,
}

pub struct Judge<'a, 'l> {
    pub legal: &'l Legal<'a>,
    pub loss: Loss,
}

impl<'a> Judge<'a, '_> {
    fn fits(
        &self,
        legal: Value<'a>,
        found: Value<'a>,
        inexact: Option<&PathSet>,
        notes: &mut Notes,
    ) -> Result<(), Mismatch<'a>> {
        let here = || Mismatch {
            path: Vec::new(),
            legal,
            found,
        };
        let below = |name: String, mut mismatch: Mismatch<'a>| {
            mismatch.path.push(name);
            mismatch
        };
        match (self.legal.choices.get(legal), legal, found) {
            (Some(choice), Value::Array(slots), Value::Array(items))
                if slots.len() == items.len() =>
            {
                let fitted = self.sequence(&choice.runs, items, inexact, notes);
                fitted.map_err(|stray| below(stray.index.to_string(), stray.mismatch))
            }
            (Some(choice), ..) if !choice.is_array => {
                let run = &choice.runs[0];
                let before = notes.clone();
                let mut rows: Vec<usize> = (0..run.rows.len()).collect();
                if let Some((_, allowed)) = notes
                    .links
                    .iter()
                    .rfind(|(link, _)| Some(*link) == choice.link)
                {
                    rows.clone_from(allowed);
                }
                rows.retain(|&row| {
                    self.fits(run.rows[row], found, inexact, &mut before.clone())
                        .is_ok()
                });
                let &row = rows.first().ok_or_else(here)?;
                notes.reasons.extend((row > 0).then_some(run.reason));
                notes.links.extend(choice.link.map(|link| (link, rows)));
                self.fits(run.rows[row], found, inexact, notes)
            }
            (Some(_), ..) => Err(here()),
            (_, Value::Array(own), Value::Array(items)) if own.len() == items.len() => own
                .iter()
                .zip(items)
                .enumerate()
                .try_for_each(|(index, (&own, &item))| {
                    self.fits(own, item, inexact, notes)
                        .map_err(|mismatch| below(index.to_string(), mismatch))
                }),
            (_, Value::Object(own), Value::Object(fields))
                if own
                    .iter()
                    .map(|(name, _)| name)
                    .eq(fields.iter().map(|(name, _)| name)) =>
            {
                own.iter()
                    .zip(fields)
                    .try_for_each(|(&(name, own), &(_, inner))| {
                        let inexact = inexact.and_then(|paths| paths.get(name));
                        self.fits(own, inner, inexact, notes)
                            .map_err(|mismatch| below(name.to_owned(), mismatch))
                    })
            }
            (_, Value::Object(own), Value::Object(fields)) => {
                let lacking = own
                    .iter()
                    .chain(fields)
                    .find(|(name, _)| legal.get(name).is_missing() || found.get(name).is_missing());
                Err(lacking.map_or_else(here, |&(name, _)| Mismatch {
                    path: vec![name.to_owned()],
                    legal: legal.get(name),
                    found: found.get(name),
                }))
            }
            _ if is_identical(legal, found) => Ok(()),
            _ => {
                let reason = self.excuse(legal, found, inexact == Some(&PathSet::Whole));
                notes.reasons.insert(reason.ok_or_else(here)?);
                Ok(())
            }
        }
    }

    fn excuse(&self, legal: Value<'_>, found: Value<'_>, is_inexact: bool) -> Option<Reason> {
        let is_lost = match (legal, found) {
            (Value::Long(_), Value::Int(_)) => self.loss >= Loss::Longs,
            (Value::Double(_), Value::Int(_) | Value::Long(_)) => self.loss >= Loss::WholeNumbers,
            _ => self.loss == Loss::Types && legal.is_number() && found.is_number(),
        };
        if is_lost && compare_numbers(legal, found).is_eq() {
            return Some(Reason::Format);
        }
        let found = if is_lost {
            found.as_f64().map_or(found, Value::Double)
        } else {
            found
        };
        (is_inexact && is_near(legal, found)).then_some(Reason::LastDigits)
    }

    /// There are as many rows as the runs take.
    pub fn sequence(
        &self,
        runs: &[Run<'a>],
        found: &[Value<'a>],
        inexact: Option<&PathSet>,
        notes: &mut Notes,
    ) -> Result<(), Stray<'a>> {
        let mut start = 0;
        for run in runs {
            let found = &found[start..start + run.take];
            let reasons = self.run(run, found, inexact).map_err(|stray| Stray {
                index: start + stray.index,
                ..stray
            })?;
            notes.reasons.extend(reasons);
            start += run.take;
        }
        Ok(())
    }

    /// Gives each row a candidate of its own. Candidates are looked up by the fields in which nothing is open.
    fn run(
        &self,
        run: &Run<'a>,
        found: &[Value<'a>],
        inexact: Option<&PathSet>,
    ) -> Result<BTreeSet<Reason>, Stray<'a>> {
        let fit = |candidate: usize, row: usize| {
            let mut notes = Notes::default();
            self.fits(run.rows[candidate], found[row], inexact, &mut notes)
                .map(|()| notes.reasons)
        };
        let mut reasons = BTreeSet::new();
        if (0..found.len()).all(|row| fit(row, row).map(|more| reasons.extend(more)).is_ok()) {
            return Ok(reasons);
        }
        let mut soft = inexact.cloned().unwrap_or(PathSet::NONE);
        for &row in &run.rows {
            collect_open(row, &mut Vec::new(), &mut soft);
        }
        let hasher = DefaultHashBuilder::default();
        let mut buckets = HashMap::<u64, Bucket>::new();
        let fingerprint = |row: Value<'_>| {
            let mut key = Vec::new();
            write_firm(row, &soft, &mut key);
            hasher.hash_one(key)
        };
        for (candidate, &row) in run.rows.iter().enumerate().rev() {
            buckets
                .entry(fingerprint(row))
                .or_default()
                .free
                .push(candidate);
        }
        for (row, &value) in found.iter().enumerate() {
            if !buckets
                .entry(fingerprint(value))
                .or_default()
                .place(row, &|candidate, row| fit(candidate, row).is_ok())
            {
                let likeness = |&candidate: &usize| {
                    let fields = run.rows[candidate].as_object().unwrap_or_default().iter();
                    let same =
                        fields.filter(|&&(name, inner)| is_identical(inner, value.get(name)));
                    (
                        same.map(|(name, _)| if *name == "_id" { 100 } else { 1 })
                            .sum::<usize>(),
                        usize::MAX - candidate.abs_diff(row),
                    )
                };
                let nearest = buckets
                    .values()
                    .flat_map(|bucket| &bucket.free)
                    .copied()
                    .max_by_key(likeness)
                    .unwrap_or(0);
                let whole = Mismatch {
                    path: Vec::new(),
                    legal: run.rows[nearest],
                    found: value,
                };
                return Err(Stray {
                    index: row,
                    nearest: run.rows[nearest],
                    mismatch: fit(nearest, row).err().unwrap_or(whole),
                });
            }
        }
        let pairs = buckets.values().flat_map(|bucket| &bucket.pairs);
        Ok(pairs
            .flat_map(|&Pair { candidate, row }| fit(candidate, row).unwrap_or_default())
            .chain([run.reason])
            .collect())
    }
}

/// A key that equal numbers of different types share.
fn write_firm(value: Value<'_>, soft: &PathSet, key: &mut Vec<u8>) {
    match value {
        _ if *soft == PathSet::NONE => sort_key::write(value, &Collation::default(), key),
        Value::Object(fields) if *soft != PathSet::Whole => {
            for &(name, inner) in fields {
                write_firm(inner, soft.get(name).unwrap_or(&PathSet::NONE), key);
            }
        }
        _ => {}
    }
}

/// Candidates that look alike, and the rows that they were given.
#[derive(Default)]
struct Bucket {
    free: Vec<usize>,
    pairs: Vec<Pair>,
}

struct Pair {
    candidate: usize,
    row: usize,
}

/// A row that looks for a candidate.
#[derive(Clone, Copy)]
struct Step {
    row: usize,
    /// The pair that holds the row now, and the step whose row wants that pair.
    displaced: Option<(usize, usize)>,
}

impl Bucket {
    /// Finds a candidate for the row, by a breadth-first search over the rows that could make way.
    fn place(&mut self, row: usize, fits: &dyn Fn(usize, usize) -> bool) -> bool {
        let mut steps = vec![Step {
            row,
            displaced: None,
        }];
        let mut is_visited = Vec::new();
        let mut at = 0;
        while let Some(&Step { row, .. }) = steps.get(at) {
            if let Some(free) = self
                .free
                .iter()
                .rposition(|&candidate| fits(candidate, row))
            {
                self.pairs.push(Pair {
                    candidate: self.free.remove(free),
                    row,
                });
                while let Some((pair, before)) = steps[at].displaced {
                    self.pairs[pair].row = steps[before].row;
                    at = before;
                }
                return true;
            }
            is_visited.resize(self.pairs.len(), false);
            for (
                pair,
                &Pair {
                    candidate,
                    row: holder,
                },
            ) in self.pairs.iter().enumerate()
            {
                if !is_visited[pair] && fits(candidate, row) {
                    is_visited[pair] = true;
                    steps.push(Step {
                        row: holder,
                        displaced: Some((pair, at)),
                    });
                }
            }
            at += 1;
        }
        false
    }
}
