//! Finds a table in a text: its separator, and its header below any titles.

use super::number::Cell;
use super::split::{Row, Rows, Separator};
use super::words;
use crate::record::import::{Fault, fault, units};

/// The layout is judged from this many rows.
const SAMPLE: usize = 300;
const LONGEST_LINE: usize = 64 << 10;

const SEPARATORS: [Separator; 6] = [
    Separator::Mark(b'\t'),
    Separator::Mark(b';'),
    Separator::Mark(b'|'),
    Separator::Mark(b','),
    Separator::Gap(2),
    Separator::Gap(1),
];

const UNKNOWN: &str = "found no table with numbers in it, and this is not a spectax result file \
                       or the output of hyperfine, Go, Phoronix, LEBench or pgbench";

pub struct Found<'a> {
    pub separator: Separator,
    pub header: Row<'a>,
    /// The row of units under the header, if there is one.
    pub units: Row<'a>,
    /// The first rows of data.
    pub sample: Vec<Row<'a>>,
}

fn numbers(row: &Row) -> usize {
    row.filled().filter(|cell| Cell::is_number(cell)).count()
}

/// The first rows that are not blank, from line `from`, as far as they can be read.
fn sample(text: &str, separator: Separator, from: usize) -> (Vec<Row<'_>>, Option<Fault>) {
    let (mut rows, mut row, mut sample) = (Rows::new(text, separator), Row::default(), Vec::new());
    while sample.len() < SAMPLE {
        match rows.read(&mut row) {
            Ok(true) if row.cells.is_empty() || row.line < from => {}
            Ok(true) => sample.push(row.clone()),
            Ok(false) => break,
            Err(fault) => return (sample, Some(fault)),
        }
    }
    (sample, None)
}

/// A separator fits when it cuts most rows that have numbers into several cells, and with `headed`
/// also the row above them.
fn fits(rows: &[Row], separator: Separator, headed: bool) -> bool {
    let data: Vec<&Row> = rows.iter().filter(|row| numbers(row) > 0).collect();
    let cut = data.iter().filter(|row| row.cells.len() > 1).count();
    let Some(first) = data.iter().find(|row| row.cells.len() > 1) else { return false };
    let above = rows.iter().rfind(|row| row.line < first.line);
    // `1,5` and `1 234` under a single name are one number each.
    let could_be_one = matches!(separator, Separator::Mark(b',') | Separator::Gap(1))
        && Cell::is_number(&first.cells.join(if separator == Separator::Gap(1) {
            " "
        } else {
            ","
        }));
    let one_name = |row: &Row| {
        row.cells.len() == 1 || (row.cells.len() == 2 && words::bracketed(row.cell(1)).is_some())
    };
    let ragged =
        above.is_some_and(|row| row.cells.len() > 1) && matches!(separator, Separator::Mark(_));
    (cut * 2 > data.len() || ragged)
        && (!headed || above.is_none_or(|row| row.cells.len() > 1))
        && !(could_be_one && above.is_some_and(one_name))
}

pub fn find(text: &str, header_line: Option<usize>) -> Result<Found<'_>, Fault> {
    if let Some(at) = text.lines().take(2 * SAMPLE).position(|line| line.len() > LONGEST_LINE) {
        return Err(fault(
            at + 1,
            "this is no known format, and a table's line has at most 64 KiB",
        ));
    }
    let from = header_line.unwrap_or(0);
    let all = SEPARATORS.map(|separator| (separator, sample(text, separator, from)));
    let whole = sample(text, Separator::None, from);
    let has_numbers = |rows: &[Row]| rows.iter().any(|row| numbers(row) > 0);
    let fitting =
        |headed| all.iter().position(|(separator, (rows, _))| fits(rows, *separator, headed));
    let named = |row: &Row| words::is_long_header(row);
    let chosen = (all.iter().position(|(_, (rows, _))| rows.iter().any(named)))
        .or_else(|| fitting(true).or(fitting(false)))
        // Every column but the first may be empty.
        .or_else(|| {
            all.iter()
                .position(|(_, (rows, _))| has_numbers(rows))
                .filter(|_| !has_numbers(&whole.0))
        });
    let (separator, (mut rows, unread)) = match chosen.and_then(|at| all.into_iter().nth(at)) {
        Some(found) => found,
        None => (Separator::None, whole),
    };
    if !has_numbers(&rows) {
        let header = rows.iter().find(|row| named(row));
        let bare = header.map(|row| fault(row.line, "there are no numbers under this header"));
        return Err(unread.or(bare).unwrap_or(fault(from.max(1), UNKNOWN)));
    }

    let commented = commented_header(text, separator, &rows[0]).filter(|_| header_line.is_none());
    let given = header_line.is_some() || commented.is_some();
    rows.splice(0..0, commented);
    let at = match given {
        true => Some(0),
        false => {
            rows.iter().position(named).map_or_else(|| wide_header(&rows), |at| Ok(Some(at)))?
        }
    };
    let Some(at) = at else {
        let header = Row { line: 0, cells: vec!["value".into()] };
        return Ok(Found { separator, header, units: Row::default(), sample: rows });
    };
    let mut sample = rows.split_off(at + 1);
    let header = rows.pop().unwrap_or_default();
    let units =
        if sample.first().is_some_and(is_units) { sample.remove(0) } else { Row::default() };
    Ok(Found { separator, header, units, sample })
}

