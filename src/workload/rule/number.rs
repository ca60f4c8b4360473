//! Reads the number that a user's regular expression points at, with all its digits and its unit.

use std::ops::Range;

use anyhow::{Context, Result, bail};

use crate::base::parse::{Decimal, Number, quoted, units};
use crate::base::text::regex;

/// A line that matched.
pub struct Matched {
    pub line: String,
    /// The span of the whole match. `group` is the span of its capture group.
    pub whole: Range<usize>,
    pub group: Range<usize>,
}

#[derive(Debug, PartialEq)]
pub struct Quantity {
    pub value: f64,
    /// The unit as it was printed, or an empty string if there is none.
    pub unit: String,
    pub warning: Option<&'static str>,
}

const WIDENED: &str = "its expression takes only a part of the number, and all of it was read";
const BESIDE_COMMA: &str =
    "a comma and digits follow its match: if that is a decimal comma, take it into the group";
const THOUSANDS: &str = "a comma before three digits was read as a separator of thousands";

impl Matched {
    pub fn all_of(text: &str) -> Self {
        Self { line: text.to_owned(), whole: 0..text.len(), group: 0..text.len() }
    }

    /// Reads the number and its unit. `expected` is the unit that the user gave, which may begin
    /// with a letter such as `k`.
    pub fn read(&self, expected: &str) -> Result<Quantity> {
        let Self { line, whole, group } = self;
        let taken = regex!(
            r"^\s*([-+]?\.?[0-9](?:[0-9.,'_\u{a0}\u{202f}]*[0-9])?(?:[eE][-+]?[0-9]+)?)\.?\s*([^0-9]*)$"
        );
        let Some(digits) = taken.captures(&line[group.clone()]).and_then(|found| found.get(1))
        else {
            bail!(
                "{} is not a number: put ( ) around the number, with or without its unit",
                quoted(&line[group.clone()])
            );
        };
        let (start, end) = (group.start + digits.start(), group.start + digits.end());
        let (before, after) = (&line[..start], &line[end..]);
        // Punctuation that the expression itself matched is where the user wants the number to end.
        let (open_start, open_end) = (whole.start == start, whole.end == end);
        let in_list = before.ends_with(',') && !open_start;
        let cut_start = open_start
            && regex!(r"(^|[^,0-9])[0-9]{1,3}([,'\u{a0}\u{202f}][0-9]{3})*[,'\u{a0}\u{202f}]$")
                .is_match(before)
            && regex!(r"^[0-9]{3}([^0-9]|$)").is_match(&line[start..]);
        let cut_end = open_end
            && !in_list
            && regex!(r"^[1-9][0-9]{0,2}([,'_\u{a0}\u{202f}][0-9]{3})+([^0-9]|$)")
                .is_match(&line[start..])
            && regex!("^[^.eE][0-9]{3}").is_match(after);
        if cut_start || cut_end {
            bail!(
                "the match {} stops inside a number in {}: take the separators in, as ([0-9.,]+) \
                 does, or if the comma divides two numbers, match it after the group",
                quoted(digits.as_str()),
                quoted(line.trim())
            );
        }
        let left =
            if open_start { regex!(r"[0-9]+\.?[0-9]*$") } else { regex!(r"([0-9]+\.)?[0-9]+$") };
        let right = if open_end {
            regex!(r"^[0-9]*(\.[0-9]+)?([eE][-+]?[0-9]+)?")
        } else {
            regex!(r"^([0-9]+(\.[0-9]+)?)?")
        };
        let from = left.find(before).map_or(start, |found| found.start());
        let to = end + right.find(after).map_or(0, |found| found.end());
        let text = &line[from..to];
        let number =
            Number::read(text).with_context(|| format!("{} is not a number", quoted(text)))?;
        let value = number.value(Decimal::Point);
        let mut warning = (number.is_ambiguous() && text.contains(',')).then_some(THOUSANDS);
        if (from, to) != (start, end) {
            warning = Some(WIDENED);
        } else if open_end
            && !in_list
            && !digits.as_str().contains('.')
            && regex!("^,[0-9]").is_match(after)
        {
            warning = Some(BESIDE_COMMA);
        }

        let word = regex!(r"^[ \u{a0}]?([\pL/]*)").captures(&line[to..]);
        let unit = word.as_ref().map_or("", |word| word.get(1).map_or("", |unit| unit.as_str()));
        let is_attached = line[to..].starts_with(char::is_alphabetic);
        let (prefix, per) = unit.split_at(unit.find('/').unwrap_or(unit.len()));
        let power =
            ["k", "K", "M", "G"].iter().zip([3, 3, 6, 9]).find(|(name, _)| **name == prefix);
        let (value, unit) = match power {
            Some((name, power))
                if (is_attached || !per.is_empty()) && !expected.starts_with(name) =>
            {
                (value * 10f64.powi(power), "")
            }
            Some(_) => (value, ""),
            // wrk writes minutes as `m`.
            None if is_attached && unit == "m" => (value, "min"),
            None if is_attached || units::is_known(unit) => (value, units::canonical(unit)),
            None => (value, ""),
        };
        Ok(Quantity { value, unit: unit.to_owned(), warning })
    }
}
