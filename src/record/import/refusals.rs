//! Recognises formats that spectax knows but does not read, so that the user is told what to give
//! instead and the file is not mistaken for a table.

use super::{ParseError, error_at, known_formats};
use crate::base::parse::{json, line_of};
use crate::base::text::regex;

/// Returns the reason to refuse a text that no importer recognised, or `None` if it may be a table.
pub fn cause(head: &str, text: &str) -> Option<ParseError> {
    let known = [
        (
            regex!(r"(?m)^\s*Benchmark\s+Time\s+CPU\s+Iterations"),
            "this is Google Benchmark's rounded text: run it with --benchmark_format=json",
        ),
        (
            regex!(r"(?m)^\s*(# JMH version|Benchmark\s.*Mode\s+Cnt\s+Score)"),
            "this is JMH's text: run it with -rf json",
        ),
        (
            regex!(r"(?m)^\s*Name \(time in \S+\)\s+\w"),
            "this is pytest-benchmark's text: run it with --benchmark-json=FILE",
        ),
        (regex!(r"Mean \+- std dev: "), "this is pyperf's text: run it with -o FILE.json"),
        (
            regex!(
                r"(?m)^\s*(Time \((mean|abs) |command[,;\t]mean[,;\t]stddev[,;\t]median[,;\t]user|\| Command \| Mean \[)"
            ),
            "this is hyperfine's summary: run it with --export-json FILE",
        ),
        (
            regex!(r"(?m)│\s+(sec|B|allocs)/op\s|^name\s+(old )?time/op"),
            "this is benchstat's summary: give the output of go test -bench that it read",
        ),
        (regex!(r#""Action":\s*"output""#), "this is the JSON of go test: run it without -json"),
        (
            regex!(r#""point_estimate"|"sampling_mode""#),
            "this JSON is private to Criterion.rs: give its raw.csv, or what `cargo bench` prints",
        ),
        (
            regex!(r#""spectax_profile":"#),
            "this is a profile of a workload: give it to `spectax estimate --profile`",
        ),
        (
            regex!(r#""comparisons":\s*\["#),
            "this is a report: give the result file that it was made from",
        ),
    ];
    if let Some((found, cause)) =
        known.iter().find_map(|(sign, cause)| Some((sign.find(head)?, *cause)))
    {
        return Some(error_at(line_of(head, found.as_str().trim_start()), cause));
    }
    let bare_list = regex!(r#"\A\s*\[\s*("|[0-9.]+\s*,)"#).is_match(head).then_some(head);
    let line = line_of(head, json::start(head).or(bare_list)?);
    let unknown = || error_at(line, format!("this JSON is from none of {}", known_formats()));
    Some(json::documents::<serde_json::Value>(text).err().unwrap_or_else(unknown))
}
