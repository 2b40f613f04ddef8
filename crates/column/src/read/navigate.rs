//! Nearly every stage starts from a path such as `$a.b`. Objects that are still BSON are opened only as far as it
//! leads.

use aggrow_value::{Code, Constant, Name, PathSet, Result, Type, Value, ensure};
use arrow::array::{BinaryViewArray, ByteView, MAX_INLINE_VIEW_LEN};

use crate::build::object_builder::MAX_OPEN_FIELDS;
use crate::build::splice;
use crate::layout::column::CHECKED;
use crate::{Builder, Column, Kind, ObjectBuilder, Objects, Threshold};

/// With more fields than this for each row, making their columns costs more than filling them.
const FIELDS_PER_ROW: usize = 4;

/// Documents that are edited as BSON may grow to this size, or to this many times what they held.
const MAX_COPIED_BYTES: Threshold = Threshold::new(4 << 20, 64 << 10);
const MAX_GROWTH: usize = 4;

/// BSON gives each row a copy of what the rows share. Where that is too much, the caller must edit fewer at once.
fn check_copies(rows: usize, written_bytes: usize, held_bytes: usize) -> Result<()> {
    ensure!(
        rows <= 1 || written_bytes <= MAX_COPIED_BYTES.get().max(MAX_GROWTH * held_bytes),
        Code::EXCEEDED_MEMORY_LIMIT,
        "the documents are too large to be edited in one batch"
    );
    Ok(())
}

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

    /// Changes a uniform column of objects, as columns. `edit` also gets the number of the first row that it sees:
    /// documents with little in common are opened a few at a time, and closed again. That fails with code 146 if
    /// it would copy too much that the rows share.
    pub fn edit_objects(
        &self,
        edit: &mut dyn FnMut(Objects, usize) -> Result<Column>,
    ) -> Result<Column> {
        self.edit_from(0, edit)
    }

    /// The same for an `edit` that changes, adds or drops only the fields of those names, and leaves them in order. It
    /// may be shown no others, and may be called again for the same rows.
    pub fn edit_fields(
        &self,
        names: &[&Name],
        edit: &mut dyn FnMut(Objects, usize) -> Result<Column>,
    ) -> Result<Column> {
        let Column::Document(documents) = self else {
            return self.edit_objects(edit);
        };
        match self.opened_if_narrow() {
            Some(objects) => edit(objects, 0),
            None => self.edit_by_splicing(documents, names, edit),
        }
    }

    /// The same for an `edit` that changes or drops only fields that hold objects or arrays.
    pub fn edit_containers(
        &self,
        edit: &mut dyn FnMut(Objects, usize) -> Result<Column>,
    ) -> Result<Column> {
        let Column::Document(documents) = self else {
            return self.edit_objects(edit);
        };
        if let Some(objects) = self.opened_if_narrow() {
            return edit(objects, 0);
        }
        match splice::container_names(documents, MAX_OPEN_FIELDS) {
            Some(names) => self.edit_by_splicing(documents, &Vec::from_iter(&names), edit),
            None => self.edit_objects(edit),
        }
    }

    fn opened_if_narrow(&self) -> Option<Objects> {
        self.opened(MAX_OPEN_FIELDS.max(FIELDS_PER_ROW * self.len()))
    }

    fn edit_by_splicing(
        &self,
        documents: &BinaryViewArray,
        names: &[&Name],
        edit: &mut dyn FnMut(Objects, usize) -> Result<Column>,
    ) -> Result<Column> {
        check_copies(self.len(), self.written_bytes(), self.bytes())?;
        let edited = edit(splice::opened(documents, names), 0)?;
        match splice::spliced(documents, names, &edited) {
            Some(spliced) => Ok(spliced),
            None => self.edit_objects(edit),
        }
    }

    /// BSON documents as columns, unless they have too little in common or more than `most` names. One that rows share
    /// is opened once, however wide it is.
    fn opened(&self, most: usize) -> Option<Objects> {
        let Column::Document(documents) = self else {
            return None;
        };
        let Some(repeats) = self.repeats() else {
            return ObjectBuilder::open(documents, most);
        };
        let distinct = self.take(&repeats.distinct_rows()).opened(usize::MAX)?;
        Some(distinct.take(&repeats.places()))
    }

    fn edit_from(
        &self,
        start: usize,
        edit: &mut dyn FnMut(Objects, usize) -> Result<Column>,
    ) -> Result<Column> {
        match self.expanded() {
            Column::Object(objects) => edit(Objects::clone(&objects), start),
            documents if let Some(objects) = documents.opened(usize::MAX) => edit(objects, start),
            wide => {
                let half = wide.len() / 2;
                let first = wide.slice(0..half).edit_from(start, edit)?;
                let second = wide.slice(half..wide.len()).edit_from(start + half, edit)?;
                let halves = [first, second];
                check_copies(
                    wide.len(),
                    halves.iter().map(Column::written_bytes).sum(),
                    wide.bytes(),
                )?;
                Ok(Column::concat(&halves.map(|half| half.closed())))
            }
        }
    }
}
