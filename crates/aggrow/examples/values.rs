//! A program's own values in and out, and one query run with several values of a variable.

use aggrow::bson::doc;
use aggrow::{Catalog, Collection, Engine, Pipeline};
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
struct Sale {
    store: &'static str,
    amount: f64,
}

#[derive(Deserialize)]
struct Total {
    #[serde(rename = "_id")]
    store: String,
    total: f64,
}

fn main() -> aggrow::Result<()> {
    let sales = [("north", 4.5), ("south", 12.0), ("north", 30.0)]
        .map(|(store, amount)| Sale { store, amount });
    let mut catalog = Catalog::new();
    catalog.set_input(Collection::from_documents(sales)?);
    let pipeline = Pipeline::from_stages([
        doc! {"$match": {"$expr": {"$gte": ["$amount", "$$least"]}}},
        doc! {"$group": {"_id": "$store", "total": {"$sum": "$amount"}}},
    ])?;
    let query = Engine::new().prepare(&pipeline.with_values(&doc! {"least": 0})?, &catalog)?;
    for least in [0, 10] {
        for total in query
            .with_values(&doc! {"least": least})?
            .run()?
            .deserialize()
        {
            let Total { store, total } = total?;
            println!("from {least}: {store} {total}");
        }
    }
    Ok(())
}
