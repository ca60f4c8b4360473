//! Reads the rows under a table's header.

use std::collections::HashMap;

use super::header::Found;
use super::layout::{Across, Layout, Measure};
use super::number::{Cell, Decimal, Evidence, Number};
use super::split::{Row, Rows, Separator};
use super::words::{self, Label, Summary};
use crate::base::text::counted;
use crate::record::import::collect::{Collector, Key};
use crate::record::import::{Fault, Request, fault, quoted};
use crate::workload::Better;

/// How often something was left out or assumed, and the first line where.
#[derive(Default)]
struct Tally(usize, usize);

impl Tally {
    fn add(&mut self, line: usize) {
        *self = Self(self.0 + 1, if self.0 == 0 { line } else { self.1 });
    }

    fn warning(&self, before: &str, noun: &str, after: &str) -> Option<String> {
        let (count, first) = (counted(self.0, noun), if self.0 > 1 { "first on " } else { "" });
        (self.0 > 0).then(|| format!("{before} {count} {after} ({first}line {}).", self.1))
    }
}

pub struct Body<'a> {
    found: &'a Found<'a>,
    layout: &'a Layout,
    request: &'a Request,
    /// For numbers that have two readings.
    decimal: Decimal,
    pub collector: Collector,
    pub evidence: Evidence,
    blocks: HashMap<String, u32>,
    /// The machine, workload and metric of the row above, for cells that a spreadsheet merged.
    above: [String; 3],
    last_better: (String, Option<Better>),
    /// The sum and count of each column of measurements.
    sums: Vec<(f64, usize)>,
    missing: Tally,
    summaries: Tally,
    merged: Tally,
    headers: Tally,
}

