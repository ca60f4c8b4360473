//! Perf events of one kind, opened for a set of threads and CPUs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};

use perf_event_open_sys::bindings::{self, perf_event_attr};
use perf_event_open_sys::ioctls;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::state::online_cpus;

/// Stands for every thread, or for every CPU, in `perf_event_open`.
pub const ANY: i32 = -1;
/// Sampling takes an event for each thread and CPU. Past this many, calls are only counted.
const MOST_EVENTS: usize = 16_384;
/// The most events that a watch has open on one CPU, apart from those that follow threads.
pub const EVENTS_PER_CPU: usize = 13;
/// Room for all that is no perf event, such as the libraries that stacks pass through.
const OTHER_FILES: u64 = 512;

/// Whose events are counted.
#[derive(Debug, Clone, PartialEq)]
pub enum Attach {
    /// The calling thread.
    Own,
    /// The programs that the calling thread starts from now on.
    Children,
    /// These threads, and all that they start.
    Threads(Vec<u32>),
    EveryCpu,
}

impl Attach {
    fn threads(&self) -> Vec<i32> {
        match self {
            Self::Own | Self::Children => vec![0],
            Self::Threads(ids) => ids.iter().map(|id| *id as i32).collect(),
            Self::EveryCpu => vec![ANY],
        }
    }

    /// Whether there are descriptors enough to sample this on each of so many CPUs.
    pub fn can_be_sampled(&self, cpus: usize) -> bool {
        let Self::Threads(ids) = self else { return true };
        let events = ids.len() * cpus;
        // The threads have other events too.
        make_room(4 * events + EVENTS_PER_CPU * cpus) && events <= MOST_EVENTS
    }
}

/// Whether so many more files may be open. A command inherits the soft limit, so that is raised
/// no further than it must be.
pub fn make_room(descriptors: usize) -> bool {
    let (limit, needed) = (getrlimit(Resource::Nofile), descriptors as u64 + OTHER_FILES);
    let allowed = limit.maximum.map_or(needed, |maximum| maximum.min(needed));
    if limit.current.is_some_and(|current| current < allowed) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(allowed), ..limit });
    }
    allowed == needed
}

/// The attributes of a software event that is switched off.
pub fn software(kind: bindings::perf_sw_ids) -> perf_event_attr {
    let (type_, config) = (bindings::PERF_TYPE_SOFTWARE, kind.into());
    let mut attributes = perf_event_attr { type_, config, ..Default::default() };
    attributes.set_disabled(1);
    attributes
}

/// Makes one event in `period` a sample, which begins with its process and thread.
pub fn sampled(mut attributes: perf_event_attr, period: u64) -> perf_event_attr {
    attributes.sample_type |= u64::from(bindings::PERF_SAMPLE_TID);
    attributes.__bindgen_anon_1.sample_period = period;
    attributes
}

/// The online CPUs, as `perf_event_open` takes them.
pub fn cpus() -> Vec<i32> {
    online_cpus().into_iter().map(|cpu| cpu as i32).collect()
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    pub count: f64,
    /// For how long it counted. An event that follows a thread does so only while that runs.
    pub seconds: f64,
}

pub struct Event(File);

impl Event {
    fn open(mut attributes: perf_event_attr, thread: i32, cpu: i32) -> io::Result<Self> {
        // The size that Linux 3.7 has, which holds all that is set here.
        attributes.size = bindings::PERF_ATTR_SIZE_VER3;
        attributes.read_format = bindings::PERF_FORMAT_TOTAL_TIME_RUNNING.into();
        // SAFETY: the attributes are initialized and outlive the call.
        let fd =
            unsafe { perf_event_open_sys::perf_event_open(&mut attributes, thread, cpu, -1, 0) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(fd) };
        // The flag that does this at once came only with Linux 3.14.
        rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::CLOEXEC)?;
        Ok(Self(file))
    }

    /// Includes all tasks that inherited the event, living or not.
    fn read(&self) -> io::Result<Reading> {
        let mut words = [[0; 8]; 2];
        (&self.0).read_exact(words.as_flattened_mut())?;
        let [count, nanoseconds] = words.map(|word| u64::from_ne_bytes(word) as f64);
        Ok(Reading { count, seconds: nanoseconds / 1e9 })
    }

    /// Sends this event's samples to the buffer of another event on the same CPU.
    pub fn send_samples_to(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: both descriptors are open perf events.
        let status = unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner.0.as_raw_fd()) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Each event comes with its CPU.
#[derive(Default)]
pub struct Events(pub Vec<(i32, Event)>);

impl Events {
    /// Opens an event for each thread on each of `cpus`. A thread that has ended is left out.
    pub fn open(
        mut attributes: perf_event_attr,
        attach: &Attach,
        cpus: &[i32],
    ) -> io::Result<Self> {
        attributes.set_inherit(matches!(attach, Attach::Children | Attach::Threads(_)).into());
        attributes.set_enable_on_exec((*attach == Attach::Children).into());
        let mut events = Vec::new();
        for thread in attach.threads() {
            for &cpu in cpus {
                match Event::open(attributes, thread, cpu) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => break,
                    event => events.push((cpu, event?)),
                }
            }
        }
        Ok(Self(events))
    }

    pub fn switch(&self, on: bool) {
        let request = if on { ioctls::ENABLE } else { ioctls::DISABLE };
        for (_, event) in &self.0 {
            // SAFETY: the descriptor is an open perf event, and neither request takes a pointer.
            unsafe { request(event.0.as_raw_fd(), 0) };
        }
    }

    /// The sums for each CPU.
    pub fn read(&self) -> BTreeMap<i32, Reading> {
        let mut sums = BTreeMap::<i32, Reading>::new();
        for (cpu, event) in &self.0 {
            let (sum, more) = (sums.entry(*cpu).or_default(), event.read().unwrap_or_default());
            *sum = Reading { count: sum.count + more.count, seconds: sum.seconds + more.seconds };
        }
        sums
    }
}
