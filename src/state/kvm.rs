//! Reads KVM's statistics of each running guest from debugfs, which adds no overhead to the guest.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::process::find_process;

const FOLDER: &str = "/sys/kernel/debug/kvm";

/// Counts of VM exits, summed over all the vCPUs of one or more guests.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Exits {
    pub all: u64,
    /// The exits that were passed on to the virtual machine monitor in user space, such as QEMU.
    pub to_monitor: u64,
    /// The entries into a guest that flushed the L1 data cache.
    pub l1d_flushes: u64,
}

impl Exits {
    pub fn merge(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            all: with(self.all, other.all),
            to_monitor: with(self.to_monitor, other.to_monitor),
            l1d_flushes: with(self.l1d_flushes, other.l1d_flushes),
        }
    }
}

#[derive(Debug)]
pub struct Statistics {
    folder: PathBuf,
    _mount: Option<OwnedFd>,
}

impl Statistics {
    pub fn open() -> Self {
        #[cfg(linux)]
        if Path::new("/sys/module/kvm").exists()
            && !Path::new(FOLDER).exists()
            && let Ok(mount) = super::tracepoint::private_mount("debugfs")
        {
            let folder = format!("/proc/self/fd/{}/kvm", std::os::fd::AsRawFd::as_raw_fd(&mount));
            return Self { folder: folder.into(), _mount: Some(mount) };
        }
        Self { folder: Path::new(FOLDER).into(), _mount: None }
    }

    /// The names of the running guests. Each is `THREAD-DESCRIPTOR`, after the thread that created
    /// the guest and the file descriptor that it got.
    pub fn guests(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    /// Reads a guest's counters. The files are not kept open, since that would keep the guest in
    /// memory after it has ended.
    pub fn exits(&self, guest: &str) -> Option<Exits> {
        let read = |name| -> io::Result<u64> {
            let text = std::fs::read_to_string(self.folder.join(guest).join(name))?;
            text.trim().parse().map_err(io::Error::other)
        };
        // `fpu_reload` counts the returns to user space, because the FPU state is restored once for
        // each KVM_RUN. `io_exits` would also count exits that the kernel handles.
        let (all, to_monitor) = (read("exits").ok()?, read("fpu_reload").ok()?);
        Some(Exits { all, to_monitor, l1d_flushes: read("l1d_flush").unwrap_or(0) })
    }
}

/// The id of the process that runs `guest`. The descriptor is checked, because in a PID namespace
/// the thread id in the guest's name may belong to another task.
pub fn monitor_of(guest: &str) -> Option<u32> {
    let (thread, descriptor) = guest.split_once('-')?;
    let target = std::fs::read_link(format!("/proc/{thread}/fd/{descriptor}")).ok()?;
    find_process(thread.parse().ok()?).ok().filter(|_| target == Path::new("anon_inode:kvm-vm"))
}
