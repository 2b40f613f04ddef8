//! The logical plan: where documents come from, and the stages that they pass through.

use std::sync::Arc;

use aggrow_functions::SortBy;
use aggrow_functions::text::Search;
use aggrow_value::{Name, Path, PathSet, Span, Variable};

use crate::projection::computed_paths;
use crate::{
    Accumulation, BucketAuto, Densify, Distance, Expr, GraphLookup, Group, Lookup, Measure, Metric,
    Predicate, PredicateExt, Projection, QueryPoint, Store, Window,
};

#[derive(Clone, Debug)]
pub struct Plan {
    pub origin: Origin,
    pub stages: Vec<Stage>,
}

#[derive(Clone, Debug)]
pub enum Origin {
    Scan(Scan),
    /// `$documents`: an expression that gives an array of objects.
    Documents(Expr, Option<Span>),
    /// What the enclosing stage hands to it.
    Input,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Collection {
    /// What the command runs on, which may be the caller's input.
    Start,
    /// One that a stage or a view names.
    Named(String),
    /// One that a stage names together with its database, or that a view in such a database is on.
    Qualified { database: String, name: String },
    /// The present content of what `$merge` writes to.
    Stored(crate::Destination),
    /// The result of a plan that the caller has run for all tasks.
    Broadcast(usize),
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub collection: Collection,
    /// What the stages need of each document.
    pub paths: PathSet,
    /// Drops documents as they are read. It cannot fail.
    pub filter: Option<Predicate>,
    /// Whether each document comes with its [`Variable::ROW_ID`], to be sorted or told apart by.
    pub has_row_ids: bool,
}

#[derive(Clone, Debug)]
pub enum Stage {
    Match(Predicate),
    Project(Projection),
    /// Each document becomes the object that the expression gives.
    Replace(Expr, Option<Span>),
    Redact(Redact),
    /// Sets a variable that travels beside each document.
    Annotate(Variable, Expr),
    /// Sets the text score of the documents that match.
    Search(Arc<Search>),
    Measure(Measure),
    Unwind(Unwind),
    Group(Group),
    BucketAuto(BucketAuto),
    Sort(Sort),
    TopK(TopK),
    Limit(u64),
    Skip(u64),
    Window(Window),
    Densify(Densify),
    Lookup(Box<Lookup>),
    GraphLookup(Box<GraphLookup>),
    /// The input, and then the documents of another plan.
    Union(Plan),
    /// One document, with an array of what each plan makes of the input.
    Facet(Vec<(Name, Plan)>),
    Store(Box<Store>),
}

#[derive(Clone, Debug)]
pub struct Redact {
    /// What stands for the object that is being judged.
    pub current: Variable,
    pub verdict: Expr,
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct Unwind {
    pub path: Path,
    /// Whether a document with no items there stays.
    pub preserve: bool,
    /// Where to put each item's index.
    pub index: Option<Path>,
}

#[derive(Clone, Debug)]
pub struct Sort {
    pub by: SortBy,
    /// What later stages need, and the sort must therefore carry.
    pub keep: PathSet,
    pub span: Option<Span>,
}

/// The documents `skip..k` of a sort.
#[derive(Clone, Debug)]
pub struct TopK {
    pub sort: Sort,
    pub k: u64,
    pub skip: u64,
    /// Whether it is the first k for each value of the first key. Some later ones may then come with them.
    pub is_per_key: bool,
    /// Whether the winners may stay in the order of the input, since they will be sorted again.
    pub is_partial: bool,
}

impl TopK {
    pub fn new(sort: Sort, k: u64) -> TopK {
        TopK {
            sort,
            k,
            skip: 0,
            is_per_key: false,
            is_partial: false,
        }
    }
}

impl Plan {
    pub fn new(origin: Origin) -> Plan {
        Plan {
            origin,
            stages: Vec::new(),
        }
    }

