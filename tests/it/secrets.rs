//! Credentials reach no format of any verb, with or without `--redact`.

use crate::support::{Ran, Sandbox, repository, row};

const FORMATS: [&str; 7] = ["text", "json", "html", "markdown", "csv", "gobench", "prometheus"];
/// Every planted credential holds this, in each of its parts.
const MARK: &str = "zqx";

const COMMAND: &str = r#"true postgres://bob:zqx1@db/z 'host=db password=zqx2' -u bob:zqx3
    -H 'Authorization: Bearer zqx4' -H 'Cookie: a=zqx5; b=zqx6' -H 'X-API-Key: zqx7'
    --requirepass zqx8 --token 'zqx9 zqx10' -d '{"password": "zqx11"}'"#;

const SERVICE: &str = r#"
[[workload]]
name = "shop --password=zqx12"
setup = "true redis-server --requirepass zqx13"
run = "MYSQL_PWD='zqx14 zqx15' true mysql -pzqx16"
user = "nobody"

[[workload]]
name = "broken"
run = "echo cannot log in with $DB_PASSWORD or $OUTER_TOKEN >&2; false"

[[config]]
name = "default"

[[config]]
name = "other"
env = { DB_PASSWORD = "zqxsesame" }
"#;

#[track_caller]
fn assert_clean(ran: &Ran, what: &str) {
    let leaks = ran.stdout.lines().chain(ran.stderr.lines()).filter(|line| line.contains(MARK));
    let leaks = Vec::from_iter(leaks);
    assert!(leaks.is_empty(), "{what}: {leaks:#?}");
}

/// Tries each verb that reads `file`, in each of its formats.
#[track_caller]
fn assert_clean_everywhere(sandbox: &Sandbox, file: &str) {
    assert!(std::fs::read_to_string(sandbox.path(file)).unwrap().contains(MARK));
    for verb in [format!("report {file}"), format!("compare a={file} b={file}")] {
        let formats = FORMATS.iter().map(|format| format!("--format {format}"));
        for options in
            formats.chain(["--format html --redact".into(), "--format json --redact".into()])
        {
            let ran = sandbox.run(&format!("{verb} --all {options}")).exits(0);
            assert_clean(&ran, &format!("{verb} {options}"));
        }
    }
}

#[test]
fn credentials_in_a_command_and_its_environment_are_masked() {
    let sandbox = Sandbox::new();
    let options = "--config 'a:env=PGPASSWORD=zqx zqx' --config 'a:wrap=env API_KEY=zqx' \
                   --prepare 'true --password zqx' --blocks 2";
    for more in ["--dry-run", "--dry-run --format json", "-o r.jsonl"] {
        assert_clean(&sandbox.run(&format!("run {options} {more} -- {COMMAND}")).exits(0), more);
    }
    assert_clean_everywhere(&sandbox, "r.jsonl");
    for format in ["text", "json", "html", "csv"] {
        let history = sandbox.run(&format!("report --history r.jsonl --format {format}"));
        assert_clean(&history.exits(0), format);
    }
    let page = sandbox.run("report r.jsonl --format json").stdout;
    assert!(page.contains("postgres://bob:secret#") && page.contains("host=db password=secret#"));
    let hidden = sandbox.run("report r.jsonl --format json --redact").stdout;
    assert!(!hidden.contains("bob"), "{hidden}");
}

#[test]
fn credentials_in_a_service_and_in_what_it_prints_are_masked() {
    let sandbox = Sandbox::new();
    let is_root = rustix::process::geteuid().is_root();
    sandbox
        .write("plan.toml", if is_root { SERVICE.into() } else { SERVICE.replace("user =", "#") });
    let mut run = sandbox.command("run --plan plan.toml --blocks 2 -o r.jsonl");
    let ran = Ran::from(run.output().unwrap()).exits(1).says("cannot log in with ***");
    assert_clean(&ran, "run");
    assert_clean_everywhere(&sandbox, "r.jsonl");
    assert!(!sandbox.run("report r.jsonl --format json --redact").stdout.contains("nobody"));

    let mut run = sandbox.command("run --plan plan.toml --blocks 1 -o outer.jsonl");
    assert_clean(&run.env("OUTER_TOKEN", "zqx-inherited").output().unwrap().into(), "inherited");
    assert_clean(&sandbox.run("report outer.jsonl --format json"), "inherited, later");
}

#[test]
fn credentials_in_imported_files_are_masked_and_their_workloads_stay_apart() {
    let sandbox = Sandbox::new();
    let result = |password: &str, time: f64| {
        let command = format!("curl -u bob:{password} -H 'X-Api-Key: zqx' http://api");
        serde_json::json!({"command": command, "mean": time, "times": [time, time * 1.01, time * 0.99]})
    };
    let results = [result("zqx1", 1.0), result("zqx2", 2.0)];
    sandbox.write("hyperfine.json", serde_json::json!({"results": results}).to_string());
    let rows =
        ["zqx1,a,1", "zqx1,b,2", "zqx2,a,1", "zqx2,b,4"].map(|row| format!("PGPASSWORD={row}\n"));
    sandbox.write("table.csv", format!("workload,config,seconds\n{}", rows.concat().repeat(3)));
    for file in ["hyperfine.json", "table.csv"] {
        assert_clean_everywhere(&sandbox, file);
    }
    let report = sandbox.run("report table.csv --format json").exits(0).json();
    for (workload, change) in [("PGPASSWORD=secret#1", 1.0), ("PGPASSWORD=secret#2", 3.0)] {
        let found = row(&report, "comparisons", &[("workload", workload)])["change"].as_f64();
        assert!((found.unwrap() - change).abs() < 1e-9, "{report:#}");
    }
}

#[test]
fn an_estimate_shows_no_credential_of_its_command() {
    let sandbox = Sandbox::new();
    for format in ["text", "json", "html", "markdown", "prometheus"] {
        let ran = sandbox.run(&format!("estimate --all --format {format} -o saved -- {COMMAND}"));
        assert_clean(&ran.exits(0), format);
    }
    assert!(!std::fs::read_to_string(sandbox.path("saved")).unwrap().contains(MARK));
}

#[test]
fn a_redacted_estimate_names_no_host_path_or_dump() {
    let sandbox = Sandbox::new();
    let program = sandbox.path("zqx-folder/copy");
    std::fs::create_dir(sandbox.path("zqx-folder")).unwrap();
    std::fs::copy("/bin/true", &program).unwrap();
    let dump = std::fs::read(repository("tests/fixtures/boots/6.12_epyc_default.txt")).unwrap();
    sandbox.write("zqx-db1.txt", dump);
    let run = |line: &str| {
        let mut command = sandbox.command(&format!("estimate {line}"));
        Ran::from(command.env("SPECTAX_HOSTNAME", "zqx-host").output().unwrap()).exits(0)
    };
    let others = "--from zqx-db1.txt --cpu Skylake";
    let plain = run(&format!("{others} -o plain -- {}", program.display())).stdout;
    assert!(["zqx-host", "zqx-folder", "zqx-db1"].iter().all(|it| plain.contains(it)), "{plain}");
    for format in ["text", "json", "html", "markdown", "prometheus"] {
        let line = format!("--profile plain {others} --redact --all --format {format} -o hidden");
        assert_clean(&run(&line), format);
    }
    assert!(!std::fs::read_to_string(sandbox.path("hidden")).unwrap().contains(MARK));
}
