//! `report --history`, in each format.

use serde_json::json;

use crate::formats::views;
use crate::support::{Ran, Sandbox, files, repository};

/// Thirty days of a command that takes 25% longer from day 21, when the kernel changes. The files'
/// names are not in the order of their dates.
fn month(workload: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for day in 1..=30 {
        let (kernel, level) = if day < 21 { ("6.1.0", 0.1) } else { ("6.12.0", 0.125) };
        let wall = level * (1.0 + 0.01 * f64::from(day * day).sin());
        let spec = json!({"name": workload, "kind": "command", "argv": ["job"], "metrics": []});
        let state = json!({"kernel": kernel, "vulnerabilities": {"meltdown": "Not affected"}});
        let metrics = json!([{"name": "wall", "unit": "s", "better": "lower", "samples": [wall]}]);
        let lines = [
            json!({"format": "spectax-result", "version": 1, "spectax": "0.1.0", "command": ["run"],
                "started": format!("2018-01-{day:02}T03:00:00Z"),
                "plan": {"workloads": [spec], "configs": [{"name": "default"}]}}),
            json!({"machine": {"name": "ci", "source": "measured", "state": state}}),
            json!({"check": {"name": "default", "check": "verified"}}),
            json!({"trial": {"workload": workload, "config": "default", "machine": 0, "block": 0, "metrics": metrics}}),
            json!({"end": {"complete": true}}),
        ];
        sandbox.write(&format!("{day}.jsonl"), lines.map(|line| format!("{line}\n")).concat());
    }
    sandbox
}

#[test]
fn a_step_is_named_with_its_run_and_what_changed_there() {
    let sandbox = month("=job");
    let history = sandbox.run("report --history . --format json").exits(0).json();
    let [step] = &history["steps"].as_array().unwrap()[..] else { panic!("{history}") };
    assert_eq!([&step["workload"], &step["metric"], &step["config"]], ["=job", "wall", "default"]);
    assert_eq!(step["at"], "2018-01-21T03:00:00Z");
    assert!((step["change"].as_f64().unwrap() - 0.25).abs() < 0.01);
    assert_eq!(step["changed"], json!(["kernel: 6.1.0 → 6.12.0"]));

    insta::assert_snapshot!(sandbox.run("report --history . --fail-above 5%").exits(3).stdout);
    sandbox.run("report --history . --fail-above 30%").exits(0);
    let csv = sandbox.run("report --history . --format csv").exits(0).stdout;
    let row = csv.lines().nth(21).unwrap();
    assert!(
        row.starts_with("2018-01-21T03:00:00Z,./21.jsonl,,'=job,") && row.contains("6.12.0"),
        "{row}"
    );
    let markdown = sandbox.run("report --history . --format markdown").exits(0).stdout;
    assert!(
        markdown.contains("| 2018-01-21 to 2018-01-30 | 10 | 125.0 ms | +25.3% |"),
        "{markdown}"
    );
    sandbox.run("report --history . --format prometheus").exits(2).says("markdown and csv");
}

#[test]
fn the_page_of_a_history_has_a_chart_and_keeps_names_as_text() {
    let sandbox = month("<script>a()</script>");
    sandbox.run("report --history . -o report.html").exits(0);
    for view in views(&sandbox) {
        let text = view["text"].as_str().unwrap();
        for wanted in
            ["<script>a()</script>", "2018-01-21 to 2018-01-30", "6.1.0 → 6.12.0", "runs, by date"]
        {
            assert!(text.contains(wanted), "no {wanted} in {text}");
        }
    }
}

#[test]
fn another_tools_files_are_dated_by_their_names() {
    let sandbox = Sandbox::new();
    let times =
        |seconds: f64| json!({"results": [{"command": "job", "times": [seconds, seconds]}]});
    for day in 1..=8 {
        let seconds = if day < 5 { 1.0 } else { 2.0 } + 0.001 * f64::from(day % 3);
        sandbox.write(&format!("job-2018010{day}.json"), times(seconds).to_string());
    }
    let history = sandbox.run("report --history . --redact --format json").exits(0).json();
    assert_eq!(history["steps"][0]["at"], "2018-01-05T00:00:00Z");
    sandbox.write("undated.json", times(3.0).to_string());
    sandbox.run("report --history .").exits(2).says("undated.json records no date");
}

#[test]
fn the_example_for_ci_keeps_its_runs_and_fails_on_a_regression() {
    let sandbox = Sandbox::new();
    let programs = std::path::Path::new(env!("CARGO_BIN_EXE_spectax")).parent().unwrap();
    let job = |seconds: &str| {
        let mut script = sandbox.program(repository("examples/nightly.sh"));
        script.env("PATH", format!("{}:/usr/bin:/bin", programs.display())).env("W", seconds);
        Ran::from(script.args(["runs", "sh", "-c", "sleep $W"]).output().unwrap())
    };
    job("0.001").exits(0).says("could not tell");
    // Copies with other times stand for later nights, so that this machine's noise decides nothing.
    let first = std::fs::read_to_string(&files(&sandbox.path("runs"))[0]).unwrap();
    std::fs::remove_dir_all(sandbox.path("runs")).unwrap();
    std::fs::create_dir(sandbox.path("runs")).unwrap();
    let samples = regex::Regex::new(r#""samples":\[[^\]]*\]"#).unwrap();
    for night in 0..6 {
        let times = format!(r#""samples":[0.00100{night}]"#);
        sandbox.write(&format!("runs/0{night}.jsonl"), &*samples.replace_all(&first, times));
    }
    job("0.02").exits(3).says("Crossed");
    assert!(files(&sandbox.path("runs")).len() == 7 && sandbox.path("history.html").exists());
}
