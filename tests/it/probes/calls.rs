//! Counts what each probe does, by running it for two lengths and taking the difference.

use std::collections::BTreeMap;
use std::process::Command;

use super::worker;
use crate::support::{Ran, Sandbox, all_processes, eventually};

/// Each probe, and the system calls in one operation. `..` allows the C library some more.
const CALLS: &[(&str, &str)] = &[
    ("placebo", ""),
    ("vdso-clock", ""),
    ("gettimeofday", ""),
    ("gettimeofday:via=raw", "gettimeofday"),
    ("gettimeofday:via=32bit", "32:gettimeofday"),
    ("pipe-stream", "read write"),
    ("pipe-pingpong", "read read write write"),
    ("context-switch", "read write"),
    ("context-switch:between=threads", "read write"),
    ("signal", "kill rt_sigreturn"),
    ("fork", "clone wait4 .."),
    ("fork:mappings=100", "clone wait4 .."),
    ("exec", "execve wait4 .."),
    ("thread-create", "clone .."),
    ("mmap", "mmap munmap"),
    ("munmap", "mmap madvise munmap"),
    ("page-fault", ""),
    ("file-read", "pread64"),
    ("file-write:size=64k", "pwrite64"),
    ("send", "sendto recvfrom"),
    ("recv:size=64k", "sendto recvfrom"),
    ("select:fds=11", "pselect6"),
    ("poll", "ppoll"),
    ("epoll", "epoll_pwait"),
    ("io-uring:batch=1", "io_uring_enter"),
    ("working-set", "getppid"),
    ("retpoline", ""),
    ("counters", "read"),
    ("counters:access=write", "ioctl"),
    ("counters:access=none", ""),
    ("counters:via=helper", "read sendto sendto recvfrom recvfrom"),
];

/// Successful system calls by name, in every process; those of a 32-bit one start with `32:`.
fn traced(workload: &str, count: u64) -> BTreeMap<String, f64> {
    let sandbox = Sandbox::new();
    let mut strace = Command::new("strace");
    strace.args(["-f", "-c", "-U", "name,calls,errors", "-o"]).arg(sandbox.path("summary"));
    worker::run(&mut strace, workload, count);
    let (mut calls, mut mode) = (BTreeMap::new(), "");
    for line in std::fs::read_to_string(sandbox.path("summary")).unwrap().lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let number = |index: usize| words.get(index).and_then(|word| word.parse::<f64>().ok());
        if line.contains("32 bit mode") {
            mode = "32:";
        } else if let Some(made) = number(1).filter(|_| words[0] != "total") {
            let name = format!("{mode}{}", words[0].replace("clone3", "clone"));
            *calls.entry(name).or_default() += made - number(2).unwrap_or(0.0);
        }
    }
    calls
}

/// The calls that `count` more operations make, less set-up and clean-up.
fn calls_in(workload: &str, count: u64) -> BTreeMap<String, f64> {
    let (short, long) = (traced(workload, 2), traced(workload, 2 + count));
    let more =
        |(name, made): (String, f64)| (name.clone(), made - short.get(&name).unwrap_or(&0.0));
    long.into_iter().map(more).collect()
}

#[track_caller]
fn assert_calls(workload: &str, expected: &str) {
    const COUNT: u64 = 64;
    let made = calls_in(workload, COUNT);
    let expected: Vec<&str> = expected.split_whitespace().collect();
    let seen = made.keys().map(String::as_str).filter(|_| !expected.contains(&".."));
    for name in seen.chain(expected.iter().copied()).filter(|name| *name != "..") {
        let wanted = expected.iter().filter(|other| **other == name).count() as u64 * COUNT;
        // A partner may or may not have finished its last call when it is ended.
        let off_by = (made.get(name).unwrap_or(&0.0) - wanted as f64).abs();
        assert!(off_by <= 3.0, "{workload}: expected {wanted} of {name} in {made:?}");
    }
}

#[test]
fn each_probe_makes_the_calls_it_is_named_for_and_no_others() {
    CALLS.iter().for_each(|(workload, expected)| assert_calls(workload, expected));
}

#[test]
fn each_cheap_call_is_made_by_every_route() {
    for name in ["getpid", "getppid", "read", "write", "lseek"] {
        assert_calls(name, name);
        assert_calls(&format!("{name}:via=raw"), name);
        assert_calls(&format!("{name}:via=32bit"), &format!("32:{name}"));
    }
}

#[test]
fn batched_work_enters_the_kernel_once_a_batch() {
    assert_eq!(calls_in("fread", 10 * 4096)["read"], 10.0);
    assert_eq!(calls_in("fwrite", 10 * 4096)["write"], 10.0);
    assert_eq!(calls_in("io-uring:batch=32", 320)["io_uring_enter"], 10.0);
    // Every turn has its wake; the wait is left out when the turn is already back.
    assert!((97.0..=203.0).contains(&calls_in("futex-wake", 100)["futex"]));
}

