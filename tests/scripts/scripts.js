// Scripts, each with the lines that mongosh gave for its last paragraph. They start with no collection, in the time zone
// of Los Angeles. CONTRIBUTING.md says how to record them again.

//// find and its cursor
db.c.insertMany([{_id: 1, n: 5, tags: ["a", "b"]}, {_id: 2, n: 3, tags: []}, {_id: 3, n: 9, tags: ["b", "c"]}, {_id: 4}]);
const ids = cursor => cursor.toArray().map(document => document._id);

[ids(db.c.find().sort({n: -1}).skip(1).limit(2)), ids(db.c.find().limit(2).sort({n: 1})), ids(db.c.find().limit(-1)),
  ids(db.c.find().limit(0)), ids(db.c.find().sort([["n", "desc"]])), ids(db.c.find().sort({n: "desc"})),
  ids(db.c.find({}, {}, {sort: {_id: -1}, limit: 1})), db.c.find({tags: "b"}, {"tags.$": 1}).toArray(),
  db.c.find({_id: 3}).projection({tags: {$slice: -1}}).batchSize(1).maxTimeMS(9000).comment("c").next(),
  db.c.findOne({n: 7}), db.c.findOne({}, {_id: 0, twice: {$multiply: ["$n", 2]}})]
//=> [1,2]
//=> [4,2]
//=> [1]
//=> [1,2,3,4]
//=> [3,1,2,4]
//=> [3,1,2,4]
//=> [4]
//=> [{"_id":1,"tags":["b"]},{"_id":3,"tags":["b"]}]
//=> {"_id":3,"n":9,"tags":["c"]}
//=> null
//=> {"twice":10}

//// counts and distinct values
db.c.insertMany([{a: [1, 2, [3]], s: "x"}, {a: 2, s: "X"}, {a: null, s: "y"}, {b: [{c: 1}, {c: [5]}]}]);
const loose = {collation: {locale: "en", strength: 1}};

[db.c.countDocuments(), db.c.countDocuments({a: 2}), db.c.countDocuments({}, {skip: 1, limit: 2}), db.c.count({s: "x"}, loose),
  db.c.find().limit(3).count(), db.c.find().skip(3).size(), db.c.find().itcount(), db.c.estimatedDocumentCount(),
  db.c.distinct("a"), db.c.distinct("b.c"), db.c.distinct("s", {a: 2}), db.c.distinct("s", {}, loose).length,
  db.c.count({$where: "this.s == 'y'"}), db.absent.countDocuments(), db.absent.distinct("a"), db.absent.findOne()]
//=> 4
//=> 2
//=> 2
//=> 2
//=> 3
//=> 1
//=> 4
//=> 4
//=> [null,1,2,[3]]
//=> [1,5]
//=> ["X","x"]
//=> 2
//=> 1
//=> 0
//=> []
//=> null

//// walking a cursor
db.c.insertMany(Array.from({length: 300}, (_, i) => ({_id: i})));
const cursor = db.c.find(), other = db.c.find(), seen = [];
cursor.forEach(document => { seen.push(document._id); return seen.length < 2; });
let total = 0;
for (const {_id} of db.c.aggregate([{$match: {_id: {$gte: 100}}}])) total += _id;

[seen, total, cursor.hasNext(), other.next(), other.toArray().length, other.hasNext(),
  db.c.find().limit(2).map(document => document._id).map(id => id + 1).toArray()]
//=> [0,1]
//=> 39900
//=> false
//=> {"_id":0}
//=> 299
//=> false
//=> [1,2]

//// the rest of a cursor is the result
db.c.insertMany([{_id: 1}, {_id: 2}, {_id: 3}]);
const cursor = db.c.find();
cursor.next();

cursor
//=> {"_id":2}
//=> {"_id":3}

//// a mapped cursor is the result
db.c.insertMany([{_id: 1}, {_id: 2}]);

db.c.find().map(document => document._id === 1 ? "one" : document)
//=> "one"
//=> {"_id":2}

//// commands
db.runCommand({insert: "c", documents: [{_id: 1, k: "a"}, {_id: 2, k: "a"}]});

