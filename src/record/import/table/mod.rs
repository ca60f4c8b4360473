//! Tables, long or wide, as people save them.

mod body;
mod header;
mod layout;
pub(super) mod number;
pub(super) mod split;
mod words;

use body::Body;
use header::Found;
use layout::{Across, Layout};
use number::Decimal;
use split::Separator;

use super::{Fault, Loaded, Request, fault};

/// What settles a table that can be read in two ways.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Tables")]
pub struct TableOptions {
    /// The decimal mark, where a number such as 1,234 leaves it open
    #[arg(long, value_enum, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// The line that names the columns; lines above it are ignored
    #[arg(long, value_name = "N")]
    header_line: Option<std::num::NonZeroUsize>,
    /// The columns that hold the measurements
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    columns: Vec<String>,
}

pub fn read(text: &str, request: &Request) -> Result<Loaded, Fault> {
    let found = header::find(text, request.table.header_line.map(usize::from))?;
    read_found(text, &found, request).map_err(|Fault { line, cause }| match found.separator {
        // Almost any text looks a little like columns with spaces between them.
        Separator::Gap(_) => {
            fault(line, format!("this is in no known format, and as a table: {cause}"))
        }
        _ => fault(line, cause),
    })
}

fn read_found(text: &str, found: &Found, request: &Request) -> Result<Loaded, Fault> {
    let layout = Layout::of(found, request)?;
    let table = (found, &layout, request);

    let mut body = Body::read(text, table, request.table.decimal.unwrap_or(Decimal::Point))?;
    if request.table.decimal.is_none() {
        // Only the last number may show what the first one meant.
        let (decimal, warning) = body.evidence.settle(found.separator)?;
        if decimal == Decimal::Comma {
            drop(body);
            body = Body::read(text, table, decimal)?;
        }
        body.collector.warnings.extend(warning);
    }
    if body.collector.is_empty() {
        return Err(fault(found.header.line.max(1), "there are no numbers under this header"));
    }
    body.collector.warnings.extend(layout.warnings.iter().cloned());
    let pooled = layout.across == Across::Nothing && layout.column(words::Label::Config).is_none();
    if pooled && found.header.cells.len() > 1 && !request.one_side {
        let warning = "there is no `config` column, so all rows are of one configuration.";
        body.collector.warnings.push(warning.to_owned());
    }
    let generic_name = layout.column(words::Label::Workload).is_none().then_some("values");
    Ok(Loaded { run: body.collector.finish(request.better), generic_name })
}
