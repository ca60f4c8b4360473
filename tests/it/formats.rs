//! Each output format, read back by the program that it is meant for.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, repository, row};

/// `slow` takes 50% longer, and serves 20% less.
fn table(workload: &str, config: &str) -> Sandbox {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(["workload", "metric", "config", "value", "unit"]).unwrap();
    for trial in 0..30 {
        for (workload, metric, unit, values) in [
            (workload, "time", "ms", [100.0, 150.0]),
            (workload, "user", "ms", [10.0, 30.0]),
            ("serve", "rate", "req/s", [1000.0, 800.0]),
        ] {
            for (config, value) in ["base", config].into_iter().zip(values) {
                let value = (value * (1.0 + f64::from(trial % 5 - 2) / 1000.0)).to_string();
                writer.write_record([workload, metric, config, &value, unit]).unwrap();
            }
        }
    }
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", writer.into_inner().unwrap());
    sandbox
}

/// The result of `--on vm --configs auto` on the host `vm`, known as `name`. Of 200 ns times
/// `scale`, PTI takes 60 and IBRS 30, of which `stuff` saves 20, and 10 are not explained.
fn breakdown(name: &str, scale: f64) -> String {
    let (pti, ibrs, off) = ("Mitigation: PTI", "Mitigation: IBRS", "Vulnerable");
    let stuff = ["Mitigation: Retpolines", "Mitigation: Stuffing"];
    let design = [
        ("default", Value::Null, "", pti, [ibrs; 2], 200.0),
        ("without-pti", json!({"without": "pti"}), "pti=off", off, [ibrs; 2], 140.0),
        ("without-v2", json!({"without": "ibrs"}), "spectre_v2=off", pti, [off; 2], 170.0),
        ("bare", json!("bare"), "pti=off spectre_v2=off", off, [off; 2], 100.0),
        ("lax", json!({"variant": "ibrs"}), "retbleed=off", pti, [stuff[0], off], 175.0),
        ("stuff", json!({"variant": "ibrs"}), "retbleed=stuff", pti, stuff, 180.0),
    ];
    let (mut configs, mut lines) = (Vec::new(), Vec::new());
    for (machine, (config, role, boot, meltdown, [v2, retbleed], time)) in design.iter().enumerate()
    {
        let params: Vec<&str> = boot.split_whitespace().collect();
        configs
            .push(json!({"name": config, "role": role, "setting": {"boot": {"params": params}}}));
        let files = json!({"meltdown": meltdown, "spectre_v2": v2, "retbleed": retbleed});
        let state = json!({"hostname": "vm", "cpu": {"name": "Xeon"}, "vulnerabilities": files});
        lines.push(json!({"machine": {"name": name, "source": "measured", "state": state}}));
        lines.push(json!({"check": {"name": config, "check": "verified"}}));
        for block in 0..4 {
            let value = time * scale * (1.0 + 1e-6 * ((block + machine) % 4) as f64);
            let metrics =
                json!([{"name": "time", "unit": "ns", "better": "lower", "samples": [value]}]);
            lines.push(
                json!({"trial": {"workload": "getppid", "config": config, "machine": machine,
                "block": block, "metrics": metrics}}),
            );
        }
    }
    let header = json!({"format": "spectax-result", "version": 1, "spectax": "0.1.0",
        "started": "2018-01-03T12:00:00Z", "command": ["run", "--on", "vm", "--machine-name", name],
        "plan": {"configs": configs, "machine": {"name": name}}});
    let end = json!({"end": {"complete": true}});
    [header].iter().chain(&lines).chain([&end]).map(|line| format!("{line}\n")).collect()
}

const MARKUP: &str =
    "<script>a()</script><img src=x onerror=a()>|[a](http://a.invalid) \\\"\x1b[2J\n@all";
const FORMULA: &str = "=cmd|' /C calc'!A0;+1";

