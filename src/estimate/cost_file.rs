//! Costs from a result file, in which probes ran with a mitigation and without it.

use anyhow::Result;

use super::Range;
use super::price::{Cost, Per, Price, paid_in_own_code};
use super::profile::Counts;
use crate::analysis::series::{self, Arm, Metric};
use crate::analysis::{Options, paired};
use crate::base::error::usage;
use crate::base::parse::units::conversion;
use crate::base::units::parse_size;
use crate::plan::{Config, Role};
use crate::record::{Check, Machine, Run, Source};
use crate::state::{Cpu, MechanismSet, Paid, State, mechanism};
use crate::stats::typical;
use crate::workload::{Better, Spec, SpecKind};

const NO_EXITS: &str = "the cost file lacks kvm-exit or kvm-monitor-exit";

/// What one operation of a probe is made of.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Shape {
    Calls(f64),
    Fault,
    /// So many switches, each with two calls.
    Switches(f64),
    Exit,
    /// An exit, and the end and the start of a system call.
    MonitorExit,
}

fn shape(spec: &Spec) -> Option<(Shape, u64)> {
    let SpecKind::Builtin { workload, params } = &spec.kind else { return None };
    let shape = match workload.as_str() {
        // The 32-bit way in is another path.
        _ if params.get("via").is_some_and(|via| via == "32bit") => return None,
        "getppid" | "getpid" | "read" | "write" | "lseek" | "working-set" | "file-read"
        | "file-write" | "send" | "recv" | "mmap" | "munmap" | "select" | "poll" | "epoll" => {
            Shape::Calls(1.0)
        }
        "pipe-stream" => Shape::Calls(2.0),
        "page-fault" => Shape::Fault,
        "context-switch" | "futex-wake" => Shape::Switches(1.0),
        "pipe-pingpong" => Shape::Switches(2.0),
        "kvm-exit" => Shape::Exit,
        "kvm-monitor-exit" => Shape::MonitorExit,
        _ => return None,
    };
    Some((shape, params.get("size").and_then(|size| parse_size(size).ok()).unwrap_or(0)))
}

/// One probe, with and without. Times are nanoseconds for one operation.
#[derive(Debug)]
struct Reading {
    probe: String,
    shape: Shape,
    /// The memory that it works on.
    bytes: u64,
    without: f64,
    /// The 95% interval of what the mechanisms add.
    added: Range,
    /// That interval is tight enough to tell the size of the cost.
    is_sharp: bool,
}

/// Every reading for one set of mechanisms.
#[derive(Debug)]
struct Contrast {
    mechanisms: Vec<&'static str>,
    readings: Vec<Reading>,
}

#[derive(Debug)]
pub struct CostFile {
    origin: String,
    source: Source,
    contrasts: Vec<Contrast>,
    /// Why it would have been refused, had it not been forced.
    doubt: Option<String>,
    /// Its CPU's name, where that is another product of this model.
    sibling: Option<String>,
}

impl CostFile {
    /// Refuses a file that says nothing of `here`, unless `force` is set, and one that holds no
    /// costs at all.
    pub fn new(run: &Run, here: &State, force: bool) -> Result<Self> {
        let origin = run.origin.clone();
        let used = || run.trials.iter().filter_map(|trial| run.machines.get(trial.machine));
        let machine = used().find(|machine| doubt(machine, here).is_none()).or(used().next());
        let nothing = || {
            usage(format!(
                "{origin} holds no probe that ran with a mitigation and without it, in two blocks \
                 or more: make a file with `spectax run getppid kernel working-set --configs auto \
                 -o FILE`, and --on vm or --on reboot"
            ))
        };
        let machine = machine.ok_or_else(nothing)?;
        let doubt = doubt(machine, here);
        if let Some(doubt) = doubt.as_ref().filter(|_| !force) {
            return Err(usage(format!("{origin} {doubt}: measure here, or use it with --force")));
        }
        let contrasts = contrasts(run, &here.active_for(true));
        if contrasts.is_empty() {
            return Err(nothing());
        }
        let name = machine.state.as_ref().and_then(|there| there.cpu.name.clone());
        let sibling = name.filter(|name| doubt.is_none() && here.cpu.name.as_ref() != Some(name));
        Ok(Self { origin, source: machine.source, contrasts, doubt, sibling })
    }

