//! Each tool's own files. The expected figures are read off those files.

use super::*;

/// The file, workload, metric, unit, better direction, trials and value of a measurement. The value
/// of several trials is their geometric mean.
const EXPECTED: &str = "\
import/gbench.json             | BM_Ppid/1 | time | ns | lower | 3 | 336.32
import/gbench.csv              | BM_Ppid/1 | time | ns | lower | 3 | 259.39
import/gbench.csv              | BM_Sleep/real_time | cpu-time | ms | lower | 3 | 0.020318
import/gbench.csv              | BM_Ppid/8 | items | items/s | higher | 3 | 4002900
import/jmh.json                | org.sample.Q.push:depth=4 | throughput | ops/us | higher | 2 | 0.96073
import/jmh.json                | org.sample.Q.push:depth=4 | time | µs | lower | 2 | 3.9032
import/jmh-german.csv          | org.sample.Q.push:depth=4 | sampled-time | µs | lower | 1 | 1.487549
faults/jmh-csv-a.csv           | org.sample.Queue.push:depth=4 | throughput | ops/s | higher | 1 | 80000
faults/criterion-raw-a.csv     | ring/fill/64 | time | ns | lower | 10 | 250
faults/first-line-header-a.txt | ring_fill | time | µs | lower | 1 | 2.42
faults/first-line-header-a.txt | ring_peek | time | ns | lower | 1 | 415
import/pytest.json             | test_cwd | time | s | lower | 4 | 8.7257e-7
import/pytest.csv              | test_x.py::test_pid | time | s | lower | 1 | 6.1253e-7
import/pyperf.json             | timeit | time | s | lower | 3 | 3.9894e-7
import/perf-stat.txt           | dd if=/dev/zero of=/dev/null bs=1 count=5000 status=none | time | s | lower | 3 | 0.011347
import/perf-stat.csv           | perf stat | task-clock | ms | lower | 1 | 3.75
import/perf-stat.csv           | perf stat | page-faults | count | lower | 1 | 78
import/perf-bench.txt          | sched/pipe | time | µs | lower | 1 | 67.628
import/perf-bench.txt          | sched/messaging | time | s | lower | 1 | 0.089
import/perf-bench.txt          | mem/memcpy/default | throughput | MiB/s | higher | 1 | 12195.1
import/perf-bench.txt          | futex/wake | time | ms | lower | 1 | 0.0489
import/wrk.txt                 | wrk | rate | req/s | higher | 1 | 23646.39
import/wrk.txt                 | wrk | latency-p50 | ms | lower | 1 | 0.038
import/wrk.txt                 | wrk | latency-p99 | ms | lower | 1 | 7.36
import/fio.txt                 | r | write-iops | IOPS | higher | 1 | 5625
import/fio.txt                 | r | read-latency-p99 | ms | lower | 1 | 3.163
faults/fio-a.json              | r | read-iops | IOPS | higher | 1 | 27652.69
import/sysbench.txt            | sysbench-cpu | rate | events/s | higher | 1 | 1892.41
import/sysbench.txt            | sysbench-cpu | latency-p95 | ms | lower | 1 | 1.04
import/redis-benchmark.csv     | GET | rate | req/s | higher | 1 | 9174.31
import/redis-benchmark.csv     | SET | latency-p50 | ms | lower | 1 | 1.391
import/iperf3.txt              | iperf3 | throughput | Mbit/s | higher | 1 | 398
faults/pgbench-mode-a.txt      | pgbench | tps | tx/s | higher | 1 | 16000
faults/pgbench-mode-a.txt      | pgbench (rate-limited) | tps | tx/s | higher | 1 | 500";

fn workloads(report: &Value) -> Vec<&str> {
    let rows = report["measurements"].as_array().unwrap();
    let mut names: Vec<_> = rows.iter().map(|row| row["workload"].as_str().unwrap()).collect();
    names.dedup();
    names
}

#[test]
fn each_format_gives_its_figures() {
    let mut reports = std::collections::HashMap::new();
    for line in EXPECTED.lines() {
        let cells: Vec<&str> = line.split('|').map(str::trim).collect();
        let [file, workload, metric, unit, better, trials, value] = cells[..] else { panic!() };
        let report = reports.entry(file).or_insert_with(|| report(&fixture(file), ""));
        let wanted =
            [("workload", workload), ("metric", metric), ("unit", unit), ("better", better)];
        let found = row(report, "measurements", &wanted);
        let ratio = found["value"].as_f64().unwrap() / value.parse::<f64>().unwrap();
        assert!(
            (ratio - 1.0).abs() < 1e-3 && found["trials"] == trials.parse::<u64>().unwrap(),
            "{line}: {found}"
        );
        assert_eq!(report["configs"].as_array().unwrap().len(), 1, "{file}");
    }
}

