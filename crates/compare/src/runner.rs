//! The comparer needs results that no pipeline asked for, such as a stage's input or a collection's `_id`s. This runs plans
//! of its own making on a query's collections.

use std::sync::Arc;

use aggrow_engine::{PreparedQuery, Query};
use aggrow_exec::{Catalog, Executor, Resources, constant_evaluator};
use aggrow_plan::Plan;
use aggrow_plan::optimize::apply_rules;
use aggrow_value::{Arena, Code, Collation, Error, Result, Value, error};

use crate::answer::decode;

const BATCH_SIZE: usize = 8192;
const STACK_BYTES: usize = 64 << 20;

pub struct Runner {
    pub collation: Collation,
    pub resources: Arc<Resources>,
    catalog: Arc<dyn Catalog>,
    pool: rayon::ThreadPool,
}

impl Runner {
    pub fn new(query: &Query) -> Result<Runner> {
        let query = PreparedQuery::of(query);
        let pool = rayon::ThreadPoolBuilder::new()
            .stack_size(STACK_BYTES)
            .build();
        let pool =
            pool.map_err(|cause| error!(Code::INTERNAL, "cannot start the threads: {cause}"))?;
        Ok(Runner {
            collation: query.collation().clone(),
            resources: query.unlimited_resources(),
            catalog: query.sources(),
            pool,
        })
    }

    /// Hands over the BSON of each batch, in order.
    pub fn stream<E: From<Error>>(
        &self,
        mut plan: Plan,
        mut take: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let is_chosen = |name| ["fuse_top_k", "push_paths_into_scan"].contains(&name);
        apply_rules(
            &mut plan,
            &constant_evaluator(&self.resources),
            &self.collation,
            &|rule| is_chosen(rule.name),
        )?;
        let executor = Executor::new(
            self.catalog.clone(),
            self.collation.clone(),
            BATCH_SIZE,
            &self.resources,
        );
        let mut output = executor.execute(&plan, None)?.output;
        let mut next = || {
            output.map_next(u64::MAX, |batch| {
                let mut bytes = Vec::new();
                for row in 0..batch.len() {
                    batch.documents.write_bson(row, &mut bytes);
                }
                Ok(bytes)
            })
        };
        while let Some(batches) = self.pool.install(&mut next) {
            for bytes in batches {
                take(&bytes?)?;
            }
        }
        Ok(())
    }

    pub fn collect<'a>(&self, plan: Plan, arena: &'a Arena) -> Result<Vec<Value<'a>>> {
        let mut documents = Vec::new();
        self.stream(plan, |bytes| {
            decode(arena.alloc_slice_copy(bytes), arena).map(|more| documents.extend(more))
        })?;
        Ok(documents)
    }
}
