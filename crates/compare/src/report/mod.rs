//! Outcomes as text, JSON, Markdown and HTML.

mod html;

use std::fmt::Write;
use std::time::Duration;

use aggrow_engine::printable;
use serde_json::json;

use crate::{Outcome, Timing, Trouble};

pub const DEBUG_BUILD: &str =
    "this MongoDB is a debug build, so its times say little about a release build's";
const COLUMNS: [&str; 7] = [
    "Pipeline",
    "Verdict",
    "Documents",
    "aggrow ms",
    "MongoDB ms",
    "Ratio",
    "Why",
];

#[derive(Default)]
pub struct Report {
    /// Its version, and whether it is a debug build.
    pub server: Option<(String, bool)>,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub name: String,
    pub outcome: Result<Outcome, Trouble>,
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

impl Entry {
    fn verdict(&self) -> &'static str {
        self.outcome
            .as_ref()
            .map_or("trouble", |outcome| outcome.verdict.name())
    }

    fn reason(&self) -> String {
        printable(&match &self.outcome {
            Ok(outcome) => outcome.verdict.reason(),
            Err(Trouble(cause)) => cause.replace('\n', " "),
        })
    }

    /// What a difference shows, and its value.
    fn sides(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.outcome
            .iter()
            .flat_map(|outcome| outcome.verdict.details())
            .map(|(side, text)| (*side, printable(text)))
    }

    fn timing(&self) -> Option<Timing> {
        self.outcome.as_ref().ok()?.timing
    }

    fn cells(&self) -> [String; 7] {
        let count = self
            .outcome
            .as_ref()
            .ok()
            .and_then(|outcome| outcome.documents)
            .map(|count| count.to_string());
        let times = self.timing().map(|timing| {
            let [ours, theirs] =
                [timing.aggrow, timing.mongodb].map(|time| format!("{:.1}", milliseconds(time)));
            [ours, theirs, format!("{:.1}x", timing.ratio())]
        });
        let [ours, theirs, ratio] = times.unwrap_or_default();
        [
            self.name.clone(),
            self.verdict().to_owned(),
            count.unwrap_or_default(),
            ours,
            theirs,
            ratio,
            self.reason(),
        ]
    }

    /// The lines that show a difference.
    fn details(&self) -> String {
        let Ok(outcome) = &self.outcome else {
            return String::new();
        };
        let lines = self
            .sides()
            .map(|(side, text)| format!("  {side:<8} {text}\n"));
        let parting = outcome.parting.as_ref().map(|(number, name)| match number {
            0 => "  The file and the server's collection differ.\n".to_owned(),
            _ => format!("  They part at stage {number}, {name}.\n"),
        });
        lines.chain(parting).collect()
    }
}

impl Report {
    fn load(&self) -> Duration {
        self.entries
            .iter()
            .filter_map(Entry::timing)
            .map(|timing| timing.load)
            .sum()
    }

