//! What an estimate says besides its figures: of which machine they are, and what qualifies them.

use serde::Serialize;

use super::advice::Advice;
use super::machines::MachineCost;
use super::model::EmptyCall;
use super::next::Next;
use super::placed::{Placed, Side};
use super::price::Origin;
use super::priced::Share;
use super::profile;
use super::what_if::Outcome;
use crate::base::text::listed;
use crate::state::{Paid, Protection, State, catalog, mechanism, microarchitecture};

#[derive(Debug, Serialize)]
pub struct Setting {
    pub host: Option<String>,
    pub cpu: Option<String>,
    pub microarchitecture: Option<&'static str>,
    pub kernel: Option<String>,
    /// When the work was watched, in RFC 3339.
    pub date: String,
    /// Whether the kernel says which mitigations it uses. If not, nothing can be estimated.
    #[serde(skip)]
    pub reports_mitigations: bool,
    /// It is null unless an empty system call was timed on the machine.
    pub empty_call: Option<EmptyCall>,
    pub protections: Vec<Defence>,
    /// Where the costs per event come from.
    pub costs: String,
    /// What the total leaves out, apart from what is in `not_estimated`.
    pub total_leaves_out: Vec<String>,
    pub warnings: Vec<String>,
    /// What would measure it.
    pub next: Option<Next>,
    #[serde(flatten)]
    pub options: Options,
}

/// What could be changed, and what the work would then pay.
#[derive(Debug, Default, Serialize)]
pub struct Options {
    pub advice: Vec<Advice>,
    /// The configurations of `--configs` and `--config`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub what_if: Vec<Outcome>,
    /// The machines of `--from` and `--cpu`, where there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<MachineCost>,
    /// Where there is one, that machine, which the whole estimate is then about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dump: Option<MachineCost>,
}

/// What an active mitigation is for.
#[derive(Debug, Serialize)]
pub struct Defence {
    pub mechanism: &'static str,
    pub name: &'static str,
    pub vulnerabilities: Vec<&'static str>,
    /// What can happen without it.
    pub attack: &'static str,
}

impl Setting {
    pub(super) fn new(placed: &Placed, rows: &[&Share]) -> Self {
        let (there, runs_guests) = (&placed.there, placed.activity.counts.runs_guests());
        let (state, empty_call) = (&there.state, there.calibration.empty_call.clone());
        let active = state.active_for(runs_guests);
        let used = [Origin::Kernel, Origin::Timed, Origin::Published]
            .into_iter()
            .filter(|origin| rows.iter().any(|row| row.costs == *origin));
        let origins = there
            .file
            .map(|file| file.description())
            .into_iter()
            .chain(used.map(|it| it.words().into()));
        Self {
            host: state.hostname.clone(),
            cpu: state.cpu.title(),
            microarchitecture: microarchitecture::name(&state.cpu),
            kernel: state.kernel.clone(),
            date: profile::now(),
            reports_mitigations: state.unreported().is_none(),
            empty_call,
            protections: active.into_iter().filter_map(|id| defence(id, state)).collect(),
            costs: listed(&Vec::from_iter(origins), 4),
            total_leaves_out: left_out(state, runs_guests),
            warnings: warnings(there),
            next: None,
            options: Options::default(),
        }
    }
}

fn defence(id: &str, state: &State) -> Option<Defence> {
    let known = mechanism(id)?;
    let files = state.vulnerabilities.keys().filter(|file| state.mechanisms_of(file).contains(&id));
    let mut against: Vec<_> = files.filter_map(|file| catalog::vulnerability(file)).collect();
    // One that was forced on, or asked for by the thread, is in no file.
    if against.is_empty() {
        against.extend(catalog::vulnerabilities().filter(|entry| entry.mechanisms.contains(known)));
    }
    let vulnerabilities = against.iter().map(|it| it.name).collect();
    let attack = against.first()?.attack;
    Some(Defence { mechanism: known.id, name: known.name, vulnerabilities, attack })
}

fn left_out(state: &State, runs_guests: bool) -> Vec<String> {
    let strange = state.vulnerabilities.keys().filter(|file| {
        state.protection(file) == Protection::Unknown && state.says(file, "^Mitigation")
    });
    let for_guests = state.mechanisms().iter().any(|found| found.paid == Paid::VmExit);
    let others = [
        (state.hypervisor.is_some(), "the host's mitigations"),
        (for_guests && !runs_guests, "what running guests adds"),
        (runs_guests, "the guests' own mitigations"),
        (true, "microcode and compiled-in hardening"),
    ];
    let others =
        others.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned());
    strange.map(|file| format!("the mitigation of {file}")).chain(others).collect()
}

fn warnings(Side { state, calibration, file, .. }: &Side) -> Vec<String> {
    let mut found = file.map(|file| file.warnings()).unwrap_or_default();
    found.extend(calibration.spoiled_by().map(|work| {
        format!(
            "System calls here go through {}, so their timings cannot show what the mitigations \
             take. The figures are from published costs and timings in user space, and may be too low.",
            work.words()
        )
    }));
    found.extend(state.unreported());
    if state.is_emulated() {
        found.push("The CPU is emulated, so these are no real CPU's costs.".into());
    }
    found
}
