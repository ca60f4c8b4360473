//! Reads and sets the CPUs that a thread may run on.

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::Pid;

use crate::base::error::unavailable;

/// The CPUs that the calling thread may use. The list is empty if the system does not report them.
pub fn allowed_cpus() -> Vec<usize> {
    allowed_cpus_of(None)
}

pub(super) fn allowed_cpus_of(_task: Option<Pid>) -> Vec<usize> {
    #[cfg(linux)]
    if let Ok(set) = rustix::thread::sched_getaffinity(_task) {
        return (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect();
    }
    Vec::new()
}

/// The CPU on which the calling thread is running.
pub fn current_cpu() -> Option<usize> {
    #[cfg(linux)]
    return Some(rustix::thread::sched_getcpu());
    #[cfg(not(linux))]
    None
}

/// Pins the calling thread to one CPU. Threads and programs that it starts later inherit this.
pub fn pin(cpu: usize) -> Result<()> {
    pin_task(None, cpu)
}

/// Moves the calling thread to `cpu` if it may run there, and then restores its affinity mask.
pub fn move_to(cpu: usize) -> Result<()> {
    let allowed = allowed_cpus();
    if current_cpu() != Some(cpu) && allowed.contains(&cpu) && restrict(None, &[cpu]).is_ok() {
        restrict(None, &allowed).context("cannot restore spectax's own CPU affinity")?;
    }
    Ok(())
}

pub fn pin_task(task: Option<Pid>, cpu: usize) -> Result<()> {
    restrict(task, &[cpu]).map_err(|error| match error {
        Errno::INVAL => unavailable(format!("CPU {cpu} is absent, offline or outside this cpuset")),
        Errno::NOSYS => unavailable(format!("only Linux can pin a thread to CPU {cpu}")),
        _ => unavailable(format!("cannot pin to CPU {cpu}: {error}")),
    })
}

#[cfg(linux)]
pub(super) fn restrict(task: Option<Pid>, cpus: &[usize]) -> Result<(), Errno> {
    use rustix::thread::{CpuSet, sched_setaffinity};
    let mut set = CpuSet::new();
    cpus.iter().filter(|&&cpu| cpu < CpuSet::MAX_CPU).for_each(|&cpu| set.set(cpu));
    sched_setaffinity(task, &set)
}

#[cfg(not(linux))]
pub(super) fn restrict(_task: Option<Pid>, _cpus: &[usize]) -> Result<(), Errno> {
    Err(Errno::NOSYS)
}

#[cfg(all(test, linux))]
mod tests {
    use super::*;

    #[test]
    fn pinning_leaves_one_cpu_and_refuses_one_that_is_absent() {
        let cpu = *allowed_cpus().last().unwrap();
        let pinned = std::thread::spawn(move || pin(cpu).map(|()| allowed_cpus()));
        assert_eq!(pinned.join().unwrap().unwrap(), [cpu]);
        assert!(pin(1 << 20).unwrap_err().to_string().contains("absent"));
    }

    #[test]
    fn moving_changes_neither_a_free_threads_cpus_nor_a_pinned_ones() {
        let free = allowed_cpus();
        let moves = || {
            let all = free.iter().chain([&1000]);
            all.map(|&cpu| move_to(cpu).map(|()| allowed_cpus()).unwrap()).collect::<Vec<_>>()
        };
        assert!(moves().iter().all(|allowed| *allowed == free));
        let pinned = || pin(free[0]).map(|()| moves()).unwrap();
        let pinned = std::thread::scope(|scope| scope.spawn(pinned).join().unwrap());
        assert!(pinned.iter().all(|allowed| *allowed == free[..1]));
    }
}
