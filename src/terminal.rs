//! What a terminal gets besides the results: progress, warnings, and notes.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use aggrow::Query;
use aggrow_engine::printable;
use aggrow_value::text::needs_escape;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// Quicker work than this shows no bar.
const PATIENCE: Duration = Duration::from_millis(700);
const TICK: Duration = Duration::from_millis(100);

pub fn has_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// A word such as `error:`, in that colour if standard error takes one.
pub fn label(word: &str, colour: u8) -> String {
    if has_colour() && io::stderr().is_terminal() {
        format!("\x1b[1;{colour}m{word}:\x1b[0m")
    } else {
        format!("{word}:")
    }
}

pub fn warning(text: &str) {
    _ = writeln!(io::stderr(), "{} {}", label("warning", 33), printable(text));
}

pub fn warn(query: &Query) {
    query.warnings().iter().for_each(|text| warning(text));
}

/// A line about the results, in faint letters.
pub fn note(text: &str) {
    let (faint, plain) = if has_colour() {
        ("\x1b[2m", "\x1b[0m")
    } else {
        ("", "")
    };
    _ = writeln!(io::stdout(), "{faint}{text}{plain}");
}

/// How many characters a line has.
pub fn width() -> Option<usize> {
    let (_, columns) = console::Term::stdout().size_checked()?;
    Some(columns.into())
}

/// Text that a terminal shows, and does not obey. It keeps its lines and tabs.
pub fn escaped(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) && !matches!(character, '\n' | '\t') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A bar on a terminal, until it is dropped.
pub struct Progress {
    bar: ProgressBar,
    /// Dropping the sender ends the thread.
    drawer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    pub fn start(query: &Query) -> Progress {
        let bar = ProgressBar::hidden();
        let drawer = io::stderr().is_terminal().then(|| {
            let (sender, receiver) = mpsc::channel();
            let bar = bar.clone();
            let query = query.clone();
            let start = Instant::now();
            let draw = move || {
                while receiver.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout)
                    && !bar.is_finished()
                {
                    update(&bar, query.progress());
                    if bar.is_hidden() && start.elapsed() > PATIENCE {
                        bar.set_draw_target(ProgressDrawTarget::stderr());
                    }
                }
            };
            (sender, std::thread::spawn(draw))
        });
        Progress { bar, drawer }
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// A writer to the same terminal. Its first output takes the bar's place.
    pub fn before<W: Write>(&self, out: W) -> impl Write + use<W> {
        Clearing {
            bar: self.bar.clone(),
            out,
        }
    }
}

fn update(bar: &ProgressBar, (read, total): (u64, u64)) {
    let template = match total {
        0 => "{spinner} {elapsed}  {decimal_bytes} read, {decimal_bytes_per_sec}",
        _ if read >= total => "{spinner} {elapsed}  {decimal_total_bytes} read; finishing",
        _ => {
            "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left"
        }
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
    bar.set_length(total);
    bar.set_position(read);
    bar.tick();
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.drawer.take() {
            drop(sender);
            _ = thread.join();
            self.bar.finish_and_clear();
        }
    }
}

struct Clearing<W> {
    bar: ProgressBar,
    out: W,
}

impl<W: Write> Write for Clearing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.bar.is_finished() {
            self.bar.finish_and_clear();
        }
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
