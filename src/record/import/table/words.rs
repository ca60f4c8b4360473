//! What the words in a table's header and labels mean.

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
/// Settings that were varied. They are numbers, but no measurements.
pub const PARAMETERS: &str = "threads clients connections concurrency jobs cpus cores size scale";
/// How often something was repeated: neither a measurement nor a configuration.
pub const COUNTS: &str = "n iterations iters samples rounds loops reps repetitions";
/// Words that name what was measured, and not how the machine was set up.
const QUANTITIES: &str = "time duration elapsed runtime wall user sys system cpu latency lat \
    throughput bandwidth bw rate speed ops requests req score memory mem rss bytes instructions \
    ipc errors error count iqr min max mean avg median power energy temperature per op \
    seconds secs msecs usecs cycles calls allocs branches misses faults reads writes";

/// A name without its unit, and without the marks around it: `**Average (s):**` gives `average`.
fn word(cell: &str) -> String {
    folded(split_unit(cell.trim_matches(['*', ':', '%', ' '])).0)
}

pub fn is_among(name: &str, words: &str) -> bool {
    let name = word(name);
    words.split(' ').any(|word| word == name)
}

/// The words of a name that are quantities, and whether it has no others.
pub fn quantities(name: &str) -> (Vec<String>, bool) {
    let name = word(name);
    let parts: Vec<&str> = name.split([' ', '_', '-', '/']).collect();
    let is_quantity = |part: &&str| {
        is_among(part, QUANTITIES)
            || units::direction(part) == Some(Better::Higher)
            || regex!(r"^p(50|75|9[05]|99[.0-9]*)$").is_match(part)
    };
    let found: Vec<String> = parts.iter().copied().filter(is_quantity).map(Into::into).collect();
    let only = !found.is_empty() && parts.iter().all(|p| is_quantity(p) || units::is_unit(p));
    (found, only)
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

/// Over a column of numbers, `test` and `host` are more likely configurations.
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

/// It heads a column that only numbers the runs: `Run`, `run #`, `trial_no`, `Unnamed: 0`.
pub fn is_index_name(name: &str) -> bool {
    let name = word(name);
    let mut parts = name.split([' ', '_', '-', '#']).filter(|part| !part.is_empty());
    name.starts_with("unnamed:") || parts.all(|part| is_among(part, RUN_NUMBERS))
}

pub fn is_label_name(name: &str) -> bool {
    is_index_name(name) || label(name, true).is_some()
}

/// It names one run: `3`, `Run 3`, `#3`.
pub fn is_run(cell: &str) -> bool {
    let name = cell.trim_end_matches(|c: char| c.is_ascii_digit());
    name.len() < cell.len() && (is_index_name(name) || name.eq_ignore_ascii_case("r"))
}

/// A figure that is worked out from the samples, and is not one of them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Aggregate {
    Average,
    Total,
    /// A spread or a comparison.
    Derived,
    /// These are also ordinary names.
    Extreme,
}

/// `Average`, `**Mean (s)**`, `Total: 12`, `Average of 5 runs`.
pub fn aggregate(cell: &str) -> Option<Aggregate> {
    let pattern = regex!(
        r"(?ix)^[*%\ ]* (?:
            (averages?|avg|mean|median|geomean|geometric\ mean|mittelwert|durchschnitt|moyenne|promedio)
          | (totals?|grand\ total|sum|summe)
          | (std?\.?\ ?dev|std|sd|standard\ deviation|variance|ratio|diff|difference|delta|change
            |overhead|slowdown|speedup)
          | (min|max|minimum|maximum|best|worst|count)
        ) (?:[\ .]*(?:$|[:(\[*%])|\ of\ [0-9])"
    );
    let groups = pattern.is_match(cell).then(|| pattern.captures(cell))??;
    let kinds = [Aggregate::Average, Aggregate::Total, Aggregate::Derived, Aggregate::Extreme];
    kinds.into_iter().zip(groups.iter().skip(1)).find_map(|(kind, group)| group.map(|_| kind))
}

/// It heads the spread of another column: `old_err`, `new stddev`.
pub fn is_spread(name: &str) -> bool {
    regex!("[ _-](err|error|sd|std|stdev|stddev|sem|ci|cv)$|±").is_match(&word(name))
}

/// `None` for an empty cell.
pub fn better(cell: &str) -> Result<Option<Better>, String> {
    if regex!("(?i)^(lower|low|less|smaller|min|lib|↓)( is better)?$").is_match(cell) {
        Ok(Some(Better::Lower))
    } else if regex!("(?i)^(higher|high|more|larger|bigger|max|hib|↑)( is better)?$").is_match(cell)
    {
        Ok(Some(Better::Higher))
    } else if Cell::of(cell) == Cell::Missing {
        Ok(None)
    } else {
        Err(format!("`better` must be lower or higher, not {}", quoted(cell)))
    }
}

/// `2018-04-20`, `20/04/2018 10:00`, `10:32:07`.
pub fn is_date(cell: &str) -> bool {
    regex!("^[0-9]+([-/][0-9]+[-/]|:)[0-9]").is_match(cell)
}
