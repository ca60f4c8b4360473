//! Reads the kernel's resource counters for the machine and for a process, which needs no
//! privilege.

use std::collections::BTreeMap;

use procfs_core::FromRead;
use procfs_core::process::Stat;

use super::KernelFiles;
use super::process::{numbered, proc_number, threads_in};
use super::stat::seconds;
use crate::base::input::read_value;

/// The resources that a process or the whole machine has used. Times are in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub user: f64,
    pub system: f64,
    /// The part of `user` that was spent inside KVM guests.
    pub guest: f64,
    pub switches: u64,
    pub faults: u64,
    pub interrupts: u64,
    /// Not a total: the machine's online CPUs, or 0 for a process.
    pub cpus: usize,
    /// The I/O counters. They are `None` for the whole machine, and for another user's process.
    pub io: Option<Io>,
    /// The resident memory in bytes at the time of the reading. Unlike the counters, it does not
    /// accumulate.
    pub resident: u64,
}

/// Counts of the system calls in the `read` and `write` families, and of the bytes read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Io {
    pub reads: u64,
    pub writes: u64,
    pub bytes_read: u64,
}

impl Io {
    fn of(task: &str) -> Option<Self> {
        let text = read_value(format!("/proc/{task}/io"))?;
        let [reads, writes, bytes] = ["syscr", "syscw", "rchar"].map(|key| proc_number(&text, key));
        Some(Self { reads: reads?, writes: writes?, bytes_read: bytes? })
    }

    /// The I/O of the children that this process has waited for. It includes the I/O of this
    /// process's other threads.
    pub fn of_own_children() -> Option<Self> {
        let (all, own) = Self::of("self").zip(Self::of("thread-self"))?;
        Some(all.merge(own, u64::saturating_sub))
    }

    pub fn calls(self) -> u64 {
        self.reads + self.writes
    }

    fn merge(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            reads: with(self.reads, other.reads),
            writes: with(self.writes, other.writes),
            bytes_read: with(self.bytes_read, other.bytes_read),
        }
    }
}

impl Usage {
    pub fn of_machine() -> Option<Self> {
        let stat = KernelFiles::live().stat()?;
        let memory = read_value("/proc/vmstat")?;
        let pages = proc_number(&memory, "nr_anon_pages")? + proc_number(&memory, "nr_mapped")?;
        Some(Self {
            user: stat.all.user,
            system: stat.all.system + stat.all.interrupts,
            guest: stat.all.guest,
            switches: stat.context_switches,
            faults: proc_number(&memory, "pgfault")?,
            interrupts: stat.interrupts,
            cpus: stat.cpus.len(),
            io: None,
            resident: pages * rustix::param::page_size() as u64,
        })
    }

    pub fn cpu(self) -> f64 {
        self.user + self.system
    }

    pub fn since(self, start: Self) -> Self {
        Self { resident: self.resident, ..self.merge(start, -1.0, u64::saturating_sub) }
    }

    pub fn plus(self, other: Self) -> Self {
        let sum = self.merge(other, 1.0, u64::saturating_add);
        Self { io: sum.io.or(other.io), ..sum }
    }

    /// The CPU time, the faults, and the reads and writes, each multiplied by `factor`.
    pub fn times(self, factor: f64) -> Self {
        let scaled = |count: u64| (count as f64 * factor).round() as u64;
        let io = self.io.map(|Io { reads, writes, bytes_read }| Io {
            reads: scaled(reads),
            writes: scaled(writes),
            bytes_read: scaled(bytes_read),
        });
        let (user, system) = (self.user * factor, self.system * factor);
        Self { user, system, faults: scaled(self.faults), io, ..Self::default() }
    }

    fn merge(self, other: Self, sign: f64, with: fn(u64, u64) -> u64) -> Self {
        Self {
            user: (self.user + sign * other.user).max(0.0),
            system: (self.system + sign * other.system).max(0.0),
            guest: (self.guest + sign * other.guest).max(0.0),
            switches: with(self.switches, other.switches),
            faults: with(self.faults, other.faults),
            interrupts: with(self.interrupts, other.interrupts),
            cpus: self.cpus,
            io: self.io.map(|io| io.merge(other.io.unwrap_or_default(), with)),
            resident: self.resident.max(other.resident),
        }
    }
}

#[derive(Debug, Clone)]
pub struct ProcessUsage {
    pub name: String,
    pub parent: u32,
    /// The time when the process started, in seconds since the machine booted.
    pub started: f64,
    /// Includes the children that it has waited for. It has no context switches, which the kernel
    /// shows only for each thread.
    pub usage: Usage,
    /// The part of the faults that came from those children.
    pub children_faults: u64,
}

