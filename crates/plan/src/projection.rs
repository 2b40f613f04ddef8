//! `$project`, `$addFields`, `$unset` and the projection of `find` are all one tree of actions under a mode, so that the
//! optimizer and the executor handle them once.

use aggrow_value::{Name, NameMap, Path, PathSet};

use crate::Expr;

#[derive(Clone, Debug)]
pub struct Projection {
    pub mode: Mode,
    pub fields: Fields,
    /// The values of the computed fields. All read the stage's input.
    pub expressions: Vec<Expr>,
    pub places: Places,
    /// Excluded fields that are set again before anything reads them. Null holds their places, as even BSON can.
    pub placeholders: Vec<Name>,
}

/// What becomes of the places of a projection's missing fields. A later stage that sets such a field shows its place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Places {
    /// `$set` keeps those of its fields. For other projections it cannot show.
    #[default]
    Usual,
    /// An exclusion keeps those of its fields.
    Kept,
    /// An inclusion keeps none.
    Dropped,
    /// An inclusion keeps only those of the fields that it leaves missing itself, as `"a.b": 1` does with `{a: 1}`.
    DroppedFromInput,
    /// `$set` need keep none, since no other stage of the query sets one of its fields.
    Needless,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Only the listed fields stay, in the document's order; then come the computed ones, in the pipeline's.
    Include,
    /// The listed fields go. It computes nothing but `$meta`.
    Exclude,
    /// A computed field replaces its namesake in place, or is appended.
    Add,
}

pub type Fields = NameMap<Action>;

#[derive(Clone, Debug)]
pub enum Action {
    /// Included or excluded, as the mode says.
    Listed,
    /// Set to the expression with that index.
    Compute(usize),
    /// Applied to an object, or to each item of an array.
    Nested(Fields),
}

impl Action {
    pub fn computes(&self) -> bool {
        match self {
            Action::Listed => false,
            Action::Compute(_) => true,
            Action::Nested(fields) => fields.iter().any(|(_, action)| action.computes()),
        }
    }
}

/// The paths that a tree of actions sets.
pub(crate) fn computed_paths(fields: &Fields) -> Vec<Path> {
    let mut paths = Vec::new();
    for (name, action) in fields {
        let below = match action {
            Action::Listed => Vec::new(),
            Action::Compute(_) => vec![Path::default()],
            Action::Nested(inner) => computed_paths(inner),
        };
        let whole = |rest: &Path| [name].into_iter().chain(rest.iter()).cloned().collect();
        paths.extend(below.iter().map(whole));
    }
    paths
}

impl Projection {
    pub fn new(mode: Mode, fields: Fields, expressions: Vec<Expr>) -> Projection {
        Projection {
            mode,
            fields,
            expressions,
            places: Places::default(),
            placeholders: Vec::new(),
        }
    }

    /// What it must read of a document to give those parts of its output.
    pub fn input_paths(&self, output: PathSet) -> PathSet {
        let mut paths = self.kept_paths(output);
        for expr in &self.expressions {
            expr.collect_paths(&mut paths);
        }
        paths
    }

    /// The same without what its expressions read.
    pub(crate) fn kept_paths(&self, output: PathSet) -> PathSet {
        match (self.mode, output) {
            (Mode::Include, output) => included_paths(&self.fields, &output),
            (Mode::Add, PathSet::Fields(mut needed)) => {
                // Of a field that is overwritten, only its place among the others matters.
                for (name, action) in &self.fields {
                    if let (Action::Compute(_), Some(inner)) = (action, needed.find_mut(name)) {
                        *inner = PathSet::NONE;
                    }
                }
                PathSet::Fields(needed)
            }
            (_, output) => output,
        }
    }
}

fn included_paths(fields: &Fields, output: &PathSet) -> PathSet {
    let needed = fields
        .iter()
        .filter_map(|(name, action)| match (action, output.get(name)?) {
            (Action::Listed, inner) => Some((name.clone(), inner.clone())),
            (Action::Nested(fields), inner) => Some((name.clone(), included_paths(fields, inner))),
            (Action::Compute(_), _) => None,
        });
    PathSet::Fields(needed.collect())
}
