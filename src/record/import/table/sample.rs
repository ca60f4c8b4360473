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
    /// Its cells, without gaps and without words such as `Average`.
    pub cells: Vec<&'a str>,
    pub numeric: bool,
    /// For each of the first rows, the least and the most that its number was before rounding.
    pub ranges: Vec<Option<[f64; 2]>>,
    /// Its largest number, unless it has a unit.
    size: Option<f64>,
}

impl<'a> ColumnSample<'a> {
    pub fn of(head: &'a TableHead, at: usize) -> Self {
        let name = head.header.cell(at);
        let all =
            head.sample.iter().filter(|row| !row.repeats(&head.header)).map(|row| row.cell(at));
        let is_data =
            |cell: &&str| Cell::of(cell) != Cell::Missing && words::summary(cell).is_none();
        let cells: Vec<&str> = all.clone().filter(is_data).collect();
        let numeric = cells.iter().filter(|cell| Cell::is_number(cell)).count() * 2 >= cells.len();

        // The likely decimal mark is good enough to compare the sizes of numbers.
        let mut nearby = head.sample.iter().flat_map(Row::cells).take(1000);
        let usual =
            if head.separator == Separator::Byte(b';') { Decimal::Comma } else { Decimal::Point };
        let decimal = nearby.find_map(|cell| Number::read(cell)?.mark()).unwrap_or(usual);
        let range = |cell: &str| {
            let Cell::Number(number, unit) = Cell::of(cell) else { return None };
            let fraction = cell.trim_end_matches(unit).trim_end().rsplit_once(['.', ',']);
            let error = fraction.map_or(0.0, |(_, digits)| 0.5 / 10f64.powi(digits.len() as i32));
            Some([-error, error].map(|error| number.value(decimal) + error))
        };
        let plain = cells.iter().filter_map(|cell| Some(Number::read(cell)?.value(decimal).abs()));
        let size =
            plain.reduce(f64::max).filter(|it| *it > 0.0 && words::split_unit(name).1.is_empty());
        Self { at, name, numeric, ranges: all.take(30).map(range).collect(), cells, size }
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
}

pub fn listed(columns: &[ColumnSample]) -> String {
    crate::base::text::listed(&Vec::from_iter(columns.iter().map(|it| quoted(it.name))), 6)
}
