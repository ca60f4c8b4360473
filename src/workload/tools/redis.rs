//! What redis-benchmark prints: in full, with `-q` or with `--csv`. Before version 6.2 it gave no
//! percentiles, and its CSV had no header.

use super::{Reader, Tool, ToolRun, each_run, last_number};
use crate::base::parse::{ParseError, csv, number};
use crate::base::text::regex;

pub const TOOL: Tool = Tool {
    name: "redis-benchmark",
    programs: "(?:redis|valkey)-benchmark",
    reader: Reader::Coded { detect, read },
};

const HEADER: [&str; 2] = ["test", "rps"];
/// The names of spectax's metrics, and redis-benchmark's names for them.
const LATENCIES: [(&str, &str); 4] =
    [("latency", "avg"), ("latency-p50", "p50"), ("latency-p95", "p95"), ("latency-p99", "p99")];

fn is_new_csv(text: &str) -> bool {
    csv::header(text, &["test", "rps", "avg_latency_ms"]).is_some()
}

fn is_old_csv(text: &str) -> bool {
    regex!(
        r#"\A\s*"(PING_\w+|[GS]ET|INCR|[LR]PUSH|[LR]POP|[SZ]ADD|[HM]SET|SPOP)\b[^"]*","[\d.]+"\s"#
    )
    .is_match(text)
}

fn detect(head: &str) -> bool {
    let text =
        regex!(r"(?m)^\s*\d+ requests completed in |^.+: [\d.]+ requests per second(, p50=|\s*$)");
    is_new_csv(head) || is_old_csv(head) || text.is_match(head)
}

pub fn read(text: &str) -> Result<Vec<ToolRun>, ParseError> {
    if is_new_csv(text) {
        read_csv(text)
    } else if is_old_csv(text) {
        let runs = read_csv(&format!("test,rps\n{text}"));
        runs.map_err(|error| ParseError { line: error.line - 1, ..error })
    } else {
        let start = regex!(r"(?m)^\s*====== ");
        let rate = regex!(r"(?m)^(?:(.*):)?[ \t]*(\S+) requests per second");
        each_run(text, [start, rate], |text| {
            let Some(found) = rate.captures(text) else { return Ok(Vec::new()) };
            let title = regex!("====== (.*) ======").captures_iter(text).last();
            let title = title.as_ref().unwrap_or(&found).get(1);
            let mut run = ToolRun::named(title.map_or(TOOL.name, |title| title.as_str().trim()));
            run.add_setting("clients", regex!(r"(\d+) parallel clients"), text);
            run.add_setting("payload", regex!(r"(\d+) bytes payload"), text);
            run.operations = last_number(regex!(r"(\d+) requests completed"), text)?;
            run.add_rate("rate", "req/s", Some(number(&found[2])?));
            run.add_millis("latency-p50", last_number(regex!(r"p50=(\S+) msec"), text)?);
            if let Some(table) = regex!(r"latency summary \(msec\):\s+(.*)\s+(.*)").captures(text) {
                let cells: Vec<_> =
                    table[1].split_whitespace().zip(table[2].split_whitespace()).collect();
                for (metric, column) in LATENCIES {
                    let cell = cells.iter().find(|(name, _)| *name == column);
                    run.add_millis(metric, cell.map(|(_, time)| number(time)).transpose()?);
                }
            }
            Ok(vec![run])
        })
    }
}

fn read_csv(text: &str) -> Result<Vec<ToolRun>, ParseError> {
    let mut runs = Vec::new();
    csv::read(text, &HEADER, |row| {
        // A spreadsheet's user may have added such a row.
        if regex!("(?i)^(total|sum|average|mean)?$").is_match(row.text("test")) {
            return Err("this row names no test of redis-benchmark: remove it".to_owned());
        }
        let mut run = ToolRun::named(row.text("test"));
        run.add_rate("rate", "req/s", Some(row.number("rps")?));
        for (metric, column) in LATENCIES {
            run.add_millis(metric, row.optional(&format!("{column}_latency_ms"))?);
        }
        runs.push(run);
        Ok(())
    })?;
    Ok(runs)
}
