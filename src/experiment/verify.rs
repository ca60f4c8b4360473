//! Compares what was read back with what was asked for, and with the baseline.

use crate::launch::same_switches;
use crate::plan::{Boot, Config, Plan, Role};
use crate::record::{Check, ConfigCheck, Machine, Run};
use crate::state::{Finding, State, verify_boot};

/// Why `machine` is not in the state that `config` asks for, if it is not.
pub fn contradiction(config: &Config, machine: &Machine, lost_env: &[String]) -> Option<String> {
    let lost =
        lost_env.first().map(|name| format!("the variable {name} did not reach the program"));
    lost.or_else(|| {
        findings(config, machine).into_iter().find_map(|finding| match finding {
            Finding::Contradicted(reason) => Some(reason),
            _ => None,
        })
    })
}

fn findings(config: &Config, machine: &Machine) -> Vec<Finding> {
    let Some(state) = &machine.state else {
        return vec![Finding::Unseen("no state was recorded".into())];
    };
    let asked = &config.machine;
    let outer = machine.host.as_ref().filter(|_| asked.guest.is_some()).unwrap_or(state);
    let mut findings = vec![verify_boot(&asked.boot.params, outer)];
    findings.extend(asked.guest.as_ref().map(|Boot { params, .. }| verify_boot(params, state)));
    findings.extend(asked.switches.iter().map(|(key, asked)| match outer.switches.get(key) {
        Some(found) if found == asked => Finding::Holds,
        Some(found) => Finding::Contradicted(format!("{key} was set to {asked} and reads {found}")),
        None => Finding::Unseen(format!("{key} cannot be read back")),
    }));
    findings
        .extend(config.process.launcher.switches.lacking(&state.thread).map(Finding::Contradicted));
    let of_macos = config.process.launcher.switches.iter().find(|(it, _)| it.is_for_macos());
    findings.extend(of_macos.map(|(switch, _)| {
        Finding::Unseen(format!(
            "macOS cannot read {} back, and this switch has never been tested on a Mac",
            switch.key
        ))
    }));
    findings
}

/// Whether anything that was read back tells two configurations apart.
fn differ_observably((a, on_a): (&Config, &Machine), (b, on_b): (&Config, &Machine)) -> bool {
    let differ = |a: &Option<State>, b: &Option<State>| match (a, b) {
        (Some(a), Some(b)) => !a.differences(b).is_empty() || !same_switches(&a.thread, &b.thread),
        _ => a.is_some() != b.is_some(),
    };
    differ(&on_a.state, &on_b.state)
        || differ(&on_a.host, &on_b.host)
        || a.process.launcher.env != b.process.launcher.env
        || a.process.launcher.container != b.process.launcher.container
        || a.process.command != b.process.command
}

/// What differs between two configurations in a way that no state shows.
fn invisible(a: &Config, b: &Config) -> Option<&'static str> {
    let kernels = |Config { machine, .. }: &Config| {
        (machine.boot.kernel.clone(), machine.guest.clone().and_then(|boot| boot.kernel))
    };
    let (launcher, other) = (&a.process.launcher, &b.process.launcher);
    [
        (launcher.wrap != other.wrap, "the prefix runs, but what it does cannot be read back"),
        (
            (&a.process.cc, &a.process.cflags) != (&b.process.cc, &b.process.cflags),
            "how a program was built cannot be read back",
        ),
        (
            kernels(a) != kernels(b),
            "the kernel image differs, but its release and state are the same as the baseline's",
        ),
        (
            launcher.switches != other.switches
                && (launcher.switches.reads_a_file() || other.switches.reads_a_file()),
            "the kernel does not show which seccomp profile a process has",
        ),
        // Before Linux 5.9 a second filter does not show.
        (
            launcher.switches.get("seccomp").is_some() != other.switches.get("seccomp").is_some(),
            "this kernel does not count seccomp filters",
        ),
    ]
    .into_iter()
    .find_map(|(differs, why)| differs.then_some(why))
}

fn seen<'a>(run: &'a Run, config: &'a Config) -> Option<(&'a Config, &'a Machine)> {
    Some((config, run.machines.get(*run.seen.get(&config.name)?)?))
}

/// The check of a configuration that nothing contradicts.
fn check(
    own: (&Config, &Machine),
    baseline: Option<(&Config, &Machine)>,
) -> (Check, Option<String>) {
    let unseen = findings(own.0, own.1).into_iter().find_map(|finding| match finding {
        Finding::Unseen(reason) => Some(reason),
        _ => None,
    });
    match baseline
        .filter(|baseline| baseline.0.name != own.0.name && !differ_observably(own, *baseline))
    {
        _ if unseen.is_some() => (Check::Unverified, unseen),
        None => (Check::Verified, None),
        Some(_) if own.0.control => (Check::Same, Some("it repeats the baseline".into())),
        Some((baseline, _)) => match invisible(own.0, baseline) {
            Some(why) => (Check::Unverified, Some(why.into())),
            None => {
                (Check::Same, Some(format!("no difference from {} was observed", baseline.name)))
            }
        },
    }
}

fn is_dropped(run: &Run, config: &Config) -> bool {
    run.dropped.iter().any(|d| d.workload.is_none() && d.config.as_ref() == Some(&config.name))
}

/// The configurations' checks that differ from those that the run has recorded.
pub fn changed_checks(plan: &Plan, run: &Run) -> Vec<ConfigCheck> {
    let Some(first) = plan.configs.first() else { return Vec::new() };
    let baseline = seen(run, first);
    if baseline.is_none() && !is_dropped(run, first) {
        return Vec::new();
    }
    let current = |config: &Config| {
        let (check, reason) = check(seen(run, config)?, baseline);
        Some(ConfigCheck { name: config.name.clone(), check, reason })
    };
    let faulty = |config: &&Config| {
        is_dropped(run, config)
            && run.configs.iter().any(|c| c.name == config.name && c.check >= Check::Mismatch)
    };
    plan.configs
        .iter()
        .filter(|config| !faulty(config))
        .filter_map(current)
        .filter(|check| !run.configs.contains(check))
        .collect()
}

/// Derived configurations that could not be verified, or that repeat another, each with the reason.
pub fn redundant(plan: &Plan, run: &Run) -> Vec<(usize, String)> {
    let mut kept: Vec<(&Config, &Machine)> = Vec::new();
    let mut redundant = Vec::new();
    for (index, config) in plan.configs.iter().enumerate() {
        let Some(own) = seen(run, config).filter(|_| !is_dropped(run, config)) else { continue };
        // With only one mitigation, turning it off gives the same state as `bare`, and the
        // breakdown needs both rows.
        let kind = |config: &Config| {
            (config.role == Some(Role::Bare), matches!(config.role, Some(Role::Only(_))))
        };
        let twin = kept.iter().enumerate().find(|(rank, other)| {
            ((*rank == 0 && !kind(config).1) || kind(config) == kind(other.0))
                && !differ_observably(own, **other)
        });
        let check = run.configs.iter().find(|check| check.name == config.name);
        let reason =
            match (twin, check.filter(|it| it.check == Check::Unverified && config.optional)) {
                (Some((0, _)), _) => Some("it changes nothing here".to_owned()),
                (Some((_, twin)), _) => Some(format!("it gives the same state as {}", twin.0.name)),
                (None, check) => check.map(|check| check.reason.clone().unwrap_or_default()),
            };
        match reason.filter(|_| config.role.is_some() && index > 0) {
            Some(reason) => redundant.push((index, reason)),
            None => kept.push(own),
        }
    }
    redundant
}
