//! The terms in which a tool's output is described.
//!
//! Every pattern is a regular expression that ignores case, in which `^` and `$` match at each
//! line. It is applied to text without blank lines or indentation, and with single spaces between
//! words. `{n}` matches a number that is a figure, and `{_}` a number that is not needed. An empty
//! pattern means that the tool has no such thing.
//!
//! Named groups describe the run:
//!
//! | Group | Meaning |
//! |---|---|
//! | `test` | The workload's name. Without it, the name is the tool's |
//! | `part` | Added to that name, after a slash |
//! | `unit` | The unit of a figure that has none of its own |
//! | `elapsed` | Seconds so far, in a tool that repeats its report as it runs. The last report counts |
//! | Any other, in [`Line::pattern`] | A parameter, which is always in the name: `size=64` |
//! | Any other, elsewhere | A setting, which is in the name only if it varies within a file |

use crate::workload::Better;

type Pattern = &'static str;

pub struct Format {
    /// Recognises a file as this tool's.
    pub sign: Pattern,
    /// For CSV: the columns to read. Each row becomes a line of these cells, in this order.
    pub columns: &'static [&'static str],
    /// Text to ignore, such as a summary that repeats other results.
    pub skip: Pattern,
    /// Begins a run. Within a run, a line that comes again is a further trial.
    pub start: Pattern,
    /// Lines that describe a run in their named groups.
    pub settings: &'static [Pattern],
    /// Where two of these give the same metric of a test, the first counts.
    pub lines: &'static [Line],
    /// Loosely matches any line of results. One that `lines` cannot read is an error, so that a
    /// damaged line is never left out in silence.
    pub results: Pattern,
    /// Shows that a run failed.
    pub failure: Pattern,
    /// What to do when the output holds no result that can be read.
    pub advice: &'static str,
    /// The output does not name its test, so the file's name stands in for it.
    pub is_named_by_file: bool,
}

impl Format {
    pub const EMPTY: Self = Self {
        sign: "",
        columns: &[],
        skip: "",
        start: "",
        settings: &[],
        lines: &[],
        results: "",
        failure: "",
        advice: "",
        is_named_by_file: false,
    };
}

/// A line of results, or several that belong together.
pub struct Line {
    pub pattern: Pattern,
    /// One for each `{n}` in the pattern.
    pub figures: &'static [Figure],
    /// If given, the pattern is tried only on what this matches: a table and its header.
    pub within: Pattern,
    /// The workload's name, where the output has none.
    pub test: &'static str,
}

pub const fn line(pattern: Pattern, figures: &'static [Figure]) -> Line {
    Line { pattern, figures, within: "", test: "" }
}

impl Line {
    pub const fn within(self, within: Pattern) -> Self {
        Self { within, ..self }
    }

    pub const fn test(self, test: &'static str) -> Self {
        Self { test, ..self }
    }
}

pub struct Figure {
    pub metric: &'static str,
    pub unit: &'static str,
    pub better: Better,
    /// Converts the printed number to `unit`.
    pub factor: f64,
}

/// The `unit` of a figure that takes its unit from the output.
pub const AS_PRINTED: &str = "";

pub const fn higher(metric: &'static str, unit: &'static str) -> Figure {
    Figure { metric, unit, better: Better::Higher, factor: 1.0 }
}

pub const fn lower(metric: &'static str, unit: &'static str) -> Figure {
    Figure { metric, unit, better: Better::Lower, factor: 1.0 }
}

impl Figure {
    pub const fn times(self, factor: f64) -> Self {
        Self { factor, ..self }
    }
}