    pub fn scan(collection: Collection) -> Plan {
        Plan::new(Origin::Scan(Scan {
            collection,
            paths: PathSet::Whole,
            filter: None,
            has_row_ids: false,
        }))
    }

    /// Whether any expression in the plan, at any depth, is one of those sought.
    pub fn contains(&self, is_sought: &dyn Fn(&Expr) -> bool) -> bool {
        let own = match &self.origin {
            Origin::Documents(expr, _) => vec![expr],
            Origin::Scan(scan) => scan
                .filter
                .iter()
                .flat_map(Predicate::expressions)
                .collect(),
            Origin::Input => Vec::new(),
        };
        own.iter().any(|expr| expr.contains(is_sought))
            || self.stages.iter().any(|stage| stage.contains(is_sought))
    }
}

/// The bodies of the methods that come in pairs, which differ only in how they borrow.
macro_rules! parts {
    (expressions $stage:expr, $iter:ident, $expressions:ident, $($borrow:tt)+) => {
        match $stage {
            Stage::Match(predicate) => predicate.$expressions(),
            Stage::Project(projection) => projection.expressions.$iter().collect(),
            Stage::Replace(expr, _) | Stage::Annotate(_, expr) | Stage::Redact(Redact { verdict: expr, .. }) => vec![expr],
            Stage::Group(Group { key: crate::GroupKey { parts, .. }, accumulations, .. }) => {
                parts.$iter().chain(parts!(arguments accumulations, $iter)).collect()
            }
            Stage::BucketAuto(BucketAuto { key, accumulations, .. }) => {
                [key].into_iter().chain(parts!(arguments accumulations, $iter)).collect()
            }
            Stage::Measure(Measure { metric: Metric::Distance(Distance { target: QueryPoint::Varying { arguments, .. }, .. }), .. }) => vec![arguments],
            Stage::Window(window) => window.outputs.$iter().map(|output| $($borrow)+ output.input).collect(),
            Stage::Lookup(lookup) => lookup.variables.$iter().map(|(_, expr)| expr).collect(),
            Stage::GraphLookup(graph) => vec![$($borrow)+ graph.start],
            Stage::Store(store) => store.merge.$iter().flat_map(|merge| merge.variables.$iter()).map(|(_, expr)| expr).collect(),
            _ => Vec::new(),
        }
    };
    (arguments $accumulations:expr, $iter:ident) => {
        $accumulations.$iter().flat_map(|crate::Accumulation { input, n, .. }| [input].into_iter().chain(n))
    };
    (plans $stage:expr, $iter:ident, $($borrow:tt)+) => {
        match $stage {
            Stage::Lookup(lookup) => vec![$($borrow)+ lookup.foreign, $($borrow)+ lookup.body],
            Stage::GraphLookup(graph) => vec![$($borrow)+ graph.foreign],
            Stage::Union(plan) => vec![plan],
            Stage::Facet(facets) => facets.$iter().map(|(_, plan)| plan).collect(),
            _ => Vec::new(),
        }
    };
}

impl Stage {
    /// The expressions that read the stage's input.
    pub fn expressions(&self) -> Vec<&Expr> {
        parts!(expressions self, iter, expressions, &)
    }

    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        parts!(expressions self, iter_mut, expressions_mut, &mut)
    }

    /// The plans inside the stage.
    pub fn plans(&self) -> Vec<&Plan> {
        parts!(plans self, iter, &)
    }

    pub fn plans_mut(&mut self) -> Vec<&mut Plan> {
        parts!(plans self, iter_mut, &mut)
    }

    /// Whether any expression in the stage, or in a plan inside it, is one of those sought.
    pub fn contains(&self, is_sought: &dyn Fn(&Expr) -> bool) -> bool {
        let keys = if let Stage::Lookup(lookup) = self {
            lookup.key.outer_expressions()
        } else {
            Vec::new()
        };
        self.expressions()
            .into_iter()
            .chain(keys)
            .any(|expr| expr.contains(is_sought))
            || self
                .plans()
                .into_iter()
                .any(|plan| plan.contains(is_sought))
    }

