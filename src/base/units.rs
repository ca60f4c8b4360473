//! Parses and formats durations, sizes and percentages.

use std::time::Duration;

use anyhow::Result;

use super::error::usage;

/// The longest duration that is accepted. It is longer than any run, and short enough that adding
/// it to an `Instant` cannot overflow.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

/// Parses a duration such as `30s`, `1.5m`, `1h 30m` or `250ms`. A bare number means seconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let text = text.trim();
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // The text is put in lower case so that `5M` means minutes and not months.
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    parsed.filter(|length| !length.is_zero() && *length <= LONGEST).ok_or_else(|| {
        usage(format!(
            "`{text}` is not a length of time above zero and up to a year: try 30s or 5m"
        ))
    })
}

/// Parses a size such as `512`, `4k`, `16MiB` or `2G`. Every prefix is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64> {
    let lower = text.trim().to_lowercase();
    let (digits, suffix) =
        lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
    let shift = match suffix.trim().trim_end_matches("ib").trim_end_matches('b') {
        "" => Some(0),
        "k" => Some(10),
        "m" => Some(20),
        "g" => Some(30),
        "t" => Some(40),
        _ => None,
    };
    shift
        .and_then(|shift| digits.parse::<u64>().ok()?.checked_mul(1 << shift))
        .ok_or_else(|| usage(format!("`{text}` is not a size: try 512, 4k or 16M")))
}

/// Parses a percentage into a fraction: both `1%` and `1` give 0.01.
pub fn parse_percent(text: &str) -> Result<f64> {
    let number = text.trim().trim_end_matches('%').trim().parse::<f64>().ok();
    let percent = number.filter(|number| number.is_finite() && *number >= 0.0);
    percent
        .map(|percent| percent / 100.0)
        .ok_or_else(|| usage(format!("`{text}` is not a percentage: try 1% or 0.5%")))
}

/// Parses a target precision such as `1%` or `±0.5%` into a fraction. The percent sign is required,
/// since `0.01` could mean either 1% or 0.01%.
pub fn parse_precision(text: &str) -> Result<f64> {
    let share = parse_percent(text.trim_start_matches('±')).ok();
    share.filter(|share| text.contains('%') && *share > 0.0 && *share < 1.0).ok_or_else(|| {
        usage(format!("`{text}` is not a precision between 0% and 100%: try 1% or 0.5%"))
    })
}

pub fn parse_flag(value: &str) -> Result<bool> {
    match value.to_lowercase().as_str() {
        "on" | "true" | "yes" | "1" => Ok(true),
        "off" | "false" | "no" | "0" => Ok(false),
        _ => Err(usage(format!("`{value}` is neither on nor off"))),
    }
}

/// Formats a duration, rounded, in a form that [`parse_duration`] reads: `40s`, `12m`, `3h`.
pub fn rough_duration(seconds: f64) -> String {
    match seconds {
        s if s < 0.95 => format!("{:.0}ms", (s * 1000.0).max(1.0)),
        s if s < 120.0 => format!("{s:.0}s"),
        s if s < 2.0 * 3600.0 => format!("{:.0}m", s / 60.0),
        s if s < 48.0 * 3600.0 => format!("{:.0}h", s / 3600.0),
        s => format!("{:.0}d", s / 86400.0),
    }
}

/// Formats a number of bytes, rounded: `512 B`, `4 KiB`, `1.5 GiB`.
pub fn rough_size(bytes: u64) -> String {
    let step = (bytes.max(1).ilog2() / 10).min(4);
    let number = format!("{:.1}", bytes as f64 / (1u64 << (10 * step)) as f64);
    format!(
        "{} {}",
        number.trim_end_matches(".0"),
        ["B", "KiB", "MiB", "GiB", "TiB"][step as usize]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        for (text, millis) in [("30s", 30_000), ("1.5m", 90_000), ("5M", 300_000), ("0.25", 250)] {
            assert_eq!(parse_duration(text).unwrap(), Duration::from_millis(millis));
        }
        for text in ["", "0s", "-1", "nan", "1e30", "soon", "999y"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_and_percentages() {
        assert_eq!(parse_size("16MiB").unwrap(), 16 << 20);
        assert_eq!(parse_size("4 kB").unwrap(), 4096);
        assert!(parse_size("99999999999T").is_err() && parse_size("-1").is_err());
        assert_eq!(parse_percent("10%").unwrap(), 0.1);
        assert!(parse_percent("inf").is_err());
        assert_eq!(rough_size(3 << 29), "1.5 GiB");
    }

    proptest::proptest! {
        #![proptest_config(crate::base::testing::seeded(1000))]

        #[test]
        fn what_is_shown_can_be_typed(power in -3.0..7.4f64, count in 1..1024u64, step in 0..5u32) {
            let seconds = 10f64.powf(power);
            let again = parse_duration(&rough_duration(seconds)).unwrap().as_secs_f64();
            assert!((0.6..1.4).contains(&(again / seconds)));
            let bytes = count << (10 * step);
            assert_eq!(parse_size(&rough_size(bytes)).unwrap(), bytes);
        }

        #[test]
        fn no_text_makes_a_reader_panic(text in "(-?[0-9]{0,21}[.e]?[0-9]{0,3} ?[smhkGé%İ]?){0,3}") {
            let _ = (parse_duration(&text), parse_size(&text), parse_percent(&text));
        }
    }
}
