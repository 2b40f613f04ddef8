//! The operators that MongoDB 8.3 knows, which tell a misspelling from something that aggrow lacks.

use aggrow_functions::{accumulators, expressions};
use aggrow_value::{Code, Error, error, suggestion};

use super::{forms, query, stage, window_function};

const STAGES: &str = "\
    $addFields $bucket $bucketAuto $changeStream $changeStreamSplitLargeEvent $collStats $count $currentOp $densify \
    $documents $facet $fill $geoNear $graphLookup $group $indexStats $limit $listCatalog $listClusterCatalog \
    $listLocalSessions $listSampledQueries $listSearchIndexes $listSessions $lookup $match $merge $out \
    $planCacheStats $project $querySettings $queryStats $rankFusion $redact $replaceRoot $replaceWith $sample $score \
    $scoreFusion $search $searchBeta $searchMeta $set $setWindowFields $shardedDataDistribution $skip $sort \
    $sortByCount $unionWith $unset $unwind $vectorSearch";

const EXPRESSIONS: &str = "\
    $abs $acos $acosh $add $allElementsTrue $and $anyElementTrue $arrayElemAt $arrayToObject $asin $asinh $atan \
    $atan2 $atanh $avg $binarySize $bitAnd $bitNot $bitOr $bitXor $bottom $bottomN $bsonSize $ceil $cmp $concat \
    $concatArrays $cond $const $convert $cos $cosh $createObjectId $createUUID $currentDate $dateAdd $dateDiff \
    $dateFromParts $dateFromString $dateSubtract $dateToParts $dateToString $dateTrunc $dayOfMonth $dayOfWeek \
    $dayOfYear $degreesToRadians $deserializeEJSON $divide $encStrContains $encStrEndsWith $encStrNormalizedEq \
    $encStrStartsWith $eq $exp $expr $filter $first $firstN $floor $function $getField $gt $gte $hash $hexHash $hour \
    $ifNull $in $indexOfArray $indexOfBytes $indexOfCP $isArray $isNumber $isoDayOfWeek $isoWeek $isoWeekYear $last \
    $lastN $let $literal $ln $log $log10 $lt $lte $ltrim $map $max $maxN $median $mergeObjects $meta $millisecond \
    $min $minN $minute $mod $month $multiply $ne $not $objectToArray $or $percentile $pow $radiansToDegrees $rand \
    $range $reduce $regexFind $regexFindAll $regexMatch $replaceAll $replaceOne $reverseArray $round $rtrim $second \
    $serializeEJSON $setDifference $setEquals $setField $setIntersection $setIsSubset $setUnion $sigmoid \
    $similarityCosine $similarityDotProduct $similarityEuclidean $sin $sinh $size $slice $sortArray $split $sqrt \
    $stdDevPop $stdDevSamp $strLenBytes $strLenCP $strcasecmp $substr $substrBytes $substrCP $subtract $subtype $sum \
    $switch $tan $tanh $toArray $toBool $toDate $toDecimal $toDouble $toHashedIndexKey $toInt $toLong $toLower \
    $toObject $toObjectId $toString $toUUID $toUpper $top $topN $trim $trunc $tsIncrement $tsSecond $type \
    $unsetField $week $year $zip";

const ACCUMULATORS: &str = "\
    $accumulator $addToSet $avg $bottom $bottomN $concatArrays $count $first $firstN $last $lastN $max $maxN $median \
    $mergeObjects $min $minN $percentile $push $setUnion $stdDevPop $stdDevSamp $sum $top $topN";

const WINDOW_FUNCTIONS: &str = "\
    $addToSet $avg $bottom $bottomN $concatArrays $count $covariancePop $covarianceSamp $denseRank $derivative \
    $documentNumber $expMovingAvg $first $firstN $integral $last $lastN $linearFill $locf $max $maxN $median \
    $mergeObjects $min $minMaxScaler $minN $percentile $push $rank $setUnion $shift $stdDevPop $stdDevSamp $sum $top \
    $topN";

const QUERY_OPERATORS: &str = "\
    $all $alwaysFalse $alwaysTrue $and $bitsAllClear $bitsAllSet $bitsAnyClear $bitsAnySet $comment $elemMatch $eq \
    $exists $expr $geoIntersects $geoWithin $gt $gte $in $jsonSchema $lt $lte $mod $ne $near $nearSphere $nin $nor \
    $not $or $regex $sampleRate $size $text $type $where";

/// What aggrow leaves out, and why, besides the stages that inspect a server.
const LEFT_OUT: &[(&str, &str)] = &[
    (
        "$changeStream $changeStreamSplitLargeEvent",
        "files have no stream of changes",
    ),
    (
        "$search $searchBeta $searchMeta",
        "it is Atlas text search; see $text",
    ),
    (
        "$encStrContains $encStrEndsWith $encStrNormalizedEq $encStrStartsWith",
        "it needs the keys and the state of a server's Queryable Encryption",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    Stage,
    Accumulator,
    Window,
    Query,
    Expression,
}

impl Category {
    pub const ALL: [Category; 5] = [
        Category::Stage,
        Category::Accumulator,
        Category::Window,
        Category::Query,
        Category::Expression,
    ];

    pub fn noun(self) -> &'static str {
        match self {
            Category::Stage => "stage",
            Category::Accumulator => "accumulator",
            Category::Window => "window function",
            Category::Query => "query operator",
            Category::Expression => "expression operator",
        }
    }

    /// MongoDB's operators of this category.
    pub fn known(self) -> impl Iterator<Item = &'static str> {
        let names = match self {
            Category::Stage => STAGES,
            Category::Accumulator => ACCUMULATORS,
            Category::Window => WINDOW_FUNCTIONS,
            Category::Query => QUERY_OPERATORS,
            Category::Expression => EXPRESSIONS,
        };
        names.split_whitespace()
    }

    /// The error for a name that is not in aggrow's table: a refusal if MongoDB knows it, else `code`.
    pub(super) fn unknown(self, name: &str, code: Code) -> Error {
        let knows = |category: &Category| category.known().any(|known| known == name);
        if knows(&self) {
            let kind = LEFT_OUT
                .iter()
                .find(|(names, _)| names.split(' ').any(|left_out| left_out == name));
            let reason = kind.map_or(
                "it describes a running server, and files have none",
                |(_, reason)| reason,
            );
            return Error::unsupported(format_args!("the {} {name}: {reason}", self.noun()));
        }
        let hint = match Category::ALL.into_iter().find(knows) {
            Some(other) => format!("; the {} of that name cannot stand here", other.noun()),
            None => suggestion(name, self.known()),
        };
        error!(code, "there is no {} {name:?}{hint}", self.noun())
    }
}

/// The operators of a category that aggrow implements, from the tables that the parser itself uses.
pub fn supported(category: Category) -> Vec<&'static str> {
    match category {
        Category::Stage => stage::STAGES
            .iter()
            .map(|(name, _)| *name)
            .chain(["$documents"])
            .collect(),
        Category::Accumulator => accumulators::ACCUMULATORS
            .iter()
            .map(|accumulator| accumulator.name)
            .chain(["$accumulator"])
            .collect(),
        Category::Window => window_function::names().collect(),
        Category::Query => query::names().collect(),
        Category::Expression => expressions::all()
            .map(|function| function.name)
            .chain(forms::FORMS.iter().map(|(name, _)| *name))
            .collect(),
    }
}
