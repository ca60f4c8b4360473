//! What the words in a table's header and labels mean.

use std::collections::BTreeSet;

use super::cell::Cell;
use super::rows::Row;
use crate::base::text::regex;
use crate::record::import::names::folded;
use crate::record::import::{quoted, units};
use crate::workload::Better;

/// What a column says about the values in its row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    Config,
    Workload,
    Metric,
    Unit,
    Better,
    Machine,
    Block,
}

const RUN_NUMBERS: &str = "# n no nr num number id i index idx row run runs trial iteration iter sample rep repetition \
     round attempt";
pub const NOTES: &str =
    "note notes comment comments remark remarks description date timestamp source trials seed pid";
/// The names of columns that hold settings. Their values are numbers, but not measurements.
pub const PARAMETERS: &str = "threads clients connections concurrency jobs cpus cores size scale";
/// Words that name what was measured or counted, and so cannot be names of configurations.
const QUANTITIES: &str = "time duration elapsed runtime wall user sys system cpu latency lat \
    throughput bandwidth bw rate speed ops requests req score memory mem rss bytes instructions \
    ipc errors error count mean avg median power energy temperature per op seconds cycles calls \
    allocs branches misses faults reads writes iterations samples";

/// A name without its unit, and without the marks around it: `**Average (s):**` gives `average`.
fn word(cell: &str) -> String {
    folded(split_unit(cell.trim_matches(['*', ':', '%', ' '])).0)
}

pub fn is_among(name: &str, words: &str) -> bool {
    let name = word(name);
    words.split(' ').any(|word| word == name)
}

/// Whether one of these names is only a quantity, or the names mention different quantities, as
/// `old time` and `old rate` do.
pub fn name_quantities<'a>(names: impl Iterator<Item = &'a str>) -> bool {
    let is_quantity = |part: &&str| {
        is_among(part, QUANTITIES)
            || units::is_rate(part)
            || regex!(r"^p(50|75|9[05]|99[.0-9]*)$").is_match(part)
    };
    let mut kinds = BTreeSet::new();
    for name in names.map(word) {
        let parts = || name.split([' ', '_', '-', '/']);
        let found = Vec::from_iter(parts().filter(is_quantity)).join(" ");
        if !found.is_empty() && parts().all(|part| is_quantity(&part) || units::is_unit(part)) {
            return true;
        }
        kinds.insert(found);
    }
    kinds.remove("");
    kinds.len() > 1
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

/// Returns the label that a column's name stands for. `test` and `host` are labels only over a
/// column of text, since over numbers they are more likely to name configurations.
pub fn label(name: &str, over_text: bool) -> Option<Label> {
    match word(name).as_str() {
        "config" | "configuration" => Some(Label::Config),
        "workload" => Some(Label::Workload),
        "metric" => Some(Label::Metric),
        "unit" | "units" => Some(Label::Unit),
        "better" => Some(Label::Better),
        "machine" => Some(Label::Machine),
        "block" => Some(Label::Block),
        "benchmark" | "test" if over_text => Some(Label::Workload),
        "host" | "hostname" if over_text => Some(Label::Machine),
        _ => None,
    }
}

pub fn is_long_header(row: &Row) -> bool {
    row.filled().any(|name| is_among(name, "value"))
        && row.filled().any(|name| label(name, false).is_some())
}

pub fn is_row_of_units(row: &Row) -> bool {
    let is_unit = |cell| units::is_unit(cell) || bracketed(cell).is_some();
    row.filled().all(|cell| is_unit(cell) || is_among(cell, "- # unit units"))
}

/// Whether this name heads a column that only numbers the runs, such as `Run`, `run #`, `trial_no`
/// or `Unnamed: 0`.
pub fn is_index_name(name: &str) -> bool {
    let name = word(name);
    let mut parts = name.split([' ', '_', '-', '#']).filter(|part| !part.is_empty());
    name.starts_with("unnamed:") || parts.all(|part| is_among(part, RUN_NUMBERS))
}

pub fn is_label_name(name: &str) -> bool {
    is_index_name(name) || label(name, true).is_some()
}

/// Whether a cell names one run, as `3`, `Run 3` and `#3` do.
pub fn is_run(cell: &str) -> bool {
    let name = cell.trim_end_matches(|c: char| c.is_ascii_digit());
    name.len() < cell.len() && (is_index_name(name) || name.eq_ignore_ascii_case("r"))
}

/// A figure that sums up the samples, and is not one of them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Summary {
    Average,
    Total,
    Spread,
}

/// The summary that a cell names: `Average`, `**Mean (s)**`, `Total: 12`.
pub fn summary(cell: &str) -> Option<Summary> {
    let pattern = regex!(
        r"(?ix)^[*%\ ]* (?:
            (averages?|avg|mean|median|geomean|geometric\ mean)
          | (totals?|grand\ total|sum)
          | (min|max|minimum|maximum|variance|standard\ deviation|std?\.?\ ?dev|std|sd)
        ) (?:[\ .]*(?:$|[:(\[*%])|\ of\ [0-9])"
    );
    let groups = pattern.is_match(cell).then(|| pattern.captures(cell))??;
    let kinds = [Summary::Average, Summary::Total, Summary::Spread];
    kinds.into_iter().zip(groups.iter().skip(1)).find_map(|(kind, group)| group.map(|_| kind))
}

/// Whether a column holds the spread of another: `stddev`, `old_err`, `new stddev`.
pub fn is_spread(name: &str) -> bool {
    summary(name) == Some(Summary::Spread)
        || regex!("[ _-](err|error|sd|std|stdev|stddev|sem|ci|cv)$|±").is_match(&word(name))
}

/// Reads a cell of the column `better`, which may be empty.
pub fn better(cell: &str) -> Result<Option<Better>, String> {
    match word(cell).trim_end_matches(" is better") {
        "lower" => Ok(Some(Better::Lower)),
        "higher" => Ok(Some(Better::Higher)),
        _ if Cell::of(cell) == Cell::Missing => Ok(None),
        _ => Err(format!("`better` must be lower or higher, not {}", quoted(cell))),
    }
}

/// Whether a cell holds a date or a time, such as `2018-04-20`, `20/04/2018 10:00` or `10:32:07`.
pub fn is_date(cell: &str) -> bool {
    regex!("^[0-9]+([-/][0-9]+[-/]|:)[0-9]").is_match(cell)
}
