//! A safe wrapper around `prctl`, for the options that take only integers.

use std::io;

use libc::{c_int, c_ulong};

#[cfg(linux)]
pub fn prctl(option: c_int, [a, b, c, d]: [c_ulong; 4]) -> io::Result<c_ulong> {
    // SAFETY: callers use options that take no pointer.
    c_ulong::try_from(unsafe { libc::prctl(option, a, b, c, d) })
        .map_err(|_| io::Error::last_os_error())
}

#[cfg(not(linux))]
pub fn prctl(_option: c_int, _arguments: [c_ulong; 4]) -> io::Result<c_ulong> {
    Err(io::ErrorKind::Unsupported.into())
}
