//! Mounts what a guest needs, and serves the controller on a serial port.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, mount};
use rustix::process::{Pid, WaitOptions, wait};
use rustix::termios::{self, ControlModes, OptionalActions};

use super::share;
use crate::rpc::Server;
use crate::runner::{self, LocalRunner};

/// The serial port that carries the protocol. The console is on another one.
const DATA_PORT: &str = if cfg!(target_arch = "aarch64") { "/dev/ttyS0" } else { "/dev/ttyS1" };

/// Whether this process is a guest's init. The arguments cannot show that, because the kernel
/// passes init every boot parameter that it does not know. The process id alone is not enough
/// either, since spectax can also be process 1 in a container.
pub fn is_init() -> bool {
    std::process::id() == 1
        && std::env::args_os().next().is_some_and(|name| name == "/init")
        && fs::metadata("/proc/self").is_err()
}

/// Runs as the guest's init. When this returns the kernel panics, which ends QEMU and leaves any
/// error on the console.
pub fn run() -> Result<()> {
    let mounts = [
        ("proc", "/proc"),
        ("sysfs", "/sys"),
        ("devtmpfs", "/dev"),
        ("tmpfs", "/dev/shm"),
        ("tmpfs", "/tmp"),
    ];
    for (kind, place) in mounts {
        fs::create_dir_all(place)?;
        mount(kind, place, kind, MountFlags::empty(), None)
            .with_context(|| format!("cannot mount {place}"))?;
    }
    share::enter()?;
    // SAFETY: there is only this thread, so the child may do anything.
    match unsafe { libc::fork() } {
        0 => serve(),
        ..0 => Err(std::io::Error::last_os_error().into()),
        child => reap_until(Pid::from_raw(child)),
    }
}

/// Waits for children until `child` exits. Orphans become init's children, and would otherwise stay
/// in the process table as zombies.
fn reap_until(child: Option<Pid>) -> Result<()> {
    while wait(WaitOptions::empty())?.map(|(pid, _)| pid) != child {}
    Ok(())
}

fn serve() -> Result<()> {
    let port =
        OpenOptions::new().read(true).write(true).custom_flags(libc::O_NOCTTY).open(DATA_PORT);
    let port = port.with_context(|| {
        format!("cannot open {DATA_PORT}: the kernel needs the 8250 serial driver built in")
    })?;
    let mut modes = termios::tcgetattr(&port)?;
    modes.make_raw();
    modes.set_speed(115_200)?;
    modes.control_modes |= ControlModes::CLOCAL;
    termios::tcsetattr(&port, OptionalActions::Now, &modes)?;
    crate::base::reaper::do_without()?;
    // Nobody else uses this guest, so workloads may affect the whole machine without the user's
    // consent.
    runner::serve(Server::new(port.try_clone()?.into(), port.into()), &mut LocalRunner::new(true))
}
