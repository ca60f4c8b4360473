//! The virtual machine monitor of the small guest, which creates the guest and times its batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use kvm_bindings::{CpuId, KVM_MAX_CPUID_ENTRIES, KVM_MP_STATE_RUNNABLE};
use kvm_bindings::{kvm_mp_state, kvm_msi, kvm_userspace_memory_region};
use kvm_ioctls::{Kvm, VcpuExit, VcpuFd, VmFd};

use super::{Operation, program};
use crate::base::error::unavailable;
use crate::launch::affinity::pin;
use crate::state::State;
use crate::workload::micro::support::memory::Mapping;
use crate::workload::micro::support::pair::Pair;
use crate::workload::micro::support::repeat::batches;
use crate::workload::{Args, Context, Probe};

pub fn open(operation: Operation, args: &Args, context: &Context) -> Result<Box<dyn Probe>> {
    let kvm = open_kvm()?;
    let (first, second) = match operation {
        Operation::Exit => (program::CPUID, None),
        Operation::MonitorExit => (program::CALL_MONITOR, None),
        Operation::Halt => (program::WAKE_AND_HALT, Some(program::HALT_AND_WAKE)),
        Operation::Interrupt => (program::INTERRUPT, Some(program::LISTEN)),
    };
    let pair = if second.is_some() { Pair::pin(args, context)? } else { Pair::together(context) };
    let mut guest = Guest::new(&kvm, first).context("KVM did not start the guest")?;
    if let Some(second) = second {
        guest.add_vcpu(second, pair.partner()).context("KVM did not start a second vCPU")?;
    }
    pair.into_probe(batches(move |count| guest.time(operation, count)))
}

fn open_kvm() -> Result<Kvm> {
    if State::observe().lacks_virtualization() {
        return Err(unavailable("KVM cannot run a guest: this CPU shows neither vmx nor svm"));
    }
    Kvm::new().map_err(|error| {
        let step = match error.errno() {
            libc::EACCES => "run `sudo usermod -aG kvm $USER` and log in again",
            _ => "load kvm_intel or kvm_amd, and enable virtualization in the firmware",
        };
        unavailable(format!("/dev/kvm cannot be opened ({error}): {step}"))
    })
}

struct Guest {
    /// The first vCPU, which runs on the calling thread.
    first: VcpuFd,
    second: Option<JoinHandle<Result<()>>>,
    vm: Arc<VmFd>,
    features: CpuId,
    /// The guest's memory. This field comes last, so that it is dropped after the vCPUs.
    memory: Mapping,
}

impl Guest {
    fn new(kvm: &Kvm, operation: usize) -> Result<Self> {
        let memory = Mapping::of_small_pages(program::MEMORY, None)?;
        for (address, value) in program::image() {
            word(&memory, address).store(value, Ordering::Relaxed);
        }
        let vm = Arc::new(kvm.create_vm()?);
        vm.create_irq_chip()?;
        let region = kvm_userspace_memory_region {
            memory_size: program::MEMORY as u64,
            userspace_addr: memory.start() as u64,
            ..Default::default()
        };
        // SAFETY: the mapping has that size, and stays until no vCPU runs any more.
        unsafe { vm.set_user_memory_region(region) }?;
        let features = kvm.get_supported_cpuid(KVM_MAX_CPUID_ENTRIES)?;
        let first = start_vcpu(&vm, &features, 0, operation)?;
        Ok(Self { first, second: None, vm, features, memory })
    }

    fn add_vcpu(&mut self, operation: usize, cpu: Option<usize>) -> Result<()> {
        let (mut vcpu, vm) = (start_vcpu(&self.vm, &self.features, 1, operation)?, self.vm.clone());
        self.second = Some(std::thread::Builder::new().spawn(move || {
            let ended = cpu.map_or(Ok(()), pin).and_then(|()| run(&mut vcpu).map(drop));
            // The first vCPU would otherwise wait for an answer for ever.
            stop(&vm, 0);
            ended
        })?);
        Ok(())
    }

    fn time(&mut self, operation: Operation, count: u64) -> Result<Duration> {
        // A round trip has two halts.
        let per_turn = if operation == Operation::Halt { 2 } else { 1 };
        let turns = count.div_ceil(per_turn).max(1);
        let [batch, spin, taken] =
            [program::COUNT, program::SPIN, program::TAKEN[1]].map(|at| word(&self.memory, at));
        batch.store(turns, Ordering::SeqCst);
        let earlier = taken.load(Ordering::SeqCst);
        spin.store(1, Ordering::SeqCst);
        let started = Instant::now();
        let monitor_exits = run(&mut self.first);
        let took = started.elapsed();
        // Stop the spinning, because another configuration's worker uses the CPUs next.
        spin.store(0, Ordering::SeqCst);
        let interrupts = taken.load(Ordering::SeqCst) - earlier;
        let done = match (operation, monitor_exits) {
            (_, Err(error)) => return Err(self.stop_second().err().unwrap_or(error)),
            (Operation::Exit, _) => turns,
            (Operation::MonitorExit, Ok(exits)) => exits,
            (Operation::Halt | Operation::Interrupt, _) => interrupts,
        };
        ensure!(done == turns, "the guest did {done} operations out of {turns}");
        Ok(took.mul_f64(count as f64 / (turns * per_turn) as f64))
    }

    /// Stops the second vCPU, and returns its error if it has failed.
    fn stop_second(&mut self) -> Result<()> {
        let Some(thread) = self.second.take() else { return Ok(()) };
        stop(&self.vm, 1);
        thread.join().unwrap_or(Ok(()))
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.stop_second();
    }
}

fn word(memory: &Mapping, address: usize) -> &AtomicU64 {
    assert!(address < program::MEMORY && address.is_multiple_of(8));
    // SAFETY: it is aligned and inside the mapping, which this process only uses through here.
    unsafe { AtomicU64::from_ptr(memory.start().add(address).cast()) }
}

/// Creates a vCPU and runs it up to its first batch, so that it takes interrupts from then on.
fn start_vcpu(vm: &VmFd, features: &CpuId, index: usize, operation: usize) -> Result<VcpuFd> {
    let mut vcpu = vm.create_vcpu(index as u64)?;
    vcpu.set_cpuid2(features)?;
    vcpu.set_sregs(&program::system_registers(vcpu.get_sregs()?))?;
    vcpu.set_regs(&program::registers(index, operation))?;
    vcpu.set_mp_state(kvm_mp_state { mp_state: KVM_MP_STATE_RUNNABLE })?;
    run(&mut vcpu)?;
    Ok(vcpu)
}

/// Runs a vCPU until its batch is done, and returns the number of times that it called the monitor.
fn run(vcpu: &mut VcpuFd) -> Result<u64> {
    let mut calls = 0;
    loop {
        match vcpu.run() {
            Ok(VcpuExit::IoOut(program::MONITOR_PORT, _)) => calls += 1,
            Ok(VcpuExit::IoOut(program::READY_PORT, _)) => return Ok(calls),
            Ok(other) => bail!("the guest stopped: KVM says {other:?}"),
            Err(error) if error.errno() == libc::EINTR => {}
            Err(error) => bail!("KVM_RUN failed: {error}"),
        }
    }
}

fn stop(vm: &VmFd, vcpu: u32) {
    let (address_lo, data) = (0xfee0_0000 | vcpu << 12, program::STOP_VECTOR as u32);
    let _ = vm.signal_msi(kvm_msi { address_lo, data, ..Default::default() });
}
