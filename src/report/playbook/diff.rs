//! What `--diff` shows.

use std::time::Duration;

use console::style;
use itertools::Itertools;
use quorate_modules::Diff;
use similar::TextDiff;

/// Past this, a longer diff is better than a wait for the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// Empty if nothing differs.
pub fn unified(diff: &Diff) -> String {
    match diff {
        Diff::Note(note) => format!("{note}\n"),
        Diff::Text { before_header, after_header, before, after } => {
            let header =
                |side: &str, name: &str| if name.is_empty() { side.to_owned() } else { format!("{side}: {name}") };
            let lines = TextDiff::configure().timeout(PATIENCE).diff_lines(before, after);
            lines.unified_diff().header(&header("before", before_header), &header("after", after_header)).to_string()
        }
    }
}

pub fn coloured(unified: &str) -> String {
    let paint = |line| match line as &str {
        line if line.starts_with('+') => style(line).green(),
        line if line.starts_with('-') => style(line).red(),
        line if line.starts_with("@@") => style(line).cyan(),
        line => style(line),
    };
    unified.lines().map(paint).join("\n") + "\n"
}
