//! A `$graphLookup` as the planner has chosen to run it.

use std::fmt::{self, Display, Formatter};

use aggrow_column::Column;
use aggrow_value::{Path, Span};

use crate::expr::{PhysicalExpr, PhysicalPredicate};
use crate::operators::join::keys::{JoinKeys, Side};

/// For each document, the foreign documents that can be reached from `start`.
pub struct GraphJoin {
    pub start: PhysicalExpr,
    /// A document leads to those whose value at `to` is its own at `from`.
    pub from: Path,
    pub to: Path,
    pub max_depth: Option<u64>,
    /// A condition on the found documents that reads the variables of an enclosing lookup. It cannot fail. Testing it
    /// during the search lets all values of those variables use one graph.
    pub restriction: Option<PhysicalPredicate>,
    /// Where to put each found document's distance.
    pub depth: Option<Path>,
    pub output: Path,
    pub span: Option<Span>,
}

impl GraphJoin {
    /// The keys by which foreign documents are found.
    pub(super) fn targets(&self, documents: &Column) -> JoinKeys {
        JoinKeys::at(documents, &self.to, Side::Sought).null_in_gaps(documents.len())
    }

    /// The keys that they lead to.
    pub(super) fn leads(&self, documents: &Column) -> JoinKeys {
        JoinKeys::at(documents, &self.from, Side::Seeking)
    }
}

/// The keys that searches begin with, from the values of [`GraphJoin::start`].
pub(super) fn start_keys(starts: &Column) -> JoinKeys {
    JoinKeys::at(starts, &[], Side::Seeking)
}

impl Display for GraphJoin {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "GraphJoin as={} start={} from={} to={}",
            self.output, self.start, self.from, self.to
        )?;
        if let Some(depth) = self.max_depth {
            write!(f, " maxDepth={depth}")?;
        }
        if let Some(restriction) = &self.restriction {
            write!(f, " restriction={restriction}")?;
        }
        Ok(())
    }
}
