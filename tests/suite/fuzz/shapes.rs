//! Templates of what has kernels and rewrites of its own. `<name>` stands for one of the choices of that name.

/// `<x>` is any expression, and `<path>` any path. The typed choices are valid whatever `<x>` is.
#[rustfmt::skip]
pub const CHOICES: &[(&str, &[&str])] = &[
    ("typed", &["<number>", "<number>", "<text>", "<text>", "<date>", "<decimal>", "<ints>", "<flag>"]),
    ("row", &["{$mod: [{$abs: {$convert: {input: '$_id', to: 'int', onError: 1, onNull: 2}}}, 300]}"]),
    ("number", &[
        "<row>", "<row>", "{$divide: [<row>, 8]}", "{$convert: {input: '$<path>', to: 'double', onError: 0.5, onNull: 1.5}}",
        "{$add: [<number>, <row>, 0.1]}", "{$multiply: [<row>, <number>, 3]}", "{<rounding>: [{$divide: [<row>, 7]}, <place>]}",
        "{<maths>: <row>}", "{$pow: [<row>, 2]}", "{$size: <ints>}", "{<statistic>: <ints>}", "{$strLenCP: <text>}",
        "{$indexOfCP: [<text>, 'a']}", "{<part>: {date: <date>, timezone: <zone>}}",
        "{$dateDiff: {startDate: <date>, endDate: <date>, unit: <unit>, timezone: <zone>}}",
        "{$switch: {branches: [{case: <flag>, then: 1}, {case: <flag>, then: <row>}], default: 0}}",
    ]),
    ("rounding", &["$round", "$trunc"]),
    ("place", &["0", "1", "2", "-1"]),
    ("maths", &["$abs", "$ceil", "$floor", "$sqrt"]),
    ("statistic", &["$sum", "$avg"]),
    ("decimal", &[
        "{$toDecimal: <row>}", "{$multiply: [<decimal>, Decimal128('0.05')]}", "{$subtract: [<decimal>, Decimal128('7.250')]}",
        "{$add: [<decimal>, <decimal>]}", "{<rounding>: [<decimal>, <place>]}",
    ]),
    ("text", &[
        "{$convert: {input: '$<path>', to: 'string', onError: ' An array ', onNull: ''}}", "{$type: [<x>]}", "{$toString: <row>}",
        "{$concat: [<text>, ', ', <text>]}", "{$toUpper: <text>}", "{$trim: {input: <text>, chars: 'a 1'}}",
        "{$substrCP: [<text>, 1, 3]}", "{$last: {$split: [<text>, ',']}}", "{$toString: <decimal>}",
        "{$ifNull: [{$getField: {field: 'match', input: {$regexFind: {input: <text>, regex: <pattern>}}}}, '']}",
        "{$replaceAll: {input: <text>, find: 'a', replacement: 'é'}}",
        "{$dateToString: {date: <date>, format: '%Y-%m-%d %H:%M %z', timezone: <zone>}}",
    ]),
    ("date", &[
        "{$add: [ISODate('2024-03-09T00:00:00Z'), {$multiply: [<row>, 1800000]}]}",
        "{$add: [ISODate('2023-12-20T00:00:00Z'), {$multiply: [<row>, 100000000]}]}",
        "{$dateTrunc: {date: <date>, unit: <unit>, timezone: <zone>}}",
        "{$dateAdd: {startDate: <date>, unit: <unit>, amount: <place>, timezone: <zone>}}",
        "{$toDate: {$dateToString: {date: <date>}}}",
    ]),
    ("part", &["$year", "$month", "$dayOfWeek", "$hour", "$isoWeek"]),
    ("zone", &["'UTC'", "'America/New_York'", "'+05:30'"]),
    ("unit", &["'hour'", "'day'", "'week'", "'month'"]),
    ("ints", &[
        "{$range: [0, {$mod: [<row>, 5]}]}", "[<row>, 2, <row>]", "{$concatArrays: [<ints>, <ints>]}", "{$slice: [<ints>, -2]}",
        "{$sortArray: {input: {<set>: [<ints>, <ints>]}, sortBy: 1}}", "{$map: {input: <ints>, in: {$add: ['$$this', <row>]}}}",
    ]),
    ("set", &["$setUnion", "$setIntersection", "$setDifference"]),
    ("flag", &[
        "{$regexMatch: {input: <text>, regex: <pattern>}}", "{$in: [<row>, <ints>]}", "{$gt: [<decimal>, <row>]}",
        "{$lt: [<text>, <text>]}", "{$setIsSubset: [<ints>, <ints>]}", "{$anyElementTrue: [<ints>]}", "{$gt: [<x>, 1]}",
    ]),
    ("pattern", &["/^shared.*b/", "/A$/i", "/start, [ab]/", "/1/", "/^$/"]),
    ("test", &[
        "<pattern>", "{$size: 1}", "{$mod: [2, 0]}", "{$ne: []}", "{$elemMatch: {$gt: 0, $lt: 4}}",
        "{$elemMatch: {g: {$gte: 1}, 'o.c': {$ne: null}}}",
    ]),
    ("lookup", &[
        "{$lookup: {from: 'c', localField: '<key>', foreignField: '<key>', as: 'w'}}",
        "{$lookup: {from: 'c', localField: '<key>', foreignField: '<key>', as: 'w', pipeline: [<inner>]}}",
    ]),
    ("key", &["g", "rising", "_id", "b", "a"]),
    ("inner", &["{$limit: 1}", "{$match: {b: {$gt: 0}}}", "{$sort: {b: 1, _id: 1}}, {$limit: 2}", "{$count: 'g'}", "{$project: {g: 1}}"]),
    ("few", &["{$limit: 12}", "{$match: {_id: {$lt: 9}}}", "{$match: {rising: 2}}"]),
    ("matches", &["<few>, <lookup>", "{$group: {_id: '$g', w: {<gather>}}}"]),
    ("gather", &["$push: '$$ROOT'", "$topN: {n: 2, sortBy: {b: 1, _id: 1}, output: '$$ROOT'}", "$push: {g: '$b', o: '$o'}"]),
    ("item", &["{$first: '$w'}", "{$last: '$w'}", "{$arrayElemAt: ['$w', <place>]}"]),
    ("use", &[
        "{$match: {w: <emptiness>}}, {$project: {g: 1}}", "{$project: {b: {$size: '$w'}, g: 1}}",
        "{$set: {w: <item>}}, {$project: {g: '$w.g', b: '$w.o.c'}}", "{$unwind: '$w'}, {$match: {'w.b': {$gt: 0}}}",
        "{$unwind: '$w'}, {$group: {_id: '$w.g', b: {$sum: 1}}}", "{$match: {w: <test>}}, {$project: {g: 1}}",
        "{$replaceWith: {$mergeObjects: [<item>, {b: '$_id'}]}}, {$project: {b: 1, 'o.c': 1}}",
        "{$project: {a: {$map: {input: {$filter: {input: '$w', cond: {$gt: ['$$this.b', 0]}}}, in: '$$this.g'}}}}",
        "{$set: {w: {$slice: ['$w', 2]}}}, {$project: {a: '$w.g'}}",
    ]),
    ("emptiness", &["[]", "{$ne: []}", "{$size: 0}", "{$not: {$size: 0}}"]),
    ("stages", &[
        "<matches>, <use>", "<matches>, <use>", "<matches>, <use>", "{$match: {'<path>': <test>}}", "{$set: {b: <typed>}}",
        "{$set: {g: <typed>, a: <typed>}}", "{$group: {_id: {g: <typed>, b: <typed>}, b: {$sum: <decimal>}, a: {$max: <typed>}}}",
        "{$group: {_id: '$g', o: {$first: '$$ROOT'}}}, {$replaceWith: '$o'}, {$project: {g: 1, 'o.c': 1}}",
        "{$set: {b: <decimal>}}, {$sort: {b: -1, _id: 1}}",
        "{$bucket: {groupBy: <number>, boundaries: [0, 2.5, 40], default: 'a', output: {b: {$sum: 1}}}}",
    ]),
];
