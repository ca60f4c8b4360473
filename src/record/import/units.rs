//! Units as other tools and people write them.

use crate::base::parse::units::conversion;
pub use crate::base::parse::units::{canonical, time};
use crate::workload::Better;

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

/// Whether higher or lower is better, if the unit leaves no doubt about it.
pub fn direction(unit: &str) -> Option<Better> {
    let unit = unit.to_lowercase().replace("_per_", "/");
    let (top, bottom) = unit.split_once('/').or(unit.split_once(" per ")).unwrap_or((&unit, ""));
    let bad =
        ["err", "fail", "drop", "miss", "fault", "retr"].iter().any(|word| top.contains(word));
    match (top.trim(), bottom.trim()) {
        (top, _) if time(top).is_some() || top == "cycles" => Some(Better::Lower),
        (_, bottom) if time(bottom).is_some() && !bad => Some(Better::Higher),
        (
            "ops" | "tps" | "qps" | "rps" | "pps" | "fps" | "iops" | "mbps" | "gbps" | "score",
            "",
        ) => Some(Better::Higher),
        _ => None,
    }
}

/// The time or rate that a name ends in: `latency_ms`, `old ops/sec`, `requests_per_second`.
pub fn ending(name: &str) -> Option<&str> {
    let last = name.rsplit([' ', '_']).next()?;
    let is_time = last != name && time(last).is_some() && !last.starts_with("min");
    match (direction(name), direction(last)) {
        (Some(Better::Higher), _) if name.contains(" per ") || name.contains("_per_") => Some(name),
        (_, Some(Better::Higher)) => Some(last),
        _ => Some(last).filter(|_| is_time && !name.contains("per")),
    }
}

/// Whether a word is a unit, as opposed to part of a name.
pub fn is_unit(word: &str) -> bool {
    let sizes = ["b", "kb", "mb", "gb", "kib", "mib", "gib", "bytes", "points", "%"];
    direction(word).is_some() || sizes.contains(&word.to_lowercase().as_str())
}
