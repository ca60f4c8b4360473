//! What a real Prometheus and a real node_exporter make of our series. All listen on loopback.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::clusters::Daemon;
use crate::support::{BINARY, Ran, Sandbox, captures, repository, wait_until};

fn fetched(program: &str) -> String {
    let output = Command::new(repository("scripts/fetch-checkers")).arg(program).output().unwrap();
    Ran::from(output).exits(0).stdout.trim().to_owned()
}

/// Starts one of Prometheus's servers on a free port, and gives its address.
fn serve(sandbox: &Sandbox, program: &str, arguments: &[&str]) -> (Daemon, String) {
    let log = sandbox.path(&format!("{program}.log"));
    let mut command = Daemon::command(sandbox, &fetched(program));
    command.arg("--web.listen-address=127.0.0.1:0").args(arguments);
    let daemon = Daemon(command.stderr(File::create(&log).unwrap()).spawn().unwrap());
    let address =
        || captures(r#""Listening on" address=(\S+)"#, &fs::read_to_string(&log).unwrap()).pop();
    wait_until("the server listens", || address().is_some());
    (daemon, address().unwrap())
}

fn get(address: &str, path: &str) -> String {
    let (mut server, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    server.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    server.read_to_string(&mut reply).unwrap();
    reply.split_once("\r\n\r\n").unwrap().1.to_owned()
}

/// The labels and the value of each series in the answer.
fn query(address: &str, query: &str) -> Vec<(Value, f64)> {
    let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let reply = get(address, &format!("/api/v1/query?query={encoded}"));
    let reply: Value = serde_json::from_str(&reply).unwrap_or_default();
    let series =
        |it: &Value| (it["metric"].clone(), it["value"][1].as_str().unwrap().parse().unwrap());
    reply["data"]["result"].as_array().into_iter().flatten().map(series).collect()
}

#[test]
fn node_exporter_serves_every_series_of_several_jobs_files() {
    let sandbox = Sandbox::new();
    let result = repository("tests/fixtures/version-1/result.jsonl");
    let mut written = 0;
    for job in ["a", "b"] {
        sandbox.run(&format!("report '{}' -o {job}.prom", result.display())).exits(0);
        sandbox.run(&format!("estimate -o estimate-{job}.prom -- true")).exits(0);
        for file in [format!("{job}.prom"), format!("estimate-{job}.prom")] {
            written +=
                fs::read_to_string(sandbox.path(&file)).unwrap().matches("\nspectax_").count();
        }
    }
    let only_files = [
        "--collector.disable-defaults",
        "--collector.textfile",
        "--collector.textfile.directory=.",
    ];
    let (_server, address) = serve(&sandbox, "prometheus-node-exporter", &only_files);
    let page = get(&address, "/metrics");
    assert!(page.contains("\nnode_textfile_scrape_error 0"), "{page}");
    assert_eq!(page.matches("\nspectax_").count(), written, "{page}");
}

/// A busy process in a cgroup of its own. Both go when this is dropped.
struct Busy(Option<Daemon>, PathBuf);

impl Busy {
    fn new(sandbox: &Sandbox, name: &str) -> Self {
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        let roots = [r"(?m)^\S+ (\S+) cgroup2 ", r"(?m)^\S+ (\S+) cgroup \S*cpuacct"];
        let root = roots.iter().flat_map(|pattern| captures(pattern, &mounts)).next().unwrap();
        let folder = PathBuf::from(root).join(name);
        fs::create_dir(&folder).unwrap();
        let mut work = Daemon::command(sandbox, "sh");
        work.args(["-c", "while :; do echo >/dev/null; done"]);
        let work = Daemon(work.spawn().unwrap());
        fs::write(folder.join("cgroup.procs"), work.0.id().to_string()).unwrap();
        Self(Some(work), folder)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0 = None;
        let _ = fs::remove_dir(&self.1);
    }
}

#[test]
fn the_manuals_query_names_the_right_pods_however_prometheus_labels_its_target() {
    if !rustix::process::geteuid().is_root() {
        return assert!(std::env::var_os("CI").is_none(), "making cgroups takes root");
    }
    let sandbox = Sandbox::new();
    let id = format!("{:064x}", std::process::id());
    let _pod = Busy::new(&sandbox, &format!("cri-containerd-{id}.scope"));
    let _no_pod = Busy::new(&sandbox, &format!("spectax-test-{}.service", std::process::id()));

    // The kubelet's link is made in a mount namespace of the exporter's own.
    let script = format!(
        "mount -t tmpfs logs /var/log; mkdir /var/log/containers; : >/var/log/containers/db-0_shop_sql-{id}.log
         exec \"$0\" estimate --system --by cgroup --duration 0.3s --listen 127.0.0.1:0"
    );
    let mut command = Daemon::command(&sandbox, "unshare");
    command.args(["--mount", "sh", "-ec", &script, BINARY]).stderr(Stdio::piped());
    let mut exporter = Daemon(command.spawn().unwrap());
    let mut notes = BufReader::new(exporter.0.stderr.take().unwrap()).lines();
    let target = &captures("http://(.*)/", &notes.next().unwrap().unwrap())[0];

    // Service discovery in Kubernetes gives a target the labels of its own pod.
    let job = |honors: bool| {
        let labels = serde_json::json!({"namespace": "spectax-exporter", "pod": "spectax-x7k2p"});
        serde_json::json!({"job_name": format!("honors-{honors}"), "honor_labels": honors,
            "scrape_interval": "1s", "static_configs": [{"targets": [target], "labels": labels}]})
    };
    sandbox.write(
        "prometheus.yml",
        serde_json::json!({"scrape_configs": [job(false), job(true)]}).to_string(),
    );
    let files = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"];
    let (_server, address) = serve(&sandbox, "prometheus", &files);
    let manual = &captures(r"(?m)^(topk\(.*)", include_str!("../../docs/guides/kubernetes.md"))[0];

    for job in ["honors-false", "honors-true"] {
        let ask = |text: &str| query(&address, &text.replace('{', &format!("{{job=\"{job}\",")));
        let watched = || ask("rate(spectax_estimate_watched_seconds_total{}[5m])");
        wait_until("the counters have grown", || {
            watched().iter().any(|it| it.1 > 0.0) && !ask(manual).is_empty()
        });
        let pods = Vec::from_iter(ask(manual).into_iter().map(|(labels, _)| labels.to_string()));
        assert_eq!(pods, [r#"{"pod_name":"db-0","pod_namespace":"shop"}"#], "{job}");
        assert_eq!(ask(r#"spectax_estimate_unknown_mechanisms{cgroup=""}"#), []);
        assert_eq!(ask("spectax_estimate_machine_unknown_mechanisms{}").len(), 1);
    }
    let by_pod =
        r#"count by (pod) (spectax_estimate_cpu_seconds_total{job="honors-true", pod!=""})"#;
    let honored = query(&address, by_pod);
    assert_eq!(Vec::from_iter(honored.iter().map(|it| &it.0["pod"])), ["db-0"]);
}
