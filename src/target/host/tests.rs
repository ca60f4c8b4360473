//! Injects faults at seeded random points of an experiment. The controller, the host agent and the
//! watchdog are the real ones. The machine, its connection and its trials are fakes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng};
use serde::de::DeserializeOwned;

use super::agent::{Agent, HostAgent, JOURNAL, RebootBy};
use super::connection::Connection;
use super::controller::Controller;
use super::fake::{CMDLINE, CUSTOM, FakeHost, GRUBENV, NEW_ENTRY};
use crate::plan::{ConfigDefinition, On, Plan, PlanOptions, WorkloadRequest};
use crate::record::{Recorder, Run};
use crate::rpc::{Call, Disconnected, Service, Transport};
use crate::runner::Runner;
use crate::state::State;
use crate::target::fake::FakeTarget;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    ControllerKilled,
    AgentKilled,
    /// The controller is killed first, so that the watchdog is killed in the middle of restoring.
    WatchdogKilled,
    PowerCut,
    /// The agent finishes its call, and the reply is lost.
    ConnectionDropped,
    PanicAtBoot,
    DiskFull,
    SecondController,
    KernelUpdate,
}
use Fault::*;

const FAULTS: [Fault; 9] = [
    ControllerKilled,
    AgentKilled,
    WatchdogKilled,
    PowerCut,
    ConnectionDropped,
    PanicAtBoot,
    DiskFull,
    SecondController,
    KernelUpdate,
];

/// A panic payload that simulates `kill -9`: locks are released, and no code that handles errors
/// runs.
#[derive(PartialEq)]
enum Killed {
    Agent,
    Everything,
}

struct World {
    machine: FakeHost,
    plan: Plan,
    fault: Fault,
    /// The number of writes, programs and calls so far, each of which is a point where the fault
    /// can strike.
    points: Cell<usize>,
    strikes_at: Cell<usize>,
    /// True if the fault has struck, but has not had its effect yet.
    pending: Cell<bool>,
    trials_finished: Cell<usize>,
}

impl World {
    fn new(plan: &Plan, fault: Fault, strikes_at: usize) -> Rc<Self> {
        Rc::new(Self {
            machine: FakeHost::with_grub(),
            plan: plan.clone(),
            fault,
            points: 0.into(),
            strikes_at: strikes_at.into(),
            pending: false.into(),
            trials_finished: 0.into(),
        })
    }

    fn point(&self) -> std::io::Result<()> {
        if self.points.replace(self.points.get() + 1) == self.strikes_at.get() {
            match self.fault {
                ControllerKilled | WatchdogKilled => resume_unwind(Box::new(Killed::Everything)),
                AgentKilled | PowerCut => resume_unwind(Box::new(Killed::Agent)),
                KernelUpdate => self.machine.install_kernel(),
                _ => self.pending.set(true),
            }
        }
        Ok(())
    }

    fn is_due(&self, fault: Fault) -> bool {
        self.fault == fault && self.pending.replace(false)
    }

    fn agent(self: &Rc<Self>) -> Agent {
        let world = Rc::clone(self);
        Agent::new(self.machine.system_with(move |takes_space| {
            world.point()?;
            match takes_space && world.fault == DiskFull && world.pending.get() {
                true => Err(std::io::ErrorKind::StorageFull.into()),
                false => Ok(()),
            }
        }))
    }

    fn boot(&self) {
        let is_ours = self.machine.get(GRUBENV).contains("=spectax-once");
        self.machine.boot(is_ours && self.is_due(PanicAtBoot));
        // The watchdog starts with every boot. Its failures are for the controller to find.
        let _ = Agent::new(self.machine.system()).after_boot();
    }