[db.runCommand({find: "c", filter: {_id: 2}}).cursor.firstBatch, db.runCommand({count: "c", query: {k: "a"}}),
  db.runCommand({distinct: "c", key: "k"}), db.runCommand("ping"),
  db.runCommand({aggregate: "c", pipeline: [{$match: {$expr: {$eq: ["$_id", "$$x"]}}}], let: {x: 1}, cursor: {}}).cursor.firstBatch]
//=> [{"_id":2,"k":"a"}]
//=> {"n":2,"ok":1}
//=> {"values":["a"],"ok":1}
//=> {"ok":1}
//=> [{"_id":1,"k":"a"}]

//// the types of values
const values = [7, 7.5, 2 ** 31, -0, 10n, NumberInt("3.7"), NumberLong("5"), Long.fromNumber(5), Double(3), NumberDecimal("1.10"),
  undefined, new Date(5), /a/i, new Map([["a", 1]]), new Set([1]), new Uint8Array(2), UUID(), ObjectId(), Timestamp(1, 2), MinKey,
  MaxKey(), BinData(0, "YQ=="), Code("x"), function () {}, DBRef("c", 1), [undefined], "\ud800"];

db.aggregate([{$documents: [{v: {$literal: values}}]}, {$project: {types: {$map: {input: "$v", in: {$type: "$$this"}}}}}])
//=> {"types":["int","double","double","double","long","int","long","long","double","decimal","null","date","regex","object","object","binData","binData","objectId","timestamp","minKey","maxKey","binData","javascript","javascript","object","array","string"]}

//// values come back as they went
db.c.insertOne({_id: 1, long: Long("9007199254740993"), decimal: Decimal128("1.10"), date: ISODate("1969-07-20T20:17:40Z"),
  regex: /a\/b/im, stamp: Timestamp({t: 1, i: 2}), uuid: UUID("00000000-0000-0000-0000-000000000005"), bytes: HexData(0, "6162"),
  least: MinKey(), id: ObjectId("5ca4bbc7a2dd94ee5816238d"), ["__proto__"]: {a: 1}, text: "é😀\u0000"});

EJSON.stringify(db.c.findOne(), null, 0, {relaxed: false})
//=> "{\"_id\":{\"$numberInt\":\"1\"},\"long\":{\"$numberLong\":\"9007199254740993\"},\"decimal\":{\"$numberDecimal\":\"1.10\"},\"date\":{\"$date\":{\"$numberLong\":\"-14182940000\"}},\"regex\":{\"$regularExpression\":{\"pattern\":\"a\\\\/b\",\"options\":\"im\"}},\"stamp\":{\"$timestamp\":{\"t\":1,\"i\":2}},\"uuid\":{\"$binary\":{\"base64\":\"AAAAAAAAAAAAAAAAAAAABQ==\",\"subType\":\"04\"}},\"bytes\":{\"$binary\":{\"base64\":\"YWI=\",\"subType\":\"00\"}},\"least\":{\"$minKey\":1},\"id\":{\"$oid\":\"5ca4bbc7a2dd94ee5816238d\"},\"__proto__\":{\"a\":{\"$numberInt\":\"1\"}},\"text\":\"é😀\\u0000\"}"

//// the methods of values
db.c.insertOne({n: Long(5), d: Decimal128("1.10"), id: ObjectId("5ca4bbc7a2dd94ee5816238d"), u: UUID("000000000000000000000000000000ff")});
const {n, d, id, u} = db.c.findOne();

[n + 1, n * 2, n == 5, n.toNumber(), String(n.add(1)), n.greaterThan(4), d * 2, parseFloat(d), d.toString(), `${id}`, id.toHexString(),
  id.equals("5ca4bbc7a2dd94ee5816238d"), id.getTimestamp(), id instanceof ObjectId, ObjectId.isValid("x"), ObjectId.createFromTime(5),
  u.toString(), u.toString("base64"), JSON.stringify({id, d, u, n}), new Int32(3) + 1, n._bsontype, bsonsize({a: 1})]
