//! The one command that would measure what was estimated, by a route that works on the machine.

use serde::Serialize;

use crate::base::text::shell_join;
use crate::state::State;
use crate::target::route::Route;

const COSTS: &str = "the costs for `spectax estimate --costs`";

/// A suggested next step.
#[derive(Debug, Clone, Serialize)]
pub struct Next {
    /// The sentence that introduces the command.
    pub what: String,
    pub command: String,
}

/// The step that measures a workload. `work` is the arguments of `spectax run` that name it.
pub fn measuring(state: &State, route: &Route, work: &[&str]) -> Next {
    if state.is_macos() {
        let work = if work.is_empty() { &["study-2"] } else { work };
        let output: &[&str] = if work.contains(&"-o") { &[] } else { &["-o", "before.jsonl"] };
        let what = "To measure what an update of macOS costs, run this before and after it, and \
                    give both files to `spectax compare`";
        let command = shell_join([&["spectax", "run"], output, work].concat());
        return Next { what: what.into(), command };
    }
    if state.active().is_empty() {
        let command = shell_join([&["spectax", "run"], work].concat());
        return Next { what: "To measure what a process can switch on".into(), command };
    }
    by_route(route, "the cost", work)
}

/// The step for a running service, which `spectax run` cannot start by itself.
pub fn measuring_costs(state: &State, route: &Route) -> Next {
    let work = ["kernel", "working-set", "-o", "costs.jsonl"];
    match state.active().is_empty() {
        true => measuring(state, route, &work),
        false => by_route(route, COSTS, &work),
    }
}

/// The step for a subject that runs guests. Most of what it pays for are its host's mitigations.
pub fn measuring_exits(route: &Route) -> Next {
    by_route(route, COSTS, &["exits", "kernel", "-o", "costs.jsonl"])
}

fn by_route(route: &Route, it: &str, work: &[&str]) -> Next {
    // The names of workloads come first, where they cannot be mistaken for configurations.
    let (named, rest) = work.split_at(work.iter().take_while(|it| !it.starts_with('-')).count());
    let run = |place: &[&str]| {
        Some(shell_join([&["spectax", "run"], named, place, &["--configs", "auto"], rest].concat()))
    };
    Next { what: route.introduction(it), command: route.command(run).unwrap_or_default() }
}

#[test]
fn the_command_follows_the_route() {
    let state = State::from_pairs([("meltdown", "Mitigation: PTI")]);
    let command = |state: &State, route| measuring(state, &route, &[]).command;
    let guests = Route::Guests { install: None };
    assert_eq!(command(&state, guests.clone()), "spectax run --on vm --configs auto");
    assert_eq!(
        command(&state, Route::Reboots { kexec: true }),
        "spectax run --on reboot --boot-method kexec --configs auto"
    );
    assert_eq!(command(&state, Route::NeedsRoot), "sudo spectax doctor");
    assert!(command(&state, Route::SpareMachine).contains("ssh://"));
    assert_eq!(command(&State::default(), guests), "spectax run");
}
