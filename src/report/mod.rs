//! One file per output format. No statistics happen here.

mod csv;
pub mod doctor;
pub mod estimate;
mod gobench;
pub mod history;
mod html;
pub mod list;
mod markdown;
pub mod mitigations;
mod prometheus;
pub mod redact;
mod rows;
pub mod schedule;
mod shares;
pub mod status;
pub mod table;
pub mod text;
pub mod textfile;

use std::path::Path;

use anyhow::Result;

pub use rows::caveats;

use crate::analysis::Report;
use crate::base::text::plain;

/// To add a format, write a module with a `FORMAT` and list it here.
const FORMATS: &[Format] = &[
    text::FORMAT,
    JSON,
    html::FORMAT,
    markdown::FORMAT,
    csv::FORMAT,
    gobench::FORMAT,
    prometheus::FORMAT,
];

#[derive(Clone, Copy)]
pub struct Format {
    /// For `--format`: its name, then its aliases.
    pub names: &'static [&'static str],
    /// The file extensions that select it, the usual one first.
    extensions: &'static [&'static str],
    /// It shows the report's warnings. If not, they go to standard error.
    pub has_warnings: bool,
    render: fn(&Report) -> Result<String>,
}

const JSON: Format =
    Format { names: &["json"], extensions: &["json"], has_warnings: true, render: json };

impl Format {
    /// The format that a file's extension stands for.
    pub fn of_file(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?.to_lowercase();
        FORMATS.iter().copied().find(|format| format.extensions.contains(&&*extension))
    }

    /// Every format's usual extension, for messages.
    pub fn extensions() -> String {
        FORMATS.iter().map(|it| format!(".{}", it.extensions[0])).collect::<Vec<_>>().join(" ")
    }

    pub fn render(self, report: &Report) -> Result<String> {
        (self.render)(report)
    }
}

impl clap::ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        FORMATS
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(clap::builder::PossibleValue::new(self.names[0]).aliases(&self.names[1..]))
    }
}

/// Also escapes the control characters that JSON allows raw, since a terminal would act on them.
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