    pub(super) fn description(&self) -> String {
        let kind = if self.source == Source::Emulated { "emulated" } else { "measured" };
        format!("{kind} in {}", self.origin)
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let forced = self.doubt.iter().map(|doubt| format!("{} {doubt}.", self.origin));
        let readings = || self.contrasts.iter().flat_map(|contrast| &contrast.readings);
        let hot_only = !readings().any(|reading| reading.probe.starts_with("working-set"));
        let narrow = "The cost file has no working-set probe, so the high ends leave out cache \
                      and TLB misses: add `working-set:size=64k,1M,16M` to its run.";
        let speed = self.sibling.iter().map(|name| {
            format!("The costs are times on {name}, whose clock may run at another speed than this CPU's.")
        });
        forced.chain(speed).chain(hot_only.then(|| narrow.to_owned())).collect()
    }

    /// Its rows can overlap. The total takes the widest first, and no mechanism twice.
    pub(super) fn costs(&self, seen: &Counts, active: &[&str]) -> Vec<Cost> {
        let mut contrasts: Vec<&Contrast> = self.contrasts.iter().collect();
        contrasts.sort_by_key(|contrast| std::cmp::Reverse(contrast.mechanisms.len()));
        let mut counted: Vec<&str> = Vec::new();
        let cost = |contrast: &Contrast| {
            let mut ids = contrast.mechanisms.clone();
            ids.retain(|id| seen.runs_guests() || !is_for_guests(id));
            let mut cost = Cost::new(MechanismSet::from_iter(&ids), contrast.price(seen));
            cost.active = ids.iter().all(|id| active.contains(id));
            cost.in_total &=
                cost.active && cost.price.is_ok() && !ids.iter().any(|id| counted.contains(id));
            counted.extend(ids.iter().filter(|_| cost.in_total));
            (!ids.is_empty()).then_some(cost)
        };
        contrasts.into_iter().filter_map(cost).collect()
    }
}

fn is_for_guests(id: &str) -> bool {
    mechanism(id).is_some_and(|known| known.paid == Paid::VmExit)
}

/// Why a machine's costs are not those of `here`.
fn doubt(machine: &Machine, here: &State) -> Option<String> {
    let model = |cpu: &Cpu| (cpu.vendor.clone(), cpu.family.clone(), cpu.model.clone());
    let title = |cpu: &Cpu| {
        let (_, family, model) = model(cpu);
        let numbers =
            family.zip(model).map(|(family, model)| format!(" (family {family}, model {model})"));
        cpu.title().unwrap_or("an unknown CPU".into()) + &numbers.unwrap_or_default()
    };
    let Some(there) = &machine.state else {
        return Some("does not say which CPU it is from".into());
    };
    let same = model(&there.cpu) == model(&here.cpu)
        && (here.cpu.model.is_some() || there.cpu.name == here.cpu.name);
    match (machine.source == Source::Emulated, here.is_emulated()) {
        (true, false) => Some("has emulated costs, and this is real hardware".into()),
        (false, true) => Some("has a real CPU's costs, and this one is emulated".into()),
        _ if same => None,
        _ => Some(format!(
            "is from another CPU, {}, and this is {}",
            title(&there.cpu),
            title(&here.cpu)
        )),
    }
}

fn contrasts(run: &Run, active: &[&str]) -> Vec<Contrast> {
    // A guest's own calls say nothing of what its host's mitigations cost.
    let plan = run.plan.as_ref().filter(|plan| !plan.is_breakdown_of_host());
    let Some(plan) = plan else { return Vec::new() };
    let Some((baseline, others)) = plan.configs.split_first() else { return Vec::new() };
    let usable = |config: &&Config| {
        let trusted =
            run.configs.iter().any(|c| c.name == config.name && c.check == Check::Verified);
        // Anything else that differs would be billed to the mitigation.
        let rest = |config: &Config| {
            let launcher = &config.process.launcher;
            (config.machine.boot.kernel.clone(), launcher.env.clone(), launcher.wrap.clone())
        };
        trusted
            && rest(config) == rest(baseline)
            && !matches!(config.role, Some(Role::Only(_) | Role::Variant(_)))
    };
    let Some(group) = series::by_machine(&[run], &Options::default()).pop() else {
        return Vec::new();
    };
    let mut found: Vec<Contrast> = Vec::new();
    for config in others.iter().filter(usable) {
        let read = |spec: &Spec| {
            let metric = group.main_metrics().find(|metric| metric.workload == spec.name)?;
            let arm = |config: &Config| Arm::of(metric, group.position(&config.name)?);
            reading(spec, metric, &arm(baseline)?, &arm(config)?, active)
        };
        let (mechanisms, readings): (Vec<_>, Vec<_>) =
            plan.workloads.iter().filter_map(read).unzip();
        // A probe that runs a guest also sees those that only guests pay for.
        if let Some(mechanisms) = mechanisms.into_iter().rev().max_by_key(Vec::len)
            && found.iter().all(|earlier| earlier.mechanisms != mechanisms)
        {
            found.push(Contrast { mechanisms, readings });
        }
    }
    found
}

