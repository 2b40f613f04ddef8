//! `$facet`: the input is kept, and each plan runs over it in turn, on all threads.

use std::sync::{Arc, OnceLock};

use aggrow_column::{Arrays, Batch, Objects};
use aggrow_plan::Plan;
use aggrow_value::{Name, Result};

use crate::physical::StreamBuilder;
use crate::runtime::stream::{Collected, Stream, TaskContext, deferred};
use crate::spill::SpillableBuffer;

pub fn facet(
    input: Stream,
    facets: Vec<(Name, Plan)>,
    context: TaskContext,
    builder: &mut StreamBuilder,
) -> Result<Stream> {
    let kept = Arc::new(OnceLock::<Arc<SpillableBuffer>>::new());
    let build = |(name, plan)| {
        let kept = kept.clone();
        let replay =
            deferred(move || Ok(kept.get().expect("the input is collected first").morsels()));
        Ok((name, builder.plan(plan, Some(replay))?))
    };
    let outputs = facets
        .into_iter()
        .map(build)
        .collect::<Result<Vec<(Name, Stream)>>>()?;
    Ok(deferred(move || {
        kept.get_or_init(|| Arc::new(SpillableBuffer::new(input, &context)));
        let mut document = Objects::uniform(1, Vec::new());
        for (name, output) in outputs {
            let items = Collected::new(output, &context, "$facet", "its result")
                .whole()?
                .documents;
            document.set(&name, Arrays::column(vec![0, items.len() as u32], items));
        }
        Ok(context.emit(1, move |_| Batch::new(document.clone().into())))
    }))
}
