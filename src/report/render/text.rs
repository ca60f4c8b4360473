//! A document for a terminal.

use unicode_width::UnicodeWidthStr;

use crate::base::collections::grouped;
use crate::base::text::{counted, listed, plain, plain_lines, wrapped};
use crate::report::document::{Banner, Block, Document, Note, Row, Section, Table};

const COLUMNS: usize = 100;
/// The space between two columns of a table.
const GAP: usize = 2;
/// To make a table fit, a column of words is narrowed to no less than this.
const NARROWEST: usize = 4;
/// The last column wraps within itself, and needs this much room to stay readable.
const NARROWEST_LAST: usize = 56;
const MOST_REASONS: usize = 6;

/// With `all`, the sections and rows that are marked as details are shown too.
pub fn render(document: &Document, all: bool) -> String {
    let answer = document.answer.iter().map(|sentence| paragraph(sentence, "", ""));
    let context = document.context.iter().map(|line| paragraph(line, "", "  "));
    let mut parts = vec![answer.chain(context).collect()];
    parts.extend(document.banner.as_ref().map(banner));

    let written = document.sections.iter().filter(|it| it.written_blocks().next().is_some());
    let (shown, hidden): (Vec<_>, Vec<_>) = written.partition(|it| all || !it.is_detail);
    parts.extend(shown.into_iter().map(|it| section(it, all)));
    parts.push(document.notes.iter().map(|it| note(it, "")).collect());
    let next = document.next.iter().map(|step| {
        paragraph(&format!("{}:", step.purpose), "", "") + &command(&step.command, "  ")
    });
    parts.push(next.collect());
    if !hidden.is_empty() {
        let titles = Vec::from_iter(hidden.iter().map(|section| section.title.as_str()));
        parts.push(paragraph(&format!("--all also shows: {}.", titles.join("; ")), "", "  "));
    }
    parts.retain(|part: &String| !part.is_empty());
    parts.join("\n")
}

fn paragraph(text: &str, first_indent: &str, later_indent: &str) -> String {
    wrapped(text, COLUMNS, first_indent, later_indent)
}

fn command(line: &str, indent: &str) -> String {
    format!("{indent}{}\n", plain(line))
}

fn note(Note { kind, text }: &Note, indent: &str) -> String {
    let (first, output) = text.split_once('\n').unwrap_or((text, ""));
    let output: String = plain_lines(output).lines().map(|it| format!("{indent}{it}\n")).collect();
    paragraph(&format!("{kind}: {first}"), indent, &format!("{indent}  ")) + &output
}

fn banner(Banner { headline, reasons, .. }: &Banner) -> String {
    let mut text = paragraph(headline, "", "");
    text.extend(reasons.iter().take(MOST_REASONS).map(|reason| note(reason, "  ")));
    if reasons.len() > MOST_REASONS {
        let more = counted(reasons.len() - MOST_REASONS, "more reason");
        text += &format!("  --format json lists {more}.\n");
    }
    text
}

fn section(section: &Section, all: bool) -> String {
    let has_title = !section.title.is_empty();
    let mut text = if has_title { paragraph(&section.title, "", "") } else { String::new() };
    let indent = if has_title { "  " } else { "" };
    let deeper = format!("{indent}  ");
    for (index, block) in section.written_blocks().enumerate() {
        match block {
            Block::Paragraph(words) => text += &paragraph(words, indent, indent),
            Block::List(items) => {
                let bullet = format!("{indent}- ");
                text.extend(items.iter().map(|item| paragraph(item, &bullet, &deeper)));
            }
            Block::Command(line) => text += &command(line, &deeper),
            Block::Table(source) => {
                text += if index > 0 && source.has_header() { "\n" } else { "" };
                match source.caption.as_str() {
                    "" => text += &table(source, indent, all),
                    caption => {
                        text += &paragraph(caption, indent, indent);
                        text += &table(source, &deeper, all);
                    }
                }
            }
            Block::Key(_) | Block::Plot(_) | Block::Svg(_) | Block::Charts { .. } => {}
        }
    }
    text
}

