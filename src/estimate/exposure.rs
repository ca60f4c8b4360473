//! Whether a program's own code meets the mitigations that no count of events can price.

use serde::Serialize;

use super::Range;
use super::next::Next;
use super::profile::{CodeSamples, Counts};
use crate::base::text::listed;
use crate::state::catalog::Arch;
use crate::state::{Protection, State};

/// The mechanism, its sysfs file, and the instructions that it slows.
const SLOWED: [(&str, &str, &str); 2] =
    [("gds", "gather_data_sampling", "vector gathers"), ("srbds", "srbds", "RDRAND and RDSEED")];
/// With fewer samples, finding none says too little.
const FEWEST_SAMPLES: u64 = 20;
/// With less of the user time sampled, the rest could hide anything.
const LEAST_COVERAGE: f64 = 0.7;

#[derive(Debug, Serialize)]
pub struct Exposure {
    pub mechanism: &'static str,
    pub instructions: &'static str,
    /// Whether the microcode slows them on this machine. Null in a guest, whose host decides.
    pub slowed: Option<bool>,
    /// Whether the program runs them. Null where too little of it was sampled to say no.
    pub exposed: Option<bool>,
    /// Their share of its CPU time, as a 95% interval.
    pub share: Option<Range>,
    pub hits: u64,
    pub samples: u64,
}

/// Whether the answer matters on the machine in `state`.
pub fn may_be_slowed(state: &State) -> bool {
    SLOWED.iter().any(|(id, file, _)| is_slowed(id, file, state) != Some(false))
}

fn is_slowed(id: &str, file: &str, state: &State) -> Option<bool> {
    let is_intel = state.cpu.vendor.as_deref().is_none_or(|vendor| vendor.contains("Intel"));
    let may_be = is_intel && state.family() == Some(Arch::X86);
    let is_unknown = may_be && state.protection(file) == Protection::Unknown;
    (!is_unknown).then(|| state.mechanisms_of(file).contains(&id))
}

pub(super) fn of(code: Option<CodeSamples>, counts: &Counts, state: &State) -> Vec<Exposure> {
    if code.is_none() && !may_be_slowed(state) {
        return Vec::new();
    }
    let code = code.unwrap_or_default();
    let user_seconds = counts.cpu_seconds - counts.kernel_seconds.unwrap_or(0.0);
    let is_covered = code.seconds >= LEAST_COVERAGE * user_seconds;
    let user_share = (user_seconds / counts.cpu_seconds).clamp(0.0, 1.0);
    let exposure = |((mechanism, file, instructions), hits): ((_, _, _), u64)| {
        let is_enough = is_covered && code.read >= FEWEST_SAMPLES && user_share.is_finite();
        Exposure {
            mechanism,
            instructions,
            slowed: is_slowed(mechanism, file, state),
            exposed: (hits > 0 || is_enough).then_some(hits > 0),
            share: is_enough.then(|| wilson(hits, code.read).times(user_share)),
            hits,
            samples: code.read,
        }
    };
    SLOWED.into_iter().zip([code.gather, code.random]).map(exposure).collect()
}

/// Wilson's 95% interval of a proportion, which also holds at none and at all.
pub(super) fn wilson(hits: u64, samples: u64) -> Range {
    const Z: f64 = 1.96;
    let (hits, samples) = (hits.min(samples) as f64, samples as f64);
    let half = Z * (hits * (samples - hits) / samples + Z * Z / 4.0).sqrt();
    let center = hits + Z * Z / 2.0;
    let [low, high] = [center - half, center + half].map(|end| end / (samples + Z * Z));
    Range::around(low, hits / samples, high)
}

/// The run that measures SSBD and STIBP, where a thread `here` may switch them.
pub fn measuring(here: &State) -> Option<Next> {
    let switches = [
        ("SSBD", "ssbd", &here.thread.store_bypass, ["thread vulnerable", "thread mitigated"]),
        (
            "STIBP",
            "indirect-branch",
            &here.thread.indirect_branch,
            ["conditional enabled", "conditional disabled"],
        ),
    ];
    let offered = switches.into_iter().filter_map(|(name, preset, words, positions)| {
        let position = positions.iter().position(|it| words.as_deref() == Some(it))?;
        Some((name, format!("{preset}{}", ["", "-off"][position])))
    });
    let (names, presets): (Vec<&str>, Vec<String>) = offered.unzip();
    (!names.is_empty()).then(|| Next {
        what: format!(
            "An estimate cannot tell the cost of {}. To measure it, with no root",
            listed(&names, names.len())
        ),
        command: format!("spectax run --configs default,{} -- COMMAND", presets.join(",")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_is_said_only_when_enough_of_the_program_was_sampled() {
        let counts = Counts { cpu_seconds: 2.0, kernel_seconds: Some(1.0), ..Counts::default() };
        let state = State::from_pairs([("gather_data_sampling", "Mitigation: Microcode")]);
        let gathers = |read, gather, seconds| {
            of(Some(CodeSamples { read, gather, random: 0, seconds }), &counts, &state).remove(0)
        };
        let half = gathers(100, 50, 1.0);
        assert_eq!((half.slowed, half.exposed), (Some(true), Some(true)));
        // For 50 of 100 the interval is 0.4038 to 0.5962, here of the half that is user time.
        let Range { low, high, .. } = half.share.unwrap();
        assert!((low - 0.2019).abs() < 1e-4 && (high - 0.2981).abs() < 1e-4);
        assert_eq!(gathers(100, 0, 1.0).exposed, Some(false));
        assert_eq!((gathers(30, 0, 0.3).exposed, gathers(5, 0, 1.0).exposed), (None, None));
        assert_eq!((gathers(30, 1, 0.3).exposed, gathers(30, 1, 0.3).share), (Some(true), None));
    }

    #[test]
    fn the_command_switches_each_control_to_its_other_position() {
        let command = |status| {
            let thread = crate::state::ThreadState::parse(status);
            measuring(&State { thread, ..State::default() }).map(|next| next.command)
        };
        let both = "Speculation_Store_Bypass: thread mitigated\n\
                    SpeculationIndirectBranch: conditional enabled";
        let expected = "spectax run --configs default,ssbd-off,indirect-branch -- COMMAND";
        assert_eq!(command(both).unwrap(), expected);
        assert_eq!(command("Speculation_Store_Bypass: globally mitigated"), None);
    }
}
