//! Checks the estimate against other people's reboots. Each is predicted from its mitigated side
//! alone, as a dump with `--empty-call` would be, and with its own source left out of the table.
//!
//! `cargo test replay -- --nocapture` prints every case.

use super::Table;
use crate::estimate::Range;
use crate::estimate::calibrate::Timings;
use crate::estimate::placed::{Placed, Target};
use crate::estimate::profile::{Activity, Call, Counts, Profile};
use crate::state::State;
use crate::stats::median;

const OPERATIONS: u64 = 1_000_000;

fn state(cpu: &str, numbers: &str, linux: &str, mechanisms: &str) -> State {
    let mut state = State::from_pairs([("spectre_v2", "Vulnerable")]);
    let mut numbers = numbers.split(' ').map(str::to_owned);
    let (arch, vendor) = match numbers.next().as_deref() {
        Some("intel") => ("x86_64", Some("GenuineIntel".into())),
        Some("amd") => ("x86_64", Some("AuthenticAMD".into())),
        _ => ("aarch64", None),
    };
    (state.arch, state.kernel, state.cpu.vendor) = (Some(arch.into()), Some(linux.into()), vendor);
    [state.cpu.family, state.cpu.model, state.cpu.stepping] = [(); 3].map(|()| numbers.next());
    state.cpu.name = Some(cpu.into());
    for id in mechanisms.split(' ') {
        let v2 = &state.vulnerabilities["spectre_v2"];
        let (file, text) = match id {
            "-" => continue,
            "nopcid" => {
                state.cpu.flags.insert("fpu".into());
                continue;
            }
            "pti" => ("meltdown", "Mitigation: PTI".into()),
            "verw" => ("mds", "Mitigation: Clear CPU buffers".into()),
            "retpoline" => ("spectre_v2", "Mitigation: Retpolines; RSB filling".into()),
            "ibrs" => ("spectre_v2", "Mitigation: IBRS".into()),
            "eibrs" => ("spectre_v2", "Mitigation: Enhanced IBRS".into()),
            "bhb-clear" if arch == "aarch64" => ("spectre_v2", "Mitigation: CSV2, BHB".into()),
            "bhb-clear" => ("spectre_v2", format!("{v2}; BHI: SW loop")),
            "rsb-fill" => ("spectre_v2", format!("{v2}; RSB filling")),
            "return-thunk" => ("retbleed", "Mitigation: untrained return thunk".into()),
            "safe-ret" => ("spec_rstack_overflow", "Mitigation: Safe RET".into()),
            "ibpb-entry" => ("retbleed", "Mitigation: IBPB".into()),
            other => panic!("no status is known for {other}"),
        };
        state.vulnerabilities.insert(file.into(), text);
    }
    state
}

fn activity(operation: &str, nanoseconds: f64) -> Activity {
    let (switches, calls): (Vec<_>, Vec<_>) = operation.split(' ').partition(|it| *it == "switch");
    let call = |call: &&str| {
        let (name, kind) =
            call.split_once(':').map_or((*call, None), |(name, kind)| (name, Some(kind.into())));
        Call { name: name.into(), kind, samples: OPERATIONS, bytes: 0 }
    };
    let seconds = nanoseconds * 1e-9 * OPERATIONS as f64;
    let [syscalls, context_switches] =
        [&calls, &switches].map(|it| Some(it.len() as u64 * OPERATIONS));
    let counts =
        Counts { seconds, cpu_seconds: seconds, syscalls, context_switches, ..Counts::default() };
    Activity { counts, calls: calls.iter().map(call).collect(), ..Activity::default() }
}

/// The nanoseconds that one case is predicted to save, and those that it did.
fn predict(line: &str) -> (Range, f64) {
    let [source, cpu, numbers, linux, operation, first, second, with, without, empty_call] =
        line.split('\t').collect::<Vec<_>>()[..]
    else {
        panic!("{line}");
    };
    let [with, without] = [with, without].map(|text| text.parse::<f64>().unwrap());
    let table = Table::of(super::table::rows().filter(|row| row.source != source).collect());
    let timings = Timings { empty_call: empty_call.parse().ok(), ..Timings::default() };
    let [first, second] = [first, second].map(|mechanisms| state(cpu, numbers, linux, mechanisms));
    let profile = Profile::new(operation.into(), activity(operation, with), first.clone(), timings);
    let placed = Placed::new(&profile, Target { state: &first, timings: None, file: None }, &table);
    let then = placed.there.in_state(second, &profile.activity);
    let saved = placed.bill().total - placed.load.bill(&then.tariff).total;
    // A mitigation that reads a tenth of a nanosecond faster is free, to within the source's noise.
    (saved.range().times(1e9 / OPERATIONS as f64), (with - without).max(0.0))
}

#[test]
fn most_published_reboots_lie_inside_the_range_that_the_other_sources_give() {
    let lines =
        Vec::from_iter(include_str!("reboots.tsv").lines().filter(|it| !it.starts_with('#')));
    let (mut inside, mut errors, mut widths) = (0, Vec::new(), Vec::new());
    for line in &lines {
        let (Range { low, best, high }, truth) = predict(line);
        let holds = (low..=high).contains(&truth);
        println!(
            "{} {low:6.0} {best:6.0} {high:6.0} truth {truth:6.0}  {line}",
            if holds { "    " } else { "MISS" }
        );
        inside += usize::from(holds);
        errors.extend((truth > 0.0).then(|| (best / truth - 1.0).abs()));
        widths.extend((truth > 0.0).then(|| (high - low) / truth));
    }
    let (error, width) = (median(&errors), median(&widths));
    println!(
        "{inside} of {} inside; median error {error:.2}, median width {width:.2} of the truth",
        lines.len()
    );
    assert!(inside * 10 >= lines.len() * 8, "{inside} of {}", lines.len());
}
