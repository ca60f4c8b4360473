//! The person who runs spectax: what they may do, and how they are told things.

use std::io::Write;

use super::text::plain_lines;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A line for the user that is no part of the result.
pub fn note(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", plain_lines(text));
}
