//! Similarities. Arrays are scored where they lie, by the widest vector instructions that the processor has.

use aggrow_column::{Batch, Column, Kind, cpu};
use aggrow_functions::vector::{VectorQuery, read_vector};
use aggrow_value::{Arena, Error, Result, sort_key};

use super::{Measure, Measured};
use crate::expr::points::doubles;

pub(super) fn measure(operator: &Measure, query: &VectorQuery, batch: &Batch) -> Result<Batch> {
    let path = &operator.logical.path;
    if batch.documents.meets_array(&path[..path.len() - 1]) {
        return Err(Error::unsupported(format_args!(
            "an array on the way to the vectors at {path}; see $unwind"
        )));
    }
    let vectors = batch.documents.descend(path);
    let prefix = operator.prefix();
    let mut measured = Measured::default();
    let mut items = Vec::new();
    let mut arena = Arena::new();
    for (row, score) in scores(&vectors, query).into_iter().enumerate() {
        arena.reset();
        let score = if score.is_nan() {
            let own = query.score_of(vectors.value(row, &arena), &mut items);
            own.map_err(|misfit| query.refusal(misfit, batch.documents.value(row, &arena), path))?
        } else {
            Some(score)
        };
        if let Some(score) =
            score.filter(|&score| (sort_key::prefix_of_double(score) ^ u64::MAX) <= prefix)
        {
            measured.push(row, score);
        }
    }
    Ok(operator.output(batch, measured))
}

/// The score of each row, or NaN where the definition must decide.
fn scores(vectors: &Column, query: &VectorQuery) -> Vec<f64> {
    let mut scores = vec![f64::NAN; vectors.len()];
    match vectors {
        Column::Mixed(mixed) => return mixed.merge_values(|_, part| self::scores(part, query)),
        Column::Array(arrays) => {
            let arrays = arrays.contiguous();
            let items = doubles(&arrays.items);
            cpu::vectorized(
                &mut scores[..],
                #[inline(always)]
                |scores| {
                    for (row, score) in scores.iter_mut().enumerate() {
                        let own = &items[arrays.range(row)];
                        if own.len() == query.dimensions() {
                            *score = query.score(own);
                        }
                    }
                },
            );
        }
        _ if vectors.kind() == Some(Kind::Other) => {
            let mut items = Vec::new();
            let arena = Arena::new();
            cpu::vectorized(
                &mut scores[..],
                #[inline(always)]
                |scores| {
                    for (row, score) in scores.iter_mut().enumerate() {
                        if read_vector(&mut items, vectors.value(row, &arena))
                            && items.len() == query.dimensions()
                        {
                            *score = query.score(&items);
                        }
                    }
                },
            );
        }
        _ => {}
    }
    scores
}
