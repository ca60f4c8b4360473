//! What the words in a table's header and labels mean.

use super::split::Row;
use crate::record::import::names::folded;
use crate::record::import::units;
use crate::workload::Better;

/// What a column says about the values in its row.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Label {
    Config,
    Workload,
    Metric,
    Unit,
    Better,
    Machine,
    Block,
}

const INDEX: [&str; 22] = [
    "",
    "#",
    "n",
    "no",
    "nr",
    "num",
    "number",
    "id",
    "i",
    "index",
    "idx",
    "row",
    "run",
    "runs",
    "trial",
    "iteration",
    "iter",
    "sample",
    "rep",
    "repetition",
    "round",
    "attempt",
];
const NOTES: [&str; 11] = [
    "note",
    "notes",
    "comment",
    "comments",
    "remark",
    "remarks",
    "description",
    "date",
    "timestamp",
    "source",
    "trials",
];

/// A name without its unit, and without the marks around it: `**Average (s):**` gives `average`.
fn word(cell: &str) -> String {
    folded(split_unit(cell.trim_matches(['*', ':', '%', ' '])).0)
}

pub fn bracketed(text: &str) -> Option<&str> {
    let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    inside('(', ')').or(inside('[', ']')).map(str::trim)
}

/// `before (ms)` gives `before` and `ms`; `RHEL 7 (3.10)` stays whole.
pub fn split_unit(name: &str) -> (&str, &str) {
    let split = name.rfind(['(', '[']).and_then(|at| {
        let unit = bracketed(&name[at..]).filter(|unit| units::is_unit(unit))?;
        Some((name[..at].trim_end(), unit))
    });
    split.unwrap_or((name, ""))
}

pub fn label(name: &str) -> Option<Label> {
    match word(name).as_str() {
        "config" | "configuration" => Some(Label::Config),
        "workload" => Some(Label::Workload),
        "metric" => Some(Label::Metric),
        "unit" | "units" => Some(Label::Unit),
        "better" => Some(Label::Better),
        "machine" => Some(Label::Machine),
        "block" => Some(Label::Block),
        _ => None,
    }
}

/// Other names for labels. Over a column of numbers these are more likely configurations.
pub fn loose_label(name: &str) -> Option<Label> {
    match word(name).as_str() {
        "benchmark" | "test" => Some(Label::Workload),
        "host" | "hostname" => Some(Label::Machine),
        _ => None,
    }
}

pub fn is_value_name(name: &str) -> bool {
    word(name) == "value"
}

pub fn is_long_header(row: &Row) -> bool {
    row.filled().any(is_value_name) && row.filled().any(|name| label(name).is_some())
}

/// It heads a column that only numbers the runs: `Run`, `run #`, `trial_no`, `Unnamed: 0`.
pub fn is_index_name(name: &str) -> bool {
    let name = word(name);
    name.starts_with("unnamed:")
        || name.split([' ', '_', '-', '#']).all(|part| INDEX.contains(&part))
}

pub fn is_label_name(name: &str) -> bool {
    is_index_name(name) || label(name).or(loose_label(name)).is_some()
}

/// It names one run: `3`, `Run 3`, `#3`.
pub fn is_run(cell: &str) -> bool {
    let name = cell.trim_end_matches(|c: char| c.is_ascii_digit());
    name.len() < cell.len() && (is_index_name(name) || name.eq_ignore_ascii_case("r"))
}

/// It heads a setting that was varied, which is no measurement although it is a number.
pub fn is_parameter_name(name: &str) -> bool {
    let names = [
        "threads",
        "clients",
        "connections",
        "concurrency",
        "jobs",
        "cpus",
        "cores",
        "size",
        "scale",
    ];
    names.contains(&word(name).as_str())
}

pub fn is_note_name(name: &str) -> bool {
    NOTES.contains(&word(name).as_str())
}

/// A figure that is worked out from the samples, and is not one of them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Summary {
    Average,
    Total,
    /// A spread or a comparison.
    Derived,
    /// These are also ordinary names.
    Extreme,
}

/// `Average`, `**Mean (s)**`, `Total: 12`, `Average of 5 runs`. Every row is asked, so it is quick.
pub fn summary(cell: &str) -> Option<Summary> {
    if cell.len() < 2 || cell.as_bytes()[0].is_ascii_digit() {
        return None;
    }
    let cell = cell.trim_start_matches(['*', '%', ' ']);
    let end = cell.find(|c: char| !c.is_alphabetic() && c != ' ' && c != '.').unwrap_or(cell.len());
    let (name, rest) = cell.split_at(end);
    if name.is_empty()
        || !(rest.is_empty()
            || rest.starts_with([':', '(', '[', '*', '%'])
            || name.ends_with(" of "))
    {
        return None;
    }
    let mut buffer = [0; 24];
    let lower = buffer.get_mut(..name.len())?;
    lower.copy_from_slice(name.as_bytes());
    lower.make_ascii_lowercase();
    let lower = str::from_utf8(lower).ok()?;
    match lower.strip_suffix(" of ").unwrap_or(lower).trim_end_matches([' ', '.']) {
        "average" | "averages" | "avg" | "mean" | "median" | "geomean" | "geometric mean"
        | "mittelwert" | "durchschnitt" | "moyenne" | "promedio" => Some(Summary::Average),
        "total" | "totals" | "grand total" | "sum" | "summe" => Some(Summary::Total),
        "stddev" | "stdev" | "std dev" | "std. dev" | "std" | "sd" | "standard deviation"
        | "variance" | "ratio" | "diff" | "difference" | "delta" | "change" | "overhead"
        | "slowdown" | "speedup" => Some(Summary::Derived),
        "min" | "max" | "minimum" | "maximum" | "best" | "worst" | "count" => {
            Some(Summary::Extreme)
        }
        _ => None,
    }
}

pub fn better(cell: &str) -> Option<Better> {
    match word(cell).trim_end_matches(" is better") {
        "lower" | "low" | "less" | "smaller" | "min" | "lib" | "↓" => Some(Better::Lower),
        "higher" | "high" | "more" | "larger" | "bigger" | "max" | "hib" | "↑" => {
            Some(Better::Higher)
        }
        _ => None,
    }
}

/// `2018-04-20`, `20/04/2018 10:00`, `10:32:07`.
pub fn is_date(cell: &str) -> bool {
    let parts = |marks: &[char]| {
        cell.split(marks).take_while(|part| part.starts_with(|c: char| c.is_ascii_digit())).count()
    };
    parts(&['-', '/']) >= 3 || parts(&[':']) >= 2
}
