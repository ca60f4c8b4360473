//! Results go to standard output, and everything else to standard error.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};

pub use crate::base::user::note;

/// The formats of verbs that have only these two.
#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Plain {
    #[default]
    Text,
    Json,
}

/// A reader that has gone away, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&crate::report::json(value)?)
}
