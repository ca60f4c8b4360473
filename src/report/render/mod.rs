//! Lays a document out as text, Markdown or HTML. Each format is written once, for every verb.

mod html;
mod markdown;
#[cfg(test)]
mod tests;
mod text;

pub use html::render as html;
pub use markdown::render as markdown;
pub use text::render as text;

/// Splits a sentence at its backticks, so that every second part is code. A sentence whose
/// backticks do not pair up is one part.
fn code_spans(sentence: &str) -> Vec<&str> {
    let parts: Vec<&str> = sentence.split('`').collect();
    if parts.len().is_multiple_of(2) || sentence.contains("``") { vec![sentence] } else { parts }
}
