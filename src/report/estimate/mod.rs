//! What `spectax estimate` prints.

mod formats;
mod page;
pub mod prometheus;

use std::path::Path;

use anyhow::Result;

use crate::estimate::Answer;

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Html,
    #[value(alias = "md")]
    Markdown,
    #[value(alias = "prom")]
    Prometheus,
}

impl Format {
    /// The format that a file's name asks for. Any other name is for a profile.
    pub fn of_file(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_lowercase().as_str() {
            "html" | "htm" => Self::Html,
            "md" | "markdown" => Self::Markdown,
            "prom" => Self::Prometheus,
            _ => return None,
        })
    }

    pub fn render(self, answer: &Answer) -> Result<String> {
        let page = || page::of(answer);
        match self {
            Self::Text if matches!(answer, Answer::Overview(_)) => Ok(formats::one_screen(page())),
            Self::Text => Ok(formats::text(&page())),
            Self::Json => super::json(answer),
            Self::Html => formats::html(&page()),
            Self::Markdown => Ok(formats::markdown(&page())),
            Self::Prometheus => Ok(prometheus::render(answer)),
        }
    }
}