//=> "51"
//=> 10
//=> true
//=> 5
//=> "6"
//=> true
//=> 2.2
//=> 1.1
//=> "1.10"
//=> "5ca4bbc7a2dd94ee5816238d"
//=> "5ca4bbc7a2dd94ee5816238d"
//=> true
//=> {"$date":"2019-04-03T13:57:27Z"}
//=> true
//=> false
//=> {"$oid":"000000050000000000000000"}
//=> "00000000-0000-0000-0000-0000000000ff"
//=> "AAAAAAAAAAAAAAAAAAAA/w=="
//=> "{\"id\":\"5ca4bbc7a2dd94ee5816238d\",\"d\":{\"$numberDecimal\":\"1.10\"},\"u\":\"00000000-0000-0000-0000-0000000000ff\",\"n\":{\"high\":0,\"low\":5,\"unsigned\":false}}"
//=> 4
//=> "Long"
//=> 12

//// extended JSON
[EJSON.parse('{"a": {"$numberLong": "5"}, "b": {"$date": "2020-01-01T00:00:00Z"}, "c": [{"$gt": 1}]}'),
  EJSON.parse('{"a": 1, "b": 1.5, "c": 5000000000}', {relaxed: false}).c._bsontype,
  EJSON.stringify({a: new Date(5), b: new Date(-5), c: NaN, d: 2 ** 31, e: new Date(0)}), EJSON.stringify({a: [1]}, null, 1),
  EJSON.serialize({a: 1, b: 1.5}, {relaxed: false}).b.$numberDouble, EJSON.deserialize({$oid: "5ca4bbc7a2dd94ee5816238d"}).toString()]
//=> {"a":5,"b":{"$date":"2020-01-01T00:00:00Z"},"c":[{"$gt":1}]}
//=> "Long"
//=> "{\"a\":{\"$date\":\"1970-01-01T00:00:00.005Z\"},\"b\":{\"$date\":{\"$numberLong\":\"-5\"}},\"c\":{\"$numberDouble\":\"NaN\"},\"d\":2147483648,\"e\":{\"$date\":\"1970-01-01T00:00:00Z\"}}"
//=> "{\n \"a\": [\n  1\n ]\n}"
//=> "1.5"
//=> "5ca4bbc7a2dd94ee5816238d"

//// dates
const local = ["2020-01-02", "2020-01-02 03:04", "2020-07-02T03:04:05", "2020-01-02T03:04:05.123456+02:00", "2020-1-2", "2020-01",
  "1/2/2020", "Jan 2, 2020", "January 2, 2020 15:04:05", "2 January 2020 10:00 PM", "2020/01/02", "01-02-2020",
  "2020-01-02 03:04:05 UTC", "2020-01-02T03:04:05+0200", "2020-03-08T02:30:00", "2020-11-01T01:30:00", "2020-02-30", "x"];
const universal = ["2020-01-02 03:04", "20200102T030405Z", "2020-01-02T03", "2020-01-02T03:04:05.5+0200", 5];

[local.map(text => new Date(text).toJSON()), universal.map(text => ISODate(text)), new Date(2020, 6, 1, 12), typeof Date()]
//=> ["2020-01-02T00:00:00.000Z","2020-01-02T11:04:00.000Z","2020-07-02T10:04:05.000Z","2020-01-02T01:04:05.123Z","2020-01-02T08:00:00.000Z","2020-01-01T00:00:00.000Z","2020-01-02T08:00:00.000Z","2020-01-02T08:00:00.000Z","2020-01-02T23:04:05.000Z","2020-01-03T06:00:00.000Z","2020-01-02T08:00:00.000Z","2020-01-02T08:00:00.000Z","2020-01-02T03:04:05.000Z","2020-01-02T01:04:05.000Z","2020-03-08T10:30:00.000Z","2020-11-01T08:30:00.000Z","2020-03-01T00:00:00.000Z",null]
//=> [{"$date":"2020-01-02T03:04:00Z"},{"$date":"2020-01-02T03:04:05Z"},{"$date":"2020-01-02T03:00:00Z"},{"$date":"2020-01-02T01:04:05.500Z"},{"$date":"1970-01-01T00:00:00.005Z"}]
//=> {"$date":"2020-07-01T19:00:00Z"}
//=> "string"

