//! Gives each vCPU a host CPU of its own, so that it keeps its caches and its branch predictor.

use std::collections::HashSet;

use anyhow::Result;
use rustix::process::Pid;

use crate::state::system::core_and_socket;
use crate::state::{KernelFiles, process};
use crate::workload::micro::{allowed_cpus, pin_task};

/// Pins the vCPU threads of the process `qemu`, unless there are more of them than CPUs.
pub fn vcpus(qemu: u32) -> Result<()> {
    let is_vcpu = |name: &str| name.starts_with("CPU ") && name.ends_with("/KVM");
    let mut threads = process::threads(qemu);
    threads.retain(|thread| is_vcpu(&thread.name));
    let cpus = KernelFiles::live().performance_cores(&allowed_cpus());
    let cpus = best_first(cpus, |cpu| core_and_socket(cpu).map(|place| place.0));
    if threads.len() > cpus.len() {
        return Ok(());
    }
    let mut pairs = threads.iter().zip(cpus);
    pairs.try_for_each(|(thread, cpu)| pin_task(Pid::from_raw(thread.tid.cast_signed()), cpu))
}

/// Orders the host's CPUs for pinning. The last CPU comes first, since CPU 0 takes the most
/// interrupts, and the second thread of each core comes at the end.
fn best_first(mut cpus: Vec<usize>, core: impl Fn(usize) -> Option<String>) -> Vec<usize> {
    let mut taken = HashSet::new();
    cpus.reverse();
    let (own_core, siblings): (Vec<_>, Vec<_>) =
        cpus.into_iter().partition(|&cpu| core(cpu).is_none_or(|core| taken.insert(core)));
    [own_core, siblings].concat()
}

#[cfg(all(test, linux))]
mod tests {
    use super::*;

    #[test]
    fn a_vcpu_thread_is_pinned_and_no_other() {
        let before = allowed_cpus();
        let vcpu = std::thread::Builder::new().name("CPU 0/KVM".into());
        let pinned = vcpu.spawn(|| vcpus(std::process::id()).map(|()| allowed_cpus())).unwrap();
        assert_eq!(pinned.join().unwrap().unwrap().len(), 1);
        assert_eq!(allowed_cpus(), before);
    }

    #[test]
    fn vcpus_share_a_core_only_when_no_other_is_left() {
        assert_eq!(best_first(vec![0, 1, 2, 3], |cpu| Some((cpu / 2).to_string())), [3, 1, 2, 0]);
        assert_eq!(best_first(vec![0, 1], |_| None), [1, 0]);
    }
}
