//! Decides whether the comma in a table's `1,234` is a decimal mark or a thousands separator.

use super::rows::Separator;
use crate::base::parse::{Decimal, Number};
use crate::record::import::{ParseError, error_at, quoted};

/// What the numbers of one table show of its decimal mark.
#[derive(Debug, Default)]
pub struct MarksSeen {
    point: bool,
    comma: bool,
    whole_numbers: bool,
    /// The first number that has two readings: its text, its line and both values.
    ambiguous: Option<(String, usize, f64, f64)>,
}

impl MarksSeen {
    pub fn note(&mut self, number: &Number, text: &str, line: usize) {
        match (number.mark(), number.point.zip(number.comma)) {
            (Some(Decimal::Point), _) => self.point = true,
            (Some(Decimal::Comma), _) => self.comma = true,
            (None, Some((point, comma))) if point != comma => {
                self.ambiguous.get_or_insert_with(|| (text.to_owned(), line, point, comma));
            }
            _ => self.whole_numbers = true,
        }
    }

    /// Returns the decimal mark for the ambiguous numbers, with a warning if the choice rests only
    /// on convention.
    pub fn settle(&self, separator: Separator) -> Result<(Decimal, Option<String>), ParseError> {
        let Some((text, line, point, comma)) = &self.ambiguous else {
            return Ok((Decimal::Point, None));
        };
        let shown = quoted(text);
        let assume = |decimal, value, other| {
            let warning = format!(
                "{shown} on line {line} is read as {value}; if not, use --decimal {other}."
            );
            Ok((decimal, Some(warning)))
        };
        let refuse = || {
            let advice =
                format!("--decimal point if it is {point}, or --decimal comma if it is {comma}");
            Err(error_at(*line, format!("{shown} is ambiguous: use {advice}")))
        };
        match (separator, text.contains(',')) {
            _ if self.point && self.comma => refuse(),
            _ if self.comma => Ok((Decimal::Comma, None)),
            _ if self.point => Ok((Decimal::Point, None)),
            (Separator::Byte(b','), false) => Ok((Decimal::Point, None)),
            (Separator::Byte(b','), true) => assume(Decimal::Point, point, "comma"),
            // Beside whole numbers, three decimals may well be thousands.
            _ if self.whole_numbers => refuse(),
            (Separator::None, false) => Ok((Decimal::Point, None)),
            (Separator::Byte(b';'), true) => assume(Decimal::Comma, comma, "point"),
            (Separator::Byte(b';'), false) | (_, true) => refuse(),
            (_, false) => assume(Decimal::Point, point, "comma"),
        }
    }
}