/// NumPy and gnuplot put the names in a comment, right above the numbers.
fn commented_header<'a>(text: &'a str, separator: Separator, first: &Row) -> Option<Row<'a>> {
    let names = text.lines().nth(first.line.checked_sub(2)?)?.strip_prefix("# ")?;
    let mut row = Row::default();
    Rows::new(names, separator).read(&mut row).ok()?;
    let fits = first.cells.len() > 1
        && numbers(first) == first.cells.len()
        && row.cells.len() == first.cells.len();
    fits.then_some(Row { line: first.line - 1, ..row })
}

fn is_units(row: &Row) -> bool {
    let unit = |cell: &str| units::is_unit(cell) || words::bracketed(cell).is_some();
    let label = |cell: &str| ["-", "#", "unit", "units"].contains(&cell.to_lowercase().as_str());
    row.filled().all(|cell| unit(cell) || label(cell))
}

/// The first row that is about as wide as the data, or the last of several such rows of words.
/// `None` for a bare list of numbers.
fn wide_header(rows: &[Row]) -> Result<Option<usize>, Fault> {
    let mut widths: Vec<usize> =
        rows.iter().filter(|row| numbers(row) > 0).map(|row| row.filled().count()).collect();
    widths.sort_unstable();
    let width = widths[(widths.len() - 1) / 2];
    let wide = |row: &Row| row.filled().count() + 1 >= width && row.cells.len() >= width;
    let mut at = rows.iter().position(|row| wide(row) || numbers(row) > 1).unwrap_or(0);
    // A row of data must never pass for a header, whatever is missing from it.
    let is_header = |row: &Row| {
        let count = |kind| row.filled().filter(|cell| Cell::of(cell) == kind).count();
        let words_only = numbers(row) == 0 && count(Cell::Text) > count(Cell::Missing);
        let first = row.cell(0);
        let over_runs = Cell::of(first) == Cell::Text
            && words::is_index_name(first)
            && rows
                .iter()
                .filter(|other| other.cell(0) == first)
                .all(|other| other.cells == row.cells);
        wide(row) && !is_units(row) && !words::is_run(first) && (words_only || over_runs)
    };
    let all_numbers = |row: &Row| numbers(row) == row.cells.len();
    while !all_numbers(&rows[at]) && rows.get(at + 1).is_some_and(is_header) {
        at += 1;
    }

    let row = &rows[at];
    let labelled = numbers(row) + 1 == row.cells.len()
        && numbers(row) > 0
        && !row.cell(0).is_empty()
        && !words::is_label_name(row.cell(0))
        && rows.get(at + 1).is_some_and(|next| !Cell::is_number(next.cell(0)));
    match (all_numbers(row), row.cells.len()) {
        (true, 1) if width == 1 => Ok(None),
        (false, _) if !labelled => Ok(Some(at)),
        (_, count) => Err(fault(
            row.line,
            format!(
                "these {count} cells look like data, and no line above names as many columns. \
                 Add the names, or if these are the names use --header-line {}. Numbers with \
                 commas in them need quotes, or semicolons between them",
                row.line
            ),
        )),
    }
}
