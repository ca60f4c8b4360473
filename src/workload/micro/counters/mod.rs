//! The latency of single reads and writes of a performance counter.

#[cfg(linux)]
mod access;
#[cfg(linux)]
mod distribution;
#[cfg(linux)]
mod timing;

#[cfg(linux)]
use timing::open;

use super::mechanisms::SWITCH;
#[cfg(not(linux))]
use super::support::linux_only as open;
use super::support::pair::{self, CPUS};
use crate::workload::{Builtin, Kind, Type, param};

pub const BUILTINS: &[Builtin] = &[Builtin {
    name: "counters",
    summary: "Single accesses to a performance counter, each timed alone",
    moved_by: SWITCH,
    params: &[
        param(
            "source",
            Type::Choice(&["perf", "msr"]),
            "perf",
            "A `perf` event, or a counter register through the `msr` device",
        ),
        param(
            "access",
            Type::Choice(&["read", "write", "none"]),
            "read",
            "`read` the counter, `write` it, or do `none` to time the timing itself",
        ),
        param(
            "via",
            Type::Choice(&["direct", "helper"]),
            "direct",
            "Make the access `direct`, or ask a `helper` process over a Unix socket",
        ),
        CPUS,
    ],
    check: pair::check,
    kind: Kind::Probe(open),
}];