#[test]
fn lseek_goes_forward_and_back() {
    for via in ["raw", "libc", "32bit"] {
        let workload = format!("lseek:via={via}");
        let log =
            worker::run(Command::new("strace").args(["-f", "-e", "trace=lseek"]), &workload, 4)
                .stderr;
        let moves = log.lines().filter(|line| line.contains("4, SEEK_CUR"));
        let places: Vec<&str> = moves.filter_map(|line| line.split(' ').next_back()).collect();
        assert_eq!(places, ["4", "0", "4", "0"], "{log}");
    }
}

#[test]
fn a_failing_call_is_an_error_and_never_a_time() {
    for (workload, call, fault, message) in [
        ("lseek", "lseek", "error=EIO", "`lseek` failed: Input/output error"),
        ("lseek:via=raw", "lseek", "error=EIO", "`lseek` failed: Input/output error"),
        ("lseek:via=32bit", "lseek", "error=EIO", "`lseek` failed: Input/output error"),
        ("read:via=raw", "read", "retval=0", "`read` returned 0"),
        ("file-write", "pwrite64", "retval=7", "returned 7 where 4096"),
        ("signal", "kill", "retval=0", "signals arrived"),
        ("epoll", "epoll_pwait", "retval=9", "returned 9 where 10"),
        ("fork", "clone", "error=EAGAIN", "`fork` failed"),
        ("munmap", "munmap", "error=EINVAL", "`munmap` failed"),
    ] {
        let mut strace = Command::new("strace");
        strace.args(["-f", "-o", "/dev/null", "-e", &format!("inject={call}:{fault}:when=50+")]);
        let replies =
            Ran::from(worker::add_to(&mut strace, workload, 100).output().unwrap()).stdout;
        let last = replies.lines().last().unwrap();
        assert!(last.contains("\"Err\"") && last.contains(message), "{workload}: {replies}");
    }
}

/// A number that a preloaded library prints as the process exits.
fn at_exit(sandbox: &Sandbox, workload: &str, count: u64, what: &str) -> f64 {
    const COUNTER: &str = r#"
        #include <stdio.h>
        #include <sys/resource.h>
        void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
        static _Atomic long calls;
        void *malloc(size_t n) { calls++; return __libc_malloc(n); }
        void *calloc(size_t n, size_t m) { calls++; return __libc_calloc(n, m); }
        void *realloc(void *p, size_t n) { calls++; return __libc_realloc(p, n); }
        __attribute__((destructor)) static void tell(void) {
            struct rusage used;
            getrusage(RUSAGE_SELF, &used);
            fprintf(stderr, "allocations %ld\nfaults %ld\n", (long)calls, used.ru_minflt);
        }"#;
    let library = sandbox.path("counter.so");
    if !library.exists() {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o"]).arg(&library).arg(sandbox.write("counter.c", COUNTER));
        Ran::from(cc.output().unwrap()).exits(0);
    }
    let said =
        worker::run(sandbox.program("env").env("LD_PRELOAD", library), workload, count).stderr;
    said.lines().rev().find_map(|line| line.strip_prefix(what)?.trim().parse().ok()).unwrap()
}

#[test]
fn no_operation_allocates() {
    let sandbox = Sandbox::new();
    let others = ["getppid", "read:via=raw", "write:via=32bit", "futex-wake", "fread"];
    for workload in CALLS.iter().map(|(workload, _)| *workload).chain(others) {
        let allocations = |count| at_exit(&sandbox, workload, count, "allocations");
        let (few, many) = (allocations(2), allocations(202));
        assert!(few > 0.0 && many - few < 100.0, "{workload}: {few}, then {many}");
    }
}

#[test]
fn each_page_fault_is_one_fault() {
    let sandbox = Sandbox::new();
    for workload in ["page-fault", "page-fault:backing=file"] {
        let faults = |count| at_exit(&sandbox, workload, count, "faults");
        let more = faults(10_001) - faults(1);
        assert!((more - 10_000.0).abs() < 100.0, "{workload}: {more}");
    }
}

/// The processes that are alive in a process group.
fn members(group: u32) -> usize {
    let stats = all_processes().flat_map(|process| std::fs::read_to_string(process.join("stat")));
    let member = |stat: &String| {
        let fields: Vec<&str> = stat.rsplit(')').next().unwrap().split_whitespace().collect();
        fields.len() > 2 && fields[0] != "Z" && fields[2] == group.to_string()
    };
    stats.filter(member).count()
}

#[test]
fn partners_end_when_their_worker_is_killed() {
    use std::os::unix::process::CommandExt;
    for workload in ["pipe-stream", "pipe-pingpong", "counters:via=helper", "getpid:via=32bit"] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.program("env");
        worker::add_to(&mut command, workload, 1_000_000_000).stdout(std::process::Stdio::null());
        let mut worker = command.process_group(0).spawn().unwrap();
        let group = worker.id();
        let reaches = |count| eventually(|| members(group) == count);
        let started = reaches(2);
        worker.kill().unwrap();
        worker.wait().unwrap();
        assert!(started && reaches(0), "{workload}");
    }
}
