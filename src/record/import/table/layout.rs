//! Decides what each column of a table is for.

use super::header::Found;
use super::number::Cell;
use super::split::Row;
use super::words::{self, Label, Summary};
use crate::record::import::names::folded;
use crate::record::import::{Fault, Request, fault, quoted, units};

/// A column of measurements.
pub struct Measure {
    pub column: usize,
    pub name: String,
    pub unit: String,
}

/// What the names of the columns of measurements are.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Across {
    Configs,
    Workloads,
    Metrics,
    /// They say nothing: there is one column, or one for each run.
    Nothing,
}

pub struct Layout {
    pub measures: Vec<Measure>,
    pub across: Across,
    /// By [`Label`].
    labels: [Option<usize>; 7],
    /// Columns that number the runs.
    pub indexes: Vec<usize>,
    /// Columns of settings, whose values go into the workload's name.
    pub parameters: Vec<usize>,
    pub warnings: Vec<String>,
}

/// What the first rows show of one column.
struct Column<'a> {
    at: usize,
    name: &'a str,
    cells: Vec<&'a str>,
    numeric: bool,
}

impl<'a> Column<'a> {
    fn of(found: &'a Found, at: usize) -> Self {
        let cells: Vec<&str> = (found.sample.iter())
            .filter(|row| row.cells != found.header.cells)
            .map(|row| row.cell(at))
            .filter(|cell| !matches!(Cell::of(cell), Cell::Empty | Cell::Missing))
            .filter(|cell| words::summary(cell).is_none())
            .collect();
        let numbers = cells.iter().filter(|cell| Cell::is_number(cell)).count();
        Self { at, name: found.header.cell(at), numeric: numbers * 2 >= cells.len(), cells }
    }

    fn varies(&self) -> bool {
        self.cells.windows(2).any(|pair| pair[0] != pair[1])
    }

    /// It reads 1, 2, 3 or 0, 1, 2.
    fn counts(&self) -> bool {
        let from = |start| self.cells.iter().zip(start..).all(|(cell, n)| cell.parse() == Ok(n));
        self.cells.len() >= 3 && (from(0usize) || from(1))
    }

    fn numbers_runs(&self) -> bool {
        let runs = !self.numeric && self.cells.iter().all(|cell| words::is_run(cell));
        let unnamed_data = self.name.is_empty() && self.at > 0 && !self.counts();
        let named = words::is_index_name(self.name) && (self.numeric || !self.name.is_empty());
        runs || (named && (!unnamed_data || self.cells.is_empty()))
    }
}

fn listed(columns: &[Column]) -> String {
    columns.iter().take(5).map(|column| quoted(column.name)).collect::<Vec<_>>().join(", ")
}

impl Layout {
    pub fn column(&self, label: Label) -> Option<usize> {
        self.labels[label as usize]
    }

    pub fn of(found: &Found, request: &Request) -> Result<Self, Fault> {
        let mut layout = Self {
            measures: Vec::new(),
            across: Across::Nothing,
            labels: [None; 7],
            indexes: Vec::new(),
            parameters: Vec::new(),
            warnings: Vec::new(),
        };
        layout.fill(found, request).map_err(|cause| fault(found.header.line.max(1), cause))?;
        Ok(layout)
    }

    fn fill(&mut self, found: &Found, request: &Request) -> Result<(), String> {
        if found.header.cells.starts_with(&["command", "mean", "stddev"].map(Into::into)) {
            return Err("hyperfine's CSV lacks the single runs: use its --export-json".to_owned());
        }
        let columns = (0..found.header.cells.len()).map(|at| Column::of(found, at)).collect();
        let (values, others) = self.sort(columns, &request.table.columns)?;
        if values.is_empty() {
            return Err(
                "no column holds measurements: name it `value`, or use --columns".to_owned()
            );
        }
        if let Some(column) = values.iter().find(|column| column.name.is_empty()) {
            return Err(format!("column {} has numbers but no name", column.at + 1));
        }
        for column in &values {
            let (name, unit) = words::split_unit(column.name);
            let below = found.units.cell(column.at);
            let below = words::bracketed(below).unwrap_or(below).trim_matches('-');
            let alone = if values.len() == 1 && units::is_unit(name) { name } else { "" };
            let unit = [unit, below, alone].into_iter().find(|unit| !unit.is_empty());
            if self.measures.iter().any(|other| other.name == name) {
                return Err(format!("two columns are named {}: rename one", quoted(name)));
            }
            let (name, unit) = (name.to_owned(), unit.unwrap_or_default().to_owned());
            self.measures.push(Measure { column: column.at, name, unit });
        }
        let runs = |named: bool| {
            values.iter().all(|c| words::is_run(c.name) && (named || !Cell::is_number(c.name)))
        };
        let one = values.len() == 1 || runs(self.column(Label::Config).is_some());
        let unit = |row: &Row| {
            self.column(Label::Unit)
                .is_some_and(|at| Cell::is_number(row.cell(at)) && row.cell(at) != "1")
        };
        if found.sample.iter().any(unit) {
            return Err("`unit` holds a number: a value with a comma in it needs quotes".to_owned());
        }
        self.adopt(others, one, request.one_side);
        self.across = match (self.column(Label::Config), self.column(Label::Workload)) {
            _ if one => Across::Nothing,
            (Some(_), _) => Across::Metrics,
            (None, None) if request.one_side => Across::Workloads,
            (None, _) => Across::Configs,
        };
        Ok(())
    }

