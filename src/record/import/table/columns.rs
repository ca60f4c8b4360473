//! Decides what each column of a table is for, from its name and its first rows.

use std::collections::BTreeMap;

use super::cell::Cell;
use super::header::TableHead;
use super::rows::Separator;
use super::sample::{ColumnSample, listed};
use super::wide::{check_alike, take_derived};
use super::words::{self, Label};
use crate::record::import::names::folded;
use crate::record::import::{ImportOptions, quoted, units};

/// A column of measurements.
pub struct ValueColumn {
    pub at: usize,
    pub name: String,
    pub unit: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum ColumnsAre {
    Configs,
    Metrics,
    Workloads,
    #[default]
    Runs,
}

#[derive(Default)]
pub struct Columns {
    pub values: Vec<ValueColumn>,
    /// What the columns of measurements stand for. A single column counts as runs.
    pub are: ColumnsAre,
    labels: BTreeMap<Label, usize>,
    /// The column that labels the runs, and whether it does so with numbers.
    pub runs: Option<(usize, bool)>,
    /// The columns of settings, whose values become part of the workload's name.
    pub parameters: Vec<usize>,
    pub warnings: Vec<String>,
}

impl Columns {
    pub fn label(&self, label: Label) -> Option<usize> {
        self.labels.get(&label).copied()
    }

    pub fn of(head: &TableHead, options: &ImportOptions) -> Result<Self, String> {
        let mut rest = Vec::from_iter((0..head.header.width).map(|at| ColumnSample::of(head, at)));
        let (mut columns, mut values) = (Self::default(), Vec::new());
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
        columns.take_labels(&mut rest, is_long)?;
        if !is_long {
            values.extend(rest.extract_if(.., |column| column.numeric));
            let has_config = columns.label(Label::Config).is_some();
            let derived = take_derived(&mut values, has_config, columns.runs.is_some())?;
            columns.runs =
                columns.runs.or(derived.first().filter(|it| it.counts()).map(|_| (0, true)));
            columns.warnings.extend((!derived.is_empty()).then(|| {
                let names = listed(&derived);
                format!("{names} seems to hold no measurements, and is left out; --columns names those to read.")
            }));
        }
        if values.is_empty() {
            return Err("no column holds measurements: name it `value`, or use --columns".into());
        }
        rest.retain(|column| !is_long || column.varies());
        columns.settle_kind(&values, &mut rest, options)?;
        // Any program's output looks like space-separated columns, so such a table is accepted only
        // if every column is understood.
        let unknown = listed(&rest);
        if !rest.is_empty() && !is_long && matches!(head.separator, Separator::Spaces(_)) {
            return Err(format!(
                "no use is known for {unknown}: name the measurements with --columns"
            ));
        }
        columns.warnings.extend((!rest.is_empty()).then(|| {
            format!("column {unknown} is not used, so rows that differ only there are pooled.")
        }));
        match (columns.are, columns.label(Label::Config)) {
            (ColumnsAre::Configs, _) if options.table.columns_are.is_none() => {
                check_alike(&values)?
            }
            (ColumnsAre::Runs, None) if head.header.width > 1 && !options.one_side => {
                let warning = "there is no `config` column, so all rows are of one configuration.";
                columns.warnings.push(warning.to_owned());
            }
            _ => {}
        }
        columns.take_values(&values, head)?;
        Ok(columns)
    }

    /// Takes the labels, run numbers, notes and settings out of `rest`.
    fn take_labels(&mut self, rest: &mut Vec<ColumnSample>, is_long: bool) -> Result<(), String> {
        for column in rest.extract_if(.., |column| words::label(column.name, false).is_some()) {
            let Some(label) = words::label(column.name, false) else { continue };
            if self.labels.insert(label, column.at).is_some() {
                return Err(format!("two columns are named {}", quoted(column.name)));
            } else if label == Label::Unit
                && column.cells.iter().any(|it| *it != "1" && Cell::is_number(it))
            {
                return Err("`unit` holds a number: a value with a comma in it needs quotes".into());
            }
        }
        for column in rest.extract_if(.., |column| column.numbers_runs()) {
            self.runs.get_or_insert((column.at, column.numeric && !column.cells.is_empty()));
        }
        rest.retain(|column| {
            let label = words::label(column.name, !column.numeric);
            !words::is_among(column.name, words::NOTES)
                && label.is_none_or(|it| *self.labels.entry(it).or_insert(column.at) != column.at)
        });
        let is_parameter = |column: &ColumnSample| words::is_among(column.name, words::PARAMETERS);
        if is_long || rest.iter().any(|column| column.numeric && !is_parameter(column)) {
            self.parameters.extend(rest.extract_if(.., |it| is_parameter(it)).map(|it| it.at));
        }
        Ok(())
    }

    /// Decides what the columns of measurements stand for. `rest` holds the columns that have no
    /// role yet.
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

        self.are = match (asked, self.label(Label::Workload)) {
            (Some(ColumnsAre::Configs), _) if has_config => {
                return Err("--columns-are configs cannot be used with a `config` column".into());
            }
            (Some(ColumnsAre::Workloads), Some(_)) => {
                return Err(
                    "--columns-are workloads cannot be used with a column of workloads".into()
                );
            }
            (Some(are), _) => are,
            _ if runs => ColumnsAre::Runs,
            _ if has_config => ColumnsAre::Metrics,
            (_, None) if options.one_side => ColumnsAre::Workloads,
            _ => ColumnsAre::Configs,
        };
        Ok(())
    }

    /// Records the columns of measurements and their units. A unit is given in brackets, in the row
    /// below the header, or as the last word of the name, as in `latency_ms`.
    fn take_values(&mut self, values: &[ColumnSample], head: &TableHead) -> Result<(), String> {
        let last_word = |name| units::ending(words::split_unit(name).0);
        // The `us` of `host_us` does not mean microseconds if another column is `host_eu`.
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
