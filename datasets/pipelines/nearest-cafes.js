// The three cafés nearest to a place, with their distances in metres.
db.cafes.aggregate([
  { $geoNear: { near: { type: "Point", coordinates: [2.3499, 48.853] }, key: "location", distanceField: "metres" } },
  { $limit: 3 },
  { $project: { _id: 0, name: 1, metres: { $round: "$metres" } } },
])
