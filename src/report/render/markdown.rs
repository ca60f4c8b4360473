//! A document for a ticket or a pull request, in GitHub's Markdown.

use super::code_spans;
use crate::base::text::plain;
use crate::report::document::{Block, Document, Note, Row, Table};

pub fn render(document: &Document) -> String {
    let mut out = format!("# spectax {}\n\n", document.verb);
    out.extend(document.answer.iter().chain(&document.context).map(|text| paragraph(text)));
    if let Some(banner) = &document.banner {
        out += &format!("**{}**\n\n{}", prose(&banner.headline), notes(&banner.reasons));
    }
    for section in &document.sections {
        let body: String = section.written_blocks().map(block).collect();
        out += &titled(&section.title, body);
    }
    out += &titled("Notes", notes(&document.notes));
    let next = document.next.iter();
    let next = next.map(|it| paragraph(&format!("{}:", it.purpose)) + &code_block(&it.command));
    out += &titled("Next steps", next.collect());
    out.trim_end().to_owned() + "\n"
}

fn titled(title: &str, body: String) -> String {
    if body.is_empty() || title.is_empty() {
        body
    } else {
        format!("## {}\n\n{body}", prose(title))
    }
}

fn paragraph(sentence: &str) -> String {
    prose(sentence) + "\n\n"
}

fn list(items: impl Iterator<Item = String>) -> String {
    let list: String = items.map(|item| format!("- {item}\n")).collect();
    if list.is_empty() { list } else { list + "\n" }
}

fn notes(notes: &[Note]) -> String {
    list(notes.iter().map(|note| format!("**{}:** {}", note.kind, prose(&note.text))))
}

/// The fence is longer than any run of backticks in the command, which could otherwise end it.
fn code_block(code: &str) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}sh\n{}\n{fence}\n\n", plain(code))
}

fn block(block: &Block) -> String {
    match block {
        Block::Paragraph(sentence) => paragraph(sentence),
        Block::List(items) => list(items.iter().map(|item| prose(item))),
        Block::Command(line) => code_block(line),
        Block::Table(source) if source.caption.is_empty() => table(source),
        Block::Table(source) => format!("### {}{}", paragraph(&source.caption), table(source)),
        Block::Key(_) | Block::Plot(_) | Block::Svg(_) | Block::Charts { .. } => String::new(),
    }
}

/// Markdown has no table without a header, so such a table becomes a list. Nor can a cell span
/// columns, so the rows' notes get a column of their own.
fn table(table: &Table) -> String {
    // A bar ends a cell even inside code.
    let sentence = |words: &str| if words.contains('|') { text(words) } else { prose(words) };
    let has_notes = table.rows.iter().any(|row| !row.notes.is_empty());
    let cells = |row: &Row| {
        let cell = |cell: &String| if table.has_code { sentence(cell) } else { text(cell) };
        let mut cells: Vec<String> = row.cells.iter().map(cell).collect();
        if let Some(name) = cells.first_mut().filter(|_| row.is_inner) {
            name.insert_str(0, "↳ ");
        }
        cells.extend(has_notes.then(|| sentence(&row.notes.join(" "))));
        cells
    };
    if !table.has_header() {
        let filled = |row| cells(row).into_iter().filter(|cell| !cell.is_empty());
        return list(table.rows.iter().map(|row| Vec::from_iter(filled(row)).join(": ")));
    }
    let columns = table.columns.iter();
    let columns = columns.map(|it| (text(&it.title), if it.is_figure { "--:" } else { "---" }));
    let (titles, rules): (Vec<_>, Vec<_>) =
        columns.chain(has_notes.then(|| ("Notes".to_owned(), "---"))).unzip();
    let rows = table.rows.iter().map(|row| cells(row).join(" | "));
    let lines = [titles.join(" | "), rules.join(" | ")].into_iter().chain(rows);
    lines.map(|line| format!("| {line} |\n")).collect::<String>() + "\n"
}

/// Escapes text so that it cannot become markup, a link, a mention or the end of a cell.
fn text(text: &str) -> String {
    let mut out = String::new();
    let plain = plain(text.trim());
    for (at, c) in plain.char_indices() {
        let (before, after) = (&plain[..at], &plain[at + c.len_utf8()..]);
        match c {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => out.extend(['\\', c]),
            '-' | '+' | '=' if at == 0 && !after.starts_with(|c: char| c.is_ascii_digit()) => {
                out.extend(['\\', c])
            }
            '.' | ')' if after.starts_with(' ') && before.bytes().all(|b| b.is_ascii_digit()) => {
                out.extend(['\\', c])
            }
            // GitHub makes links of these even when they are escaped, but not across a joiner.
            '@' => out += "@&#8288;",
            ':' if after.starts_with("//") => out += "&#8288;:",
            '.' if before.ends_with("www") => out += "&#8288;.",
            c => out.push(c),
        }
    }
    out
}

/// Escapes one of our sentences, in which backticks mark code.
fn prose(sentence: &str) -> String {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => {
            let space = |there: bool| if there { " " } else { "" };
            let ends = part.ends_with(' ') && !part.trim().is_empty();
            format!("{}{}{}", space(index > 0 && part.starts_with(' ')), text(part), space(ends))
        }
        _ => format!("`{}`", plain(part)),
    };
    code_spans(sentence).into_iter().enumerate().map(part).collect()
}
