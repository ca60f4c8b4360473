//! Starts programs under a process configuration, and makes sure that they end.
//!
//! Speculation controls and seccomp filters belong to a thread, and its children inherit them. So a
//! short-lived thread applies them, reads them back and starts the program. This way spectax itself
//! is unaffected, and on Linux no code has to run between `fork` and `exec`.

pub mod affinity;
pub mod cleanup;
mod counter;
mod finish;
mod interleave;
mod output;
mod placement;
mod running;
mod slices;
pub mod supervisor;
mod switches;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

pub use counter::Counter;
pub use finish::{Finished, ResourceUsage, RunOptions, exit_of};
pub use interleave::{Interleaved, Program, SERVER_SLICE, SHORT_SLICE, SLICE, interleave};
pub use output::{Stream, text_reader};
pub use running::Running;
pub use slices::{Pace, Progress, Slices};
pub use switches::siblings::one_of_each_core;
pub use switches::{PROCESS_SWITCHES, ProcessSwitch, Switches, read_back, same_switches};

use crate::state::ThreadState;

/// The part of a configuration that applies to a process. The default changes nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launcher {
    #[serde(flatten)]
    pub switches: Switches,
    pub env: BTreeMap<String, String>,
    /// A command prefix that every program is run under.
    pub wrap: Vec<String>,
    /// The container to run in, as `[ENGINE] [OPTIONS] IMAGE`. The runner starts the container, and
    /// applies the other fields inside it.
    pub container: Vec<String>,
}

impl Launcher {
    /// Builds the command for `program` with this configuration's prefix and environment. The
    /// switches take effect only if it is started through [`Launcher::spawn`] or [`Launcher::run`].
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut words = self.wrap.iter().map(OsStr::new).chain([program.as_ref()]);
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).envs(&self.env);
        command
    }

    /// Like [`Launcher::command`], for spectax itself.
    pub fn own_command(&self) -> Result<Command> {
        let words = crate::base::dirs::own_words()?;
        let mut command = self.command(&words[0]);
        command.args(&words[1..]);
        Ok(command)
    }

    /// Applies the switches, and replaces this process with `command`.
    pub fn exec(&self, mut command: Command) -> Result<()> {
        self.switches.apply()?;
        self.switches.apply_in_child(&mut command);
        let error = command.exec();
        Err(cannot_start(&command, &error))
    }

    /// This configuration without its container, for a runner that is already inside the container.
    pub fn inside(&self) -> Self {
        Self { container: Vec::new(), ..self.clone() }
    }

    /// The CPUs among `allowed` on which this configuration's programs may run.
    pub fn usable_cpus(&self, allowed: &[usize]) -> Vec<usize> {
        let is_halved = self.switches.get(switches::siblings::ONE_THREAD_PER_CORE.key).is_some();
        if is_halved { one_of_each_core(allowed) } else { allowed.to_vec() }
    }

    /// Tries the switches on a temporary thread. Returns the state that a program would start in,
    /// or an error that says why this machine refuses them.
    pub fn try_switches(&self) -> Result<ThreadState> {
        self.on_switched_thread(Ok)
    }

    fn on_switched_thread<T: Send>(
        &self,
        act: impl FnOnce(ThreadState) -> Result<T> + Send,
    ) -> Result<T> {
        std::thread::scope(|scope| join(scope.spawn(|| act(self.switches.apply()?))))
    }
}

fn join<T>(thread: std::thread::ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().unwrap_or_else(|_| Err(anyhow!("the thread that starts programs died")))
}

/// Names the cause and the next step when `command` could not be started.
fn cannot_start(command: &Command, error: &std::io::Error) -> anyhow::Error {
    let program = command.get_program().to_string_lossy();
    match error.kind() {
        std::io::ErrorKind::NotFound if program.contains(' ') => anyhow!(
            "cannot find a program named `{program}`: give it as separate words, or as sh -c '...'"
        ),
        std::io::ErrorKind::NotFound => anyhow!("cannot find `{program}`: check the name and PATH"),
        _ => anyhow!("cannot start `{program}`: {error}"),
    }
}
