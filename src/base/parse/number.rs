//! Reads numbers as programs, spreadsheets and people write them, with either decimal mark.

use unicode_normalization::UnicodeNormalization;

use super::quoted;
use crate::base::text::regex;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// The value of a number under each decimal mark that its form allows, which is at least one.
/// `1,234` has two values, and it is for the caller to choose between them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Number {
    pub point: Option<f64>,
    pub comma: Option<f64>,
}

impl Number {
    /// Returns `None` unless all of `text` is one finite number.
    pub fn read(text: &str) -> Option<Self> {
        let (point, comma) = match text.parse::<f64>() {
            // Most numbers have no mark, or a point that cannot stand before thousands.
            Ok(value) if !text.contains('.') => (Some(value), Some(value)),
            Ok(value) if text.rfind('.') != text.len().checked_sub(4) => (Some(value), None),
            _ => {
                let plain = text.nfkc().collect::<String>().replace('−', "-").replace('’', "'");
                let swapped = plain.replace('.', "\0").replace(',', ".").replace('\0', ",");
                (with_decimal_point(&plain), with_decimal_point(&swapped))
            }
        };
        point.or(comma).is_some_and(f64::is_finite).then_some(Self { point, comma })
    }

    /// The value under the `preferred` mark, or under the other if only that one fits.
    pub fn value(self, preferred: Decimal) -> f64 {
        let value = if preferred == Decimal::Point { self.point } else { self.comma };
        value.or(self.point).or(self.comma).unwrap_or(f64::NAN)
    }

    /// The decimal mark, if the number's form allows only one.
    pub fn mark(self) -> Option<Decimal> {
        match (self.point, self.comma) {
            (Some(_), None) => Some(Decimal::Point),
            (None, _) => Some(Decimal::Comma),
            _ => None,
        }
    }

    pub fn is_ambiguous(self) -> bool {
        self.mark().is_none() && self.point != self.comma
    }
}

/// Reads a number whose thousands may be grouped, in threes or in the Indian way.
fn with_decimal_point(text: &str) -> Option<f64> {
    let grouped = regex!(r"^[-+]?[1-9][0-9]{0,2}(,[0-9]{2})*([, '_][0-9]{3})+(\.[0-9]*)?$");
    let ungrouped = || text.replace([',', ' ', '\'', '_'], "").parse().ok();
    text.parse().ok().or_else(|| grouped.is_match(text).then(ungrouped)?)
}

/// Reads a number that a program printed. Programs use a decimal comma in some locales but do not
/// group thousands, so both `1.234` and `1,234` are a little over one.
pub fn number(text: &str) -> Result<f64, String> {
    number_with(text, if text.contains(',') { Decimal::Comma } else { Decimal::Point })
}

/// Reads a number from a text whose decimal mark is known.
pub fn number_with(text: &str, mark: Decimal) -> Result<f64, String> {
    let value = Number::read(text).map(|number| number.value(mark));
    value.ok_or_else(|| format!("{} is not a number", quoted(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_only_the_readings_that_its_form_allows() {
        for (text, point, comma) in [
            ("12", Some(12.0), Some(12.0)),
            ("0.123", Some(0.123), None),
            ("1.234", Some(1.234), Some(1234.0)),
            ("1,234", Some(1234.0), Some(1.234)),
            ("1234,567", None, Some(1234.567)),
            ("1.234.567", None, Some(1_234_567.0)),
            ("1,234.5", Some(1234.5), None),
            ("12,34,567", Some(1_234_567.0), None),
            ("1\u{202f}234,5", None, Some(1234.5)),
            ("1'234.5", Some(1234.5), None),
            ("2,74E+04", None, Some(27_400.0)),
            ("−.5", Some(-0.5), None),
            ("２７", Some(27.0), Some(27.0)),
        ] {
            assert_eq!(Number::read(text), Some(Number { point, comma }), "{text}");
        }
        for text in ["", "10.13.2", "1,2,3", "12 34", "0x10", "nan", "inf", "1e999"] {
            assert_eq!(Number::read(text), None, "{text}");
        }
    }

    #[test]
    fn a_programs_only_mark_is_its_decimal_mark() {
        assert_eq!(["1.234", "1,234", "1,234.5"].map(number), [1.234, 1.234, 1234.5].map(Ok));
    }
}