    /// Takes the labels and run numbers, and gives the columns of measurements and the rest.
    fn sort<'a>(
        &mut self,
        mut columns: Vec<Column<'a>>,
        asked: &[String],
    ) -> Result<(Vec<Column<'a>>, Vec<Column<'a>>), String> {
        let mut values = Vec::new();
        for name in asked {
            let is = |text| folded(text) == folded(name);
            let at = columns.iter().position(|c| is(c.name) || is(words::split_unit(c.name).0));
            let unknown = || format!("--columns: no {} among {}", quoted(name), listed(&columns));
            values.push(columns.remove(at.ok_or_else(unknown)?));
        }
        if asked.is_empty() {
            values.extend(columns.extract_if(.., |column| words::is_value_name(column.name)));
        }
        let mut others = Vec::new();
        for column in columns {
            if let Some(label) = words::label(column.name) {
                if self.labels[label as usize].replace(column.at).is_some() {
                    return Err(format!("two columns are named {}", quoted(column.name)));
                }
            } else if column.numbers_runs() {
                self.indexes.push(column.at);
            } else if !words::is_note_name(column.name) {
                others.push(column);
            }
        }
        others.retain(|column| {
            let label = words::loose_label(column.name).filter(|_| !column.numeric);
            label.is_none_or(|label| {
                *self.labels[label as usize].get_or_insert(column.at) != column.at
            })
        });
        let is_parameter = |column: &Column| words::is_parameter_name(column.name);
        if !values.is_empty() || others.iter().any(|column| column.numeric && !is_parameter(column))
        {
            let parameters = others.extract_if(.., |column| is_parameter(column));
            self.parameters.extend(parameters.map(|column| column.at));
        }
        if values.is_empty() {
            values.extend(others.extract_if(.., |column| column.numeric));
            self.drop_derived(&mut values);
        } else if !asked.is_empty() {
            others.retain(|column| !column.numeric);
        }
        Ok((values, others))
    }

    /// Leaves out columns that were worked out from the others, and a first one that only counts.
    fn drop_derived(&mut self, values: &mut Vec<Column>) {
        let mut dropped = Vec::new();
        if let [first, rest @ ..] = values.as_slice()
            && self.indexes.is_empty()
            && first.at == 0
            && first.counts()
            && (rest.len() > 1 || (rest.len() == 1 && first.cells.len() > 4))
        {
            self.indexes.push(0);
            dropped.push(values.remove(0));
        }
        let kind = |column: &Column| match column.name.contains('%') {
            true if words::split_unit(column.name).1.is_empty() => Some(Summary::Derived),
            _ => words::summary(column.name),
        };
        let any = values.iter().any(|column| kind(column).is_some_and(|k| k != Summary::Extreme));
        let derived = |column: &Column| any && kind(column).is_some();
        let keep = match values.iter().all(derived) {
            true => values.iter().find(|c| kind(c) == Some(Summary::Average)).or(values.first()),
            false => None,
        };
        let keep = keep.map(|column| column.at);
        dropped.extend(values.extract_if(.., |column| derived(column) && Some(column.at) != keep));
        if !dropped.is_empty() {
            self.warnings.push(format!(
                "{} seems to hold no measurements, and is left out; --columns names those to read.",
                listed(&dropped)
            ));
        }
    }

    /// A column of changing names says that the rows are not all runs of one thing.
    fn adopt(&mut self, mut others: Vec<Column>, one_value: bool, one_side: bool) {
        others.retain(|column| column.varies() || !self.measures_are_named_value());
        let configs = one_value && !one_side;
        let label = if configs { Label::Config } else { Label::Workload };
        let names = |column: &Column| {
            !column.numeric
                && column.varies()
                && !column.cells.iter().all(|cell| words::is_date(cell))
        };
        if let Some(at) = others.iter().position(names).filter(|_| self.column(label).is_none()) {
            let column = others.remove(at);
            self.labels[label as usize] = Some(column.at);
            let role = if configs { "config" } else { "workload" };
            self.warnings.push(format!(
                "column {} ({}) is read as `{role}`; rename it `run` if it only labels the runs.",
                column.at + 1,
                quoted(column.name)
            ));
        }
        if !others.is_empty() {
            self.warnings.push(format!("column {} is not used.", listed(&others)));
        }
    }

    fn measures_are_named_value(&self) -> bool {
        self.measures.iter().all(|measure| words::is_value_name(&measure.name))
    }
}