fn checker(name: &str) -> Command {
    let found = Command::new(repository("scripts/fetch-checkers")).arg(name).output().unwrap();
    Command::new(Ran::from(found).exits(0).stdout.trim())
}

fn chromium(sandbox: &Sandbox, args: &[&str], page: &str) -> String {
    let output = Command::new("timeout")
        .args([
            "120",
            "chromium",
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--no-proxy-server",
        ])
        .args(["--allow-file-access-from-files", "--host-resolver-rules=MAP * ~NOTFOUND"])
        .arg(format!("--user-data-dir={}", sandbox.path("browser").display()))
        .args(args)
        .arg(sandbox.path(page))
        .output();
    Ran::from(output.unwrap()).exits(0).stdout
}

/// What Chromium shows of report.html: wide and light, wide and dark, and on a phone.
pub fn views(sandbox: &Sandbox) -> Vec<Value> {
    std::fs::copy(repository("tests/fixtures/inspect.html"), sandbox.path("inspect.html")).unwrap();
    let dom = chromium(sandbox, &["--dump-dom"], "inspect.html");
    let found = dom.split_once("<pre id=\"found\">").unwrap().1.split_once("</pre>").unwrap().0;
    let views: Vec<Value> = serde_json::from_str(found).unwrap();
    assert!(views[0]["paper"].as_f64() > Some(0.9) && views[1]["paper"].as_f64() < Some(0.05));
    for view in &views {
        assert_eq!((&view["requests"], &view["links"]), (&0.into(), &Value::Array(Vec::new())));
        assert_eq!(view["overflow"], 0, "the page scrolls sideways");
        assert!(view["contrast"].as_f64() >= Some(4.5), "the contrast is {}", view["contrast"]);
        assert!(view["tags"].as_array().unwrap().iter().all(|tag| tag != "script" && tag != "img"));
        assert!(
            view["attributes"]
                .as_array()
                .unwrap()
                .iter()
                .all(|name| !name.as_str().unwrap().starts_with("on"))
        );
    }
    views
}

#[test]
fn the_page_draws_changes_to_scale_and_keeps_names_as_text() {
    let sandbox = table(MARKUP, &"long".repeat(30));
    sandbox.run("report t.csv -o report.html").exits(0);
    for view in views(&sandbox) {
        let text = view["text"].as_str().unwrap();
        for wanted in ["<script>a()</script>", "+50.0%", "-20.0%", "slower", "150 ms", "imported"] {
            assert!(text.contains(wanted), "no {wanted} in {text}");
        }
        let offset = |row: usize| view["offsets"][row].as_f64().unwrap();
        assert!(
            offset(0) > 50.0 && (offset(0) / offset(1) + 2.5).abs() < 0.1,
            "{}",
            view["offsets"]
        );
    }
}

#[test]
fn the_page_of_a_real_run_has_its_sweep_state_and_command_and_prints() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run pipe-stream:size=64,512,4k --configs default,control --blocks 3 -o r.jsonl")
        .exits(0);
    sandbox.run("report -o report.html").exits(0);
    for view in views(&sandbox) {
        assert_eq!(view["curves"], 3, "two of values, and one of the change");
        for wanted in ["The rest of the state", "Trials over time", "spectax run pipe-stream"] {
            assert!(
                view["text"].as_str().unwrap().contains(wanted),
                "no {wanted} in {}",
                view["text"]
            );
        }
    }
    let pdf = sandbox.path("report.pdf");
    chromium(&sandbox, &[&format!("--print-to-pdf={}", pdf.display())], "report.html");
    let pages =
        String::from_utf8_lossy(&std::fs::read(pdf).unwrap()).matches("/Type /Page\n").count();
    assert!((2..=6).contains(&pages), "{pages} pages");
}

#[test]
fn a_breakdown_in_markdown_has_each_saving_beside_what_it_gives_up() {
    let sandbox = Sandbox::new();
    sandbox.write("r.jsonl", breakdown("db7", 1.0));
    let markdown = sandbox.run("report r.jsonl --format markdown").exits(0).stdout;
    insta::assert_snapshot!(markdown.split_once("## Changes").unwrap().0);
}

