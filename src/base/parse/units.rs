//! Units of time and size as programs print them.

use crate::base::text::regex;

/// Recognizes a unit of time, and returns its canonical name and its length in nanoseconds.
pub fn time(unit: &str) -> Option<(&'static str, f64)> {
    match unit.to_lowercase().as_str() {
        "ns" | "nsec" | "nsecs" | "nanosecond" | "nanoseconds" => Some(("ns", 1.0)),
        "µs" | "μs" | "us" | "usec" | "usecs" | "microsecond" | "microseconds" => {
            Some(("µs", 1e3))
        }
        "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => Some(("ms", 1e6)),
        "s" | "sec" | "secs" | "second" | "seconds" => Some(("s", 1e9)),
        "mins" | "minute" | "minutes" | "min" => Some(("min", 60e9)),
        _ => None,
    }
}

/// The canonical name of a unit of time. Any other unit is returned unchanged.
pub fn canonical(unit: &str) -> &str {
    time(unit).map_or(unit, |(name, _)| name)
}

/// The number of bits in a unit of size. `KB` and `KBytes` are 1024 bytes, as in wrk and iperf3,
/// and `kB` is 1000. `MB` and `GB` are ambiguous, and are powers of 1024 only if `binary` is set.
fn size(unit: &str, binary: bool) -> Option<f64> {
    let parts = regex!("^(?:([kKMGT])(i?))?(B|[Bb]ytes?|b|bits?)$").captures(unit)?;
    let prefix = parts.get(1).map_or("", |prefix| prefix.as_str());
    let power = if prefix.is_empty() { 0 } else { "KMGT".find(&prefix.to_uppercase())? + 1 };
    let is_bits = parts[3].starts_with("bi") || &parts[3] == "b";
    let binary = parts.get(2).is_some_and(|i| !i.is_empty())
        || (!is_bits && prefix != "k" && (binary || unit.ends_with("Bytes")));
    Some(
        if binary { 1024f64 } else { 1000f64 }.powi(power as i32) * if is_bits { 1.0 } else { 8.0 },
    )
}

/// The factor that converts a value from the unit `from` to the unit `to`. It handles times, sizes,
/// and ratios such as `ops/ms` and `MB/s`. Returns `None` if the units measure different things.
pub fn conversion(from: &str, to: &str) -> Option<f64> {
    match (from.split_once('/'), to.split_once('/')) {
        _ if from == to => Some(1.0),
        (Some(from), Some(to)) => Some(conversion(from.0, to.0)? / conversion(from.1, to.1)?),
        _ => {
            let binary = from == "KB" || to == "KB";
            let times = time(from).zip(time(to)).map(|(from, to)| from.1 / to.1);
            times.or_else(|| Some(size(from, binary)? / size(to, binary)?))
        }
    }
}

/// Whether `unit` is a time or a size, or a ratio with one of those on top, such as `ns/op`.
pub fn is_known(unit: &str) -> bool {
    let top = unit.split('/').next().unwrap_or_default();
    time(top).is_some() || size(top, false).is_some()
}

/// Whether a unit marks a percentage or a factor, as in `5%` and `1.05x`.
pub fn is_relative(unit: &str) -> bool {
    matches!(unit, "%" | "x" | "×")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_units_of_one_kind_convert() {
        for (from, to, factor) in [
            ("usec", "ms", Some(0.001)),
            ("ops/ms", "ops/sec", Some(1000.0)),
            ("us/op", "ns/op", Some(1000.0)),
            ("MB", "KB", Some(1024.0)),
            ("MB/s", "kB/s", Some(1000.0)),
            ("Gbits/sec", "Mbit/s", Some(1000.0)),
            ("KiB", "B", Some(1024.0)),
            ("ms", "MB", None),
            ("ops/s", "s/op", None),
        ] {
            let found = conversion(from, to).map(|factor| (factor * 1e6).round() / 1e6);
            assert_eq!(found, factor, "{from} to {to}");
        }
    }
}
