//! Imports long and wide tables, as people save them. An ambiguous table is refused.

mod body;
mod cell;
mod columns;
mod header;
mod marks;
pub(super) mod rows;
mod sample;
#[cfg(test)]
mod tests;
mod wide;
mod words;

use body::Body;
use columns::{Columns, ColumnsAre};
use header::TableHead;
use rows::{Delimited, Separator};
use words::Label;

use super::{ImportOptions, Loaded, ParseError, error_at};
use crate::base::parse::Decimal;
use crate::workload::Better;

/// The options that say how to read an ambiguous table.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Tables")]
pub struct TableOptions {
    /// The decimal mark of a table in which a number such as 1,234 is ambiguous
    #[arg(long, hide_short_help = true, value_enum, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// The line that names the columns. The lines above it are ignored
    #[arg(long, hide_short_help = true, value_name = "N")]
    header_line: Option<std::num::NonZeroUsize>,
    /// The columns that hold the measurements
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    columns: Vec<String>,
    /// What the columns of measurements stand for, if their names do not say
    #[arg(long, hide_short_help = true, value_enum, value_name = "KIND")]
    columns_are: Option<ColumnsAre>,
}

pub fn read(text: &str, options: &ImportOptions) -> Result<Loaded, ParseError> {
    let head = header::find(text, options.table.header_line.map(usize::from))?;
    read_body(text, &head, options).map_err(|error| match head.separator {
        // Almost any text looks a little like columns with spaces between them.
        Separator::Spaces(_) => error_at(
            error.line,
            format!("this is in no known format, and as a table: {}", error.cause),
        ),
        _ => error,
    })
}

fn read_body(text: &str, head: &TableHead, options: &ImportOptions) -> Result<Loaded, ParseError> {
    let at_header = |cause| error_at(head.header.line.max(1), cause);
    let columns = Columns::of(head, options).map_err(at_header)?;
    let text = Delimited::new(text, head.separator);
    let read = |decimal| Body::new(head, &columns, options, decimal).read(&text);
    let mut body = read(options.table.decimal.unwrap_or(Decimal::Point))?;
    if options.table.decimal.is_none() {
        // The mark is chosen after a whole pass, since only the last number may show what the first
        // one meant.
        let (decimal, warning) = body.marks.settle(head.separator)?;
        if decimal == Decimal::Comma {
            drop(body);
            body = read(decimal)?;
        }
        body.collector.warnings.extend(warning);
    }
    if body.collector.is_empty() {
        return Err(at_header("there are no numbers under this header".to_owned()));
    }
    body.collector.guard_baselines(options);
    body.collector.warnings.extend(columns.warnings.iter().cloned());
    let generic_name = columns.label(Label::Workload).is_none().then_some("values");
    let is_rate = |name| words::is_among(name, "throughput bandwidth");
    let named = columns.values.iter().all(|column| is_rate(&column.name)).then_some(Better::Higher);
    Ok(Loaded { generic_name, ..body.collector.finish(options.better.or(named)).into() })
}
