//! The memory of the machine, and of this process. Sizes are in bytes.

use std::path::Path;

use super::process::proc_number;
use crate::base::input::read_value;

/// The machine's physical memory, or 0 if the system does not report it.
pub fn installed() -> u64 {
    // SAFETY: `sysconf` takes and returns plain integers.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    pages.max(0) as u64 * rustix::param::page_size() as u64
}

/// The installed memory, or the limit of one of this process's cgroups if that is lower.
pub fn usable() -> u64 {
    limits_under(Path::new("/")).into_iter().map(|(limit, _)| limit).fold(installed(), u64::min)
}

/// The memory that this process can still get, within the machine's and its cgroups' limits.
pub fn available() -> Option<u64> {
    available_under(Path::new("/"))
}

/// All that the machine has read from its disks since the boot.
pub fn read_from_disks() -> Option<u64> {
    let text = read_value("/proc/vmstat")?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix("pgpgin "))?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

/// The peak resident memory of this process.
pub fn own_peak() -> Option<u64> {
    bytes(&read_value("/proc/self/status")?, "VmHWM")
}

/// The memory that this process has in transparent huge pages.
#[cfg(linux)]
pub fn own_huge_pages() -> Option<u64> {
    bytes(&read_value("/proc/self/smaps_rollup")?, "AnonHugePages")
}

#[cfg(linux)]
pub fn huge_page_size() -> Option<std::num::NonZeroUsize> {
    read_value("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size")?.parse().ok()
}

fn bytes(text: &str, key: &str) -> Option<u64> {
    Some(proc_number(text, key)? * 1024)
}

fn available_under(root: &Path) -> Option<u64> {
    let free = bytes(&read_value(root.join("proc/meminfo"))?, "MemAvailable")?;
    let left = limits_under(root).into_iter().map(|(limit, used)| limit.saturating_sub(used));
    Some(left.fold(free, u64::min))
}

/// The limit and the current use of each cgroup with a memory limit that this process is under.
fn limits_under(root: &Path) -> Vec<(u64, u64)> {
    let read = |path: &Path| read_value(root.join(path)).unwrap_or_default();
    let mut limits = Vec::new();
    for line in read("proc/self/cgroup".as_ref()).lines() {
        let (mount, limit, used, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", "memory.max", "anon", group),
            [_, "memory", group] => {
                ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss", group)
            }
            _ => continue,
        };
        for folder in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = Path::new(mount).join(folder);
            if let Ok(limit) = read(&folder.join(limit)).parse::<u64>() {
                let used = proc_number(&read(&folder.join("memory.stat")), used).unwrap_or(0);
                limits.push((limit, used));
            }
        }
    }
    limits
}

#[cfg(test)]
mod tests {
    use super::*;

    fn available_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        let machine = [("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n")];
        for (path, text) in machine.iter().chain(files) {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        available_under(root.path())
    }

    #[test]
    fn the_tightest_limit_counts() {
        assert_eq!(available_with(&[]), Some(8000 * 1024));
        let unified = [
            ("proc/self/cgroup", "0::/slice/unit\n"),
            ("sys/fs/cgroup/slice/unit/memory.max", "max\n"),
            ("sys/fs/cgroup/slice/memory.max", "5000\n"),
            ("sys/fs/cgroup/slice/memory.stat", "anon_thp 7\nanon 1000\nfile 3000\n"),
        ];
        assert_eq!(available_with(&unified), Some(4000));
        let old_container = [
            ("proc/self/cgroup", "5:cpu:/docker/a\n4:memory:/docker/a\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n"),
        ];
        assert_eq!(available_with(&old_container), Some(3000));
    }
}
