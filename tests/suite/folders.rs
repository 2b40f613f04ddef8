//! Which files a folder, a glob or several paths stand for.

mod databases;
mod partitions;

use std::fs;
use std::path::PathBuf;

use aggrow::{Catalog, Format};
use aggrow_value::Arena;
use tempfile::TempDir;

use crate::cluster::{layout, run_as_job};
use crate::command::{Outcome, aggrow};
use crate::harness::{assert_same, catalog_of, converted, engine, engines, gzip, run};
use crate::inputs::parse;

/// A temporary folder of files.
struct Folder(TempDir);

impl Folder {
    /// Each text is written in the format that its name's ending says.
    fn of(files: &[(&str, &str)]) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        for (name, text) in files {
            folder.write(name, &encoded(name, text));
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: &[u8]) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[cfg(unix)]
    fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    fn inputs(&self, paths: &[&str]) -> aggrow::Result<Catalog> {
        let mut catalog = Catalog::new();
        for path in paths {
            catalog.add_input(self.path(path))?;
        }
        Ok(catalog)
    }

    /// What a shell makes of `FOLDER/*`.
    fn listed(&self, folder: &str) -> aggrow::Result<Catalog> {
        let name = |entry: fs::DirEntry| format!("{folder}/{}", entry.file_name().display());
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut paths: Vec<String> = entries.map(|entry| name(entry.unwrap())).collect();
        paths.sort();
        self.inputs(&Vec::from_iter(paths.iter().map(String::as_str)))
    }

    fn database(&self, path: &str) -> aggrow::Result<Catalog> {
        let mut catalog = Catalog::new();
        catalog.set_database(self.path(path))?;
        Ok(catalog)
    }
}

fn encoded(name: &str, text: &str) -> Vec<u8> {
    let as_format = |format| {
        let scratch = tempfile::tempdir().unwrap();
        let catalog = catalog_of(scratch.path(), "in.json", text.as_bytes());
        converted(&engine(1, 64), &catalog, format)
    };
    match name.rsplit_once('.') {
        Some((inner, "gz")) => gzip(&encoded(inner, text)),
        Some((_, "bson")) => as_format(Format::Bson),
        Some((_, "parquet")) => as_format(Format::Parquet),
        _ => text.into(),
    }
}

/// Under every setting, and as a job.
#[track_caller]
fn gives(catalog: aggrow::Result<Catalog>, pipeline: &str, expected: &str) {
    let arena = Arena::new();
    let catalog = catalog.unwrap();
    let expected = parse(expected, &arena);
    for engine in engines() {
        let found = run(&engine, pipeline, &catalog, &arena).unwrap();
        assert_same(&found, expected, pipeline);
    }
    let job = run_as_job(&engine(1, 64), pipeline, &catalog, layout(2, 150), &arena);
    assert_same(&job.unwrap().0, expected, pipeline);
}

#[track_caller]
fn fails(catalog: aggrow::Result<Catalog>, pipeline: &str, words: &str) -> i32 {
    let arena = Arena::new();
    let error = catalog
        .and_then(|catalog| run(&engine(2, 64), pipeline, &catalog, &arena))
        .unwrap_err();
    assert!(error.message().contains(words), "{pipeline}: {error}");
    error.code()
}

#[test]
fn every_file_is_read_by_its_content() {
    let folder = Folder::of(&[
        ("p/_2024.json", "{n: 1}"),
        ("p/a.csv", "n,o\n2,\n"),
        ("p/a.csv.1", "n,o\n3,\n"),
        ("p/app.log-20240105.gz", "{n: 4}"),
        ("p/b.txt", "n,o\n5,6\n7,8\n"),
        ("p/deep/part-00003", "{n: 6}"),
        ("p/empty", ""),
        ("p/license_plates.txt", "{n: 7}"),
        ("p/photos.metadata.json", "{n: 8}"),
        ("p/prelude.json", "{n: 9}"),
    ]);
    folder.write("p/000000_0", &encoded("a.parquet", "{n: 0}"));
    let all = "[{$group: {_id: 0, n: {$push: '$n'}}}]";
    for path in ["p", "p/", "p/*", "p/**", "p/**/*", "[p]"] {
        let expected = "[{_id: 0, n: [0, 1, 2, 3, 4, 5, 7, 6, 7, 8, 9]}]";
        gives(folder.inputs(&[path]), all, expected);
    }
    gives(folder.inputs(&["p/*/"]), all, "[{_id: 0, n: [6]}]");
}

