//! Reads quorate's lines of progress.

pub struct Step<'a> {
    pub number: usize,
    pub total: usize,
    pub host: &'a str,
}

/// The step that a line announces, as `[3/17] worker-006: member add` does.
pub fn step_of(line: &str) -> Option<Step<'_>> {
    let (counter, rest) = line.strip_prefix('[')?.split_once("] ")?;
    let (number, total) = counter.split_once('/')?;
    Some(Step { number: number.parse().ok()?, total: total.parse().ok()?, host: rest.split_once(':')?.0 })
}
