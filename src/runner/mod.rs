//! Runs trials where the measuring happens: in this process, as a guest's init, or on a host.

mod container;
mod copies;
pub mod init;
pub mod inspect;
mod local;
mod noise;
mod portable;
pub mod probe;
mod slices;

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use inspect::ProcessState;
pub use local::LocalRunner;
pub use portable::{STARTER, own_files};

use crate::launch::Launcher;
use crate::record::Noise;
use crate::rpc::{self, Fault, Server};
use crate::state::State;
use crate::workload::{LaunchOverhead, Measured, ProcessConfig, Spec};

/// The hidden verb that serves a [`LocalRunner`] on standard input and output.
pub const VERB: &str = "__runner";

rpc::service! {
    /// A running machine that takes trials. An error means that the machine is lost; a trial that
    /// fails is a [`Fault`] inside the reply.
    pub trait Runner {
        fn observe(&mut self) -> Result<State>;
        /// Starts a process this way, and reads back what it got.
        fn inspect(&mut self, launcher: Launcher) -> Result<Result<ProcessState, Fault>>;
        /// Does the untimed work that comes before the first trial.
        fn prepare(&mut self, job: Job) -> Result<Result<(), Fault>>;
        fn measure(&mut self, job: Job) -> Result<Measurements>;
    }
}

/// One trial of a workload for each of `processes`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub workload: Spec,
    pub processes: Vec<ProcessConfig>,
    pub seed: u64,
    /// How many slices make a trial of a microbenchmark.
    pub slices: usize,
    pub timeout: Duration,
    pub pin: Option<usize>,
    pub cpus: Option<u64>,
    pub overhead: LaunchOverhead,
    /// All configurations of the run share one state of the machine, so no CPU comes or goes.
    pub one_machine: bool,
}

impl Job {
    /// The part for `process`, as the runner in its container takes it.
    fn inside(&self, process: &ProcessConfig) -> Self {
        let process = ProcessConfig { launcher: process.launcher.inside(), ..process.clone() };
        Self { processes: vec![process], ..self.clone() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Measurements {
    /// In the order of [`Job::processes`].
    pub results: Vec<Result<Measured, Fault>>,
    pub noise: Option<Noise>,
}

/// Returns when the controller closes the connection.
pub fn serve(mut server: Server, runner: &mut dyn Runner) -> Result<()> {
    server.heartbeats = true;
    server.serve(runner)
}
