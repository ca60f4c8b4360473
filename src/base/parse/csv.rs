//! Reads another program's CSV output, even after a spreadsheet has saved it again. The format is
//! recognized by its column names.

use std::collections::HashMap;

use csv::StringRecord;

use super::{Decimal, Number, ParseError, error_at, line_of, quoted};
use crate::base::text::regex;

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

/// Normalizes a column name: `Real Time` gives `real_time`.
fn spelled(cell: &str) -> String {
    cell.trim_matches([' ', '"']).to_lowercase().replace(' ', "_")
}

/// Finds the first line that has all of `names`, in any order and case. Returns that line and its
/// delimiter.
pub fn header<'a>(text: &'a str, names: &[&str]) -> Option<(&'a str, char)> {
    text.lines().take(200).find_map(|line| {
        let delimiter = DELIMITERS.into_iter().max_by_key(|mark| line.matches(*mark).count())?;
        let cells: Vec<String> = line.splitn(200, delimiter).map(spelled).collect();
        names.iter().all(|name| cells.iter().any(|cell| cell == name)).then_some((line, delimiter))
    })
}

pub struct NamedRow<'a> {
    pub line: usize,
    header: &'a StringRecord,
    positions: &'a HashMap<String, usize>,
    record: StringRecord,
    /// The file's decimal separator, if any of its numbers shows which one it uses.
    decimal: Option<Decimal>,
}

impl NamedRow<'_> {
    /// The text in the column `name`, which must be given in lower case. It is empty if there is no
    /// such column.
    pub fn text(&self, name: &str) -> &str {
        self.positions.get(name).and_then(|at| self.record.get(*at)).unwrap_or_default()
    }

    /// The column name and the text of each cell that is not empty.
    pub fn cells(&self) -> impl Iterator<Item = (&str, &str)> {
        self.header.iter().zip(&self.record).filter(|(_, cell)| !cell.is_empty())
    }

    pub fn number(&self, name: &str) -> Result<f64, String> {
        let text = self.text(name);
        let number = Number::read(text)
            .ok_or_else(|| format!("{} in column `{name}` is not a number", quoted(text)))?;
        if self.decimal.is_none() && number.is_ambiguous() && text.contains(',') {
            let text = quoted(text);
            return Err(format!("{text} is ambiguous: give the file as its program wrote it"));
        }
        Ok(number.value(self.decimal.unwrap_or(Decimal::Point)))
    }

    /// The number in the column `name`, or `None` if the cell is empty or the file has no such
    /// column.
    pub fn optional(&self, name: &str) -> Result<Option<f64>, String> {
        if self.text(name).is_empty() { Ok(None) } else { self.number(name).map(Some) }
    }
}

/// Calls `each` for every row below the header that has `names`. A row with too few cells is
/// skipped, because it is a notice or the banner of the next run.
pub fn read(
    text: &str,
    names: &[&str],
    mut each: impl FnMut(&NamedRow) -> Result<(), String>,
) -> Result<(), ParseError> {
    let (first, delimiter) = header(text, names).ok_or_else(|| error_at(1, "found no header"))?;
    let above = line_of(text, first) - 1;
    let body = &text[text.split_inclusive('\n').take(above).map(str::len).sum()..];
    let body = regex!(r#"(?m)(^|[,;\t]) +""#).replace_all(body, "$1\"");
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(delimiter as u8);
    let records = || builder.from_reader(body.as_bytes()).into_records().map_while(Result::ok);
    let decimal =
        records().find_map(|record| record.iter().find_map(|cell| Number::read(cell)?.mark()));

    let (mut names_row, mut positions) = (StringRecord::new(), HashMap::new());
    for record in records() {
        let is_name = |name: &&str| record.iter().any(|cell| spelled(cell) == *name);
        let filled = record.iter().filter(|cell| !cell.trim_matches(['-', ':']).is_empty()).count();
        let line = above + record.position().map_or(1, |position| position.line() as usize);
        if names.iter().all(is_name) {
            positions = record.iter().map(spelled).zip(0..).collect();
            names_row = record;
        } else if record.iter().skip(names_row.len()).any(|cell| !cell.is_empty()) {
            return Err(error_at(line, "this row has more cells than the header has names"));
        } else if filled >= 2 && record.len() * 2 >= names_row.len() {
            let row = NamedRow { line, header: &names_row, positions: &positions, record, decimal };
            each(&row).map_err(|cause| error_at(line, cause))?;
        }
    }
    Ok(())
}
