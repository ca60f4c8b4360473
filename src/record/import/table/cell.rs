//! Tells whether a cell of a table holds a number, a gap or text.

use crate::base::parse::Number;
use crate::base::parse::units::is_relative;
use crate::base::text::regex;
use crate::record::import::units;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cell<'a> {
    /// A number and the unit that follows it, which may be empty.
    Number(Number, &'a str),
    /// An empty cell, a word such as `N/A`, or a number that is not finite.
    Missing,
    Text,
}

impl<'a> Cell<'a> {
    pub fn of(text: &'a str) -> Self {
        let digits = text.trim_end_matches(|c: char| !c.is_numeric() && c != '.');
        let unit = text[digits.len()..].trim_start();
        let has_unit = || unit.is_empty() || is_relative(unit) || units::is_unit(unit);
        let missing = regex!(
            r"(?ix)^[-+–—.]* (n/a|na|n\.a|nan|null|nil|none|\?|x|inf|infinity|∞|fail|failed|error
              |timeout|dnf|skipped|missing|\#n/a|\#.*[!?])? [-+–—.]*$"
        );
        match Number::read(digits).filter(|_| has_unit()) {
            Some(number) => Self::Number(number, unit),
            None if missing.is_match(text) || text.parse::<f64>().is_ok() => Self::Missing,
            None => Self::Text,
        }
    }

    pub fn is_number(text: &str) -> bool {
        matches!(Cell::of(text), Cell::Number(..))
    }
}
