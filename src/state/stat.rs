//! The machine's running totals in `/proc/stat`.

use std::collections::BTreeMap;

use super::process::proc_number;

#[derive(Debug, Default)]
pub struct MachineStat {
    /// The sum over all CPUs.
    pub all: Times,
    /// Each online CPU, by its number.
    pub cpus: BTreeMap<usize, Times>,
    pub context_switches: u64,
    pub interrupts: u64,
}

/// How a CPU has spent its seconds since the boot.
#[derive(Debug, Clone, Copy, Default)]
pub struct Times {
    pub user: f64,
    pub system: f64,
    /// In interrupt handlers, hard and soft.
    pub interrupts: f64,
    pub idle: f64,
    pub iowait: f64,
    /// Taken by a hypervisor.
    pub steal: f64,
    /// The part of `user` that was spent inside KVM guests.
    pub guest: f64,
}

impl MachineStat {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let lines = || text.lines().filter_map(|line| line.strip_prefix("cpu")?.split_once(' '));
        let numbered = |(name, ticks): (&str, _)| Some((name.parse().ok()?, Times::parse(ticks)));
        Some(Self {
            all: Times::parse(lines().find(|(name, _)| name.is_empty())?.1),
            cpus: lines().filter_map(numbered).collect(),
            context_switches: proc_number(text, "ctxt").unwrap_or(0),
            interrupts: proc_number(text, "intr").unwrap_or(0),
        })
    }
}

impl Times {
    /// Columns that a kernel or a sandbox leaves out count as zero.
    fn parse(ticks: &str) -> Self {
        let mut columns = ticks.split_whitespace().map_while(|word| word.parse().ok());
        let [user, nice, system, idle, iowait, irq, softirq, steal, guest, nice_guest] =
            std::array::from_fn(|_| seconds(columns.next().unwrap_or(0)));
        let (user, interrupts, guest) = (user + nice, irq + softirq, guest + nice_guest);
        Self { user, system, interrupts, idle, iowait, steal, guest }
    }

    pub fn busy(self) -> f64 {
        self.user + self.system + self.interrupts
    }
}

/// Converts the clock ticks in which `/proc` gives times.
pub(super) fn seconds(ticks: u64) -> f64 {
    ticks as f64 / rustix::param::clock_ticks_per_second() as f64
}