/// The mechanisms that tell two arms apart, and what they add.
fn reading(
    spec: &Spec,
    metric: &Metric,
    a: &Arm,
    b: &Arm,
    active: &[&str],
) -> Option<(Vec<&'static str>, Reading)> {
    let (shape, bytes) = shape(spec)?;
    let beyond = |own: &Arm, other: &Arm| {
        let filters = |arm: &Arm| (arm.state.thread.seccomp, arm.state.thread.seccomp_filters);
        let mut ids = own.mechanisms_not_in(other);
        ids.extend((filters(own) > filters(other)).then_some("seccomp"));
        ids
    };
    let (of_a, of_b) = (beyond(a, b), beyond(b, a));
    // Where one was swapped for another, the side that is like this machine is the one "with".
    let is_a = of_b.is_empty() || (!of_a.is_empty() && of_a.iter().all(|id| active.contains(id)));
    let (mechanisms, with, without) = if is_a { (of_a, a, b) } else { (of_b, b, a) };
    // The inverse of a ratio of rates is the ratio of the times.
    let (base, other) =
        if metric.better? == Better::Lower { (without, with) } else { (with, without) };
    let [low, high] =
        paired(&base.trials.observations, &other.trials.observations)?.typical.interval()?;
    let time = |arm: &Arm| nanoseconds(arm, metric.unit, spec);
    let (with, without) = (time(with)?, time(without)?);
    let added = Range::new(low, high).times(without);
    let is_sharp = (high - low) * without < with - without;
    let reading = Reading { probe: spec.name.clone(), shape, bytes, without, added, is_sharp };
    (!mechanisms.is_empty()).then_some((mechanisms, reading))
}

/// The time of one operation, from a probe's figure. Under `--copies` that figure is the rate of all
/// the copies together, on as many CPUs as they could use. `None` for any other unit.
fn nanoseconds(arm: &Arm, unit: &str, spec: &Spec) -> Option<f64> {
    let (value, copies) = (typical(&arm.trials.values()), f64::from(spec.copies.unwrap_or(1)));
    let cpus = arm.state.cpu.count.map_or(copies, |count| copies.min(count as f64));
    let as_rate = || Some(cpus / (value * conversion(unit, "op/ns")?));
    conversion(unit, "ns").map(|factor| value * factor).or_else(as_rate)
}

/// The hull of the sharp ones, or else the narrowest.
fn span(candidates: &[(&Reading, Range)]) -> Option<Range> {
    let sharp = candidates.iter().filter(|(reading, _)| reading.is_sharp);
    let narrowest = || {
        let ranges = candidates.iter().map(|(_, range)| *range);
        ranges.min_by(|a, b| (a.high - a.low).total_cmp(&(b.high - b.low)))
    };
    sharp.map(|(_, range)| *range).reduce(Range::hull).or_else(narrowest)
}

