//! What the watcher counts, checked in the profiles of programs whose calls are known.
#![cfg(target_os = "linux")]

use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::{Ran, Sandbox, row, wait_until};

/// Does the work that its argument names. Some kinds wait for their input to end, and print a total.
const PROGRAM: &str = r#"
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#define APART __attribute__((noinline))

static volatile long sink;
static void compute(long steps) { for (long i = 0; i < steps; i++) sink += i; }
APART void chatty(int in) { char bytes[16]; for (int i = 0; i < 9; i++) sink += read(in, bytes, 16); }
APART void slow(int out) { compute(20000); sink += write(out, "x", 1); }

static void *worker(void *unused) {
    for (int i = 0; i < 20; i++) compute(100000), usleep(50000);
    return 0;
}

int main(int count, char **words) {
    char buffer[4096];
    if (!strcmp(words[1], "callers")) {
        int in = open("/dev/zero", O_RDONLY), out = open("/dev/null", O_WRONLY);
        for (int i = 0; i < 15000; i++) chatty(in), slow(out);
    } else if (!strcmp(words[1], "short-reads")) {
        int ends[2];
        pipe(ends);
        for (int i = 0; i < 60000; i++) write(ends[1], buffer, 7), read(ends[0], buffer, 4096);
    } else if (!strcmp(words[1], "populate")) {
        char *plain = mmap(0, 4096 * 300, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int i = 0; i < 300; i++) plain[4096 * i] = 1;
        for (int i = 0; i < 100; i++)
            mmap(plain, 4096 * 100, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0);
    } else if (!strcmp(words[1], "threads")) {
        pthread_t threads[200];
        read(0, buffer, 1);
        for (int i = 0; i < 200; i++) pthread_create(threads + i, 0, worker, 0);
        for (int i = 0; i < 200; i++) pthread_join(threads[i], 0);
        printf("%f", (double)clock() / CLOCKS_PER_SEC);
    } else {
        long calls = 0;
        read(0, buffer, 1);
        while (clock() < CLOCKS_PER_SEC * 3 / 2)
            for (int i = 0; i < 1000; i++) syscall(SYS_getppid), compute(1000), calls++;
        printf("%ld", calls);
        fflush(stdout);
        usleep(300000);
    }
}"#;

/// Only root may count system calls. CI must therefore run as root.
fn can_count() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    assert!(is_root || std::env::var_os("CI").is_none(), "CI must run this test as root");
    is_root
}

/// A sandbox in which `line` has built the program `name` from `source`.
fn built(name: &str, source: &str, line: &str) -> Sandbox {
    let (sandbox, words) = (Sandbox::new(), shlex::split(line).unwrap());
    sandbox.write(name, source);
    Ran::from(sandbox.program(&words[0]).args(&words[1..]).output().unwrap()).exits(0);
    sandbox
}

fn with_program() -> Sandbox {
    built("work.c", PROGRAM, "cc -O2 -w -fomit-frame-pointer -pthread -o work work.c")
}

fn saved(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&std::fs::read(sandbox.path("saved")).unwrap()).unwrap()
}

fn profile(sandbox: &Sandbox, options: &str) -> Value {
    sandbox.run(&format!("estimate -o saved {options}")).exits(0);
    saved(sandbox)
}

/// Ends its process when dropped.
struct Started(Child);

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn start(command: &mut Command) -> Started {
    Started(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
}

/// Watches `./work KIND` by its id, from before it begins until it exits. Gives the profile, and the
/// number that the program printed.
fn watched_to_the_end(kind: &str) -> (Value, f64) {
    let sandbox = with_program();
    let mut subject = start(sandbox.program("./work").arg(kind));
    let line = format!("estimate -o saved --duration 5m --pid {}", subject.0.id());
    let watcher = sandbox.command(&line).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("spectax waits for the exit", || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", watcher.id())).unwrap().flatten();
        open.flat_map(|fd| fd.path().read_link()).any(|to| to.to_string_lossy().contains("pidfd"))
    });
    subject.0.stdin.take();
    let printed = std::io::read_to_string(subject.0.stdout.take().unwrap()).unwrap();
    drop(subject);
    Ran::from(watcher.wait_with_output().unwrap()).exits(0);
    (saved(&sandbox), printed.parse().unwrap())
}

