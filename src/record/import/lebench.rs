//! LEBench's CSV: a row for each test and statistic, a column of seconds for each kernel.

use super::collect::{Collector, ONLY_CONFIG, SeriesKey, UNKNOWN_MACHINE};
use super::names::folded;
use super::table::rows::{Delimited, Row, Separator};
use super::{ImportOptions, Importer, Loaded, ParseError, error_at, quoted};
use crate::base::parse::number;
use crate::state::State;
use crate::workload::Better;

pub const IMPORTER: Importer = Importer { name: "LEBench", detect, read };

const HEADER: &str = "test name:";

fn detect(head: &str) -> bool {
    separator(head).is_some() && head.lines().take(12).any(|line| folded(line).contains("kbest:"))
}

/// Finds the file's separator, which is a comma unless a spreadsheet has saved the file again.
fn separator(text: &str) -> Option<Separator> {
    let after_header = |line: &str| {
        let line = line.trim_start_matches('"');
        line.get(..HEADER.len()).filter(|start| start.eq_ignore_ascii_case(HEADER))?;
        line[HEADER.len()..].bytes().find(|byte| b",;\t".contains(byte))
    };
    text.lines().take(8).find_map(after_header).map(Separator::Byte)
}

fn read(text: &str, _: &ImportOptions) -> Result<Loaded, ParseError> {
    let text = Delimited::new(text, separator(text).unwrap_or(Separator::Byte(b',')));
    let mut rows: Vec<Row> = text.rows().collect::<Result<_, _>>()?;
    rows.retain(|row| row.width > 1 || row.cell(0).contains(':'));
    let is_header = |row: &&Row| folded(row.cell(0)) == HEADER;
    let mut kernels = rows.iter().filter(is_header).flat_map(|row| row.cells().skip(1));
    let first = kernels.next();
    let several = kernels.any(|kernel| Some(kernel) != first);

    let mut collector = Collector::new(false);
    let mut header = None;
    for row in &rows {
        if is_header(&row) {
            header = Some(row);
        } else if let Some(header) = header {
            add(&mut collector, header, row, several).map_err(|cause| error_at(row.line, cause))?;
        }
    }
    if collector.is_empty() {
        return Err(error_at(1, "there are no results under LEBench's header"));
    }
    Ok(collector.finish(None).into())
}

fn add(collector: &mut Collector, header: &Row, row: &Row, several: bool) -> Result<(), String> {
    // `big fork Child kbest:` is the metric `kbest` of `big fork child`. Some copies of LEBench have
    // corrected a misspelt name, and their files should line up with the rest.
    let label = folded(row.cell(0)).replace("siwtch", "switch");
    let (workload, metric) = (label.strip_suffix(':').and_then(|label| label.rsplit_once(' ')))
        .ok_or_else(|| format!("{} is not the name of a LEBench test", quoted(row.cell(0))))?;
    if row.width != header.width {
        return Err(format!(
            "this row has {} values, but the header names {} kernels",
            row.width - 1,
            header.width - 1
        ));
    }
    for (cell, kernel) in row.cells().zip(header.cells()).skip(1) {
        let config = if several { kernel } else { ONLY_CONFIG };
        let state = State { kernel: Some(kernel.to_string()), ..State::default() };
        collector.describe(UNKNOWN_MACHINE, config, state)?;
        let better = Some(Better::Lower);
        let key = SeriesKey { workload, metric, config, unit: "s", better, ..SeriesKey::default() };
        collector.values(&key)?.push(number(cell)?, None)?;
    }
    Ok(())
}
