//! What `explain` shows of compiled forms.

use aggrow_value::Collation;

use super::fixtures::{predicate, projection};
use crate::expr::{PhysicalPredicate, PhysicalProjection};

#[test]
fn a_projection_shows_what_is_common_prepared_and_without_a_kernel() {
    let fields = "a: {$add: [{$multiply: ['$p', '$q']}, 1]}, 'b.c': {$abs: {$add: [{$multiply: ['$p', '$q']}, 1]}},
        h: {$hour: {date: '$d', timezone: 'Asia/Tokyo'}}, m: {$regexMatch: {input: '$t', regex: /^a/}},
        bad: {$hour: {date: '$d', timezone: 'Mars/Olympus'}}, z: {$bsonSize: '$o'}";
    assert_eq!(
        PhysicalProjection::compile(&projection(fields), Collation::SIMPLE).to_string(),
        "Set a=#1:$add($multiply($p, $q), 1), b.c=$abs(#1), h=$hour(date=$d, timezone=zone('Asia/Tokyo')), \
         m=$regexMatch(input=$t, regex=regex(/^a/)), bad=$hour(date=$d, timezone='Mars/Olympus'), z=$bsonSize[by row]($o)"
    );
}

#[test]
fn a_predicate_shows_its_conditions_in_the_order_that_they_run() {
    let query = "{$expr: {$divide: [1, '$n']}, t: /a/, k: {$in: [2, 1]}, n: {$ne: 0}}";
    assert_eq!(
        PhysicalPredicate::compile(&predicate(query), Collation::SIMPLE).to_string(),
        "(not n $eq 0 and t $regex /a/ and k $in set([ 1, 2 ]) and $divide(1, $n))"
    );
}