#[test]
fn a_file_reads_the_same_in_a_mail_or_a_fence() {
    for file in
        ["gbench.json", "jmh.json", "hyperfine.json", "phoronix.xml", "wrk.txt", "gbench.csv"]
    {
        let plain = text(&format!("import/{file}"));
        let expected = of(&plain, "")["measurements"].clone();
        let quoted: String = plain.lines().map(|line| format!("> {line}\r\n")).collect();
        for pasted in [format!("Here it is:\n\n```\n{plain}\n```\nThanks\n"), quoted] {
            assert_eq!(of(pasted, "")["measurements"], expected, "{file}");
        }
    }
}

#[test]
fn google_benchmark_is_judged_by_its_time_and_never_by_an_aggregate() {
    let report = report(&fixture("import/gbench.csv"), "");
    assert_eq!(workloads(&report), ["BM_Ppid/1", "BM_Ppid/8", "BM_Sleep/real_time"]);
    row(&report, "skipped", &[("name", "BM_Broken")]);

    let file = |rows: &str| format!("name,iterations,real_time,cpu_time,time_unit\n{rows}");
    let lookalikes = of(file("BM_mean,900,5,5,ns\nBM_stddev,700,6,6,ns\n"), "");
    assert_eq!(workloads(&lookalikes), ["BM_mean", "BM_stddev"]);
    let summary = of(file("X_mean,3,5,5,ns\nX_stddev,3,1,1,ns\nX_max,3,7,7,ns\n"), "");
    assert!(workloads(&summary) == ["X"] && warns(&summary, "only means"));

    refused(file("X,9,5,5,ns\nTotal,9,5,5,\n"), 3, "`Total` lacks");

    let sandbox = Sandbox::new();
    sandbox.write("old", file(&"X,1000,400,400,ns\n".repeat(5)));
    sandbox.write("new", file(&"X,500,0.8,0.8,us\n".repeat(5)));
    let gated = sandbox.run("compare old new --fail-above 5% --format json").exits(3).json();
    assert_change(&gated, &[("metric", "time")], 1.0);
}

#[test]
fn a_table_with_some_of_a_tools_column_names_is_a_table() {
    let table = "benchmark,mode,score,unit\na,off,100,ms\na,on,150,ms\n";
    assert_change(&of(table, ""), &[("workload", "a"), ("config", "on")], 0.5);
}

#[test]
fn an_edited_csv_is_read_alike_or_refused() {
    let raw = text("faults/criterion-raw-a.csv");
    let retitled = raw.replace("sample_measured_value", "Sample Measured Value");
    assert_eq!(of(retitled, "")["measurements"], of(&raw, "")["measurements"]);
    refused(raw + "Total,,640,,,1,,1\n", 12, "has no unit");
    refused(text("import/perf-stat.csv").replace("3.75;", "n/a;"), 3, "not a row of perf stat");
    refused(text("import/redis-benchmark.csv") + "Total,1,1,1,1,1,1,1\n", 4, "names no test");
}

#[test]
fn a_summary_gives_a_change_and_no_interval() {
    let sandbox = Sandbox::new();
    let old = text("faults/jmh-csv-a.csv");
    sandbox.write("old", &old);
    sandbox.write("new", old.replace("80000.0", "40000.0"));
    let report = json(&sandbox, "compare old new");
    let wanted = [("workload", "org.sample.Queue.push:depth=4")];
    assert_change(&report, &wanted, -0.5);
    assert!(row(&report, "comparisons", &wanted)["interval"].is_null());
}

#[test]
fn a_fork_of_sampled_times_is_their_weighted_mean() {
    let file = r#"[{"benchmark": "b", "mode": "sample", "primaryMetric": {"score": 9, "scoreUnit": "ms/op",
        "rawDataHistogram": [[[[1, 3]], [[5, 1]]], [[[2, 7]]]]}}]"#;
    let found = &of(file, "")["measurements"][0];
    assert!(found["value"] == 2.0 && found["trials"] == 2, "{found}");
}

#[test]
fn criterion_is_read_from_text_and_messages() {
    let text = "Benchmarking a/very long name: Analyzing\na/very long name\n      time:   [1.0 ms 1.5 ms 2.0 ms]\n\
                change:\n      time:   [-1.0% +0.5% +2.0%] (p = 0.6 > 0.05)\n";
    let messages = r#"{"reason":"benchmark-complete","id":"a/very long name","iteration_count":[2,4],"measured_values":[3,6],"unit":"ms"}
        {"reason":"group-complete","group_name":"a","benchmarks":["a/very long name"]}"#;
    for (file, trials) in [(text, 1), (messages, 2)] {
        let report = of(file, "");
        let found = &report["measurements"][0];
        assert_eq!(workloads(&report), ["a/very long name"]);
        assert!(found["value"] == 1.5 && found["trials"] == trials, "{found}");
    }
}

