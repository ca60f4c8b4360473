//! The cheapest calls there are, where the way into the kernel is nearly all of the cost.

use std::hint::black_box;
use std::io;

use super::repeat::{no_check, repeat};
use crate::workload::{Entry, Kind};

pub const ENTRIES: &[Entry] = &[
    Entry {
        name: "placebo",
        summary: "An empty function call; never enters the kernel",
        moved_by: &[],
        params: &[],
        check: no_check,
        kind: Kind::Probe(|_, _| repeat(|| io::Result::Ok(nothing())).ready()),
    },
    Entry {
        name: "getppid",
        summary: "The cheapest system call: into the kernel and out again",
        moved_by: &["pti"],
        params: &[],
        check: no_check,
        kind: Kind::Probe(|_, _| repeat(getppid).ready()),
    },
];

#[inline(never)]
fn nothing() {
    black_box(());
}

#[inline(always)]
fn getppid() -> io::Result<()> {
    // SAFETY: it takes no arguments.
    if unsafe { libc::getppid() } < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
