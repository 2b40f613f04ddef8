// The two stores that sell most. The limit crosses the projection, and fuses with the sort.
db.stores.aggregate([
  { $sort: { "sales.total": -1 } },
  { $project: { _id: 0, name: 1, "sales.total": 1 } },
  { $limit: 2 },
])