    fn mean_ratio(&self) -> Option<f64> {
        let logs: Vec<f64> = self
            .entries
            .iter()
            .filter_map(Entry::timing)
            .map(|timing| timing.ratio().ln())
            .collect();
        (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
    }

    /// How the times were taken.
    fn method(&self) -> Option<String> {
        let runs = self.entries.iter().find_map(Entry::timing)?.runs;
        let (version, _) = self.server.as_ref()?;
        let load = self.load().as_secs_f64();
        Some(format!(
            "Medians of {runs} runs after a warm-up. Loading MongoDB {version} took {load:.2} s more."
        ))
    }

    fn summary(&self) -> String {
        let count = |verdict| {
            (
                self.entries
                    .iter()
                    .filter(|entry| entry.verdict() == verdict)
                    .count(),
                verdict,
            )
        };
        let counts = [
            "identical",
            "equivalent",
            "undecided",
            "different",
            "trouble",
        ]
        .map(count)
        .into_iter()
        .filter(|(count, _)| *count > 0);
        let counts = counts
            .map(|(count, verdict)| format!("{count} {verdict}"))
            .collect::<Vec<_>>()
            .join(", ");
        let mean = self
            .mean_ratio()
            .map(|mean| format!(" MongoDB takes {mean:.1} times as long (geometric mean)."));
        format!("{counts}.{}", mean.unwrap_or_default())
    }

    /// The sentences beneath the table.
    fn notes(&self) -> Vec<String> {
        let is_debug = self.method().is_some() && matches!(self.server, Some((_, true)));
        [
            Some(self.summary()),
            self.method(),
            is_debug.then(|| format!("Warning: {DEBUG_BUILD}.")),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// For one pipeline.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for entry in &self.entries {
            let [_, verdict, count, ours, theirs, ratio, reason] = entry.cells();
            _ = write!(
                text,
                "{verdict}: {}\n{}",
                if reason.is_empty() {
                    count + " documents"
                } else {
                    reason
                },
                entry.details()
            );
            if let Some(method) = self.method() {
                _ = writeln!(
                    text,
                    "aggrow {ours} ms, MongoDB {theirs} ms: {ratio}. {method}"
                );
            }
        }
        text
    }

    pub fn table(&self) -> String {
        let rows: Vec<_> = [COLUMNS.map(str::to_owned)]
            .into_iter()
            .chain(self.entries.iter().map(Entry::cells))
            .collect();
        let mut text = String::new();
        for row in &rows {
            let padded = row.iter().enumerate().map(|(column, cell)| {
                let width = rows
                    .iter()
                    .map(|row| row[column].chars().count())
                    .max()
                    .unwrap_or(0);
                if (2..6).contains(&column) {
                    format!("{cell:>width$}")
                } else {
                    format!("{cell:<width$}")
                }
            });
            _ = writeln!(text, "{}", padded.collect::<Vec<_>>().join("  ").trim_end());
        }
        for entry in self
            .entries
            .iter()
            .filter(|entry| !entry.details().is_empty())
        {
            _ = write!(text, "\n{}\n{}", entry.name, entry.details());
        }
        format!(
            "{text}\n{}\n",
            [Some(self.summary()), self.method()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("\n")
        )
    }

    pub fn markdown(&self) -> String {
        let escape = |text: &str| {
            let is_markup = |sign: char| "\\`*_[]<>|&!#~$@:".contains(sign);
            text.chars()
                .flat_map(|sign| is_markup(sign).then_some('\\').into_iter().chain([sign]))
                .collect::<String>()
        };
        let mut text = format!(
            "# aggrow against MongoDB\n\n| {} |\n|---|---|--:|--:|--:|--:|---|\n",
            COLUMNS.join(" | ")
        );
        for entry in &self.entries {
            _ = writeln!(
                text,
                "| {} |",
                entry.cells().map(|cell| escape(&cell)).join(" | ")
            );
        }
        _ = writeln!(text, "\n{}", escape(&self.notes().join(" ")));
        for entry in self
            .entries
            .iter()
            .filter(|entry| !entry.details().is_empty())
        {
            _ = write!(text, "\n## {}\n\n", escape(&entry.name));
            for line in entry.details().lines() {
                _ = writeln!(text, "  {line}");
            }
        }
        text
    }

    pub fn json(&self) -> String {
        let entry = |entry: &Entry| {
            let outcome = entry.outcome.as_ref().ok();
            let timing = entry.timing();
            json!({
                "name": entry.name,
                "verdict": entry.verdict(),
                "reason": entry.reason(),
                "documents": outcome.and_then(|outcome| outcome.documents),
                "details": entry.sides().map(|(side, text)| json!({"side": side, "text": text})).collect::<Vec<_>>(),
                "firstDifferingStage": outcome.and_then(|outcome| Some(outcome.parting.as_ref()?.0)),
                "runs": timing.map(|timing| timing.runs),
                "aggrowMs": timing.map(|timing| milliseconds(timing.aggrow)),
                "mongodbMs": timing.map(|timing| milliseconds(timing.mongodb)),
                "loadMs": timing.map(|timing| milliseconds(timing.load)),
                "ratio": timing.map(|timing| timing.ratio()),
            })
        };
        let server = self
            .server
            .as_ref()
            .map(|(version, is_debug)| json!({"version": version, "debugBuild": is_debug}));
        let pipelines: Vec<_> = self.entries.iter().map(entry).collect();
        format!(
            "{:#}\n",
            json!({"mongodb": server, "meanRatio": self.mean_ratio(), "pipelines": pipelines})
        )
    }
}
