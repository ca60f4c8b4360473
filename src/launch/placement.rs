//! Starts each interleaved slice on the CPUs where the previous slice ended.
//!
//! Threads tend to stay where the scheduler first put them. Without this, one configuration would
//! keep the faster CPU, or the better placement of client and server, for its whole trial.

use rustix::process::Pid;

use super::affinity::{allowed_cpus_of, restrict};
use crate::state::process::{self, LastCpu};

/// The most threads that are placed. With more, the differences between CPUs average out, and
/// reading every thread's CPU would take as long as a slice.
const MOST_THREADS: usize = 64;

/// The threads of a program and its servers, in the order in which they started.
#[derive(Default)]
pub(super) struct Placement {
    ids: Vec<u32>,
    threads: Vec<LastCpu>,
    /// The CPU that each thread was on when it was stopped, or `None` if the thread has ended.
    pub cpus: Vec<Option<usize>>,
}

impl Placement {
    /// Lists the threads of `roots` and their descendants. They are moved only if the list has not
    /// changed since the last call, because a new thread could inherit a mask of a single CPU.
    pub fn list(&mut self, roots: impl Iterator<Item = u32>) {
        let ids: Vec<u32> = roots.flat_map(process::thread_ids).map(|(_, id)| id).collect();
        let is_steady = ids == self.ids && ids.len() <= MOST_THREADS;
        let threads = ids.iter().filter(|_| is_steady).map(|&id| LastCpu::of(id));
        self.threads = threads.collect::<Option<_>>().unwrap_or_default();
        self.ids = ids;
        self.read();
    }

    pub fn read(&mut self) {
        self.cpus = self.threads.iter().map(LastCpu::read).collect();
    }

    /// Calls `wake`, which continues the threads, with each thread pinned to its entry in `cpus`.
    /// The affinity masks are restored afterwards.
    pub fn starting_on<T>(&self, cpus: &[Option<usize>], wake: impl FnOnce() -> T) -> T {
        let hold = |(&id, (from, to)): (&u32, (&Option<usize>, &Option<usize>))| {
            let (task, to) =
                (Pid::from_raw(id as i32)?, to.filter(|_| from.is_some() && from != to)?);
            let allowed = allowed_cpus_of(Some(task));
            (allowed.contains(&to) && restrict(Some(task), &[to]).is_ok())
                .then_some((task, allowed))
        };
        let held: Vec<_> =
            self.ids.iter().zip(self.cpus.iter().zip(cpus)).filter_map(hold).collect();
        let woken = wake();
        held.iter().for_each(|(task, allowed)| _ = restrict(Some(*task), allowed));
        woken
    }
}

#[cfg(all(test, linux))]
mod tests {
    use std::process::Command;

    use rustix::process::Signal;

    use super::*;
    use crate::launch::Launcher;

    #[test]
    fn a_steady_thread_is_held_only_while_it_wakes_and_only_to_a_cpu_that_it_may_use() {
        let sleeper = Launcher::default().spawn(Command::new("sleep").arg("600"), Signal::KILL);
        let id = sleeper.as_ref().unwrap().child.id();
        let allowed = || allowed_cpus_of(Pid::from_raw(id as i32));
        let (free, mut placement) = (allowed(), Placement::default());
        let during = |placement: &Placement, cpu| placement.starting_on(&[Some(cpu)], allowed);
        placement.list([id].into_iter());
        assert!(free.iter().all(|&cpu| during(&placement, cpu) == free));
        placement.list([id].into_iter());
        let from = placement.cpus[0].unwrap();
        for &cpu in free.iter().filter(|&&cpu| cpu != from) {
            assert_eq!((during(&placement, cpu), allowed()), (vec![cpu], free.clone()));
        }
        assert!(free.contains(&from) && during(&placement, 1000) == free);
    }
}
