//! Units as other tools and people write them.

use crate::base::parse::units::conversion;
pub use crate::base::parse::units::{canonical, time};
use crate::workload::Better;
use crate::workload::metrics::direction;

/// Returns the factor that converts a value from the unit `from` to the unit `to`, if both measure
/// the same quantity. A missing unit is compatible with any unit.
pub fn factor(from: &str, to: &str) -> Option<f64> {
    // `MB/s` and `Mb/s` differ by more than their case.
    let bits = |unit: &str| unit.contains("b/") || unit.contains("bps");
    let same = || super::names::folded(from) == super::names::folded(to) && bits(from) == bits(to);
    if from == to || from.is_empty() || to.is_empty() || same() {
        return Some(1.0);
    }
    // People write `MB` for two sizes and `Mb` for `MB`, so only times and rates are converted.
    let is_time = |unit: &str| time(unit.split('/').next().unwrap_or(unit)).is_some();
    let same_top = from.split('/').next() == to.split('/').next();
    conversion(from, to).filter(|_| is_time(from) || same_top)
}

/// The parts of a unit such as `req/s` before and after its `per`, in lower case.
fn parts(unit: &str) -> [String; 2] {
    let unit = unit.to_lowercase().replace("_per_", "/").replace(" per ", "/");
    let (top, bottom) = unit.split_once('/').unwrap_or((&unit, ""));
    [top, bottom].map(|part| part.trim().to_owned())
}

/// Whether a word is the unit of a rate of work, such as `req/s` or `IOPS`.
pub fn is_rate(unit: &str) -> bool {
    let [top, bottom] = parts(unit);
    let is_short_form =
        "ops tps qps rps pps fps iops mbps gbps score".split(' ').any(|it| it == top);
    (is_short_form || !bottom.is_empty()) && direction("", unit) == Some(Better::Higher)
}

/// The time or rate that a name ends in: `latency_ms`, `old ops/sec`, `requests_per_second`.
pub fn ending(name: &str) -> Option<&str> {
    let last = name.rsplit([' ', '_']).next()?;
    let is_time = last != name && time(last).is_some() && !last.starts_with("min");
    if is_rate(name) && (name.contains(" per ") || name.contains("_per_")) {
        return Some(name);
    }
    Some(last).filter(|_| is_rate(last) || is_time && !name.contains("per"))
}

/// Whether a word is a unit, as opposed to part of a name.
pub fn is_unit(word: &str) -> bool {
    let sizes = ["b", "kb", "mb", "gb", "kib", "mib", "gib", "bytes", "points", "%"];
    let [top, _] = parts(word);
    is_rate(word)
        || time(&top).is_some()
        || top == "cycles"
        || sizes.contains(&word.to_lowercase().as_str())
}