impl ProcessUsage {
    pub fn of(pid: u32) -> Option<Self> {
        let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
        let usage = Usage {
            user: seconds(stat.utime.saturating_add_signed(stat.cutime)),
            system: seconds(stat.stime.saturating_add_signed(stat.cstime)),
            guest: seconds(stat.guest_time.unwrap_or(0)),
            switches: 0,
            faults: stat.minflt + stat.majflt + stat.cminflt + stat.cmajflt,
            interrupts: 0,
            cpus: 0,
            io: Io::of(&pid.to_string()),
            resident: stat.rss * rustix::param::page_size() as u64,
        };
        let (parent, started) = (stat.ppid.unsigned_abs(), seconds(stat.starttime));
        let children_faults = stat.cminflt + stat.cmajflt;
        Some(Self { name: stat.comm, parent, started, usage, children_faults })
    }
}

/// The id of each living thread of a process, and its context switches.
pub fn switches_by_thread(pid: u32) -> Vec<(u32, u64)> {
    let of_thread = |tid| {
        let status = read_value(format!("/proc/{pid}/task/{tid}/status"))?;
        let voluntary = proc_number(&status, "voluntary_ctxt_switches")?;
        Some((tid, voluntary + proc_number(&status, "nonvoluntary_ctxt_switches")?))
    };
    threads_in(pid).into_iter().filter_map(of_thread).collect()
}

/// The milliseconds for which each online CPU has worked.
pub fn busy_ticks() -> BTreeMap<usize, u64> {
    let cpus = KernelFiles::live().stat().unwrap_or_default().cpus.into_iter();
    cpus.map(|(cpu, times)| (cpu, (1e3 * times.busy()).round() as u64)).collect()
}

/// The seconds between two ticks of the kernel's timer, which is the coarse clock's resolution.
pub fn timer_tick() -> f64 {
    #[cfg(linux)]
    return rustix::time::clock_getres(rustix::time::ClockId::MonotonicCoarse).tv_nsec as f64 / 1e9;
    #[cfg(not(linux))]
    seconds(1)
}

pub fn seconds_since_boot() -> Option<f64> {
    read_value("/proc/uptime")?.split(' ').next()?.parse().ok()
}

pub fn all_processes() -> Vec<u32> {
    numbered("/proc")
}

/// Whether any thread of the process is still running. The main thread can exit before the others.
pub fn is_running(pid: u32) -> bool {
    let stat = Stat::from_file(format!("/proc/{pid}/stat"));
    stat.is_ok_and(|stat| !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1)
}

/// The kind of a process's file descriptor: `file`, `device`, `pipe`, `event`, `tcp`, `udp` or
/// `unix`.
#[cfg_attr(not(linux), allow(dead_code))]
pub fn descriptor_kind(pid: u32, descriptor: u32) -> Option<&'static str> {
    let link = format!("/proc/{pid}/fd/{descriptor}");
    let target = std::fs::read_link(&link).ok()?;
    Some(match target.to_string_lossy() {
        name if name.starts_with("socket:") => {
            let mut protocol = [0; 32];
            rustix::fs::getxattr(&link, "system.sockprotoname", &mut protocol[..]).ok()?;
            match &protocol[..3] {
                b"TCP" | b"MPT" => "tcp",
                b"UNI" => "unix",
                _ => "udp",
            }
        }
        name if name.starts_with("pipe:") => "pipe",
        name if name.starts_with("anon_inode:") => "event",
        name if ["/dev/null", "/dev/zero"].contains(&&*name) => "device",
        _ => "file",
    })
}

#[cfg(all(test, linux))]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn descriptors_are_told_apart() {
        let kind = |it: &dyn AsRawFd| descriptor_kind(std::process::id(), it.as_raw_fd() as u32);
        assert_eq!(kind(&std::net::TcpListener::bind("127.0.0.1:0").unwrap()), Some("tcp"));
        assert_eq!(kind(&std::net::UdpSocket::bind("127.0.0.1:0").unwrap()), Some("udp"));
        assert_eq!(kind(&std::os::unix::net::UnixStream::pair().unwrap().0), Some("unix"));
        assert_eq!(kind(&std::io::pipe().unwrap().0), Some("pipe"));
        assert_eq!(kind(&std::fs::File::open("/dev/zero").unwrap()), Some("device"));
        assert_eq!(kind(&tempfile::tempfile().unwrap()), Some("file"));
    }
}
