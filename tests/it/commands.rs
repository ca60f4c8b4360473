//! The user's own command: its input, its set-up, its exit status and its metrics.

use std::fs;
use std::io::Write;

use crate::support::{Ran, Sandbox, row};

const ONCE: &str = "--configs default --blocks 1 --format json";

fn metric(ran: Ran, name: &str) -> f64 {
    row(&ran.exits(0).json(), "measurements", &[("metric", name)])["value"].as_f64().unwrap()
}

#[test]
fn a_metrics_direction_and_unit_are_kept_for_later_reports() {
    let sandbox = Sandbox::new();
    let line = r"run --config a:env=N=1000 --config b:env=N=150 --blocks 3 -o r.jsonl
                 --metric 'eps=eps (\d+)' --metric 'errors=errors (\d+)' --unit eps=events/s
                 --better eps=higher --better lower -- sh -c 'echo eps $N errors $N'";
    sandbox.run(line).exits(0);
    let report = sandbox.run("report r.jsonl --fail-above 5% --format json").exits(3).json();
    let verdict = |metric| &row(&report, "comparisons", &[("metric", metric)])["verdict"];
    assert_eq!([verdict("eps"), verdict("errors")], ["slower", "faster"]);
    assert_eq!(row(&report, "measurements", &[("metric", "eps")])["unit"], "events/s");
    sandbox.run("report r.jsonl --better eps=lower --main eps --fail-above 5%").exits(0);
    sandbox.run("report r.jsonl --better epz=lower").exits(2).says("did you mean `eps`");
    sandbox.run("run --metric n=1 --unit m=s -- echo 1").exits(2).says("metric of your own `m`");
}

/// That the lines are matched only after the clock has stopped is tested in `launch::output`.
#[test]
fn a_flood_of_matching_lines_does_not_hide_a_regression() {
    let line = "run --config a:env=W=0 --config b:env=W=0.3 --blocks 5 --warmup 0 \
                --metric 'n=^([0-9]+)$' --better higher --fail-above 20% -- sh -c 'sleep $W; seq 100000'";
    Sandbox::new().run(line).exits(3).says("wall");
}

#[test]
fn two_lines_are_compared_with_each_other_or_each_under_the_configurations() {
    let sandbox = Sandbox::new();
    let lines = r"-c 'echo 10' -c 'echo 2,0 | tr -d ,' --metric 'n=\d+' --blocks 2 --format json";
    let report = sandbox.run(&format!("run {lines}")).exits(0).json();
    let found = row(&report, "comparisons", &[("metric", "n"), ("baseline", "echo 10")]);
    assert!(found["config"] == "echo 2,0 | tr -d ," && found["change"] == 1.0, "{found}");

    let report = sandbox.run(&format!("run {lines} --configs default,control")).exits(0).json();
    for workload in ["echo 10", "echo 2,0 | tr -d ,"] {
        row(&report, "comparisons", &[("workload", workload), ("config", "control")]);
    }
    sandbox.run("run getppid -c true -c false").exits(2).says("two runs");
}

#[test]
fn a_redacted_report_hides_the_secrets_of_every_line() {
    let line = "run -c 'true --password one' -c 'true --token two-secrets' --blocks 2 --redact \
                --prepare 'true --password hunter2' --input private/in --format json";
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("private")).unwrap();
    sandbox.write("private/in", "");
    let text = sandbox.run(line).exits(0).stdout;
    for secret in ["password one", "two-secrets", "hunter2", "private/in"] {
        assert!(!text.contains(secret), "{secret} in {text}");
    }
}

#[test]
fn prepare_comes_before_every_run_and_warm_ups_are_counted() {
    for (warmup, runs) in [("", 3), ("--warmup 0", 2), ("--warmup 3", 5)] {
        let sandbox = Sandbox::new();
        let line = format!(
            "run --configs default --blocks 2 {warmup} --prepare 'echo p >>log' -c 'echo r >>log'"
        );
        sandbox.run(&line).exits(0);
        assert_eq!(fs::read_to_string(sandbox.path("log")).unwrap(), "p\nr\n".repeat(runs));
    }
    Sandbox::new().run("run --prepare 'exit 4' -- true").exits(1).says("`prepare`");
}

#[test]
fn every_run_reads_the_whole_input() {
    let sandbox = Sandbox::new();
    let input = sandbox.write("in.txt", "a\nb\nc\n");
    let line = |flags| format!(r"run {ONCE} --metric 'lines=\d+' {flags} -- wc -l");
    assert_eq!(metric(sandbox.run(&line("--input in.txt")), "lines"), 3.0);
    sandbox.run(&line("--input absent")).exits(2).says("cannot read the input absent");
    sandbox.run(&line("--input .")).exits(2).says("must be a file");

    let redirected = sandbox.command(&line("")).stdin(fs::File::open(input).unwrap()).output();
    let redirected = Ran::from(redirected.unwrap());
    assert!(redirected.json()["method"]["command"].to_string().contains("run --input /"));
    assert_eq!(metric(redirected, "lines"), 3.0);
    let (pipe, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"a\n").unwrap();
    Ran::from(sandbox.command(&line("")).stdin(pipe).output().unwrap()).says("--input FILE");
}

#[test]
fn only_an_accepted_status_counts_as_success() {
    let run = |rest| Sandbox::new().run(&format!("run {ONCE} {rest}"));
    run("--accept-exit 1,7 -c 'exit 7;'").exits(0);
    run("--accept-exit 1 -c 'exit 7;'").exits(1).says("exit status: 7");
}

#[test]
fn a_pipeline_fails_when_any_stage_does() {
    let sandbox = Sandbox::new();
    for key in ["command", "run"] {
        let plan = format!("[[workload]]\nname = 'x'\n{key} = 'gzip -c nosuch.txt | wc -c'");
        sandbox.write("plan.toml", plan);
        sandbox.run(&format!("run --plan plan.toml {ONCE}")).exits(1).says("nosuch.txt");
    }
    sandbox.run(&format!("run {ONCE} -c 'yes | head -1'")).exits(0);
}

#[test]
fn a_scan_gives_a_workload_for_each_value() {
    let sandbox = Sandbox::new();
    let plan = "[[workload]]\nname = 'echo'\ncommand = 'echo {n}'\nparameters = { n = ['1..3', 8] }\n\
                metric = [{ name = 'n', regex = '\\d+' }]";
    sandbox.write("plan.toml", plan);
    for source in ["--plan plan.toml", r"--set n=1..3,8 --metric 'n=\d+' -- echo {n}"] {
        let report = sandbox.run(&format!("run {ONCE} {source}")).exits(0).json();
        let rows = report["measurements"].as_array().unwrap().iter();
        let values: Vec<_> = rows.filter(|it| it["metric"] == "n").map(|it| &it["value"]).collect();
        assert_eq!(values, [1.0, 2.0, 3.0, 8.0]);
    }
    sandbox.run("run --set m=1,2 -- echo {n}").exits(2).says("`m`");
    sandbox.run("run --set n=1..99999999999 -- echo {n}").exits(2).says("10000 steps");
}
