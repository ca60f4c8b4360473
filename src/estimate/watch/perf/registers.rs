//! The user-space registers that come with each sample of a system call.

pub use arch::*;

/// The values of the registers in [`MASK`].
pub type Registers = [u64; MASK.count_ones() as usize];

#[cfg(target_arch = "x86_64")]
mod arch {
    /// In the kernel's order: bx, cx, dx, si, di, bp, sp and ip.
    pub const MASK: u64 = 0x1fe;
    /// Where a call's first three arguments are among them, in a 64-bit and in a 32-bit program.
    pub const ARGUMENTS: [[usize; 3]; 2] = [[4, 3, 2], [0, 1, 2]];
}

#[cfg(target_arch = "aarch64")]
mod arch {
    /// In the kernel's order: x0, x1, x2, x29, lr, sp and pc.
    pub const MASK: u64 = 0xf << 29 | 0x7;
    pub const ARGUMENTS: [[usize; 3]; 2] = [[0, 1, 2]; 2];
}
