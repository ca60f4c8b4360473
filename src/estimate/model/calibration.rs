//! What each figure is worth on one machine, once its kernel's timings have had the last word.
//!
//! The kernel's timings are wholes: a call with its return, an indirect call, an empty system call.
//! Each whole, less what it takes with no mitigation, is the sum of some figures. The timings in
//! user space and the table only divide that sum, and what they leave over is kept as unexplained.

use serde::Serialize;

use super::figures::{Cycle, Figures};
use super::{Draws, mechanisms_in};
use crate::estimate::Range;
use crate::estimate::branches;
use crate::estimate::calibrate::{KernelTimings, Timings};
use crate::estimate::price::{Origin, Per, SECCOMP};
use crate::estimate::published::Table;
use crate::state::State;
use crate::state::catalog::pricing::{FUNCTIONS_AFTER_A_SWITCH, Figure, Term};
use crate::state::syscall_path::OtherWork;

/// The cycles that `poll` spends, with no mitigation, on a call of `fdget`, and then on the call of
/// a file's `poll` function. They are assumed from the length of that code.
const WORK_OF_A_CALL: Range = Range::new(3.0, 9.0);
const WORK_OF_AN_INDIRECT_CALL: Range = Range::new(5.0, 20.0);
/// The functions that seccomp runs before it looks at any filter.
const RETURNS_OF_A_LOOKUP: f64 = 3.0;

const AT_ENTRY: [Per; 2] = [Per::Entry, Per::Call];

#[derive(Debug, Clone)]
pub struct Calibration {
    pub figures: Figures,
    pub cycle: Cycle,
    pub timings: Timings,
    /// How many times longer everything took while the work ran than while it was timed.
    pub speed: Draws,
    /// `None` unless an empty call was timed on a path that can be compared with published ones.
    pub empty_call: Option<EmptyCall>,
    /// What a call, a fault and a switch took beyond all that is explained.
    pub unexplained: [Draws; 3],
    pub suspects: Vec<Suspect>,
    /// How many of spectax's own seccomp filters ran at each call. The kernel skips most filters.
    pub filters_run: u32,
    /// See [`Table::worst_aftermath`].
    pub worst_aftermath: f64,
}

/// An empty system call, in seconds.
#[derive(Debug, Clone, Serialize)]
pub struct EmptyCall {
    pub seconds: f64,
    /// What is left of it without the mitigations and the other work.
    pub unmitigated: Range,
    /// What it takes with no mitigation in other people's measurements, at this CPU's speed.
    pub published: Range,
    /// The work on its path that is no mitigation, and is left out of every total.
    pub other_work: Vec<(&'static str, Range)>,
}

/// A mechanism that may be the cause of the unexplained time.
#[derive(Debug, Clone)]
pub struct Suspect {
    pub id: &'static str,
    /// Whether it runs at every entry, or only at system calls.
    pub per: Per,
    /// Its portion of the unexplained time.
    pub portion: Draws,
    /// Its portion of what an entry costs the code after it.
    pub aftermath: Draws,
}

/// The terms that a machine pays, each with its mechanism.
type Terms = Vec<(&'static str, &'static Term)>;

impl Calibration {
    /// `timings` were taken on the machine in `state`, and may be empty.
    pub fn new(state: &State, timings: &Timings, cycle: Cycle, table: &Table) -> Self {
        let change = |it: &KernelTimings| Some(it.pace.change_to(it.pace_of_work?));
        let speed = timings.kernel.as_ref().and_then(change).unwrap_or(Range::exactly(1.0));
        let mut calibration = Self {
            figures: Figures::new(state, timings, cycle, table),
            cycle,
            timings: timings.clone(),
            speed: Draws::of(speed, "speed"),
            empty_call: None,
            unexplained: [Draws::ZERO; 3],
            suspects: Vec::new(),
            filters_run: 0,
            worst_aftermath: table.worst_aftermath(),
        };
        if calibration.spoiled_by().is_some() {
            return calibration;
        }
        let of_mechanism = |(_, id, terms): (_, _, Result<Vec<_>, _>)| {
            terms.into_iter().flatten().map(move |term| (id, term))
        };
        let terms: Terms = mechanisms_in(state, false).into_iter().flat_map(of_mechanism).collect();
        timings.kernel.iter().for_each(|kernel| calibration.fit_thunks(kernel, &terms));
        calibration.divide_empty_call(state, &terms);
        timings.kernel.iter().for_each(|kernel| calibration.check_switches(kernel, state, &terms));
        calibration
    }

    /// The work that made the kernel's timings useless, since its cost has no bound.
    pub fn spoiled_by(&self) -> Option<OtherWork> {
        let mut all = self.timings.kernel.iter().flat_map(|kernel| &kernel.other_work).copied();
        all.find(|work| matches!(work, OtherWork::Tracing | OtherWork::Sandbox))
    }

    fn sum(&self, terms: &Terms, events: &[Per]) -> Draws {
        self.figures.sum(terms.iter().map(|(_, term)| *term), events)
    }

