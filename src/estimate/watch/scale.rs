//! Scales what was counted in windows up to the whole watch, with its sampling error.
//!
//! Each window stands for half of the gap on either side of it. The gaps can be filled in
//! proportion to their length, or to a total that the kernel keeps all the time: the CPU time, or
//! the reads and writes. Whichever of these gives the narrowest interval is used.

use super::members::PartId;
use super::mix::Mix;
use super::tally::{Counted, Measure, Window};
use crate::estimate::branches::{FEWEST_SAMPLES, READS};
use crate::estimate::profile::{Activity, Call, Counts};
use crate::state::usage::{Io, Usage};
use crate::stats::Estimate;

/// About the most page faults that a thread can take.
const FAULTS_PER_SECOND: f64 = 5e5;

/// A total over the whole watch.
#[derive(Debug, Clone, Copy)]
struct Total {
    value: f64,
    /// Half the width of its 95% confidence interval.
    margin: f64,
}

pub struct Observed {
    seconds: f64,
    pub counted: Counted,
    /// For each window, the seconds without counting that it stands for.
    gaps: Vec<f64>,
    /// What the machine used meanwhile.
    machine: Option<Usage>,
}

impl Observed {
    pub fn new(seconds: f64, counted: Counted, machine: Option<Usage>) -> Self {
        let gaps = gaps(&counted.windows, if counted.has_gaps { seconds } else { 0.0 });
        Self { gaps, seconds, counted, machine }
    }

    /// The activity of one part or of the whole subject, which `used` so much by the kernel's
    /// totals. With `has_all_switches`, those include every context switch.
    pub fn activity(&self, part: Option<PartId>, used: Usage, has_all_switches: bool) -> Activity {
        let seen = |measure| self.windows().filter_map(|it| it.get(part, measure)).sum::<f64>();
        // Counters that follow threads also see those that nobody waits for.
        let followed = self.windows().filter(|window| window.follows_threads);
        let gross = used.cpu().max(followed.filter_map(|it| it.get(part, Measure::Cpu)).sum());
        // The cost of counting is itself an estimate, so it may not take everything away.
        let net = gross - seen(Measure::Overhead).min(0.75 * gross);
        let user = if used.cpu() > 0.0 { gross * used.user / used.cpu() } else { gross };
        // Counting is the kernel's work.
        let system = (net - user).max(0.25 * (gross - user)).min(net);

        let counted = Usage { user, system: gross - user, ..used };
        let were_detached = self.were_detached(part, used);
        let total = |measure| self.total(part, measure, counted).filter(|_| !were_detached);
        // The kernel's count of faults includes those that it takes itself, as for MAP_POPULATE.
        // It is exact, so it stands unless the faults in user code are clearly fewer.
        // Faults come in bursts, and one of those can fall between two windows.
        let unseen = FAULTS_PER_SECOND * self.gaps.iter().copied().fold(0.0, f64::max);
        let faults = total(Measure::Faults);
        let faults = faults.filter(|it| it.value + it.margin + unseen < used.faults as f64);
        let faults = faults.map_or(used.faults, |it| it.value as u64);
        let switches = total(Measure::Switches).filter(|_| !has_all_switches);
        let switches = used.switches.max(switches.map_or(0, |it| it.value as u64));

        let mix = self.mix(part);
        // Where the calls are picked from among others by sampling, that has an error too.
        let all_calls: f64 = self.windows().map(|window| window.all_calls).sum();
        let others = (1.0 - seen(Measure::Calls) / all_calls).max(0.0);
        let is_known = others < 0.5 || mix.samples() >= FEWEST_SAMPLES as f64;
        let calls = total(Measure::Calls).filter(|_| is_known);
        let picking = 1.96 * seen(Measure::Calls) * (others / mix.samples().max(1.0)).sqrt();
        let share_of_calls =
            |amount: f64| calls.filter(|it| it.value > 0.0).map(|it| amount / it.value);

        let unwatched = Usage { user: net - system, system, faults, switches, ..used };
        let machine = self.machine.map(|all| Usage { system: all.system - (gross - net), ..all });
        let counts = Counts {
            syscalls: calls.map(|calls| calls.value.round() as u64),
            counted_share: share_of_calls(seen(Measure::Calls)).unwrap_or(1.0),
            faults_in_kernel: total(Measure::Faults).map(|_| used.faults.saturating_sub(faults)),
            ..Counts::of(self.seconds, unwatched, machine)
        };
        let margin = calls.map_or(0.0, |calls| calls.margin.hypot(picking));
        let mut activity = Activity {
            counts,
            calls: mix.calls(),
            syscall_error: share_of_calls(margin).map_or(0.0, |error| error.min(1.0)),
            callers: if part.is_none() { mix.callers(&self.counted.stacks) } else { Vec::new() },
            ..Activity::default()
        };
        let of_callers = activity.callers.iter_mut().map(|caller| &mut caller.call);
        activity.calls.iter_mut().chain(of_callers).for_each(|call| limit_size(call, used));
        activity
    }

