//! Reads `/proc` and `/sys` under a root folder, which tests replace with a fake tree.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};

use super::catalog::{SWITCHES, Switch};
use super::conntrack::ConnectionTable;
use super::stat::{MachineStat, Times};
use crate::base::input::read_value;

pub const CPUS: &str = "/sys/devices/system/cpu";
pub const PANIC_TIMEOUT: &str = "/proc/sys/kernel/panic";

#[derive(Clone, Copy)]
pub struct KernelFiles<'a>(pub &'a Path);

/// The machine's CPU time in seconds since the boot, summed over all CPUs.
#[derive(Debug, Default, PartialEq)]
pub struct CpuTimes {
    pub cpus: usize,
    pub total: f64,
    /// The time spent running processes, in user space or in the kernel.
    pub processes: f64,
    /// The idle time, which does not include waiting for the disk.
    pub idle: f64,
    pub iowait: f64,
    /// The time that a hypervisor took away.
    pub steal: f64,
}

impl CpuTimes {
    /// The average number of CPUs that were busy since the reading `before`.
    pub fn busy_since(&self, before: &Self) -> f64 {
        let unused = self.idle + self.iowait - before.idle - before.iowait;
        let share = 1.0 - unused / (self.total - before.total).max(f64::MIN_POSITIVE);
        share.clamp(0.0, 1.0) * self.cpus as f64
    }
}

/// An open dm-crypt volume.
pub struct EncryptedVolume {
    /// The volume's name, as in `/etc/crypttab`.
    pub name: String,
    pub device: String,
    /// The device that holds the volume's header and encrypted data.
    pub backing: Option<String>,
}

impl KernelFiles<'_> {
    pub fn live() -> Self {
        Self(Path::new("/"))
    }

    fn read(self, path: &str) -> Option<String> {
        read_value(self.0.join(&path[1..]))
    }

    fn required(self, path: &str) -> Result<String> {
        self.read(path).with_context(|| format!("cannot read {path}"))
    }

    fn list(self, folder: &str) -> impl Iterator<Item = String> + use<> {
        let entries = std::fs::read_dir(self.0.join(&folder[1..])).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok())
    }

    pub fn boot_id(self) -> Result<String> {
        self.required("/proc/sys/kernel/random/boot_id")
    }

    pub fn release(self) -> Result<String> {
        self.required("/proc/sys/kernel/osrelease")
    }

    pub fn cmdline(self) -> Result<String> {
        self.required("/proc/cmdline")
    }

    pub fn vulnerabilities(self) -> BTreeMap<String, String> {
        let folder = format!("{CPUS}/vulnerabilities");
        let entry = |file: String| {
            // On RHEL 7, only root may read some of these files.
            let text = self.read(&format!("{folder}/{file}"));
            (file, text.unwrap_or_else(|| "Unknown: cannot be read".to_owned()))
        };
        self.list(&folder).map(entry).collect()
    }

    /// The value of each run-time switch that this kernel has, by key.
    pub fn switches(self) -> BTreeMap<String, String> {
        let value = |switch: &Switch| Some((switch.key.to_owned(), self.read(switch.file)?));
        SWITCHES.iter().filter_map(value).collect()
    }

    /// The offline CPUs, by the names of their sysfs folders, such as `cpu3`.
    pub fn offline_cpus(self) -> Vec<String> {
        let online = |cpu: &str| self.read(&format!("{CPUS}/{cpu}/online"));
        self.list(CPUS).filter(|cpu| online(cpu).as_deref() == Some("0")).collect()
    }

    /// The performance cores among `cpus`. That is all of them, unless the CPU has several kinds of
    /// core.
    pub fn performance_cores(self, cpus: &[usize]) -> Vec<usize> {
        let intel = cpu_list(&self.read("/sys/devices/cpu_core/cpus").unwrap_or_default());
        let speed = |cpu: usize| -> u64 {
            let number = |file| self.read(&format!("{CPUS}/cpu{cpu}/{file}"))?.parse().ok();
            // arm64 reports each core's capacity. AMD's dense cores differ only in their highest
            // frequency.
            let rating =
                ["cpu_capacity", "cpufreq/cpuinfo_max_freq"].map(|file| number(file).unwrap_or(1));
            if intel.is_empty() {
                rating[0] * rating[1]
            } else {
                intel.contains(&(cpu as u32)).into()
            }
        };
        let fastest = cpus.iter().map(|&cpu| speed(cpu)).max().unwrap_or(0);
        // Cores of the same kind can differ by a few percent in their boost frequency.
        cpus.iter().copied().filter(|&cpu| speed(cpu) * 100 >= fastest * 85).collect()
    }

    pub fn stat(self) -> Option<MachineStat> {
        MachineStat::parse(&self.read("/proc/stat")?)
    }

    pub fn cpu_times(self) -> Option<CpuTimes> {
        let MachineStat { all, cpus, .. } = self.stat()?;
        let Times { idle, iowait, steal, .. } = all;
        Some(CpuTimes {
            cpus: cpus.len(),
            total: all.busy() + idle + iowait + steal,
            processes: all.user + all.system,
            idle,
            iowait,
            steal,
        })
    }

    pub fn encrypted_volumes(self) -> Vec<EncryptedVolume> {
        let volume = |device: String| {
            let uuid = self.read(&format!("/sys/block/{device}/dm/uuid"))?;
            ["CRYPT-LUKS", "CRYPT-PLAIN"].iter().find(|kind| uuid.starts_with(**kind))?;
            let backing = self.list(&format!("/sys/block/{device}/slaves")).next();
            Some(EncryptedVolume {
                name: self.read(&format!("/sys/block/{device}/dm/name"))?,
                device: format!("/dev/{device}"),
                backing: backing.map(|name| format!("/dev/{name}")),
            })
        };
        self.list("/sys/block").filter_map(volume).collect()
    }

    fn network_numbers(self, name: &str) -> Option<Vec<u64>> {
        let text = self.read(&format!("/proc/sys/net/{name}"))?;
        text.split_whitespace().map(|number| number.parse().ok()).collect()
    }

    /// The number of local ports that clients can connect from.
    pub fn local_ports(self) -> Option<u64> {
        let [first, last] = *self.network_numbers("ipv4/ip_local_port_range")?.first_chunk()?;
        Some(last.saturating_sub(first) + 1)
    }

    /// The size and use of the connection tracking table, or `None` if no connections are tracked.
    pub fn connection_table(self) -> Option<ConnectionTable> {
        let positive = |name| self.network_numbers(name)?.pop().filter(|number| *number > 0);
        let used = positive("netfilter/nf_conntrack_count")?;
        let most = positive("netfilter/nf_conntrack_max")?;
        Some(ConnectionTable { used, most, ports: self.local_ports()? })
    }

    pub fn enforces_selinux(self) -> bool {
        self.read("/sys/fs/selinux/enforce").as_deref() == Some("1")
    }

    pub fn is_xen_control_domain(self) -> bool {
        self.read("/proc/xen/capabilities").is_some_and(|text| text.contains("control_d"))
    }

    pub fn allows_kexec(self) -> bool {
        self.read("/sys/kernel/kexec_loaded").is_some()
            && self.read("/proc/sys/kernel/kexec_load_disabled").as_deref() != Some("1")
    }

    /// Whether the kernel mounted the root file system without an initrd. It then calls the device
    /// `/dev/root`.
    pub fn mounted_root_itself(self) -> bool {
        let mounts = self.read("/proc/mounts").unwrap_or_default();
        mounts.lines().any(|line| line.starts_with("/dev/root / "))
    }

    /// The seconds after which a panic reboots the machine. 0 means never.
    pub fn panic_timeout(self) -> Option<String> {
        self.read(PANIC_TIMEOUT)
    }

    pub fn has_kexec_loaded(self) -> bool {
        self.read("/sys/kernel/kexec_loaded").as_deref() == Some("1")
    }

    pub fn has_efi(self) -> bool {
        self.0.join("sys/firmware/efi").exists()
    }

    /// Reads the EFI variable `NAME-GUID`, without the four bytes of attributes that come first.
    pub fn efi_variable(self, name: &str) -> Option<Vec<u8>> {
        let bytes = std::fs::read(self.0.join("sys/firmware/efi/efivars").join(name)).ok()?;
        bytes.get(4..).map(Vec::from)
    }
}

