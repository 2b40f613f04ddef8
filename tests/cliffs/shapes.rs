//! Collections that are large in one way each. All have the same fields, so that any stage can follow any other:
//!
//! ```text
//! _id  its number          g  one of a few groups     u  the `_id` of any document     up  that of its parent
//! x    a double            s  a string                o  an object
//! a    an array of ints    b  as many objects, each with an int `k` and a string `t`
//! ```

use std::io::{self, Write};

use fastrand::Rng;

/// A little less than a file may have.
const MAX_DEPTH: usize = 240;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    ManyRows,
    LongArrays,
    LongStrings,
    WideDocuments,
    WideObjects,
    NamesAsData,
    DeepObjects,
    /// Nine in ten documents have the same keys, and one has a long array and a long string.
    Skew,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Size {
    /// 1 gives some hundred KB, and 100 some ten MB.
    pub unit: usize,
    /// How many times as large it is in its shape's own way.
    pub factor: usize,
}

struct Dimensions {
    rows: usize,
    items: usize,
    text: usize,
    /// More fields in the document, and in `o`.
    fields: usize,
    inner_fields: usize,
    /// How many names the fields of `o` choose from.
    names: usize,
    depth: usize,
}

impl Shape {
    pub const ALL: [Shape; 8] = [
        Shape::ManyRows,
        Shape::LongArrays,
        Shape::LongStrings,
        Shape::WideDocuments,
        Shape::WideObjects,
        Shape::NamesAsData,
        Shape::DeepObjects,
        Shape::Skew,
    ];

    fn dimensions(self, Size { unit, factor }: Size) -> Dimensions {
        // Where documents are large, the unit adds both to their number and to their size.
        let side = unit.isqrt();
        let mut dimensions = Dimensions {
            rows: 200 * unit * factor,
            items: 3,
            text: 16,
            fields: 0,
            inner_fields: 2,
            names: 1,
            depth: 0,
        };
        match self {
            Shape::ManyRows | Shape::Skew => {}
            Shape::NamesAsData => dimensions.names = dimensions.rows,
            Shape::LongArrays => {
                dimensions.rows = 2 * side;
                dimensions.items = 500 * side * factor;
            }
            Shape::LongStrings => {
                dimensions.rows = 60 * side;
                dimensions.text = 2000 * side * factor;
            }
            Shape::WideDocuments => {
                dimensions.rows = 10 * side;
                dimensions.fields = 200 * side * factor;
            }
            Shape::WideObjects => {
                dimensions.rows = 10 * side;
                dimensions.inner_fields = 200 * side * factor;
            }
            Shape::DeepObjects => {
                dimensions.rows = 100 * unit;
                dimensions.depth = MAX_DEPTH.min(15 * factor);
            }
        }
        dimensions
    }

    /// Writes the collection as JSON Lines. The same shape and size give the same bytes.
    pub fn write(self, size: Size, out: &mut impl Write) -> io::Result<()> {
        let mut rng = Rng::with_seed(1);
        let usual = self.dimensions(size);
        let outlier = Dimensions {
            items: usual.rows / 2,
            text: 10 * usual.rows,
            ..usual
        };
        for id in 0..usual.rows {
            let is_skewed = self == Shape::Skew;
            let is_common = is_skewed && rng.u8(..10) > 0;
            let (group, other) = if is_common {
                (0, 1)
            } else {
                (rng.usize(..50), rng.usize(..usual.rows))
            };
            let parent = id as i64 / 8 - 1;
            let number = rng.f64();
            write!(
                out,
                r#"{{"_id":{id},"g":{group},"u":{other},"up":{parent},"x":{number:?}"#
            )?;
            let dimensions = if is_skewed && id == 1 {
                &outlier
            } else {
                &usual
            };
            dimensions.write_fields(&mut rng, out)?;
            writeln!(out, "}}")?;
        }
        Ok(())
    }
}

impl Dimensions {
    fn write_fields(&self, rng: &mut Rng, out: &mut impl Write) -> io::Result<()> {
        // Strings differ only at their ends, which is the worst case for comparing them.
        let prefix = "some words, ".repeat(self.text / 12);
        write!(out, r#","s":"{prefix}{}""#, rng.u32(..))?;
        let mut list = |count: usize, item: &mut dyn FnMut(&mut Rng, usize) -> String| {
            let items: Vec<_> = (0..count).map(|index| item(rng, index)).collect();
            items.join(",")
        };
        let ints = list(self.items, &mut |rng, _| {
            rng.usize(..self.items).to_string()
        });
        let objects = list(self.items, &mut |rng, index| {
            format!(r#"{{"k":{},"t":"t{index}"}}"#, rng.usize(..self.items))
        });
        let inner = list(self.inner_fields, &mut |rng, index| {
            format!(r#""n{}_{index}":{}"#, rng.usize(..self.names), rng.u8(..))
        });
        let opening = r#"{"d":[{"d":"#.repeat(self.depth / 3);
        let closing = "}]}".repeat(self.depth / 3);
        write!(
            out,
            r#","a":[{ints}],"b":[{objects}],"o":{{{inner},"d":{opening}{}{closing}}}"#,
            rng.u16(..)
        )?;
        (0..self.fields).try_for_each(|index| write!(out, r#","f{index}":{}"#, rng.u8(..)))
    }
}
