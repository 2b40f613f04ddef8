//! From a file to an answer: `cargo run --example file`, in the repository's root.

use aggrow::{Catalog, Engine, Pipeline};

const LOWEST_RATED: &str = "[
    {$unwind: '$genres'},
    {$group: {_id: '$genres', lowest: {$bottomN: {n: 3, sortBy: {'imdb.rating': -1}, output: '$title'}}}},
]";

fn main() -> aggrow::Result<()> {
    let mut catalog = Catalog::new();
    catalog.add_input("datasets/movies.jsonl")?;
    for document in Engine::new()
        .prepare(&Pipeline::from_text(LOWEST_RATED), &catalog)?
        .run()?
        .documents()
    {
        println!("{}", document?);
    }
    Ok(())
}
