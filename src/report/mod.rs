//! One file per output format. No statistics happen here.

mod csv;
pub mod estimate;
pub mod gate;
mod gobench;
mod html;
pub mod list;
mod markdown;
mod prometheus;
pub mod redact;
mod rows;
pub mod schedule;
mod shares;
pub mod status;
pub mod table;
mod text;

use std::path::Path;

use anyhow::Result;

pub use rows::caveats;

use crate::analysis::Report;
use crate::base::text::plain;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Html,
    #[value(alias = "md")]
    Markdown,
    Csv,
    #[value(aliases = ["go", "benchstat"])]
    Gobench,
    #[value(alias = "prom")]
    Prometheus,
}

impl Format {
    /// The format that a file's extension stands for.
    pub fn of_file(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_lowercase().as_str() {
            "txt" | "text" => Self::Text,
            "json" => Self::Json,
            "html" | "htm" => Self::Html,
            "md" | "markdown" => Self::Markdown,
            "csv" => Self::Csv,
            "bench" => Self::Gobench,
            "prom" => Self::Prometheus,
            _ => return None,
        })
    }

    /// It has only figures, so warnings must be given some other way.
    pub fn is_bare(self) -> bool {
        matches!(self, Self::Csv | Self::Gobench | Self::Prometheus)
    }

    pub fn render(self, report: &Report) -> Result<String> {
        Ok(match self {
            Self::Text => text::render(report),
            Self::Json => json(report)?,
            Self::Html => html::render(report)?,
            Self::Markdown => markdown::render(report),
            Self::Csv => csv::render(report)?,
            Self::Gobench => gobench::render(report),
            Self::Prometheus => prometheus::render(report),
        })
    }
}

/// JSON allows some characters raw that a terminal would act on. Those are escaped too.
pub fn json(value: &impl serde::Serialize) -> Result<String> {
    let text = serde_json::to_string_pretty(value)?;
    let mut safe = String::with_capacity(text.len() + 1);
    for c in text.chars() {
        match c < '\x7f' || plain(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            true => safe.push(c),
            false => safe += &format!("\\u{:04x}", u32::from(c)),
        }
    }
    Ok(safe + "\n")
}