//// text for people
[(1234567.891).toLocaleString(), (-0.5).toLocaleString(), (1.005).toLocaleString("en-US", {maximumFractionDigits: 2}),
  (12).toLocaleString(undefined, {minimumFractionDigits: 2}), (1234.5).toLocaleString("en-US", {style: "currency", currency: "USD"}),
  new Date(0).toLocaleDateString(), new Date(0).toLocaleString(), ["b", "É", "a", "Z"].sort((a, b) => a.localeCompare(b)),
  "a10".localeCompare("a9", undefined, {numeric: true})]
//=> "1,234,567.891"
//=> "-0.5"
//=> "1.01"
//=> "12.00"
//=> "$1,234.50"
//=> "12/31/1969"
//=> "12/31/1969, 4:00:00 PM"
//=> ["a","b","É","Z"]
//=> 1

//// printing
print("a", 1, {a: "it's", b: [1, 2, {c: {d: {e: {f: 1}}}}]}, [1, "a"], null, new Date(0), 1e21);
printjson({id: ObjectId("5ca4bbc7a2dd94ee5816238d"), n: Long(5), "a-b": [], m: new Map([[1, 2]])});
print({first: "a rather long piece of text, which", second: "will not fit on one line with it"});

1
//=> a 1 {
//=>   a: "it's",
//=>   b: [
//=>     1,
//=>     2,
//=>     {
//=>       c: { d: { e: { f: 1 } } }
//=>     }
//=>   ]
//=> } [ 1, 'a' ] null ISODate('1970-01-01T00:00:00.000Z') 1e+21
//=> {
//=>   id: ObjectId('5ca4bbc7a2dd94ee5816238d'),
//=>   n: Long('5'),
//=>   'a-b': [],
//=>   m: Map(1) {
//=>     1 => 2
//=>   }
//=> }
//=> {
//=>   first: 'a rather long piece of text, which',
//=>   second: 'will not fit on one line with it'
//=> }
//=> 1

//// inserts and their errors
const code = work => { try { work(); } catch (error) { return error.code; } };
const document = {a: 1};
db.d.insertOne(document);

[db.c.insertOne({a: 1, _id: 1}), db.c.insertMany([{_id: 2}, {_id: 3}]), code(() => db.c.insertOne({_id: Long(2)})),
  code(() => db.c.insertMany([{_id: 4}, {_id: 4}, {_id: 5}])), code(() => db.c.insertMany([{_id: 2}, {_id: 6}], {ordered: false})),
  code(() => db.c.insertOne({_id: [1]})), db.c.find().toArray(), document, Object.keys(db.d.findOne()), db.c.drop(), db.c.countDocuments()]
//=> {"acknowledged":true,"insertedId":1}
//=> {"acknowledged":true,"insertedIds":{"0":2,"1":3}}
//=> 11000
//=> 11000
//=> 11000
//=> 53
//=> [{"_id":1,"a":1},{"_id":2},{"_id":3},{"_id":4},{"_id":6}]
//=> {"a":1}
//=> ["_id","a"]
//=> true
//=> 0

//// unique indexes and validators
const code = work => { try { work(); return "ok"; } catch (error) { return error.code; } };
db.a.createIndex({k: 1}, {unique: true, collation: {locale: "en", strength: 2}});
db.b.createIndex({k: 1, j: 1}, {unique: true, sparse: true});
db.p.createIndex({k: 1}, {unique: true, partialFilterExpression: {on: true}});
db.createCollection("v", {validator: {$jsonSchema: {required: ["name"]}}});
const tried = (name, documents) => documents.map(document => code(() => db[name].insertOne(document)));

