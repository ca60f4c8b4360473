//! The cheapest system calls, in which entering and leaving the kernel is nearly all of the cost.

mod call;
#[cfg(all(linux, target_arch = "x86_64"))]
mod i386;
mod library;
mod raw;

use std::fs::File;

use anyhow::{Context as _, Result};

use super::mechanisms::KERNEL;
use super::support::scratch;
use crate::workload::{Args, Builtin, Context, OpenProbe, Param, Probe, Type, param, probe};
use call::{Arg, Syscall};
use raw::Name;

pub const WAYS: &[&str] = &["raw", "libc", "32bit"];

const VIA: &[Param] = &[param(
    "via",
    Type::Choice(WAYS),
    "libc",
    "How the call is made: by the `raw` instruction, through `libc`, or from a `32bit` program",
)];

const fn system_call(name: &'static str, summary: &'static str, open: OpenProbe) -> Builtin {
    probe(name, summary, KERNEL, VIA, open)
}

const fn library_call(name: &'static str, summary: &'static str, open: OpenProbe) -> Builtin {
    probe(name, summary, &[], &[], open)
}

pub const BUILTINS: &[Builtin] = &[
    library_call("placebo", "An empty function call; never enters the kernel", library::placebo),
    system_call("getppid", "The cheapest system call: into the kernel and out again", getppid),
    system_call("getpid", "As getppid, but macOS and old glibc cache it in libc", getpid),
    system_call("read", "Read one byte from /dev/zero", read),
    system_call("write", "Write one byte to /dev/null", write),
    system_call("lseek", "Seek 4 bytes in a file, forward and back by turns", lseek),
    system_call("gettimeofday", "The time of day; through libc it never enters the kernel", time),
    library_call(
        "vdso-clock",
        "clock_gettime through the vDSO; never enters the kernel",
        library::clock,
    ),
    library_call(
        "fread",
        "Buffered read of one byte; enters the kernel once a buffer",
        library::fread,
    ),
    library_call(
        "fwrite",
        "Buffered write of one byte; enters the kernel once a buffer",
        library::fwrite,
    ),
];

impl Syscall {
    /// Makes the call in the way that `via` names. `in_libc` is the C library's function for it.
    fn open(
        self,
        args: &Args,
        in_libc: impl Fn([usize; 3]) -> isize + 'static,
    ) -> Result<Box<dyn Probe>> {
        let (number, errno) = (self.name.number(), |_| std::io::Error::last_os_error());
        // SAFETY: none of these calls touches any memory but the buffer.
        let directly = move |words| unsafe { raw::call(number, words) };
        match args.text("via")? {
            "raw" => self.probe(directly, raw::error).ready(),
            "libc" if self.name == Name::Gettimeofday => {
                library::with_clock_source(self.probe(in_libc, errno))
            }
            "libc" => self.probe(in_libc, errno).ready(),
            #[cfg(all(linux, target_arch = "x86_64"))]
            _ => i386::open(self),
            #[cfg(not(all(linux, target_arch = "x86_64")))]
            _ => Err(crate::base::error::unavailable("32-bit calls need Linux on x86-64")),
        }
    }
}

fn getppid(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    // SAFETY: it takes no arguments. It gives 0 when the parent is outside the namespace.
    Syscall::new(Name::Getppid, []).open(args, |_| unsafe { libc::getppid() } as isize)
}

fn getpid(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    // SAFETY: it takes no arguments.
    Syscall::new(Name::Getpid, []).at_least(1).open(args, |_| unsafe { libc::getpid() } as isize)
}

fn read(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    let zero = File::open("/dev/zero").context("cannot open /dev/zero")?;
    let call = Syscall::new(Name::Read, [Arg::File(zero), Arg::Buffer, Arg::Word(1)]).at_least(1);
    // SAFETY: the buffer has room for a byte.
    call.open(args, |[fd, to, size]| unsafe { libc::read(fd as i32, to as *mut _, size) })
}

fn write(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    let null = File::options().write(true).open("/dev/null").context("cannot open /dev/null")?;
    let call = Syscall::new(Name::Write, [Arg::File(null), Arg::Buffer, Arg::Word(1)]).at_least(1);
    // SAFETY: the buffer holds a byte.
    call.open(args, |[fd, from, size]| unsafe { libc::write(fd as i32, from as *const _, size) })
}

fn lseek(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    let whence = Arg::Word(libc::SEEK_CUR as usize);
    let call = Syscall::new(Name::Lseek, [Arg::File(scratch::file(0)?), Arg::Word(4), whence]);
    call.alternating(-4).open(args, |[fd, by, whence]| {
        // SAFETY: it takes no pointer.
        unsafe { libc::lseek(fd as i32, by as libc::off_t, whence as i32) as isize }
    })
}

fn time(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    Syscall::new(Name::Gettimeofday, [Arg::Buffer]).open(args, |[to, ..]| {
        // SAFETY: the buffer is aligned for a `timeval`, and has room for one.
        unsafe { libc::gettimeofday(to as *mut _, std::ptr::null_mut()) as isize }
    })
}