#[test]
fn the_page_of_a_fleet_draws_its_breakdown_to_scale_and_names_the_outlier() {
    let sandbox = Sandbox::new();
    for (name, scale) in [("db1", 1.0), ("db2", 1.01), ("db3", 0.99), ("<db4>", 2.0)] {
        sandbox.write(&format!("{name}.jsonl"), breakdown(name, scale));
    }
    sandbox.run("report . -o report.html").exits(0);
    for view in views(&sandbox) {
        let mut text = view["text"].as_str().unwrap();
        for wanted in [
            "retbleed=stuff",
            "The kernel reports no less protection.",
            "retbleed=off",
            "30.0%",
            "+42.9% to +42.9%",
            "Meltdown (CVE-2017-5754): a process can read kernel memory.",
            "not explained",
            "5.0%",
            "all together",
            "+100%",
            "<db4>: Its time in getppid is +99% from the group's median.",
        ] {
            text = text.split_once(wanted).unwrap_or_else(|| panic!("no {wanted} in {text}")).1;
        }
        let offset = |row: usize| view["shares"][row].as_f64().unwrap();
        let (pti, unexplained) = (offset(2) / offset(5), offset(4) / offset(5));
        assert!((unexplained - 10.0 / 190.0).abs() < 0.01, "{}", view["shares"]);
        assert!(offset(0) < 0.0 && (pti - 60.0 / 140.0).abs() < 0.01, "{}", view["shares"]);
    }
}

#[test]
fn a_comparison_leads_with_its_largest_change_and_says_how_to_repeat_it() {
    let sandbox = Sandbox::new();
    for (name, scale) in [("a", 1.0), ("b", 3.0), ("c", 1.5)] {
        sandbox.write(name, breakdown("db7", scale));
    }
    sandbox.run("compare a 'new one=b' c -o r.html --threshold 0.5%").exits(0);
    let page = std::fs::read_to_string(sandbox.path("r.html")).unwrap();
    for wanted in [
        "<h1>Against a, new one is slower in 6 of 6 workloads",
        "<pre>spectax compare a &#39;new one=b&#39; c --threshold 0.5%</pre>",
        "±0.5% is negligible",
    ] {
        assert!(page.contains(wanted), "no {wanted} in {page}");
    }
}

#[test]
fn a_page_of_very_many_rows_stays_small_and_says_so() {
    let sandbox = Sandbox::new();
    let name = "<&>".repeat(100);
    let rows = (0..24_000).map(|n| format!("{name}{},{name}{},{}\n", n / 8, n % 2, 100 + n % 7));
    sandbox.write("t.csv", format!("workload,config,value\n{}", rows.collect::<String>()));
    let page = sandbox.run("report t.csv --format html").exits(0).stdout;
    assert!(page.len() < 5_000_000 && page.contains("Shortened"), "{} bytes", page.len());
}

#[test]
fn no_format_passes_an_escape_sequence_on() {
    let sandbox = table(MARKUP, "slow\u{9b}\u{202e}");
    for format in ["text", "json", "html", "markdown", "csv", "gobench", "prometheus"] {
        let ran = sandbox.run(&format!("report t.csv --format {format} --fail-above 1%")).exits(3);
        assert!(!(ran.stdout + &ran.stderr).contains(['\x1b', '\u{9b}', '\u{202e}']), "{format}");
    }
    let preview = sandbox.run("run --dry-run --format json -- echo \u{9b}").exits(0);
    assert!(!preview.stdout.contains('\u{9b}'));
    assert_eq!(preview.json()["plan"]["workloads"][0]["argv"][1], "\u{9b}");
}