impl<'a> Body<'a> {
    pub fn read(
        text: &str,
        (found, layout, request): (&'a Found, &'a Layout, &'a Request),
        decimal: Decimal,
    ) -> Result<Self, Fault> {
        let mut body = Self {
            found,
            layout,
            request,
            decimal,
            collector: Collector::new(true),
            evidence: Evidence::default(),
            blocks: HashMap::new(),
            above: Default::default(),
            last_better: Default::default(),
            sums: vec![(0.0, 0); layout.measures.len()],
            missing: Tally::default(),
            summaries: Tally::default(),
            merged: Tally::default(),
            headers: Tally::default(),
        };
        for measure in layout.measures.iter().filter(|_| layout.across == Across::Configs) {
            let declared = body.collector.declare_config(&measure.name);
            declared.map_err(|cause| fault(found.header.line, cause))?;
        }
        body.rows(text)?;
        let warnings = [
            body.missing.warning("left out", "cell", "with no finite number"),
            body.summaries.warning("left out", "row", "of averages or totals"),
            body.headers.warning("read on past", "repeated header", "as one table"),
            body.merged.warning("filled", "empty name", "from the row above"),
        ];
        body.collector.warnings.extend(warnings.into_iter().flatten());
        Ok(body)
    }

    fn rows(&mut self, text: &str) -> Result<(), Fault> {
        let (mut rows, mut row) = (Rows::new(text, self.found.separator), Row::default());
        let (mut after_blank, mut under_summary, mut remark) = (false, false, None);
        while rows.read(&mut row)? {
            let header = &self.found.header;
            if row.cells.is_empty() || row.line <= header.line.max(self.found.units.line) {
                after_blank = row.cells.is_empty();
                continue;
            }
            if row.cells == header.cells {
                self.headers.add(row.line);
            } else if under_summary
                || self.is_summary(&row)
                || self.is_bare_summary(&row, after_blank)
            {
                // A label alone on its line is for the row below it.
                under_summary = !under_summary
                    && row.cells.len() == 1
                    && Cell::of(row.cell(0)) == Cell::Text
                    && !row.cell(0).contains(|c: char| c.is_ascii_digit());
                self.summaries.add(row.line);
            } else if self.is_remark(&row, after_blank || remark.is_some()) {
                remark.get_or_insert(fault(row.line, format!(
                    "{} stands between rows of data. If a new table starts here, give it a file \
                     of its own; if the table starts below, use --header-line",
                    quoted(row.cell(0))
                )));
            } else if let Some(fault) = remark {
                return Err(fault);
            } else {
                self.add(&row).map_err(|cause| fault(row.line, cause))?;
            }
            after_blank = false;
        }
        Ok(())
    }

    /// Text alone on its line. Under the data it is harmless.
    fn is_remark(&self, row: &Row, set_apart: bool) -> bool {
        let is_value = self.layout.measures.iter().any(|measure| measure.column == 0);
        let text = row.cell(0);
        row.cells.len() == 1
            && Cell::of(text) == Cell::Text
            && (set_apart || (!is_value && text.contains([' ', ':']) && !words::is_run(text)))
    }

    fn is_summary(&self, row: &Row) -> bool {
        let label = |label| self.layout.column(label).map(|at| row.cell(at));
        if label(Label::Config) == Some("") {
            return row.filled().any(|cell| words::summary(cell).is_some());
        }
        let measures = self.layout.measures.iter().map(|measure| measure.column);
        let unnamed = self.layout.indexes.iter().copied().chain(self.layout.column(Label::Block));
        let mut names =
            [Label::Workload, Label::Config, Label::Machine].into_iter().filter_map(label);
        let beyond = self.found.header.cells.len()..row.cells.len();
        unnamed.chain(measures).chain(beyond).any(|at| words::summary(row.cell(at)).is_some())
            || names.any(|name| words::summary(name) == Some(Summary::Average))
            || (label(Label::Config)
                .or((self.layout.across != Across::Nothing).then(|| row.cell(0))))
            .is_some_and(|name| words::summary(name) == Some(Summary::Total))
    }

    /// A row with no label that stands apart and holds the means or sums of those above it.
    fn is_bare_summary(&self, row: &Row, after_blank: bool) -> bool {
        let mut labels =
            self.layout.indexes.iter().copied().chain(self.layout.column(Label::Config));
        let apart = labels.next().map_or(after_blank, |at| row.cell(at).is_empty());
        let sums_up = |(measure, (sum, count)): (&Measure, &(f64, usize))| {
            let text = row.cell(measure.column);
            let Cell::Number(number) = Cell::of(text) else { return false };
            let decimals = text.rsplit_once(['.', ',']).map_or(0, |(_, digits)| digits.len());
            let near =
                |to: f64| (self.value(&number) - to).abs() <= 0.51 / 10f64.powi(decimals as i32);
            *count >= 3 && (near(*sum) || near(sum / *count as f64))
        };
        apart && self.layout.measures.iter().zip(&self.sums).all(sums_up)
    }

    fn value(&self, number: &Number) -> f64 {
        let (first, second) = match self.decimal {
            Decimal::Point => (number.point, number.comma),
            Decimal::Comma => (number.comma, number.point),
        };
        first.or(second).unwrap_or(f64::NAN)
    }

    fn add(&mut self, row: &Row) -> Result<(), String> {
        let (cells, columns) = (row.cells.len(), self.found.header.cells.len());
        if cells > columns || (cells < columns && matches!(self.found.separator, Separator::Gap(_)))
        {
            return Err(format!(
                "there are {cells} cells here and {columns} names in the header on line {}. A cell \
                 with the separator in it needs quotes; --header-line names another header",
                self.found.header.line
            ));
        }
        let layout = self.layout;
        let label = |label| layout.column(label).map(|at| row.cell(at));
        for (above, name) in
            self.above.iter_mut().zip([Label::Machine, Label::Workload, Label::Metric])
        {
            match label(name) {
                Some("") if !above.is_empty() => self.merged.add(row.line),
                Some(name) if name != above => name.clone_into(above),
                _ => {}
            }
        }
        let better = self.better(label(Label::Better).unwrap_or_default())?;
        let block = label(Label::Block).map(|name| self.block(name));
        let setting = |at: &usize| {
            format!("{}={}", self.found.header.cell(*at).to_lowercase(), row.cell(*at))
        };
        // The sides of a comparison are in files of different names, and must line up.
        let unnamed = if self.request.one_side { "values" } else { &self.request.stem };
        let settings = layout.parameters.iter().map(setting).collect::<Vec<_>>().join(",");

        for (index, measure) in layout.measures.iter().enumerate() {
            let text = row.cell(measure.column);
            let number = match Cell::of(text) {
                Cell::Number(number) => number,
                Cell::Empty | Cell::Missing => {
                    // It keeps its place, so that another does not become the baseline.
                    if let Some(config) = label(Label::Config).filter(|name| !name.is_empty()) {
                        self.collector.declare_config(config)?;
                    }
                    self.missing.add(row.line);
                    continue;
                }
                Cell::Text => {
                    let (text, name) = (quoted(text), quoted(&measure.name));
                    return Err(format!("{text} in column {name} is not a number"));
                }
            };
            match self.request.table.decimal {
                Some(Decimal::Point) if number.point.is_none() => Err("point"),
                Some(Decimal::Comma) if number.comma.is_none() => Err("comma"),
                _ => Ok(()),
            }
            .map_err(|mark| format!("{} does not go with --decimal {mark}", quoted(text)))?;
            if label(Label::Config) == Some("") {
                return Err("this value has no `config`".to_owned());
            }
            if block == Some(None) {
                return Err("this value has no `block`".to_owned());
            }
            self.evidence.note(&number, text, row.line);
            let value = self.value(&number);
            self.sums[index] = (self.sums[index].0 + value, self.sums[index].1 + 1);

            let across = |kind| if layout.across == kind { measure.name.as_str() } else { "" };
            let ([machine, workload, metric], usual) = (&self.above, Key::default());
            let workload = first_of([workload, across(Across::Workloads), unnamed]);
            let with_settings = (!settings.is_empty()).then(|| format!("{workload}:{settings}"));
            let key = Key {
                machine: first_of([machine, usual.machine]),
                workload: with_settings.as_deref().unwrap_or(workload),
                metric: first_of([across(Across::Metrics), metric, usual.metric]),
                config: first_of([
                    label(Label::Config).unwrap_or(across(Across::Configs)),
                    usual.config,
                ]),
                unit: first_of([
                    number.unit,
                    label(Label::Unit).unwrap_or_default(),
                    &measure.unit,
                ]),
                better,
            };
            self.collector.values(&key)?.push(value, block.flatten())?;
        }
        Ok(())
    }

    fn better(&mut self, cell: &str) -> Result<Option<Better>, String> {
        if self.last_better.0 != cell {
            let better = words::better(cell);
            if better.is_none() && !matches!(Cell::of(cell), Cell::Empty | Cell::Missing) {
                return Err(format!("`better` must be lower or higher, not {}", quoted(cell)));
            }
            self.last_better = (cell.to_owned(), better);
        }
        Ok(self.last_better.1)
    }

    fn block(&mut self, name: &str) -> Option<u32> {
        // Numbers stand for themselves, so that a long run needs no table of them.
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
