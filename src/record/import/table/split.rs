//! Cuts a table's text into rows of cells. It forgives more than CSV does: spaces before a quote,
//! columns lined up with spaces, and the bars of a Markdown table.

use std::borrow::Cow;

use crate::record::import::{Fault, fault};

const MOST_COLUMNS: usize = 2000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Separator {
    Mark(u8),
    /// At least this many spaces.
    Gap(usize),
    /// There is one column.
    None,
}

/// Cells are trimmed, and empty ones at the end are dropped: a blank row has none.
#[derive(Debug, Clone, Default)]
pub struct Row<'a> {
    pub line: usize,
    pub cells: Vec<Cow<'a, str>>,
}

impl Row<'_> {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell)
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| &**cell).filter(|cell| !cell.is_empty())
    }
}

#[derive(Clone)]
pub struct Rows<'a> {
    rest: &'a str,
    separator: Separator,
    line: usize,
}

impl<'a> Rows<'a> {
    pub fn new(text: &'a str, separator: Separator) -> Self {
        Self { rest: text, separator, line: 0 }
    }

    /// Fills `row` with the next row, past comments and ruled lines. False at the end.
    pub fn read(&mut self, row: &mut Row<'a>) -> Result<bool, Fault> {
        while self.at_decoration() {
            self.line += 1;
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
        }
        if self.rest.is_empty() {
            return Ok(false);
        }
        self.line += 1;
        row.line = self.line;
        row.cells.clear();
        if self.separator == Separator::Mark(b'|') {
            self.rest = self.rest.trim_start_matches(' ').strip_prefix('|').unwrap_or(self.rest);
        }
        loop {
            let (cell, last) = self.cell()?;
            row.cells.push(cell);
            if last {
                break;
            }
            if row.cells.len() >= MOST_COLUMNS {
                return Err(fault(row.line, format!("there are more than {MOST_COLUMNS} columns")));
            }
        }
        while row.cells.pop_if(|cell| cell.is_empty()).is_some() {}
        Ok(true)
    }

    fn at_decoration(&self) -> bool {
        if !self.rest.starts_with(['#', '`', '-', '=', '|', '+', ':', 's']) {
            return false;
        }
        let line = self.rest.split('\n').next().unwrap_or_default().trim_end();
        // `#` can also head the column of run numbers, and start a spreadsheet's error.
        let comment =
            line.starts_with("# ") && !line.starts_with("#  ") && !line.starts_with("# |");
        let ruled = line.chars().all(|c| "-=|+: \t".contains(c))
            && (line.contains("--") || line.contains("==") || line.contains(":-"));
        comment || ruled || line.starts_with("```") || (line.starts_with("sep=") && line.len() <= 5)
    }

    /// The next cell, and whether it ends its row.
    fn cell(&mut self) -> Result<(Cow<'a, str>, bool), Fault> {
        self.rest = self.rest.trim_start_matches(' ');
        let quoted = if self.rest.starts_with('"') { Some(self.quoted()?) } else { None };
        let bytes = self.rest.as_bytes();
        let ends = |at: &usize| match (bytes[*at], self.separator) {
            (b'\n', _) => true,
            (byte, Separator::Mark(mark)) => byte == mark,
            (b' ', Separator::Gap(1)) => true,
            (b' ', Separator::Gap(_)) => bytes.get(at + 1) == Some(&b' '),
            _ => false,
        };
        let end = (0..bytes.len()).find(ends).unwrap_or(bytes.len());
        let bare = self.rest[..end].trim();
        self.rest = self.rest.get(end + 1..).unwrap_or_default();
        let cell = match quoted {
            None => bare.into(),
            Some(text) if bare.is_empty() => text,
            Some(text) => format!("{text} {bare}").into(),
        };
        Ok((cell, bytes.get(end).is_none_or(|byte| *byte == b'\n')))
    }

    fn quoted(&mut self) -> Result<Cow<'a, str>, Fault> {
        let inner = &self.rest[1..];
        let mut end = 0;
        loop {
            end +=
                inner[end..].find('"').ok_or_else(|| fault(self.line, "a quote never closes"))?;
            if !inner[end + 1..].starts_with('"') {
                break;
            }
            end += 2;
        }
        self.rest = &inner[end + 1..];
        self.line += inner[..end].matches('\n').count();
        let text = inner[..end].trim();
        Ok(if text.contains('"') { text.replace("\"\"", "\"").into() } else { text.into() })
    }
}
