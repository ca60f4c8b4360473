//! The five studies of 2018 that `spectax run study-N` repeats.
//!
//! Each study's plan is its file in `examples/`, which has the original size. The entries here
//! make it short enough for a first run, and say how it differs from what the authors did.

mod published;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::Result;

pub use published::Published;

use super::{Boots, ConfigDefinition, On, PlanOptions, WorkloadRequest, file};
use crate::base::error::{unknown_name, usage};

pub struct Study {
    pub name: &'static str,
    pub title: &'static str,
    /// Who made the study, and on which machine.
    pub credit: &'static str,
    /// What is not as it was in the study, on any machine.
    pub differences: &'static [&'static str],
    plan: &'static str,
    /// True if it reboots a real machine. The user must then name that machine with `--on`.
    needs_a_host: bool,
    /// The number of blocks at the default size.
    blocks: u32,
    /// The workload, parameter and values that the default size has in place of the plan's.
    shorter: &'static [(&'static str, &'static str, &'static [&'static str])],
}

/// The configuration that `reference=KERNEL` adds.
const OLD_KERNEL: &str = "old-kernel";
/// The memory of the guests of the PostgreSQL study at its default size. Of that size's two
/// databases, the first fits it and the second is twice as large.
const SMALL_GUEST: u64 = 512 << 20;

const LATER_MITIGATIONS: &str = "Mitigations that came after 2018 stay at the kernel's defaults \
    in every configuration, so the baseline is not free of mitigations.";

pub static STUDIES: [Study; 5] = [
    Study {
        name: "study-1",
        title: "System calls and pipes",
        credit: "Open Telekom Cloud, January and February 2018, with Linux 4.14.19 on two Xeon \
                 E5-2667 v4",
        differences: &[
            LATER_MITIGATIONS,
            "PTI and retpolines are forced on, even if this CPU does not need them.",
        ],
        plan: include_str!("../../../examples/study-1-syscalls-and-pipes.toml"),
        needs_a_host: false,
        blocks: 8,
        shorter: &[],
    },
    Study {
        name: "study-2",
        title: "Before and after a patch",
        credit: "fG!, January 2018, with macOS 10.13.0 and 10.13.2 on a MacBook Pro and a Mac Pro",
        differences: &[
            "The study's patch was the Meltdown fix of macOS. On Linux, `off` and `default` stand \
             for before and after, and they differ in every mitigation that can be switched off.",
            "The study ran Geekbench 4, built the macOS kernel and unpacked a 5 GB archive. Here \
             the compute tasks, the source code and the archive are spectax's own.",
        ],
        plan: include_str!("../../../examples/study-2-before-and-after.toml"),
        needs_a_host: false,
        blocks: 5,
        shorter: &[("build", "files", &["200"]), ("unpack", "files", &["5000"])],
    },
    Study {
        name: "study-3",
        title: "PostgreSQL",
        credit: "Strahinja Kustudic, Nordeus, March 2018, with PostgreSQL 9.5 and CentOS 7.4 on \
                 20 cores",
        differences: &[
            LATER_MITIGATIONS,
            "The study ran each test for an hour, on 15 GB and on 140 GB of data. Only reads from \
             the page cache moved much, so only their figures are shown.",
            "The study switched IBPB alone. Today's kernels offer it only together with a kernel \
             mitigation, so `ibpb` includes retpolines.",
        ],
        plan: include_str!("../../../examples/study-3-postgresql.toml"),
        needs_a_host: false,
        blocks: 3,
        shorter: &[
            ("pgbench", "scale", &["12", "64"]),
            ("pgbench", "clients", &["4"]),
            ("pgbench", "duration", &["5s"]),
            ("pgbench", "vacuum-full", &["off"]),
            // A short trial would spend most of its time filling the cache again.
            ("pgbench", "drop-caches", &["off"]),
        ],
    },
    Study {
        name: "study-4",
        title: "HAProxy on a host and in its guest",
        credit: "Willy Tarreau, Linux kernel mailing list, 7 January 2018, with Linux 4.9.75",
        differences: &[
            LATER_MITIGATIONS,
            "Here the client, the proxy and the origin share one machine and talk over loopback, \
             and so do the sender and the receiver of `packets`.",
        ],
        plan: include_str!("../../../examples/study-4-haproxy.toml"),
        needs_a_host: true,
        // Each block takes six reboots.
        blocks: 2,
        shorter: &[("haproxy", "duration", &["10s"])],
    },
    Study {
        name: "study-5",
        title: "Reading hardware counters",
        credit: "Thomas Roehl, LIKWID wiki, March 2018, with two unpatched cluster nodes and a \
                 patched one",
        differences: &[
            "The study compared machines before and after the fixes of January 2018. Here `off` \
             and `default` differ in every mitigation that can be switched off.",
            "The study timed LIKWID's access daemon. Here a small helper process stands in for it.",
        ],
        plan: include_str!("../../../examples/study-5-counters.toml"),
        needs_a_host: false,
        blocks: 8,
        shorter: &[],
    },
];