#[test]
fn calls_that_proc_does_not_show_are_counted_in_windows_and_scaled_up() {
    if can_count() {
        let (found, truth) = watched_to_the_end("steady");
        let [calls, share] = ["syscalls", "counted_share"].map(|key| &found["counts"][key]);
        assert!(share.as_f64().unwrap() < 0.5, "{found:#}");
        // Other tests disturb this one, so a wide interval is no failure. A false one is.
        let allowed = 0.15 + found["syscall_error"].as_f64().unwrap();
        assert!((calls.as_f64().unwrap() / truth - 1.0).abs() < allowed, "{truth}: {found:#}");
    }
}

#[test]
fn a_process_with_many_threads_keeps_its_work_when_it_exits() {
    let (found, truth) = watched_to_the_end("threads");
    let [cpu, switches] = ["cpu_seconds", "context_switches"].map(|key| &found["counts"][key]);
    // Only the moments after the last reading can be lost, which last longer on a busy machine.
    assert!((0.6..1.15).contains(&(cpu.as_f64().unwrap() / truth)), "{truth}: {found:#}");
    assert!(switches.as_u64() > Some(200 * 10), "{found:#}");
}

#[test]
fn pages_that_the_kernel_maps_in_advance_are_no_faults() {
    if can_count() {
        let counts = &profile(&with_program(), "-- ./work populate")["counts"];
        assert!((300..600).contains(&counts["page_faults"].as_u64().unwrap()), "{counts:#}");
        assert!(counts["faults_in_kernel"].as_u64() >= Some(100 * 100), "{counts:#}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_read_has_the_size_that_it_got_even_with_no_memory_to_lock() {
    if can_count() {
        let sandbox = with_program();
        // Each user may lock some memory for perf events, and other tests use up root's.
        let kept = "+sys_admin,+sys_ptrace,+dac_override";
        let limited =
            format!("--reuid=54321 --inh-caps={kept} --ambient-caps={kept} prlimit --memlock=0");
        let mut command = sandbox.program("setpriv");
        command
            .args(limited.split(' '))
            .arg(crate::support::BINARY)
            .args("estimate --by caller -o saved -- ./work short-reads".split(' '));
        Ran::from(command.output().unwrap()).exits(0);
        assert_eq!(
            row(&saved(&sandbox), "calls", &[("name", "read"), ("kind", "pipe")])["bytes"],
            7
        );
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_programs_calls_have_their_own_names() {
    // Number 64 is `getppid` here, and `semget` in a 64-bit program.
    let source = ".globl _start; _start: mov $5000, %esi; 1: mov $64, %eax; int $0x80; dec %esi; \
                  jnz 1b; mov $1, %eax; xor %ebx, %ebx; int $0x80\n";
    if can_count() {
        let sandbox = built("old.s", source, "cc -m32 -nostdlib -static -o old old.s");
        let calls = &profile(&sandbox, "-- ./old")["calls"];
        assert!(calls.as_array().unwrap().len() == 1 && calls[0]["name"] == "getppid", "{calls:#}");
    }
}

#[test]
fn a_set_group_id_program_is_not_taken_to_make_no_calls() {
    if can_count() {
        let sandbox = Sandbox::new();
        let install = "-m 2755 -g 54321 /bin/dd copy".split(' ');
        Ran::from(sandbox.program("install").args(install).output().unwrap()).exits(0);
        let counts =
            &profile(&sandbox, "-- ./copy if=/dev/zero of=/dev/null bs=1 count=5000")["counts"];
        // The counters stay on where the file system ignores the set-group-ID bit.
        assert!(counts["syscalls"].as_u64().is_none_or(|calls| calls >= 10_000), "{counts}");
        assert!(counts["reads_and_writes"].as_u64() >= Some(10_000), "{counts}");
    }
}

#[test]
fn several_processes_are_ranked_by_family_and_one_family_by_process() {
    let copy = "dd if=/dev/zero of=/dev/null bs=1 count=1000M";
    let copying = start(Command::new("sh").args(["-c", &format!("exec {copy}")]));
    let computing = start(Command::new("sh").args(["-c", "while :; do :; done"]));
    let (sandbox, ids) = (Sandbox::new(), [copying.0.id(), computing.0.id()]);
    // A dump, so that there is something to rank whatever this machine has active.
    let dump = crate::support::repository("tests/fixtures/boots/6.12_skylake-server_default.txt");
    let names = |options: &str| {
        let line = format!("estimate --format json --from {} {options}", dump.display());
        let groups = sandbox.run(&line).exits(0).json()["groups"].take();
        Vec::from_iter(
            groups.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().to_owned()),
        )
    };
    let found = names(&format!("--duration 1s --pid {} --pid {}", ids[1], ids[0]));
    assert_eq!(found, [format!("dd ({})", ids[0]), format!("sh ({})", ids[1])]);
    let found =
        names(&format!("--by process --duration 1s -- sh -c '{copy} & while :; do :; done'"));
    assert!(
        found.len() == 2 && found[0].starts_with("dd (") && found[1].starts_with("sh ("),
        "{found:?}"
    );
}

/// The share of the sampled calls that have a function whose name contains each of `names`, in
/// that order, in their stack.
#[track_caller]
fn share_through(found: &Value, names: &[&str]) -> f64 {
    let callers = found["callers"].as_array().unwrap();
    let samples = |caller: &Value| caller["call"]["samples"].as_f64().unwrap();
    let passes = |caller: &&Value| {
        let mut stack = caller["stack"].as_array().unwrap().iter().flat_map(Value::as_str);
        names.iter().all(|name| stack.any(|function| function.contains(name)))
    };
    callers.iter().filter(passes).map(samples).sum::<f64>()
        / callers.iter().map(samples).sum::<f64>()
}

#[test]
fn the_function_that_makes_the_calls_gets_the_samples_and_not_the_one_that_takes_the_time() {
    if can_count() {
        let found = profile(&with_program(), "--exact --by caller -- ./work callers");
        assert!(
            (0.85..0.95).contains(&share_through(&found, &["main", "chatty", "read"])),
            "{found:#}"
        );
        assert!(share_through(&found, &["main", "slow", "write"]) > 0.05, "{found:#}");
    }
}

#[test]
fn callers_are_named_in_rust_without_frame_pointers_and_in_stripped_go() {
    let rust = r#"#[inline(never)] fn log_line(out: &mut std::fs::File) { std::io::Write::write_all(out, b"secret").unwrap() }
        fn main() { let mut out = std::fs::File::create("/dev/null").unwrap(); for _ in 0..200_000 { log_line(&mut out) } }"#;
    let go = "package main\nimport \"os\"\n//go:noinline\nfunc logLine(out *os.File) { out.WriteString(\"secret\") }\n\
              func main() { out, _ := os.Create(\"/dev/null\"); for i := 0; i < 200000; i++ { logLine(out) } }";
    for (file, source, line, names) in [
        (
            "app.rs",
            rust,
            "rustc -O -C force-frame-pointers=no app.rs",
            ["app::main", "app::log_line"],
        ),
        ("app.go", go, "go build -ldflags=-s -o app app.go", ["main.main", "main.logLine"]),
    ] {
        if can_count() {
            let found = profile(&built(file, source, line), "--by caller -- ./app");
            assert!(share_through(&found, &names) > 0.9, "{found:#}");
            assert!(!found.to_string().contains("secret"));
        }
    }
}

/// The program has its own root, process ids and `/tmp`, and calls through code that it generated.
#[test]
#[cfg(target_arch = "x86_64")]
fn callers_are_named_in_a_container_and_from_its_perf_map() {
    let source = r#"
        #include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int helper(void) { return getppid() + 1; }
        int main(void) {
            char *code = mmap(0, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            /* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
            memcpy(code, "\x55\x48\x89\xe5\xff\xd7\x5d\xc3", 8);
            for (int i = 0; i < 200000; i++) ((void (*)(void *))code)(helper);
            fprintf(fopen("/tmp/perf-1.map", "w"), "%lx 8 Script.run(int)\n", (long)code);
        }"#;
    if can_count() {
        let sandbox = built("jit.c", source, "cc -O2 -static -o jit jit.c");
        let found = profile(&sandbox, "--by caller -- unshare --pid --fork --mount --root=. /jit");
        std::fs::remove_file(sandbox.path("tmp/perf-1.map")).unwrap();
        assert!(share_through(&found, &["main", "Script.run(int)", "helper"]) > 0.9, "{found:#}");
    }
}