    /// Whether counters that never stopped saw far fewer calls than `/proc` has reads and writes.
    /// The kernel takes them off a process that executes a set-user-ID or set-group-ID program.
    pub fn were_detached(&self, part: Option<PartId>, used: Usage) -> bool {
        let calls: Option<f64> = self.windows().map(|it| it.get(part, Measure::Calls)).sum();
        let ran_throughout = !self.counted.has_gaps && !self.counted.windows.is_empty();
        // One `sendfile` is both a read and a write, and the kernel itself reads a few times in `exec`.
        let is_too_few = |(calls, seen): (f64, u64)| seen as f64 > 3.0 * calls + 100.0;
        ran_throughout
            && self.windows().all(|window| window.follows_threads)
            && calls.zip(used.io.map(Io::calls)).is_some_and(is_too_few)
    }

    fn windows(&self) -> impl Iterator<Item = &Window> {
        self.counted.windows.iter()
    }

    fn mix(&self, part: Option<PartId>) -> Mix {
        let mut mix = Mix::default();
        for (window, gap) in self.windows().zip(&self.gaps) {
            let factor = 1.0 + gap * window.slowdown / window.seconds;
            window.tallies(part).for_each(|tally| mix.add_scaled(&tally.mix, factor));
        }
        mix
    }

    /// The total of `measure`, or `None` if some window did not count it.
    fn total(&self, part: Option<PartId>, measure: Measure, used: Usage) -> Option<Total> {
        // What all windows saw, and each one's rate as it would have been without counting.
        let series = |measure| {
            let amounts: Option<Vec<f64>> =
                self.windows().map(|it| it.get(part, measure)).collect();
            let amounts = amounts.filter(|amounts| !amounts.is_empty())?;
            let rates = self.windows().zip(&amounts).map(|(window, amount)| {
                let added = window.get(part, Measure::Overhead).filter(|_| measure == Measure::Cpu);
                (amount - added.unwrap_or(0.0)) / window.seconds * window.slowdown
            });
            Some((amounts.iter().sum::<f64>(), Vec::from_iter(rates)))
        };
        let (seen, rates) = series(measure)?;
        let by_total = |measure, total: Option<f64>| {
            let (seen, bases) = series(measure)?;
            self.in_gaps(&rates, &bases, Some(total? - seen).filter(|rest| *rest > 0.0)?)
        };
        let candidates = [
            by_total(Measure::ReadsAndWrites, used.io.map(|io| io.calls() as f64)),
            by_total(Measure::Cpu, Some(used.cpu())),
            self.in_gaps(&rates, &vec![1.0; rates.len()], self.gaps.iter().sum()),
        ];
        let relative = |it: &Total| it.margin / it.value.max(f64::MIN_POSITIVE);
        let best =
            candidates.into_iter().flatten().min_by(|a, b| relative(a).total_cmp(&relative(b)));
        Some(best.map_or(Total { value: seen, margin: 0.0 }, |it| Total {
            value: seen + it.value,
            ..it
        }))
    }

    /// The ratio estimate of what happened in the gaps, if they held `base_in_gaps` of something
    /// whose rate in each window is in `bases`. `None` if the windows saw none of that.
    fn in_gaps(&self, rates: &[f64], bases: &[f64], base_in_gaps: f64) -> Option<Total> {
        let rows = rates.iter().zip(bases).zip(&self.gaps).filter(|(_, gap)| **gap > 0.0);
        let rows = Vec::from_iter(rows.map(|((rate, base), gap)| (*rate, *base, *gap)));
        let base: f64 = rows.iter().map(|(_, base, gap)| base * gap).sum();
        if base <= 0.0 {
            return None;
        }
        let ratio = rows.iter().map(|(rate, _, gap)| rate * gap).sum::<f64>() / base;
        // Windows are spread evenly, so a slow drift causes little error. The variance is therefore
        // taken from the differences between neighbours, not from those to the mean.
        let residuals = Vec::from_iter(rows.iter().map(|(y, x, gap)| (y - ratio * x, *gap)));
        let squares = residuals.array_windows().map(|[(a, a_gap), (b, b_gap)]| {
            (a - b).powi(2) / 2.0 * (a_gap.powi(2) + b_gap.powi(2)) / 2.0
        });
        let count = rows.len() as f64;
        let error = (squares.sum::<f64>() * count / (count - 1.0)).sqrt() * base_in_gaps / base;
        let (value, informative) = (ratio * base_in_gaps, rows.iter().filter(|row| row.1 > 0.0));
        let estimate = Estimate { center: value, error, df: informative.count() as f64 - 1.0 };
        // One window shows no scatter, so all that is scaled up from it is in doubt.
        Some(Total { value, margin: estimate.margin(0.05).unwrap_or(value) })
    }
}

