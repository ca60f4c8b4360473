//! Round trips from a guest through its monitor's virtio devices, with nothing slow behind them.

#[cfg(linux)]
mod linux;

use super::mechanisms::HOST;
#[cfg(not(linux))]
use super::support::{linux_only as disk, linux_only as network};
use crate::workload::{Builtin, probe};
#[cfg(linux)]
use linux::{disk, network};

pub const BUILTINS: &[Builtin] = &[
    probe("virtio-disk", "In a guest: read 4 KiB from a virtio disk", HOST, &[], disk),
    probe("virtio-net", "In a guest: send a frame by virtio, and receive it", HOST, &[], network),
];

/// The serial number of the probe's disk, which reads as zeros.
pub const DISK_SERIAL: &str = "spectax-probe";
/// The MAC addresses of two network cards that are connected to each other and to nothing else.
pub const CARD_ADDRESSES: [&str; 2] = ["02:73:70:78:00:00", "02:73:70:78:00:01"];