    fn work(&self, cycles: Range) -> Draws {
        Draws::of(cycles, "the work of poll") * self.cycle.code
    }

    /// Replaces the figures of returns and indirect calls by what the kernel's own take.
    fn fit_thunks(&mut self, kernel: &KernelTimings, terms: &Terms) {
        let Some(timings) = kernel.calls else { return };
        let [call, indirect] = timings.map(|it| Draws::of(it.seconds(), "poll"));
        // A kernel that was optimized at link time may have no such call.
        if call.best < WORK_OF_A_CALL.low * self.cycle.clock.best {
            return;
        }
        let of_return = (call - self.work(WORK_OF_A_CALL)).at_least(0.0);
        let of_call = (indirect - self.work(WORK_OF_AN_INDIRECT_CALL) - of_return).at_least(0.0);
        for (per, whole) in [(Per::Return, of_return), (Per::IndirectCall, of_call)] {
            // A warm loop through one place in the code shows only what every place pays.
            let is_shown = |term: &&Term| {
                term.per == per && term.times == [1.0; 2] && term.figure != Figure::MissesAfterIbpb
            };
            let figures =
                Vec::from_iter(terms.iter().map(|it| it.1).filter(is_shown).map(|it| it.figure));
            let before = |figure| self.figures.get(figure).map_or(0.0, |it: Draws| it.best);
            let weight = |figure: &Figure| before(*figure) + self.cycle.clock.best;
            let all: f64 = figures.iter().map(weight).sum();
            // Where the two methods disagree, either may be the one that is like real code.
            let fitted = |figure: &Figure| {
                let part = (whole * (weight(figure) / all)).range();
                (*figure, Draws::of(part.holding(Range::exactly(before(*figure))), figure))
            };
            for (figure, seconds) in Vec::from_iter(figures.iter().map(fitted)) {
                self.figures.set(figure, seconds, Origin::Kernel);
            }
        }
    }

    /// What a seccomp filter adds to a call that skips it, and then what each one adds that runs,
    /// given what the mitigations add to a return and to an indirect call.
    pub fn filter(&self, state: &State, of_return: Draws, of_call: Draws) -> Option<[Draws; 2]> {
        let lookup = self.figures.get(Figure::FilterLookup)? + of_return * RETURNS_OF_A_LOOKUP;
        // Until Linux 6.18, `migrate_disable` and `migrate_enable` around each filter are calls.
        let calls =
            if branches::release(state).is_some_and(|it| it >= (6, 18)) { 0.0 } else { 2.0 };
        let around = (of_return + self.work(WORK_OF_A_CALL)) * calls;
        Some([lookup, of_call + of_return + self.work(WORK_OF_AN_INDIRECT_CALL) + around])
    }

    /// What the thunks add to one of the operations in `branches.tsv`.
    fn thunks_in(&self, operation: &str, state: &State, terms: &Terms) -> Draws {
        let counted = branches::Table::for_kernel(state).of(operation);
        Draws::of(counted.returns, "returns") * self.sum(terms, &[Per::Return])
            + Draws::of(counted.indirect_calls, "indirect calls")
                * self.sum(terms, &[Per::IndirectCall])
    }

    /// The work on an empty call's path that is no mitigation.
    fn other_work(
        &mut self,
        state: &State,
        terms: &Terms,
        unmitigated: f64,
    ) -> Vec<(&'static str, Draws)> {
        let Some(kernel) = &self.timings.kernel else { return Vec::new() };
        let cost = |work: &OtherWork| {
            let figure = match work {
                OtherWork::Audit => Figure::Audit,
                OtherWork::ContextTracking => Figure::ContextTracking,
                OtherWork::StackRandomization => Figure::StackRandomization,
                OtherWork::Tracing | OtherWork::Sandbox => return None,
            };
            Some((work.words(), self.figures.get(figure)?))
        };
        let mut found: Vec<_> = kernel.other_work.iter().filter_map(cost).collect();
        let thunks = [Per::Return, Per::IndirectCall].map(|per| self.sum(terms, &[per]));
        if let Some([lookup, each]) =
            self.filter(state, thunks[0], thunks[1]).filter(|_| kernel.filters > 0)
        {
            // Filters run on the way in, so they cannot have run if that was too quick.
            let would_take = each.range().low * f64::from(kernel.filters);
            self.filters_run =
                if kernel.way_in * 1e-9 > unmitigated + would_take { kernel.filters } else { 0 };
            found.push((SECCOMP, lookup + each * f64::from(self.filters_run)));
        }
        found
    }

