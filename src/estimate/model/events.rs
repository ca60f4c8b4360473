//! What a workload made the kernel do: its entries, switches, returns and indirect calls.

use super::calibration::Calibration;
use super::{Draws, Tariff};
use crate::estimate::Range;
use crate::estimate::branches::{Branches, Table};
use crate::estimate::price::Per;
use crate::estimate::profile::{Activity, Counts};
use crate::state::catalog::pricing::Figure;
use crate::state::kvm::Exits;

/// The cycles of the kernel's own work for each return, from dense, warm code to cold code and
/// copying. This is an assumption, which matters only where the mix of calls is unknown or does not
/// explain the kernel's time.
const WORK_PER_RETURN: Range = Range::around(6.0, 27.0, 120.0);
/// The spread of the operations in `branches.tsv`, for calls that are not known.
const INDIRECT_CALLS_PER_RETURN: Range = Range::around(0.01, 0.04, 0.16);
/// A branch predictor holds the branches of about this many functions, so no more than that can
/// have been lost at a switch.
const FUNCTIONS_IN_THE_PREDICTOR: f64 = 2000.0;

/// The counts of a workload's events, which do not depend on the machine that it is priced on.
#[derive(Debug, Clone, Copy)]
pub struct Events {
    pub calls: Draws,
    /// Faults and interrupts that came from user mode.
    pub traps: f64,
    pub kernel_traps: f64,
    pub switches: f64,
    pub exits: Exits,
    pub returns: Draws,
    pub indirect_calls: Draws,
}

impl Events {
    /// `tariff` is that of the machine that it ran on, whose costs its kernel time includes.
    pub fn new(
        activity: &Activity,
        table: &Table,
        tariff: &Tariff,
        calibration: &Calibration,
    ) -> Self {
        let counts = &activity.counts;
        let (least_calls, traps) = (counts.least_calls(), counts.traps());
        let plain_call = calibration.figures.get(Figure::EmptyCall).unwrap_or(Draws::ZERO);
        let entry = (tariff.of_each(Per::Entry) + tariff.of_each(Per::Call) + plain_call).range();
        let per_return = (tariff.of_each(Per::Return)
            + tariff.of_each(Per::IndirectCall) * INDIRECT_CALLS_PER_RETURN.best)
            .range()
            .plus(WORK_PER_RETURN.times(calibration.cycle.code.best));

        // No tick lands while interrupts are off, so any part of an entry may count as user time.
        let (kernel, entries) = (counts.kernel_time(), least_calls + traps);
        let by_time = Range::around(
            (kernel.low - entries * entry.high) / per_return.high,
            (kernel.best - entries * entry.best / 2.0) / per_return.best,
            kernel.high / per_return.low,
        );
        let others = table.of_other_events(counts);
        let calls = match counts.syscalls {
            Some(_) => Range::give_or_take(1.0, activity.syscall_error).times(least_calls),
            None => {
                let typical = (by_time.best - others.returns.best) / table.typical_returns();
                let most = by_time.high / table.of("getppid").returns.low;
                let most =
                    most.min(counts.cpu_seconds / entry.best.max(1e-9) - traps).max(least_calls);
                Range::around(least_calls, typical.clamp(least_calls, most), most)
            }
        };
        let exits = counts.vm_exits.unwrap_or_default();
        // The table has no row for an exit, and a vCPU can spend its whole life in one call.
        let mix = table.of_average_call(activity).filter(|_| exits.all as f64 <= calls.low / 10.0);
        let count = Draws::of(calls, "calls");
        let [returns, indirect_calls] = match mix {
            Some(mix) => from_mix(mix, count, others, by_time),
            None => {
                let least = others.plus(table.of("getppid").times(calls.low)).returns;
                let returns = Range::around(
                    by_time.low.max(least.low),
                    by_time.best.max(least.best),
                    by_time.high,
                );
                let returns = Draws::of(returns, "returns");
                [returns, returns * Draws::of(INDIRECT_CALLS_PER_RETURN, "indirect calls")]
            }
        };
        let kernel_traps = counts.interrupts.unwrap_or(0) as f64 - counts.interrupts_from_user();
        Self {
            calls: count,
            traps,
            kernel_traps,
            switches: counts.switches(),
            exits,
            returns,
            indirect_calls,
        }
    }

