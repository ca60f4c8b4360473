//! The kernel's own work: tasks, memory, files, sockets and waiting.

mod pages;
mod pipes;
mod readiness;
mod tasks;
mod transfers;
mod wakeups;

use crate::workload::Entry;

pub const FAMILIES: [&[Entry]; 6] = [
    pipes::ENTRIES,
    wakeups::ENTRIES,
    tasks::ENTRIES,
    pages::ENTRIES,
    transfers::ENTRIES,
    readiness::ENTRIES,
];
