//! `$redact`. It judges the objects at one depth as a column, and descends into those that ask for it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Batches, Column, Kind, Objects, Rows};
use aggrow_value::{Result, Span, Value, Variable, bail, codes};

use crate::expr::{PhysicalExpr, Scope};
use crate::runtime::context::TaskContext;
use crate::runtime::transform::{Transform, map_rows};

codes! { UNKNOWN_VERDICT = 17053 }

/// So many levels of a whole batch may be open at once.
const FREE_LEVELS: usize = 2;

/// And this much whatever the limit, since every smaller batch pays for each level again.
const FREE_BYTES: usize = 8 << 20;

pub struct Redact {
    /// What stands for the object that is being judged.
    pub current: Variable,
    pub verdict: PhysicalExpr,
    pub span: Option<Span>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Keep,
    Prune,
    Descend,
}

impl Redact {
    fn apply(&self, batch: &Batch, context: &TaskContext) -> Result<Batch> {
        let scope = Scope::opening(&self.verdict.paths(), batch, context);
        let documents = self.redact(&batch.documents, &scope, 0)?;
        let stays = documents.mask_kinds(|kind| kind != Kind::Missing);
        Ok(batch.with_documents(documents).filter(&stays))
    }

    /// A column at any depth, with missing for what is pruned. The scope has the document that each row belongs to.
    /// Opening BSON copies what lies inside, and `copied_bytes` is what the levels above this one have so copied.
    fn redact(&self, column: &Column, scope: &Scope<'_>, copied_bytes: usize) -> Result<Column> {
        match (column, column.kind()) {
            (Column::Mixed(mixed), _) => mixed.try_map(|kind, child| {
                self.redact(child, &scope.take(&mixed.rows_of(kind)), copied_bytes)
            }),
            (_, Some(Kind::Array)) if let Column::Array(arrays) = column.expanded() => {
                let arrays = scope.guard.contiguous(&arrays, "$redact")?;
                let items =
                    self.redact(&arrays.items, &scope.take(&arrays.parents()), copied_bytes)?;
                Ok(arrays.with_some_items(&items, &items.mask_kinds(|kind| kind != Kind::Missing)))
            }
            (_, Some(Kind::Object | Kind::Document)) if !column.is_empty() => {
                let mut copied_bytes = copied_bytes;
                if let Column::Document(_) = column {
                    copied_bytes += column.bytes();
                }
                if scope.guard.can_split && copied_bytes > FREE_BYTES {
                    scope
                        .guard
                        .admit_bytes(copied_bytes / FREE_LEVELS, "$redact")?;
                }
                self.redact_objects(column, scope, copied_bytes)
            }
            _ => Ok(column.clone()),
        }
    }

    fn redact_objects(
        &self,
        column: &Column,
        scope: &Scope<'_>,
        copied_bytes: usize,
    ) -> Result<Column> {
        let verdicts = self.verdicts(column, scope)?;
        let rows_with = |verdict| -> Rows {
            (0..verdicts.len() as u32)
                .filter(|&row| verdicts[row as usize] == verdict)
                .collect()
        };
        let kept = column.take(&rows_with(Verdict::Keep));
        let entered = rows_with(Verdict::Descend);
        let pruned = Column::missing(column.len() - kept.len() - entered.len());
        let mut descend = |mut objects: Objects, start: usize| {
            let scope = scope.take(&entered.slice(start..start + objects.len));
            for (_, child) in &mut objects.fields {
                *child = self.redact(child, &scope, copied_bytes)?;
            }
            Ok(objects.without_missing().into())
        };
        let descended = if entered.is_empty() {
            Column::missing(0)
        } else {
            column
                .take(&entered)
                .edit_containers(scope.guard.can_split, &mut descend)?
        };
        let sources = verdicts.iter().map(|&verdict| verdict as usize);
        Ok(Column::merge(sources, vec![kept, pruned, descended]))
    }

    fn verdicts(&self, objects: &Column, scope: &Scope<'_>) -> Result<Vec<Verdict>> {
        let mut scope = scope.clone();
        scope.bind(self.current, objects.clone());
        let mut verdicts = Vec::with_capacity(objects.len());
        let read = |verdict: Value<'_>| match verdict {
            Value::String("keep") => Ok(Verdict::Keep),
            Value::String("prune") => Ok(Verdict::Prune),
            Value::String("descend") => Ok(Verdict::Descend),
            _ => bail!(
                UNKNOWN_VERDICT,
                "$redact needs $$KEEP, $$PRUNE or $$DESCEND, not {verdict}"
            ),
        };
        self.verdict
            .evaluate(&scope)?
            .try_for_each(|verdict, _| -> Result<()> {
                verdicts
                    .push(read(verdict).map_err(|error: aggrow_value::Error| error.at(self.span))?);
                Ok(())
            })?;
        Ok(verdicts)
    }
}

impl Transform for Redact {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        map_rows(batch, context, move |rows, context| {
            self.apply(rows, context)
        })
    }
}

impl Display for Redact {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Redact {} by {}", self.current, self.verdict)
    }
}
