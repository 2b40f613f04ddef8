//! `$meta`: what the stages so far have found out about each document.

use aggrow_value::{Constant, Error, Result, Value, Variable, bail, codes};

use super::Parser;
use crate::{Expr, Plan, Stage};

codes! { META_NOT_STRING = 17307, UNKNOWN_META = 17308, pub(super) META_UNAVAILABLE = 40218 }

/// What `$meta` can read at some place in a pipeline.
#[derive(Clone, Default)]
pub(super) struct AvailableMetadata {
    variables: Vec<Variable>,
    /// The one that `"score"` stands for: the latest score of any kind.
    pub score: Option<Variable>,
}

impl AvailableMetadata {
    pub fn add(&mut self, variable: Variable) {
        self.variables.push(variable);
        if let Variable::TEXT_SCORE | Variable::VECTOR_SCORE | Variable::SCORE = variable {
            self.score = Some(variable);
        }
    }

    /// Takes over what a pipeline of a fusion found. MongoDB lets `$meta` ask for it afterwards, and finds it missing.
    pub fn add_others(&mut self, others: &AvailableMetadata) {
        let kept = others
            .variables
            .iter()
            .filter(|&&variable| variable != Variable::SCORE_DETAILS);
        self.variables.extend(kept);
    }

    pub fn has(&self, variable: Variable) -> bool {
        self.variables.contains(&variable)
    }

    /// After a stage that makes new documents. MongoDB then refuses to read a `$score`, and finds the others missing.
    pub fn forget_score(&mut self) {
        self.score.take_if(|score| *score == Variable::SCORE);
        self.variables
            .retain(|&variable| variable != Variable::SCORE_DETAILS);
    }

    /// Keeps what the other side of a union has too, and gives the stages of that union. If the sides have scores of
    /// different kinds, those stages give both the same variable.
    pub fn unite(&mut self, theirs: &AvailableMetadata, mut other: Plan) -> Vec<Stage> {
        self.variables.retain(|&variable| theirs.has(variable));
        let copy = |score| Stage::Annotate(Variable::SCORE, Expr::variable(score));
        match (self.score, theirs.score) {
            (Some(own), Some(their)) if own != their => {
                self.score = Some(Variable::SCORE);
                other.stages.push(copy(their));
                vec![copy(own), Stage::Union(other)]
            }
            (own, their) => {
                self.score = own.and(their);
                vec![Stage::Union(other)]
            }
        }
    }
}

impl Parser<'_> {
    /// The variable that `{$meta: kind}` reads.
    pub(super) fn metadata_variable(&mut self, kind: Value<'_>) -> Result<Variable> {
        let Value::String(kind) = kind else {
            bail!(META_NOT_STRING, "$meta takes a string, not {kind}")
        };
        let available = &self.place.available;
        let found = |variable| available.has(variable).then_some(variable);
        let (variable, source) = match kind {
            "randVal" => return Ok(Variable::RANDOM),
            "score" => (available.score, "a search, a fusion or $score"),
            "textScore" => (found(Variable::TEXT_SCORE), "a $text search"),
            "vectorSearchScore" => (found(Variable::VECTOR_SCORE), "$vectorSearch"),
            "scoreDetails" => (
                found(Variable::SCORE_DETAILS),
                "a stage with scoreDetails: true",
            ),
            "geoNearDistance" => (found(Variable::DISTANCE), "$geoNear"),
            "geoNearPoint" => (found(Variable::LOCATION), "$geoNear"),
            "searchRootDocumentId" | "searchScore" => (None, "$search"),
            "recordId" | "sortKey" => {
                return Err(Error::unsupported(format_args!("the metadata {kind}")));
            }
            _ => bail!(UNKNOWN_META, "there is no metadata {kind:?}"),
        };
        let Some(variable) = variable else {
            bail!(
                META_UNAVAILABLE,
                "there is no {kind} without {source} before it"
            );
        };
        self.reads_location |= variable == Variable::LOCATION;
        Ok(variable)
    }

    pub(super) fn meta(&mut self, kind: Value<'_>) -> Result<Expr> {
        match kind.as_str() {
            Some(
                "indexKey" | "searchHighlights" | "searchScoreDetails" | "searchSequenceToken",
            ) => Ok(Expr::Constant(Constant::MISSING)),
            _ => self.metadata_variable(kind).map(Expr::variable),
        }
    }
}
