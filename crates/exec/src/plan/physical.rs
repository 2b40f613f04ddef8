//! The nodes of a physical plan.
//!
//! A plan is an origin and a chain of operators, in the order that documents flow. An operator that has other inputs,
//! such as a join, holds their plans. Nothing here changes while the query runs, except for the metrics.

use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::Source;
use aggrow_plan::{Collection, Densify, Destination, Sort};
use aggrow_value::{Name, PathSet, Result, Span};

use crate::exchange::Sender;
use crate::operators::aggregate::HashAggregate;
use crate::operators::bucket_auto::BucketAuto;
use crate::operators::documents::Documents;
use crate::operators::filter::Filter;
use crate::operators::join::{GraphJoin, Join, OwnerGroup, OwnerSlice};
use crate::operators::limit::Limit;
use crate::operators::measure::Measure;
use crate::operators::scan::Scan;
use crate::operators::top_k::TopK;
use crate::operators::window::Window;
use crate::operators::write::Merge;
use crate::runtime::metrics::Metrics;
use crate::runtime::transform::Transform;

/// Where a plan's collections come from.
pub trait Catalog: Send + Sync {
    /// A source for one scan. It fails for a pipe that another scan has taken.
    fn source(&self, collection: &Collection) -> Result<Arc<dyn Source>>;
}

pub struct PhysicalPlan {
    pub(crate) origin: Node<Origin>,
    pub(crate) operators: Vec<Node<Operator>>,
}

pub struct Node<T> {
    pub kind: T,
    pub metrics: Arc<Metrics>,
}

impl<T> Node<T> {
    pub fn new(kind: T) -> Node<T> {
        Node {
            kind,
            metrics: Arc::default(),
        }
    }

    pub fn id(&self) -> NodeId {
        NodeId(Arc::as_ptr(&self.metrics).addr())
    }
}

/// Tells a node from all others for as long as its plan lives.
#[derive(PartialEq, Eq, Hash)]
pub struct NodeId(usize);

pub enum Origin {
    Scan(Box<Scan>, PlannedSource),
    Documents(Arc<Documents>),
    /// In a plan that runs again for each outer document of a `$lookup`, the output of the part that does not vary. That
    /// part runs once.
    Shared(Arc<PhysicalPlan>),
    /// The documents that the enclosing operator, or another process, hands to it.
    Input,
    /// Finishes a `$group` that other processes began. `reducer` is `None` in the caller.
    MergeAggregates {
        aggregate: Arc<HashAggregate>,
        reducer: Option<Sender>,
    },
}

/// The source that the planner has looked at. The first run of the scan takes it.
pub struct PlannedSource(Mutex<Option<Arc<dyn Source>>>);

impl PlannedSource {
    pub fn new(source: Arc<dyn Source>) -> PlannedSource {
        PlannedSource(Mutex::new(Some(source)))
    }

    pub fn bytes(&self) -> Option<u64> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()?
            .bytes()
    }

    pub fn take(&self) -> Option<Arc<dyn Source>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

pub enum Operator {
    /// One that has no state and no other input, such as a filter or a projection.
    Transform(Arc<dyn Transform>),
    /// A transform that shares the threshold of a top-k after it.
    Measure(Measure),
    Limit(Limit),
    Sort(Arc<Sort>),
    TopK(Arc<TopK>),
    /// Reads those paths of a top-k's winners from the plan's source.
    Fetch(PathSet),
    HashAggregate(Arc<HashAggregate>),
    BucketAuto(Arc<BucketAuto>),
    Window(Arc<Window>),
    Densify(Box<Densify>),
    Lookup(Arc<Lookup>),
    GraphLookup {
        join: Arc<GraphJoin>,
        foreign: Arc<PhysicalPlan>,
        /// Whether the foreign plan may give other documents for each outer document of an enclosing `$lookup`.
        is_correlated: bool,
    },
    /// The input, and then the output of another plan.
    Union(Arc<PhysicalPlan>),
    /// Plans that all read the input through transforms and a top-k. Their outputs follow one another.
    Branches(Vec<Arc<PhysicalPlan>>),
    Facet(Vec<(Name, Arc<PhysicalPlan>)>),
    Merge {
        merge: Arc<Merge>,
        existing: Arc<PhysicalPlan>,
        update: Arc<PhysicalPlan>,
    },
    /// The last step of `$out` and `$merge`.
    UniqueIds {
        destination: Destination,
        span: Option<Span>,
    },
}

impl Operator {
    /// Whether it may give each row of its input a copy of what the rows share. An aggregate copies only what it computes.
    pub fn writes_rows_out(&self) -> bool {
        !matches!(
            self,
            Operator::Transform(_)
                | Operator::Measure(_)
                | Operator::Limit(_)
                | Operator::Fetch(_)
                | Operator::Union(_)
                | Operator::HashAggregate(_)
        )
    }
}

pub struct Lookup {
    pub join: Arc<Join>,
    pub foreign: Arc<PhysicalPlan>,
    /// If the outer side turns out to have no more rows than this, its keys go into the foreign scan.
    pub few_outer_rows: Option<usize>,
    pub body: Arc<PhysicalPlan>,
    /// If the join is batched, how each operator of the body runs for many outer rows at once.
    pub batched_body: Vec<BatchedForm>,
}

pub enum BatchedForm {
    /// It treats each document on its own, whoever owns it.
    Unchanged,
    PairFilter(Arc<Filter>),
    Slice(Arc<OwnerSlice>),
    Group(Arc<OwnerGroup>),
}
