//! Times a function call and an indirect call in kernel mode, with no privilege.
//!
//! `poll` does a little more for each kind of entry in its list (`do_pollfd` in `fs/select.c`):
//!
//! | Entry | What the kernel runs for it |
//! |---|---|
//! | A negative number | Nothing |
//! | A number that is not open | One call of `fdget`, and its return |
//! | An open descriptor | That, and an indirect call of the file's `poll` function, and its return |
//!
//! So the differences between three lists give the kernel's own thunks, as it patched them for
//! this boot. That holds in a process with one thread, where `fdget` calls nothing else.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::stopwatch::Stopwatch;

/// The kernel keeps up to 30 entries on its stack, and would allocate memory for more.
pub const ENTRIES: usize = 28;

/// Stopwatches for the three lists, in the order of the table.
pub fn lists() -> Result<[Stopwatch; 3]> {
    // Two kinds of file take turns, since most of the kernel's indirect calls have several targets.
    let (reader, writer) = rustix::pipe::pipe()?;
    let event = rustix::event::eventfd(0, rustix::event::EventfdFlags::empty())?;
    let open = [reader.as_raw_fd(), event.as_raw_fd()];
    let held = Rc::new([reader, writer, event]);
    let list = |descriptors| poll(descriptors, Rc::clone(&held));
    Ok([list([-1; 2])?, list([RawFd::MAX; 2])?, list(open)?])
}

fn poll(descriptors: [RawFd; 2], held: Rc<[OwnedFd; 3]>) -> Result<Stopwatch> {
    let entry =
        |at: usize| libc::pollfd { fd: descriptors[at % 2], events: libc::POLLIN, revents: 0 };
    let mut list: [_; ENTRIES] = std::array::from_fn(entry);
    Stopwatch::of(move || {
        let _open = &held;
        // SAFETY: the list has that many entries. rustix takes only descriptors that are open.
        let ready = unsafe { libc::poll(list.as_mut_ptr(), ENTRIES as libc::nfds_t, 0) };
        ensure!(ready >= 0, "`poll` failed: {}", std::io::Error::last_os_error());
        Ok(())
    })
}
