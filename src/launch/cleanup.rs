//! The reaper process, which sleeps until spectax has exited and then performs the cleanups that
//! are still on its list.

use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};

use crate::base::reaper::{Cleanup, GRACE};
use crate::base::{dirs, interrupt};
use crate::state::process;

/// Runs the reaper. Standard input is a pipe that closes when spectax exits, and standard output is
/// the file that holds the list of cleanups.
pub fn serve() -> Result<()> {
    // systemd signals the whole control group, and the reaper has to survive that.
    interrupt::install()?;
    let _ = std::io::stdin().read_to_end(&mut Vec::new());
    let list = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    let mut values = serde_json::Deserializer::from_reader(list).into_iter::<Vec<Cleanup>>();
    for cleanup in values.next().transpose()?.unwrap_or_default() {
        match cleanup {
            Cleanup::End { group, signal } => end_group(group, signal),
            Cleanup::KillMarked(marks) => kill_marked(&marks),
            Cleanup::Continue(ids) => {
                ids.into_iter()
                    .filter_map(Pid::from_raw)
                    .for_each(|id| _ = kill_process(id, Signal::CONT));
            }
            Cleanup::Shell { script, folder, env, user } => {
                let mut shell = Command::new("/bin/sh");
                shell.args(["-c", &script]).current_dir(folder).envs(env);
                if let Some((uid, gid)) = user {
                    shell.uid(uid).gid(gid);
                }
                let _ = shell.stdout(Stdio::null()).process_group(0).spawn().map(wait_or_kill);
            }
            Cleanup::Remove(folder) => dirs::remove_tree(&folder),
        }
    }
    Ok(())
}

fn wait_or_kill(mut shell: Child) {
    let started = Instant::now();
    while matches!(shell.try_wait(), Ok(None)) {
        if started.elapsed() > 5 * GRACE {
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

fn kill_marked(marks: &RangeInclusive<u64>) {
    let started = Instant::now();
    // Scan until none is left, since a marked process may have forked after the previous scan.
    while started.elapsed() < GRACE {
        let marked = process::with_lock_limit(marks);
        if marked.is_empty() {
            break;
        }
        let ids = marked.into_iter().filter_map(|id| Pid::from_raw(id as i32));
        ids.for_each(|id| _ = kill_process(id, Signal::KILL));
        std::thread::sleep(Duration::from_millis(10));
    }
}
