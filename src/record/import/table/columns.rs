//! Decides what each column of a table is for, from its name and its first rows.

use std::collections::BTreeMap;

use super::cell::Cell;
use super::header::TableHead;
use super::rows::Separator;
use super::words::{self, Aggregate, Label};
use crate::record::import::names::folded;
use crate::record::import::{ImportOptions, quoted, units};

/// A column of measurements.
pub struct ValueColumn {
    pub at: usize,
    pub name: String,
    pub unit: String,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum ColumnsAre {
    Configs,
    Metrics,
    Workloads,
    Runs,
}

pub struct Columns {
    pub values: Vec<ValueColumn>,
    /// What the columns of measurements are. A single one counts as runs.
    pub are: ColumnsAre,
    labels: BTreeMap<Label, usize>,
    pub run_numbers: Vec<usize>,
    /// Settings, whose values go into the workload's name.
    pub parameters: Vec<usize>,
    pub warnings: Vec<String>,
}

/// What the first rows show of one column.
struct ColumnSample<'a> {
    at: usize,
    name: &'a str,
    cells: Vec<&'a str>,
    numeric: bool,
}

impl<'a> ColumnSample<'a> {
    fn of(head: &'a TableHead, at: usize) -> Self {
        let rows = head.sample.iter().filter(|row| !row.repeats(&head.header));
        let is_data =
            |cell: &&str| Cell::of(cell) != Cell::Missing && words::aggregate(cell).is_none();
        let cells: Vec<&str> = rows.map(|row| row.cell(at)).filter(is_data).collect();
        let numbers = cells.iter().filter(|cell| Cell::is_number(cell)).count();
        Self { at, name: head.header.cell(at), numeric: numbers * 2 >= cells.len(), cells }
    }

    fn varies(&self) -> bool {
        self.cells.windows(2).any(|pair| pair[0] != pair[1])
    }

    /// It reads 1, 2, 3 or 0, 1, 2.
    fn counts(&self) -> bool {
        let from = |start| self.cells.iter().zip(start..).all(|(cell, n)| cell.parse() == Ok(n));
        self.cells.len() >= 3 && (from(0usize) || from(1))
    }

    /// Its largest value, unless a unit could account for that.
    fn size(&self) -> Option<f64> {
        let plain = self.cells.iter().filter_map(|cell| cell.parse::<f64>().ok()).reduce(f64::max);
        plain.filter(|size| *size > 0.0 && words::split_unit(self.name).1.is_empty())
    }

    fn numbers_runs(&self) -> bool {
        match (self.name, self.numeric) {
            (_, false) if self.cells.iter().all(|cell| words::is_run(cell)) => true,
            ("", numeric) => numeric && (self.at == 0 || self.counts() || self.cells.is_empty()),
            // It is as often a size.
            ("n" | "N", true) => {
                !self.varies() || self.cells.iter().any(|cell| ["0", "1"].contains(cell))
            }
            (name, _) => words::is_index_name(name),
        }
    }
}

fn listed(columns: &[ColumnSample]) -> String {
    crate::base::text::listed(&columns.iter().map(|c| quoted(c.name)).collect::<Vec<_>>(), 6)
}

impl Columns {
    pub fn label(&self, label: Label) -> Option<usize> {
        self.labels.get(&label).copied()
    }

    pub fn of(head: &TableHead, options: &ImportOptions) -> Result<Self, String> {
        let mut rest: Vec<_> =
            (0..head.header.width).map(|at| ColumnSample::of(head, at)).collect();
        let mut values = Vec::new();
        for name in &options.table.columns {
            let is = |text| folded(text) == folded(name);
            let at = rest.iter().position(|c| is(c.name) || is(words::split_unit(c.name).0));
            let unknown = || format!("--columns: no {} among {}", quoted(name), listed(&rest));
            values.push(rest.remove(at.ok_or_else(unknown)?));
        }
        if values.is_empty() {
            values.extend(rest.extract_if(.., |column| words::is_among(column.name, "value")));
        }
        let is_long = !values.is_empty();
        let mut columns = Self::labelled(&mut rest, is_long)?;
        if !is_long {
            values.extend(rest.extract_if(.., |column| column.numeric));
            columns.drop_derived(&mut values)?;
        }
        if values.is_empty() {
            return Err("no column holds measurements: name it `value`, or use --columns".into());
        }
        let unit_at = columns.label(Label::Unit);
        let mut units = head.sample.iter().filter_map(|row| Some(row.cell(unit_at?)));
        if units.any(|unit| unit != "1" && Cell::is_number(unit)) {
            return Err("`unit` holds a number: a value with a comma in it needs quotes".into());
        }
        rest.retain(|column| if is_long { column.varies() } else { !column.numeric });
        let named_rows = columns.label(Label::Workload).is_some();
        columns.settle_kind(&values, &mut rest, options)?;
        // Any program's output looks like columns between spaces, so those must all make sense.
        let is_loose = matches!(head.separator, Separator::Spaces(_)) && !is_long;
        if is_loose && !rest.is_empty() {
            return Err(format!(
                "no use is known for {}: name the measurements with --columns",
                listed(&rest)
            ));
        }
        let guessed_rows = !named_rows && columns.label(Label::Workload).is_some();
        columns.check_alike(&values, guessed_rows, options)?;
        columns.take_values(&values, head)?;
        if columns.are == ColumnsAre::Runs
            && columns.label(Label::Config).is_none()
            && head.header.width > 1
            && !options.one_side
        {
            let warning = "there is no `config` column, so all rows are of one configuration.";
            columns.warnings.push(warning.to_owned());
        }
        Ok(columns)
    }