    /// Starts or resumes the run in `file`. Returns `None` if the controller was killed.
    fn control(self: &Rc<Self>, file: &Path) -> Option<Result<()>> {
        let mut recorder = match file.exists() {
            true => Recorder::open(file).and_then(|mut open| open.resume().map(|()| open)).unwrap(),
            false => Recorder::create(Some(file), &self.plan, Vec::new()).unwrap(),
        };
        let link = Link { world: Rc::clone(self), agent: Rc::new(Some(self.agent()).into()) };
        let mut controller = Controller::new(&self.plan, Box::new(link));
        survives(|| crate::experiment::run(&mut recorder, &mut controller, true, &mut ())).ok()
    }

    /// Does what the watchdog does once the controller is gone. systemd restarts it if it fails.
    fn watch(self: &Rc<Self>) {
        for _ in 0..6 {
            if self.machine.system().list("/etc/systemd/system/multi-user.target.wants").is_empty()
            {
                // There is no watchdog, so only spectax's own files may be left for
                // `spectax restore` to remove.
                assert_eq!(self.machine.get("/proc/cmdline"), CMDLINE);
                assert!(!self.machine.system().has(CUSTOM));
                Agent::new(self.machine.system()).force_restore(RebootBy::User).unwrap();
                return;
            }
            let mut agent = self.agent();
            let round = survives(|| -> Result<bool> {
                let _ = agent.after_boot();
                let reboots = agent.take_over()?;
                Ok(reboots && agent.reboot().is_ok())
            });
            if matches!(round, Ok(Ok(true))) {
                self.boot();
            }
        }
    }
}

fn survives<T>(act: impl FnOnce() -> T) -> Result<T, Killed> {
    let outcome = catch_unwind(AssertUnwindSafe(act));
    outcome.map_err(|cause| *cause.downcast().unwrap_or_else(|panic| resume_unwind(panic)))
}

#[derive(Clone)]
struct Link {
    world: Rc<World>,
    agent: Rc<RefCell<Option<Agent>>>,
}

impl Link {
    /// Makes one of the controller's calls to the agent, and injects any fault that is due.
    fn ask<T>(&self, act: impl FnOnce(&mut Agent) -> Result<T>) -> Result<T> {
        let (world, lost) = (&self.world, || Disconnected("the connection is lost".into()));
        let mut agent = self.agent.take().ok_or_else(lost)?;
        if world.machine.system().has(JOURNAL) && world.is_due(SecondController) {
            let other = world.control(&world.machine.system().path("/run/other.jsonl"));
            assert!(other.unwrap().unwrap_err().to_string().contains("another experiment"));
        }
        match survives(|| world.point().map_err(Into::into).and_then(|()| act(&mut agent))) {
            Err(Killed::Everything) => resume_unwind(Box::new(Killed::Everything)),
            Err(Killed::Agent) if world.fault == PowerCut => world.boot(),
            Ok(reply) if !world.is_due(ConnectionDropped) => {
                self.agent.replace(Some(agent));
                return reply;
            }
            _ => {}
        }
        Err(lost().into())
    }
}

impl Transport for Link {
    fn call<Reply: DeserializeOwned>(&mut self, call: Call) -> Result<Reply> {
        let reply = self.ask(|agent| (agent as &mut dyn HostAgent).dispatch(call))?;
        Ok(serde_json::from_value(reply)?)
    }
}

impl Connection for Link {
    fn agent(&mut self) -> Result<&mut dyn HostAgent> {
        Ok(self)
    }

    fn runner(&mut self, _consent: bool) -> Result<Box<dyn Runner>> {
        let link = self.clone();
        let mut runner = FakeTarget::new(move |_| {
            link.ask(|_| Ok(()))?;
            link.world.trials_finished.update(|count| count + 1);
            Ok(())
        });
        runner.state = self.world.machine.system().state();
        Ok(Box::new(runner))
    }

    fn spawn_runner(&mut self, _args: &[String]) -> Result<Box<dyn Runner>> {
        unreachable!("the plan has no guests")
    }

    fn reboot(&mut self) -> Result<()> {
        HostAgent::reboot(self)?;
        self.world.boot();
        self.reconnect()
    }

    fn reconnect(&mut self) -> Result<()> {
        self.agent.replace(Some(self.world.agent()));
        Ok(())
    }
}

