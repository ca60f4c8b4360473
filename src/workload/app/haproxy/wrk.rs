//! wrk, the load generator: exact figures, and every error counted.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// wrk rounds what it prints. A script with only `done` adds no work to a request.
pub const SCRIPT: &str = r#"
function done(summary, latency)
  local e = summary.errors
  io.write(string.format(
    '{"requests":%.0f,"microseconds":%.0f,"mean":%.3f,"p99":%.0f,"errors":[%d,%d,%d,%d,%d]}\n',
    summary.requests, summary.duration, latency.mean, latency:percentile(99),
    e.connect, e.read, e.write, e.timeout, e.status))
end
"#;

const ERRORS: [&str; 5] = ["connect", "read", "write", "timeout", "HTTP status"];

#[derive(Debug, Deserialize)]
pub struct Summary {
    pub requests: f64,
    microseconds: f64,
    /// Latencies, in microseconds.
    pub mean: f64,
    pub p99: f64,
    errors: [u64; ERRORS.len()],
}

impl Summary {
    /// The figures of a run in which every request succeeded.
    pub fn parse(output: &str) -> Result<Self> {
        let line = output.lines().rfind(|line| line.starts_with('{'));
        let summary: Self = serde_json::from_str(line.context("wrk printed no summary")?)
            .context("cannot read wrk's summary")?;
        let counted = summary.errors.iter().zip(ERRORS).filter(|(count, _)| **count > 0);
        let errors: Vec<_> = counted.map(|(count, kind)| format!("{count} {kind}")).collect();
        ensure!(
            errors.is_empty(),
            "wrk met errors ({}), so its rate is not throughput: try fewer `connections`",
            errors.join(", ")
        );
        ensure!(summary.requests > 0.0, "no request was answered: raise `duration`");
        Ok(summary)
    }

    pub fn rate(&self) -> f64 {
        1e6 * self.requests / self.microseconds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(requests: u32, errors: &str) -> Result<Summary> {
        Summary::parse(&format!(
            "Requests/sec: 9\n{{\"requests\":{requests},\"microseconds\":2000000,\"mean\":1.5,\
             \"p99\":7,\"errors\":[{errors}]}}\n"
        ))
    }

    #[test]
    fn only_a_run_without_errors_has_a_rate() {
        assert_eq!(parse(500, "0,0,0,0,0").unwrap().rate(), 250.0);
        let error = parse(500, "3,0,0,0,40").unwrap_err().to_string();
        assert!(error.contains("(3 connect, 40 HTTP status)"), "{error}");
        assert!(parse(0, "0,0,0,0,0").is_err() && Summary::parse("Requests/sec: 9").is_err());
    }
}
