//! Starting processes and threads.

use std::ffi::{CString, c_char, c_void};
use std::os::unix::ffi::OsStringExt;
use std::ptr::{null, null_mut};

use anyhow::{Context as _, Result, ensure};
use rustix::mm::{MprotectFlags, mprotect};
use rustix::param::page_size;
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::base::error::unavailable;
use crate::workload::micro::mechanisms::SWITCH;
use crate::workload::micro::support::memory::{self, Mapping};
use crate::workload::micro::support::repeat::repeat;
use crate::workload::micro::support::{errno, partner};
use crate::workload::{Args, Builtin, Context, Probe, Type, param, probe};

pub const BUILTINS: &[Builtin] = &[
    probe(
        "fork",
        "Fork a child that exits at once, and wait for it",
        SWITCH,
        &[param(
            "mappings",
            Type::Count(0, 1_000_000),
            "0",
            "Mappings of one written page each that the parent has beside its own",
        )],
        fork,
    ),
    probe("exec", "Start a program that exits at once, and wait for it", SWITCH, &[], exec),
    probe(
        "thread-create",
        "Start a thread that returns at once, and join it",
        SWITCH,
        &[],
        |_, _| repeat(start_thread).ready(),
    ),
];

fn fork(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    let mappings = args.count("mappings")? as usize;
    let ballast = (mappings > 0).then(|| separate_mappings(mappings)).transpose()?;
    let probe = repeat(|| match partner::fork().context("`fork` failed")? {
        Some(child) => reap(child),
        None => partner::exit(0),
    });
    probe.holding(ballast).ready()
}

/// Creates `count` mappings of one page each. Neighbouring pages differ in their protection, so
/// that the kernel cannot merge them.
fn separate_mappings(count: usize) -> Result<Mapping> {
    memory::check_free((count * page_size()) as u64)?;
    let mapping = Mapping::of_small_pages(count * page_size(), None)?;
    mapping.write_pages();
    // SAFETY: the page is ours, and nothing writes to it again.
    let protect =
        |page: *mut u8| unsafe { mprotect(page.cast(), page_size(), MprotectFlags::READ) };
    let protected = mapping.pages().step_by(2).try_for_each(protect);
    protected.map(|()| mapping).map_err(|_| {
        unavailable(format!("a process cannot have {count} mappings here: see vm.max_map_count"))
    })
}

fn exec(_: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    // The link in /proc still leads to this binary after an upgrade has replaced the file.
    let program = if cfg!(linux) { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let argv = Strings::new([program.into_os_string().into_vec(), b"__nothing".into()])?;
    let env =
        std::env::vars_os().map(|(name, value)| [name.into_vec(), value.into_vec()].join(&b'='));
    let env = Strings::new(env)?;
    let probe = repeat(move || {
        let mut child = 0;
        // SAFETY: both lists end in a null pointer, and their strings live as long as they do.
        let failure = unsafe {
            libc::posix_spawn(&mut child, *argv.list(), null(), null(), argv.list(), env.list())
        };
        errno(failure).context("`posix_spawn` failed")?;
        reap(Pid::from_raw(child).context("`posix_spawn` started nothing")?)
    });
    let linking = if cfg!(target_feature = "crt-static") { "static" } else { "dynamic" };
    let program = format!("spectax {}, {linking}", env!("CARGO_PKG_VERSION"));
    probe.fact("program", Some(program)).ready()
}

/// C strings, and a list of pointers to them that ends in null.
struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<*mut c_char>,
}

impl Strings {
    fn new(strings: impl IntoIterator<Item = Vec<u8>>) -> Result<Self> {
        let owned = strings.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let pointers = owned.iter().map(|string| string.as_ptr().cast_mut());
        Ok(Self { pointers: pointers.chain([null_mut()]).collect(), _owned: owned })
    }

    fn list(&self) -> *const *mut c_char {
        self.pointers.as_ptr()
    }
}

fn reap(child: Pid) -> Result<()> {
    let ended = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
    let status = ended.context("`waitpid` failed")?.map(|(_, status)| status);
    ensure!(
        status.and_then(|status| status.exit_status()) == Some(0),
        "the child failed: {status:?}"
    );
    Ok(())
}

/// Starts and joins a thread through the C library, since Rust's standard library allocates for
/// each thread.
fn start_thread() -> Result<()> {
    extern "C" fn give_back(argument: *mut c_void) -> *mut c_void {
        argument
    }
    // SAFETY: a `pthread_t` is an integer, and is joined only once it has been created.
    unsafe {
        let mut thread = std::mem::zeroed();
        errno(libc::pthread_create(&mut thread, null(), give_back, null_mut()))
            .context("`pthread_create` failed")?;
        errno(libc::pthread_join(thread, null_mut())).context("`pthread_join` failed")
    }
}
