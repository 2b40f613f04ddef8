// The three lowest-rated movies of each genre. Ratings of "" and absent ones are left out.
db.movies.aggregate([
  { $match: { "imdb.rating": { $type: "number" } } },
  { $unwind: "$genres" },
  { $group: {
      _id: "$genres",
      lowest: { $bottomN: { n: 3, sortBy: { "imdb.rating": -1, title: 1 }, output: ["$title", "$imdb.rating"] } },
  } },
  { $sort: { _id: 1 } },
])
