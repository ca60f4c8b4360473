//! System calls from a real 32-bit process.
//!
//! The program is a few dozen instructions, assembled with spectax and given an ELF header in
//! memory, so it needs no compiler, no 32-bit library and no file. It calls the kernel as a 32-bit
//! C library does, through the entry point in the vDSO, and times each batch itself.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{MemfdFlags, memfd_create};

use super::call::{Arg, Syscall};
use super::raw::{self, Name};
use crate::base::error::unavailable;
use crate::workload::Probe;
use crate::workload::micro::support::repeat::rounds;

const TEXT: u32 = 0x0800_0000;
/// One writable page: the request, then the answer at 32, and the calls' buffer at 64.
const DATA: u32 = 0x0801_0000;
const BUFFER: u32 = DATA + 64;

// A request, on standard input:  count, number, three arguments, flip, least.
// An answer, on standard output: calls left undone, last result, a timespec before and one after.
std::arch::global_asm!(
    ".pushsection .rodata.spectax_i386, \"a\"",
    ".globl spectax_i386_start, spectax_i386_end",
    ".hidden spectax_i386_start, spectax_i386_end",
    "spectax_i386_start:",
    ".code32",
    // The stack holds argc, argv and the environment, and then the auxiliary vector.
    "    mov esi, [esp]; lea esi, [esp + esi * 4 + 8]",
    "2:  lodsd; test eax, eax; jnz 2b",
    "3:  lodsd; mov edx, eax; lodsd; test edx, edx; jz 9f; cmp edx, {at_sysinfo}; jne 3b",
    "    mov edi, eax; mov ebp, {data}",
    // prctl(PR_SET_PDEATHSIG, SIGKILL), so that no batch outlives the worker.
    "    mov eax, 172; mov ebx, 1; mov ecx, 9; call edi",
    // read(0, request, 28), and clock_gettime(CLOCK_MONOTONIC, before).
    "4:  mov eax, 3; xor ebx, ebx; mov ecx, ebp; mov edx, 28; call edi; cmp eax, 28; jne 9f",
    "    mov eax, 265; mov ebx, 1; lea ecx, [ebp + 40]; call edi",
    "    mov esi, [ebp]; mov ebx, [ebp + 8]; mov ecx, [ebp + 12]; mov edx, [ebp + 16]",
    "5:  mov eax, [ebp + 4]; call edi; cmp eax, [ebp + 24]; jl 6f",
    "    xor ecx, [ebp + 20]; dec esi; jnz 5b",
    "6:  mov [ebp + 32], esi; mov [ebp + 36], eax",
    // clock_gettime(CLOCK_MONOTONIC, after), and write(1, answer, 24).
    "    mov eax, 265; mov ebx, 1; lea ecx, [ebp + 48]; call edi",
    "    mov eax, 4; mov ebx, 1; lea ecx, [ebp + 32]; mov edx, 24; call edi; cmp eax, 24; je 4b",
    "9:  mov eax, 1; xor ebx, ebx; int 0x80",
    ".code64",
    "spectax_i386_end:",
    ".popsection",
    at_sysinfo = const 32,
    data = const DATA,
);

fn code() -> &'static [u8] {
    unsafe extern "C" {
        static spectax_i386_start: u8;
        static spectax_i386_end: u8;
    }
    let (start, end) = (&raw const spectax_i386_start, &raw const spectax_i386_end);
    // SAFETY: the two labels enclose read-only bytes of one section.
    unsafe { std::slice::from_raw_parts(start, end.addr() - start.addr()) }
}