    /// The events of some calls, with no faults, interrupts or switches.
    pub fn of_calls(calls: Draws, each: Branches) -> Self {
        Self {
            calls,
            traps: 0.0,
            kernel_traps: 0.0,
            switches: 0.0,
            exits: Exits::default(),
            returns: calls * Draws::of(each.returns, "returns"),
            indirect_calls: calls * Draws::of(each.indirect_calls, "indirect calls"),
        }
    }

    pub fn count(&self, per: Per) -> Draws {
        let [exits, to_monitor] = [self.exits.all, self.exits.to_monitor].map(|count| count as f64);
        match per {
            Per::Entry => self.calls + self.traps,
            Per::Call => self.calls,
            Per::Trap => self.traps.into(),
            Per::KernelTrap => self.kernel_traps.into(),
            Per::Switch => self.switches.into(),
            Per::Return => self.returns,
            Per::ReturnAfterSwitch => {
                self.returns.at_most(self.switches * FUNCTIONS_IN_THE_PREDICTOR)
            }
            Per::IndirectCall => self.indirect_calls,
            Per::Exit => exits.into(),
            Per::MonitorExit => to_monitor.into(),
            // It ran where nothing is flushed. A host that flushes does so at least after its monitor.
            Per::Flush if self.exits.l1d_flushes == 0 => {
                Draws::of(Range::new(to_monitor, exits), per)
            }
            Per::Flush => (self.exits.l1d_flushes as f64).into(),
        }
    }

    /// The seconds that the code after each entry spent warming up again, on the machine that was
    /// timed. The kernel's code and the program's each start cold.
    pub fn aftermath(&self, counts: &Counts, calibration: &Calibration) -> Draws {
        let Some(call) = &calibration.empty_call else { return Draws::ZERO };
        let (speed, entries) = (calibration.speed.best, self.count(Per::Entry).best.max(1.0));
        let Some(kernel) = &calibration.timings.kernel else {
            // Only the empty call was timed there, so other people's worst case is the high end.
            let most = (call.seconds - call.unmitigated.best) * calibration.worst_aftermath;
            let between = counts.cpu_seconds / entries - call.seconds;
            return Draws::of(Range::around(0.0, 0.0, most.min(between)), "aftermath");
        };
        // What a switch runs is cold with or without mitigations.
        let switch = (kernel.pipe_switch.nanoseconds - kernel.pipe.nanoseconds).max(0.0) * 1e-9;
        let between =
            (counts.cpu_seconds / speed - self.switches * switch) / entries - call.seconds;
        let in_kernel = counts.kernel_time().best / counts.cpu_seconds.max(f64::MIN_POSITIVE);
        let side =
            |share: f64| kernel.aftermath.within(between.max(0.0) * share, counts.resident_bytes);
        Draws::of(side(in_kernel).plus(side(1.0 - in_kernel)), "aftermath") * calibration.speed
    }
}

/// The returns and indirect calls of a known mix of calls. The kernel's time rules out too many,
/// and shows work that the mix does not explain, such as that of drivers, firewalls and io_uring.
fn from_mix(mix: Branches, calls: Draws, others: Branches, by_time: Range) -> [Draws; 2] {
    let all = |of: fn(Branches) -> Range, name| {
        calls * Draws::of(of(mix), name) + Draws::of(of(others), name)
    };
    let (returns, indirect_calls) =
        (all(|it| it.returns, "returns"), all(|it| it.indirect_calls, "indirect calls"));
    let is_unexplained = by_time.low > returns.best;
    let least = Range::around(0.0, by_time.low, if is_unexplained { by_time.best } else { 0.0 });
    let bounded = returns.at_least(Draws::of(least, "unexplained work")).at_most(by_time.high);
    [bounded, indirect_calls * (bounded / returns)]
}
