//! Tells whether the user is root, and prints messages for them on standard error.

use std::io::Write;

use super::secrets;
use super::text::plain_lines;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Prints a line for the user that is no part of the result, with any credentials masked.
pub fn note(text: &str) {
    let text = secrets::of_this_process().mask_message(text);
    let _ = writeln!(std::io::stderr(), "{}", plain_lines(&text));
}
