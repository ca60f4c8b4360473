//! Reads the rows under a table's header.

use std::collections::{BTreeMap, HashMap};

use super::cell::Cell;
use super::columns::{Columns, ColumnsAre, ValueColumn};
use super::header::TableHead;
use super::marks::MarksSeen;
use super::rows::{Delimited, Row, Separator};
use super::words::{self, Label, Summary};
use crate::base::parse::Decimal;
use crate::base::text::counted;
use crate::record::import::collect::{Collector, SeriesKey};
use crate::record::import::{ImportOptions, ParseError, error_at, quoted};

/// The three parts of a warning. The number of cases goes before the middle part, which is a noun.
type Notice = [&'static str; 3];
const MISSING: Notice = ["left out", "cell", "with no finite number"];
const AGGREGATES: Notice = ["left out", "row", "of averages or totals"];
const HEADERS: Notice = ["read on past", "repeated header", "as one table"];
const MERGED: Notice = ["filled", "empty name", "from the row above"];

pub struct Body<'a> {
    head: &'a TableHead,
    columns: &'a Columns,
    options: &'a ImportOptions,
    /// The decimal mark to assume for ambiguous numbers such as `1,234`.
    decimal: Decimal,
    pub collector: Collector,
    pub marks: MarksSeen,
    blocks: HashMap<String, u32>,
    /// The machine, workload and metric of the row above, for cells that a spreadsheet merged.
    above: [String; 3],
    /// The sum and count of each column of measurements.
    sums: Vec<(f64, usize)>,
    /// How often each warning applied, and the first line to which it applied.
    notices: BTreeMap<Notice, (usize, usize)>,
}

impl<'a> Body<'a> {
    pub fn new(
        head: &'a TableHead,
        columns: &'a Columns,
        options: &'a ImportOptions,
        decimal: Decimal,
    ) -> Self {
        let (collector, sums) = (Collector::new(true), vec![(0.0, 0); columns.values.len()]);
        let (marks, blocks, above, notices) = Default::default();
        Self { head, columns, options, decimal, collector, marks, blocks, above, sums, notices }
    }

    pub fn read(mut self, text: &Delimited) -> Result<Self, ParseError> {
        let (mut under_aggregate, mut remark) = (false, None);
        for row in text.rows() {
            let row = row?;
            let (first, lone_text) =
                (row.cell(0), row.width == 1 && Cell::of(row.cell(0)) == Cell::Text);
            let is_label = self.columns.values.iter().all(|column| column.at > 0);
            let is_prose = || is_label && first.contains([' ', ':']) && !words::is_run(first);
            if row.line <= self.head.header.line.max(self.head.units.line) {
                continue;
            } else if row.repeats(&self.head.header) {
                self.notice(HEADERS, &row);
            } else if under_aggregate || self.is_aggregate(&row) || self.sums_up(&row) {
                // A label alone on its line is for the row below it.
                under_aggregate =
                    !under_aggregate && lone_text && !first.contains(char::is_numeric);
                self.notice(AGGREGATES, &row);
            } else if lone_text && (row.after_gap || remark.is_some() || is_prose()) {
                // A remark is harmless if no more data follows it.
                remark.get_or_insert((row.line, quoted(first)));
            } else if let Some((line, text)) = remark {
                let cause = format!(
                    "{text} stands between rows of data. If a new table starts here, give it a \
                     file of its own; if the table starts below, use --header-line"
                );
                return Err(error_at(line, cause));
            } else {
                self.add(&row).map_err(|cause| error_at(row.line, cause))?;
            }
        }
        for (&[before, noun, after], &(count, line)) in &self.notices {
            let (first, count) = (if count > 1 { "first on " } else { "" }, counted(count, noun));
            self.collector.warnings.push(format!("{before} {count} {after} ({first}line {line})."));
        }
        Ok(self)
    }

    fn notice(&mut self, notice: Notice, row: &Row) {
        self.notices.entry(notice).or_insert((0, row.line)).0 += 1;
    }

    fn is_aggregate(&self, row: &Row) -> bool {
        let columns = self.columns;
        let is_name = |at, label| columns.label(label) == Some(at);
        let no_config = columns.label(Label::Config).is_some_and(|at| row.cell(at).is_empty());
        let names_rows =
            columns.label(Label::Config).or((columns.are != ColumnsAre::Runs).then_some(0));
        // Among numbered runs, any other word is some kind of summary, in any language.
        let is_no_run = |cell| Cell::of(cell) == Cell::Text && !words::is_run(cell);
        columns.runs.is_some_and(|(at, numbered)| numbered && is_no_run(row.cell(at)))
            || row.cells().enumerate().any(|(at, cell)| {
                let Some(kind) = words::summary(cell) else { return false };
                let names = [Label::Workload, Label::Config, Label::Machine];
                no_config
                    || at >= self.head.header.width
                    || columns.runs.is_some_and(|(runs, _)| runs == at)
                    || is_name(at, Label::Block)
                    || columns.values.iter().any(|column| column.at == at)
                    || (kind == Summary::Average && names.iter().any(|label| is_name(at, *label)))
                    || (kind == Summary::Total && names_rows == Some(at))
            })
    }

