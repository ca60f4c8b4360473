//! Formats numbers for people to read, in the same way in every report format.

use super::units::rough_size;

const TIMES: [(&str, f64); 4] = [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)];

/// Formats a number to four significant digits. Only very large or small ones get an exponent.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size if !(1e-4..1e12).contains(&size) => format!("{value:.3e}"),
        _ if value.fract() == 0.0 => format!("{value:.0}"),
        size => format!("{value:.*}", (3 - size.log10().floor() as i32).max(0) as usize),
    }
}

/// A count to two significant digits, with commas between the thousands: `810,000`.
pub fn count(value: f64) -> String {
    let rounded = format!("{value:.1e}").parse().unwrap_or(value);
    if rounded < 10.0 {
        return rounded.to_string();
    }
    let digits = format!("{rounded:.0}");
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

/// Formats a value with its unit. Times and sizes are scaled to a suitable prefix, such as ms or
/// MiB.
pub fn quantity(value: f64, unit: &str) -> String {
    match (unit, TIMES.iter().find(|(name, _)| *name == unit)) {
        (_, Some((_, scale))) if value != 0.0 => {
            let (value, name) = in_best_unit(value * scale);
            format!("{} {name}", figure(value))
        }
        ("B", _) if value >= 0.0 => rough_size(value as u64),
        ("" | "count", _) => figure(value),
        _ => format!("{} {unit}", figure(value)),
    }
}

/// A time to two significant digits, which is all that an estimate has: `1.5 ms`.
pub fn rough_time(seconds: f64) -> String {
    let (value, name) = in_best_unit(format!("{seconds:.1e}").parse().unwrap_or(seconds));
    format!("{value} {}", if value == 0.0 { "s" } else { name })
}

fn in_best_unit(seconds: f64) -> (f64, &'static str) {
    let (name, scale) = TIMES.into_iter().find(|(_, s)| seconds.abs() >= *s).unwrap_or(TIMES[3]);
    // Scaling leaves a rounding error that would hide a whole number.
    ((seconds / scale * 1e9).round() / 1e9, name)
}

/// Formats a relative change as a signed percentage: 0.213 gives `+21.3%`.
pub fn percent(change: f64) -> String {
    let percent = change * 100.0;
    match percent.abs() {
        size if size >= 1e6 => format!("{percent:+.1e}%"),
        size if size >= 99.95 => format!("{percent:+.0}%"),
        size if size >= 0.995 => format!("{percent:+.1}%"),
        size if size >= 0.005 => format!("{percent:+.2}%"),
        size if size.is_nan() => "unknown".to_owned(),
        _ => "0.00%".to_owned(),
    }
}

/// Formats the half-width of a confidence interval: 0.005 gives `±0.5%`.
pub fn margin(share: f64) -> String {
    format!("±{}%", format!("{:.1e}", share * 100.0).parse().unwrap_or(f64::NAN))
}

/// Formats a confidence interval as `+20.9% to +21.7%`, or as `none` if there is no interval.
pub fn interval(interval: Option<[f64; 2]>) -> String {
    interval
        .map_or("none".to_owned(), |[low, high]| format!("{} to {}", percent(low), percent(high)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_well() {
        assert_eq!(quantity(170.04, "ns"), "170.0 ns");
        assert_eq!(quantity(13_240.0, "ns"), "13.24 µs");
        assert_eq!(quantity(0.0093, "s"), "9.300 ms");
        assert_eq!(quantity(27_400.0, "conn/s"), "27400 conn/s");
        assert_eq!([812_345.0, 1049.0, 0.347].map(count), ["810,000", "1,000", "0.35"]);
        assert_eq!([0.001_549, 4.56e-7, 0.0].map(rough_time), ["1.5 ms", "460 ns", "0 s"]);
        assert_eq!(percent(2.778), "+278%");
        assert_eq!(percent(f64::NAN), "unknown");
        assert_eq!(interval(Some([-0.0031, 0.213])), "-0.31% to +21.3%");
    }
}
