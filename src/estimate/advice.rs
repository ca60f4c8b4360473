//! What can be done about the cost: the options, each with its saving and what it gives up.
//!
//! Options that keep protection come first. Those that give some up are stated and never
//! recommended.

use anyhow::Result;
use serde::Serialize;

use super::Range;
use super::branches::{READS, WRITES};
use super::calibrate::Timings;
use super::model::Draws;
use super::placed::{Placed, Target};
use super::priced::Priced;
use super::profile::{Call, Profile};
use super::published::Table;
use super::what_if::Outcome;
use crate::base::number::count;
use crate::base::text::counted;
use crate::plan::{self, Role};
use crate::state::{Exposure, State, server_cpus};

/// An option that saves less than this part of the total is not worth a line.
const LEAST_PART_OF_TOTAL: f64 = 0.05;
/// The size of the smallest common buffer, which is that of C's stdio and of Go's `bufio`.
const BUFFER: u64 = 4096;
/// A call is one of a stream if there are this many of it for each call that would end the stream.
const CALLS_IN_A_STREAM: f64 = 8.0;

const OPENS_SEEKS_AND_SYNCS: &[&str] =
    &["open", "openat", "openat2", "lseek", "fsync", "fdatasync"];
const CLOCKS: &[&str] = &["clock_gettime", "gettimeofday", "time"];
const CONSTANTS: &[&str] =
    &["getpid", "getppid", "gettid", "getuid", "geteuid", "getgid", "getegid", "uname"];

#[derive(Debug, Serialize)]
pub struct Advice {
    pub action: String,
    /// The fraction of today's CPU time that goes to mitigations and no longer would.
    pub saving: Range,
    pub gives_up: Vec<Exposure>,
}

impl Advice {
    fn keeping_protection(action: String, saving: Range) -> Self {
        Self { action, saving, gives_up: Vec::new() }
    }

    /// Each vulnerability that it opens, once for each attack vector.
    fn losses(&self) -> Vec<(&str, &str)> {
        let each = self.gives_up.iter();
        each.flat_map(|lost| lost.vectors.iter().map(|vector| (&*lost.name, *vector))).collect()
    }

    /// Whether this option saves about as much as `other` does, and gives up no more.
    fn makes_pointless(&self, other: &Self) -> bool {
        let (own, others) = (self.losses(), other.losses());
        !own.is_empty()
            && own.iter().all(|loss| others.contains(loss))
            && self.saving.best >= (1.0 - LEAST_PART_OF_TOTAL) * other.saving.best
    }
}

/// The options for a workload. `with_calls` is false for one of spectax's own examples, whose calls
/// the user cannot change.
pub(super) fn options(
    profile: &Profile,
    placed: &Placed,
    table: &Table,
    with_calls: bool,
) -> Result<Vec<Advice>> {
    let Some(total) = Priced::new(placed).total.filter(|total| total.best > 0.0) else {
        return Ok(Vec::new());
    };
    let mut all = if with_calls { fewer_calls(placed) } else { Vec::new() };
    all.extend(other_boots(placed)?);
    let is_worth_it = |it: &Advice| it.saving.best >= LEAST_PART_OF_TOTAL * total.best;
    all.retain(is_worth_it);
    // Of two boots that lose the same here, the variant comes later and spares what guests would need.
    all.reverse();
    all.sort_by_key(|it| it.losses().len());
    let mut all = all.into_iter().fold(Vec::new(), |mut kept: Vec<Advice>, option| {
        let is_needed = !kept.iter().any(|it| it.makes_pointless(&option));
        kept.extend(is_needed.then_some(option));
        kept
    });
    all.sort_by(|a, b| {
        b.gives_up
            .is_empty()
            .cmp(&a.gives_up.is_empty())
            .then(b.saving.best.total_cmp(&a.saving.best))
    });
    // Another CPU would nearly always lead the list, and is the hardest option to take.
    let keeping = all.partition_point(|it| it.gives_up.is_empty());
    all.splice(keeping..keeping, other_cpu(profile, placed, table).filter(is_worth_it));
    Ok(all)
}