[tried("a", [{k: "x"}, {k: "X"}, {k: [1, 1]}, {k: [2, 1]}, {}, {k: null}]), tried("b", [{}, {}, {k: 1}, {k: 1, j: 1}, {k: 1}]),
  tried("p", [{k: 1}, {k: 1}, {k: 1, on: true}, {k: 1, on: true}]), tried("v", [{name: "n"}, {}]),
  code(() => db.p.createIndex({k: -1}, {unique: true})), code(() => db.p.aggregate([{$out: "a"}])), db.a.countDocuments()]
//=> ["ok",11000,"ok",11000,"ok",11000]
//=> ["ok","ok","ok","ok",11000]
//=> ["ok","ok","ok",11000]
//=> ["ok",121]
//=> 11000
//=> 11000
//=> 3

//// indexes
const code = work => { try { work(); } catch (error) { return error.code; } };

[db.c.createIndex({a: 1, b: -1}), db.c.createIndex({a: 1, b: -1}), db.c.createIndex({u: "text", t: "text"}, {weights: {u: 3}}),
  code(() => db.c.createIndex({q: "text"})), code(() => db.c.createIndex({z: 1}, {name: "a_1_b_-1"})), db.c.getIndexes(),
  db.c.dropIndex({a: 1, b: -1}), code(() => db.c.dropIndex("none")), db.c.dropIndexes(), code(() => db.none.getIndexes())]
//=> "a_1_b_-1"
//=> "a_1_b_-1"
//=> "u_text_t_text"
//=> 85
//=> 86
//=> [{"v":2,"key":{"_id":1},"name":"_id_"},{"v":2,"key":{"a":1,"b":-1},"name":"a_1_b_-1"},{"v":2,"key":{"_fts":"text","_ftsx":1},"name":"u_text_t_text","weights":{"t":1,"u":3},"default_language":"english","language_override":"language","textIndexVersion":3}]
//=> {"nIndexesWas":3,"ok":1}
//=> null
//=> {"nIndexesWas":2,"msg":"non-_id indexes dropped for collection","ok":1}
//=> 26

//// collections and views
const code = work => { try { work(); } catch (error) { return error.code; } };
db.createCollection("words", {collation: {locale: "en", strength: 1}});
db.words.insertMany([{_id: 1, w: "é"}, {_id: 2, w: "f"}]);
db.a.b.insertOne({_id: 1});

[db.words.countDocuments({w: "E"}), db.createView("v", "a.b", [{$set: {seen: true}}]), db.v.findOne(), code(() => db.v.insertOne({})),
  code(() => db.createView("words", "a.b", [])), db.getCollectionInfos({type: "view"}), db.a.b.getName(),
  db.getCollectionNames().filter(name => !name.startsWith("system.")).sort()]
//=> 1
//=> {"ok":1}
//=> {"_id":1,"seen":true}
//=> 166
//=> 48
//=> [{"name":"v","type":"view","options":{"viewOn":"a.b","pipeline":[{"$set":{"seen":true}}]},"info":{"readOnly":true}}]
//=> "a.b"
//=> ["a.b","v","words"]

//// out and merge
db.sales.insertMany([{_id: 1, k: "a", n: 1}, {_id: 2, k: "a", n: 2}, {_id: 3, k: "b", n: 4}]);
const totals = {$group: {_id: "$k", n: {$sum: "$n"}}};
const adding = {$merge: {into: "totals", whenMatched: [{$set: {n: {$add: ["$n", "$$new.n"]}}}]}};
db.sales.aggregate([totals, adding]);
db.sales.aggregate([totals, adding]);
db.sales.aggregate([{$match: {k: "a"}}, {$out: "sales"}]);
const other = db.getSiblingDB(`${db.getName()}_2`);
db.sales.aggregate([{$merge: {into: {db: other.getName(), coll: "copy"}}}]);
const copied = other.copy.countDocuments();
other.dropDatabase();

[copied, db.totals.aggregate([{$lookup: {from: "sales", localField: "_id", foreignField: "k", as: "sales"}}, {$sort: {_id: 1}}]).toArray()]
//=> 2
//=> [{"_id":"a","n":6,"sales":[{"_id":1,"k":"a","n":1},{"_id":2,"k":"a","n":2}]},{"_id":"b","n":8,"sales":[]}]

