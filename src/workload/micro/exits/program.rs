//! The small guest's code, its memory, and the registers that start a vCPU in 64-bit mode.

use kvm_bindings::{kvm_dtable, kvm_regs, kvm_segment, kvm_sregs};

// Addresses in the guest, where virtual and physical addresses are the same.
const GDT: usize = 0;
const IDT: usize = 0x1000;
/// The address of the page tables, which have three levels of one page each.
const PAGE_TABLES: usize = 0x2000;
const CODE: usize = 0x5000;
/// The address of the number of operations in a batch.
pub const COUNT: usize = 0x6000;
/// The address of a flag. While it is not zero, [`LISTEN`] keeps its vCPU running.
pub const SPIN: usize = 0x6080;
/// The addresses of the number of interrupts that each vCPU has taken.
pub const TAKEN: [usize; 2] = [0x6100, 0x6180];
const STACKS: [usize; 2] = [0x7800, 0x8000];
pub const MEMORY: usize = 0x8000;

// Offsets in the code. These are what a vCPU can be told to repeat.
pub const CPUID: usize = 0x40;
pub const CALL_MONITOR: usize = 0x60;
pub const WAKE_AND_HALT: usize = 0x80;
pub const INTERRUPT: usize = 0xc0;
/// `HALT_AND_WAKE` and `LISTEN` are for the second vCPU, and never return.
pub const HALT_AND_WAKE: usize = 0x100;
pub const LISTEN: usize = 0x140;
const ON_INTERRUPT: usize = 0x180;
const ON_STOP: usize = 0x1c0;
const LENGTH: usize = 0x200;

/// The port that a vCPU writes to before each batch.
pub const READY_PORT: u16 = 0x10;
pub const MONITOR_PORT: u16 = 0x11;
const STOPPED_PORT: u16 = 0x12;

const VECTOR: usize = 0x40;
/// The interrupt that makes a vCPU leave the guest for good.
pub const STOP_VECTOR: usize = 0x50;
const CODE_SELECTOR: u16 = 8;
const DATA_SELECTOR: u16 = 16;

// r11 is the other vCPU's APIC ID, r12 and r13 are the addresses of its and our own count of
// interrupts, and r14 is the operation. The handler does not save rax, rcx and rdx, which hold
// nothing while interrupts are on. MSRs 0x80b, 0x80f and 0x830 are the x2APIC's end of interrupt,
// enable bit and interrupt command.
std::arch::global_asm!(
    ".pushsection .rodata.spectax_guest, \"a\"",
    ".globl SPECTAX_GUEST",
    ".hidden SPECTAX_GUEST",
    "SPECTAX_GUEST:",
    "   mov ecx, 0x80f; mov eax, 0x1ff; xor edx, edx; wrmsr",
    "2: out {ready}, al",
    "   mov r9, qword ptr [{count}]",
    "3: call r14",
    "   dec r9; jnz 3b",
    "   jmp 2b",
    // Sends the other vCPU an interrupt.
    "4: mov ecx, 0x830; mov eax, {vector}; mov edx, r11d; wrmsr",
    "   ret",

    ".org SPECTAX_GUEST + {cpuid}",
    "   xor eax, eax; xor ecx, ecx; cpuid",
    "   ret",

    ".org SPECTAX_GUEST + {call_monitor}",
    "   out {monitor}, al",
    "   ret",

    ".org SPECTAX_GUEST + {wake_and_halt}",
    "   call 4b",
    // Halts until an interrupt has come. None is taken between STI and the next instruction.
    "5: mov r10, [r13]",
    "6: sti; hlt; cli",
    "   cmp r10, [r13]; je 6b",
    "   ret",

    ".org SPECTAX_GUEST + {interrupt}",
    "   mov r10, [r12]",
    "   call 4b",
    // With PAUSE in these loops, KVM would take them for a contended lock, and exit.
    "   sti",
    "7: cmp r10, [r12]; je 7b",
    "   cli",
    "   ret",

    ".org SPECTAX_GUEST + {halt_and_wake}",
    "8: call 5b",
    "   call 4b",
    "   jmp 8b",

    ".org SPECTAX_GUEST + {listen}",
    "   sti",
    "9: cmp qword ptr [{spin}], 0; jne 9b",
    "   hlt",
    "   jmp 9b",

    ".org SPECTAX_GUEST + {on_interrupt}",
    "   mov ecx, 0x80b; xor eax, eax; xor edx, edx; wrmsr",
    "   inc qword ptr [r13]",
    // Under QEMU's emulated SVM, an interrupt can come between STI and HLT after all. Going back to
    // that HLT would then wait for ever, so it is skipped.
    "   mov rax, [rsp]; cmp byte ptr [rax], 0xf4; jne 22f",
    "   inc qword ptr [rsp]",
    "22: iretq",

    ".org SPECTAX_GUEST + {on_stop}",
    "   out {stopped}, al",
    "   ud2",

    ".org SPECTAX_GUEST + {length}",
    ".popsection",
    count = const COUNT,
    spin = const SPIN,
    ready = const READY_PORT,
    monitor = const MONITOR_PORT,
    stopped = const STOPPED_PORT,
    vector = const VECTOR,
    cpuid = const CPUID,
    call_monitor = const CALL_MONITOR,
    wake_and_halt = const WAKE_AND_HALT,
    interrupt = const INTERRUPT,
    halt_and_wake = const HALT_AND_WAKE,
    listen = const LISTEN,
    on_interrupt = const ON_INTERRUPT,
    on_stop = const ON_STOP,
    length = const LENGTH,
);

