//! Futexes and signals.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context as _, Result, ensure};
use rustix::process::{Signal, getpid, kill_process};

use crate::workload::micro::mechanisms::{KERNEL, SWITCH};
use crate::workload::micro::support::errno;
#[cfg(not(linux))]
use crate::workload::micro::support::linux_only as futex_wake;
use crate::workload::micro::support::pair::{self, CPUS};
use crate::workload::micro::support::repeat::batches;
use crate::workload::{Args, Builtin, Context, Kind, Probe, probe, time_loop};
#[cfg(linux)]
use futex::open as futex_wake;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        name: "futex-wake",
        summary: "One thread wakes another through a futex, and goes to sleep",
        moved_by: SWITCH,
        params: &[CPUS],
        check: pair::check,
        kind: Kind::Probe(futex_wake),
    },
    probe("signal", "Send oneself a signal, enter its handler and return", KERNEL, &[], signal),
];

fn signal(_: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    extern "C" fn handle(_: libc::c_int) {
        HANDLED.fetch_add(1, Ordering::Relaxed);
    }
    // SAFETY: the handler only adds to an atomic, and `set` is initialized before it is read.
    unsafe {
        let before = libc::signal(libc::SIGUSR1, handle as *const () as libc::sighandler_t);
        ensure!(before != libc::SIG_ERR, "cannot handle signals: {}", io::Error::last_os_error());
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGUSR1);
        errno(libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut()))?;
    }
    let me = getpid();
    let probe = batches(move |count| {
        let took = time_loop(count, || kill_process(me, Signal::USR1).context("`kill` failed"))?;
        let handled = HANDLED.swap(0, Ordering::Relaxed);
        ensure!(handled == count, "{handled} of {count} signals arrived");
        Ok(took)
    });
    probe.ready()
}

#[cfg(linux)]
mod futex {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use anyhow::{Context as _, Result, ensure};
    use rustix::io::Errno;
    use rustix::thread::futex::{Flags, wait, wake};

    use crate::workload::micro::pin;
    use crate::workload::micro::support::pair::Pair;
    use crate::workload::micro::support::partner::GONE;
    use crate::workload::micro::support::repeat::repeat_many;
    use crate::workload::{Args, Context, Probe};

    const OURS: u32 = 0;
    const THEIRS: u32 = 1;
    const OVER: u32 = 2;

    /// Whose turn it is. Either side stops the other by dropping its handle.
    #[derive(Clone)]
    struct Turn(Arc<AtomicU32>);

    impl Turn {
        /// Hands the turn from one side to the other, and sleeps until it comes back.
        #[inline(always)]
        fn pass(&self, from: u32, to: u32) -> Result<()> {
            let passed = self.0.compare_exchange(from, to, Ordering::AcqRel, Ordering::Acquire);
            ensure!(passed.is_ok(), GONE);
            wake(&self.0, Flags::PRIVATE, 1).context("`futex` failed")?;
            self.sleep_while(to)
        }

        #[inline(always)]
        fn sleep_while(&self, turn: u32) -> Result<()> {
            while self.0.load(Ordering::Acquire) == turn {
                match wait(&self.0, Flags::PRIVATE, turn, None) {
                    Ok(()) | Err(Errno::AGAIN | Errno::INTR) => {}
                    Err(error) => return Err(error).context("`futex` failed"),
                }
            }
            Ok(())
        }
    }

    impl Drop for Turn {
        fn drop(&mut self) {
            self.0.store(OVER, Ordering::Release);
            let _ = wake(&self.0, Flags::PRIVATE, 1);
        }
    }

    pub fn open(args: &Args, context: &Context) -> Result<Box<dyn Probe>> {
        let pair = Pair::pin(args, context)?;
        let ours = Turn(Arc::new(AtomicU32::new(OURS)));
        let theirs = ours.clone();
        let (tell, pinned) = std::sync::mpsc::channel();
        let partner = move || -> Result<()> {
            let _ = tell.send(pair.partner().map_or(Ok(()), pin));
            theirs.sleep_while(OURS)?;
            loop {
                theirs.pass(THEIRS, OURS)?;
            }
        };
        std::thread::Builder::new().spawn(partner).context("cannot start a thread")?;
        pinned.recv().context(GONE)??;
        pair.into_probe(repeat_many(2, move || ours.pass(OURS, THEIRS)))
    }
}
