use super::*;

const SMALL: &str = "pgbench:scale=1,duration=1s";

#[test]
fn every_mode_runs_on_one_private_cluster() {
    let sandbox = Sandbox::new();
    let folder = sandbox.path("my data,ünd 'more'");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("mine"), "kept").unwrap();
    let log = open_log(&sandbox);
    // Notes the server's command line, which has the folder of its cluster.
    let note = script(&sandbox, "note", &format!(r#"echo "$*" >>{log}; exec "$@""#));
    let mut command = sandbox.command(&format!(
        "run {SMALL},apply=server,mode=read,read-write,write --config noted:wrap={note} {ONCE}"
    ));
    command.args(["--set", &format!("dir={}", folder.display())]);
    command.env("LC_ALL", "de_DE.UTF-8").env("LANGUAGE", "de").env("PGPORT", "1");
    command.env("PGOPTIONS", "-c nonsense=1").env("PGSERVICE", "absent");
    let report = Ran::from(command.output().unwrap()).exits(0).json();

    let rows = report["measurements"].as_array().unwrap();
    assert_eq!(rows[0]["metric"], "tps");
    for metric in ["tps", "latency", "latency-p99", "server-cpu", "client-cpu"] {
        let measured = |row: &&Value| row["metric"] == metric && row["config"] == "noted";
        let positive = |row: &&Value| row["value"].as_f64().unwrap() > 0.0;
        assert_eq!(rows.iter().filter(measured).filter(positive).count(), 3, "{metric}");
    }
    let starts = fs::read_to_string(log).unwrap();
    let clusters: Vec<_> = starts.lines().map(|line| line.split("/pg/").next().unwrap()).collect();
    assert!(clusters.len() == 3 && clusters.iter().all(|c| *c == clusters[0]), "{starts}");
    assert!(starts.lines().all(|line| line.contains("-c listen_addresses= -c")), "{starts}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(folder.join("mine")).unwrap(), "kept");
    sandbox.expect_nothing_left();
}

#[test]
fn every_trial_starts_with_an_empty_history() {
    for reset in ["off", "on"] {
        let sandbox = Sandbox::new();
        let log = open_log(&sandbox);
        // pgbench's first six arguments name the connection.
        let count = format!(
            r#"count() {{ "${{1%/*}}/psql" "$2" "$3" "$4" "$5" "$6" "$7" -XAtc \
                 'SELECT count(*) > 0 FROM pgbench_history' >>{log}; }}
            count "$@" && "$@" && count "$@""#
        );
        let count = script(&sandbox, "count", &count);
        let workload = format!("{SMALL},mode=write,apply=client,vacuum-full={reset}");
        let line = format!("run {workload} --config c:wrap={count} --configs c --blocks 2");
        sandbox.run(&line).exits(0);
        assert_eq!(fs::read_to_string(log).unwrap(), "f\nt\nf\nt\n");
    }
}

#[test]
fn failed_transactions_fail_the_trial() {
    let workload = "mode=read-write,clients=8,settings=default_transaction_isolation=serializable";
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&format!("run {SMALL},{workload} --configs default {ONCE}"));
    assert_fails(&ran, "transactions failed");
    sandbox.expect_nothing_left();
}

#[test]
fn a_server_that_dies_shows_its_log() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(&format!("run {SMALL},settings=no_such=1 --configs default {ONCE}"));
    assert_fails(&ran, "unrecognized configuration parameter");
    sandbox.expect_nothing_left();
}

#[test]
fn what_cannot_work_is_refused_before_the_load() {
    let sandbox = Sandbox::new();
    let run = |params| sandbox.run(&format!("run pgbench:{params} --configs default {ONCE}"));
    assert_fails(&run("scale=9999999"), "not enough disk space");
    run("settings=listen_addresses=*").exits(2).says("private");
    // Without root, so that even a broken guard could not drop this machine's cache.
    for (flag, reason) in [("", "add --yes"), ("--yes", "needs root")] {
        let line = format!("run {SMALL},drop-caches=on --configs default {flag} {ONCE}");
        assert_fails(&sandbox.as_ordinary_user(&line).output().unwrap().into(), reason);
    }
}

#[test]
fn no_server_outlives_a_killed_run() {
    for signal in [Signal::INT, Signal::KILL] {
        let line = "run pgbench:scale=1,duration=60s --configs default --blocks 1";
        assert_cleans_up_after(signal, &Sandbox::new(), line, "pgbench");
    }
}
