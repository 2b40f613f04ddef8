//! What is never overwritten, and what is never shown.

mod outputs;
#[cfg(unix)]
mod s3;
mod secrets;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// A folder in which commands run, with the document `{"a": 1}` in `a.json`.
struct Scratch(TempDir);

struct Outcome {
    status: i32,
    out: String,
    errors: String,
}

impl Scratch {
    fn new() -> Scratch {
        let scratch = Scratch(tempfile::tempdir().unwrap());
        scratch.write("a.json", r#"{"a": 1}"#);
        scratch
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn finish(&self, command: &mut Command) -> Outcome {
        let output = command
            .current_dir(&self.0)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        Outcome {
            status: output.status.code().unwrap(),
            out: String::from_utf8(output.stdout).unwrap(),
            errors: String::from_utf8(output.stderr).unwrap(),
        }
    }

    fn aggrow(&self, arguments: &[&str]) -> Outcome {
        self.finish(Command::new(env!("CARGO_BIN_EXE_aggrow")).args(arguments))
    }

    /// The same for words that have no spaces.
    fn run(&self, line: &str) -> Outcome {
        self.aggrow(&Vec::from_iter(line.split(' ')))
    }
}

impl Outcome {
    #[track_caller]
    fn assert_gives(&self, out: &str) {
        assert_eq!((self.status, &*self.out), (0, out), "{}", self.errors);
    }

    #[track_caller]
    fn assert_refuses(&self, cause: &str) {
        assert!(matches!(self.status, 1 | 2), "{}", self.out);
        assert!(self.errors.contains(cause), "{}", self.errors);
    }
}
