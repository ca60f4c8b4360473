//! Numbers as people and spreadsheets write them.

use unicode_normalization::UnicodeNormalization;

use super::split::Separator;
use crate::record::import::{Fault, fault, quoted, units};

/// In bytes. Nothing longer is a number.
const LONGEST: usize = 400;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// What a number is under each convention that allows it. At least one does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Number<'a> {
    pub point: Option<f64>,
    pub comma: Option<f64>,
    pub unit: &'a str,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cell<'a> {
    Number(Number<'a>),
    Empty,
    /// `N/A` and its like, and values that are not finite.
    Missing,
    Text,
}

impl<'a> Cell<'a> {
    pub fn of(text: &'a str) -> Self {
        if text.is_empty() {
            return Self::Empty;
        }
        if text.len() > LONGEST {
            return Self::Text;
        }
        if let Some((point, comma)) = simple(text) {
            return Self::Number(Number { point, comma, unit: "" });
        }
        let end = text.char_indices().rfind(|(_, c)| c.is_numeric() || *c == '.');
        let (digits, unit) = text.split_at(end.map_or(0, |(at, c)| at + c.len_utf8()));
        let unit = unit.trim_start();
        let (point, comma) = match unit.is_empty() || units::is_unit(unit) {
            true => readings(digits),
            false => (None, None),
        };
        match point.or(comma) {
            Some(value) if value.is_finite() => Self::Number(Number { point, comma, unit }),
            Some(_) => Self::Missing,
            None if stands_for_nothing(text) => Self::Missing,
            None => Self::Text,
        }
    }

    pub fn is_number(text: &str) -> bool {
        matches!(Cell::of(text), Cell::Number(_))
    }
}

fn stands_for_nothing(text: &str) -> bool {
    const WORDS: [&str; 21] = [
        "", "n/a", "na", "n.a", "nan", "null", "nil", "none", "?", "x", "inf", "infinity", "∞",
        "fail", "failed", "error", "timeout", "dnf", "skipped", "missing", "#n/a",
    ];
    let word = text.trim_matches(['-', '+', '–', '—', '.']).to_lowercase();
    WORDS.contains(&word.as_str()) || (word.starts_with('#') && word.ends_with(['!', '?']))
}

/// The usual case, which must be fast: up to 15 digits, with at most one mark among them. Both
/// the digits and the power of ten are exact as floats, so their quotient is correctly rounded.
fn simple(text: &str) -> Option<(Option<f64>, Option<f64>)> {
    let bytes = Some(text.as_bytes()).filter(|bytes| bytes.len() <= 15)?;
    let (mut digits, mut mark) = (0u64, None);
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + u64::from(byte - b'0'),
            b'.' | b',' if mark.is_none() && at > 0 => mark = Some(at),
            _ => return None,
        }
    }
    let Some(at) = mark else { return Some((Some(digits as f64), Some(digits as f64))) };
    let decimals = bytes.len() - at - 1;
    let fraction = Some(digits as f64 / 10u64.pow(decimals as u32) as f64);
    let thousands = (decimals == 3 && at <= 3 && bytes[0] != b'0').then_some(digits as f64);
    Some(if bytes[at] == b'.' { (fraction, thousands) } else { (thousands, fraction) })
}

fn readings(text: &str) -> (Option<f64>, Option<f64>) {
    if text.is_ascii() {
        return (reading(text, '.', ','), reading(text, ',', '.'));
    }
    let text = text.nfkc().collect::<String>().replace('−', "-").replace('’', "'");
    (reading(&text, '.', ','), reading(&text, ',', '.'))
}

