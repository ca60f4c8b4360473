//! One file per output format. No statistics happen here.

mod csv;
#[allow(dead_code)]
pub mod document;
pub mod estimate;
mod export;
mod flame;
#[allow(dead_code)]
mod format;
mod gobench;
pub mod history;
mod html;
pub mod list;
mod markdown;
pub mod mitigations;
pub mod pages;
mod prometheus;
pub mod redact;
pub mod render;
mod rows;
pub mod schedule;
mod shares;
pub mod status;
pub mod table;
pub mod text;
pub mod textfile;

pub use export::json;
pub use format::{Export, Format, Page};
pub use rows::caveats;

use crate::analysis::Report;

impl Page for Report {
    const EXPORTS: &'static [Export<Self>] = &[
        (Format::Text, |report| Ok(text::render(report))),
        (Format::Markdown, |report| Ok(markdown::render(report))),
        (Format::Html, html::render),
        (Format::Csv, csv::render),
        (Format::Gobench, |report| Ok(gobench::render(report))),
        (Format::Prometheus, |report| Ok(prometheus::render(report))),
    ];

    fn document(&self) -> document::Document {
        document::Document::default()
    }
}
