//! Helpers that are shared by the parsers of other programs' output.

pub mod csv;
pub mod json;
mod number;
pub mod units;

use std::borrow::Cow;

pub use number::{Decimal, Number, number, number_with};

use super::text::regex;

/// The reason why a text cannot be parsed, and the line where the problem is.
#[derive(Debug)]
pub struct ParseError {
    pub line: usize,
    pub cause: String,
}

impl std::fmt::Display for ParseError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "line {}: {}", self.line, self.cause)
    }
}

impl std::error::Error for ParseError {}

pub fn error_at(line: usize, cause: impl Into<String>) -> ParseError {
    ParseError { line, cause: cause.into() }
}

/// Quotes a piece of a file for an error message, cut to 60 characters.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("`{start}{}`", if start.len() < text.len() { "…" } else { "" })
}

/// The number of the line on which `part` starts. `part` must be a slice of `text`.
pub fn line_of(text: &str, part: &str) -> usize {
    let offset = (part.as_ptr() as usize).saturating_sub(text.as_ptr() as usize);
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// Removes terminal colour codes. If most lines are quoted with `>`, as in an email, it removes
/// that quoting too.
pub fn undecorated(text: &str) -> Cow<'_, str> {
    let filled = || text.lines().take(200).filter(|line| !line.trim().is_empty());
    let is_mail = filled().filter(|line| line.starts_with('>')).count() * 2 > filled().count();
    let marks = match is_mail {
        true => regex!(r"(?m)\x1b\[[0-9;]*[mK]|^(>+([ \u{a0}]|$))+"),
        false => regex!(r"\x1b\[[0-9;]*[mK]"),
    };
    marks.replace_all(text, "")
}
