//! The value of each figure on one CPU: timed in user space if it can be, and otherwise published.

use std::collections::BTreeMap;

use super::Draws;
use crate::estimate::Range;
use crate::estimate::calibrate::{SEQUENCES, Timings};
use crate::estimate::price::{Origin, Per, Price};
use crate::estimate::published::{Core, Table};
use crate::state::catalog::pricing::{Figure, Term};
use crate::state::{State, microarchitecture};

/// Where a CPU's clock was not measured, it lies between its base clock, or else this one, and
/// [`FASTEST_GHZ`].
const SLOWEST_GHZ: f64 = 2.0;
const FASTEST_GHZ: f64 = 5.0;
/// The table has arm64's loop with so many turns. Each further one is two taken branches.
const TURNS_IN_THE_TABLE: f64 = 8.0;
const CYCLES_OF_A_TURN: Range = Range::new(2.0, 4.0);

/// The seconds that a cycle stands for.
#[derive(Debug, Clone, Copy)]
pub struct Cycle {
    /// In microcode and in stalls, which follow only the clock.
    pub clock: Draws,
    /// In ordinary code, which a busy sibling thread or an emulator also slows.
    pub code: Draws,
}

impl Cycle {
    pub fn of(state: &State, timings: &Timings) -> Self {
        let Some(pace) = timings.kernel.as_ref().map(|kernel| kernel.pace) else {
            let base = || {
                state
                    .cpu
                    .name
                    .as_ref()?
                    .rsplit_once('@')?
                    .1
                    .strip_suffix("GHz")?
                    .trim()
                    .parse()
                    .ok()
            };
            let slowest =
                base().filter(|ghz: &f64| (0.1..FASTEST_GHZ).contains(ghz)).unwrap_or(SLOWEST_GHZ);
            return Self::steady(Draws::of(
                Range::geometric(1e-9 / slowest, 1e-9 / FASTEST_GHZ),
                "clock",
            ));
        };
        let clock = Draws::exactly(pace.cycle * 1e-9);
        Self { clock, code: clock * Draws::of(pace.slowness(), "slowness") }
    }

    pub fn steady(seconds: Draws) -> Self {
        Self { clock: seconds, code: seconds }
    }
}

/// The seconds of each figure, and a price with no terms that says how they are known.
#[derive(Debug, Clone)]
pub struct Figures(BTreeMap<Figure, (Draws, Price)>);

impl Figures {
    pub fn new(state: &State, timings: &Timings, cycle: Cycle, table: &Table) -> Self {
        let core = Core {
            name: microarchitecture::name(&state.cpu),
            vendor: microarchitecture::vendor(state),
        };
        let mut figures = Self(BTreeMap::new());
        // The table has nothing of other architectures.
        for figure in table.figures().into_iter().filter(|_| state.family().is_some()) {
            let Some(found) = table.find(figure, core) else { continue };
            let cycles = Draws::of(on_this_cpu(figure, found.cycles, state), figure);
            let sources = Vec::from_iter(found.sources).join(", ");
            let source = Price {
                borrowed_from: found.borrowed_from,
                ..Price::new(Vec::new(), Origin::Published, format!("published by {sources}"))
            };
            let cycle = if figure.is_ordinary_code() { cycle.code } else { cycle.clock };
            figures.0.insert(figure, (cycles * cycle, source));
        }
        for (figure, probe) in SEQUENCES {
            let Some(timing) = timings.sequences.get(probe) else { continue };
            // No timing is sharper than a cycle.
            let sharpest = Range::give_or_take(timing.seconds().best, cycle.clock.best);
            figures.set(
                figure,
                Draws::of(timing.seconds().holding(sharpest), figure),
                Origin::Timed,
            );
        }
        // No timing of it is published. At worst it makes every call mispredict, as a retpoline does.
        if let Some((seconds, mut source)) = figures.0.get(&Figure::Retpoline).cloned() {
            source.notes.push("that is a retpoline's figure, which bounds this one".into());
            let share = Draws::of(Range::new(0.0, 1.0), Figure::BhiDisCall);
            figures.0.insert(Figure::BhiDisCall, (seconds * share, source));
        }
        figures
    }

    pub fn get(&self, figure: Figure) -> Option<Draws> {
        self.0.get(&figure).map(|(seconds, _)| *seconds)
    }

    pub fn set(&mut self, figure: Figure, seconds: Draws, origin: Origin) {
        self.0.insert(figure, (seconds, Price::new(Vec::new(), origin, origin.words())));
    }

    /// Lowers a figure, and keeps the record of where it came from.
    pub fn scale(&mut self, figure: Figure, factor: Draws) {
        if let Some((seconds, source)) = self.0.get_mut(&figure) {
            *seconds = *seconds * factor;
            let note = "lowered to fit the time of an empty system call".to_owned();
            source.notes.extend((factor.best < 1.0).then_some(note));
        }
    }

    /// The price of one term of a catalog entry, if its figure is known.
    pub fn price(&self, term: &Term) -> Option<Price> {
        let ((seconds, source), [least, most]) = (self.0.get(&term.figure)?, term.times);
        let times = Draws::of(Range::new(least, most), (term.figure, term.per)).at_most(most);
        Some(Price { terms: vec![(term.per, *seconds * times)], ..source.clone() })
    }

    /// What those of `terms` that are for one of `events` add to an event of each kind.
    pub fn sum<'a>(&self, terms: impl IntoIterator<Item = &'a Term>, events: &[Per]) -> Draws {
        let wanted = terms.into_iter().filter(|term| events.contains(&term.per));
        wanted.filter_map(|term| Some(self.price(term)?.of_each(term.per))).sum()
    }
}

/// Adjusts published cycles for what is known of this CPU beyond its microarchitecture.
fn on_this_cpu(figure: Figure, cycles: Range, state: &State) -> Range {
    match (figure, state.cpu.bhb_turns()) {
        (Figure::BhbLoop, Some(turns)) => {
            cycles.plus(CYCLES_OF_A_TURN.times(f64::from(turns) - TURNS_IN_THE_TABLE))
        }
        (Figure::Verw | Figure::VerwForTsa, _) if state.may_lack_verw_microcode() => {
            Range::new(0.0, cycles.best).holding(cycles)
        }
        _ => cycles,
    }
}