    /// Whether some input could make the stage fail. It may say so of one that cannot.
    pub fn can_fail(&self) -> bool {
        let can_refuse = match self {
            Stage::Group(group) => group.accumulations.iter().any(Accumulation::can_refuse),
            Stage::Sort(sort) | Stage::TopK(TopK { sort, .. }) => sort.by.can_fail(),
            Stage::Replace(..)
            | Stage::Redact(_)
            | Stage::Measure(_)
            | Stage::BucketAuto(_)
            | Stage::Window(_)
            | Stage::Densify(_)
            | Stage::Store(_) => true,
            _ => false,
        };
        let mut inner = self.plans().into_iter().flat_map(|plan| &plan.stages);
        can_refuse
            || self.expressions().into_iter().any(Expr::can_fail)
            || inner.any(Stage::can_fail)
    }

    /// The paths that the stage sets in each document, whatever was there.
    pub fn written_paths(&self) -> Vec<Path> {
        match self {
            Stage::Project(projection) => computed_paths(&projection.fields),
            Stage::Window(window) => computed_paths(&window.fields),
            Stage::Lookup(lookup) => vec![lookup.output.clone()],
            Stage::GraphLookup(graph) => vec![graph.output.clone()],
            Stage::Unwind(unwind) => unwind.index.iter().cloned().collect(),
            _ => Vec::new(),
        }
    }

    /// Whether it turns each document into exactly one, whatever the others are.
    pub fn is_one_to_one(&self) -> bool {
        use Stage::*;
        matches!(
            self,
            Project(_) | Replace(..) | Annotate(..) | Search(_) | Lookup(_) | GraphLookup(_)
        )
    }

    /// Whether it treats each document on its own.
    pub fn is_row_wise(&self) -> bool {
        self.is_one_to_one()
            || matches!(
                self,
                Stage::Match(_) | Stage::Measure(_) | Stage::Redact(_) | Stage::Unwind(_)
            )
    }

    /// What the stage must read of its input to give those parts of its output. It takes each path in an expression
    /// whole, as the rules that mirror MongoDB's order of fields need. `optimize::demand` finds the least that will do.
    pub fn input_paths(&self, output: PathSet) -> PathSet {
        let mut paths = match self {
            Stage::Project(projection) => return projection.input_paths(output),
            Stage::Replace(Expr::Path(Variable::ROOT, path), _) => {
                let mut paths = PathSet::NONE;
                paths.insert_under(path, &output);
                return paths;
            }
            Stage::Redact(_) | Stage::Facet(_) | Stage::Store(_) => PathSet::Whole,
            Stage::Group(group) => return group.paths(),
            Stage::Replace(..) | Stage::BucketAuto(_) => PathSet::NONE,
            _ => output,
        };
        self.expressions()
            .into_iter()
            .for_each(|expr| expr.collect_paths(&mut paths));
        match self {
            Stage::Match(predicate) => predicate.collect_paths(&mut paths),
            Stage::Search(search) => search.collect_paths(&mut paths),
            Stage::Measure(measure) => measure.collect_paths(&mut paths),
            Stage::Unwind(unwind) => paths.insert_under(&unwind.path, &PathSet::NONE),
            Stage::BucketAuto(BucketAuto { accumulations, .. }) => {
                accumulations
                    .iter()
                    .for_each(|accumulation| accumulation.collect_paths(&mut paths));
            }
            Stage::Sort(sort) | Stage::TopK(TopK { sort, .. }) => sort.by.collect_paths(&mut paths),
            Stage::Window(window) => window.collect_paths(&mut paths),
            Stage::Densify(densify) => densify.paths().for_each(|path| paths.insert(path)),
            Stage::Lookup(lookup) => lookup.key.collect_outer_paths(&mut paths),
            _ => {}
        }
        paths
    }
}