fn plan() -> Plan {
    let definitions = ["a:boot=pti=on", "b:boot=mitigations=off", "b:smt=off"];
    let mut options = PlanOptions {
        workloads: vec![WorkloadRequest::parse("getppid").unwrap()],
        names: ["default", "a", "b"].map(String::from).into(),
        definitions: definitions.map(|text| ConfigDefinition::parse(text).unwrap()).into(),
        on: On::parse("ssh://fake").ok(),
        blocks: Some(1),
        seed: Some(1),
        ..PlanOptions::default()
    };
    options.machine.settle = "1ns".parse().ok();
    options.or(PlanOptions::default()).resolve(&State::default()).unwrap()
}

/// Checks that each trial was taken in its own configuration's boot, and that none was taken twice.
fn check_trials(run: &Run, expected: usize) -> Result<()> {
    let mut seen = Vec::new();
    for trial in &run.trials {
        let state = run.machines[trial.machine].state.as_ref().unwrap();
        let line = state.cmdline.as_deref().unwrap();
        let booted = [("a", "pti=on"), ("b", "mitigations=off"), ("default", "spectax.once")];
        let booted = booted.into_iter().find(|(_, word)| line.contains(word));
        ensure!(booted.is_some_and(|it| it.0 == trial.config), "{} ran on {line}", trial.config);
        ensure!(!seen.contains(&&trial.config), "{} was measured twice", trial.config);
        seen.push(&trial.config);
    }
    ensure!(seen.len() == expected, "{} trials are there, of {expected}", seen.len());
    Ok(())
}

fn try_fault(world: &Rc<World>, in_watchdog: usize, resumes_at_once: bool) -> Result<()> {
    let (machine, file) = (&world.machine, world.machine.system().path("/run/results.jsonl"));
    let before = machine.contents();
    let check_restored = || {
        let mut now = machine.contents();
        let new_entry = now.remove(&machine.system().path(NEW_ENTRY));
        ensure!(new_entry.is_none_or(|entry| entry == "options root=/dev/sda2 ro nopti\n"));
        let changed =
            now.keys().chain(before.keys()).find(|file| now.get(*file) != before.get(*file));
        ensure!(changed.is_none(), "{changed:?} is not as it was");
        Ok(())
    };
    world.control(&file);
    ensure!(world.points.get() > world.strikes_at.get(), "the fault never struck");
    if world.fault == WatchdogKilled {
        world.strikes_at.set(world.points.get() + in_watchdog);
    }
    if world.fault == DiskFull {
        world.watch();
        ensure!(machine.get("/proc/cmdline") == CMDLINE, "a full disk leaves it unprotected");
    }
    world.pending.set(false);
    if !resumes_at_once || world.fault == WatchdogKilled {
        world.watch();
        check_restored()?;
    }
    world.strikes_at.set(usize::MAX);
    check_trials(&crate::record::read(&file)?, world.trials_finished.get())?;
    world.control(&file).unwrap()?;
    let run = crate::record::read(&file)?;
    ensure!(
        run.complete && run.failures.len() <= usize::from(world.fault == PanicAtBoot),
        "{:?}",
        run.failures
    );
    check_trials(&run, 3 - run.failures.len())?;
    check_restored()
}

#[test]
fn after_a_fault_at_any_point_the_machine_is_restored_and_the_run_resumes() {
    let plan = plan();
    let sound = World::new(&plan, PowerCut, usize::MAX);
    sound.control(&sound.machine.system().path("/run/results.jsonl")).unwrap().unwrap();
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut failures = BTreeMap::new();
    for fault in FAULTS.into_iter().cycle().take(FAULTS.len() * 112) {
        let at = random.random_range(0..sound.points.get());
        let world = World::new(&plan, fault, at);
        if let Err(error) = try_fault(&world, random.random_range(0..8), random.random_bool(0.3)) {
            failures.insert((fault, at), format!("{error:#}"));
        }
    }
    assert!(failures.is_empty(), "of {} points: {failures:#?}", sound.points.get());
}
