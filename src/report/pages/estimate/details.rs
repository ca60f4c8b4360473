//! The sections of an estimate that most readers can skip: the method, the counts, and what each
//! mitigation is for.

use super::words::{between, label, share, short};
use crate::base::collections::grouped;
use crate::base::number::quantity;
use crate::base::units::rough_size;
use crate::estimate::exposure::Exposure;
use crate::estimate::{EmptyCall, Estimation, Priced, Range, Setting};
use crate::report::document::{Block, Row, Section, Table};

/// The mitigations against the same attack, with their vulnerabilities, and that attack.
pub fn protections(setting: &Setting) -> Section {
    let groups = grouped(&setting.protections, |it| it.vulnerabilities.clone());
    let lines = groups.into_iter().map(|all| {
        let names: Vec<&str> = all.iter().map(|it| short(it.name)).collect();
        let against = all[0].vulnerabilities.join(", ");
        format!("Without {} ({against}), {}.", names.join(" and "), all[0].attack)
    });
    Section::new("What each mitigation is for", [Block::List(lines.collect())]).detail()
}

fn empty_call(call: &EmptyCall) -> String {
    let time = |seconds: f64| format!("{:.0} ns", seconds * 1e9);
    let ranged = |range: Range| format!("{} ({})", time(range.best), between(range, time));
    let others = call.other_work.iter().map(|(name, it)| {
        format!(" Of that, {name} takes {}, which is not counted as a mitigation.", ranged(*it))
    });
    format!(
        "An empty system call takes {} here.{} Without the mitigations, spectax estimates that it would take {}. That estimate starts from published timings of unmitigated calls, which come to {} at this CPU's speed.",
        time(call.seconds),
        String::from_iter(others),
        ranged(call.unmitigated),
        ranged(call.published)
    )
}

pub fn method(priced: &Priced, setting: &Setting) -> Section {
    let bases = priced.estimates.iter().map(|row| (label(row), row.basis.clone()));
    let gaps = priced
        .not_estimated
        .iter()
        .map(|gap| (gap.mechanism.names(), format!("unknown: {}", gap.reason)));
    let call = setting.empty_call.as_ref().map(|call| Block::Paragraph(empty_call(call)));
    Section::new(
        "How each figure was made",
        call.into_iter().chain([Table::of_pairs(bases.chain(gaps)).into()]),
    )
    .detail()
}

/// It is a detail unless the program was seen to run instructions that this machine may slow.
pub fn own_code(exposures: &[Exposure]) -> Section {
    let matters = |it: &&Exposure| it.exposed == Some(true) || it.slowed != Some(false);
    let table = Table::of_pairs(exposures.iter().filter(matters).map(exposure));
    let is_detail =
        !exposures.iter().any(|it| it.exposed == Some(true) && it.slowed != Some(false));
    Section { is_detail, ..Section::new("Instructions that microcode can slow", [table.into()]) }
}

fn exposure(row: &Exposure) -> (String, String) {
    let Exposure { hits, samples, .. } = row;
    let found = match (row.exposed, row.share) {
        (Some(true), Some(range)) => {
            format!("It runs them for {} of its CPU time.", between(range, share))
        }
        (Some(true), None) => format!("It ran them in {hits} of {samples} samples."),
        (Some(false), range) => format!(
            "None of {samples} samples was in them, so they take under {} of its CPU time.",
            share(range.unwrap_or_default().high)
        ),
        (None, _) => "Too little of it was sampled to tell. That takes programs that run for a \
                      while, and root or kernel.perf_event_paranoid=2."
            .to_owned(),
    };
    let here = match (row.slowed, row.exposed) {
        (Some(false), _) => " This machine does not slow them.",
        (Some(true), Some(true)) => " This machine slows them, which is not in the total.",
        (None, Some(true)) => " The kernel cannot tell whether they are slowed here.",
        _ => "",
    };
    (format!("{} ({})", row.instructions, row.mechanism.to_uppercase()), format!("{found}{here}"))
}

pub fn counts(estimation: &Estimation) -> Section {
    let counts = &estimation.counts;
    let floor = counts.reads_and_writes.filter(|_| counts.syscalls.is_none());
    let floor = floor.map(|count| ("of them reads and writes", Some(count)));
    let all = [("system calls", counts.syscalls)].into_iter().chain(floor).chain([
        ("context switches", counts.context_switches),
        ("page faults", counts.page_faults),
        ("interrupts", counts.interrupts),
    ]);
    let exits = counts.vm_exits.into_iter().flat_map(|exits| {
        let flushes = (exits.l1d_flushes > 0).then_some(("L1D flushes", Some(exits.l1d_flushes)));
        [("VM exits", Some(exits.all)), ("of them to the monitor", Some(exits.to_monitor))]
            .into_iter()
            .chain(flushes)
    });
    let rows = all.chain(exits).map(|(name, count)| {
        let rate = count.map(|count| format!("{:.0}", count as f64 / counts.seconds));
        let count = count.map_or("unknown".to_owned(), |count| count.to_string());
        Row::new([name.to_owned(), count, rate.unwrap_or_default()])
    });
    let kernel = counts.kernel_seconds.map(|time| 100.0 * time / counts.cpu_seconds);
    let kernel = kernel.map(|percent| format!(", {percent:.0}% of it in the kernel"));
    let memory =
        counts.resident_bytes.map(|size| format!(", and up to {} of memory", rough_size(size)));
    let used = format!(
        "In {} it used {} of CPU time{}{}.",
        quantity(counts.seconds, "s"),
        quantity(counts.cpu_seconds, "s"),
        kernel.unwrap_or_default(),
        memory.unwrap_or_default()
    );
    let table = Table::new(&["Event", ">Count", ">Per second"], rows);
    Section::new("What was counted", [Block::Paragraph(used), table.into()]).detail()
}
