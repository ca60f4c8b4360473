//! What sysbench prints, for its built-in tests and its database scripts.

use super::{Reader, Tool, ToolRun, each_run, last_number};
use crate::base::parse::{ParseError, number};
use crate::base::text::regex;

pub const TOOL: Tool =
    Tool { name: "sysbench", programs: "sysbench", reader: Reader::Coded { detect, read } };

/// Each test, and words that only it prints.
const TESTS: [(&str, &str); 4] = [
    ("oltp", "queries performed:"),
    ("cpu", "CPU speed:"),
    ("memory", "MiB transferred"),
    ("fileio", "File operations:"),
];

fn detect(head: &str) -> bool {
    regex!(r"(?im)^\s*(sysbench \d\S* \(using|total number of events:)").is_match(head)
}

fn read(text: &str) -> Result<Vec<ToolRun>, ParseError> {
    let start = regex!(
        r"(?im)^\s*(sysbench \d|Running the test|SQL statistics|CPU speed|File operations|Total operations|General statistics)"
    );
    let count = regex!(r"(?im)^\s*total number of events:\s*(\S+)");
    each_run(text, [start, count], |text| {
        let find = |pattern| last_number(pattern, text);
        let test = TESTS.iter().find(|(_, words)| text.contains(words));
        let mut run =
            ToolRun::named(&test.map_or("sysbench".into(), |(test, _)| format!("sysbench-{test}")));
        run.add_setting("threads", regex!(r"(?i)Number of threads:\s*(\d+)"), text);
        run.add_setting("primes", regex!(r"(?i)Prime numbers limit:\s*(\d+)"), text);
        run.add_setting("block", regex!(r"(?i)block size:?\s*(\S+)"), text);
        run.add_setting("operation", regex!(r"(?im)^\s*(?:operation:|Doing) (.*)"), text);
        run.add_setting("rate", regex!(r"(?i)Target transaction rate:\s*(\d+)"), text);
        run.fixed_rate = run.settings.iter().any(|(key, _)| key == "rate");
        run.operations = find(count)?;

        let events = run.operations.unwrap_or_default();
        let tps = find(regex!(r"(?i)transactions:\s+\d+\s+\((\S+) per sec"))?;
        let printed = find(regex!(
            r"(?i)(?:events per second:\s*|\(eps\):\s*|Total operations: \d+ \(\s*)(\S+)"
        ))?;
        let seconds = find(regex!(r"(?i)(?:total time|time elapsed):\s*([\d.,]+)s"))?;
        let rate =
            printed.or(seconds.filter(|seconds| *seconds > 0.0).map(|seconds| events / seconds));
        run.add_rate("tps", "tx/s", tps);
        run.add_rate(
            "queries",
            "queries/s",
            find(regex!(r"(?i)queries:\s+\d+\s+\((\S+) per sec"))?,
        );
        run.add_rate("rate", "events/s", rate.filter(|_| tps.is_none()));
        run.add_rate("bandwidth", "MiB/s", find(regex!(r"(?i)transferred \((\S+) MiB/sec"))?);
        for (name, pattern) in [
            ("read", regex!(r"read, MiB/s:\s*(\S+)")),
            ("write", regex!(r"written, MiB/s:\s*(\S+)")),
        ] {
            run.add_rate(
                &format!("{name}-bandwidth"),
                "MiB/s",
                find(pattern)?.filter(|rate| *rate > 0.0),
            );
        }
        if run.metrics.is_empty() {
            return Err("this run of sysbench has neither a rate nor a total time".to_owned());
        }

        // The printed average has two decimals, which is often 0.00.
        let sum = find(regex!(r"(?im)^\s*sum:\s*(\S+)"))?;
        run.add_millis("latency", sum.filter(|_| events > 0.0).map(|sum| sum / events));
        if let Some(found) =
            regex!(r"(?i)(\d+)(?:th|st|nd|rd)? percentile:\s*([\d.,]+)").captures(text)
        {
            run.add_millis(&format!("latency-p{}", &found[1]), Some(number(&found[2])?));
        }
        Ok(vec![run])
    })
}
