//! Load generators as the user's own command, read with no regular expression.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

/// A program that ends with the test.
struct Server(std::process::Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Starts `line` with a free port on loopback in place of `PORT`.
fn serve(sandbox: &Sandbox, line: &str) -> (Server, u16) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let words = shlex::split(&line.replace("PORT", &port.to_string())).unwrap();
    let mut command = sandbox.program(&words[0]);
    let server = Server(command.args(&words[1..]).stdout(Stdio::null()).spawn().unwrap());
    // Looked up, since iperf3 would take a connection for a test.
    let listening = format!("0100007F:{port:04X} 00000000:0000 0A");
    assert!(eventually(|| fs::read_to_string("/proc/net/tcp").unwrap().contains(&listening)));
    (server, port)
}

/// Answers every request with this status, and gives its URL.
fn http(status: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let answer = move |mut stream: TcpStream| {
        let reply = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n");
        while stream.read(&mut [0; 1024]).is_ok_and(|count| count > 0) {
            let _ = stream.write_all(reply.as_bytes());
        }
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(answer));
    url
}

/// The first of `metrics` is a rate, and the others are latencies.
#[track_caller]
fn assert_reads(sandbox: &Sandbox, command: &str, unit: &str, metrics: &[&str]) {
    let report = sandbox.run(&format!("run --configs default {ONCE} -- {command}")).exits(0).json();
    for (index, metric) in metrics.iter().enumerate() {
        let found = row(&report, "measurements", &[("metric", metric)]);
        let (unit, better) = if index == 0 { (unit, "higher") } else { ("ms", "lower") };
        assert!(found["unit"] == unit && found["better"] == better, "{found}");
        assert!(found["value"].as_f64().unwrap() > 0.0, "{found}");
    }
}

#[test]
fn wrk() {
    let (sandbox, wrk) = (Sandbox::new(), "wrk -t1 -c1 -d1s --latency");
    let metrics = ["rate", "latency", "latency-p50", "latency-p99"];
    assert_reads(&sandbox, &format!("{wrk} {}", http("200 OK")), "req/s", &metrics);
    let refused = format!("run --configs default {ONCE} -- {wrk} {}", http("503 Busy"));
    assert_fails(&sandbox.run(&refused), "HTTP status), so its rate is not throughput");
}

#[test]
fn fio() {
    for format in ["normal", "json"] {
        let fio = format!("fio --name=r --size=1M --rw=randread --output-format={format}");
        assert_reads(
            &Sandbox::new(),
            &fio,
            "IOPS",
            &["read-iops", "read-latency", "read-latency-p99"],
        );
    }
}

#[test]
fn sysbench() {
    let metrics = ["rate", "latency", "latency-p95"];
    assert_reads(&Sandbox::new(), "sysbench cpu --events=50 run", "events/s", &metrics);
}

#[test]
fn redis_benchmark() {
    let sandbox = Sandbox::new();
    let (_server, port) = serve(&sandbox, "redis-server --bind 127.0.0.1 --port PORT --save ''");
    let client = format!("redis-benchmark -h 127.0.0.1 -p {port} -n 2000");
    assert_reads(&sandbox, &format!("{client} -t get"), "req/s", &["rate", "latency-p99"]);
    assert_reads(
        &sandbox,
        &format!("{client} -t set,get --csv"),
        "req/s",
        &["set-rate", "get-latency-p50"],
    );
}

#[test]
fn iperf3() {
    let sandbox = Sandbox::new();
    let (_server, port) = serve(&sandbox, "iperf3 --server --bind 127.0.0.1 --port PORT");
    // Its server listens anew after each test, and refuses a client that comes too soon.
    let client = format!("sh -c 'sleep 0.5; iperf3 -c 127.0.0.1 -p {port} -n 4M'");
    assert_reads(&sandbox, &client, "Mbit/s", &["throughput"]);
}

/// Runs `command` once, and checks that its main metric is this one.
#[track_caller]
fn assert_leads(sandbox: &Sandbox, command: &str, [metric, unit, better]: [&str; 3]) {
    let report = sandbox.run(&format!("run --configs default {ONCE} -- {command}")).exits(0).json();
    let found =
        row(&report, "measurements", &[("metric", metric), ("unit", unit), ("better", better)]);
    assert!(found["main"] == true && found["value"].as_f64().unwrap() > 0.0, "{found}");
}

#[test]
fn hackbench() {
    assert_leads(&Sandbox::new(), "hackbench --groups 1 --loops 50", ["time", "s", "lower"]);
}

#[test]
fn stress_ng() {
    let command = "stress-ng --null 1 --null-ops 20000 --timeout 10 --metrics-brief";
    assert_leads(&Sandbox::new(), command, ["rate", "ops/s", "higher"]);
}

#[test]
fn sockperf() {
    let sandbox = Sandbox::new();
    let (_server, port) = serve(&sandbox, "sockperf server --tcp -i 127.0.0.1 -p PORT");
    let client = format!("sockperf ping-pong --tcp -i 127.0.0.1 -p {port} -t 1");
    assert_leads(&sandbox, &client, ["latency", "µs", "lower"]);
}

#[test]
fn parse_names_the_tool_behind_a_script_and_its_rate_is_gated() {
    let sandbox = Sandbox::new();
    sandbox.write("load", "echo Requests/sec: $RATE");
    let configs = "--config a:env=RATE=900 --config b:env=RATE=450 --configs a,b --blocks 4";
    let run = |tool| {
        sandbox
            .run(&format!("run {configs} --fail-above 30% --parse {tool} --format json -- sh load"))
    };
    let report = run("wrk").exits(3).json();
    let rate = row(&report, "comparisons", &[("metric", "rate")]);
    assert!(rate["change"] == -0.5 && rate["main"] == true, "{rate}");
    assert_fails(&run("fio"), "no result of fio");
    run("wkr").exits(2).says("wrk");

    sandbox.write(
        "plan.toml",
        "[[workload]]\nname = 'a'\nrun = 'RATE=7 sh load'\nparse = 'wrk'\n\
        [[workload]]\nname = 'b'\ncommand = 'sysbench cpu --events=5 run'\nparse = 'none'\n",
    );
    let report =
        sandbox.run(&format!("run --plan plan.toml --configs default {ONCE}")).exits(0).json();
    assert_eq!(value(&report, "a", "rate", "default"), 7.0);
    let mut rows = report["measurements"].as_array().unwrap().iter();
    assert!(rows.all(|row| row["workload"] == "a" || row["metric"] != "rate"));
}