fn fewer_calls(placed: &Placed) -> Vec<Advice> {
    let (activity, cpu_seconds) = (placed.activity, placed.bill().cpu_seconds);
    let count_of = |call: &Call| placed.count_of(call, placed.samples(), (&call.name, &call.kind));
    let cost_of = |call: &Call| placed.cost_of(call, count_of(call));
    let how_many = |names: &[&str], kind: Option<&str>| -> f64 {
        let is_wanted = |call: &&Call| {
            names.contains(&&*call.name) && (kind.is_none() || call.kind.as_deref() == kind)
        };
        activity.calls.iter().filter(is_wanted).map(|call| count_of(call).best).sum()
    };
    let rate = |calls: f64| count(calls / activity.counts.seconds);
    let (mut advice, mut exchanges) = (Vec::new(), (0.0, Draws::ZERO));
    for call in &activity.calls {
        let (name, calls) = (call.name.as_str(), count_of(call).best);
        let is_small = (1..=BUFFER / 4).contains(&call.bytes) && !name.starts_with('p');
        let (verb, replies) =
            if READS.contains(&name) { ("reads", WRITES) } else { ("writes", READS) };
        // A buffer helps a stream, and not calls that each wait for something or end a file.
        let (place, interruptions) = match call.kind.as_deref() {
            Some("file") => ("a file", how_many(OPENS_SEEKS_AND_SYNCS, None)),
            Some("device") => ("a device", activity.counts.switches()),
            Some("pipe") => ("a pipe", activity.counts.switches()),
            Some(kind @ ("tcp" | "unix")) => {
                ("a socket", how_many(replies, Some(kind)).max(activity.counts.switches()))
            }
            _ => ("", f64::INFINITY),
        };
        let (action, saving) = if CLOCKS.contains(&name) {
            let why =
                "The vDSO reads most clocks with no system call, if the clock source allows it";
            (
                format!(
                    "Read the clock less often: `{name}` enters the kernel {} times a second. {why}.",
                    rate(calls)
                ),
                cost_of(call),
            )
        } else if CONSTANTS.contains(&name) {
            (
                format!(
                    "Remember the result of `{name}`, which is called {} times a second.",
                    rate(calls)
                ),
                cost_of(call),
            )
        } else if is_small && calls >= CALLS_IN_A_STREAM * interruptions {
            let buffered = Call { bytes: BUFFER, ..call.clone() };
            let left =
                placed.cost_of(&buffered, count_of(call) * (call.bytes as f64 / BUFFER as f64));
            let (size, way) =
                (counted(call.bytes as usize, "byte"), if verb == "reads" { "from" } else { "to" });
            (
                format!("Buffer the {verb} of {size} {way} {place} ({} a second).", rate(calls)),
                cost_of(call) - left,
            )
        } else {
            if is_small && place == "a socket" {
                exchanges = (exchanges.0 + calls, exchanges.1 + cost_of(call));
            }
            continue;
        };
        advice.push(Advice::keeping_protection(action, (saving / cpu_seconds).range()));
    }
    let action = format!(
        "Pipeline or batch requests: the sockets get {} small reads and writes a second. The saving assumes batches of two.",
        rate(exchanges.0)
    );
    advice.push(Advice::keeping_protection(action, (exchanges.1 / 2.0 / cpu_seconds).range()));
    advice
}

/// Each mitigation switched off by itself, and each other way to mitigate the same thing.
fn other_boots(placed: &Placed) -> Result<Vec<Advice>> {
    let runs_guests = placed.activity.counts.runs_guests();
    let mut proposed = plan::what_if(&["auto".into()], &[], &placed.there.state, runs_guests)?;
    proposed.retain(|it| match &it.role {
        Some(Role::Without(mechanisms) | Role::Variant(mechanisms)) => {
            !mechanisms.contains("all") && it.ignored.is_none()
        }
        _ => false,
    });
    let advice = |Outcome { how, saving, gives_up, ends, starts, .. }| {
        let swap = match starts.iter().len() {
            0 => String::new(),
            _ => format!(", which uses {} in place of {}", starts.names(), ends.names()),
        };
        let action = format!("Boot with `{}`{swap}.", how.join(" "));
        Some(Advice { action, saving: saving?, gives_up })
    };
    Ok(proposed.into_iter().filter_map(|it| advice(Outcome::new(it, placed))).collect())
}

/// The server CPU of the same architecture that pays least, if it surely pays less than this one.
fn other_cpu(profile: &Profile, placed: &Placed, table: &Table) -> Option<Advice> {
    let (now, none) = (placed.bill(), Timings::default());
    let on = |name| {
        let state = State::of_server_cpu(name)
            .ok()
            .filter(|it| it.family() == placed.there.state.family())?;
        let there =
            Placed::new(profile, Target { state: &state, timings: Some(&none), file: None }, table);
        let is_whole = there.there.tariff.costs.iter().all(|cost| cost.price.is_ok());
        is_whole.then(|| (name, ((now.total - there.bill().total) / now.cpu_seconds).range()))
    };
    let (name, saving) = server_cpus().filter_map(on).min_by(|a, b| b.1.low.total_cmp(&a.1.low))?;
    let action = format!("Use a CPU that needs fewer mitigations, such as {name}.");
    (saving.low > 0.0).then(|| Advice::keeping_protection(action, saving))
}