fn executable() -> Vec<u8> {
    use libc::{PF_R, PF_W, PF_X, PT_GNU_STACK, PT_LOAD};
    const HEADER: u16 = 52;
    const SEGMENT: u16 = 32;
    const CODE_AT: u32 = (HEADER + 3 * SEGMENT) as u32;
    let length = CODE_AT + code().len() as u32;
    let mut file = b"\x7fELF\x01\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    file.extend([libc::ET_EXEC, libc::EM_386].map(u16::to_le_bytes).as_flattened());
    // Version, entry point, where the segments and the sections are listed, flags.
    file.extend([1, TEXT + CODE_AT, HEADER.into(), 0, 0].map(u32::to_le_bytes).as_flattened());
    file.extend([HEADER, SEGMENT, 3, 0, 0, 0].map(u16::to_le_bytes).as_flattened());
    for (kind, address, in_file, in_memory, access) in [
        (PT_LOAD, TEXT, length, length, PF_R | PF_X),
        (PT_LOAD, DATA, 0, 4096, PF_R | PF_W),
        (PT_GNU_STACK, 0, 0, 0, PF_R | PF_W),
    ] {
        let segment = [kind, 0, address, address, in_file, in_memory, access, 4096];
        file.extend(segment.map(u32::to_le_bytes).as_flattened());
    }
    file.extend(code());
    file
}

fn number(name: Name) -> u32 {
    match name {
        Name::Read => 3,
        Name::Write => 4,
        Name::Lseek => 19,
        Name::Getpid => 20,
        Name::Getppid => 64,
        Name::Gettimeofday => 78,
    }
}

pub fn open(call: Syscall) -> Result<Box<dyn Probe>> {
    let cannot =
        |why: anyhow::Error| unavailable(format!("32-bit programs do not run here: {why}"));
    let mut program = Program::start(&call).map_err(cannot)?;
    program.run(&Syscall::new(Name::Getpid, []), 1).map_err(cannot)?;
    rounds(u32::MAX.into(), move |count| program.run(&call, count as u32)).ready()
}

struct Program(Child);

impl Program {
    /// Starts the 32-bit program. The call's file, if it has one, becomes the program's descriptor
    /// 2.
    fn start(call: &Syscall) -> Result<Self> {
        // Kernels before 6.3 do not know the flag that later ones ask for.
        let image = memfd_create("spectax-i386", MemfdFlags::CLOEXEC | MemfdFlags::EXEC)
            .or_else(|_| memfd_create("spectax-i386", MemfdFlags::CLOEXEC))?;
        let mut image = File::from(image);
        image.write_all(&executable())?;
        let file = match call.args.first() {
            Some(Arg::File(file)) => file.try_clone()?.into(),
            _ => Stdio::null(),
        };
        let mut command = Command::new(format!("/proc/self/fd/{}", image.as_raw_fd()));
        Ok(Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(file).spawn()?))
    }

    fn run(&mut self, call: &Syscall, count: u32) -> Result<Duration> {
        const ENDED: &str = "the 32-bit program ended early";
        let [first, second, third] = call.words(BUFFER as usize, |_| 2).map(|word| word as u32);
        let (flip, least) = (call.flip as u32, call.least as u32);
        let request = [count, number(call.name), first, second, third, flip, least];
        let mut answer = [[0; 4]; 6];
        let (to, from) = self.0.stdin.as_mut().zip(self.0.stdout.as_mut()).context(ENDED)?;
        to.write_all(request.map(u32::to_le_bytes).as_flattened()).context(ENDED)?;
        from.read_exact(answer.as_flattened_mut()).context(ENDED)?;
        let [undone, result, seconds, nanos, end_seconds, end_nanos] =
            answer.map(u32::from_le_bytes);
        if undone > 0 {
            let result = result as i32 as isize;
            return Err(call.failed(result, raw::error(result)));
        }
        let before = Duration::new(seconds.into(), nanos);
        let after = Duration::new(end_seconds.into(), end_nanos);
        ensure!(!before.is_zero() && after >= before, "the 32-bit program cannot read the clock");
        Ok(after - before)
    }
}

impl Drop for Program {
    /// Waits for the program. `wait` first closes the program's input, which makes it exit.
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