impl Study {
    pub fn find(name: &str) -> Option<&'static Self> {
        STUDIES.iter().find(|study| study.name == name)
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        STUDIES.iter().map(|study| study.name)
    }

    /// The study's plan for the place that `flags` choose, with the parameters that follow its name.
    fn options(
        &self,
        params: &[(String, Vec<String>)],
        flags: &PlanOptions,
    ) -> Result<PlanOptions> {
        let mut plan = file::parse(Path::new(self.name), self.plan)?;
        let on = match &flags.on {
            Some(on) => on.clone(),
            None if self.needs_a_host => {
                return Err(usage(format!(
                    "{} reboots a real machine: add `--on ssh://root@HOST` for a spare one, or \
                     `--on reboot` for this one",
                    self.name
                )));
            }
            None if cfg!(target_os = "linux") => On::parse("vm")?,
            None => On::default(),
        };
        let has_reference = self.published().any(|figure| figure.config == OLD_KERNEL);
        let mut is_original = false;
        for (key, values) in params {
            match (key.as_str(), values.join(",").as_str()) {
                ("size", size @ ("short" | "original")) => is_original = size == "original",
                ("size", other) => return Err(unknown_name("size", other, ["short", "original"])),
                ("reference", kernel) if has_reference => add_reference(&mut plan, kernel)?,
                _ => {
                    let known = ["size"].into_iter().chain(has_reference.then_some("reference"));
                    let error = unknown_name(&format!("parameter of {}", self.name), key, known);
                    return Err(usage(format!("{error} (--set changes a workload's parameter)")));
                }
            }
        }
        if !is_original {
            self.shorten(&mut plan, &on);
        }
        // A place that boots can switch the mitigations, in place of a patch between two runs.
        if plan.names == ["default"] && on.place.boots == Boots::Always {
            plan.names.insert(0, "off".to_owned());
        }
        // The study of a host and its guest gave that guest one CPU.
        let is_wanted = |name| flags.names.is_empty() || flags.names.contains(name);
        let wanted = plan.definitions.iter().filter(|config| is_wanted(&config.name));
        if wanted.flat_map(|config| &config.settings).any(|(key, _)| key == "guest") {
            plan.guest.vcpus = Some(1);
        }
        Ok(PlanOptions { on: Some(on), ..plan })
    }

    fn shorten(&self, plan: &mut PlanOptions, on: &On) {
        plan.blocks = Some(self.blocks);
        for request in &mut plan.workloads {
            let WorkloadRequest::Named { name, params } = request else { continue };
            for (_, key, values) in self.shorter.iter().filter(|(workload, ..)| workload == name) {
                params.push(((*key).to_owned(), values.iter().map(|&it| it.to_owned()).collect()));
            }
            if name == "pgbench" && on.place.is_guest {
                plan.guest.memory = Some(SMALL_GUEST);
            }
        }
    }
}

/// Makes `kernel` the baseline, booted as the plan's first configuration is.
fn add_reference(plan: &mut PlanOptions, kernel: &str) -> Result<()> {
    let mut reference = ConfigDefinition::parse(&format!("{OLD_KERNEL}:kernel={kernel}"))?;
    reference.settings.extend(plan.definitions[0].settings.iter().cloned());
    plan.definitions.insert(0, reference);
    plan.names.insert(0, OLD_KERNEL.to_owned());
    Ok(())
}

/// Takes a study out of the workloads that `flags` name, and returns its plan.
pub fn take_from(flags: &mut PlanOptions) -> Result<Option<PlanOptions>> {
    let as_study = |request: &WorkloadRequest| match request {
        WorkloadRequest::Named { name, params } => Some((Study::find(name)?, params.clone())),
        WorkloadRequest::Own { .. } => None,
    };
    let studies = Vec::from_iter(flags.workloads.iter().filter_map(as_study));
    flags.workloads.retain(|request| as_study(request).is_none());
    match studies.as_slice() {
        [] => Ok(None),
        [(study, params)] => study.options(params, flags).map(Some),
        _ => Err(usage("each study has configurations of its own: run one at a time")),
    }
}
