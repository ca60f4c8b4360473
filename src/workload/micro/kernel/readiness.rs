//! Asking which of many descriptors are ready. All of them are, so no call sleeps.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use anyhow::{Result, ensure};
use rustix::event::{self, FdSetElement, PollFd, PollFlags, Timespec};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::base::error::unavailable;
use crate::workload::micro::mechanisms::KERNEL;
#[cfg(not(linux))]
use crate::workload::micro::support::linux_only as epoll;
use crate::workload::micro::support::repeat::{batches, repeat};
use crate::workload::micro::support::{memory, whole};
use crate::workload::{Args, Builtin, Context, Param, Probe, Type, param, probe, time_loop};

const FDS: &[Param] = &[param("fds", Type::Count(1, 1_000_000), "10", "Sockets to ask about")];

pub const BUILTINS: &[Builtin] = &[
    probe("select", "One select over sockets that are all readable", KERNEL, FDS, select),
    probe("poll", "One poll over sockets that are all readable", KERNEL, FDS, poll),
    probe("epoll", "One epoll_wait over sockets that are all readable", KERNEL, FDS, epoll),
];

const AT_ONCE: Option<&Timespec> = Some(&Timespec { tv_sec: 0, tv_nsec: 0 });

fn select(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    let (sockets, count) = readable_sockets(args)?;
    let numbers = || sockets[..count].iter().map(AsRawFd::as_raw_fd);
    let limit = numbers().max().unwrap_or(0) + 1;
    let mut set = vec![FdSetElement::default(); event::fd_set_num_elements(count, limit)];
    numbers().for_each(|number| event::fd_set_insert(&mut set, number));
    // The set comes back as it went in, because all of it is ready.
    let probe = repeat(move || {
        // SAFETY: the probe holds every descriptor in the set open.
        let ready = unsafe { event::select(limit, Some(&mut set), None, None, AT_ONCE) };
        whole("select", ready.map(|ready| ready as usize), count)
    });
    probe.holding(sockets).ready()
}

fn poll(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    let (sockets, count) = readable_sockets(args)?;
    let probe = batches(move |calls| {
        let watch = |socket| PollFd::new(socket, PollFlags::IN);
        let mut list: Vec<PollFd> = sockets[..count].iter().map(watch).collect();
        let took = time_loop(calls, || whole("poll", event::poll(&mut list, AT_ONCE), count))?;
        ensure!(list.iter().all(|fd| fd.revents() == PollFlags::IN), "`poll` reported errors");
        Ok(took)
    });
    probe.ready()
}

#[cfg(linux)]
fn epoll(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    use event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
    let watcher = epoll::create(CreateFlags::CLOEXEC)?;
    let (sockets, count) = readable_sockets(args)?;
    let event = Event { flags: EventFlags::IN, data: EventData::new_u64(0) };
    for socket in &sockets[..count] {
        epoll::add(&watcher, socket, event.data, event.flags)?;
    }
    let mut events = vec![event; count];
    repeat(move || whole("epoll_wait", epoll::wait(&watcher, &mut events[..], AT_ONCE), count))
        .holding(sockets)
        .ready()
}

/// Returns sockets that each have a byte waiting, and the number that was asked for. There may be
/// one more, since they come in pairs.
fn readable_sockets(args: &Args) -> Result<(Vec<UnixStream>, usize)> {
    const KERNEL_BYTES_EACH: u64 = 4096;
    let count = args.count("fds")?;
    memory::check_free(count * KERNEL_BYTES_EACH)?;
    allow_descriptors(count + 64);
    let mut sockets = Vec::new();
    for _ in 0..count.div_ceil(2) {
        let pair = UnixStream::pair().map_err(|error| {
            unavailable(format!("cannot open {count} descriptors: {error}; see ulimit -Hn"))
        })?;
        for mut socket in <[UnixStream; 2]>::from(pair) {
            socket.write_all(&[1])?;
            sockets.push(socket);
        }
    }
    Ok((sockets, count as usize))
}

/// Raises this worker's own limit as far as needed and allowed.
fn allow_descriptors(needed: u64) {
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < needed) {
        let current = Some(needed.min(limit.maximum.unwrap_or(needed)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}