#[test]
fn known_files_without_data_are_left_out_unless_asked_for() {
    let folder = Folder::of(&[("p/a.json", "{n: 1}")]);
    let others = "_SUCCESS _metadata _common_metadata _committed_7 .a.json.crc a.json.md5 SHA256SUMS README readme.txt \
        LICENSE-MIT licence.txt notes.md a.json~ #a.json# a.json.bak ~$a.csv Thumbs.db d_$folder$ \
        _temporary/0/a.json .git/a.json __MACOSX/a.json";
    for name in others.split_whitespace() {
        folder.write(&format!("p/{name}"), b"{n: 2}");
    }
    for path in ["p", "p/*", "p/**/*.json", "p/a*"] {
        gives(folder.inputs(&[path]), "[]", "[{n: 1}]");
    }
    let names = folder.database("p").unwrap().collection_names().unwrap();
    assert_eq!(names, ["a"]);
    for path in ["p/a.json~", "p/*.bak", "p/.*/*", "p/_temporary/*/*.json"] {
        gives(folder.inputs(&[path]), "[]", "[{n: 2}]");
    }
    let expanded = ["p/README", "p/_SUCCESS", "p/a.json"];
    gives(folder.inputs(&expanded), "[]", "[{n: 1}]");
    gives(
        folder.inputs(&["p/a.json~", "p/a.json.bak"]),
        "[]",
        "[{n: 2}, {n: 2}]",
    );
    for leftover in ["p/a.json~", "p/_temporary", "p/_temporary/0/a.json"] {
        fails(folder.inputs(&["p/a.json", leftover]), "[]", leftover);
    }
}

#[test]
fn any_other_file_is_an_error_that_names_it() {
    let strays = [
        ("report.pdf", "%PDF-1.4\n1 0 obj\n<< >>\n"),
        ("logo.png", "PNG\r\n\u{1a}\n\0\0\0\rIHDR"),
        (
            "notes.txt",
            "From Ann, on Monday\nDo not edit, please\nThanks, Bo\n",
        ),
        ("load.py", "import os, sys\nimport csv, json\n"),
        ("b.json.part", "{n: 2}"),
        ("_old/a.json", "{n: 2}"),
        ("_manifest", "{n: 2}"),
        ("_metadata.json", "{n: 2}"),
        ("schema.avsc", "{type: 'record'}"),
        ("nb.ipynb", "{cells: []}"),
        ("q.js", "[{$match: {}}]"),
        ("TODO", "fix it, later\nask Bo, too\n"),
    ];
    for data in [
        ("p/a.json", "{n: 1}"),
        ("p/a.csv", "n,o\n1,2\n"),
        ("p/a.0", "{n: 1}"),
    ] {
        for (name, content) in strays {
            let folder = Folder::of(&[data, (&format!("p/{name}"), content)]);
            let entry = name.split('/').next().unwrap();
            fails(folder.inputs(&["p"]), "[]", entry);
            fails(folder.inputs(&["p/*"]), "[]", entry);
            fails(folder.listed("p"), "[]", entry);
            gives(folder.inputs(&["p/a.*"]), "[{$count: 'n'}]", "[{n: 1}]");
        }
    }
}

#[test]
fn files_that_are_not_named_as_data_vouch_for_each_other() {
    for names in [["x.aa", "x.ab"], ["users", "orders"], ["0_0", "0_0_copy_1"]] {
        let folder = Folder::of(&names.map(|name| (name, "{n: 1}")));
        gives(folder.inputs(&[""]), "[]", "[{n: 1}, {n: 1}]");
        folder.write("TODO", b"fix it, later\nask Bo, too\n");
        fails(folder.inputs(&[""]), "[]", "unlike the other files");
    }
}

