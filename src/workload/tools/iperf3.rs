//! What iperf3 prints, as text or with `--json`. Throughput is what the receiver got.

use serde::Deserialize;
use serde_json::Value;

use super::{Reader, Tool, ToolRun, converted, each_run, last_number};
use crate::base::parse::{ParseError, json};
use crate::base::text::regex;

pub const TOOL: Tool =
    Tool { name: "iperf3", programs: "iperf3", reader: Reader::Coded { detect, read } };

#[derive(Deserialize)]
struct Results {
    start: Value,
    end: Value,
    error: Option<String>,
}

fn is_json(text: &str) -> bool {
    json::has_keys(text, &["start", "connected", "intervals"])
}

fn detect(head: &str) -> bool {
    is_json(head) || regex!(r"(?m)^\s*\[\s*ID\](\[Role\])? Interval\s+Transfer").is_match(head)
}

fn read(text: &str) -> Result<Vec<ToolRun>, ParseError> {
    if is_json(text) {
        return Ok(json::documents(text)?
            .into_iter()
            .map(|(_, results)| from_json(&results))
            .collect());
    }
    let start = regex!(r"(?m)^\s*(Connecting to host|Accepted connection)");
    let totals = regex!(r"(?m)(^\s*\[.*(sender|receiver)[ \t]*$\n?)+");
    each_run(text, [start, totals], |text| Ok(vec![from_text(text)?]))
}

fn new_run(is_udp: bool, is_reverse: bool, streams: usize) -> ToolRun {
    let mut run = ToolRun::named(if is_udp { "iperf3-udp" } else { "iperf3" });
    run.settings =
        vec![("streams".into(), streams.to_string()), ("reverse".into(), is_reverse.to_string())];
    run
}

fn from_json(Results { start, end, error }: &Results) -> ToolRun {
    let test = &start["test_start"];
    let streams = test["num_streams"].as_u64().unwrap_or(1) as usize;
    let mut run = new_run(test["protocol"] == "UDP", test["reverse"] == 1, streams);
    // Before version 3.11, UDP had only `sum`.
    let received = end.get("sum_received").unwrap_or(&end["sum"]);
    for (name, sum) in
        [("throughput", received), ("reverse-throughput", &end["sum_received_bidir_reverse"])]
    {
        run.add_rate(name, "Mbit/s", sum["bits_per_second"].as_f64().map(|bits| bits / 1e6));
    }
    run.aborted = error.is_some() || run.metrics.is_empty();
    run.add_millis("jitter", received["jitter_ms"].as_f64());
    run
}

fn from_text(text: &str) -> Result<ToolRun, String> {
    let total =
        regex!(r"(?m)^\s*\[\s*(\w+)\](\[RX-C\]|\[TX-S\])?.*?\s([\d.,]+) (\w+/sec).*receiver\s*$");
    let totals: Vec<_> = total.captures_iter(text).collect();
    let streams = totals.iter().filter(|line| &line[1] != "SUM" && line.get(2).is_none()).count();
    let mut run = new_run(text.contains("Datagrams"), text.contains("Reverse mode"), streams);
    for (name, is_back) in [("throughput", false), ("reverse-throughput", true)] {
        // With several streams, their sum comes last.
        let line = totals.iter().rfind(|line| line.get(2).is_some() == is_back);
        run.add_rate(
            name,
            "Mbit/s",
            line.map(|line| converted(&line[3], &line[4], "Mbit/s")).transpose()?,
        );
    }
    run.aborted = regex!("iperf3: (error|interrupt)").is_match(text) || run.metrics.is_empty();
    run.add_millis("jitter", last_number(regex!(r"([\d.,]+) ms .*receiver"), text)?);
    Ok(run)
}
