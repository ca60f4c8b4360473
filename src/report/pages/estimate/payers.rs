//! The sections of an estimate on who pays: cgroups or processes, system calls, and callers.

use anyhow::Result;

use super::words::{between, cores, share, share_row};
use crate::base::error::usage;
use crate::base::number::count;
use crate::base::text::regex;
use crate::base::units::rough_size;
use crate::estimate::{Answer, By, CallCost, CallerCost, Estimation, Group};
use crate::report::document::{Block, Row, Section, Table};
use crate::report::flame;

const MOST_ROWS: usize = 12;
const MOST_FRAMES: usize = 6;

/// The rankings. Those that `--by` did not ask for are details, except that a profile's callers are
/// shown unless the screen `is_taken` by another table.
pub fn sections(estimation: &Estimation, is_taken: bool) -> [Section; 3] {
    let noun = if estimation.by == Some(By::Cgroup) { "cgroup" } else { "process" };
    let calls = Section { is_detail: estimation.by != Some(By::Call), ..calls(&estimation.calls) };
    let is_detail = estimation.by.map_or(is_taken, |by| by != By::Caller);
    let callers = Section { is_detail, ..callers(estimation) };
    [groups(estimation.groups.as_deref().unwrap_or_default(), noun), callers, calls]
}

fn first_few(rows: impl Iterator<Item = Row>) -> impl Iterator<Item = Row> {
    rows.enumerate().map(|(at, row)| Row { is_detail: at >= MOST_ROWS, ..row }).take(10 * MOST_ROWS)
}

fn groups(groups: &[Group], noun: &str) -> Section {
    let row = |group: &Group| {
        let name = group.in_pod.as_ref().map_or(group.name.clone(), |it| {
            format!("pod {}/{}, container {}", it.namespace, it.pod, it.container)
        });
        let (spent, total) = (group.cores_range, group.priced.total);
        let figures = [
            cores(spent.best),
            between(spent, cores),
            total.map_or("unknown".into(), |it| share(it.best)),
        ];
        let row = Row::new([name].into_iter().chain(figures).chain([cores(group.cores_used)]));
        row.with_bar(spent.best, Some([spent.low, spent.high]))
    };
    let rows = first_few(groups.iter().filter(|it| !it.nearly_idle).map(row));
    let table =
        Table::new(&["Name", ">Cores", ">Range", ">Share of its CPU time", ">Cores used"], rows);
    let scale = crate::report::document::Scale::Value { unit: "cores".into() };
    Section::new(format!("CPU spent on mitigations, by {noun}"), [Table { scale, ..table }.into()])
}

fn calls(calls: &[CallCost]) -> Section {
    let row = |call: &CallCost| {
        let size = if call.bytes > 0 { rough_size(call.bytes) } else { String::new() };
        share_row(
            &call.name,
            Some(call.total),
            [count(call.per_second), size, call.descriptor.clone().unwrap_or_default()],
        )
    };
    let columns = ["Call", ">Share", ">Range", ">Per second", ">Mean size", "Acts on"];
    Section::new(
        "Cost by system call",
        [Table::new(&columns, first_few(calls.iter().map(row))).into()],
    )
}

/// The stacks with their calls at the end, each weighted by its nanoseconds of mitigation time.
fn weighted(estimation: &Estimation) -> Vec<flame::Stack> {
    let stack = |it: &CallerCost| {
        let frames = it.stack.iter().cloned().chain([format!("{} (system call)", it.call)]);
        (frames.collect(), it.total.best * estimation.counts.cpu_seconds * 1e9)
    };
    estimation.callers.iter().map(stack).collect()
}

/// A caller's frames from the innermost, starting at the first that is not a part of the C library
/// or of a language's runtime. For Python, they are its own functions and not the interpreter's.
fn own_frames(caller: &CallerCost) -> Vec<&str> {
    let frames = || caller.stack.iter().rev().map(String::as_str);
    let is_runtime = |frame: &&str| {
        let names = regex!(
            r"(?x) ^[_\[] | ^(f(write|read|flush|puts?|putc|gets|getc)|puts|\w*printf\w*|new_do_write|syscall)$
            | ^(syscall|runtime|os|net|io|bufio|fmt)\. | ^(internal|runtime)/ | ^<?(std|core|alloc)::
            | (^|\s)(java|sun|jdk)\. | ^Java_ | ^(handleWrite|handleRead|writeSingle|writeBytes|readSingle|readBytes)$"
        );
        // The C library's name for a call can differ a little, as in `fstatat` for `newfstatat`.
        let is_wrapper = (frame.contains(&caller.call) || caller.call.contains(*frame))
            && frame.len().abs_diff(caller.call.len()) <= 3;
        is_wrapper || names.is_match(frame)
    };
    let python = Vec::from_iter(frames().filter_map(|frame| frame.strip_prefix("py::")));
    let mut native = Vec::from_iter(frames().skip_while(is_runtime));
    while native.last().is_some_and(is_runtime) {
        native.pop();
    }
    [python, native].into_iter().find(|own| !own.is_empty()).unwrap_or_else(|| frames().collect())
}

fn callers(estimation: &Estimation) -> Section {
    let row = |it: &CallerCost| {
        let own = own_frames(it);
        let (frames, more) = (
            &own[..own.len().min(MOST_FRAMES)],
            if own.len() > MOST_FRAMES { ", and so on" } else { "" },
        );
        let row = share_row(&it.call, Some(it.share), [share(it.total.best)]);
        Row { notes: vec![format!("in {}{more}", frames.join(", called by "))], ..row }
    };
    let rows = first_few(estimation.callers.iter().map(row));
    let table = Table::new(
        &["Call and its callers", ">Share of mitigation time", ">Range", ">Share of CPU time"],
        rows,
    );
    let picture =
        (!estimation.callers.is_empty()).then(|| Block::Svg(flame::svg(&weighted(estimation))));
    Section::new("Cost by caller", [table.into()].into_iter().chain(picture))
}

pub fn folded(answer: &Answer) -> Result<String> {
    match answer {
        Answer::Workload(estimation) if !estimation.callers.is_empty() => {
            Ok(flame::folded(&weighted(estimation)))
        }
        _ => Err(usage(
            "no call stacks were sampled: watch a busy workload as root, with --by caller",
        )),
    }
}