#[test]
fn a_name_that_extends_another_is_an_error_unless_asked_for() {
    for added in [
        ".backup",
        ".bak2",
        ".bak.1",
        ".download",
        ".txt",
        "-old",
        " copy",
    ] {
        let name = format!("p/a.json{added}");
        let folder = Folder::of(&[("p/a.json", "{n: 1}"), (&name, "{n: 2}")]);
        fails(folder.inputs(&["p"]), "[]", &name);
        fails(folder.inputs(&["p/a*"]), "[]", &name);
        fails(folder.listed("p"), "[]", &name);
        gives(folder.inputs(&[&format!("p/*{added}")]), "[]", "[{n: 2}]");
    }
}

#[test]
fn the_pipelines_own_file_is_not_read_as_documents() {
    let folder = Folder::of(&[("a.json", "{}"), ("q.json", "[{$count: 'n'}]")]);
    let path = |name| folder.path(name).display().to_string();
    let Outcome { status, errors, .. } = aggrow(&["run", &path("q.json"), &path("")], "");
    assert!(status == 2 && errors.contains("own file"), "{errors}");
    let in_database = ["run", &path("q.json"), "--db", &path(""), "--from", "a"];
    assert_eq!(aggrow(&in_database, "").out, "{\"n\":1}\n");
}

#[test]
fn a_faulty_glob_shows_no_password() {
    for password in ["hun[ter2", "**hunter2"] {
        let uri = format!("redis://me:{password}@127.0.0.1:1/shop");
        let Outcome { errors, .. } = aggrow(&["run", "[]", &uri], "");
        assert!(
            errors.contains("no glob") && !errors.contains("ter2"),
            "{errors}"
        );
    }
}

#[test]
fn paths_that_overlap_give_each_file_once() {
    let folder = Folder::of(&[
        ("p/a.json", "{n: 1}"),
        ("p/empty/_SUCCESS", ""),
        ("p/s/b.json", "{n: 2}"),
    ]);
    for paths in [
        &["p", "p/s"][..],
        &["p/*.json", "p/*"],
        &[
            "p",
            "p/a.json",
            "p/empty",
            "p/empty/_SUCCESS",
            "p/s",
            "p/s/b.json",
        ],
    ] {
        gives(folder.inputs(paths), "[]", "[{n: 1}, {n: 2}]");
    }
    fails(folder.inputs(&["p/empty"]), "[]", "no file of documents");
}

#[cfg(unix)]
#[test]
fn a_link_to_a_partition_is_no_partition() {
    let folder = Folder::of(&[("p/k=1/a.json", "{}"), ("p/k=2/a.json", "{}")]);
    folder.link("p/k=0", "k=2");
    let files = ["p/k=0/a.json", "p/k=1/a.json", "p/k=2/a.json"];
    for catalog in [
        folder.inputs(&["p"]),
        folder.listed("p"),
        folder.inputs(&files),
    ] {
        gives(catalog, "[]", "[{k: 1}, {k: 2}]");
    }
}

