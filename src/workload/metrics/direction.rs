//! Tells from a metric's name and unit which way is better, where they leave no doubt.

use crate::base::parse::units::time;
use crate::base::text::regex;
use crate::workload::Better;

/// Rates of useful work, and scores.
const GAINS: &str = "throughput goodput bandwidth speed speedup score tps qps rps pps fps iops ops \
    tpm tpmc nopm bps kbps mbps gbps tbps mpps kpps flops mflops gflops tflops mips mops gops";
/// Amounts of time or memory that some work takes.
const COSTS: &str = "time latency lat duration elapsed runtime wall delay rtt jitter cycles \
    overhead slowdown memory rss";
/// Events of which fewer are better, however they are counted.
const FAULTS: &str = "err error errors fail failed failure failures drop drops dropped miss misses \
    fault faults retr retry retries retransmits timeout timeouts loss lost stalls";
/// Words that can turn the meaning round: a rate of these is not a rate of useful work, and more
/// of such a time or memory may be good.
const DOUBTS: &str = "switch switches cs interrupt interrupts irq irqs wakeups alloc allocs gc \
    evictions joules j idle free available saved";

/// `None` means that the user has to say, since a wrong guess would call a regression a gain.
pub fn direction(name: &str, unit: &str) -> Option<Better> {
    let (name, unit) = (words(name), words(unit));
    let has = |words: &[String], list: &str| {
        list.split_whitespace().any(|known| words.iter().any(|word| word == known))
    };
    let both = [&name[..], &unit].concat();
    if has(&both, DOUBTS) {
        return None;
    }
    // A time with a name such as `ops` is still a time, so the unit goes first.
    if unit.first().is_some_and(|first| time(first).is_some()) && !is_rate(&unit) {
        return Some(Better::Lower);
    }
    if has(&both, FAULTS) {
        return (!has(&both, "score")).then_some(Better::Lower);
    }
    if is_rate(&unit) {
        return Some(Better::Higher);
    }
    // As in `p99_ms`, `seconds` and `ns_per_op`. A final `min` may be a minimum.
    let amount = name.split(|word| word == "per").next().and_then(<[_]>::last);
    let is_time = amount.is_some_and(|word| word != "min" && time(word).is_some());
    match (is_rate(&name) || has(&both, GAINS), is_time || has(&both, COSTS)) {
        (true, false) => Some(Better::Higher),
        (false, true) => Some(Better::Lower),
        _ => None,
    }
}

/// The words of `reqPerSec`, `req_per_sec` or `req/sec` are `req`, `per` and `sec`.
fn words(text: &str) -> Vec<String> {
    let spaced = regex!("([a-z]{2})([A-Z])").replace_all(text, "$1 $2").replace('/', " per ");
    let words = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

/// Whether the words count something for each unit of time, and that something is not a time.
fn is_rate(words: &[String]) -> bool {
    let Some(per) = words.iter().position(|word| word == "per") else { return false };
    let is_time = |word: Option<&String>| word.is_some_and(|word| time(word).is_some());
    is_time(words.get(per + 1)) && !is_time(words[..per].last())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_name_or_unit_gives_a_direction() {
        let higher = "req_per_s reqPerSec Mbps GFLOPS speed tps Score ops/sec value:req/s x:MiB/s";
        let lower = "latency p99_ms seconds ns_per_op errors_per_s error_rate errors:1/s ops:ms \
                     time:ns/op";
        let unknown = "value n rate hit_ratio temperature time_score idle_time:s interrupts:1/s \
                       free_memory rate_min size:B";
        let expected = [Some(Better::Higher), Some(Better::Lower), None];
        for (metrics, expected) in [higher, lower, unknown].into_iter().zip(expected) {
            for metric in metrics.split_whitespace() {
                let (name, unit) = metric.split_once(':').unwrap_or((metric, ""));
                assert_eq!(direction(name, unit), expected, "{metric}");
            }
        }
    }
}
