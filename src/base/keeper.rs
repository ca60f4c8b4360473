//! Cleans up after a spectax that could not: `kill -9` runs no destructors.
//!
//! The keeper is a second process that sleeps until its pipe closes, and then does the duties
//! still on the list. The list is an unlinked file, so that changing it wakes nobody up.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use serde::{Deserialize, Serialize};

/// The hidden verb that runs [`serve`].
pub const VERB: &str = "__keeper";
const GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Duty {
    /// Send this signal to a process group that we started, and SIGKILL if it lingers.
    End { group: i32, signal: i32 },
    /// Run a shell command in a folder, such as a service's `stop`.
    Shell { script: String, folder: PathBuf, env: BTreeMap<String, String> },
    /// Remove a scratch folder.
    Remove(PathBuf),
}

/// Takes its duty off the list when dropped.
#[derive(Debug)]
pub struct Ticket(u64);

struct Keeper {
    _process: Option<Child>,
    list: File,
    duties: BTreeMap<u64, Duty>,
    issued: u64,
}

static KEEPER: Mutex<Option<Keeper>> = Mutex::new(None);

/// Has `duty` done if this process dies while the ticket lives. Later duties are done first.
pub fn entrust(duty: Duty) -> Result<Ticket> {
    with_keeper(|keeper| {
        keeper.issued += 1;
        keeper.duties.insert(keeper.issued, duty);
        keeper.save()?;
        Ok(Ticket(keeper.issued))
    })
}

/// Starts the keeper now, so that it neither runs beside a sample nor inherits a thread's switches.
pub fn start() -> Result<()> {
    with_keeper(|_| Ok(()))
}

/// For a guest, where everything ends with spectax: duties are listed, and nobody waits to do them.
#[cfg(target_os = "linux")]
pub fn do_without() -> Result<()> {
    *KEEPER.lock().unwrap_or_else(PoisonError::into_inner) = Some(Keeper::absent()?);
    Ok(())
}

fn with_keeper<T>(act: impl FnOnce(&mut Keeper) -> Result<T>) -> Result<T> {
    let mut slot = KEEPER.lock().unwrap_or_else(PoisonError::into_inner);
    match slot.as_mut() {
        Some(keeper) => act(keeper),
        None => act(slot.insert(Keeper::spawn().context("cannot start the clean-up process")?)),
    }
}

impl Keeper {
    fn absent() -> Result<Self> {
        Ok(Self { _process: None, list: unlinked_file()?, duties: BTreeMap::new(), issued: 0 })
    }

    fn spawn() -> Result<Self> {
        let absent = Self::absent()?;
        // Under `cargo test` the running binary is the test harness, which has no such verb.
        if cfg!(test) {
            return Ok(absent);
        }
        let mut command = Command::new(super::dirs::own_program()?);
        command.arg(VERB).process_group(0).current_dir("/");
        command.stdin(Stdio::piped()).stdout(absent.list.try_clone()?).stderr(Stdio::null());
        Ok(Self { _process: Some(command.spawn()?), ..absent })
    }

    fn save(&self) -> Result<()> {
        // One write, and the reader stops at the end of the first value, so no truncation is needed.
        let duties: Vec<&Duty> = self.duties.values().rev().collect();
        Ok(self.list.write_all_at(&serde_json::to_vec(&duties)?, 0)?)
    }
}

/// In memory where possible: the list must still work when the disk is full.
fn unlinked_file() -> std::io::Result<File> {
    #[cfg(target_os = "linux")]
    if let Ok(fd) = rustix::fs::memfd_create("spectax-duties", rustix::fs::MemfdFlags::CLOEXEC) {
        return Ok(fd.into());
    }
    tempfile::tempfile()
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = with_keeper(|keeper| {
            keeper.duties.remove(&self.0);
            keeper.save()
        });
    }
}

/// The keeper's whole life. Standard input is the pipe, and standard output is the list.
pub fn serve() -> Result<()> {
    // A service manager signals the whole control group: outlive that.
    super::interrupt::install()?;
    let _ = std::io::stdin().read_to_end(&mut Vec::new());
    let list = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    let mut values = serde_json::Deserializer::from_reader(list).into_iter::<Vec<Duty>>();
    for duty in values.next().transpose()?.unwrap_or_default() {
        match duty {
            Duty::End { group, signal } => end_group(group, signal),
            Duty::Shell { script, folder, env } => {
                let mut shell = Command::new("/bin/sh");
                shell.args(["-c", &script]).current_dir(folder).envs(env);
                let _ = shell.stdout(Stdio::null()).process_group(0).spawn().map(wait_or_kill);
            }
            Duty::Remove(folder) => super::dirs::remove_tree(&folder),
        }
    }
    Ok(())
}

fn wait_or_kill(mut shell: Child) {
    let started = Instant::now();
    while matches!(shell.try_wait(), Ok(None)) {
        if started.elapsed() > 10 * GRACE {
            let _ = kill_process_group(Pid::from_child(&shell), Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn end_group(group: i32, signal: i32) {
    let Some(group) = Pid::from_raw(group) else { return };
    let signal = Signal::from_named_raw(signal).unwrap_or(Signal::KILL);
    let _ = kill_process_group(group, signal);
    let started = Instant::now();
    while signal != Signal::KILL && test_kill_process_group(group).is_ok() {
        if started.elapsed() > GRACE {
            let _ = kill_process_group(group, Signal::KILL);
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
