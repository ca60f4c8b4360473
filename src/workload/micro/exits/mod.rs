//! What a host does for its guests, timed with a small KVM guest that needs no QEMU and no root.

#[cfg(all(linux, target_arch = "x86_64"))]
mod guest;
#[cfg(all(linux, target_arch = "x86_64"))]
mod program;

use super::mechanisms::{EXIT, HOST};
use super::support::pair::{self, CPUS};
use crate::workload::{Builtin, Kind, Param, probe};
#[cfg(all(linux, target_arch = "x86_64"))]
use guest::open;

pub const BUILTINS: &[Builtin] = &[
    probe("kvm-exit", "A VM exit that KVM handles by itself (x86)", EXIT, &[], |args, context| {
        open(Operation::Exit, args, context)
    }),
    probe(
        "kvm-monitor-exit",
        "A VM exit that goes on to the monitor in user space (x86)",
        HOST,
        &[],
        |args, context| open(Operation::MonitorExit, args, context),
    ),
    Builtin {
        name: "kvm-halt",
        summary: "One vCPU wakes another, and halts (x86)",
        moved_by: HOST,
        params: &[CPUS],
        check: pair::check,
        kind: Kind::Probe(|args, context| open(Operation::Halt, args, context)),
    },
    Builtin {
        name: "kvm-ipi",
        summary: "An interrupt from one vCPU to another that is running (x86)",
        moved_by: EXIT,
        params: &[Param { default: "core", ..CPUS }],
        check: pair::check_apart,
        kind: Kind::Probe(|args, context| open(Operation::Interrupt, args, context)),
    },
];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Operation {
    Exit,
    MonitorExit,
    Halt,
    Interrupt,
}

#[cfg(not(all(linux, target_arch = "x86_64")))]
fn open(
    _: Operation,
    _: &crate::workload::Args,
    _: &crate::workload::Context,
) -> anyhow::Result<Box<dyn crate::workload::Probe>> {
    Err(crate::base::error::unavailable("its guest needs KVM on x86-64"))
}
