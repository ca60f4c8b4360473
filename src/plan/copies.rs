//! `--copies`: how many of each workload run at once.

use anyhow::Result;

use super::{Config, Plan};
use crate::base::error::usage;
use crate::state::State;

const MOST: u32 = 4096;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Copies {
    Count(u32),
    /// One for each CPU of the configuration that has the most.
    All,
}

impl Copies {
    pub fn parse(text: &str) -> Result<Self> {
        match text.trim().parse() {
            Ok(count @ 1..=MOST) => Ok(Self::Count(count)),
            _ if text.trim().eq_ignore_ascii_case("all") => Ok(Self::All),
            _ => Err(usage(format!("copies takes `all` or 1 to {MOST}, not `{text}`"))),
        }
    }

    /// Fixes the number in the plan, so that every configuration is offered the same load. It goes
    /// into the workloads' names, which keeps runs at different loads from being pooled.
    pub(super) fn add_to(self, plan: &mut Plan, cpus: Option<u64>, state: &State) -> Result<()> {
        if plan.pin.is_some() {
            return Err(usage("copies spread over the CPUs: leave out --pin, or use taskset"));
        }
        let offline = (state.cpu.offline)
            .filter(|_| !plan.on.place.is_guest && plan.configs.iter().any(may_wake_siblings));
        let count = match (self, cpus) {
            (Self::Count(count), _) => count,
            (Self::All, _) if plan.configs.iter().any(|it| it.machine.guest.is_some()) => {
                plan.guest.cpus(&plan.workloads)
            }
            (Self::All, Some(cpus)) => cpus as u32 + offline.unwrap_or(0),
            (Self::All, None) => {
                return Err(usage("that machine's CPUs are unknown: give --copies a number"));
            }
        };
        for spec in &mut plan.workloads {
            let has_params = spec.builtin().is_some() && spec.name.contains(':');
            spec.name += &format!("{}copies={count}", if has_params { ',' } else { ':' });
            spec.copies = Some(count);
        }
        Ok(())
    }
}

/// Whether `config` may bring SMT siblings online. A boot with `mitigations=` can, since it
/// replaces the machine's own `mitigations=auto,nosmt`.
fn may_wake_siblings(config: &Config) -> bool {
    let replaces = |word: &String| word.starts_with("mitigations=") && !word.contains("nosmt");
    config.machine.switches.get("smt").is_some_and(|value| value != "off")
        || config.machine.boot.params.iter().any(replaces)
}
