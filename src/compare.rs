//! `aggrow compare`, for one pipeline or a folder of them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use aggrow::{Catalog, Format};
use aggrow_compare::report::{DEBUG_BUILD, Entry, Report};
use aggrow_compare::{Outcome, Server, Subject, Trouble};
use aggrow_engine::printable;
use tempfile::TempDir;

use crate::arguments::CompareArguments;
use crate::failure::Failure;
use crate::sources::{Sources, is_same_file};
use crate::terminal::warning;

/// The exit status of a process that SIGINT ended.
const INTERRUPTED: i32 = 130;

type Render = fn(&Report) -> String;

fn renderer(path: &Path) -> Result<Render, Failure> {
    match path.extension().and_then(|ending| ending.to_str()) {
        Some("json") => Ok(Report::json),
        Some("md") => Ok(Report::markdown),
        Some("html" | "htm") => Ok(Report::html),
        _ => Err(Failure::Usage(format!(
            "{path:?} ends in neither .json, .md nor .html"
        ))),
    }
}

/// The format of a saved answer, which keeps every type.
fn record_format(record: &Path) -> Format {
    match Format::of_path(record) {
        Some(lossless @ (Format::Bson | Format::Parquet | Format::Arrow)) => lossless,
        _ => Format::Canonical,
    }
}

/// The visible files of a folder, by name.
fn files(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|cause| Failure::io(folder, &cause))?;
    files.retain(|file| file.is_file() && !stem(file).starts_with('.'));
    files.sort();
    Ok(files)
}

