//! Reads JSON that is mixed with other text, such as a program's notices, a shell prompt or a
//! Markdown fence.

use serde::de::DeserializeOwned;

use super::{ParseError, error_at, line_of};
use crate::base::text::regex;

/// Returns the rest of `text` from the first line that opens a JSON object, or a list of objects or
/// lists.
pub fn start(text: &str) -> Option<&str> {
    let opening = regex!(r#"(?m)^[ \t]*(\{\s*("|\}|\z)|\[\s*(\{\s*"|[\[\]]))"#);
    opening.find(text).map(|found| &text[found.start()..])
}

/// Whether `text` holds JSON with every one of these keys.
pub fn has_keys(text: &str, keys: &[&str]) -> bool {
    start(text).is_some_and(|json| keys.iter().all(|key| json.contains(&format!("\"{key}\""))))
}

/// Parses every JSON document in `text`, and returns each with its line number. There are several
/// when runs were appended to one file.
pub fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<(usize, T)>, ParseError> {
    // Python and Google Benchmark write `NaN` and `Infinity`, which are not valid JSON.
    let text = regex!(r#"(":\s*)-?(NaN|Infinity)\b"#).replace_all(text, "${1}null");
    let (mut documents, mut rest, mut line) = (Vec::new(), &*text, 1);
    while let Some(json) = start(rest) {
        line += line_of(rest, json) - 1;
        let mut stream = serde_json::Deserializer::from_str(json).into_iter();
        let Some(document) = stream.next() else { break };
        documents.push((line, document.map_err(|error| explain(&error, line))?));
        rest = &json[stream.byte_offset()..];
        line += line_of(json, rest) - 1;
    }
    Ok(documents)
}

fn explain(error: &serde_json::Error, first_line: usize) -> ParseError {
    let whole = error.to_string();
    let cause = whole.rsplit_once(" at line ").map_or(&*whole, |(cause, _)| cause);
    let cause = if cause.contains("recursion limit") {
        "the JSON is nested more than 128 deep, the limit".to_owned()
    } else if error.is_data() {
        format!("the JSON is not laid out as its program writes it: {cause:.200}")
    } else {
        format!("the JSON is damaged: {cause:.200}")
    };
    error_at(first_line + error.line().max(1) - 1, cause)
}
