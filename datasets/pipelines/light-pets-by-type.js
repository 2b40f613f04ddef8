// How many pets of each type weigh under 30, the commonest type first.
db.pets.aggregate([{ $match: { weight: { $lt: 30 } } }, { $sortByCount: "$type" }])