    /// Takes the labels, run numbers, notes and settings out of `rest`.
    fn labelled(rest: &mut Vec<ColumnSample>, has_values: bool) -> Result<Self, String> {
        let mut labels = BTreeMap::new();
        for column in rest.extract_if(.., |column| words::label(column.name, false).is_some()) {
            let label = words::label(column.name, false);
            if label.and_then(|label| labels.insert(label, column.at)).is_some() {
                return Err(format!("two columns are named {}", quoted(column.name)));
            }
        }
        let run_numbers = rest.extract_if(.., |c| c.numbers_runs()).map(|c| c.at).collect();
        rest.retain(|column| {
            let label = words::label(column.name, !column.numeric);
            !words::is_among(column.name, words::NOTES)
                && label.is_none_or(|label| *labels.entry(label).or_insert(column.at) != column.at)
        });
        let is_parameter = |column: &ColumnSample| words::is_among(column.name, words::PARAMETERS);
        let has_values = has_values || rest.iter().any(|c| c.numeric && !is_parameter(c));
        let parameters =
            rest.extract_if(.., |c| has_values && is_parameter(c)).map(|c| c.at).collect();
        let (values, warnings) = Default::default();
        Ok(Self { values, are: ColumnsAre::Runs, labels, run_numbers, parameters, warnings })
    }

    /// Leaves out columns that were worked out from the others, and a first one that only counts.
    fn drop_derived(&mut self, values: &mut Vec<ColumnSample>) -> Result<(), String> {
        let mut dropped = Vec::new();
        if let [first, others @ ..] = values.as_slice()
            && self.run_numbers.is_empty()
            && first.at == 0
            && first.counts()
            && (others.len() > 1 || (others.len() == 1 && first.cells.len() > 4))
        {
            self.run_numbers.push(0);
            dropped.push(values.remove(0));
        }
        let kind = |column: &ColumnSample| match words::split_unit(column.name) {
            (name, "") if name.contains('%') => Some(Aggregate::Derived),
            _ if words::is_spread(column.name) => Some(Aggregate::Derived),
            _ => words::aggregate(column.name),
        };
        if values.iter().any(|column| kind(column).is_some_and(|kind| kind != Aggregate::Extreme)) {
            // Beside nothing but other aggregates, an average is the measurement.
            let average = values.iter().find(|column| kind(column) == Some(Aggregate::Average));
            let only = values.iter().all(|column| kind(column).is_some());
            // One mean and one other column: either could be it.
            if average.is_some()
                && values.iter().filter(|column| kind(column).is_none()).count() == 1
            {
                return Err(format!(
                    "it is not clear which of {} to read: name it with --columns",
                    listed(values)
                ));
            }
            let keep = average.or(values.first()).filter(|_| only).map(|column| column.at);
            dropped.extend(values.extract_if(.., |c| kind(c).is_some() && Some(c.at) != keep));
        }
        if !dropped.is_empty() {
            self.warnings.push(format!(
                "{} seems to hold no measurements, and is left out; --columns names those to read.",
                listed(&dropped)
            ));
        }
        Ok(())
    }

