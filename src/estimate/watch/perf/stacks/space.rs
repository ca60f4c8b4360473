//! Unwinds stacks in the address space of one process.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use framehop::{FrameAddress, MayAllocateDuringUnwind, UnwindRegsNative, Unwinder};

use super::binary::{Binaries, Bytes};
use crate::estimate::watch::perf::registers::Registers;
use crate::state::code::{Mapping, executable_mappings};
use crate::state::process::{self, Process};

const MOST_FRAMES: usize = 256;
/// Mappings are read again after the longer time, or after the shorter if an address was in none.
const FRESH_FOR: [Duration; 2] = [Duration::from_secs(2), Duration::from_millis(20)];
/// `add $8, %rsp; ret`, which follows the call in the trampoline that `python -X perf` makes for
/// each Python function on x86. It has neither a frame pointer nor unwind tables.
const END_OF_TRAMPOLINE: [u8; 5] = [0x48, 0x83, 0xc4, 0x08, 0xc3];

pub type Cache = framehop::CacheNative<MayAllocateDuringUnwind>;

/// A place in a program's code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Frame {
    /// The address is the one that the file's own symbols use.
    File { binary: usize, address: u64 },
    /// Code that the process made as it ran.
    Generated { pid: u32, address: u64 },
}

pub struct Space {
    pid: u32,
    pub program: String,
    read_at: Instant,
    /// In order of address. A file is opened when a stack first reaches it, and its mapping then
    /// gets the binary's index and the distance by which it was moved in loading.
    mappings: Vec<(Mapping, Option<(usize, u64)>)>,
    unwinder: framehop::UnwinderNative<Bytes, MayAllocateDuringUnwind>,
    memory: Option<File>,
    /// For each return address in generated code, whether it is in one of Python's trampolines.
    trampolines: HashMap<u64, bool>,
}

impl Space {
    /// `None` once the process has ended.
    pub fn read(pid: u32) -> Option<Self> {
        let mappings = executable_mappings(pid).filter(|all| !all.is_empty())?;
        Some(Self {
            pid,
            program: Process::of(pid)?.name,
            read_at: Instant::now(),
            mappings: mappings.into_iter().map(|mapping| (mapping, None)).collect(),
            unwinder: Default::default(),
            memory: None,
            trampolines: HashMap::new(),
        })
    }

    pub fn is_stale(&self, met_unmapped_address: bool) -> bool {
        self.read_at.elapsed() > FRESH_FOR[usize::from(met_unmapped_address)]
    }

    /// The frames from the innermost out, and whether they ended at an address with no mapping.
    /// `stack` is a copy of the memory from the stack pointer up.
    pub fn unwind(
        &mut self,
        registers: &Registers,
        stack: &[u8],
        binaries: &mut Binaries,
        cache: &mut Cache,
    ) -> (Vec<Frame>, bool) {
        let (mut state, top, first) = starting_state(registers);
        let mut read = |address: u64| {
            let offset = usize::try_from(address.wrapping_sub(top)).map_err(drop)?;
            stack
                .get(offset..)
                .and_then(<[u8]>::first_chunk)
                .map(|it| u64::from_ne_bytes(*it))
                .ok_or(())
        };
        let (mut frames, mut next) =
            (Vec::new(), Some(FrameAddress::from_instruction_pointer(first)));
        while let Some(at) = next.filter(|_| frames.len() < MOST_FRAMES) {
            // The byte before a return address is in the call, even one that ends its function.
            let Some(frame) = self.frame_at(at.address().wrapping_sub(1), binaries) else {
                return (frames, true);
            };
            frames.push(frame);
            let caller =
                if matches!(frame, Frame::Generated { .. }) && self.is_trampoline(at.address()) {
                    state.set_sp(state.sp().wrapping_add(16));
                    read(state.sp().wrapping_sub(8)).ok()
                } else {
                    self.unwinder.unwind_frame(at, &mut state, cache, &mut read).ok().flatten()
                };
            next = caller.and_then(FrameAddress::from_return_address);
        }
        (frames, false)
    }

    fn frame_at(&mut self, address: u64, binaries: &mut Binaries) -> Option<Frame> {
        let index = self.mappings.partition_point(|(mapping, _)| mapping.range.end <= address);
        let (mapping, loaded) =
            self.mappings.get_mut(index).filter(|it| it.0.range.start <= address)?;
        if mapping.file.is_none() {
            return Some(Frame::Generated { pid: self.pid, address });
        }
        let (binary, shift) = *loaded.get_or_insert_with(|| {
            let index = binaries.index_of(self.pid, mapping);
            let (module, shift) = binaries.get(index).loaded_at(mapping);
            self.unwinder.add_module(module);
            (index, shift)
        });
        Some(Frame::File { binary, address: address.wrapping_sub(shift) })
    }

    fn is_trampoline(&mut self, return_address: u64) -> bool {
        *self.trampolines.entry(return_address).or_insert_with(|| {
            let (memory, mut code) =
                (self.memory.take().or_else(|| process::memory(self.pid)), [0; 5]);
            self.memory = memory;
            let is_read = self
                .memory
                .as_ref()
                .is_some_and(|it| it.read_exact_at(&mut code, return_address).is_ok());
            cfg!(target_arch = "x86_64") && is_read && code == END_OF_TRAMPOLINE
        })
    }
}

/// The unwinder's registers, the stack pointer and the instruction pointer.
#[cfg(target_arch = "x86_64")]
fn starting_state(&[.., bp, sp, ip]: &Registers) -> (UnwindRegsNative, u64, u64) {
    (UnwindRegsNative::new(ip, sp, bp), sp, ip)
}

#[cfg(target_arch = "aarch64")]
fn starting_state(&[.., fp, lr, sp, pc]: &Registers) -> (UnwindRegsNative, u64, u64) {
    // Pointer authentication signs a return address in the bits above the 48 of user space.
    let mask = framehop::aarch64::PtrAuthMask::from_max_known_address((1 << 48) - 1);
    (UnwindRegsNative::new_with_ptr_auth_mask(mask, lr, sp, fp), sp, pc)
}