#[test]
fn markdown_has_a_row_for_each_change_and_no_markup_from_names() {
    let markdown = table(MARKUP, "slow").run("report t.csv --format markdown").exits(0).stdout;
    let expected = "| serve | rate (higher is better) | 1000.0 req/s | 800.0 req/s | -20.0% |";
    assert!(markdown.contains(expected), "{markdown}");
    for live in ["<script", "<img", "[a](", "@all", "http://"] {
        assert!(!markdown.contains(live), "{live} in {markdown}");
    }
    let changes = markdown.split_once("## Values").unwrap().0;
    for line in changes.lines().filter(|line| line.starts_with('|')) {
        assert_eq!(line.replace("\\\\", "").replace("\\|", "").matches('|').count(), 8, "{line}");
    }
}

#[test]
fn csv_has_the_figures_of_the_json_and_no_formula() {
    let sandbox = table(FORMULA, "slow");
    let json = sandbox.run("report t.csv --format json").exits(0).json();
    let text = sandbox.run("report t.csv --format csv").exits(0).stdout;
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 6);
    assert_eq!(rows[0]["workload"], "'=cmd|' /C calc'!A0;'+1");
    let serve = row(&json, "comparisons", &[("workload", "serve")]);
    assert_eq!(rows[5]["change"].parse().ok(), serve["change"].as_f64());
    assert_eq!(rows[5]["interval_low"].parse().ok(), serve["interval"][0].as_f64());
}

#[test]
fn benchstat_finds_the_same_changes() {
    let sandbox = table("a b", "host/guest-2");
    sandbox.run("report t.csv -o t.bench").exits(0);
    let output = checker("benchstat")
        .args(["-col", "/config", "-ignore", "/gomaxprocs"])
        .arg(sandbox.path("t.bench"))
        .output();
    let ran = Ran::from(output.unwrap()).exits(0);
    assert_eq!(ran.stderr, "");
    for wanted in [
        "sec/op",
        "150.0m",
        "+50.00%",
        "user-sec/op",
        "+200.00%",
        "-20.00%",
        "n=30",
        "host|guest-2",
    ] {
        assert!(ran.stdout.contains(wanted), "no {wanted} in {}", ran.stdout);
    }
    let again = table("build", "slow");
    again.run("report t.csv -o t.bench").exits(0);
    let again = again.run("report t.bench --format json").exits(0).json();
    let serve = row(
        &again,
        "comparisons",
        &[("workload", "serve"), ("config", "slow"), ("better", "higher")],
    );
    assert!((serve["change"].as_f64().unwrap() + 0.2).abs() < 1e-9);
}

#[test]
fn promtool_accepts_the_metrics() {
    let sandbox = table(MARKUP, "slow");
    sandbox.run("report t.csv -o t.prom").exits(0);
    let metrics = std::fs::File::open(sandbox.path("t.prom")).unwrap();
    Ran::from(checker("promtool").args(["check", "metrics"]).stdin(metrics).output().unwrap())
        .exits(0);
    let text = std::fs::read_to_string(sandbox.path("t.prom")).unwrap();
    let serve = |line: &&str| {
        line.starts_with("spectax_change_ratio{") && line.contains("workload=\"serve\"")
    };
    assert!(text.lines().find(serve).unwrap().ends_with("} -0.2"), "{text}");
}

#[test]
fn output_never_replaces_measurements_or_guesses_a_format() {
    let sandbox = table("build", "slow");
    sandbox.run("report t.csv -o ./t.csv").exits(2).says("holds measurements");
    sandbox.run("report t.csv -o t.pdf").exits(2).says("--format");
    sandbox.run("report t.csv -o gone/t.md").exits(2).says("cannot write gone/t.md");
    assert_eq!(sandbox.run("report t.csv -o T.MD").exits(0).stdout, "");
    assert!(std::fs::read_to_string(sandbox.path("T.MD")).unwrap().starts_with("# spectax"));
    sandbox.run("report t.csv -o /dev/stdout --format json").exits(0).json();
}