//// code in queries
db.c.insertMany([{_id: 1, a: 1, b: 2}, {_id: 2, a: 5, b: 2}]);
const total = {init: function () { return 0; }, accumulate: function (sum, a) { return sum + a; }, accumulateArgs: ["$a"],
  merge: function (left, right) { return left + right; }, lang: "js"};

[db.c.find({$where: function () { return this.a > this.b; }}).toArray(),
  db.c.aggregate([{$group: {_id: null, total: {$accumulator: total}}}]).toArray()]
//=> [{"_id":2,"a":5,"b":2}]
//=> [{"_id":null,"total":6}]

//// errors can be caught
const code = work => { try { work(); } catch (error) { return [error.name, error.code]; } };
db.c.insertOne({a: 0});

[code(() => db.c.aggregate([{$limt: 1}]).toArray()), code(() => db.c.find({a: {$in: 1}}).next()),
  code(() => db.c.aggregate([{$set: {b: {$divide: [1, "$a"]}}}]).toArray()), code(() => ObjectId("x"))[0]]
//=> ["MongoServerError",40324]
//=> ["MongoServerError",2]
//=> ["MongoServerError",2]
//=> "BSONError"

//// the hours around a change of the clocks
const moved = (date, move) => { move(date); return date; };

[new Date(2021, 2, 14, 5), new Date(2021, 10, 7, 3), new Date(2021, 10, 7, 1, 30), new Date("2021-03-14T05:00"), new Date("March 14, 2021 5:00"),
  new Date(Date.parse("2021-11-07 03:00")), moved(new Date(2021, 2, 14), date => date.setHours(5)),
  moved(new Date(2021, 10, 6, 3), date => date.setDate(7)), moved(new Date(NaN), date => date.setFullYear(2021)),
  new Date("2020-01-05t10:00:00z"), new Date("Sun Jan 05 2020 10:00:00 GMT+0100 (Central European Time)"), new Date(99, 0)]
//=> {"$date":"2021-03-14T12:00:00Z"}
//=> {"$date":"2021-11-07T11:00:00Z"}
//=> {"$date":"2021-11-07T08:30:00Z"}
//=> {"$date":"2021-03-14T12:00:00Z"}
//=> {"$date":"2021-03-14T12:00:00Z"}
//=> {"$date":"2021-11-07T11:00:00Z"}
//=> {"$date":"2021-03-14T12:00:00Z"}
//=> {"$date":"2021-11-07T11:00:00Z"}
//=> {"$date":"2021-01-01T08:00:00Z"}
//=> {"$date":"2020-01-05T10:00:00Z"}
//=> {"$date":"2020-01-05T09:00:00Z"}
//=> {"$date":"1999-01-01T08:00:00Z"}

//// older and shorter ways
const id = ObjectId("5ca4bbc7a2dd94ee5816238d");
db.c.insertMany([{_id: 1, s: "a12"}, {_id: 2, s: "b"}]);
db.createCollection("v", {validator: {name: {$exists: true}}});
db.v.insertOne({}, {bypassDocumentValidation: true});
const code = work => { try { work(); } catch (error) { return error.code; } };

[/(\d+)/.test("a12") && RegExp.$1, db.c.count({$where: "/(\\d+)/.test(this.s) && RegExp.$1 == 12"}), id.id.toString("hex"),
  BinData(0, "w6k=").buffer.toString(), Buffer.from("é").toString("base64"), Long(7).sub(2).gt(4), db.c.stats().size, db.c.stats().avgObjSize,
  EJSON.stringify({a: 3e9}, {relaxed: false}), 1234567n.toLocaleString(), db.v.count(), code(() => db.createView("w", "c", [{$bad: 1}]))]
//=> "12"
//=> 1
//=> "5ca4bbc7a2dd94ee5816238d"
//=> "é"
//=> "w6k="
//=> true
//=> 48
//=> 24
//=> "{\"a\":{\"$numberLong\":\"3000000000\"}}"
//=> "1,234,567"
//=> 1
//=> 40324
