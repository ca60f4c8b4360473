//! What the first rows of a table show about one of its columns.

use super::cell::Cell;
use super::header::TableHead;
use super::rows::{Row, Separator};
use super::words;
use crate::base::parse::units::is_relative;
use crate::base::parse::{Decimal, Number};
use crate::record::import::quoted;

pub struct ColumnSample<'a> {
    pub at: usize,
    pub name: &'a str,
    /// One cell for each row. A word such as `Average` counts as a gap.
    pub rows: Vec<&'a str>,
    /// The same without the gaps.
    pub cells: Vec<&'a str>,
    pub numeric: bool,
    /// The table's likely decimal mark, which is good enough to compare the sizes of numbers.
    decimal: Decimal,
    /// Its largest number, unless it has a unit.
    size: Option<f64>,
}

impl<'a> ColumnSample<'a> {
    pub fn of(head: &'a TableHead, at: usize) -> Self {
        let rows = head.sample.iter().filter(|row| !row.repeats(&head.header));
        let data = |cell: &'a str| if words::summary(cell).is_some() { "" } else { cell };
        let rows: Vec<&str> = rows.map(|row| data(row.cell(at))).collect();
        let cells = Vec::from_iter(rows.iter().copied().filter(|it| Cell::of(it) != Cell::Missing));
        let numbers = cells.iter().filter(|cell| Cell::is_number(cell)).count();
        let mut marks =
            head.sample.iter().flat_map(Row::cells).filter_map(|it| Number::read(it)?.mark());
        let usual =
            if head.separator == Separator::Byte(b';') { Decimal::Comma } else { Decimal::Point };
        let decimal = marks.next().unwrap_or(usual);
        let name = head.header.cell(at);
        let plain = cells.iter().filter_map(|cell| Some(Number::read(cell)?.value(decimal).abs()));
        let size =
            plain.reduce(f64::max).filter(|it| *it > 0.0 && words::split_unit(name).1.is_empty());
        Self { at, name, numeric: numbers * 2 >= cells.len(), rows, cells, decimal, size }
    }

    pub fn varies(&self) -> bool {
        self.cells.windows(2).any(|pair| pair[0] != pair[1])
    }

    /// Whether it is a first column whose numbers read 1, 2, 3 or 0, 1, 2.
    pub fn counts(&self) -> bool {
        let numbers = || self.cells.iter().filter(|cell| Cell::is_number(cell));
        let from = |start| numbers().zip(start..).all(|(cell, n)| cell.parse() == Ok(n));
        self.at == 0 && numbers().count() >= 3 && (from(0usize) || from(1))
    }

    pub fn numbers_runs(&self) -> bool {
        match (self.name, self.numeric) {
            (_, false) if self.cells.iter().all(|cell| words::is_run(cell)) => true,
            ("", numeric) => numeric && (self.at == 0 || self.cells.is_empty()),
            // `n` is as often a size.
            ("n" | "N", true) => {
                !self.varies() || self.cells.iter().any(|it| ["0", "1"].contains(it))
            }
            (name, _) => words::is_index_name(name),
        }
    }

    /// Whether it is a first column of rising whole numbers, as in 1, 2, 4, 8 threads.
    pub fn is_sweep(&self) -> bool {
        let numbers: Option<Vec<u64>> = self.cells.iter().map(|cell| cell.parse().ok()).collect();
        let rises =
            |all: Vec<u64>| all.is_sorted() && all.last().map(|it| it / 2) >= all.first().copied();
        self.at == 0 && self.varies() && numbers.is_some_and(rises)
    }

    /// Whether its numbers reach `factor` times those of `other`, and no unit could account for it.
    pub fn exceeds(&self, other: &Self, factor: f64) -> bool {
        self.size.zip(other.size).is_some_and(|(size, other)| size >= factor * other)
    }

    /// Whether it is written as percentages, factors or signed changes.
    pub fn is_relative(&self) -> bool {
        let is_marked = |cell| matches!(Cell::of(cell), Cell::Number(_, unit) if is_relative(unit));
        let marked = self.cells.iter().filter(|it| it.starts_with('+') || is_marked(it)).count();
        self.name.contains('%') || marked * 2 > self.cells.len()
    }

    /// The least and the most that the number in a row can have been before it was rounded.
    pub fn range(&self, row: usize) -> Option<[f64; 2]> {
        let Cell::Number(number, _) = Cell::of(self.rows[row]) else { return None };
        let (value, fraction) =
            (number.value(self.decimal), self.rows[row].rsplit_once(['.', ',']));
        let decimals =
            fraction.map(|(_, rest)| rest.chars().take_while(char::is_ascii_digit).count());
        let error = decimals.map_or(0.0, |decimals| 0.5 / 10f64.powi(decimals as i32));
        Some([value - error, value + error])
    }
}

pub fn listed(columns: &[ColumnSample]) -> String {
    crate::base::text::listed(&Vec::from_iter(columns.iter().map(|it| quoted(it.name))), 6)
}