    /// Sets what the columns of measurements are. `rest` are those that have no use yet.
    fn settle_kind(
        &mut self,
        values: &[ColumnSample],
        rest: &mut Vec<ColumnSample>,
        options: &ImportOptions,
    ) -> Result<(), String> {
        let (asked, has_config) = (options.table.columns_are, self.label(Label::Config).is_some());
        let is_run =
            |c: &ColumnSample| words::is_run(c.name) && (has_config || !Cell::is_number(c.name));
        let runs = asked
            .map_or(values.len() == 1 || values.iter().all(is_run), |are| are == ColumnsAre::Runs);

        // A column of changing names says that the rows are not all runs of one thing.
        let (label, role) = match runs && !options.one_side {
            true => (Label::Config, "config"),
            false => (Label::Workload, "workload"),
        };
        let names = |c: &ColumnSample| {
            !c.numeric && c.varies() && !c.cells.iter().all(|cell| words::is_date(cell))
        };
        if let Some(at) = rest.iter().position(names).filter(|_| self.label(label).is_none()) {
            let ColumnSample { at, name, .. } = rest.remove(at);
            self.labels.insert(label, at);
            let column = format!("column {} ({})", at + 1, quoted(name));
            self.warnings.push(format!(
                "{column} is read as `{role}`; rename it `run` if it only labels the runs."
            ));
        }
        if !rest.is_empty() {
            let names = listed(rest);
            self.warnings.push(format!(
                "column {names} is not used, so rows that differ only there are pooled."
            ));
        }

        self.are = match (asked, self.label(Label::Workload)) {
            (Some(ColumnsAre::Configs), _) if has_config => {
                return Err("--columns-are configs does not go with a `config` column".into());
            }
            (Some(ColumnsAre::Workloads), Some(_)) => {
                return Err("--columns-are workloads does not go with a column of workloads".into());
            }
            (Some(are), _) => are,
            _ if runs => ColumnsAre::Runs,
            _ if has_config => ColumnsAre::Metrics,
            (_, None) if options.one_side => ColumnsAre::Workloads,
            _ => ColumnsAre::Configs,
        };
        Ok(())
    }

    /// Counts are no measurements, and latency is never compared with throughput. Under a header in
    /// no known layout, columns a hundredfold apart are taken as a sign of that too.
    fn check_alike(
        &self,
        values: &[ColumnSample],
        guessed: bool,
        options: &ImportOptions,
    ) -> Result<(), String> {
        if self.are == ColumnsAre::Runs || options.table.columns_are.is_some() {
            return Ok(());
        }
        let sizes = || values.iter().filter_map(ColumnSample::size);
        let apart = guessed && sizes().any(|size| sizes().any(|other| size > 100.0 * other));
        let counts = options.table.columns.is_empty()
            && values.iter().any(|column| words::is_among(column.name, words::COUNTS));
        let quantities: Vec<_> = values.iter().map(|c| words::quantities(c.name)).collect();
        let mut named = quantities.iter().map(|(found, _)| found).filter(|found| !found.is_empty());
        let unlike = named.next().is_some_and(|first| named.any(|other| other != first));
        let metrics = apart || unlike || quantities.iter().any(|(_, only)| *only);
        if counts || (metrics && self.are == ColumnsAre::Configs) {
            return Err(format!(
                "it is not clear which of {} are measurements, or that they measure the same \
                 thing. Name the one to read with --columns, or say what they all are with \
                 --columns-are metrics or --columns-are configs",
                listed(values)
            ));
        }
        Ok(())
    }

    /// A unit stands in brackets, in the row below, or as the name's last word: `latency_ms`.
    fn take_values(&mut self, values: &[ColumnSample], head: &TableHead) -> Result<(), String> {
        let last_word = |name| units::ending(words::split_unit(name).0);
        // `host_us` beside `host_eu` is no time.
        let trusted =
            self.are != ColumnsAre::Configs || values.iter().all(|c| last_word(c.name).is_some());
        for &ColumnSample { at, name: whole, .. } in values {
            let (name, unit) = words::split_unit(whole);
            if whole.is_empty() {
                return Err(format!("column {} has numbers but no name", at + 1));
            } else if self.values.iter().any(|other| other.name == name) {
                return Err(format!("two columns are named {}: rename one", quoted(name)));
            }
            let below = head.units.cell(at);
            let below = words::bracketed(below).unwrap_or(below).trim_matches('-');
            let alone = if values.len() == 1 && units::is_unit(name) { name } else { "" };
            let ending = last_word(whole).filter(|_| trusted).unwrap_or_default();
            let unit = [unit, below, alone, ending].into_iter().find(|unit| !unit.is_empty());
            self.values.push(ValueColumn {
                at,
                name: name.into(),
                unit: unit.unwrap_or_default().into(),
            });
        }
        Ok(())
    }
}
