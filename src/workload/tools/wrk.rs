//! What wrk and wrk2 print.

use super::{Reader, Tool, ToolRun, converted, each_run, last_number};
use crate::base::parse::{ParseError, number};
use crate::base::text::regex;

pub const TOOL: Tool =
    Tool { name: "wrk", programs: "wrk", reader: Reader::Coded { detect, read } };

/// A Lua script that prints two of wrk's latencies again in full, since wrk rounds them. It adds no
/// work to a request.
pub const EXACT_LATENCIES: &str = r#"
function done(summary, latency)
  io.write(string.format('Latency %.3fus\n99%% %.0fus\n', latency.mean, latency:percentile(99)))
end
"#;

/// Recognises wrk by lines that only it prints. Other programs print `Requests/sec:` too.
fn detect(head: &str) -> bool {
    regex!(r"(?im)^\s*(Running \S+ test @ |Transfer/sec:\s)|\A\s*Requests/sec:\s").is_match(head)
}

pub fn read(text: &str) -> Result<Vec<ToolRun>, ParseError> {
    let start = regex!(r"(?im)^\s*(Running \S+ test @|Thread Stats|\d+ requests in)");
    let rate = regex!(r"(?im)^\s*Requests/sec:\s*(\S+)");
    each_run(text, [start, rate], |text| {
        // A run that printed no rate may stand before this one.
        let text = regex!(r"(?im)^\s*Running \S+ test @")
            .find_iter(text)
            .last()
            .map_or(text, |at| &text[at.start()..]);
        let mut run = ToolRun::named("wrk");
        run.add_setting("url", regex!(r"(?i)test @ (?:\w+://)?(?:[^/\s]*)(/\S*)"), text);
        run.add_setting("threads", regex!(r"(?i)(\d+) threads and"), text);
        run.add_setting("connections", regex!(r"(?i)and (\d+) connections"), text);
        run.add_rate("rate", "req/s", last_number(rate, text)?);
        run.operations = last_number(regex!(r"(?i)(\d+) requests in"), text)?;
        let mut kinds = Vec::new();
        for found in regex!(r"(?i)(?:(connect|read|write|timeout)|3xx responses:) (\d+)(?:,|\s*\n)")
            .captures_iter(text)
        {
            let (kind, count) =
                (found.get(1).map_or("HTTP status", |kind| kind.as_str()), number(&found[2])?);
            run.errors += count;
            kinds.extend((count > 0.0).then(|| format!("{count} {kind}")));
        }
        if !kinds.is_empty() {
            run.error_kinds = format!(" ({})", kinds.join(", "));
        }

        // wrk2 can add a second distribution, which leaves out the time spent waiting.
        run.fixed_rate = text.contains("HdrHistogram") || text.contains("Thread calibration");
        let text = text.split("Uncorrected Latency").next().unwrap_or_default();
        let times = regex!(r"(?im)^\s*(Latency|[\d.]+%)\s+([\d.,]+)([a-z]+)");
        let times: Vec<_> = times.captures_iter(text).collect();
        for rank in [None, Some(50.0), Some(90.0), Some(99.0), Some(99.9)] {
            let found =
                times.iter().rfind(|found| number(found[1].trim_end_matches('%')).ok() == rank);
            let millis = found.map(|found| converted(&found[2], &found[3], "ms")).transpose()?;
            run.add_millis(
                &rank.map_or("latency".into(), |rank| format!("latency-p{rank}")),
                millis,
            );
        }
        if times.len() == 1 {
            run.warnings.push("wrk prints latency percentiles only with --latency.");
        }
        Ok(vec![run])
    })
}
