//! A target for tests. It runs nothing, keeps its own clock, and fails where it is told to.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{PendingRun, Session, Target};
use crate::launch::Launcher;
use crate::plan::MachineConfig;
use crate::record::Source;
use crate::rpc::Fault;
use crate::runner::{Job, Measurements, ProcessState, Runner};
use crate::state::State;
use crate::workload::{Better, Measured, Series};

pub const BOOT_TIME: Duration = Duration::from_secs(9);
pub const TRIAL_TIME: Duration = Duration::from_secs(1);

/// A function that is given the events so far, and returns an error to make the last one fail.
type Script = dyn Fn(&[String]) -> Result<()>;

#[derive(Clone)]
pub struct FakeTarget {
    /// The calls so far, in order, as `begin`, `enter PARAMS`, `measure WORKLOAD` and `end`.
    pub events: Rc<RefCell<Vec<String>>>,
    pub now: Rc<Cell<Instant>>,
    pub state: State,
    script: Rc<Script>,
}

impl FakeTarget {
    pub fn new(script: impl Fn(&[String]) -> Result<()> + 'static) -> Self {
        let now = Rc::new(Instant::now().into());
        Self { events: Rc::default(), now, state: State::default(), script: Rc::new(script) }
    }

    fn event(&self, event: String, takes: Duration) -> Result<()> {
        self.now.set(self.now.get() + takes);
        self.events.borrow_mut().push(event);
        (self.script)(&self.events.borrow())
    }
}

impl Target for FakeTarget {
    fn boots(&self) -> bool {
        true
    }

    fn session_overhead(&self) -> Duration {
        BOOT_TIME
    }

    fn observe(&mut self) -> Result<State> {
        Ok(self.state.clone())
    }

    fn begin(&mut self, _pending: &PendingRun) -> Result<()> {
        self.event("begin".into(), Duration::ZERO)
    }

    /// In this fake, boot parameters appear on the command line, and run-time switches have no
    /// effect.
    fn enter(&mut self, machine: &MachineConfig) -> Result<Session> {
        let params = machine.boot.params.join(" ");
        self.event(format!("enter {params}"), BOOT_TIME)?;
        let state = State { cmdline: Some(params), ..self.state.clone() };
        let runner = Box::new(Self { state, ..self.clone() });
        Ok(Session { runner, name: "fake".into(), source: Source::Measured, host: None })
    }

    fn end(&mut self) -> Result<()> {
        self.event("end".into(), Duration::ZERO)
    }
}

impl Runner for FakeTarget {
    fn observe(&mut self) -> Result<State> {
        Ok(self.state.clone())
    }

    fn inspect(&mut self, _launcher: Launcher) -> Result<Result<ProcessState, Fault>> {
        Ok(Ok(ProcessState {
            thread: Default::default(),
            lost_env: Vec::new(),
            other_kernel: None,
        }))
    }

    fn prepare(&mut self, _job: Job) -> Result<Result<(), Fault>> {
        Ok(Ok(()))
    }

    /// Every workload takes one second, except that the one named `false` fails.
    fn measure(&mut self, job: Job) -> Result<Measurements> {
        self.event(format!("measure {}", job.workload.name), TRIAL_TIME)?;
        let result = match job.workload.name.as_str() {
            "false" => Err(Fault::Failed("it exited with 1".into())),
            _ => Ok(Measured::of(vec![Series::single("time", "s", Better::Lower, 1.0)])),
        };
        Ok(Measurements { results: vec![result; job.processes.len()], noise: None })
    }
}