fn stem(path: &Path) -> String {
    path.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// Both sides read the input, so what can be read only once is saved first.
fn save_pipes(inputs: &mut [PathBuf], folder: &TempDir) -> io::Result<()> {
    for (number, input) in inputs.iter_mut().enumerate() {
        let copy = folder.path().join(format!("pipe-{number}"));
        let is_stdin = input == Path::new("-");
        if is_stdin {
            io::copy(&mut io::stdin(), &mut File::create(&copy)?)?;
        } else if input.exists() && !input.is_file() && !input.is_dir() {
            io::copy(&mut File::open(&input)?, &mut File::create(&copy)?)?;
        } else {
            continue;
        }
        *input = copy;
    }
    Ok(())
}

impl CompareArguments {
    /// As `diff` does, it fails with 1 for a difference and with 2 for trouble.
    pub fn run(mut self) -> Result<(), Failure> {
        let pipes = tempfile::tempdir()
            .and_then(|folder| save_pipes(&mut self.query.inputs, &folder).map(|()| folder));
        let outcome = pipes
            .map_err(Trouble::from)
            .map_err(Failure::from)
            .and_then(|pipes| self.compare(pipes.path()));
        outcome.map_err(|failure| match failure {
            Failure::Engine(error) => Failure::Usage(error.to_string()),
            Failure::Fault(_, message) => Failure::Usage(message),
            other => other,
        })
    }

    fn compare(&self, pipes: &Path) -> Result<(), Failure> {
        let given = Path::new(&self.query.pipeline);
        let catalog = self.query.catalog()?;
        let renderers = self
            .reports
            .iter()
            .map(|path| renderer(path))
            .collect::<Result<Vec<_>, _>>()?;
        let mut pipelines = if given.is_dir() {
            files(given)?
        } else {
            vec![given.to_owned()]
        };
        pipelines.retain(|path| {
            !given.is_dir()
                || path.extension().is_some_and(|ending| {
                    ["js", "json", "bson"].iter().any(|known| ending == *known)
                })
        });
        if pipelines.is_empty() {
            return Err(Failure::Usage(format!(
                "{given:?} has no .js, .json or .bson file"
            )));
        }
        self.check_targets(&catalog, &pipelines)?;
        let mut server = self
            .mongodb
            .as_deref()
            .map(|uri| self.connect(uri, pipes))
            .transpose()?;
        let mut report = Report {
            server: server
                .as_ref()
                .map(|server| (server.version.clone(), server.is_debug_build)),
            ..Report::default()
        };
        for pipeline in &pipelines {
            let outcome = match self.one(pipeline, &catalog, server.as_mut()) {
                Err(failure) if given.is_dir() => Err(Trouble(failure.text())),
                outcome => Ok(outcome?),
            };
            outcome
                .iter()
                .flat_map(|outcome| &outcome.warnings)
                .for_each(|text| warning(text));
            let name = if pipeline.is_file() {
                printable(&stem(pipeline))
            } else {
                "pipeline".to_owned()
            };
            report.entries.push(Entry { name, outcome });
        }
        if let Some(Err(name)) = server
            .as_ref()
            .and_then(|server| Some(server.scratch.as_ref()?.remove()))
        {
            warning(&format!("the scratch database {name} could not be removed"));
        }
        _ = io::stdout().write_all(
            if given.is_dir() {
                report.table()
            } else {
                report.text()
            }
            .as_bytes(),
        );
        for (path, render) in self.reports.iter().zip(renderers) {
            fs::write(path, render(&report)).map_err(|cause| Failure::io(path, &cause))?;
        }
        let status = |entry: &Entry| {
            entry
                .outcome
                .as_ref()
                .map_or(2, |outcome| (!outcome.verdict.agrees()).into())
        };
        report
            .entries
            .iter()
            .map(status)
            .max()
            .filter(|&status| status > 0)
            .map_or(Ok(()), |status| Err(Failure::Status(status)))
    }

    /// Refuses before any work what would be refused after it, or would destroy a file that it needs.
    fn check_targets(&self, catalog: &Catalog, pipelines: &[PathBuf]) -> Result<(), Failure> {
        let answers = match &self.expected {
            Some(folder) if folder.is_dir() => files(folder)?,
            file => Vec::from_iter(file.clone()),
        };
        let is_answer = |file: &&PathBuf| {
            !self.is_suite()
                || pipelines
                    .iter()
                    .any(|pipeline| stem(pipeline) == stem(file))
        };
        let inputs: Vec<PathBuf> = answers.iter().filter(is_answer).cloned().collect();
        let sources = Sources {
            catalog,
            inputs: &inputs,
            pipelines,
        };
        let records: Vec<PathBuf> = pipelines
            .iter()
            .filter_map(|pipeline| self.record_of(pipeline))
            .collect();
        for record in &records {
            record_format(record).check_path(record)?;
            if self
                .reports
                .iter()
                .any(|report| report == record || is_same_file(report, record))
            {
                return Err(Failure::Usage(format!(
                    "{record:?} cannot be both the record and a report"
                )));
            }
        }
        for target in records.iter().chain(&self.reports) {
            sources.protect(target)?;
            if target
                .metadata()
                .is_ok_and(|file| file.permissions().readonly())
            {
                return Err(Failure::Usage(format!(
                    "{target:?} is read-only, and will not be overwritten"
                )));
            }
        }
        Ok(())
    }

    fn connect(&self, uri: &str, pipes: &Path) -> Result<Server, Failure> {
        let server = Server::connect(
            uri,
            self.existing
                .then_some(self.query.reading.database.as_deref()),
        )?;
        let scratch = server.scratch.clone();
        let pipes = pipes.to_owned();
        let interrupt = move || {
            // Holding these keeps the main thread from reporting what the removal does to its query.
            let _streams = (io::stdout().lock(), io::stderr().lock());
            if let Some(Err(name)) = scratch.as_ref().map(|scratch| scratch.remove()) {
                warning(&format!("the scratch database {name} could not be removed"));
            }
            _ = fs::remove_dir_all(&pipes);
            std::process::exit(INTERRUPTED)
        };
        ctrlc::set_handler(interrupt).map_err(Trouble::from)?;
        if server.is_debug_build && self.runs > 0 {
            warning(DEBUG_BUILD);
        }
        Ok(server)
    }

    fn is_suite(&self) -> bool {
        Path::new(&self.query.pipeline).is_dir()
    }

    fn record_of(&self, pipeline: &Path) -> Option<PathBuf> {
        let record = self.record.as_ref()?;
        Some(if self.is_suite() {
            record.join(stem(pipeline) + ".bson")
        } else {
            record.clone()
        })
    }

    fn one(
        &self,
        path: &Path,
        catalog: &Catalog,
        server: Option<&mut Server>,
    ) -> Result<Outcome, Failure> {
        let engine = self.query.engine();
        let last = self.query.last_query(&path.to_string_lossy(), catalog)?;
        let subject = Subject {
            engine: &engine,
            pipeline: &last.pipeline,
            catalog: &last.catalog,
        };
        let Some(server) = server else {
            let mut expected = self.expected.clone().expect("clap requires one of the two");
            if self.is_suite() {
                let found = files(&expected)?
                    .into_iter()
                    .find(|file| stem(file) == stem(path));
                expected = found
                    .ok_or_else(|| Failure::Usage(format!("{expected:?} has no answer for it")))?;
            }
            return Ok(subject.against_file(&expected)?);
        };
        let (outcome, answer) = subject.against_server(server, self.runs)?;
        if let Some(record) = self.record_of(path) {
            self.record
                .iter()
                .filter(|_| self.is_suite())
                .try_for_each(fs::create_dir_all)
                .map_err(Trouble::from)?;
            answer.save(record_format(&record), &record)?;
        }
        Ok(outcome)
    }
}
