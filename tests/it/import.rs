//! `report` and `compare` on tables and on other tools' results.

mod benchmarks;
mod failures;
mod tables;
mod tools;

use serde_json::Value;

use crate::support::{Sandbox, repository, row};

fn fixture(name: &str) -> String {
    repository("tests/fixtures").join(name).display().to_string()
}

fn text(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

fn json(sandbox: &Sandbox, line: &str) -> Value {
    sandbox.run(&format!("{line} --format json")).exits(0).json()
}

fn report(file: &str, flags: &str) -> Value {
    json(&Sandbox::new(), &format!("report '{file}' {flags}"))
}

/// The report on a file with this content.
fn of(content: impl AsRef<[u8]>, flags: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", content);
    json(&sandbox, &format!("report t.csv {flags}"))
}

#[track_caller]
fn refused(content: impl AsRef<[u8]>, line: usize, cause: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", content);
    sandbox.run("report t.csv").exits(2).says(&format!("t.csv, line {line}: ")).says(cause);
}

#[track_caller]
fn figure(report: &Value, list: &str, wanted: &[(&str, &str)]) -> f64 {
    row(report, list, wanted)[if list == "comparisons" { "change" } else { "value" }]
        .as_f64()
        .unwrap()
}

#[track_caller]
fn assert_change(report: &Value, wanted: &[(&str, &str)], expected: f64) {
    let change = figure(report, "comparisons", wanted);
    assert!((change - expected).abs() < 5e-4, "{wanted:?}: {change} is not {expected}");
}

fn warns(report: &Value, text: &str) -> bool {
    report["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .any(|warning| warning.as_str().unwrap().contains(text))
}

#[test]
fn the_haproxy_study_has_its_ratios_to_both_references() {
    let flags = "--baseline host-off --baseline host-off/guest-off";
    let report = report(&fixture("published/haproxy-2018.csv"), flags);
    for (baseline, config, ratio) in [
        ("host-off", "host-on", 0.869),
        ("host-off", "host-off/guest-on", 0.485),
        ("host-off/guest-off", "host-off/guest-on", 0.550),
        ("host-off/guest-off", "host-on/guest-off", 0.955),
    ] {
        let wanted = [
            ("baseline", baseline),
            ("config", config),
            ("better", "higher"),
            ("source", "imported"),
        ];
        assert_change(&report, &wanted, ratio - 1.0);
        assert!(row(&report, "comparisons", &wanted)["interval"].is_null());
    }
}

#[test]
fn the_broadwell_study_keeps_its_machines_apart() {
    let report = report(&fixture("published/broadwell-2018.csv"), "");
    let on = |machine| {
        [("machine", machine), ("workload", "getppid"), ("config", "pti"), ("baseline", "none")]
    };
    assert_change(&report, &on("SLES 12 SP3 February old microcode"), 2.778);
    assert_change(&report, &on("RHEL 7 (3.10)"), 1.556);
}

#[test]
fn the_macbook_unpacks_six_to_nine_percent_slower() {
    let report =
        report(&fixture("published/macbook-xcode-unpack-seconds.csv"), "--baseline 10.13.0");
    let change = figure(&report, "comparisons", &[("config", "10.13.2"), ("verdict", "slower")]);
    assert!((0.06..0.09).contains(&change), "{change}");
    assert_eq!(report["configs"].as_array().unwrap().len(), 3);
}

#[test]
fn an_unknown_direction_is_said_and_can_be_set() {
    let file = fixture("published/macbook-geekbench-single-score.csv");
    assert!(warns(&report(&file, ""), "--better"));
    let told = report(&file, "--better higher");
    assert!(!warns(&told, "--better"));
    assert_eq!(told["comparisons"][0]["better"], "higher");
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "old,new\n1200.5,1500\n1210,1490.25\n1190,1510\n";
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let mut variants =
        vec![utf16(&format!("\u{feff}{}", clean.replace(',', "\t").replace('\n', "\r\n")))];
    variants.extend([
        "\u{feff}old;new\r\n1200,5;1500\r\n1210;1490,25\r\n1190;1510\r\n;\r\n",
        "sep=;\nold;new\n1.200,5;1.500\n1.210;1.490,25\n1.190;1.510",
        "old, new\n\"1,200.5\", \"1,500\"\n\"1,210\", \"1,490.25\"\n\"1,190\", \"1,510\"\n",
        "Unpack times,,\n,,\nRun,old,new\n1,1200.5,1500\n\n2,1210,1490.25\n3,1190,1510\nAverage,1200.2,1500.1\n",
        "# Exported: today\n#,old,new,Remarks\n1,1200.5,1500,cold\n2,N/A,1490.25,\n3,1210,#DIV/0!,\n4,1190,1510,\n",
        "Lauf;old;new\n1;1200,5;1500\n2;1210;1490,25\n3;1190;1510\nMittelwert;1200,2;1500,1\n",
        ",old,new,Ratio\nRun 1,1200.5,1500,1.25\nRun 2,1210,1490.25,1.23\nRun 3,1190,1510,1.27\n,1200.17,1500.08,\n",
        "| old | new |\n|---:|---:|\n| 1200.5 | 1500 |\n| 1210 | 1490.25 |\n| 1190 | 1510 |\n",
        "   old      new\n1200.5     1500\n  1210  1490.25\n  1190     1510\n\nMeasured in March\n",
        "# old new\n1200.5 1500\n1210 1490.25\n1190 1510\n",
        "old,new\n1200.5,1500\n1210,1490.25\n1190,1510\nAverage\n1200,1500\n2,3,Std. Dev.\n",
        "old,new\n1200.5,1500\nold,new\n1210,1490.25\n1190,1510\n",
        "VALUE,Config\n1200.5,old\n1500,new\n1210,OLD \n1490.25,new\n1190,old\n1510,new\n8100.75,\n",
        "config,run 1,run 2,run 3,mean\nold,1200.5,1210,1190,1200.2\nnew,1500,1490.25,1510,1500.1\n",
        "kernel,result\nold,1200.5\nold,1210\nold,1190\nnew,1500\nnew,1490.25\nnew,1510\n",
    ].map(Vec::from));
    let expected = of(clean, "");
    assert_eq!(expected["measurements"][1]["trials"], 3);
    for variant in variants {
        let report = of(&variant, "");
        for list in ["measurements", "comparisons"] {
            assert_eq!(report[list], expected[list], "{}", String::from_utf8_lossy(&variant));
        }
    }
}

#[test]
fn a_gap_in_the_first_row_moves_neither_the_header_nor_the_baseline() {
    for table in [
        "old,new\n,20\n10,20\n",
        "old,new\n-,20\n10,20\n",
        "run,old,new\n,10,20\n2,10,20\n",
        "run,old,new\nrun,10,20\nrun,10,20\n",
        "config,value\nold,N/A\nnew,20\nold,10\nTotal,30\n",
        "kernel,result\nold,failed\nnew,20\nold,10\n",
    ] {
        let report = of(table, "");
        assert_change(&report, &[("baseline", "old"), ("config", "new")], 1.0);
        assert_eq!(report["configs"].as_array().unwrap().len(), 2, "{table}");
    }
}

#[test]
fn a_gap_in_a_baseline_never_makes_another_configuration_the_baseline() {
    let table = text("published/broadwell-2018.csv").replacen("none,90", "none,n/a", 1);
    let report = of(&table, "");
    assert!(warns(&report, "`getppid` on `RHEL 7 (3.10)` has no value for its baseline `none`"));
    let mut rows = report["comparisons"].as_array().unwrap().iter();
    assert!(rows.all(|row| row["machine"] != "RHEL 7 (3.10)" || row["baseline"] == "none"));
    let wanted = [("machine", "RHEL 7 (3.10)"), ("workload", "getppid"), ("config", "both")];
    assert_change(&of(&table, "--baseline pti"), &wanted, 960.0 / 230.0 - 1.0);

    assert!(warns(&of("a,b,c\nn/a,2,3\n", ""), "`a` has no value at all, so the baseline is `b`"));
    let absent = of("workload,config,value\nx,a,1\nx,b,2\ny,b,2\ny,c,3\n", "");
    assert!(warns(&absent, "`y` lacks `a`, so its baseline is `b`"));
}

#[test]
fn columns_of_unlike_things_are_never_configurations() {
    for header in [
        "name,iterations,elapsed",
        "name,rps,latency_ms",
        "name,mean,calls",
        "name,n,cost",
        "name,foo,bar",
    ] {
        refused(format!("{header}\nget,900,2\nset,800,3\n"), 1, "--columns");
    }
    let spreads = of("workload,old,old_err,new,new stddev\nget,900,2,990,3\n", "");
    assert_eq!(spreads["configs"].as_array().unwrap().len(), 2);
    let both = of("name,rps,latency_ms\nget,900,2\nset,800,3\n", "--columns-are metrics");
    assert_eq!(row(&both, "measurements", &[("metric", "rps")])["better"], "higher");
    assert_eq!(row(&both, "measurements", &[("metric", "latency_ms")])["unit"], "ms");
    for rate in ["ops/sec", "OPS", "throughput"] {
        assert_eq!(
            of(format!("config,{rate}\na,1\nb,2\n"), "")["comparisons"][0]["better"],
            "higher"
        );
    }
}

#[test]
fn a_first_line_of_data_is_never_the_header() {
    for table in
        ["fill  2.42 us\nscan  1.12 us\n", "test,2.42\nscan,1.12\n", "fill,failed\nscan,1.12\n"]
    {
        refused(table, 1, "look like data");
    }
    refused(
        "test a ... bench: 1,234 ns/iter\ntest b ... bench: 415 ns/iter\n",
        1,
        "look like data",
    );
    refused("r  swpd  free\n1  0  8G\n2  0  8G\n", 1, "no use is known for `free`");
    assert!(warns(&of("n/a\n1120\n415\n", ""), "left out 1 cell"));
}

#[test]
fn an_ambiguous_table_names_the_flag_that_settles_it() {
    let thousands = "old;new\n890;3.290\n";
    refused(thousands, 2, "--decimal comma if it is 3290");
    assert_eq!(
        figure(&of(thousands, "--decimal comma"), "measurements", &[("config", "new")]).round(),
        3290.0
    );
    assert_change(&of(thousands, "--decimal point"), &[], 3.29 / 890.0 - 1.0);

    let versions = "4.14,4.15\n100,150\n";
    refused(versions, 1, "--header-line 1");
    assert_change(&of(versions, "--header-line 1"), &[("config", "4.15")], 0.5);

    let counting = "a,b,c\n1,2,4\n2,4,8\n3,6,12\n";
    assert!(warns(&of(counting, ""), "--columns"));
    assert_change(&of(counting, "--columns a,c"), &[("baseline", "a"), ("config", "c")], 3.0);
}

#[test]
fn rows_that_are_workloads_are_not_pooled() {
    for first in ["Benchmark", "syscall", ""] {
        let report = of(format!("{first},before,after\ngetppid,45,170\nread,400,500\n"), "");
        assert_change(&report, &[("workload", "getppid")], 2.778);
        assert_change(&report, &[("workload", "read")], 0.25);
    }
    for table in
        ["Threads,a,b\n1,4,5\n8,20,40\n", "config,threads,value\na,1,4\nb,1,5\na,8,20\nb,8,40\n"]
    {
        assert_change(&of(table, ""), &[("workload", "t:threads=8"), ("baseline", "a")], 1.0);
    }
}

#[test]
fn units_are_converted_or_refused() {
    assert_change(&of("config,value,unit\nold,900,ms\nnew,1.8,Seconds\n", ""), &[], 1.0);
    assert_change(&of("old (ms),new [s]\n900,1.8\n", ""), &[("config", "new")], 1.0);
    assert_change(&of("old,new\n900 ms,1.8s\n", ""), &[], 1.0);
    refused("config,value,unit\nold,9,MB/s\nnew,72,Mb/s\n", 3, "`Mb/s` here");

    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "time (ms)\n900\n");
    sandbox.write("b.csv", "seconds\n1.8\n");
    assert_change(
        &json(&sandbox, "compare a.csv b.csv"),
        &[("baseline", "a"), ("config", "b")],
        1.0,
    );
}

#[test]
fn blocks_pair_the_trials() {
    let rows = (0..8).map(|n| format!("{n},a,{}\n{n},b,{}\n", 100 << n, (110 << n) + n));
    let table = format!("block,config,value\n{}", rows.collect::<String>());
    assert_eq!(of(&table, "")["comparisons"][0]["verdict"], "higher");
    assert_eq!(of(table.replace("block", "run"), "")["comparisons"][0]["verdict"], "inconclusive");
}

#[test]
fn a_bad_file_gets_its_line_and_the_cause() {
    refused("", 1, "empty");
    refused("Dear all,\nplease find the figures attached.\n", 1, "no table");
    refused(b"PK\x03\x04\x14\0\0\0", 1, "save the sheet as CSV");
    refused("config,value\n", 1, "no numbers");
    refused("a,b\n1,2\n3,about 4\n", 3, "`about 4` in column `b`");
    refused("a,b\n1,2\n3,4,5\n", 3, "3 cells");
    refused("a,b\n1,2\n\"3,4\n5,6\n", 3, "quote");
    refused("a,b\n1,2\n\nSecond table\n7,8\n", 4, "Second table");
    refused("config,value,unit\na,1,5\n", 1, "needs quotes");
    refused(format!("a,b\n{}", "1".repeat(1 << 20)), 2, "64 KiB");
    let wide = |cell: fn(usize) -> String| (0..2001).map(cell).collect::<Vec<_>>().join(",");
    refused(wide(|n| format!("c{n}")) + "\n" + &wide(|n| n.to_string()), 1, "2000 columns");
    refused("Results:\n```json\n{\"a\": 1,\n\"b\": 2}\n```\n", 3, "this JSON is from none of");
    refused("config,value,better\na,1,sideways\n", 2, "lower or higher");
    refused("{\"results\": [\n{\"command\": \"a\", \"times\": [1,", 2, "damaged");
    refused("{\"schema_version\": 3, \"results\": []}", 1, "newer");
    refused(format!("{{\"a\": {}", "[".repeat(100_000)), 1, "nested more than 128 deep");
    refused(format!("<PhoronixTestSuite>{}", "<a>".repeat(100_000)), 1, "damaged");
    refused("<!DOCTYPE a [<!ENTITY b \"c\">]><PhoronixTestSuite/>", 1, "DTD");
    refused(text("import/go.txt").replace("101.0 ns/op", "1o1 ns/op"), 8, "`1o1`");
    refused(text("import/lebench.csv").replace(",0.000003000,", ","), 5, "1 values");
    refused(text("import/pgbench.txt").split("tps").next().unwrap(), 11, "did not finish");
    refused(
        format!("config,value\n{}", (0..1001).map(|n| format!("c{n},1\n")).collect::<String>()),
        1002,
        "limit",
    );
    Sandbox::new().run("report /dev/zero").exits(2).says("not a text file");
}

#[test]
fn odd_values_are_never_a_silent_nan() {
    let report = of("a,b\n1,2\nNaN,inf\n1.1,2.2\n", "");
    assert!(warns(&report, "2 cells"));
    assert_change(&report, &[], 1.0);
    for table in ["a,b\n0,2\n0,3\n", "a,b\n-1,2\n-2,3\n"] {
        let report = of(table, "--better lower");
        assert!(report["comparisons"].as_array().unwrap().iter().all(|c| c["change"].is_number()));
        assert!(report["measurements"].as_array().unwrap().iter().all(|m| m["value"].is_number()));
        assert_ne!(report["warnings"], serde_json::json!([]), "{table}");
    }
}

#[test]
fn hyperfine_commands_are_configurations_in_a_report_and_workloads_in_a_comparison() {
    let sandbox = Sandbox::new();
    let hyperfine = std::process::Command::new("hyperfine")
        .args(["-N", "--runs", "3", "true", "sleep 0.01", "--export-json"])
        .arg(sandbox.path("real.json"))
        .output();
    assert!(hyperfine.unwrap().status.success());
    let real = json(&sandbox, "report real.json");
    assert_eq!(row(&real, "measurements", &[("config", "sleep 0.01"), ("unit", "s")])["trials"], 3);

    sandbox.write(
        "old",
        r#"{"results": [{"command": "a", "times": [1, 1]}, {"command": "b", "times": [2]}]}"#,
    );
    let run = |seconds| {
        format!(
            r#"{{"time_wall_clock": {{"value": {seconds}, "unit": "second"}}, "exit_code": 0}}"#
        )
    };
    let result =
        |name, seconds| format!(r#"{{"command": "{name}", "measurements": [{}]}}"#, run(seconds));
    sandbox.write(
        "new",
        format!(r#"{{"schema_version": 2, "results": [{}, {}]}}"#, result("b", 5), result("a", 3)),
    );
    let compared = json(&sandbox, "compare old new");
    assert_change(&compared, &[("workload", "a")], 2.0);
    assert_change(&compared, &[("workload", "b")], 1.5);
}

#[test]
fn go_benchmarks_line_up_by_name_and_unit() {
    let sandbox = Sandbox::new();
    let old = text("import/go.txt");
    let new = old.replace("  16 B/op", "  24 B/op");
    sandbox.write("old.txt", &old);
    sandbox.write("new.txt", &new);
    let report = json(&sandbox, "compare old.txt new.txt");
    assert_change(&report, &[("workload", "Push-2"), ("metric", "allocated")], 0.5);
    assert_change(
        &report,
        &[("workload", "Copy/size=4k-2"), ("metric", "hits/op"), ("better", "higher")],
        0.0,
    );

    let both = of(format!("commit: aaa\n{old}commit: bbb\n{new}"), "");
    assert_change(&both, &[("baseline", "aaa"), ("config", "bbb"), ("metric", "allocated")], 0.5);
}

#[test]
fn phoronix_brings_its_state() {
    let report = report(&fixture("import/phoronix.xml"), "");
    assert_change(
        &report,
        &[("workload", "Store: Test: GET"), ("better", "higher"), ("verdict", "slower")],
        -0.2,
    );
    assert_change(&report, &[("workload", "Compile"), ("better", "lower")], 0.1);
    row(&report, "skipped", &[("name", "Render")]);
    let rows = report["states"][0]["rows"].as_array().unwrap();
    let differing =
        rows.iter().filter(|row| row["differs"] == true).map(Value::to_string).collect::<String>();
    assert!(differing.contains("PTI") && differing.contains("xfs"), "{differing}");
}

#[test]
fn lebench_and_pgbench_are_read() {
    let lebench = report(&fixture("import/lebench.csv"), "");
    assert_change(
        &lebench,
        &[("workload", "getpid"), ("metric", "kbest"), ("config", "4.14.11")],
        3.0,
    );
    assert_change(&lebench, &[("workload", "fork child"), ("metric", "kbest")], 0.25);

    let saved = text("import/lebench.csv").replace(',', ";").replace(";0.", ";0,");
    assert_eq!(of(saved, "")["comparisons"], lebench["comparisons"]);

    let runs = text("import/pgbench.txt");
    assert_eq!(
        row(&of(&runs, ""), "measurements", &[("metric", "tps"), ("better", "higher")])["trials"],
        3
    );
    let mixed = of(runs.replacen("clients: 2", "clients: 8", 1), "");
    assert_eq!(row(&mixed, "measurements", &[("workload", "pgbench:clients=2")])["trials"], 2);
}

#[test]
fn sides_take_names_lists_folders_and_standard_input() {
    let sandbox = Sandbox::new();
    for (folder, value) in [("old", 100), ("new", 200)] {
        std::fs::create_dir(sandbox.path(folder)).unwrap();
        sandbox.write(&format!("{folder}/1.txt"), format!("{value}\n"));
        sandbox.write(&format!("{folder}/a=2,b.txt"), format!("{value}\n"));
    }
    for (sides, name, trials) in [
        ("old new", "new", 2),
        ("old/1.txt new/1.txt", "new/1.txt", 1),
        ("old pti=on=new/1.txt pti=on=new/a=2,b.txt", "pti=on", 2),
        ("old x=new/1.txt,./new/1.txt", "x", 1),
    ] {
        let report = json(&sandbox, &format!("compare {sides}"));
        assert_change(&report, &[("config", name)], 1.0);
        assert_eq!(row(&report, "measurements", &[("config", name)])["trials"], trials, "{sides}");
    }
    let input = std::fs::File::open(sandbox.path("new/1.txt")).unwrap();
    let piped = sandbox.command("compare old in=- --format json").stdin(input).output().unwrap();
    assert_change(&crate::support::Ran::from(piped).exits(0).json(), &[("config", "in")], 1.0);
    sandbox.run("compare old").exits(2).says("two sides");
    sandbox.run("compare old x=gone.txt").exits(2).says("cannot read gone.txt");
}

#[test]
fn files_of_old_and_new_releases_line_up() {
    let sandbox = Sandbox::new();
    let runs = text("import/pgbench.txt");
    let old = "transaction type: SELECT only\ntps = 90.0 (including connections establishing)\n\
               tps = 100.0 (excluding connections establishing)\n";
    sandbox.write("old", old);
    sandbox.write("new", &runs);
    let rate = figure(&of(&runs, ""), "measurements", &[("metric", "tps")]);
    assert_change(&json(&sandbox, "compare old new"), &[("metric", "tps")], rate / 100.0 - 1.0);
}