#[cfg(unix)]
#[test]
fn links_never_multiply_documents() {
    let folder = Folder::of(&[
        ("p/k=1/a.json", "{n: 1}"),
        ("elsewhere/b.json", "{n: 2}"),
        ("unrelated.json", "{n: 3}"),
    ]);
    for (name, target) in [
        ("p/current", "."),
        ("p/up", ".."),
        ("p/first", "k=1"),
        ("p/a-latest.json", "k=1/a.json"),
        ("p/more", "../elsewhere"),
        ("p/more-again", "../elsewhere"),
        ("elsewhere/back", "../p"),
    ] {
        folder.link(name, target);
    }
    fs::hard_link(folder.path("p/k=1/a.json"), folder.path("p/hard.json")).unwrap();
    for path in ["p", "p/*", "p/**/*.json"] {
        gives(folder.inputs(&[path]), "[]", "[{n: 1, k: 1}, {n: 2}]");
    }
    gives(folder.listed("p"), "[]", "[{n: 1, k: 1}, {n: 2}]");
    let above = ["p/k=1/a.json", "p/up/unrelated.json"];
    fails(folder.inputs(&above), "[]", "unrelated.json");
    let expanded = ["p/first/a.json", "p/k=1/a.json"];
    gives(folder.inputs(&expanded), "[]", "[{n: 1, k: 1}]");
    let twice = ["unrelated.json", "unrelated.json"];
    gives(folder.inputs(&twice), "[]", "[{n: 3}, {n: 3}]");

    folder.link("p/lost.json", "nowhere");
    fails(folder.inputs(&["p"]), "[]", "lost.json");
}

#[test]
fn equal_files_of_two_partitions_may_be_linked() {
    let folder = Folder::of(&[("p/k=1/a.json", "{}"), ("p/k=2/_SUCCESS", "")]);
    fs::hard_link(folder.path("p/k=1/a.json"), folder.path("p/k=2/a.json")).unwrap();
    gives(folder.inputs(&["p"]), "[]", "[{k: 1}, {k: 2}]");
}

#[test]
fn a_file_and_its_compressed_copy_count_once() {
    let long = "{n: 1}\n".repeat(20_000);
    let folder = Folder::of(&[
        ("same/a.json", &long),
        ("same/a.json.gz", &long),
        ("same/a.gz", &long),
        ("grown/a.json", "{n: 1} {n: 2}"),
        ("grown/a.json.gz", "{n: 1}"),
    ]);
    let count = "db.a.aggregate([{$count: 'n'}])";
    let arena = Arena::new();
    for catalog in [
        folder.inputs(&["same"]),
        folder.inputs(&["same/a.json.gz", "same/a.json"]),
        folder.database("same"),
    ] {
        let found = run(&engine(2, 8192), count, &catalog.unwrap(), &arena).unwrap();
        assert_same(&found, parse("[{n: 20000}]", &arena), count);
    }
    fails(folder.inputs(&["grown"]), count, "a.json.gz");
    fails(folder.database("grown"), count, "a.json.gz");
}

#[test]
fn a_table_with_a_log_is_refused_however_it_is_reached() {
    for (log, name) in [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("metadata/00001-9c1f.gz.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark stream"),
    ] {
        let folder = Folder::of(&[
            (&format!("lake/t/{log}"), "{}"),
            ("lake/t/data/k=1/a.parquet", "{n: 1}"),
            ("lake/t/data/k=1/b.parquet", "{n: 2}"),
            ("lake/t/data/0101/1100/c.parquet", "{n: 3}"),
            ("lake/other.csv", "n,o\n3,4\n"),
        ]);
        let files = ["lake/t/data/k=1/a.parquet", "lake/t/data/k=1/b.parquet"];
        let reaching = "lake lake/t lake/t/data lake/t/data/k=1 lake/* lake/**/*.parquet lake/t/data/*/a* \
            lake/t/data/0101/1100 lake/t/data/0101/*/*";
        for path in reaching.split(' ') {
            assert_eq!(fails(folder.inputs(&[path]), "[]", name), 238, "{path}");
        }
        fails(folder.inputs(&files), "[]", name);
        fails(folder.database("lake/t"), "db.a.aggregate([])", name);
        gives(folder.inputs(&files[..1]), "[]", "[{n: 1, k: 1}]");
        gives(folder.inputs(&["lake/**/*.csv"]), "[]", "[{n: 3, o: 4}]");
        #[cfg(unix)]
        for target in ["../lake/t/data/k=1", "../lake/t/data/k=1/a.parquet"] {
            folder.write("links/_SUCCESS", b"");
            folder.link("links/x", target);
            fails(folder.inputs(&["links"]), "[]", name);
            fs::remove_file(folder.path("links/x")).unwrap();
        }
    }
}