#[test]
fn perf_stat_counts_are_read_in_any_locale_and_release() {
    for (clock, cycles, elapsed) in [
        ("1,250.50 msec task-clock", "1,234", "2.500"),
        ("1.250,50 msec task-clock", "1.234", "2,500"),
        ("1250.500000      task-clock (msec)", "1234", "2.500"),
        ("1,250,500,000      task-clock", "1\u{202f}234", "2.500"),
    ] {
        let file = format!(
            " Performance counter stats for './a':\n\n  {clock}  # 0.5 CPUs utilized\n  {cycles}      cycles\n\n  {elapsed} seconds time elapsed\n"
        );
        let report = of(&file, "");
        let value = |metric| figure(&report, "measurements", &[("metric", metric)]);
        assert_eq!(["time", "task-clock", "cycles"].map(value), [2.5, 1250.5, 1234.0], "{file}");
    }
}

#[test]
fn go_benchmarks_pair_across_cpu_counts() {
    let sandbox = Sandbox::new();
    let [old, new] = ["a", "8"].map(|name| text(&format!("faults/go-cpu-count-{name}.txt")));
    sandbox.write("16", &old);
    sandbox.write("8", &new);
    sandbox.write("1", new.replace("Fill-8", "Fill"));
    for count in [8, 1] {
        let report = json(&sandbox, &format!("compare 16 {count}"));
        assert_change(&report, &[("workload", "Fill")], 0.25);
        assert!(warns(&report, &format!("from 16 to {count}")));
    }
    assert_change(&of(format!("smt: on\n{old}smt: off\n{new}"), ""), &[("config", "off")], 0.25);
    // As with `-cpu 16,8`.
    assert_eq!(workloads(&of(old + &new, "")), ["Fill-16", "Fill-8"]);
}

#[test]
fn pgbench_runs_of_other_kinds_are_never_pooled() {
    let sandbox = Sandbox::new();
    let plain = text("import/pgbench.txt");
    let reconnecting =
        plain.replace("without initial connection time", "including reconnection times");
    assert_eq!(
        workloads(&of(plain.clone() + &reconnecting, "")),
        ["pgbench", "pgbench (reconnecting)"]
    );
    sandbox.write("old", &plain);
    sandbox.write("new", plain.replace("mode: simple", "mode: prepared"));
    assert!(sandbox.run("compare old new").exits(0).stdout.contains("prepared"));
}

#[test]
fn a_summary_with_a_better_export_names_the_flag() {
    for (file, flag) in [
        (
            "Benchmark   Time   CPU   Iterations\nBM_a   5 ns   5 ns   1000\n",
            "--benchmark_format=json",
        ),
        (
            "Benchmark  Mode  Cnt  Score  Error  Units\nQ.push  thrpt  4  1.1 ± 0.1  ops/us\n",
            "-rf json",
        ),
        ("Name (time in ns)   Min   Max\ntest_a   1.0   2.0\n", "--benchmark-json"),
        ("Mean +- std dev: 461 ns +- 301 ns\n", "-o FILE.json"),
        ("command,mean,stddev,median,user,system,min,max\ntrue,1,1,1,1,1,1,1\n", "--export-json"),
        ("3;fio-3.33;r;0;0;968;20166\n", "--output-format=json"),
        (
            "     0.100162299,1.57,msec,task-clock,1569165,100.00,0.016,CPUs utilized\n",
            "leave out -I",
        ),
        ("CPU0,113,,cs,3986095,100.00,,\n", "leave out -I, -A"),
    ] {
        refused(file, 1, flag);
    }
}

#[test]
fn a_users_metric_is_never_cut_nor_compared_across_units() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&format!("run --plan {}", fixture("faults/metric-cut-a.toml"))).exits(1);
    assert!((ran.stdout + &ran.stderr).contains("1,140"));

    let configs = "--config a:env=T=800.00us --config b:env=T=1.20ms --configs a,b";
    let line = format!("run {configs} --blocks 3 --metric 't=([0-9.]+)' -o r.jsonl");
    let live = sandbox.run(&format!("{line} --format json -- sh -c 'echo $T'")).exits(0).json();
    for report in [live, json(&sandbox, "report r.jsonl")] {
        assert_change(&report, &[("metric", "t")], 0.5);
    }
}
