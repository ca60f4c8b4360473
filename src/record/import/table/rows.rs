//! Cuts text into rows of cells with the `csv` crate.

use std::borrow::Cow;

use super::cell::Cell;
use crate::base::text::regex;
use crate::record::import::{ParseError, error_at};

const MOST_COLUMNS: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Separator {
    Byte(u8),
    /// Cells are separated by at least this many spaces, which is one or two.
    Spaces(usize),
    /// There is one column.
    None,
}

/// One row of a table. Its cells are trimmed, and empty cells at its end do not count.
#[derive(Debug, Clone, Default)]
pub struct Row {
    pub line: usize,
    pub width: usize,
    /// True if the row above this one is empty.
    pub after_gap: bool,
    record: csv::StringRecord,
}

impl Row {
    pub fn new(line: usize, record: csv::StringRecord) -> Self {
        let empty = record.iter().rev().take_while(|cell| cell.trim().is_empty()).count();
        Self { line, width: record.len() - empty, after_gap: false, record }
    }

    pub fn cell(&self, column: usize) -> &str {
        self.record.get(column).map_or("", str::trim)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width).map(|column| self.cell(column))
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells().filter(|cell| !cell.is_empty())
    }

    pub fn numbers(&self) -> usize {
        self.cells().filter(|cell| Cell::is_number(cell)).count()
    }

    pub fn repeats(&self, other: &Self) -> bool {
        self.cells().eq(other.cells())
    }
}

/// A table's text, rewritten so that the `csv` crate can read it. Line numbers do not change.
pub struct Delimited<'a> {
    text: Cow<'a, str>,
    delimiter: u8,
}

impl<'a> Delimited<'a> {
    pub fn new(text: &'a str, separator: Separator) -> Self {
        let (text, delimiter) = match separator {
            Separator::Spaces(1) => (regex!("(?m)^ +|( ) +").replace_all(text, "$1"), b' '),
            Separator::Spaces(_) => {
                let unindented = regex!("(?m)^ +").replace_all(text, "");
                (regex!("  +").replace_all(&unindented, "\t").into_owned().into(), b'\t')
            }
            // `csv` sees a quote only at the very start of a cell.
            Separator::Byte(b'|') => (regex!(r"(?m)^ *\|? *|(\|) +").replace_all(text, "$1"), b'|'),
            Separator::Byte(byte) => {
                (regex!(r#"(?m)(^|[,;\t]) +""#).replace_all(text, "$1\""), byte)
            }
            Separator::None => (text.into(), 0x1f),
        };
        Self { text, delimiter }
    }

    /// Returns the rows, leaving out empty rows, comments, ruled lines, Markdown's fences and
    /// Excel's `sep=;`.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row, ParseError>> {
        // `#` can also head the column of run numbers, and start a spreadsheet's error.
        let decoration = regex!(r"^(# [^ |]|```|sep=.?\s*$|[-=|+: \t]*(--|==|:-)[-=|+: \t]*\n?$)");
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(self.delimiter);
        let (mut reader, mut after_gap) = (builder.from_reader(self.text.as_bytes()), false);
        let mut record = csv::StringRecord::new();
        std::iter::from_fn(move || {
            loop {
                let start = reader.position().clone();
                // Flexible rows of valid UTF-8 in memory leave `csv` nothing to fail on.
                reader.read_record(&mut record).ok().filter(|more| *more)?;
                let taken =
                    self.text.get(start.byte() as usize..reader.position().byte() as usize)?;
                let raw = taken.trim_start_matches('\n');
                let row = Row::new(start.line() as usize + taken.len() - raw.len(), record.clone());
                after_gap |= raw.len() < taken.len() || row.width == 0;
                let cause = if record.as_slice().contains('\n') && raw.matches('"').count() % 2 == 1
                {
                    "a quote never closes".to_owned()
                } else if row.width > MOST_COLUMNS {
                    format!("there are more than {MOST_COLUMNS} columns, which is the limit")
                } else if row.width == 0 || decoration.is_match(raw) {
                    continue;
                } else {
                    return Some(Ok(Row { after_gap: std::mem::take(&mut after_gap), ..row }));
                };
                return Some(Err(error_at(row.line, cause)));
            }
        })
    }
}