// SAFETY: the assembly above defines it, as that many read-only bytes.
unsafe extern "C" {
    safe static SPECTAX_GUEST: [u8; LENGTH];
}

/// The initial contents of the guest's memory, as pairs of an address and the eight bytes there.
pub fn image() -> Vec<(usize, u64)> {
    const PRESENT_AND_WRITABLE: u64 = 0x3;
    const HUGE_PAGE: u64 = 0x80;
    let table = |level: usize| PAGE_TABLES + level * 0x1000;
    let gate = |vector: usize, handler: usize| {
        let interrupt_gate = 0x8e00 << 32 | u64::from(CODE_SELECTOR) << 16;
        (IDT + 16 * vector, interrupt_gate | (CODE + handler) as u64)
    };
    let mut words = vec![
        (GDT + usize::from(CODE_SELECTOR), 0x00af_9b00_0000_ffff),
        (GDT + usize::from(DATA_SELECTOR), 0x00cf_9300_0000_ffff),
        gate(VECTOR, ON_INTERRUPT),
        gate(STOP_VECTOR, ON_STOP),
        (table(0), table(1) as u64 | PRESENT_AND_WRITABLE),
        (table(1), table(2) as u64 | PRESENT_AND_WRITABLE),
        (table(2), HUGE_PAGE | PRESENT_AND_WRITABLE),
    ];
    let code = SPECTAX_GUEST.as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes));
    words.extend((CODE..).step_by(8).zip(code));
    words
}

/// The system registers for 64-bit mode, derived from those of a vCPU after its reset.
pub fn system_registers(reset: kvm_sregs) -> kvm_sregs {
    let flat = kvm_segment { limit: u32::MAX, present: 1, s: 1, g: 1, ..Default::default() };
    let data = kvm_segment { selector: DATA_SELECTOR, type_: 0x3, db: 1, ..flat };
    let table = |base: usize| kvm_dtable { base: base as u64, limit: 0xfff, ..Default::default() };
    kvm_sregs {
        cs: kvm_segment { selector: CODE_SELECTOR, type_: 0xb, l: 1, ..flat },
        ds: data,
        es: data,
        ss: data,
        gdt: table(GDT),
        idt: table(IDT),
        // Protection, paging and caches on; PAE; long mode; x2APIC.
        cr0: 0x8000_0031,
        cr3: PAGE_TABLES as u64,
        cr4: 0x20,
        efer: 0x500,
        apic_base: reset.apic_base | 0xc00,
        ..reset
    }
}

/// The initial registers of vCPU 0 or 1, which is to repeat `operation`.
pub fn registers(vcpu: usize, operation: usize) -> kvm_regs {
    let other = 1 - vcpu;
    kvm_regs {
        rip: CODE as u64,
        rsp: STACKS[vcpu] as u64,
        rflags: 0x2,
        r11: other as u64,
        r12: TAKEN[other] as u64,
        r13: TAKEN[vcpu] as u64,
        r14: (CODE + operation) as u64,
        ..Default::default()
    }
}