#[test]
fn the_gate_knows_which_way_is_worse() {
    let sandbox = Sandbox::new();
    for (values, flags, code) in [
        ("100,111", "", 3),
        ("100,110", "", 0),
        ("100,50", "", 0),
        ("100,89", "--better higher", 3),
        ("100,200", "--better higher", 0),
        ("100,50", "--baseline a --baseline b", 0),
        ("100,50", "--baseline b", 3),
        ("100,90\n101,200\n99,130", "", 0),
        ("100,", "", 1),
    ] {
        sandbox.write("g.csv", format!("a,b\n{values}\n"));
        sandbox.run(&format!("report g.csv --fail-above 10% --better lower {flags}")).exits(code);
    }
    // The user time trebles, but is no main metric.
    table("build", "slow").run("report t.csv --fail-above 60%").exits(0);
}

#[test]
fn redaction_leaves_no_host_user_or_path_in_any_format() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("secret dir")).unwrap();
    let (file, input) = (sandbox.path("secret dir/r.jsonl"), sandbox.write("secret dir/in", ""));
    let (file, input) = (file.display(), input.display());
    let words =
        format!("'{input}' carol@db7.corp.invalid --user=dave /srv/secret/x 10.1.2.3 secret/y.db");
    sandbox.run(&format!("run --configs default --config b:env=D=/home/erin/secret --blocks 3 -o '{file}' -- true {words}")).exits(0);
    let result = std::fs::read_to_string(file.to_string()).unwrap();
    let hostname = regex::Regex::new(r#""(hostname|name)":"[^"]*","(arch|source)""#).unwrap();
    let renamed = hostname.replace_all(&result, r#""$1":"web9.corp.invalid","$2""#);
    std::fs::write(file.to_string(), &*renamed).unwrap();

    let secrets = ["secret", "carol", "dave", "erin", "db7", "web9", "corp", "10.1.2.3"];
    let open = sandbox.run(&format!("report '{file}' --format json")).exits(0);
    assert!(secrets.iter().all(|secret| open.stdout.contains(secret)), "{}", open.stdout);
    for verb in [format!("report '{file}'"), format!("compare 'web9={file}' 'new={file}'")] {
        for format in ["text", "json", "html", "markdown", "csv", "gobench", "prometheus"] {
            let text = sandbox.run(&format!("{verb} --redact --format {format}")).exits(0).stdout;
            let leaked: Vec<_> = secrets.iter().filter(|secret| text.contains(*secret)).collect();
            assert!(leaked.is_empty(), "{leaked:?} in {text}");
        }
    }
    let hidden = sandbox.run(&format!("report '{file}' --redact --format json")).exits(0).json();
    assert_eq!(hidden["comparisons"][0]["change"], open.json()["comparisons"][0]["change"]);
}

#[test]
fn redaction_hides_a_given_machine_name_and_spares_the_place() {
    let sandbox = Sandbox::new();
    sandbox.write("r.jsonl", breakdown("db7", 1.0));
    let hidden = sandbox.run("report r.jsonl --redact --format json").exits(0);
    assert!(!hidden.stdout.contains("db7"), "{}", hidden.stdout);
    let command = &hidden.json()["method"]["command"];
    assert_eq!(command, "spectax run --on vm --machine-name 'host#2' --seed 0");
}

#[test]
fn a_refused_configuration_is_noted_once() {
    let file = repository("tests/fixtures/version-1/result.jsonl");
    let ran = Sandbox::new().run(&format!("report '{}' --format csv", file.display())).exits(0);
    assert_eq!(ran.stderr.matches("no-such-prefix").count(), 1, "{}", ran.stderr);
}

#[test]
fn the_published_schemas_are_current() {
    for name in ["report", "plan"] {
        let path = format!("schemas/{name}.schema.json");
        let printed = Sandbox::new().run(&format!("report --schema {name}")).exits(0).stdout;
        let published = std::fs::read_to_string(repository(&path)).unwrap();
        assert!(printed == published, "run: cargo run -- report --schema {name} > {path}");
    }
}
