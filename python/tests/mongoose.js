// An application's start and its usual reads. It takes the connection string, and prints what it found as JSON.
const mongoose = require("mongoose");

const User = mongoose.model("User", new mongoose.Schema({
  email: { type: String, unique: true },
  nick: { type: String, index: { sparse: true } },
  bio: { type: String, text: true },
}));
const Order = mongoose.model("Order", new mongoose.Schema({ user: { type: "ObjectId", ref: "User", index: true }, total: Number }));
const Unused = mongoose.model("Unused", new mongoose.Schema({ at: { type: Date, expires: 60 } }));

async function main(uri) {
  await mongoose.connect(uri);
  await Promise.all([User.init(), Order.init(), Unused.init()]);
  const orders = await Order.find({ total: { $gt: 5 } }).sort("-total").populate("user");
  const found = {
    buyers: orders.map((order) => order.user.email),
    byId: (await User.findById(orders[0].user.id)).email,
    nicknamed: await User.countDocuments().hint({ nick: 1 }),
    searched: (await User.findOne({ $text: { $search: "gardens" } })).email,
    unused: await Unused.estimatedDocumentCount(),
    outOfSync: await User.syncIndexes(),
    last: (await mongoose.connection.db.collection("orders").find().sort({ $natural: -1 }).next()).total,
    write: await User.create({ email: "new" }).catch((error) => error.code),
  };
  console.log(JSON.stringify(found));
  await mongoose.disconnect();
}

main(process.argv[2]);
