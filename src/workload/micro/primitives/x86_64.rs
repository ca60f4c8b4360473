//! The sequences for x86-64.

use super::{Data, LoopPair};

pub fn loops(name: &str) -> Option<LoopPair> {
    Some(match name {
        "retpoline" => LoopPair::new(retpoline, indirect_call),
        "lfence-call" => LoopPair::new(lfence_call, indirect_call),
        "return-thunk" => LoopPair::new(return_thunk, direct_call),
        "safe-ret" => LoopPair::new(safe_ret, direct_call),
        "lfence" => LoopPair::new(lfence, nothing),
        "index-mask" => LoopPair::new(masked_load, checked_load),
        "verw" => LoopPair::new(verw, nothing),
        "rsb-fill" => LoopPair::new(rsb_fill, nothing),
        "bhb-clear" => LoopPair::new(bhb_clear, nothing),
        "store-forward" => LoopPair::new(late_store, early_store),
        "gather" => {
            LoopPair::new(gather, scalar_loads).needing("AVX2", is_x86_feature_detected!("avx2"))
        }
        "rdrand" => {
            LoopPair::new(rdrand, nothing).needing("RDRAND", is_x86_feature_detected!("rdrand"))
        }
        "cpuid" => LoopPair::new(cpuid, nothing),
        _ => return None,
    })
}

/// Defines a `Loop`. `rdi` points to the `Data`, `r8` counts down, `r9` is the tally, and `r11`
/// holds the address of label 5, a function that adds one to the tally. Label 9 ends the loop.
macro_rules! sequence {
    ($(#[$doc:meta])* $name:ident:
        $(before $before:literal)? each [$($each:literal),+] $(after $after:literal)?
        $(aside [$($aside:literal),+])?
    ) => {
        $(#[$doc])*
        unsafe fn $name(count: u64, data: &mut Data) -> u32 {
            let tally;
            // SAFETY: every sequence leaves the stack as it found it, writes only to `data` and to
            // registers that a call may change, and ends. The caller vouches for the instructions.
            unsafe {
                std::arch::asm!(
                    "lea r11, [rip + 5f]", $($before,)?
                    ".p2align 6", "2:", $($each,)+ "dec r8; jnz 2b", $($after,)? "jmp 9f",
                    ".p2align 6", "5: inc r9; ret; int3",
                    $($(".p2align 6", $aside,)+)?
                    "9:",
                    in("rdi") data, in("r8") count, inout("r9") 0_u32 => tally, clobber_abi("C"),
                );
            }
            tally
        }
    };
}

sequence!(nothing: each ["inc r9"]);
sequence!(direct_call: each ["call 5f"]);
sequence!(indirect_call: each ["call r11"]);
sequence!(lfence_call: each ["lfence; call r11"]);
sequence!(lfence: each ["inc r9; lfence"]);

sequence! {
    /// The return is predicted to go to a trap, but goes to the address that was written to the
    /// stack.
    retpoline: each ["call 6f"] aside ["6: call 7f; int3; 7: mov [rsp], r11; ret; int3"]
}

sequence!(return_thunk: each ["call 6f"] aside ["6: inc r9; jmp 7f", "7: ret; int3"]);

sequence! {
    /// The thunk makes a call and drops its return address, so that the return mispredicts.
    safe_ret: each ["call 6f"]
    aside ["6: inc r9; jmp 7f", "7: call 8f; ud2", "8: lea rsp, [rsp + 8]; ret; int3"]
}

sequence! {
    /// Each load gives the next index, so whatever is done to the index lengthens the chain.
    checked_load: before "xor eax, eax; mov esi, 16"
    each ["cmp rax, rsi; jae 9f", "mov eax, [rdi + rax * 4]; inc r9"]
}

sequence! {
    masked_load: before "xor eax, eax; mov esi, 16"
    each ["cmp rax, rsi; jae 9f", "cmp rax, rsi; sbb rdx, rdx; and rax, rdx",
          "mov eax, [rdi + rax * 4]; inc r9"]
}

sequence! {
    /// Only the form with a memory operand clears buffers. It sets ZF for a writable segment.
    verw: before "mov word ptr [rdi + 64], ss" each ["verw word ptr [rdi + 64]; jnz 9f; inc r9"]
}

sequence! {
    /// Sixteen turns of two calls that never return.
    rsb_fill: each ["mov ecx, 16", "3: call 4f; int3", "4: call 6f; int3",
                    "6: add rsp, 16; dec ecx; jnz 3b", "lfence; inc r9"]
}

sequence! {
    /// Five nested calls, each with five turns of two taken branches, and then a fence.
    bhb_clear: each ["mov ecx, 5; call 6f; lfence; inc r9"]
    aside ["6: call 7f; ret; int3",
           "7: mov eax, 5; 3: jmp 4f; nop; 4: dec eax; jnz 3b; dec ecx; jnz 6b; ret; int3"]
}

sequence! {
    /// A zero is stored and loaded back. In between stands a store whose address comes late, from
    /// the last turn's load. A CPU that may not bypass that store has to do the turns in series.
    late_store: before "xor eax, eax; xor esi, esi"
    each ["mov [rdi], esi", "imul eax, eax; imul eax, eax; imul eax, eax",
          "mov [rdi + rax + 64], esi", "mov eax, [rdi]; inc r9"]
}

sequence! {
    /// Like `late_store`, but the store's value comes late instead of its address, which delays no
    /// load.
    early_store: before "xor eax, eax; xor esi, esi"
    each ["mov [rdi], esi", "imul eax, eax; imul eax, eax; imul eax, eax",
          "mov [rdi + rsi + 64], eax", "mov eax, [rdi]; inc r9"]
}

sequence! {
    gather: before "vmovdqa ymm1, [rdi + 96]; vpxor ymm3, ymm3, ymm3"
    each ["vpxor ymm0, ymm0, ymm0; vpcmpeqd ymm2, ymm2, ymm2",
          "vpgatherdd ymm0, [rdi + ymm1 * 4 + 128], ymm2; vpaddd ymm3, ymm3, ymm0"]
    after "vmovd r9d, xmm3; vzeroupper"
}

sequence! {
    scalar_loads:
    each ["mov eax, [rdi + 128]; mov ecx, [rdi + 144]; mov edx, [rdi + 160]; mov esi, [rdi + 176]",
          "mov eax, [rdi + 192]; mov ecx, [rdi + 208]; mov edx, [rdi + 224]; add r9d, [rdi + 240]"]
}

sequence! {
    /// RDRAND may fail now and then, so it is retried. Ten failures in a row mean that it is
    /// broken.
    rdrand: each ["mov ecx, 10", "3: rdrand rax; jc 4f; dec ecx; jnz 3b; jmp 9f", "4: inc r9"]
}

sequence!(cpuid: before "mov r10, rbx" each ["xor eax, eax; cpuid; inc r9"] after "mov rbx, r10");
