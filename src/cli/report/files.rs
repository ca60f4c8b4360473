//! Turns arguments into the files that they name.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::base::error::usage;
use crate::cli::output::note;

/// Lists the files that `paths` name, with each folder replaced by the files in it. No file is
/// listed twice, since its trials would count double and make the confidence intervals too narrow.
pub fn listed(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() { files.extend(inside(path)?) } else { files.push(path.clone()) }
    }
    let mut seen = HashSet::new();
    files.retain(|file| {
        let new = seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone()));
        if !new {
            note(&format!("{} is given twice, and counts once.", file.display()));
        }
        new
    });
    Ok(files)
}

/// The result files in a folder, or all its files if it has no result file.
fn inside(folder: &Path) -> Result<Vec<PathBuf>> {
    let name = folder.display();
    let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|error| usage(format!("cannot read {name}: {error}")))?;
    let shown =
        entries.iter().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let mut files: Vec<PathBuf> =
        shown.map(|entry| entry.path()).filter(|path| path.is_file()).collect();
    let is_result = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "jsonl");
    if files.iter().any(is_result) {
        files.retain(is_result);
    }
    files.sort();
    if files.is_empty() { Err(usage(format!("the folder {name} has no files"))) } else { Ok(files) }
}

/// The name and the files of each `[NAME=]FILE[,FILE...]`. Arguments with one NAME are one side.
pub fn sides(arguments: &[String]) -> Result<Vec<(String, Vec<PathBuf>)>> {
    let parsed: Vec<_> = arguments.iter().map(|argument| side(argument)).collect::<Result<_>>()?;
    let stem = |paths: &[PathBuf]| {
        paths[0].file_stem().unwrap_or(paths[0].as_os_str()).display().to_string()
    };
    let short: Vec<String> = parsed
        .iter()
        .map(|(name, paths)| name.map_or_else(|| stem(paths), str::to_owned))
        .collect();

    let mut sides: Vec<(String, Vec<PathBuf>)> = Vec::new();
    for (at, (given, paths)) in parsed.iter().enumerate() {
        let mut name = short[at].clone();
        if let Some((_, files)) = sides.iter_mut().find(|(other, _)| Some(&**other) == *given) {
            files.extend_from_slice(paths);
            continue;
        }
        if given.is_none() && short.iter().filter(|other| **other == name).count() > 1 {
            name = paths[0].display().to_string();
        }
        if sides.iter().any(|(other, _)| *other == name) {
            name = format!("{name} #{}", at + 1);
        }
        sides.push((name, paths.clone()));
    }
    sides.into_iter().map(|(name, paths)| Ok((name, listed(&paths)?))).collect()
}

/// Parses one `[NAME=]FILE[,FILE...]`. The name of a file that exists is not split, even if it has
/// `=` or `,` in it.
fn side(argument: &str) -> Result<(Option<&str>, Vec<PathBuf>)> {
    let exists = |path: &str| Path::new(path).exists();
    let files = |list| if exists(list) { vec![list] } else { str::split(list, ',').collect() };
    // A name may have `=` in it too, as `mitigations=off` does.
    let mut splits =
        argument.match_indices('=').map(|(at, _)| (&argument[..at], &argument[at + 1..]));
    let (name, list) =
        match splits.clone().find(|(_, list)| exists(files(list)[0])).or(splits.next_back()) {
            Some((name, list)) if !exists(files(argument)[0]) => (Some(name), list),
            _ => (None, argument),
        };
    if name == Some("") || files(list).contains(&"") {
        return Err(usage(format!("`{argument}` is not of the form [NAME=]FILE[,FILE...]")));
    }
    // A shell leaves `~` alone after a comma, and some do after `=`.
    let path = |file: &str| match (file.strip_prefix("~/"), std::env::var_os("HOME")) {
        (Some(rest), Some(home)) => Path::new(&home).join(rest),
        _ => file.into(),
    };
    Ok((name, files(list).into_iter().map(path).collect()))
}
