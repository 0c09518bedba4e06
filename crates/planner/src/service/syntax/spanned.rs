//! Text that remembers, through unquoting and expansion, where each part of it was written.

use std::ops::Range;
use std::sync::Arc;

/// Stands for text that is only known on the host, at start. No argument or variable can hold this character.
pub const UNKNOWN: &str = "\0";

/// A range of bytes in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub file: Arc<str>,
    pub range: Range<usize>,
}

impl Span {
    /// From the start of this span to the end of a later one in the same file.
    pub fn through(&self, last: &Self) -> Option<Self> {
        (self.file == last.file && self.range.start <= last.range.start && self.range.end <= last.range.end)
            .then(|| Self { file: self.file.clone(), range: self.range.start..last.range.end })
    }
}

#[derive(Clone, Debug)]
struct Run {
    length: usize,
    /// The variable references that led to the text, outermost first, and then the text itself.
    spans: Vec<Span>,
    /// Whether the last span holds exactly these bytes, unlike an escape sequence.
    verbatim: bool,
}

/// A string that knows where in which file each of its parts was written.
#[derive(Clone, Debug, Default)]
pub struct Spanned {
    text: String,
    runs: Vec<Run>,
}

impl Spanned {
    pub fn file(path: &str, text: &str) -> Self {
        let spans = vec![Span { file: path.into(), range: 0..text.len() }];
        Self { text: text.to_owned(), runs: vec![Run { length: text.len(), spans, verbatim: true }] }
    }

    pub fn untraced(text: &str) -> Self {
        let mut spanned = Self::default();
        spanned.push_run(text, Vec::new(), false);
        spanned
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_unknown(&self) -> bool {
        self.text.as_bytes().contains(&0)
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let mut part = Self::default();
        part.push(self, range);
        part
    }

    pub fn tail(&self, from: usize) -> Self {
        self.slice(from..self.text.len())
    }

    /// Appends part of `source` as it is.
    pub fn push(&mut self, source: &Self, range: Range<usize>) {
        let mut start = 0;
        for run in &source.runs {
            let (from, to) = (range.start.max(start), range.end.min(start + run.length));
            if from < to {
                let mut spans = run.spans.clone();
                if let (true, Some(span)) = (run.verbatim, spans.last_mut()) {
                    span.range = span.range.start + from - start..span.range.start + to - start;
                }
                self.push_run(&source.text[from..to], spans, run.verbatim);
            }
            start += run.length;
        }
    }

    /// Appends what the escape sequence or specifier `spelling` means.
    pub fn push_meaning(&mut self, text: &str, spelling: &Self) {
        self.push_run(text, spelling.spans(), false);
    }

    /// Appends the value of the variable that `reference` names.
    pub fn push_expansion(&mut self, value: &Self, reference: &Self) {
        let outer = reference.spans();
        self.text.push_str(&value.text);
        self.runs.extend(value.runs.iter().map(|run| Run { spans: [&outer[..], &run.spans].concat(), ..*run }));
    }

    /// The spans whose replacement would replace this text, from the outermost reference to the text itself.
    pub fn spans(&self) -> Vec<Span> {
        let (Some(first), Some(last)) = (self.runs.first(), self.runs.last()) else { return Vec::new() };
        let mut spans = Vec::new();
        for (start, end) in first.spans.iter().zip(&last.spans) {
            spans.extend(start.through(end));
            if start != end {
                break;
            }
        }
        spans
    }

    /// Where the text itself is written.
    pub fn span(&self) -> Option<Span> {
        self.spans().pop()
    }

    fn push_run(&mut self, text: &str, spans: Vec<Span>, verbatim: bool) {
        if !text.is_empty() {
            self.text.push_str(text);
            self.runs.push(Run { length: text.len(), spans, verbatim });
        }
    }
}
