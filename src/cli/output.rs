//! Results go to standard output, and everything else to standard error.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::base::error::usage;
pub use crate::base::user::note;
use crate::report::export::textfile;

/// The last line of an estimate that is saved as Markdown. It shows that the file may be replaced.
const MARKDOWN_MARK: &str = "<!-- Written by spectax estimate. -->\n";

/// Writes to standard output. It is not an error if the reader has gone away, as `head` does.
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

/// Refuses a file that is one of `inputs`, or that holds measurements.
pub fn refuse_to_overwrite(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Some(real) = path.canonicalize().ok().filter(|real| real.is_file()) else { return Ok(()) };
    let mut head = Vec::new();
    let _ = std::fs::File::open(path).map(|file| file.take(4096).read_to_end(&mut head));
    let is_input = inputs.iter().any(|input| input.canonicalize().is_ok_and(|it| it == real));
    if is_input || crate::record::is_result(&head) {
        return Err(usage(format!("{} holds measurements: give -o another name", path.display())));
    }
    Ok(())
}

/// Like [`refuse_to_overwrite`], and also refuses any file that `spectax estimate` did not write.
/// Its `-o` takes any name, so a slip could otherwise replace notes or another tool's results.
pub fn refuse_unless_estimate(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    refuse_to_overwrite(path, inputs)?;
    let has_content = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    if has_content && !is_estimate(path) {
        return Err(usage(format!(
            "{} exists, and `spectax estimate` did not write it: give -o another name, or remove \
             the file first",
            path.display()
        )));
    }
    Ok(())
}

fn is_estimate(path: &Path) -> bool {
    let text = crate::base::input::read_text(path, 64 << 20).unwrap_or_default();
    let is_unmarked_markdown = || {
        text.starts_with("## ")
            && text.contains("\nNot in the total")
            && !text.contains(MARKDOWN_MARK)
    };
    (text.starts_with("<!") && text.contains("<title>spectax estimate"))
        || text.starts_with("# HELP spectax_estimate_")
        || text.ends_with(MARKDOWN_MARK)
        || text.lines().next().is_some_and(|stack| stack.contains(" (system call) "))
        // The first release wrote no mark.
        || is_unmarked_markdown()
        || (text.starts_with('{') && text.contains("\"spectax_profile\":"))
}

/// Saves a page of `spectax estimate` so that [`refuse_unless_estimate`] lets the next one replace it.
pub fn save_estimate(path: &Path, text: &str) -> Result<()> {
    let is_markdown = ["md", "markdown"].iter().any(|ending| has_ending(path, ending));
    save(path, &if is_markdown { format!("{text}\n{MARKDOWN_MARK}") } else { text.to_owned() })
}

pub fn save(path: &Path, text: &str) -> Result<()> {
    let name = path.file_stem().filter(|_| has_ending(path, "prom"));
    let labelled = name.map(|name| textfile::labelled(text, &name.to_string_lossy()));
    write(path, labelled.as_deref().unwrap_or(text))
        .map_err(|error| usage(format!("cannot write {}: {error}", path.display())))
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

/// Replaces a plain file in one step, so that a collector never reads half of it. The file keeps
/// its mode, and its owner and group where we may set them.
fn write(path: &Path, text: &str) -> std::io::Result<()> {
    let old = path.symlink_metadata().ok();
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
    let replaceable = old.as_ref().is_none_or(|old| old.is_file() && !old.permissions().readonly());
    let mut builder = tempfile::Builder::new();
    builder.permissions(std::fs::Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 }));
    let Some(Ok(mut file)) = replaceable.then(|| builder.tempfile_in(folder)) else {
        return std::fs::write(path, text);
    };
    if let Some(old) = old {
        let _ = std::os::unix::fs::fchown(&file, None, Some(old.gid()));
        let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), None);
        // Some file systems have no modes.
        let _ = file.as_file().set_permissions(old.permissions());
    }
    file.as_file_mut().write_all(text.as_bytes())?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
