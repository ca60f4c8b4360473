//! System calls made directly with the CPU's instruction, without the C library.

use std::arch::asm;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Name {
    Getpid,
    Getppid,
    Read,
    Write,
    Lseek,
    Gettimeofday,
}

impl Name {
    #[cfg(target_os = "linux")]
    pub fn number(self) -> usize {
        (match self {
            Self::Getpid => libc::SYS_getpid,
            Self::Getppid => libc::SYS_getppid,
            Self::Read => libc::SYS_read,
            Self::Write => libc::SYS_write,
            Self::Lseek => libc::SYS_lseek,
            Self::Gettimeofday => libc::SYS_gettimeofday,
        }) as usize
    }

    #[cfg(target_os = "macos")]
    pub fn number(self) -> usize {
        const BSD_CLASS: usize = if cfg!(target_arch = "x86_64") { 2 << 24 } else { 0 };
        BSD_CLASS
            | match self {
                Self::Getpid => 20,
                Self::Getppid => 39,
                Self::Read => 3,
                Self::Write => 4,
                Self::Lseek => 199,
                Self::Gettimeofday => 116,
            }
    }
}

/// The error that a negative result of [`call`] stands for.
pub fn error(result: isize) -> std::io::Error {
    std::io::Error::from_raw_os_error(-result as i32)
}

/// Makes a system call, and returns its result or its negated error number.
///
/// # Safety
/// The arguments must be valid for that call.
#[inline(always)]
pub unsafe fn call(number: usize, [first, second, third]: [usize; 3]) -> isize {
    let result;
    // SAFETY: each block follows its kernel's convention, and the caller vouches for the rest.
    // macOS reports an error in the carry flag, and may give a second result.
    unsafe {
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        asm!("syscall", inlateout("rax") number => result, in("rdi") first, in("rsi") second,
            in("rdx") third, lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(all(target_os = "linux", target_arch = "aarch64"))]
        asm!("svc 0", in("x8") number, inlateout("x0") first => result, in("x1") second,
            in("x2") third, options(nostack));
        #[cfg(all(target_os = "macos", target_arch = "x86_64"))]
        asm!("syscall", "jnc 2f", "neg rax", "2:", inlateout("rax") number => result,
            in("rdi") first, in("rsi") second, in("rdx") third, clobber_abi("C"), options(nostack));
        #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
        asm!("svc 0x80", "cneg x0, x0, cs", in("x16") number, inlateout("x0") first => result,
            in("x1") second, in("x2") third, clobber_abi("C"), options(nostack));
    }
    result
}
