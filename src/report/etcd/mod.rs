//! Plans, progress and findings of the etcd commands.

mod certificates;
mod change;
mod findings;
mod history;
mod leftovers;
pub mod monitoring;
mod plan;
mod progress;
pub mod settings;
pub mod snapshots;
mod status;
#[cfg(test)]
mod tests;
mod wait;

pub use certificates::certificates;
pub use change::Console;
pub use findings::doctor;
pub use history::history;
pub use leftovers::leftovers;
pub use status::{next_screen, status};
pub use wait::Wait;

use itertools::Itertools;
use jiff::Timestamp;
use quorate_base::error::Error;
use quorate_base::words::{count, duration};
use quorate_planner::diagnose::QuorumStatus;
use serde_json::{Value, json};
use textwrap::{WordSeparator, WordSplitter};

const WIDTH: usize = 80;

/// Under `--json` an error is a result too, so that stdout always holds one document.
pub fn failure_json(error: &Error) {
    super::json(&json!({ "error": error_json(error) }));
}

fn error_json(error: &Error) -> Value {
    json!({ "message": error.message, "hint": error.hint })
}

fn quorum_text(quorum_status: QuorumStatus) -> String {
    let margin = quorum_status
        .survives()
        .map_or("no quorum".to_owned(), |failures| format!("survives {}", count(failures, "failure")));
    format!(
        "{}, {} up, quorum {}, {margin}",
        count(quorum_status.voters, "voter"),
        quorum_status.up,
        quorum_status.quorum()
    )
}

fn quorum_json(quorum_status: QuorumStatus) -> Value {
    json!({ "voters": quorum_status.voters, "up": quorum_status.up, "quorum": quorum_status.quorum(), "survives": quorum_status.survives() })
}

/// Such as "3 hours ago" or "in 12 days".
fn from_now(time: Timestamp, now: Timestamp) -> String {
    match now.duration_since(time).as_secs() {
        ago @ 0.. => format!("{} ago", duration(ago)),
        ago => format!("in {}", duration(-ago)),
    }
}

/// Breaks lines only at spaces, so that names, paths and URLs stay whole.
fn wrap(indent: &str, text: &str) -> String {
    let options = textwrap::Options::new(WIDTH).initial_indent(indent).subsequent_indent(indent).break_words(false);
    let options = options.word_separator(WordSeparator::AsciiSpace).word_splitter(WordSplitter::NoHyphenation);
    // A secret that is broken across lines would no longer be recognised.
    textwrap::fill(&super::mask(text), options)
}

/// Lines up the cells of each column.
fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| console::measure_text_width(cell)).max().unwrap_or(0)
    };
    let widths = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect_vec();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, &width)| console::pad_str(cell, width, console::Alignment::Left, None))
            .join("  ")
    };
    rows.iter().map(|row| line(row).trim_end().to_owned()).join("\n")
}
