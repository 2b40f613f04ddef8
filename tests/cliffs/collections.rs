//! The files of the shapes, each made when it is first needed.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use aggrow::Format;

use super::shapes::{Shape, Size};

/// The file of a collection in that folder. `convert` makes a file of another format from one of JSON Lines.
pub fn collection(
    folder: &Path,
    shape: Shape,
    size: Size,
    format: Format,
    convert: impl FnOnce(&Path, &Path),
) -> PathBuf {
    let stem = format!("{shape:?}-{}-{}", size.unit, size.factor);
    let path = |format: Format| folder.join(format!("{stem}.{}", format.name()));
    let text = path(Format::Json);
    if !text.exists() {
        let mut file = BufWriter::new(File::create(&text).unwrap());
        shape.write(size, &mut file).unwrap();
        file.flush().unwrap();
    }
    if !path(format).exists() {
        convert(&text, &path(format));
    }
    path(format)
}
