//! Nearly every stage starts from a path such as `$a.b`. Objects that are still BSON are opened only as far as it
//! leads.

use aggrow_value::{Constant, Name, PathSet, Type, Value};
use arrow::array::{ByteView, MAX_INLINE_VIEW_LEN};

use crate::layout::column::CHECKED;
use crate::{Builder, Column, Kind};

impl Column {
    /// Only those paths, with BSON opened into columns as far as they lead.
    pub fn project(&self, paths: &PathSet) -> Column {
        match self {
            _ if *paths == PathSet::Whole => self.clone(),
            Column::Object(objects) => objects
                .filter_map(|name, child| Some(child.project(paths.get(name)?)))
                .into(),
            Column::Document(_) if let Some(repeats) = self.repeats() => {
                let distinct = self.take(&repeats.distinct_rows());
                distinct.project(paths).take(&repeats.places())
            }
            Column::Document(documents) => {
                let mut builder = Builder::new(paths);
                for (row, &view) in documents.views().iter().enumerate() {
                    // What follows a document in its buffer lets it be read in whole vectors.
                    let ByteView {
                        length,
                        buffer_index,
                        offset,
                        ..
                    } = view.into();
                    let bytes = match length {
                        ..=MAX_INLINE_VIEW_LEN => documents.value(row),
                        _ => &documents.data_buffers()[buffer_index as usize][offset as usize..],
                    };
                    builder
                        .push_bson_from(Type::Object, bytes, length as usize, None)
                        .expect(CHECKED);
                }
                builder.finish()
            }
            Column::Array(arrays) => arrays.map_items(|items| items.project(paths)),
            Column::Mixed(_) => self.map_parts(|part| part.project(paths)),
            _ => self.clone(),
        }
    }

    /// Only what is at one path: see [`Column::project`].
    pub fn project_path(&self, path: &[Name]) -> Column {
        let mut paths = PathSet::NONE;
        paths.insert(path);
        self.project(&paths)
    }

    /// What is at a path of objects. It is missing where the path meets anything else, an array too.
    pub fn descend(&self, path: &[Name]) -> Column {
        self.follow(path, false)
    }

    /// What an expression's path gives: over an array, the array of what is at the path in each of its objects.
    pub fn path(&self, path: &[Name]) -> Column {
        self.follow(path, true)
    }

    fn follow(&self, path: &[Name], maps_arrays: bool) -> Column {
        let Some((name, rest)) = path.split_first() else {
            return self.clone();
        };
        match self {
            Column::Object(objects) if let Some(child) = objects.get(name) => {
                child.follow(rest, maps_arrays)
            }
            Column::Document(documents) if !documents.views().is_empty() => {
                self.project_path(path).follow(path, maps_arrays)
            }
            Column::Mixed(_) => self.map_parts(|part| part.follow(path, maps_arrays)),
            Column::Array(arrays) if maps_arrays => {
                let arrays = arrays.trimmed();
                let found = arrays
                    .shared_items()
                    .map_parts(|part| part.follow_objects(path));
                arrays.with_some_items(&found, &found.mask_kinds(|kind| kind != Kind::Missing))
            }
            Column::Constant(constant, len)
                if matches!(constant.get(), Value::Object(_) | Value::Array(_)) =>
            {
                let one = Column::from_iter([constant.get()]).follow(path, maps_arrays);
                Column::Constant(one.constant(0), *len)
            }
            _ => Column::missing(self.len()),
        }
    }

    /// A path does not look into an array directly inside an array.
    fn follow_objects(&self, path: &[Name]) -> Column {
        if self.kind() == Some(Kind::Array) {
            Column::missing(self.len())
        } else {
            self.follow(path, true)
        }
    }

    /// A copy of one row.
    pub fn constant(&self, row: usize) -> Constant {
        Constant::new(self.value(row, &aggrow_value::Arena::new()))
    }

    /// Whether any row has an array on the path or at its end.
    pub fn meets_array(&self, path: &[Name]) -> bool {
        match (self, path) {
            (Column::Mixed(mixed), _) => mixed.children().any(|(_, child)| child.meets_array(path)),
            (Column::Object(objects), [name, rest @ ..]) => objects
                .get(name)
                .is_some_and(|child| child.meets_array(rest)),
            (Column::Document(_) | Column::Constant(..), [name, rest @ ..])
                if self.kind() == Some(Kind::Document) =>
            {
                self.descend(std::slice::from_ref(name)).meets_array(rest)
            }
            _ => self.kind() == Some(Kind::Array),
        }
    }
}
