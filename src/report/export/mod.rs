//! The formats that other programs read. They are written from the models, not from a document.

pub mod csv;
pub mod estimate;
pub mod gobench;
pub mod prometheus;
pub mod textfile;

use anyhow::Result;

use crate::base::text::plain;

/// Writes JSON, and escapes even the control characters that JSON allows, since terminals act on them.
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
