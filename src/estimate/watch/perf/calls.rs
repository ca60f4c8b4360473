//! Turns the sample of a system call into its name, its size and its kind of descriptor.
//!
//! On x86 a call is sampled as it returns, when its result is known and its arguments are still in
//! their registers. On arm64 the result overwrites the first argument, so it is sampled on entry.

use std::collections::HashMap;
use std::io;

use perf_event_open_sys::bindings::{self, perf_event_attr};
#[cfg(target_arch = "aarch64")]
use syscalls::arm::Sysno as Sysno32;
#[cfg(target_arch = "x86_64")]
use syscalls::x86::Sysno as Sysno32;

use super::registers::{self, Registers};
use super::ring::Fields;
use super::stacks::{STACK_BYTES, Stacks};
use crate::estimate::branches::{self, READS, WRITES};
use crate::estimate::watch::mix::Key;
use crate::state::tracepoint::Tracepoint;
use crate::state::usage::descriptor_kind;

/// Looking descriptors up is much of the watcher's own work, so each batch has only this many.
const MOST_LOOKUPS: usize = 128;
const MOST_REMEMBERED: usize = 1 << 16;

const IS_AT_EXIT: bool = cfg!(target_arch = "x86_64");

pub struct CallReader {
    tracepoint: Tracepoint,
    /// Set where call stacks are sampled too.
    pub stacks: Option<Stacks>,
    /// What each descriptor of each process was when it was last looked up, and in which batch.
    descriptors: HashMap<(u32, u32), (Option<&'static str>, u64)>,
    batch: u64,
    lookups: usize,
}

impl CallReader {
    pub fn new(stacks: Option<Stacks>) -> io::Result<Self> {
        let tracepoint = Tracepoint::find(if IS_AT_EXIT { "sys_exit" } else { "sys_enter" })?;
        Ok(Self { tracepoint, stacks, descriptors: HashMap::new(), batch: 0, lookups: 0 })
    }

    /// The attributes of an event that counts calls, and is switched off.
    pub fn counting(&self) -> perf_event_attr {
        let (type_, config) = (bindings::PERF_TYPE_TRACEPOINT, self.tracepoint.id);
        let mut attributes = perf_event_attr { type_, config, ..Default::default() };
        attributes.set_disabled(1);
        attributes
    }

    /// The same, with all that [`Self::read`] needs in each sample.
    pub fn sampling(&self) -> perf_event_attr {
        let mut attributes = self.counting();
        attributes.sample_type =
            (bindings::PERF_SAMPLE_RAW | bindings::PERF_SAMPLE_REGS_USER).into();
        attributes.sample_regs_user = registers::MASK;
        if self.stacks.is_some() {
            attributes.sample_type |= u64::from(bindings::PERF_SAMPLE_STACK_USER);
            attributes.sample_stack_user = STACK_BYTES;
        }
        attributes
    }

    /// A descriptor can be closed and used again, so each batch of samples looks it up anew.
    pub fn begin_batch(&mut self) {
        (self.batch, self.lookups) = (self.batch + 1, 0);
        self.stacks.iter_mut().for_each(Stacks::begin_batch);
        if self.descriptors.len() > MOST_REMEMBERED {
            self.descriptors.clear();
        }
    }

    /// The kind of call and the bytes that it moved, from the fields that follow a sample's ids.
    pub fn read(&mut self, pid: u32, mut fields: Fields) -> Option<(Key, u64)> {
        let length = fields.u32()? as usize;
        let mut traced = Fields(fields.bytes(length)?.get(self.tracepoint.offset..)?);
        let (number, result) = (traced.u64()? as i64, traced.u64()? as i64);
        let is_32_bit = fields.u64()? == u64::from(bindings::PERF_SAMPLE_REGS_ABI_32);
        let mut registers = Registers::default();
        for register in &mut registers {
            *register = fields.u64()?;
        }
        let arguments = registers::ARGUMENTS[usize::from(is_32_bit)].map(|at| registers[at] as u32);
        let name = name(number, is_32_bit, Some(result).filter(|_| IS_AT_EXIT));
        let moves_data = READS.contains(&name) || WRITES.contains(&name);
        let kind = match moves_data {
            true => self.kind_of(pid, arguments[0]),
            false => branches::kind_from_flags(name, arguments),
        };
        let is_vectored = name.contains("msg") || name.trim_end_matches('2').ends_with('v');
        let bytes = match IS_AT_EXIT {
            // `sendmmsg` and `recvmmsg` give a number of messages.
            _ if !moves_data || name.ends_with("mmsg") => 0,
            true => result.max(0) as u64,
            false if is_vectored => 0,
            false => arguments[2].into(),
        };
        let stack = self.stacks.as_mut().map(|stacks| {
            // The frames of a 32-bit program cannot be followed, so it gets only the innermost.
            let copy = copy_of_stack(fields).filter(|_| !is_32_bit);
            stacks.index_of(pid, &registers, copy.unwrap_or_default())
        });
        Some((Key { name, kind, stack }, bytes))
    }

    /// A descriptor that has been closed since is taken to be what it last was.
    fn kind_of(&mut self, pid: u32, descriptor: u32) -> Option<&'static str> {
        let (kind, batch) = self.descriptors.entry((pid, descriptor)).or_default();
        if *batch != self.batch && self.lookups < MOST_LOOKUPS {
            (*kind, *batch) = (descriptor_kind(pid, descriptor).or(*kind), self.batch);
            self.lookups += 1;
        }
        *kind
    }
}

/// The field has the size that was asked for, that many bytes, and how many of them were filled.
fn copy_of_stack(mut fields: Fields<'_>) -> Option<&[u8]> {
    let size = fields.u64()? as usize;
    fields.bytes(size)?.get(..fields.u64()? as usize)
}

/// `result` is given for a call that was sampled as it returned.
fn name(number: i64, is_32_bit: bool, result: Option<i64>) -> &'static str {
    let name = match is_32_bit {
        true => Sysno32::new(number as usize).map(|call| call.name()),
        false => syscalls::Sysno::new(number as usize).map(|call| call.name()),
    };
    match (name, result) {
        // A new task returns from the call that made it too. That stands in for its last call,
        // which never returns.
        (Some("fork" | "vfork" | "clone" | "clone3"), Some(0)) => "exit",
        // Returning from a signal handler replaces the registers, and the call's number with them.
        (None, Some(_)) if number == -1 => "rt_sigreturn",
        (name, _) => name.unwrap_or("unknown"),
    }
}
