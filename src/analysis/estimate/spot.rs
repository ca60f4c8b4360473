//! Costs from the mitigations' own instruction sequences, timed here and now.

use super::{Cost, IN_USER_CODE, Range, in_user_code};
use crate::activity::Activity;
use crate::record::Run;
use crate::state::State;
use crate::stats::{median, trimmed_mean};

/// What a sequence runs for.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Per {
    Entry,
    Call,
    Trap,
    Switch,
    Return,
    IndirectCall,
}

/// A mechanism, the primitive that times its sequence, and how often that runs.
const SEQUENCES: [(&str, &str, Per); 9] = [
    ("verw", "verw", Per::Entry),
    ("bhb-clear", "bhb-clear", Per::Call),
    ("swapgs", "lfence", Per::Trap),
    ("rsb-fill", "rsb-fill", Per::Switch),
    ("retpoline", "retpoline", Per::IndirectCall),
    ("lfence", "lfence-call", Per::IndirectCall),
    ("return-thunk", "return-thunk", Per::Return),
    ("its-thunk", "return-thunk", Per::Return),
    ("safe-ret", "safe-ret", Per::Return),
];

/// Mechanisms that only the kernel can run, and that it runs at every entry.
const PRIVILEGED: [&str; 3] = ["pti", "ibrs", "ibpb-entry"];
const EMPTY_CALL: &str = "getppid";

/// A probe, and the returns and indirect calls that the kernel runs for one operation of it: the
/// lesser and the greater of Linux 6.1 and 6.12, as `bench/estimate-branches` counts them.
const KERNEL_WORK: [(&str, Range, Range); 5] = [
    ("read", Range(20.0, 24.0), Range(1.0, 3.0)),
    ("file-read", Range(132.0, 140.0), Range(9.0, 13.0)),
    ("send", Range(149.0, 155.0), Range(10.0, 16.0)),
    ("context-switch", Range(396.0, 678.0), Range(29.0, 35.0)),
    ("page-fault", Range(173.0, 175.0), Range(8.0, 10.0)),
];

/// An assumption: in place, a sequence can overlap with its neighbours, or find itself cold.
const IN_PLACE: Range = Range(0.5, 1.5);
/// An assumption: the privileged mechanisms are at least this much of an empty call, less the
/// rest. Published measurements of PTI and IBRS lie between three quarters and nine tenths.
const LEAST_OF_A_CALL: f64 = 0.5;

/// The probes that [`Spot`] needs for these mechanisms.
pub fn probes_for(mechanisms: &[&str]) -> Vec<&'static str> {
    let privileged = mechanisms.iter().any(|id| PRIVILEGED.contains(id));
    let mut probes = Vec::from_iter(privileged.then_some(EMPTY_CALL));
    for (_, probe, per) in SEQUENCES.iter().filter(|(id, ..)| mechanisms.contains(id)) {
        probes.push(probe);
        if matches!(per, Per::Return | Per::IndirectCall) {
            probes.extend(KERNEL_WORK.map(|(probe, ..)| probe));
        }
    }
    probes.sort_unstable();
    probes.dedup();
    probes
}

/// A run of the probes on this machine as it is.
#[derive(Debug, Default)]
pub struct Spot(pub Run);

impl Spot {
    fn nanoseconds(&self, probe: &str, metric: &str) -> Result<f64, String> {
        let trials = self.0.trials.iter().filter(|trial| trial.workload == probe);
        let series = trials.flat_map(|trial| &trial.measured.metrics).filter(|s| s.name == metric);
        let time = median(&series.map(|series| trimmed_mean(&series.samples)).collect::<Vec<_>>());
        if time.is_nan() { Err(format!("the `{probe}` probe did not run here")) } else { Ok(time) }
    }

    pub(super) fn costs(
        &self,
        wanted: &[&'static str],
        state: &State,
        seen: &Activity,
    ) -> Vec<Cost> {
        let (privileged, rest): (Vec<&str>, Vec<&str>) =
            wanted.iter().partition(|id| PRIVILEGED.contains(id));
        let cost = |id| {
            let found = match SEQUENCES.iter().find(|(known, ..)| *known == id) {
                // The old AMD "retpoline" is the fence, and is estimated under that name.
                Some(_) if id == "retpoline" && wanted.contains(&"lfence") => return None,
                Some((_, probe, per)) => self.sequence(probe, *per, seen),
                None if in_user_code(id) => Err(IN_USER_CODE.to_owned()),
                None => Err("only the kernel can run it, so it takes --costs".to_owned()),
            };
            Some(Cost::new(vec![id], found))
        };
        let together =
            (!privileged.is_empty()).then(|| Cost::new(privileged, self.bounded(state, seen)));
        together.into_iter().chain(rest.into_iter().filter_map(cost)).collect()
    }

    fn sequence(&self, probe: &str, per: Per, seen: &Activity) -> Result<(Range, String), String> {
        let added = self.nanoseconds(probe, "added")?;
        if added <= 0.0 {
            return Err("its sequence took no measurable time in user space".to_owned());
        }
        let (count, events) = match per {
            Per::Entry => (seen.calls_made()? + seen.traps(), "kernel entry"),
            Per::Call => (seen.calls_made()?, "system call"),
            Per::Trap => (seen.traps(), "fault and interrupt"),
            Per::Switch => (seen.switches(), "context switch"),
            Per::Return | Per::IndirectCall => return self.in_kernel_code(added, per, seen),
        };
        let basis = format!("{added:.1} ns, timed in user space, for each {events}");
        Ok((IN_PLACE.times(count * added * 1e-9), basis))
    }

    /// The share of kernel time that the sequence has in several kinds of kernel work.
    fn in_kernel_code(
        &self,
        added: f64,
        per: Per,
        seen: &Activity,
    ) -> Result<(Range, String), String> {
        let shares = KERNEL_WORK.iter().filter_map(|(probe, returns, calls)| {
            let count = if per == Per::Return { returns } else { calls };
            Some(count.times(added / self.nanoseconds(probe, "time").ok()?))
        });
        let Range(low, high) = shares.reduce(Range::hull).ok_or("no kernel probe ran here")?;
        let share = Range(low.min(1.0), high.min(1.0));
        let kernel = seen.kernel_seconds.filter(|seconds| *seconds > 0.0);
        let kernel = kernel.ok_or("it ran too briefly in the kernel for that time to show")?;
        let each = if per == Per::Return { "return" } else { "indirect call" };
        let basis = format!(
            "{added:.1} ns for each {each}, timed in user space: {:.1}% to {:.1}% of kernel time",
            share.0 * 100.0,
            share.1 * 100.0
        );
        Ok((share.times(kernel), basis))
    }

    /// They cannot cost more at an entry than a whole empty call does.
    fn bounded(&self, state: &State, seen: &Activity) -> Result<(Range, String), String> {
        let entries = seen.calls_made()? + seen.traps();
        let active = state.active();
        let others = SEQUENCES
            .iter()
            .filter(|(id, _, per)| matches!(per, Per::Entry | Per::Call) && active.contains(id));
        let others: f64 =
            others.filter_map(|(_, probe, _)| self.nanoseconds(probe, "added").ok()).sum();
        let call = self.nanoseconds(EMPTY_CALL, "time")?;
        let each = Range(LEAST_OF_A_CALL * (call - others).max(0.0), call);
        let basis = format!(
            "{:.0} to {:.0} ns for each kernel entry, bounded by an empty call; without the TLB \
             misses that follow, which take --costs",
            each.0, each.1
        );
        Ok((each.times(entries * 1e-9), basis))
    }
}
