//! The named groups of probes.

use super::{exits, primitives, syscalls, virtio};
use crate::workload::Suite;

pub const SUITES: &[Suite] = &[
    Suite {
        name: "quick",
        summary: "The basics, and the primitives of the active mitigations",
        members: quick,
    },
    Suite {
        name: "syscalls",
        summary: "Cheap system calls, made directly, through libc and in 32 bits",
        members: |_| system_calls(),
    },
    Suite {
        name: "kernel",
        summary: "Switches, tasks, memory, files, sockets and polling",
        members: |_| KERNEL.split_whitespace().map(String::from).collect(),
    },
    Suite {
        name: "primitives",
        summary: "The mitigations' instruction sequences, against plain code",
        members: |_| primitives::native().map(String::from).collect(),
    },
    Suite {
        name: "pipes",
        summary: "Both pipe probes, at every distance between two CPUs",
        members: |_| {
            let placed = |name| format!("{name}:cpus=same,sibling,core,socket");
            ["pipe-stream", "pipe-pingpong"].map(placed).into()
        },
    },
    Suite {
        name: "tlb",
        summary: "working-set over sizes and call rates, in small and huge pages",
        members: |_| working_sets(),
    },
    Suite {
        name: "counter-paths",
        summary: "Reads and writes of performance counters, by every path",
        members: |_| counter_paths(),
    },
    Suite {
        name: "exits",
        summary: "A KVM host's work for a guest, timed with a built-in guest",
        members: |_| exits::BUILTINS.iter().map(|entry| entry.name.to_owned()).collect(),
    },
    Suite {
        name: "virtio",
        summary: "In a guest: round trips through a disk and a network card",
        members: |_| virtio::BUILTINS.iter().map(|entry| entry.name.to_owned()).collect(),
    },
];

/// Each mechanism, and the primitive that shows its cost.
const HEADLINES: [(&str, &str); 10] = [
    ("retpoline", "retpoline"),
    ("lfence", "lfence-call"),
    ("return-thunk", "return-thunk"),
    ("safe-ret", "safe-ret"),
    ("verw", "verw"),
    ("bhb-clear", "bhb-clear"),
    ("rsb-fill", "rsb-fill"),
    ("ssbd", "store-forward"),
    ("gds", "gather"),
    ("srbds", "rdrand"),
];

const KERNEL: &str = "
    context-switch  context-switch:between=threads  futex-wake  signal
    fork  fork:mappings=1000  exec  thread-create
    mmap  mmap:size=4M  munmap  munmap:size=4M  page-fault  page-fault:backing=file
    file-read  file-read:size=64k  file-read:size=4M
    file-write  file-write:size=64k  file-write:size=4M
    send  send:size=64k  recv  recv:size=64k
    select  select:fds=1000  poll  poll:fds=1000  epoll  epoll:fds=1000
    io-uring:batch=1  io-uring";

fn quick(active: &[&str]) -> Vec<String> {
    let shown = |name: &&str| HEADLINES.iter().any(|(id, its)| its == name && active.contains(id));
    let basics = ["placebo", "getppid", "pipe-stream", "pipe-pingpong"];
    basics.into_iter().chain(primitives::native().filter(shown)).map(String::from).collect()
}

fn system_calls() -> Vec<String> {
    let mut members = Vec::new();
    for entry in syscalls::BUILTINS {
        members.push(entry.name.to_owned());
        for via in entry.params {
            let others = syscalls::WAYS.iter().filter(|way| **way != via.default);
            members.extend(others.map(|way| format!("{}:{}={way}", entry.name, via.name)));
        }
    }
    members
}

fn working_sets() -> Vec<String> {
    let sets = ["size=64k,1M,16M", "size=16M,huge=on"];
    sets.map(|set| format!("working-set:{set},reads=16,256,4096")).into()
}

fn counter_paths() -> Vec<String> {
    let paths = ["source=perf,access=read,write", "source=msr,access=read,write", "access=none"];
    paths.map(|path| format!("counters:{path},via=direct,helper")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quick_follows_what_is_active() {
        assert_eq!(quick(&["pti"]), ["placebo", "getppid", "pipe-stream", "pipe-pingpong"]);
        assert!(HEADLINES.iter().all(|(id, _)| crate::state::mechanism(id).is_some()));
        assert_eq!(quick(&["ssbd", "bhb-clear"])[4..], ["bhb-clear", "store-forward"]);
    }
}
