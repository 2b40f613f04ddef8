//! Where names are data, a profile would take a hundred times the memory of its documents. So it has a fixed room, and
//! what finds none is only counted: a name among the `others` of its object, an object or an array as unopened.
//!
//! Nothing gives room back, so a path that was refused once always is, and one that was admitted has all its values.

/// The room of a whole result: some 30,000 paths.
const MAX_BYTES: usize = 24 << 20;

/// About what each takes, with the spare capacity of its vectors and tables.
const FIELD_BYTES: usize = 512;
const OBJECTS_BYTES: usize = 1536;
const ITEMS_BYTES: usize = 256;
const SHAPE_BYTES: usize = 64;
/// A name is held twice, and writers spell out the whole path, more than once.
const PATH_COPIES: usize = 4;

/// How many sixths of the room may be in use when something more is admitted. A map in one field so leaves room for
/// the fields that appear after it.
const TOP_LEVEL_SIXTHS: usize = 6;
const NESTED_SIXTHS: usize = 5;
const CROWDED_SIXTHS: usize = 3;
/// What is below an object with more names than this is crowded.
const FEW_NAMES: usize = 64;

pub struct Room {
    bytes: usize,
    path_bytes: usize,
    /// Field orders have a third as much again to themselves.
    shape_bytes: usize,
    /// Whether the profile is of no use once anything has been refused.
    is_all_or_nothing: bool,
    has_refused: bool,
    /// How many items of arrays have been seen.
    pub items: usize,
}

/// Where in the documents some values are.
#[derive(Clone, Copy)]
pub struct Location {
    path_bytes: usize,
    sixths: usize,
}

impl Location {
    pub const ROOT: Location = Location {
        path_bytes: 0,
        sixths: TOP_LEVEL_SIXTHS,
    };

    /// That of a field, in objects that have so many names between them.
    #[inline]
    pub fn field(self, name: &[u8], names: usize) -> Location {
        let sixths = if names > FEW_NAMES {
            CROWDED_SIXTHS
        } else {
            NESTED_SIXTHS
        };
        Location {
            path_bytes: self.path_bytes + name.len() + 1,
            sixths: sixths.min(self.sixths),
        }
    }

    /// That of the fields which are not told apart.
    pub fn others(self) -> Location {
        self.field(b"*", 0)
    }
}

impl Room {
    pub fn of_result() -> Room {
        Room::of(MAX_BYTES)
    }

    /// Many batches are under way at once, so the profile of one may not be much larger than the batch.
    pub fn of_batch(bson_bytes: usize) -> Room {
        Room {
            is_all_or_nothing: true,
            ..Room::of(MAX_BYTES.min(3 * bson_bytes + 8 * FIELD_BYTES))
        }
    }

    fn of(bytes: usize) -> Room {
        Room {
            bytes,
            path_bytes: 0,
            shape_bytes: 0,
            is_all_or_nothing: false,
            has_refused: false,
            items: 0,
        }
    }

    pub fn used_bytes(&self) -> usize {
        self.path_bytes + self.shape_bytes
    }

    /// Whether there is no point in going on.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.is_all_or_nothing && self.has_refused
    }

    pub fn refuse(&mut self) {
        self.has_refused = true;
    }

    /// `at` is the location of the objects.
    pub fn admits_field(&mut self, name: &[u8], at: Location) -> bool {
        self.admits(FIELD_BYTES + PATH_COPIES * (at.path_bytes + name.len()), at)
    }

    pub fn admits_objects(&mut self, at: Location) -> bool {
        self.admits(OBJECTS_BYTES, at)
    }

    pub fn admits_items(&mut self, at: Location) -> bool {
        self.admits(ITEMS_BYTES + PATH_COPIES * at.path_bytes, at)
    }

    fn admits(&mut self, bytes: usize, at: Location) -> bool {
        let fits = self.path_bytes + bytes <= self.bytes / TOP_LEVEL_SIXTHS * at.sixths;
        self.path_bytes += if fits { bytes } else { 0 };
        self.has_refused |= !fits;
        fits
    }

    pub fn admits_shape(&mut self, shape: &[u32]) -> bool {
        let bytes = SHAPE_BYTES + size_of_val(shape);
        let fits = self.shape_bytes + bytes <= self.bytes / 3;
        self.shape_bytes += if fits { bytes } else { 0 };
        self.has_refused |= !fits;
        fits
    }
}