fn table(table: &Table, indent: &str, all: bool) -> String {
    let (shown, hidden): (Vec<&Row>, Vec<&Row>) =
        table.rows.iter().partition(|row| all || !row.is_detail);
    let mut lines: Vec<(Vec<String>, &[String])> = Vec::new();
    if table.has_header() && !shown.is_empty() {
        lines.push((table.columns.iter().map(|it| plain(&it.title).into()).collect(), &[]));
    }
    for (index, row) in shown.iter().enumerate() {
        let mut cells: Vec<String> = row.cells.iter().map(|cell| plain(cell).into()).collect();
        let repeated = table.repeated_cells(index.checked_sub(1).map(|above| shown[above]), row);
        cells[..repeated].fill(String::new());
        if let Some(name) = cells.first_mut().filter(|_| row.is_inner) {
            name.insert_str(0, "  ");
        }
        lines.push((cells, &row.notes));
    }
    let widths = widths(table, lines.iter().map(|(cells, _)| cells), COLUMNS - indent.len());
    let mut text = String::new();
    for (cells, notes) in &lines {
        text += &table_line(table, cells, &widths, indent);
        let under = format!("{indent}    ");
        text.extend(notes.iter().map(|note| paragraph(note, &under, &format!("{under}  "))));
    }
    if !hidden.is_empty() {
        text += &paragraph(&hidden_rows(&hidden), indent, indent);
    }
    text
}

/// The width of each column. If the table is too wide for `room`, the last column wraps first, and
/// then the widest column of words gives up what its longest cells need.
fn widths<'a>(
    table: &Table,
    lines: impl Iterator<Item = &'a Vec<String>> + Clone,
    room: usize,
) -> Vec<usize> {
    let widest = |column: usize, limit: usize| {
        let widths = lines.clone().map(|cells| cells[column].width());
        widths.filter(|width| *width <= limit).max().unwrap_or(0)
    };
    let mut widths: Vec<usize> = (0..table.columns.len()).map(|it| widest(it, room)).collect();
    let Some(last) = widths.len().checked_sub(1) else { return widths };
    if !table.columns[last].is_figure {
        widths[last] = widest(last, usize::MAX).min(NARROWEST_LAST);
    }
    while widths.iter().sum::<usize>() + GAP * last > room {
        let can_narrow = |it: &usize| !table.columns[*it].is_figure && widths[*it] > NARROWEST;
        let Some(column) = (0..last).filter(can_narrow).max_by_key(|it| widths[*it]) else { break };
        widths[column] = widest(column, widths[column] - 1).max(NARROWEST);
    }
    widths
}

/// One row. After a cell that is too wide for its column, the row goes on in the next line.
fn table_line(table: &Table, cells: &[String], widths: &[usize], indent: &str) -> String {
    let (mut text, mut line, mut start) = (String::new(), String::new(), indent.len());
    for ((cell, column), width) in cells.iter().zip(&table.columns).zip(widths) {
        let at = if column.is_figure { start + width.saturating_sub(cell.width()) } else { start };
        start += width + GAP;
        if cell.is_empty() {
            continue;
        }
        if !line.is_empty() && line.width() + GAP > at {
            text += &(std::mem::take(&mut line) + "\n");
        }
        line += &" ".repeat(at - line.width());
        if column.is_figure || at + cell.width() <= COLUMNS {
            line += cell;
        } else {
            text += &paragraph(cell, &std::mem::take(&mut line), &" ".repeat(at));
        }
    }
    if line.is_empty() { text } else { text + &line + "\n" }
}

fn hidden_rows(rows: &[&Row]) -> String {
    let alike = grouped(rows.iter().filter_map(|row| row.verdict), |verdict| *verdict);
    let tally = Vec::from_iter(alike.iter().map(|same| format!("{} {}", same.len(), same[0])));
    let tally = if tally.is_empty() { String::new() } else { format!(": {}", listed(&tally, 6)) };
    format!("--all shows {}{tally}.", counted(rows.len(), "more row"))
}
