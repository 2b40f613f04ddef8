// The last two of each game. A null or absent score sorts below every number.
db.scores.aggregate([
  { $group: { _id: "$game", last: { $bottomN: { n: 2, sortBy: { score: -1 }, output: ["$player", "$score"] } } } },
])
