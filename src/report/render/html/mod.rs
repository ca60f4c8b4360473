//! A document as one HTML page that needs no script and no network. The charts are SVG, placed in
//! percentages so that they stretch to any width while their text keeps its size.

mod axis;
mod plot;
mod table;

use anyhow::Result;
use askama::Template;
use askama::filters::{Html, escape};

use self::plot::HtmlPlot;
use self::table::HtmlTable;
use super::code_spans;
use crate::base::text::plain;
use crate::record::Source;
use crate::report::document::{Block, Document, Note};

/// A page stays small enough to send by mail.
const MOST_BYTES: usize = 4_500_000;
/// The most rows that one section may have, however small they are.
const MOST_ROWS: usize = 2048;
/// A line of a plot takes about as many bytes as this many rows, and so may a note.
const ROWS_PER_LINE: usize = 4;
const SHORTENED: &str = "Long lists on this page are cut short. `--format json` has every row.";

#[derive(Template)]
#[template(path = "document.html", whitespace = "minimize")]
struct HtmlPage<'a> {
    document: &'a Document,
}

#[derive(Template)]
#[template(path = "block.html", whitespace = "minimize")]
struct HtmlBlock<'a> {
    block: &'a Block,
}

pub fn render(mut document: Document) -> Result<String> {
    let mut rows = MOST_ROWS;
    loop {
        shorten(&mut document, rows);
        let html = HtmlPage { document: &document }.render()?;
        if html.len() <= MOST_BYTES || rows <= ROWS_PER_LINE {
            return Ok(html + "\n");
        }
        rows /= 2;
    }
}

/// Cuts each section down to about `rows` rows, and adds a note if anything was cut.
fn shorten(document: &mut Document, rows: usize) {
    let notice = Note::new("Shortened", SHORTENED);
    let mut was_cut = document.notes.pop_if(|last| *last == notice).is_some();
    let reasons = document.banner.iter_mut().map(|banner| &mut banner.reasons);
    for notes in reasons.chain([&mut document.notes]) {
        take_rows(notes, ROWS_PER_LINE, &mut { rows }, &mut was_cut);
    }
    for section in &mut document.sections {
        shorten_blocks(&mut section.blocks, &mut { rows }, &mut was_cut);
    }
    document.notes.extend(was_cut.then_some(notice));
}

fn shorten_blocks(blocks: &mut Vec<Block>, room: &mut usize, was_cut: &mut bool) {
    blocks.retain_mut(|block| match block {
        Block::List(items) => take_rows(items, 1, room, was_cut),
        Block::Table(table) => take_rows(&mut table.rows, 1, room, was_cut),
        Block::Plot(plot) => take_rows(&mut plot.lines, ROWS_PER_LINE, room, was_cut),
        Block::Charts { panels, .. } => {
            shorten_blocks(panels, room, was_cut);
            !panels.is_empty()
        }
        Block::Paragraph(_) | Block::Command(_) | Block::Key(_) | Block::Svg(_) => true,
    });
}

/// Keeps the items that fit in `room` if each takes `weight` rows. Returns whether any is left.
fn take_rows<T>(items: &mut Vec<T>, weight: usize, room: &mut usize, was_cut: &mut bool) -> bool {
    *was_cut |= items.len() > *room / weight;
    items.truncate(*room / weight);
    *room -= items.len() * weight;
    !items.is_empty()
}

fn escaped(text: &str, most_bytes: usize) -> String {
    let end = text.floor_char_boundary(most_bytes);
    let Ok(safe) = escape(plain(&text[..end]), Html);
    format!("{safe}{}", if end < text.len() { "…" } else { "" })
}

/// The HTML for a name or a cell, which is shown as it is.
fn name(text: &str) -> String {
    escaped(text, 2000)
}

/// The HTML for a sentence, in which backticks mark code.
fn prose(sentence: &str) -> String {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => escaped(part, 4000),
        _ => format!("<code>{}</code>", name(part)),
    };
    code_spans(sentence).into_iter().enumerate().map(part).collect()
}

/// The HTML for a command, which is kept whole so that it can be copied.
fn command(line: &str) -> String {
    format!("<pre>{}</pre>", escaped(line, 100_000))
}

/// The name of a kind of figure, and what a reader should know about that kind.
fn label(source: &Source) -> (&'static str, &'static str) {
    match source {
        Source::Measured => ("measured", ""),
        Source::Emulated => ("emulated", "an emulated CPU shows no real costs"),
        Source::Estimated => ("estimated", "worked out, not measured"),
        Source::Imported => ("imported", "measured by another tool"),
    }
}

/// The anchor of a section, which is its title in lower case with hyphens.
fn anchor(title: &str) -> String {
    let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.take(8).collect::<Vec<_>>().join("-").to_lowercase()
}