/// Parses a list of CPUs in the kernel's format: `0-2,8` gives 0, 1, 2 and 8.
pub(super) fn cpu_list(list: &str) -> Vec<u32> {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    list.split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn efficiency_cores_are_told_from_performance_cores() {
        for (file, values, expected) in [
            ("cpu_capacity", [446, 1024, 1024, 446], [1, 2].as_slice()),
            ("cpufreq/cpuinfo_max_freq", [5100, 4900, 3300, 3300], &[0, 1]),
            ("other", [1, 2, 3, 4], &[0, 1, 2, 3]),
        ] {
            let root = tempfile::tempdir().unwrap();
            let put = |path: &str, text: String| {
                let path = root.path().join(&path[1..]);
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, text).unwrap();
            };
            (0..4).for_each(|cpu| put(&format!("{CPUS}/cpu{cpu}/{file}"), values[cpu].to_string()));
            let files = KernelFiles(root.path());
            assert_eq!(files.performance_cores(&[0, 1, 2, 3]), expected);
            put("/sys/devices/cpu_core/cpus", "0-1".into());
            assert_eq!(files.performance_cores(&[0, 1, 2, 3]), [0, 1]);
            assert_eq!(files.performance_cores(&[2, 3]), [2, 3]);
        }
    }

    #[test]
    fn cpu_times_leave_out_guests_who_are_counted_as_users_too() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("proc")).unwrap();
        let stat = "cpu  600 100 200 1000 300 0 0 100 50 0\ncpu0 1\ncpu1 1\nintr 1";
        std::fs::write(root.path().join("proc/stat"), stat).unwrap();
        let expected =
            CpuTimes { cpus: 2, total: 23.0, processes: 9.0, idle: 10.0, iowait: 3.0, steal: 1.0 };
        assert_eq!(KernelFiles(root.path()).cpu_times(), Some(expected));
    }
}
