//! The output formats, and what a verb's result must offer to be printed in them.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::document::Document;
use super::{export, render};
use crate::base::error::usage;
use crate::base::text::listed;

#[derive(Debug, Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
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
    Folded,
}

/// A format for other programs to read, and the function that writes a result of type `P` in it.
pub type Export<P> = (Format, fn(&P) -> Result<String>);

/// The result of a verb. Every page can be printed as text, Markdown and HTML through its
/// document, and as JSON by being serialized.
pub trait Page: serde::Serialize + Sized + 'static {
    /// The further formats that this page has.
    const EXPORTS: &'static [Export<Self>] = &[];

    fn document(&self) -> Document;
}

impl Format {
    /// The file extensions that select the format, with the usual one first.
    fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Text => &["txt", "text"],
            Self::Json => &["json"],
            Self::Html => &["html", "htm"],
            Self::Markdown => &["md", "markdown"],
            Self::Csv => &["csv"],
            Self::Gobench => &["bench"],
            Self::Prometheus => &["prom"],
            Self::Folded => &["folded"],
        }
    }

    /// Whether the format shows a page's notes. If it does not, they belong on standard error.
    pub fn has_notes(self) -> bool {
        matches!(self, Self::Text | Self::Json | Self::Html | Self::Markdown)
    }

    fn offered_by<P: Page>() -> impl Iterator<Item = Self> {
        let is_exported = |format| P::EXPORTS.iter().any(|(exported, _)| *exported == format);
        Self::value_variants().iter().copied().filter(move |it| it.has_notes() || is_exported(*it))
    }

    /// A parser for `--format` that accepts, and lists in the help, the formats of the page `P`.
    pub fn parser<P: Page>() -> impl TypedValueParser<Value = Self> {
        let names = Self::offered_by::<P>().filter_map(|format| format.to_possible_value());
        PossibleValuesParser::new(names).try_map(|name| Self::from_str(&name, true))
    }

    /// The format that a file's extension stands for.
    pub fn of_file(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?.to_lowercase();
        Self::value_variants().iter().copied().find(|it| it.extensions().contains(&&*extension))
    }

    /// The usual extension of each format of the page `P`, for messages.
    pub fn extensions_of<P: Page>() -> String {
        let all = Self::offered_by::<P>().map(|format| format!(".{}", format.extensions()[0]));
        all.collect::<Vec<_>>().join(" ")
    }

    /// Writes `page` in this format. With `all`, text includes the details that it would leave out.
    pub fn render<P: Page>(self, page: &P, all: bool) -> Result<String> {
        if let Some((_, export)) = P::EXPORTS.iter().find(|(format, _)| *format == self) {
            return export(page);
        }
        match self {
            Self::Text => Ok(render::text(&page.document(), all)),
            Self::Markdown => Ok(render::markdown(&page.document())),
            Self::Html => render::html(page.document()),
            Self::Json => export::json(page),
            _ => {
                let offered = Vec::from_iter(Self::offered_by::<P>().map(Self::name));
                let (name, offered) = (self.name(), listed(&offered, usize::MAX));
                Err(usage(format!("this result cannot be written as {name}: it has {offered}")))
            }
        }
    }

    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}
