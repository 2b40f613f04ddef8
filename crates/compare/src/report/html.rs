//! A report as one page, with no script and nothing to fetch.

use std::fmt::Write;

use super::{COLUMNS, Report, milliseconds};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>aggrow against MongoDB</title>
<style>
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
th, td { padding: .3rem .6rem; text-align: left; vertical-align: top; border-bottom: 1px solid #8884 }
th { white-space: nowrap }
tr > :nth-child(n+3):nth-child(-n+6) { text-align: right; font-variant-numeric: tabular-nums }
.identical td:nth-child(2), .equivalent td:nth-child(2) { color: light-dark(#176c35, #5fd38a) }
.different td:nth-child(2), .trouble td:nth-child(2), .undecided td:nth-child(2) { color: light-dark(#b3261e, #ff8a80); font-weight: 600 }
.chart { display: grid; grid-template-columns: fit-content(30%) 1fr; gap: .6rem 1rem; overflow-wrap: anywhere }
.chart p { margin: 0; white-space: nowrap; font-size: 13px }
.chart i { display: inline-block; height: .9em; min-width: 1px; margin-right: .5em; vertical-align: middle; background: #2f6fde }
.chart p + p i { background: #999 }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #8881; padding: .6rem }
</style>
<h1>aggrow against MongoDB</h1>
"#;

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

impl Report {
    pub fn html(&self) -> String {
        let mut page = format!(
            "{HEAD}<p>{}</p>\n<table>\n<tr><th>{}</tr>\n",
            escape(&self.notes().join(" ")),
            COLUMNS.join("<th>")
        );
        for entry in &self.entries {
            _ = writeln!(
                page,
                "<tr class=\"{}\"><td>{}</tr>",
                entry.verdict(),
                entry.cells().map(|cell| escape(&cell)).join("<td>")
            );
        }
        page += "</table>\n";
        if self.mean_ratio().is_some() {
            page += "<h2>Time</h2>\n<p>Shorter is faster. Each pair has its own scale.</p>\n<div class=\"chart\">\n";
            for (name, timing) in self
                .entries
                .iter()
                .filter_map(|entry| Some((&entry.name, entry.timing()?)))
            {
                let bar = |(side, time)| {
                    let width =
                        70.0 * milliseconds(time) / milliseconds(timing.aggrow.max(timing.mongodb));
                    format!(
                        "<p><i style=\"width: {width:.1}%\"></i>{side} {:.1} ms</p>",
                        milliseconds(time)
                    )
                };
                let bars = [("aggrow", timing.aggrow), ("MongoDB", timing.mongodb)]
                    .map(bar)
                    .concat();
                _ = writeln!(page, "<div>{}</div><div>{bars}</div>", escape(name));
            }
            page += "</div>\n";
        }
        for entry in self
            .entries
            .iter()
            .filter(|entry| !entry.details().is_empty())
        {
            _ = writeln!(
                page,
                "<h2>{}</h2>\n<pre>{}</pre>",
                escape(&entry.name),
                escape(&entry.details())
            );
        }
        page
    }
}