fn reading(text: &str, decimal: char, thousands: char) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, ""));
    let (sign, mantissa) = mantissa.split_at(usize::from(mantissa.starts_with(['-', '+'])));
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    if !digits(fraction) {
        return None;
    }
    let mut clean = String::with_capacity(text.len() + 1) + sign;
    if digits(whole) {
        clean += whole;
    } else {
        let mark = whole.chars().find(|c| [thousands, ' ', '\'', '_'].contains(c))?;
        let (first, rest) = whole.split_once(mark)?;
        let (middle, last) = rest.rsplit_once(mark).unwrap_or(("000", rest));
        // In India the groups in the middle have two digits.
        let grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && middle
                .split(mark)
                .all(|group| group.len() == 3 || (group.len() == 2 && mark == ','))
            && last.len() == 3;
        if !grouped || !exponent.is_empty() || !whole.split(mark).all(digits) {
            return None;
        }
        clean.extend(whole.split(mark));
    }
    clean.extend([".", fraction, if exponent.is_empty() { "" } else { "e" }, exponent]);
    clean.parse().ok()
}

/// What the numbers of one table show of its convention.
#[derive(Debug, Default)]
pub struct Evidence {
    point: bool,
    comma: bool,
    whole: bool,
    /// The first number that has two readings, with its line.
    doubtful: Option<(String, usize)>,
}

impl Evidence {
    pub fn note(&mut self, number: &Number, text: &str, line: usize) {
        match (number.point, number.comma) {
            (Some(_), None) => self.point = true,
            (None, _) => self.comma = true,
            (point, comma) if point == comma => self.whole = true,
            _ => drop(self.doubtful.get_or_insert_with(|| (text.to_owned(), line))),
        }
    }

    /// How to read the doubtful numbers, with a warning if that rests only on what is usual.
    pub fn settle(&self, separator: Separator) -> Result<(Decimal, Option<String>), Fault> {
        let Some((text, line)) = &self.doubtful else { return Ok((Decimal::Point, None)) };
        let Cell::Number(Number { point: Some(point), comma: Some(comma), .. }) = Cell::of(text)
        else {
            return Ok((Decimal::Point, None));
        };
        let (has_comma, shown) = (text.contains(','), quoted(text));
        let guess = |value, other| {
            Some(format!(
                "{shown} on line {line} is read as {value}; if not, use --decimal {other}."
            ))
        };
        // Whole numbers beside numbers with three decimals suggest that those are thousands.
        match (self.point, self.comma, separator, has_comma) {
            (true, false, ..) => Ok((Decimal::Point, None)),
            (false, true, ..) => Ok((Decimal::Comma, None)),
            (false, false, Separator::Mark(b','), false) => Ok((Decimal::Point, None)),
            (false, false, Separator::None, false) if !self.whole => Ok((Decimal::Point, None)),
            (false, false, Separator::Mark(b','), true) => {
                Ok((Decimal::Point, guess(point, "comma")))
            }
            (false, false, Separator::Mark(b';'), true) if !self.whole => {
                Ok((Decimal::Comma, guess(comma, "point")))
            }
            (false, false, _, false) if !self.whole && separator != Separator::Mark(b';') => {
                Ok((Decimal::Point, guess(point, "comma")))
            }
            _ => Err(fault(
                *line,
                format!(
                    "{shown} is ambiguous: use --decimal point if it is {point}, or \
                     --decimal comma if it is {comma}"
                ),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_way_agrees_with_the_general_one() {
        for n in (1..40).map(|power| 3u64.pow(power)) {
            for (at, mark) in (1..n.to_string().len()).flat_map(|at| [(at, "."), (at, ",")]) {
                let text = [&n.to_string()[..at], mark, &n.to_string()[at..]].concat();
                assert_eq!(simple(&text), (text.len() <= 15).then(|| readings(&text)), "{text}");
            }
        }
    }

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
            assert_eq!(Cell::of(text), Cell::Number(Number { point, comma, unit: "" }), "{text}");
        }
        assert!(matches!(Cell::of("1.5 ms"), Cell::Number(Number { unit: "ms", .. })));
        for text in ["10.13.2", "1,2,3", "about 1", "12 34", "2018-04-20", "5k", "1:30", "0x10"] {
            assert_eq!(Cell::of(text), Cell::Text, "{text}");
        }
        for text in ["N/A", "-", "NaN", "-inf", "1e999", "#DIV/0!"] {
            assert_eq!(Cell::of(text), Cell::Missing, "{text}");
        }
    }
}