    /// Whether the row has no label, and holds the means or sums of the rows above it.
    fn sums_up(&self, row: &Row) -> bool {
        let label = self.columns.runs.map(|(at, _)| at).or(self.columns.label(Label::Config));
        let sums_up = |(column, &(sum, count)): (&ValueColumn, &(f64, usize))| {
            let text = row.cell(column.at);
            let Cell::Number(number, _) = Cell::of(text) else { return false };
            let decimals = text.rsplit_once(['.', ',']).map_or(0, |(_, digits)| digits.len());
            let near = |to: f64| {
                (number.value(self.decimal) - to).abs() <= 0.51 / 10f64.powi(decimals as i32)
            };
            count >= 3 && (near(sum) || near(sum / count as f64))
        };
        label.map_or(row.after_gap, |at| row.cell(at).is_empty())
            && self.columns.values.iter().zip(&self.sums).all(sums_up)
    }

    fn add(&mut self, row: &Row) -> Result<(), String> {
        let (header, columns) = (&self.head.header, self.columns);
        let is_aligned = matches!(self.head.separator, Separator::Spaces(_));
        if row.width > header.width || (row.width < header.width && is_aligned) {
            return Err(format!(
                "there are {} cells here and {} names in the header on line {}. A cell with the \
                 separator in it needs quotes; --header-line names another header",
                row.width, header.width, header.line
            ));
        }
        let label = |label| columns.label(label).map(|at| row.cell(at));
        for (index, name) in
            [Label::Machine, Label::Workload, Label::Metric].map(label).into_iter().enumerate()
        {
            match name {
                Some("") if !self.above[index].is_empty() => self.notice(MERGED, row),
                name => name.unwrap_or_default().clone_into(&mut self.above[index]),
            }
        }
        let better = label(Label::Better).map_or(Ok(None), words::better)?;
        let block = label(Label::Block).map(|name| self.block(name));
        let setting = |at: &usize| format!("{}={}", header.cell(*at).to_lowercase(), row.cell(*at));
        let settings = columns.parameters.iter().map(setting).collect::<Vec<_>>().join(",");
        // The sides of a comparison are in files of different names, and must line up.
        let unnamed = if self.options.one_side { "values" } else { &self.options.stem };

        for (column, sum) in columns.values.iter().zip(&mut self.sums) {
            let text = row.cell(column.at);
            let named = |kind| if columns.are == kind { column.name.as_str() } else { "" };
            let ([machine, workload, metric], usual) = (&self.above, SeriesKey::default());
            let config = label(Label::Config)
                .unwrap_or(first_of([named(ColumnsAre::Configs), usual.config]));
            let workload = first_of([workload, named(ColumnsAre::Workloads), unnamed]);
            let with_settings = (!settings.is_empty()).then(|| format!("{workload}:{settings}"));
            let key = SeriesKey {
                machine: first_of([machine, usual.machine]),
                workload: with_settings.as_deref().unwrap_or(workload),
                metric: first_of([named(ColumnsAre::Metrics), metric, usual.metric]),
                config,
                unit: first_of([label(Label::Unit).unwrap_or_default(), &column.unit]),
                better,
            };
            let (number, unit) = match Cell::of(text) {
                Cell::Number(number, unit) => (number, unit),
                Cell::Missing => {
                    if !config.is_empty() {
                        self.collector.missing(&key)?;
                    }
                    self.notices.entry(MISSING).or_insert((0, row.line)).0 += 1;
                    continue;
                }
                Cell::Text => {
                    let (text, name) = (quoted(text), quoted(&column.name));
                    return Err(format!("{text} in column {name} is not a number"));
                }
            };
            match (self.options.table.decimal, number.point, number.comma) {
                (Some(Decimal::Point), None, _) | (Some(Decimal::Comma), _, None) => {
                    return Err(format!(
                        "{} does not use the mark given with --decimal",
                        quoted(text)
                    ));
                }
                _ if config.is_empty() => return Err("this value has no `config`".to_owned()),
                _ if block == Some(None) => return Err("this value has no `block`".to_owned()),
                _ => self.marks.note(&number, text, row.line),
            }
            let value = number.value(self.decimal);
            *sum = (sum.0 + value, sum.1 + 1);
            let key = SeriesKey { unit: first_of([unit, key.unit]), ..key };
            self.collector.values(&key)?.push(value, block.flatten())?;
        }
        Ok(())
    }

    fn block(&mut self, name: &str) -> Option<u32> {
        // A numbered block keeps its number, so that a long run needs no lookup table.
        const FIRST_NAMED: u32 = 1 << 31;
        let number = name.strip_suffix(".0").unwrap_or(name).parse().ok();
        let next = FIRST_NAMED + self.blocks.len() as u32;
        let named =
            || (!name.is_empty()).then(|| *self.blocks.entry(name.to_lowercase()).or_insert(next));
        number.filter(|number| *number < FIRST_NAMED).or_else(named)
    }
}

fn first_of<const N: usize>(names: [&str; N]) -> &str {
    names.into_iter().find(|name| !name.is_empty()).unwrap_or_default()
}
