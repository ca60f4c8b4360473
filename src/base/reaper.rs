//! Cleans up after a spectax that could not: `kill -9` runs no destructors.
//!
//! This is the list of cleanups that the reaper, a second process, does once its pipe closes. The
//! list is an unlinked file, so that changing it wakes nobody up. A cleanup goes on the list before
//! the thing that it undoes exists.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

/// The hidden verb of the reaper process.
pub const VERB: &str = "__reaper";
/// How long a program has to end, before it gets SIGKILL.
pub const GRACE: Duration = Duration::from_secs(4);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Cleanup {
    /// Send this signal to a process group that we started, and SIGKILL if it lingers.
    End { group: i32, signal: i32 },
    /// Kill the processes with one of these marks: a program whose id was not known yet.
    KillMarked(RangeInclusive<u64>),
    /// Continue processes that we stopped, so that they can end.
    Continue(Vec<i32>),
    /// Run a shell command in a folder, such as a service's `stop`.
    Shell {
        script: String,
        folder: PathBuf,
        env: BTreeMap<String, String>,
        user: Option<(u32, u32)>,
    },
    /// Remove a scratch folder.
    Remove(PathBuf),
}

/// Takes its cleanup off the list when dropped.
#[derive(Debug)]
pub struct Registration(u64);

struct Reaper {
    _process: Option<Child>,
    list: File,
    cleanups: BTreeMap<u64, Cleanup>,
    /// Its upper half is random, so that no other spectax issues the same numbers.
    issued: u64,
}

static REAPER: Mutex<Option<Reaper>> = Mutex::new(None);
static IS_ENABLED: AtomicBool = AtomicBool::new(false);

/// Says that the running program serves [`VERB`], so that it can be started again as the reaper.
pub fn enable() {
    IS_ENABLED.store(true, Ordering::Relaxed);
}

/// Has `cleanup` done if this process dies while the result lives. The latest is done first.
pub fn register(cleanup: Cleanup) -> Result<Registration> {
    with_reaper(|reaper| reaper.add(|_| cleanup))
}

/// Registers a program that is about to start, until [`Registration::started`] gives its id.
///
/// Until then the reaper knows it by a mark that it inherits: the soft `RLIMIT_LOCKS`, which Linux
/// does not enforce. Unlike a variable or a descriptor, a program neither notices nor drops that.
/// Code between `fork` and `exec` would slow every timed start.
pub fn starting() -> Result<Registration> {
    with_reaper(|reaper| {
        reaper.add(|mark| {
            #[cfg(target_os = "linux")]
            {
                use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
                let limit = Rlimit { current: Some(mark), ..getrlimit(Resource::Locks) };
                let _ = setrlimit(Resource::Locks, limit);
            }
            // Another thread may set a later mark before this one's program starts.
            Cleanup::KillMarked(mark..=mark | u64::from(u32::MAX))
        })
    })
}

/// Starts the reaper now, so that it neither runs beside a sample nor inherits a thread's switches.
pub fn start() -> Result<()> {
    with_reaper(|_| Ok(()))
}

/// For a guest, where everything ends with spectax: no reaper process is started.
#[cfg(target_os = "linux")]
pub fn do_without() -> Result<()> {
    *REAPER.lock().unwrap_or_else(PoisonError::into_inner) = Some(Reaper::absent()?);
    Ok(())
}

fn with_reaper<T>(act: impl FnOnce(&mut Reaper) -> Result<T>) -> Result<T> {
    let mut slot = REAPER.lock().unwrap_or_else(PoisonError::into_inner);
    match slot.as_mut() {
        Some(reaper) => act(reaper),
        None => act(slot.insert(Reaper::spawn().context("cannot start the clean-up process")?)),
    }
}

impl Reaper {
    fn absent() -> Result<Self> {
        Ok(Self {
            _process: None,
            list: super::dirs::unlinked_file()?,
            cleanups: BTreeMap::new(),
            issued: RandomState::new().hash_one(()) >> 33 << 32,
        })
    }

    fn spawn() -> Result<Self> {
        let absent = Self::absent()?;
        if !IS_ENABLED.load(Ordering::Relaxed) {
            return Ok(absent);
        }
        let mut command = super::dirs::own_command()?;
        command.arg(VERB).process_group(0).current_dir("/");
        command.stdin(Stdio::piped()).stdout(absent.list.try_clone()?).stderr(Stdio::null());
        Ok(Self { _process: Some(command.spawn()?), ..absent })
    }

    fn add(&mut self, cleanup: impl FnOnce(u64) -> Cleanup) -> Result<Registration> {
        self.issued += 1;
        self.cleanups.insert(self.issued, cleanup(self.issued));
        self.save()?;
        Ok(Registration(self.issued))
    }

    fn save(&self) -> Result<()> {
        // One write, and the reader stops at the end of the first value, so no truncation is needed.
        let cleanups: Vec<&Cleanup> = self.cleanups.values().rev().collect();
        Ok(self.list.write_all_at(&serde_json::to_vec(&cleanups)?, 0)?)
    }
}

impl Registration {
    /// From now on, `signal` goes to the process group that `child` leads.
    pub fn started(&self, child: &Child, signal: Signal) -> Result<()> {
        with_reaper(|reaper| {
            let cleanup = Cleanup::End { group: child.id() as i32, signal: signal.as_raw() };
            reaper.cleanups.insert(self.0, cleanup);
            reaper.save()
        })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _ = with_reaper(|reaper| {
            reaper.cleanups.remove(&self.0);
            reaper.save()
        });
    }
}
