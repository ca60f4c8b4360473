//! Workloads × configurations: what is to be measured, where, and for how long.

pub mod auto;
mod config;
mod configs;
mod copies;
pub mod file;
mod keys;
pub mod machine;
mod options;
pub mod place;
mod presets;
mod scan;
pub mod schedule;
pub mod studies;
pub mod study_plan;
mod typed;
mod what_if;
mod workloads;

use std::time::Duration;

use anyhow::Result;

pub use config::{Boot, Config, MachineConfig, Role};
pub use configs::ConfigDefinition;
pub use copies::Copies;
pub use file::schema::schema;
pub use options::PlanOptions;

pub use machine::MachineOptions;
pub use place::{Accel, Boots, GuestOptions, On};
pub use presets::PRESETS;
pub use what_if::{WhatIf, what_if};
pub use workloads::{WorkloadRequest, parse_override};

use crate::workload::{LaunchOverhead, Spec};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    pub workloads: Vec<Spec>,
    /// The configurations, of which the first is the baseline.
    pub configs: Vec<Config>,
    pub on: On,
    pub guest: GuestOptions,
    pub machine: MachineOptions,
    pub stop: Stop,
    /// The half-width of the confidence interval at which a change needs no more trials. If it is
    /// set, `stop` is only a limit.
    pub precision: Option<f64>,
    pub seed: u64,
    pub timeout: Duration,
    /// The CPU that microbenchmarks are pinned to, when the user chose one.
    pub pin: Option<usize>,
    /// The CPUs of the unchanged machine, where that is known and a workload sizes its load by it.
    pub cpus: Option<u64>,
    /// The configurations that the others are compared with, if not the first.
    pub baselines: Vec<String>,
    /// The name of the study that the run repeats.
    pub study: Option<String>,
}

/// When a run ends. A run cannot stop as soon as a change is significant, because that would bias
/// the result.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stop {
    Blocks(u32),
    /// After the last block that fits, but not before `least` blocks.
    Budget {
        time: Duration,
        least: u32,
    },
}

impl Default for Stop {
    fn default() -> Self {
        Self::Blocks(0)
    }
}

impl Plan {
    /// Whether some trials need a boot of their own.
    pub fn boots(&self) -> bool {
        let boots =
            |machine: &MachineConfig| machine.boot != Boot::default() || machine.guest.is_some();
        self.on.place.boots == Boots::Always
            || self.configs.iter().any(|config| boots(&config.machine))
    }

    /// Whether the configurations were derived from the target's state, to show what each
    /// mitigation costs.
    pub fn is_breakdown(&self) -> bool {
        self.configs.iter().any(|config| config.role.is_some())
    }

    /// Whether the workloads run in guests, and the breakdown is of their host's mitigations.
    pub fn is_breakdown_of_host(&self) -> bool {
        self.is_breakdown() && self.configs[0].machine.guest.is_some()
    }

    /// Whether some configuration has a command prefix, a container or a seccomp profile.
    pub fn configs_need_files(&self) -> bool {
        let mut launchers = self.configs.iter().map(|config| &config.process.launcher);
        launchers.any(|launcher| {
            !launcher.wrap.is_empty()
                || !launcher.container.is_empty()
                || launcher.switches.reads_a_file()
        })
    }

    pub fn launch_overhead(&self) -> LaunchOverhead {
        let launchers = || self.configs.iter().map(|config| &config.process.launcher);
        LaunchOverhead {
            switches: launchers().any(|launcher| !launcher.switches.is_empty()),
            env: launchers().any(|launcher| !launcher.env.is_empty()),
        }
    }

    /// Whether everything that `options` sets agrees with this plan.
    pub fn agrees_with(&self, options: &PlanOptions, state: &crate::state::State) -> Result<bool> {
        let guest =
            if options.guest == GuestOptions::default() { &self.guest } else { &options.guest };
        let on = options.on.clone().or(Some(self.on.clone()));
        // `all` was counted on the machine that is measured, as it was at the start.
        let own = self.workloads.first().and_then(|spec| spec.copies).map(Copies::Count);
        let copies = options.copies.filter(|&it| it != Copies::All || own.is_none()).or(own);
        let asked = PlanOptions { on, copies, guest: guest.clone(), ..options.clone() };
        let asked = asked.resolve(state)?;
        Ok(copies == own
            && (options.workloads.is_empty() || asked.workloads == self.workloads)
            && (options.names.is_empty() || asked.configs == self.configs)
            && options.blocks.is_none_or(|blocks| self.stop == Stop::Blocks(blocks))
            && options.budget.is_none_or(
                |budget| matches!(self.stop, Stop::Budget { time, .. } if time == budget),
            )
            && options.precision.is_none_or(|precision| Some(precision) == self.precision)
            && options.seed.is_none_or(|seed| seed == self.seed)
            && (&asked.on, &asked.guest) == (&self.on, &self.guest))
    }

    /// The flags that differ from this plan's, and that a resumed run ignores with a warning.
    pub fn ignored_options(&self, options: &PlanOptions) -> Vec<&'static str> {
        let machine = options.machine.clone().or(self.machine.clone());
        let differing = [
            (options.timeout.is_some_and(|timeout| timeout != self.timeout), "--timeout"),
            (options.pin.or(self.pin) != self.pin, "--pin"),
            (machine != self.machine, "the options for real machines"),
        ];
        differing.into_iter().filter_map(|(differs, name)| differs.then_some(name)).collect()
    }

    pub fn config(&self, name: &str) -> Option<&Config> {
        self.configs.iter().find(|config| config.name == name)
    }

    /// Makes the kernels' paths absolute, so that `--resume` finds them from any folder. Paths on
    /// another host stay as typed.
    fn make_paths_absolute(&mut self) -> Result<()> {
        if self.on.place.is_remote {
            return Ok(());
        }
        self.guest.kernel = self.guest.kernel.as_ref().map(std::path::absolute).transpose()?;
        for MachineConfig { boot, guest, .. } in
            self.configs.iter_mut().map(|config| &mut config.machine)
        {
            let kernels = [boot].into_iter().chain(guest).filter_map(|boot| boot.kernel.as_mut());
            for kernel in kernels.filter(|kernel| std::path::Path::new(kernel).is_file()) {
                *kernel = std::path::absolute(&kernel)?.to_string_lossy().into_owned();
            }
        }
        Ok(())
    }
}
