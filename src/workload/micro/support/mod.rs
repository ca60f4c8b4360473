//! What probes are built from.

pub mod cycles;
pub mod memory;
pub mod pair;
pub mod partner;
pub mod repeat;
pub mod scratch;

use anyhow::Result;

use crate::workload::{Param, Type};

/// The parameter `size`, in bytes.
pub const fn size(most: u64, default: &'static str, help: &'static str) -> Param {
    Param { name: "size", kind: Type::Size(1, most), default, help }
}

/// Turns the result of a C function that returns an error number into an error.
pub fn errno(number: libc::c_int) -> std::io::Result<()> {
    if number == 0 { Ok(()) } else { Err(std::io::Error::from_raw_os_error(number)) }
}

/// Checks that a call handled everything that it was given, so that a partial operation is never
/// timed as a whole one.
#[inline(always)]
pub fn whole(call: &'static str, done: rustix::io::Result<usize>, wanted: usize) -> Result<()> {
    match done {
        Ok(done) if done == wanted => Ok(()),
        other => Err(fell_short(call, other, wanted)),
    }
}

#[cold]
fn fell_short(call: &str, done: rustix::io::Result<usize>, wanted: usize) -> anyhow::Error {
    match done {
        Ok(done) => anyhow::anyhow!("`{call}` returned {done} where {wanted} was expected"),
        Err(error) => anyhow::anyhow!("`{call}` failed: {error}"),
    }
}

/// Stands in for the opener of a probe that only Linux can run.
#[cfg(not(linux))]
pub fn linux_only(
    _: &crate::workload::Args,
    _: &crate::workload::Context,
) -> Result<Box<dyn crate::workload::Probe>> {
    Err(crate::base::error::unavailable("it needs Linux"))
}
