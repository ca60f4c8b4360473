//! Arranges for cleanup after spectax is killed with `kill -9`, which runs no destructors.
//!
//! The reaper is a second process. It sleeps until its pipe from spectax closes, and then performs
//! the cleanups on the list that this module keeps. The list is an unlinked file, so changing it
//! wakes no process during a measurement. A cleanup is listed before the thing that it undoes
//! exists.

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

/// The hidden subcommand that runs the reaper process.
pub const VERB: &str = "__reaper";
/// How long a program is given to exit before it gets SIGKILL.
pub const GRACE: Duration = Duration::from_secs(4);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Cleanup {
    /// Send this signal to a process group that spectax started, and then SIGKILL if it does not
    /// exit in time.
    End { group: i32, signal: i32 },
    /// Kill the processes that carry one of these marks. This covers a program whose process id was
    /// not known yet: see [`starting`].
    KillMarked(RangeInclusive<u64>),
    /// Send SIGCONT to processes that spectax stopped, so that they can exit.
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

/// An entry on the reaper's list. Dropping it removes the entry without performing the cleanup.
#[derive(Debug)]
pub struct Registration(u64);

struct Reaper {
    _process: Option<Child>,
    list: File,
    cleanups: BTreeMap<u64, Cleanup>,
    /// The number of the latest registration. Its upper half is random, so that two spectax
    /// processes do not issue the same numbers.
    issued: u64,
}

static REAPER: Mutex<Option<Reaper>> = Mutex::new(None);
static IS_ENABLED: AtomicBool = AtomicBool::new(false);

/// Says that the running program serves [`VERB`], so that it can be started again as the reaper.
pub fn enable() {
    IS_ENABLED.store(true, Ordering::Relaxed);
}

/// Asks the reaper to perform `cleanup` if this process dies before the returned registration is
/// dropped. Cleanups are performed in reverse order of registration.
pub fn register(cleanup: Cleanup) -> Result<Registration> {
    with_reaper(|reaper| reaper.add(|_| cleanup))
}

/// Registers a program that is about to start, until [`Registration::started`] gives its id.
///
/// Until then, the reaper recognizes the program by a mark that it inherits: the value of the soft
/// `RLIMIT_LOCKS`, which Linux does not enforce. A program might notice or drop an environment
/// variable or a file descriptor, but not this limit. Running code between `fork` and `exec`
/// instead would slow down every timed start.
pub fn starting() -> Result<Registration> {
    with_reaper(|reaper| {
        reaper.add(|mark| {
            #[cfg(linux)]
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

/// Starts the reaper now, so that it does not start during a measurement or inherit the process
/// switches of the thread that first needs it.
pub fn start() -> Result<()> {
    with_reaper(|_| Ok(()))
}

/// Keeps the reaper process from being started. A guest needs none, because everything in it ends
/// when spectax does.
#[cfg(linux)]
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
        // The list is saved in a single write. The reaper reads only the first JSON value, so the
        // remains of a longer list need not be truncated.
        let cleanups: Vec<&Cleanup> = self.cleanups.values().rev().collect();
        Ok(self.list.write_all_at(&serde_json::to_vec(&cleanups)?, 0)?)
    }
}

impl Registration {
    /// Records that the program has started as `child`. The cleanup is now to send `signal` to its
    /// process group.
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