/// The seconds without counting that each window stands for, in a watch that lasted `seconds`.
fn gaps(windows: &[Window], seconds: f64) -> Vec<f64> {
    let starts = windows.iter().skip(1).map(|window| window.start).chain([seconds]);
    let after =
        windows.iter().zip(starts).map(|(it, next)| (next - it.start - it.seconds).max(0.0));
    let mut shares = vec![0.0; windows.len()];
    for (index, gap) in after.enumerate() {
        shares[index] += gap / 2.0;
        shares[(index + 1).min(windows.len() - 1)] += gap / 2.0;
    }
    shares
}

/// Only on x86 is a read sampled with the bytes that it got. Elsewhere it has those that it asked
/// for, which are cut down to what the subject's reads got on average.
fn limit_size(call: &mut Call, used: Usage) {
    if !cfg!(target_arch = "x86_64") && READS.contains(&call.name.as_str()) {
        let usual = used.io.and_then(|io| io.bytes_read.checked_div(io.reads));
        call.bytes = call.bytes.min(usual.unwrap_or(0));
    }
}

#[cfg(test)]
mod tests {
    use super::super::members::REST;
    use super::super::pace::{Lesson, Limits, Pace};
    use super::*;

    /// What counting adds to a call.
    const OVERHEAD: f64 = 300e-9;
    const STEP: f64 = 1e-4;

    /// Watches a made-up subject for 10 s at the real pace. At each moment `load` gives its calls a
    /// second when it is not counted, or `None` while it sleeps. The result is the relative error
    /// of the count, the error that is stated, and the share of the time that counting took.
    fn simulate(seed: u64, sees_cpu: bool, load: impl Fn(f64) -> Option<f64>) -> (f64, f64, f64) {
        let limits = Limits { shortest_window: 0.0012, closing: 0.03, own_time: 0.0005 };
        let (mut pace, mut windows) = (Pace::new(0.0, false, seed), Vec::new());
        let (mut now, mut calls, mut cpu, mut cost) = (0.0, 0.0, 0.0, 0.0);
        // Runs the subject, and gives the calls and the CPU time of that stretch.
        let mut run = |now: &mut f64, seconds: f64, overhead: f64| {
            let (end, before) = (*now + seconds - STEP / 2.0, (calls, cpu));
            while *now < end {
                if let Some(rate) = load(*now + seed as f64 * 0.137) {
                    (calls, cpu) = (calls + STEP * rate / (1.0 + rate * overhead), cpu + STEP);
                }
                *now += STEP;
            }
            (calls - before.0, cpu - before.1)
        };
        while now < 10.0 {
            let (gap, length) = pace.next(now, limits);
            let (start, (seen, running)) = (now, run(&mut now, length, OVERHEAD));
            let (seconds, lost) = (now - start, seen * OVERHEAD);
            pace.learn(Lesson { seconds, cpus: 1.0, cost: lost, calls: seen }, gap);
            let slowdown = if seen > 0.0 { running / (running - lost) } else { 1.0 };
            let mut window =
                Window { start, seconds, slowdown, all_calls: seen, ..Window::default() };
            let measures =
                [(Measure::Calls, seen), (Measure::Overhead, lost), (Measure::Cpu, running)];
            for (measure, amount) in &measures[..2 + usize::from(sees_cpu)] {
                window.of_whole.push(*measure);
                window.parts.entry(REST).or_default().add(*measure, *amount);
            }
            windows.push(window);
            cost += lost;
            run(&mut now, gap, 0.0);
        }
        let counted = Counted { windows, has_gaps: true, ..Counted::default() };
        let used = Usage { user: cpu / 2.0, system: cpu / 2.0, ..Usage::default() };
        let found = Observed::new(now, counted, None).activity(None, used, true);
        (found.counts.syscalls.unwrap() as f64 / calls - 1.0, found.syscall_error, cost / now)
    }

    fn in_burst(time: f64) -> bool {
        time % 0.5 < 0.1
    }

    #[test]
    fn bursts_are_counted_without_bias_and_within_the_stated_error() {
        let load = |time| Some(if in_burst(time) { 1e6 } else { 1e3 });
        let watches = Vec::from_iter((0..40).map(|seed| simulate(seed, false, load)));
        let errors = Vec::from_iter(watches.iter().map(|(error, ..)| *error));
        assert!(crate::stats::mean(&errors).abs() < 0.02, "{errors:?}");
        assert!(errors.iter().filter(|error| error.abs() > 0.15).count() <= 2, "{errors:?}");
        assert!(watches.iter().filter(|(error, stated, _)| error.abs() > *stated).count() <= 2);
        assert!(
            watches.iter().all(|(_, stated, cost)| *stated < 0.3 && *cost < 0.006),
            "{watches:?}"
        );
    }

    #[test]
    fn a_service_that_sleeps_between_bursts_is_scaled_by_its_cpu_time() {
        let (error, stated, _) = simulate(1, true, |time| in_burst(time).then_some(2e5));
        assert!(error.abs() < 0.001 && stated < 0.001, "{error} {stated}");
    }

    #[test]
    fn the_slowdown_of_counting_is_taken_out() {
        let (error, _, cost) = simulate(1, false, |_| Some(5e6));
        assert!(error.abs() < 0.001 && cost < 0.006, "{error} {cost}");
    }
}