impl Contrast {
    fn price(&self, seen: &Counts) -> Result<Price, &'static str> {
        let reasons: Option<Vec<_>> =
            self.mechanisms.iter().map(|id| paid_in_own_code(id)).collect();
        if let Some(&[reason, ..]) = reasons.as_deref() {
            return Err(reason);
        }
        if self.mechanisms.iter().all(|id| is_for_guests(id)) {
            let terms = self.per_exit(Range::default()).ok_or(NO_EXITS)?;
            return Ok(Price::measured(&self.mechanisms, terms));
        }
        let per_call = self.per_call(seen, seen.least_calls() + seen.traps());
        let per_call =
            per_call.ok_or("the cost file has no probe of a system call, such as getppid")?;
        let per_switch = self.per_switch(per_call);
        let on_switches = |id: &&str| mechanism(id).is_some_and(|m| m.paid == Paid::ContextSwitch);
        if per_switch.is_none()
            && self.mechanisms.iter().all(|id| on_switches(id) || paid_in_own_code(id).is_some())
        {
            return Err("the cost file has no context-switch probe");
        }
        let mut terms = vec![(Per::Call, per_call)];
        // On x86 these two are run for system calls and for no other entry.
        let only_for_calls =
            |id: &&str| *id == "seccomp" || (*id == "bhb-clear" && cfg!(target_arch = "x86_64"));
        if !self.mechanisms.iter().all(only_for_calls) {
            let per_trap = span(&self.scaled(|shape| (shape == Shape::Fault).then_some(1.0)));
            terms.push((Per::Trap, per_trap.map_or(per_call, |fault| fault.hull(per_call))));
            terms.extend(per_switch.map(|each| (Per::Switch, each)));
        }
        let of_exits = self.per_exit(per_call).filter(|_| seen.runs_guests());
        let is_short = seen.runs_guests() && of_exits.is_none();
        terms.extend(of_exits.into_iter().flatten());
        let mut price = Price::measured(&self.mechanisms, terms);
        price.notes.extend(is_short.then(|| format!("{NO_EXITS}, so exits are left out")));
        Ok(price)
    }

    /// An exit to the monitor is also counted as an exit, and as a system call.
    fn per_exit(&self, per_call: Range) -> Option<Vec<(Per, Range)>> {
        let of = |wanted| span(&self.scaled(|shape| (shape == wanted).then_some(1.0)));
        let (exit, whole) = (of(Shape::Exit)?, of(Shape::MonitorExit)?);
        // By default only some exits are followed by a flush, and each to the monitor is.
        if self.mechanisms == ["l1d-flush"] {
            return Some(vec![(Per::Flush, whole)]);
        }
        let counted = exit.plus(per_call);
        let more = Range::new(whole.low - counted.high, whole.high - counted.low);
        Some(vec![(Per::Exit, exit), (Per::MonitorExit, more)])
    }

    /// The readings that `count` gives a number of events for, and their cost for one.
    fn scaled(&self, count: impl Fn(Shape) -> Option<f64>) -> Vec<(&Reading, Range)> {
        let each = |reading: &'_ Reading| Some(reading.added.times(count(reading.shape)?.recip()));
        self.readings.iter().filter_map(|reading| Some((reading, each(reading)?))).collect()
    }

    /// From the probes that could stand for the subject: those that touch no more memory than it
    /// has, and spend no more time on each call than it does. The lightest always counts.
    fn per_call(&self, seen: &Counts, entries: f64) -> Option<Range> {
        let calls = |shape| if let Shape::Calls(calls) = shape { Some(calls) } else { None };
        let mut candidates = self.scaled(calls);
        if candidates.is_empty() {
            candidates = self.scaled(|shape| switches(shape).map(|count| 2.0 * count));
        }
        let own_time = |reading: &Reading| reading.without / calls(reading.shape).unwrap_or(1.0);
        let lightest =
            candidates.iter().map(|(reading, _)| own_time(reading)).fold(f64::MAX, f64::min);
        let between_entries = seen.cpu_seconds * 1e9 / entries.max(1.0);
        candidates.retain(|(reading, _)| {
            let fits = seen.resident_bytes.is_none_or(|resident| reading.bytes <= resident);
            own_time(reading) <= lightest || (fits && own_time(reading) <= between_entries)
        });
        span(&candidates)
    }

    /// What a switch adds beyond the two calls that cause it in the probes.
    fn per_switch(&self, per_call: Range) -> Option<Range> {
        let Range { low, high, .. } = span(&self.scaled(switches))?;
        Some(Range::new(low - 2.0 * per_call.high, high - 2.0 * per_call.low))
    }
}

fn switches(shape: Shape) -> Option<f64> {
    if let Shape::Switches(count) = shape { Some(count) } else { None }
}