    fn divide_empty_call(&mut self, state: &State, terms: &Terms) {
        let Some((nanoseconds, published)) =
            self.timings.empty_call.zip(self.figures.get(Figure::EmptyCall))
        else {
            return;
        };
        let error = self.timings.kernel.as_ref().map_or(0.0, |kernel| kernel.empty_call_error);
        let measured = Draws::of(Range::give_or_take(nanoseconds, error).times(1e-9), "empty call");
        let other_work = self.other_work(state, terms, published.best);
        let mut rest = measured - self.thunks_in("getppid", state, terms);
        rest = rest - other_work.iter().map(|(_, seconds)| *seconds).sum::<Draws>();

        // The parts may take no more than would leave the fastest unmitigated call.
        let room = (rest - published.range().low).at_least(0.0);
        let factor = (room / self.sum(terms, &AT_ENTRY)).at_most(1.0);
        let at_entry: Terms =
            terms.iter().copied().filter(|it| AT_ENTRY.contains(&it.1.per)).collect();
        let figures = std::collections::BTreeSet::from_iter(at_entry.iter().map(|it| it.1.figure));
        figures.into_iter().for_each(|figure| self.figures.scale(figure, factor));
        rest = rest - self.sum(terms, &AT_ENTRY);

        let filters = other_work.iter().find(|it| it.0 == SECCOMP && self.filters_run > 0);
        self.suspects = self.suspects(&at_entry, filters.map(|(_, seconds)| seconds.best));
        // Where no mitigation runs at an entry, a slow entry is not their doing.
        if !self.suspects.is_empty() {
            self.unexplained[0] = (rest - published).at_least(0.0);
        }
        self.empty_call = Some(EmptyCall {
            seconds: measured.best,
            unmitigated: (rest - self.unexplained[0]).at_least(0.0).range(),
            published: published.range(),
            other_work: other_work.into_iter().map(|(name, it)| (name, it.range())).collect(),
        });
    }

    /// The mechanisms that run at an entry. The dearer one is known to be, the likelier it is to
    /// be dearer still.
    fn suspects(&self, at_entry: &Terms, filters: Option<f64>) -> Vec<Suspect> {
        let weighed = |(id, term): &(&'static str, &Term)| {
            let weight = self.figures.sum([*term], &AT_ENTRY).best + self.cycle.clock.best;
            (*id, term.per, weight, if term.figure.leaves_caches_cold() { weight } else { 0.0 })
        };
        let filters = filters.map(|seconds| (SECCOMP, Per::Call, seconds, seconds));
        let all: Vec<_> = at_entry.iter().map(weighed).chain(filters).collect();
        let portions = Draws::portions(&Vec::from_iter(all.iter().map(|it| it.2)), "suspects");
        let aftermath = Draws::portions(&Vec::from_iter(all.iter().map(|it| it.3)), "suspects");
        let each = all.into_iter().zip(portions.into_iter().zip(aftermath));
        each.map(|((id, per, ..), (portion, aftermath))| Suspect { id, per, portion, aftermath })
            .collect()
    }

    /// Takes IBPB's cost from the timings of a context switch, and finds out whether a fault or a
    /// switch took longer than the figures and the slowest unmitigated one can explain.
    ///
    /// Unmitigated faults and switches differ severalfold between kernels and hypervisors. So such
    /// an excess is only a doubt, which raises the high end and not the best figure.
    fn check_switches(&mut self, kernel: &KernelTimings, state: &State, terms: &Terms) {
        let entry = self.sum(terms, &[Per::Entry]) + self.unexplained[0];
        let explained_fault = entry + self.thunks_in("fault", state, terms);
        let in_switch =
            ["write:pipe", "read:pipe", "switch"].map(|it| self.thunks_in(it, state, terms));
        let explained_switch =
            (entry + self.sum(terms, &[Per::Call])) * 2.0 + in_switch.into_iter().sum::<Draws>();
        let [fault, switch] =
            [kernel.fault, kernel.pipe_switch].map(|it| Draws::of(it.seconds(), "wholes"));
        let (Some(plain_fault), Some(plain_switch)) =
            (self.figures.get(Figure::Fault), self.figures.get(Figure::PipeSwitch))
        else {
            return;
        };

        let always =
            terms.iter().any(|(_, term)| (term.figure, term.per) == (Figure::Ibpb, Per::Switch));
        let by_request = kernel.barrier.map(|timing| Draws::of(timing.seconds(), Figure::Ibpb));
        let by_subtraction =
            always.then(|| (switch - explained_switch - plain_switch).at_least(0.0));
        if let Some(whole) = by_request.or(by_subtraction) {
            let alone =
                self.figures.get(Figure::Ibpb).filter(|_| state.ibpb_flushes_all_branches());
            let barrier = alone.map_or(whole, |published| published.at_most(whole));
            self.figures.set(Figure::Ibpb, barrier, Origin::Kernel);
            let misses = (whole - barrier) / FUNCTIONS_AFTER_A_SWITCH;
            self.figures.set(Figure::MissesAfterIbpb, misses, Origin::Kernel);
        }
        let doubt = |left: Draws, plain: Draws, name: &str| {
            Draws::of(Range::around(0.0, 0.0, left.best - plain.range().high), name)
        };
        self.unexplained[1] = doubt(fault - explained_fault, plain_fault, "fault");
        if !always {
            self.unexplained[2] = doubt(switch - explained_switch, plain_switch, "switch");
        }
    }
}
