//! Reads a result file.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::Run;
use super::line::{FORMAT, Header, Line, VERSION};
use crate::base::error::usage;

const LONGEST_LINE: u64 = 64 << 20;

/// Whether a file that starts with these bytes is a spectax result file.
pub fn is_result(head: &[u8]) -> bool {
    let first = head.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    first.contains(&b'{') && first.windows(FORMAT.len()).any(|window| window == FORMAT.as_bytes())
}

pub fn read(path: &Path) -> Result<Run> {
    let file = File::open(path)
        .map_err(|error| usage(format!("cannot read {}: {error}", path.display())))?;
    read_from(BufReader::new(file), &path.display().to_string())
}

pub fn read_from(mut input: impl BufRead, origin: &str) -> Result<Run> {
    let fault = |number: usize, cause: &str| usage(format!("{origin}:{number}: {cause}"));
    let mut bytes = Vec::new();
    let mut next = |bytes: &mut Vec<u8>, number| {
        bytes.clear();
        match input.by_ref().take(LONGEST_LINE).read_until(b'\n', bytes) {
            Ok(count) if count as u64 == LONGEST_LINE => {
                Err(fault(number, "the line is over the limit of 64 MiB"))
            }
            Ok(count) => Ok(count > 0),
            Err(error) => Err(fault(number, &error.to_string())),
        }
    };
    next(&mut bytes, 1)?;
    let mut run = header(&bytes).map_err(|cause| fault(1, &cause))?.into_run(origin.to_owned());
    // A line that cannot be read is forgiven only where a crash could have left it.
    let mut torn: Option<(usize, String)> = None;
    let mut ended_cleanly = true;
    for number in 2.. {
        if !next(&mut bytes, number)? {
            break;
        }
        ended_cleanly = bytes.ends_with(b"\n");
        match (serde_json::from_slice::<Line>(&bytes), &torn) {
            _ if bytes.trim_ascii().is_empty() => {}
            (Ok(line), None) | (Ok(line @ Line::Resume { .. }), _) => {
                torn = None;
                run.apply(line).map_err(|cause| fault(number, &cause))?;
            }
            (Ok(_), Some((number, cause))) => return Err(fault(*number, cause)),
            (Err(error), _) => {
                // An editor adds the line break that a cut-off line lacks.
                ended_cleanly &= !error.is_eof();
                torn.get_or_insert((number, damaged(&error)));
            }
        }
    }
    match torn {
        Some((number, cause)) if ended_cleanly => return Err(fault(number, &cause)),
        Some((number, _)) => {
            run.warnings.push(format!("Line {number} of {origin} is cut short, and was left out."))
        }
        None => {}
    }
    Ok(run)
}

fn damaged(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text.split(" at line ").next().unwrap_or_default();
    format!("this line is damaged ({cause:.200}); the others can be read from a copy without it")
}

fn header(line: &[u8]) -> Result<Header, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    if !is_result(line) {
        return Err(
            "this is not a spectax result file: `spectax run -o FILE` writes one".to_owned()
        );
    }
    let broken = |error: serde_json::Error| format!("the header is damaged ({error})");
    match serde_json::from_slice::<Versioned>(line).map_err(broken)?.version {
        version if version == u64::from(VERSION) => serde_json::from_slice(line).map_err(broken),
        version => Err(format!(
            "the file has format version {version}, and this spectax reads version {VERSION}: use a newer spectax"
        )),
    }
}
