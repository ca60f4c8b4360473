//! Real applications.

mod build;
pub mod command;
mod cpu;
mod daemons;
mod haproxy;
mod packets;
pub mod pgbench;
pub mod service;
mod support;
mod unpack;

pub use daemons::client_warning;
pub use support::disk::default_parent as default_data_folder;
pub use support::program;

use super::{Entry, Suite};

static ENTRIES: [Entry; 6] =
    [pgbench::ENTRY, haproxy::ENTRY, packets::ENTRY, build::ENTRY, unpack::ENTRY, cpu::ENTRY];

pub const SUITES: &[Suite] = &[Suite {
    name: "apps",
    summary: "PostgreSQL, HAProxy, UDP packets, a build, an archive and compute",
    members: |_| {
        let members = [
            "pgbench",
            "pgbench:mode=read-write",
            "haproxy",
            "packets",
            "build",
            "unpack",
            "cpu",
            "cpu:cores=all",
        ];
        members.map(String::from).into()
    },
}];

pub fn entries() -> impl Iterator<Item = &'static Entry> {
    ENTRIES.iter()
}
