//! Runs trials on the machine that is measured: in this process, as a guest's init, or on a remote
//! host.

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

/// The hidden subcommand that serves a [`LocalRunner`] on standard input and output.
pub const VERB: &str = "__runner";

rpc::service! {
    /// A running machine that takes trials. An outer error means that the machine can no longer be
    /// reached. A failed trial is reported as a [`Fault`] inside the reply.
    pub trait Runner {
        fn observe(&mut self) -> Result<State>;
        /// Starts a process under `launcher`, and reads back the state that it really has.
        fn inspect(&mut self, launcher: Launcher) -> Result<Result<ProcessState, Fault>>;
        /// Does the untimed work that comes before the first trial.
        fn prepare(&mut self, job: Job) -> Result<Result<(), Fault>>;
        fn measure(&mut self, job: Job) -> Result<Measurements>;
    }
}

/// A request for one trial of a workload in each of the configurations in `processes`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub workload: Spec,
    pub processes: Vec<ProcessConfig>,
    pub seed: u64,
    /// The number of slices in one trial of a microbenchmark.
    pub slices: usize,
    pub timeout: Duration,
    pub pin: Option<usize>,
    pub cpus: Option<u64>,
    pub overhead: LaunchOverhead,
    /// True if all configurations of the run share one machine state, so that no CPU goes online or
    /// offline between trials.
    pub one_machine: bool,
}

impl Job {
    /// The part of this job for `process` alone, to be sent to the runner inside its container.
    fn inside(&self, process: &ProcessConfig) -> Self {
        let process = ProcessConfig { launcher: process.launcher.inside(), ..process.clone() };
        Self { processes: vec![process], ..self.clone() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Measurements {
    /// The result for each configuration, in the order of [`Job::processes`].
    pub results: Vec<Result<Measured, Fault>>,
    pub noise: Option<Noise>,
}

/// Answers calls with `runner` until the controller closes the connection.
pub fn serve(mut server: Server, runner: &mut dyn Runner) -> Result<()> {
    server.heartbeats = true;
    server.serve(runner)
}
