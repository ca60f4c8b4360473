//! The tools whose output is described as data, in the terms that `format.rs` explains.
//!
//! To add a tool, add an entry here and a sample of its output as
//! `tests/fixtures/described/NAME.txt`. `tests.rs` says how the sample states its right figures.

use super::format::{AS_PRINTED, Format, higher, line, lower};
use crate::workload::tools::{Reader, Tool};

const fn tool(name: &'static str, programs: &'static str, format: &'static Format) -> Tool {
    Tool { name, programs, reader: Reader::Described(format) }
}

#[rustfmt::skip]
pub const TOOLS: &[Tool] = &[
    tool("perf-bench", "perf bench", &Format {
        sign: r"# Running '?\w+/[\w-]+'? benchmark",
        // `perf bench all` prints the name without quotes.
        start: r"# Running '?(?<test>\w+/[\w-]+)'? benchmark",
        settings: &[
            r"between two (?<between>\w+)",
            r"(?s:.*)\b(?<tasks>\d+ (?:threads|processes))",
            r#"Running main, "perf bench numa \S+ (?<options>.*)""#,
        ],
        lines: &[
            line(r"{n} usecs/op", &[lower("time", "µs")]),
            line(r"Total time: {n}", &[lower("time", "s")]),
            // The last line of a futex test is the mean of its rounds.
            line(r"^\w.*threads\)? in {n} ms \(\+-", &[lower("time", "ms")]),
            line(r"(?:^|Averaged ){n} (?:operations|ops)/sec", &[higher("rate", "ops/s")]),
            // `mem` counts in powers of 1024, and `numa` in powers of 1000.
            line(r"'(?<part>\S+)'.*\n.*\n{n} GB/sec", &[higher("throughput", "MiB/s").times(1024.0)])
                .within(PERF_FUNCTION),
            line(r"'(?<part>\S+)'.*\n.*\n{n} MB/sec", &[higher("throughput", "MiB/s")]).within(PERF_FUNCTION),
            line(r"^(?:main|(?<part>\S+)), {n}, GB/sec, total-speed", &[higher("throughput", "GB/s")]),
            line(r"^{n} GB/sec total speed", &[higher("throughput", "GB/s")]),
        ],
        results: r"^.*total-speed$",
        ..Format::EMPTY
    }),
    // Its program is called `Run`, which is too common a name to go by.
    tool("unixbench", "", &Format {
        sign: r#"^.* {_} \w+ \({_} s(?:ecs)?, \d+ samples\)|BASELINE RESULT INDEX$|BYTE UNIX Benchmarks|^"?Concurrency\W+Dhrystone"#,
        start: r"^\d+ CPUs? in system; running (?<copies>\d+) parallel",
        lines: &[
            line(r"^(?<test>.* Index Score.*) {n}$", &[higher("index", "points")]),
            line(r"^(?<test>.+) {n} (?<unit>\w+) \({_} s(?:ecs)?, \d+ samples\)", &[higher("rate", AS_PRINTED)]),
            // People often paste only the index table. Its baseline is a computer of the 1990s.
            line(r"^(?<test>.+) (?:{_}|---) {n} (?:{_}|---)$", &[higher("rate", AS_PRINTED)])
                .within(r"BASELINE RESULT INDEX(?s:.*?)(?:^=====|\z)"),
        ],
        results: r"^.*samples\)$",
        failure: r"^Run: .*aborting$",
        advice: "give the text report that UnixBench prints and saves in `results/`",
        ..Format::EMPTY
    }),
    tool("lmbench", LMBENCH_PROGRAMS, &Format {
        sign: concat!(
            r"^(?:Simple|Signal handler|Protection|Pipe|Process|Select on|AF_UNIX|UNIX connection|Pagefaults on|TCP|UDP",
            r"|Fifo|Fcntl|Semaphore|integer)\b.*: {_} (?:microseconds|nanoseconds|MB/sec)$",
            r#"|^"size=\d+k ovr=|^"stride=\d+$|^\[lmbench|L M B E N C H"#,
        ),
        lines: &[
            line(r"^(?<test>.+): {n} (?<unit>microseconds|nanoseconds)$", &[lower("time", AS_PRINTED)]),
            line(r"^(?<test>.+): {n} MB/sec$", &[higher("throughput", "MB/s")]),
            line(r"^(?<processes>\d+) {n}$", &[lower("time", "µs")])
                .within(r#"^"size=(?<size>\d+k) ovr=.*(?:\n\d+ {_}$)+"#).test("Context switch"),
            line(r"^(?<mebibytes>{_}) {n}$", &[lower("time", "ns")])
                .within(r#"^Memory load latency\n"stride=(?<stride>\d+)(?:\n{_} {_}$)+|\A"stride=\d+(?:\n{_} {_}$)+"#)
                .test("Memory load"),
        ],
        results: r"^.*: .*\bmicroseconds$",
        advice: "give the output of lmbench's programs, or its raw result file, and not a summary",
        ..Format::EMPTY
    }),
    tool("will-it-scale", r"[a-z_]+\d_(?:processes|threads)", &Format {
        sign: r"^testcase:.*\nwarmup$|^min:\d+ max:\d+ total:\d+$",
        columns: &["tasks", "processes", "threads", "processes_idle"],
        start: r"^testcase:(?<test>.+)",
        lines: &[
            line(r"^average:{n}$", &[higher("rate", "ops/s")]),
            line(r"^(?<tasks>\d+) {n} {n} {_}$", &[higher("processes", "ops/s"), higher("threads", "ops/s")]),
        ],
        results: r"^average:.*|^{_} {_} {_} {_}$",
        advice: "run it with -s SECONDS, so that it prints an average",
        is_named_by_file: true,
        ..Format::EMPTY
    }),
    tool("stress-ng", "stress-ng", &Format {
        sign: r"stress-ng: \w+: \[\d+\]|^stressor bogo ops real time|^bogo-ops-per-second-real-time:",
        start: r"dispatching hogs: (?<hogs>.*)",
        lines: &[
            line(r"(?:^|\] )(?<test>[a-z][\w-]*) \d+ {_} {_} {_} {n} {_}(?: .*)?$", &[higher("rate", "ops/s")]),
            line(r"^- stressor: (?<test>\S+)\n(?:.*\n){0,3}?bogo-ops-per-second-real-time: {n}$", &[higher("rate", "ops/s")]),
        ],
        results: r"(?:^|\] )[a-z][\w-]* \d+ \d+[.,]\d\d\b.*",
        failure: r"unsuccessful run completed.*|stress-ng: fail: .*",
        advice: "run it with --metrics-brief",
        ..Format::EMPTY
    }),
    tool("hackbench", "hackbench", &Format {
        sign: r"^Running (?:in \w+ mode with \d+ groups|with \d+\*\d+ \(== \d+\) tasks)",
        start: r"^Running (?:in (?<mode>\w+) mode )?with .*\(== (?<tasks>\d+)",
        settings: &[r"will pass (?<messages>\d+) messages of (?<bytes>\d+) bytes"],
        lines: &[line(r"^Time: {n}(?: |$)", &[lower("time", "s")])],
        results: r"^Time: .*",
        failure: r"^.*\(error: .*\)$|^\d+ children started.*|^Signal \d+ caught.*",
        ..Format::EMPTY
    }),
    tool("schbench", "schbench", &Format {
        sign: r"^(?:Wakeup Latencies|Latency) percentiles \(usec\)",
        // Since 2023, a report that is not the last ends in `current rps`.
        skip: r"^Wakeup Latencies.*\n(?:(?:Request L|RPS p|sched delay|min=|[* ]*[\d.]+th:).*\n)*current rps.*",
        start: r"^Wakeup Latencies percentiles|^Latency percentiles \(usec\)(?: runtime (?<elapsed>\d+))?",
        lines: &[
            line(r"^(?:average rps|avg worker transfer): {n}", &[higher("rate", "req/s")]),
            line(SCHBENCH_P99, &[lower("wakeup-latency-p99", "µs")]).within(SCHBENCH_WAKEUPS),
            line(SCHBENCH_P50, &[lower("wakeup-latency-p50", "µs")]).within(SCHBENCH_WAKEUPS),
            line(SCHBENCH_P99, &[lower("request-latency-p99", "µs")]).within(SCHBENCH_REQUESTS),
            line(SCHBENCH_P50, &[lower("request-latency-p50", "µs")]).within(SCHBENCH_REQUESTS),
        ],
        results: r"^[* ]*99\.0+th:.*|^average rps.*",
        ..Format::EMPTY
    }),
    tool("netperf", "netperf", &Format {
        sign: r"(?-i)^(?:MIGRATED|TCP|UDP|SCTP|OMNI) .*TEST (?:from|to) |^bytes bytes .*(?:10\^6bits/s|per sec)",
        start: r"(?-i)^(?:MIGRATED )?(?<test>(?:TCP|UDP|SCTP|OMNI) .*?) TEST\b",
        settings: &[
            r"^bytes bytes (?:bytes )?secs.*\n(?:\d+ )?\d+ (?<message>\d+) \d+[.,]",
            r"^bytes bytes bytes bytes secs.*\n\d+ \d+ (?<request>\d+) (?<response>\d+) ",
            r"first burst (?<burst>\d+)",
            r"^THROUGHPUT_UNITS=(?<unit>.+)",
        ],
        lines: &[
            line(r"^(?:bytes ){4}secs\. per sec.*\n(?:\d+ ){4}{_} {n}", &[higher("rate", "tx/s")]),
            line(r"^(?:bytes ){3}secs\. 10\^6bits/s.*\n(?:\d+ ){3}{_} {n}", &[higher("throughput", "Mbit/s")]),
            line(r"^(?:bytes ){3}secs\. (?<unit>\S+/s\S*).*\n(?:\d+ ){3}{_} {n}", &[higher("throughput", AS_PRINTED)]),
            // Of UDP's two rows, the second is what the receiver got.
            line(r"# # 10\^6bits/s.*\n.*\n\d+ {_} \d+ {n}", &[higher("throughput", "Mbit/s")]),
            line(r"^(?:\d+ ){3}{_} {n} 10\^6bits/s$", &[higher("throughput", "Mbit/s")]),
            // These are printed with `-- -k`, in any order.
            line(r"^THROUGHPUT={n}$", &[higher("rate", "tx/s")]).within(r"(?s).*UNITS=Trans/s.*"),
            line(r"^THROUGHPUT={n}$", &[higher("throughput", "Mbit/s")]).within(r"(?s).*UNITS=10\^6bits/s.*"),
            line(r"^MEAN_LATENCY={n}$", &[lower("latency", "µs")]),
            line(r"^P50_LATENCY={n}$", &[lower("latency-p50", "µs")]),
            line(r"^P99_LATENCY={n}$", &[lower("latency-p99", "µs")]),
        ],
        results: r"^THROUGHPUT=.*",
        failure: r"^(?:establish.control|recv_response\w*|send_data|netperf): .*(?:not|error|fail|errno).*",
        advice: "keep netperf's banner and its default output, or choose figures with \
                 `-- -k THROUGHPUT,THROUGHPUT_UNITS,MEAN_LATENCY` instead of -o",
        ..Format::EMPTY
    }),
    tool("sockperf", "sockperf", &Format {
        sign: r"^sockperf: ",
        start: r"^sockperf: == version",
        settings: &[r"PORT = \d+ # (?<protocol>\w+)", r"Summary: (?<timed>Latency|Round trip) is", r"msg-size=(?<bytes>\d+),"],
        lines: &[
            line(r"Summary: Message Rate is {n} \[msg/sec\]", &[higher("rate", "msg/s")]),
            line(r"Summary: BandWidth is {n} MBps", &[higher("throughput", "MiB/s")]),
            line(r"Summary: (?:Latency|Round trip) is {n} usec", &[lower("latency", "µs")]),
            line(r"percentile 50\.0+ = {n}$", &[lower("latency-p50", "µs")]),
            line(r"percentile 99\.0+ = {n}$", &[lower("latency-p99", "µs")]),
            line(r"percentile 99\.90+ = {n}$", &[lower("latency-p99.9", "µs")]),
        ],
        results: r"Summary: (?:Message Rate|Latency|Round trip).*",
        failure: r"No messages were received.*|^sockperf: ERROR.*",
        ..Format::EMPTY
    }),
    tool("memtier", "memtier_benchmark", &Format {
        sign: r#"^Type Ops/sec .*Latency|^\d+ Connections per thread$|"ALL STATS":"#,
        // With --run-count, only the average of the runs is read.
        skip: r"^(?:BEST RUN|WORST RUN|RUN #\d+) RESULTS(?s:.*?)^Totals .*",
        start: r"^\[RUN #1\] Preparing(?:(?s:.*?)^\d+ Threads$)?|^\d+ Threads$",
        settings: &[r"^(?<threads>\d+) Threads$", r"^(?<connections>\d+) Connections per thread$"],
        lines: &[
            line(r"^Totals {n} ", &[higher("rate", "ops/s")]),
            // Its options add columns at either end, so each pattern goes with a header.
            line(r"^Totals \S+ \S+ \S+ {n} ", &[lower("latency", "ms")])
                .within(r"^Type Ops/sec Hits/sec Misses/sec (?:Avg\. )?Latency(?s:.*?)^Totals .*"),
            line(r"^Totals .* {n} {n} {n} {n} \S+$", &[
                lower("latency", "ms"), lower("latency-p50", "ms"), lower("latency-p99", "ms"), lower("latency-p99.9", "ms"),
            ]).within(r"Avg\. Latency p50 Latency p99 Latency p99\.9 Latency KB/sec$(?s:.*?)^Totals .*"),
        ],
        results: r"^Totals.*",
        failure: r"handle error response.*|^Connection error.*",
        advice: "give the text that memtier_benchmark prints, with its row `Totals`",
        ..Format::EMPTY
    }),
    tool("osu", r"osu_\w+", &Format {
        sign: r"^# OSU .* Test",
        start: r"^# (?<test>OSU .*?) Test\b",
        settings: &[r"pairs: (?<pairs>\d+)", r"window size: (?<window>\d+)"],
        lines: &[
            line(OSU_ROW, &[lower("latency", "µs")]).within(osu_table!(r"(?:(?:Avg )?Latency|Overall) ?\(us\)")),
            line(OSU_ROW, &[higher("throughput", "MB/s")]).within(osu_table!(r"(?:Bi-)?Bandwidth ?\(MB/s\)")),
            line(r"^(?<size>\d+) {n} {n}(?: |$)", &[higher("throughput", "MB/s"), higher("rate", "msg/s")])
                .within(osu_table!("MB/s Messages/s")),
            // A barrier has no message, and so no size.
            line(r"^# (?:Avg Latency|Overall) ?\(us\).*\n{n}(?: |$)", &[lower("latency", "µs")]),
        ],
        results: r"^\d+ \d.*",
        failure: r"^\d+ .* Fail\b.*|MPI_ABORT was invoked.*|BAD TERMINATION.*|exited on signal.*",
        ..Format::EMPTY
    }),
];

const PERF_FUNCTION: &str = r"^# function .*\n# \w+ (?<size>\S+) bytes.*\n.*";

/// The programs of lmbench that label their figures.
const LMBENCH_PROGRAMS: &str = "lat_(?:connect|ctx|fcntl|fifo|mem_rd|ops|pagefault|pipe|proc|select|sem|sig|syscall|tcp|udp|unix\
                                |unix_connect)|bw_(?:pipe|unix)";

const SCHBENCH_WAKEUPS: &str = r"^(?:Wakeup Latencies|Latency) percentiles.*(?:\n.*th: .*)+";
const SCHBENCH_REQUESTS: &str = r"^Request Latencies percentiles.*(?:\n.*th: .*)+";
const SCHBENCH_P50: &str = r"\b50\.0+th: {n}(?:$| [(<])";
const SCHBENCH_P99: &str = r"\b99\.0+th: {n}(?:$| [(<])";

const OSU_ROW: &str = r"^(?<size>\d+) {n}(?: |$)";

/// The pattern of an OSU table whose first column after the size has this heading.
macro_rules! osu_table {
    ($heading:literal) => {
        concat!(r"(?:^# Datatype: (?<datatype>\w+).*\n)?^# Size ", $heading, r".*(?:\n[^#].*)*")
    };
}
use osu_table;
