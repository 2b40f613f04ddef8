//! The stage behind `$geoNear`, `$near` and `$vectorSearch`. It only measures each document, and leaves the order to a sort
//! by that measure. So a limit makes each of them a top-k.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_functions::SortKey;
use aggrow_functions::geo::{GeoIndexes, Near};
use aggrow_functions::vector::VectorQuery;
use aggrow_value::{Path, PathSet, Span, Variable};

use crate::Expr;

/// Sets a variable for each document that has a measure, and drops the others.
#[derive(Clone, Debug)]
pub struct Measure {
    pub path: Path,
    pub metric: Metric,
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub enum Metric {
    Distance(Distance),
    Similarity(Arc<VectorQuery>),
}

#[derive(Clone, Debug)]
pub struct Distance {
    pub target: QueryPoint,
    pub indexes: GeoIndexes,
    /// Whether it sets [`Variable::LOCATION`] too.
    pub gives_location: bool,
}

/// What distances are measured from.
#[derive(Clone, Debug)]
pub enum QueryPoint {
    Fixed(Near),
    /// Inside a `$lookup`: an array for [`Near::of_stage`], which reads only variables.
    Varying {
        arguments: Expr,
        is_spherical: bool,
    },
}

impl Measure {
    /// The key that puts the best first.
    pub fn sort_key(&self) -> SortKey {
        match self.metric {
            Metric::Distance(_) => SortKey::metadata(Variable::DISTANCE, false),
            Metric::Similarity(_) => SortKey::metadata(Variable::VECTOR_SCORE, true),
        }
    }

    pub fn collect_paths(&self, paths: &mut PathSet) {
        paths.insert(self.path.before_index());
        // An error cannot name a document by its vector.
        if let Metric::Similarity(_) = self.metric {
            paths.insert(&Path::split("_id"));
        }
    }
}

impl Display for Measure {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match &self.metric {
            Metric::Similarity(query) => write!(f, "Similarity of {path} {query}"),
            Metric::Distance(distance) => match &distance.target {
                QueryPoint::Fixed(near) => write!(f, "Distance of {path} {near}"),
                QueryPoint::Varying { arguments, .. } => {
                    write!(f, "Distance of {path} from {arguments}")
                }
            },
        }
    }
}
