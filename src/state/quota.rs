//! Reads the CPU quotas of this process's cgroups, and whether they have throttled it.

use std::path::{Path, PathBuf};

use super::cgroup::Hierarchies;
use super::process::proc_number;
use crate::base::input::read_value;

/// The folder of each cgroup that has a CPU quota, and that quota as a number of CPUs.
#[derive(Debug, Clone)]
pub struct Quotas(Vec<(PathBuf, f64)>);

impl Quotas {
    pub fn own() -> Self {
        Self::of(Hierarchies::mounted().map(|all| all.around_self()).unwrap_or_default())
    }

    fn of(folders: Vec<PathBuf>) -> Self {
        Self(folders.into_iter().filter_map(|it| cpus(&it).map(|cpus| (it, cpus))).collect())
    }

    /// Runs `work`. If a quota caused throttling meanwhile, it also returns the first words of a
    /// warning, to which the caller adds what was throttled.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> (T, Option<String>) {
        let before: Vec<_> = self.0.iter().map(|(folder, _)| throttled_periods(folder)).collect();
        let result = work();
        let reached = self.0.iter().zip(before).filter(|(it, was)| throttled_periods(&it.0) > *was);
        let tightest = reached.map(|((_, cpus), _)| *cpus).reduce(f64::min);
        (result, tightest.map(|cpus| format!("The cgroup's CPU quota of {cpus} throttled")))
    }
}

/// The quota of a cgroup as a number of CPUs, or `None` if it has none. Version 2 shows that as
/// `max`, and version 1 as -1.
fn cpus(folder: &Path) -> Option<f64> {
    let read = |name| read_value(folder.join(name));
    let both = read("cpu.max").or_else(|| {
        Some(format!("{} {}", read("cpu.cfs_quota_us")?, read("cpu.cfs_period_us")?))
    })?;
    let (quota, period) = both.split_once(' ')?;
    let cpus = quota.parse::<u64>().ok()? as f64 / period.parse::<u64>().ok()? as f64;
    Some((cpus * 1e3).round() / 1e3)
}

fn throttled_periods(folder: &Path) -> Option<u64> {
    proc_number(&read_value(folder.join("cpu.stat"))?, "nr_throttled")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quota_that_was_reached_meanwhile_is_named() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        write("free/cpu.max", "max 100000\n");
        write("two/cpu.max", "150000 100000\n");
        write("one/cpu.cfs_quota_us", "25000\n");
        write("one/cpu.cfs_period_us", "50000\n");
        let names = ["free", "two", "one"];
        names.iter().for_each(|name| write(&format!("{name}/cpu.stat"), "nr_throttled 7\n"));
        let quotas = Quotas::of(names.map(|name| root.path().join(name)).into());
        let throttle =
            |name: &str| quotas.during(|| write(&format!("{name}/cpu.stat"), "nr_throttled 8\n")).1;
        assert_eq!(throttle("free"), None);
        assert!(throttle("two").unwrap().contains("of 1.5 "));
        assert!(throttle("one").unwrap().contains("of 0.5 "));
    }
}
