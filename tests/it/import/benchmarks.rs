//! `report` and `compare` on the output of the tools that are described as data. Their figures are
//! checked one by one beside their descriptions.

use super::*;

#[test]
fn each_result_has_its_unit_and_direction() {
    for (file, workload, metric, unit, value) in [
        ("unixbench-a.txt", "Pipe Throughput", "rate", "lps", 900_000.0),
        ("unixbench-a.txt", "System Call Overhead", "rate", "lps", 600_000.0),
        ("will-it-scale-a.csv", "will-it-scale-a:tasks=16", "processes", "ops/s", 8e6),
        ("perf-numa-a.txt", "numa/mem", "throughput", "GB/s", 12.0),
    ] {
        let report = report(&fixture(&format!("faults/{file}")), "");
        let wanted =
            [("workload", workload), ("metric", metric), ("unit", unit), ("better", "higher")];
        assert_eq!(figure(&report, "measurements", &wanted).round(), value, "{file}");
        assert_eq!(report["configs"].as_array().unwrap().len(), 1, "{file}");
    }
}

#[test]
fn will_it_scale_files_line_up_and_its_tests_are_not_pooled() {
    let sandbox = Sandbox::new();
    let csv = |rate: &str| text("faults/will-it-scale-a.csv").replace("8000000", rate);
    for (folder, read, lseek) in [("old", "800", "9000"), ("new", "400", "9000")] {
        std::fs::create_dir(sandbox.path(folder)).unwrap();
        sandbox.write(&format!("{folder}/read1.csv"), csv(read));
        sandbox.write(&format!("{folder}/lseek1.csv"), csv(lseek));
        sandbox.write(&format!("{folder}.csv"), csv(read).replace(',', ";").replace('.', ","));
    }
    let pair = json(&sandbox, "compare old.csv new.csv");
    assert_change(&pair, &[("workload", "will-it-scale:tasks=16")], -0.5);
    let suites = json(&sandbox, "compare old new");
    assert_change(&suites, &[("workload", "read1:tasks=16")], -0.5);
    assert_change(&suites, &[("workload", "lseek1:tasks=16")], 0.0);
}

#[test]
fn a_benchmark_under_perf_stat_gives_the_figures_of_both() {
    let counts = " Performance counter stats for 'hackbench':\n\n 2.500 seconds time elapsed\n";
    let run =
        "Running in process mode with 1 groups using 40 file descriptors each (== 40 tasks)\n";
    let report = of(format!("{run}Time: 2.250\n{counts}"), "");
    let times = report["measurements"].as_array().unwrap().iter().map(|row| row["value"].clone());
    assert_eq!(Vec::from_iter(times), [2.25, 2.5]);
}

#[test]
fn a_second_tool_in_a_file_is_named() {
    let both = text("faults/unixbench-a.txt") + "Simple syscall: 0.1 microseconds\n";
    assert!(warns(&of(both, ""), "the output of lmbench is not read"));
}

#[test]
fn output_without_figures_is_refused_with_what_to_give_instead() {
    for (file, advice) in [
        ("stress-ng: info:  [7] dispatching hogs: 1 cpu\n", "--metrics-brief"),
        ("MIGRATED TCP STREAM TEST from 0.0.0.0 to a\nThroughput\n940.1\n", "-k THROUGHPUT"),
        ("Concurrency,Dhrystone 2 using register variables,Pipe\n1,9000,8000\n", "text report"),
        ("L M B E N C H  3 . 0   S U M M A R Y\nHost Mhz null\ndb 2000 0.1\n", "not a summary"),
    ] {
        refused(file, 1, advice);
    }
}
