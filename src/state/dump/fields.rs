//! Splits a state dump into labels and values, and rejoins the lines that a terminal has wrapped.

use serde_json::Value;

use super::wrapped::continues;

#[derive(Debug)]
pub struct Field {
    pub label: String,
    pub value: String,
    /// True if the field is under the heading `Vulnerabilities:`, or its label is a bare file name
    /// from `grep`.
    pub listed: bool,
}

impl Field {
    pub fn new(label: &str, value: &str) -> Self {
        Self { label: label.to_owned(), value: value.to_owned(), listed: false }
    }

    /// Makes the field for the vulnerability file called `name`.
    pub fn file(name: &str, value: &str) -> Self {
        Self::new(&format!("vulnerabilities/{name}"), value)
    }
}

const HEADING: &str = "Vulnerabilities";

/// Extracts the fields from the output of `lscpu --json`, whether it is flat or nested.
pub fn from_json(json: &Value) -> Vec<Field> {
    fn walk(list: &Value, listed: bool, fields: &mut Vec<Field>) {
        for entry in list.as_array().into_iter().flatten() {
            let label =
                entry["field"].as_str().unwrap_or_default().trim_end_matches([':', '：', ' ']);
            if let Some(value) = entry["data"].as_str() {
                fields.push(Field { label: label.to_owned(), value: value.to_owned(), listed });
            }
            walk(&entry["children"], label == HEADING, fields);
        }
    }
    let mut fields = Vec::new();
    walk(&json["lscpu"], false, &mut fields);
    fields
}

/// A field as it is laid out on the screen, possibly over several lines.
struct ScreenField<'a> {
    label: &'a str,
    indent: usize,
    /// The column in which the value starts.
    column: usize,
    /// The value, in one piece for each line.
    pieces: Vec<&'a str>,
    /// The part of the value that continues on lines that are not indented.
    rest: String,
}

pub fn from_text(text: &str) -> Vec<Field> {
    let rows = rows(text);
    // `lscpu` fills each wrapped line to the last column, so a shorter line has lost a trailing
    // space.
    let wrapped = rows.iter().flat_map(|row| row.pieces.split_last().map_or(&[][..], |p| p.1));
    let width = wrapped.map(|piece| piece.chars().count()).max().unwrap_or(0);
    let mut heading = None;
    let field = |row: &ScreenField| {
        let padded = row.pieces.iter().map(|piece| {
            let short = piece.chars().count() < width;
            if short { format!("{piece} ") } else { (*piece).to_owned() }
        });
        let value = (padded.collect::<String>().trim().to_owned() + &row.rest).trim().to_owned();
        heading = heading.filter(|indent| row.indent > *indent);
        let listed = heading.is_some() || is_from_grep(row);
        if row.label == HEADING {
            heading = Some(row.indent);
        }
        Field { label: row.label.to_owned(), value, listed }
    };
    rows.iter().map(field).collect()
}

/// Whether a field is a line of `grep`'s output. Unlike every other source, `grep` puts no space
/// after the colon.
fn is_from_grep(row: &ScreenField) -> bool {
    let name = row.label.trim_start_matches("./");
    row.column == row.indent + row.label.len() + 1
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && row.pieces.first().is_some_and(|value| value.starts_with(char::is_alphabetic))
}

fn rows(text: &str) -> Vec<ScreenField<'_>> {
    let widths = || text.lines().map(|line| line.trim_end().len());
    // No tool wraps text at much under 70 columns, so shorter lines were not wrapped.
    let width = widths().max().unwrap_or(0).max(66);
    let mut rows: Vec<ScreenField> = Vec::new();
    // The files whose contents are on the next lines, one line for each, in reverse order.
    let mut files: Vec<&str> = Vec::new();
    let mut open = false;
    for (line, before) in text.lines().zip([0].into_iter().chain(widths())) {
        let (indent, bare) = (line.len() - line.trim_start_matches(' ').len(), line.trim());
        let was_full = before + bare.find(' ').unwrap_or(bare.len()) >= width;
        let goes_on = |row: &&mut ScreenField| {
            open && continues(&(row.pieces.concat() + &row.rest), bare, was_full)
        };
        let is_indented = |row: &&mut ScreenField| {
            open && indent >= row.column && !row.pieces[0].is_empty() && row.rest.is_empty()
        };
        let row = |label, column, value| ScreenField {
            label,
            indent,
            column,
            pieces: vec![value],
            rest: String::new(),
        };
        if let Some(named) = files_named(bare) {
            (files, open) = (named, false);
        } else if let Some(label) = files.pop() {
            open = !bare.starts_with("cat: ");
            rows.extend(open.then(|| row(label, usize::MAX, bare)));
        } else if let Some(row) = rows.last_mut().filter(is_indented) {
            row.pieces.push(line[row.column..].trim_end());
        } else if let Some(row) = rows.last_mut().filter(goes_on) {
            row.rest += &format!(" {bare}");
        } else if let Some((label, rest)) =
            line.split_once([':', '：']).or_else(|| without_colon(line))
        {
            let value = rest.trim_start();
            let column = unicode_width::UnicodeWidthStr::width(&line[..line.len() - value.len()]);
            rows.push(row(label.trim(), column, value.trim_end()));
            open = true;
        } else {
            open = false;
        }
    }
    rows
}

/// Some translations of `lscpu` forget the colon between a label and its number.
fn without_colon(line: &str) -> Option<(&str, &str)> {
    line.rsplit_once("  ").filter(|(_, value)| value.trim().parse::<u32>().is_ok())
}

/// The one-line files that `line` names, if it is a heading of `head` or a pasted `cat` command.
/// They are returned in reverse order.
fn files_named(line: &str) -> Option<Vec<&str>> {
    if let Some(file) = line.strip_prefix("==> ").and_then(|rest| rest.strip_suffix(" <==")) {
        return Some(vec![file]);
    }
    let (prompt, paths) = line.split_once("cat ")?;
    let prompt = prompt.trim_end().trim_end_matches("sudo").trim_end();
    let is_one_line =
        !paths.contains(['*', '|', '{']) && !paths.ends_with("info") && !paths.ends_with("/status");
    (prompt.is_empty() || prompt.ends_with(['$', '#', '%', '>', '❯']))
        .then(|| paths.split_whitespace().rev().filter(|_| is_one_line).collect())
}

/// Removes terminal colour codes, email quoting and Markdown fences, and replaces no-break spaces.
pub fn undecorated(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let code = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        plain += code.strip_prefix(['m', 'K']).unwrap_or(code);
    }
    let plain = plain.replace('\u{a0}', " ").replace('\0', "");
    let lines = plain.lines().map(|line| line.trim_start_matches("> "));
    lines.map(|line| if line.starts_with("```") { "" } else { line }).collect::<Vec<_>>().join("\n")
}
