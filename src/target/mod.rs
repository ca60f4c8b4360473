//! Makes a configuration real, starts the worker there, and undoes it.

pub mod machine;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::plan::{Plan, Setting};
use crate::record::Source;
use crate::state::State;
use crate::worker::Site;

/// The experiment calls `begin`, then `enter` for every visit, then `end`, whatever happened.
pub trait Target {
    /// Whether [`Target::enter`] boots a machine each time, so that a visit is a trial's unit.
    fn boots(&self) -> bool;

    /// What a visit costs beside its workloads, roughly, for `--dry-run`.
    fn visit_time(&self) -> Duration;

    /// The machine as it is, with nothing changed. A guest is booted with its defaults.
    fn survey(&mut self) -> Result<State>;

    /// Before the first change: refuse what is not safe, show what will change, get consent.
    fn begin(&mut self, outlook: &Outlook) -> Result<()>;

    /// Brings the machine into `setting`. `Unavailable` means that it is refused, and
    /// [`BootFailed`] that only this setting is at fault; any other error ends the run.
    fn enter(&mut self, setting: &Setting) -> Result<Visit>;

    /// Leaves the machine as it was found, and checks that. Called after errors and Ctrl-C too.
    fn end(&mut self) -> Result<()>;
}

/// What the run is about to do.
pub struct Outlook<'a> {
    pub plan: &'a Plan,
    /// Where trials are recorded: `--resume` of it carries the run on.
    pub file: &'a Path,
    /// The visits still to come, and about how long they will take in all.
    pub visits: usize,
    pub length: Duration,
    /// The user gave `--yes`.
    pub yes: bool,
}

/// A machine in one setting. Dropping it ends the worker there.
pub struct Visit {
    pub site: Box<dyn Site>,
    /// What reports call the machine.
    pub name: String,
    pub source: Source,
    /// The state of the host, when the site is a guest.
    pub host: Option<State>,
}

/// The machine did not come up in one setting, and can still be used for the others.
#[derive(Debug)]
pub struct BootFailed(pub String);

impl std::fmt::Display for BootFailed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BootFailed {}
