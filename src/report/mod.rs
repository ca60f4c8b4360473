//! Turns results into output. No statistics happen here.
//!
//! Each verb has a file in `pages/` that makes a [`document::Document`] of its result, which
//! `render/` lays out as text, Markdown or HTML. `export/` writes the formats that programs read.

pub mod document;
pub mod export;
mod flame;
mod format;
mod index;
pub mod list;
pub mod pages;
pub mod redact;
mod render;
pub mod words;

pub use export::json;
pub use format::{Export, Format, Page};
