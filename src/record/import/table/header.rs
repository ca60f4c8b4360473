//! Finds a table's separator, and its header below any titles.

use super::cell::Cell;
use super::rows::{Delimited, Row, Separator};
use super::words;
use crate::record::import::{ParseError, error_at, known_formats};

/// The layout is judged from this many lines.
const SAMPLE_LINES: usize = 600;
const LONGEST_LINE: usize = 64 << 10;

const SEPARATORS: [Separator; 6] = [
    Separator::Byte(b'\t'),
    Separator::Byte(b';'),
    Separator::Byte(b'|'),
    Separator::Byte(b','),
    Separator::Spaces(2),
    Separator::Spaces(1),
];

pub struct TableHead {
    pub separator: Separator,
    pub header: Row,
    /// The row of units under the header, or an empty one.
    pub units: Row,
    /// The first rows of data.
    pub sample: Vec<Row>,
}

pub fn find(text: &str, header_line: Option<usize>) -> Result<TableHead, ParseError> {
    let from = header_line.unwrap_or(1);
    let lines = || text.split_inclusive('\n').take(from.saturating_add(SAMPLE_LINES));
    if let Some(at) = lines().position(|line| line.len() > LONGEST_LINE) {
        let cause =
            "this is not a known format, and its line is too long for a table (over 64 KiB)";
        return Err(error_at(at + 1, cause));
    }
    let text = &text[..lines().map(str::len).sum()];
    let mut unread = None;
    let mut sample = |separator| -> Vec<Row> {
        let text = Delimited::new(text, separator);
        let rows = text.rows().map_while(|row| row.map_err(|error| unread = Some(error)).ok());
        rows.filter(|row| row.line >= from).collect()
    };
    let cut = SEPARATORS.map(|separator| (separator, sample(separator)));
    let whole = sample(Separator::None);
    let has_numbers = |rows: &[Row]| rows.iter().any(|row| row.numbers() > 0);
    // Of equally good separators, the first is taken.
    let best = cut.into_iter().rev().max_by_key(|(separator, rows)| fit(rows, *separator));
    let fitting = best.filter(|(separator, rows)| fit(rows, *separator) > 0);
    let (separator, mut rows) = fitting.unwrap_or((Separator::None, whole));
    if !has_numbers(&rows) && !rows.iter().any(words::is_long_header) {
        let cause = format!("found no table with numbers in it, and none of: {}", known_formats());
        return Err(unread.unwrap_or(error_at(from, cause)));
    }

    let commented = commented_header(text, separator, &rows[0]).filter(|_| header_line.is_none());
    let given = (header_line.is_some() || commented.is_some()).then_some(0);
    rows.splice(0..0, commented);
    let at = match given.or_else(|| rows.iter().position(words::is_long_header)) {
        Some(at) => at,
        None => wide_header(&mut rows)?,
    };
    let mut sample = rows.split_off(at + 1);
    let has_units = sample.first().is_some_and(words::is_row_of_units);
    let units = if has_units { sample.remove(0) } else { Row::default() };
    Ok(TableHead { separator, header: rows.swap_remove(at), units, sample })
}

/// Scores how well a separator splits the rows that have numbers and the row above them. A score of
/// 0 means that it does not fit at all.
fn fit(rows: &[Row], separator: Separator) -> u8 {
    let data: Vec<&Row> = rows.iter().filter(|row| row.numbers() > 0).collect();
    let mostly_cut = data.iter().filter(|row| row.width > 1).count() * 2 > data.len();
    let first = data.iter().find(|row| row.width > 1).or(data.first());
    let above = first.and_then(|first| rows.iter().rfind(|row| row.line < first.line));
    // `1,5` and `1 234` under a single name are one number each.
    let is_one_number = |mark| {
        first.is_some_and(|row| Cell::is_number(&row.cells().collect::<Vec<_>>().join(mark)))
    };
    let names = above.map(|row| row.width - usize::from(words::bracketed(row.cell(1)).is_some()));
    match (separator, names) {
        _ if rows.iter().any(words::is_long_header) => 3,
        (Separator::Byte(b','), Some(1)) if is_one_number(",") => 0,
        (Separator::Spaces(1), Some(1)) if is_one_number(" ") => 0,
        (Separator::Byte(_), Some(2..))
            if mostly_cut || data.iter().all(|r| r.width <= names.unwrap_or(0)) =>
        {
            2
        }
        (_, Some(1)) => u8::from(mostly_cut),
        _ => 2 * u8::from(mostly_cut),
    }
}

/// NumPy and gnuplot put the names in a comment, right above the numbers.
fn commented_header(text: &str, separator: Separator, first: &Row) -> Option<Row> {
    let names = text.lines().nth(first.line.checked_sub(2)?)?.strip_prefix("# ")?;
    let mut row = Delimited::new(names, separator).rows().next()?.ok()?;
    row.line = first.line - 1;
    (first.width > 1 && first.numbers() == first.width && row.width == first.width).then_some(row)
}

/// Finds the header of a wide table. It is the first row that is as wide as the data, or the last
/// of several such rows of words. A bare list of numbers is given a header.
fn wide_header(rows: &mut Vec<Row>) -> Result<usize, ParseError> {
    let data = rows.iter().filter(|row| row.numbers() > 0);
    let mut widths: Vec<usize> = data.map(|row| row.filled().count()).collect();
    widths.sort_unstable();
    let width = widths[(widths.len() - 1) / 2];
    let is_wide = |row: &Row| row.filled().count() + 1 >= width && row.width >= width;
    let is_header = |row: &Row| {
        let count = |kind| row.filled().filter(|cell| Cell::of(cell) == kind).count();
        let only_words = row.numbers() == 0 && count(Cell::Text) > count(Cell::Missing);
        // A row such as `run,4.14,4.15` is a header, unless the rows of data start with that word
        // too.
        let first = row.cell(0);
        let alone = rows.iter().all(|other| other.cell(0) != first || other.repeats(row));
        let named = Cell::of(first) == Cell::Text && words::is_label_name(first) && alone;
        is_wide(row)
            && !words::is_row_of_units(row)
            && !words::is_run(first)
            && (only_words || named)
    };
    let mut at = rows.iter().position(|row| is_wide(row) || row.numbers() > 1).unwrap_or(0);
    while rows[at].numbers() < rows[at].width && rows.get(at + 1).is_some_and(is_header) {
        at += 1;
    }

    let (row, next) = (&rows[at], rows.get(at + 1));
    // A header with numbers in it needs a word, or a gap, where the next row has a number.
    let heads_numbers = |column| {
        let name = row.cell(column);
        (Cell::of(name) == Cell::Text || (name.is_empty() && column == 0))
            && next.is_some_and(|next| Cell::is_number(next.cell(column)))
    };
    // Among numbers, `none` and `x` mark missing values, but in a header they are ordinary names.
    let is_data = |cell: &str| Cell::of(cell) != Cell::Text && !words::is_among(cell, "none x");
    let is_labelled =
        words::is_index_name(row.cell(0)) || (row.width > 2 && words::is_label_name(row.cell(0)));
    if row.width == 1 && width == 1 && is_data(row.cell(0)) {
        rows.insert(at, Row::new(0, vec!["value"].into()));
    } else if row.filled().any(is_data) && !is_labelled && !(0..row.width).any(heads_numbers) {
        let (count, line) = (row.width, row.line);
        let cause = format!(
            "these {count} cells look like data, and no line above names as many columns. Add the \
             names, or if these are the names use --header-line {line}. Numbers with commas in \
             them need quotes, or semicolons between them"
        );
        return Err(error_at(line, cause));
    }
    Ok(at)
}
