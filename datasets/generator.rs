//! Invented collections of any size. A seed always gives the same documents.

use aggrow_value::{Arena, Value};
use fastrand::Rng;

const GENRES: &[&str] = &[
    "Drama",
    "Comedy",
    "Crime",
    "Romance",
    "Action",
    "Horror",
    "Documentary",
    "Animation",
    "Sci-Fi",
    "Western",
];
const ADJECTIVES: &[&str] = &[
    "Amber",
    "Borrowed",
    "Crooked",
    "Distant",
    "Eleventh",
    "Folded",
    "Glass",
    "Hollow",
    "Idle",
    "Jealous",
    "Kindled",
    "Lopsided",
    "Midwinter",
    "Nameless",
    "Overdue",
    "Paper",
    "Quiet",
    "Rusted",
    "Salted",
    "Tidal",
    "Unsent",
    "Velvet",
];
const NOUNS: &[&str] = &[
    "Almanac",
    "Bellfounder",
    "Café",
    "Drawbridge",
    "Estuary",
    "Ferryman",
    "Greenhouse",
    "Harbour",
    "Inkwell",
    "Jetty",
    "Kiln",
    "Lighthouse",
    "Metronome",
    "Nightbus",
    "Orchard",
    "Postmark",
    "Quarry",
    "Rooftop",
    "Sundial",
    "Tram",
];
const SEQUELS: &[&str] = &[
    "",
    "",
    "",
    "",
    " II",
    " Returns",
    " at Dawn",
    " in Winter",
    ": A Memoir",
];
const REGIONS: &[&str] = &["north", "south", "east", "west", "online"];

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

/// A movie as real exports have them: a rating that is an int, a double, `""` or absent; a year that is sometimes
/// text; fields that come and go, in more than one order.
pub fn movie<'a>(id: i32, rng: &mut Rng, arena: &'a Arena) -> Value<'a> {
    let text = |text: String| Value::String(arena.alloc_str(&text));
    let title = text(format!(
        "The {} {}{}",
        pick(rng, ADJECTIVES),
        pick(rng, NOUNS),
        pick(rng, SEQUELS)
    ));
    let year = rng.i32(1930..2025);
    let year = if rng.u8(..50) == 0 {
        text(format!("{year}-"))
    } else {
        Value::Int(year)
    };
    let first = rng.usize(..GENRES.len()).min(rng.usize(..GENRES.len() * 2));
    let genres =
        (0..rng.usize(1..=3)).map(|step| Value::String(GENRES[(first + 3 * step) % GENRES.len()]));
    let genres = if rng.u8(..60) == 0 {
        Value::Missing
    } else {
        Value::array(arena, genres)
    };
    let tenths = rng.i32(8..=50) + rng.i32(8..=47);
    let votes = Value::Int(5 + (rng.f64().powi(6) * 900_000.0) as i32);
    let (rating, votes) = match rng.u8(..100) {
        0 => (Value::String(""), Value::String("")),
        1..=3 => (Value::Missing, Value::Missing),
        _ if tenths % 10 == 0 => (Value::Int(tenths / 10), votes),
        _ => (Value::Double(f64::from(tenths) / 10.0), votes),
    };
    let rated = match rng.u8(..10) {
        0..=1 => Value::Missing,
        2 => Value::Null,
        _ => Value::String(pick(rng, &["G", "PG", "PG-13", "R"])),
    };
    let imdb = Value::object(arena, [("rating", rating), ("votes", votes)]);
    let mut fields = [
        ("_id", Value::Int(id)),
        ("title", title),
        ("year", year),
        ("rated", rated),
        ("genres", genres),
        ("imdb", imdb),
    ];
    if rng.u8(..5) == 0 {
        fields[1..].rotate_left(2);
    }
    Value::object(arena, fields)
}

/// A sale. Its date rises with its id; there are 100 stores, 10,000 items and 500,000 customers.
pub fn sale<'a>(id: i32, rng: &mut Rng, arena: &'a Arena) -> Value<'a> {
    let text = |text: String| Value::String(arena.alloc_str(&text));
    let fields = [
        ("_id", Value::Int(id)),
        (
            "date",
            Value::Date(1_700_000_000_000 + i64::from(id) * 6000 + rng.i64(0..6000)),
        ),
        ("region", Value::String(pick(rng, REGIONS))),
        ("store", text(format!("store-{:02}", rng.u8(..100)))),
        ("item", text(format!("item-{:04}", rng.u16(..10_000)))),
        ("customer", Value::Int(rng.i32(0..500_000))),
        ("quantity", Value::Int(rng.i32(1..20))),
        (
            "amount",
            Value::Double(((rng.f64() * 7.0).exp() * 100.0).round() / 100.0),
        ),
    ];
    Value::object(arena, fields)
}

pub type Maker = for<'a> fn(i32, &mut Rng, &'a Arena) -> Value<'a>;

/// Shows each of that many documents in turn.
pub fn generate<E>(
    make: Maker,
    rows: i32,
    seed: u64,
    mut visit: impl FnMut(Value<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut rng = Rng::with_seed(seed);
    let mut arena = Arena::new();
    (0..rows).try_for_each(|id| {
        arena.reset();
        visit(make(id, &mut rng, &arena))
    })
}
