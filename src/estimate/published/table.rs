//! Other people's measurements, and a few of this project's own.

use crate::state::catalog::pricing::Figure::{self, *};

/// One measurement of a figure.
#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub figure: Figure,
    /// The microarchitecture, as `state::microarchitecture` names it.
    pub core: &'static str,
    pub cycles: f64,
    pub source: &'static str,
}

/// Behrens, Belay and Kaashoek, "Performance Evolution of Mitigating Transient Execution Attacks",
/// EuroSys 2022.
const BEHRENS: &str = "Behrens 2022";
/// Reboots of a Xeon E5-2667 v4 in January and February 2018:
/// imagefactory.otc.t-systems.com/Blog-Review/SpecExLeak/Benchmarks.
const TELEKOM: &str = "Open Telekom Cloud 2018";
/// "[patch 00/38] x86/retbleed: Call depth tracking mitigation", linux-kernel, 17 July 2022.
const GLEIXNER: &str = "Gleixner 2022";
/// Reboots with turbo off: github.com/planetA/fastcall-benchmark-results and tmiemietz/fastcall-spma.
const FASTCALL: &str = "Fastcall 2022";
/// UnixBench with IBPB on entry, before the microcode for SRSO: github.com/comsec-group/inception.
const INCEPTION: &str = "Inception 2023";
/// lmbench on kernels built with and without retpolines: github.com/vusec/pibe.
const PIBE: &str = "PIBE 2021";
/// Loops in a kernel module: github.com/xdp-project/xdp-project, in `areas/hints`.
const XDP: &str = "XDP project 2024";
/// Intel's kernel test robot, on the commits that added the BHB loop and dropped RSB filling.
const LKP: &str = "LKP 2024";
/// Sauthoff, "On the Costs of Syscalls", gms.tf. Those hosts have auditing or SELinux on.
const SAUTHOFF: &str = "Sauthoff 2021";
/// Reboots of a Ryzen 7 3700X: github.com/tmthang86/fixbolt, in `docs/plans`.
const FIXBOLT: &str = "fixbolt 2026";
/// Cloud guests, running Linux and a small kernel of their own: github.com/WorriedArrow/ichor.
const ICHOR: &str = "Ichor 2026";
/// Interleaved boots of a guest on an Apple M4 Pro: github.com/tavindev/MogOs.
const MOGOS: &str = "MogOs 2026";
/// Builds with and without mitigations: github.com/xbill9/kernel_vibe_coding, in `intel/docs`.
const XBILL: &str = "xbill9 2026";
/// lmbench on Linux 5.15 in the Asterinas paper, USENIX ATC 2025.
const ASTERINAS: &str = "Asterinas 2025";
/// Trusted Firmware-A's security advisory TFV-6.
const TFV_6: &str = "Trusted Firmware 2018";
/// Roberts's series on stack randomization, linux-kernel, 19 January 2026.
const ROBERTS: &str = "Roberts 2026";
/// Messages to linux-kernel that name no CPU: one on auditing in February 2014, and Reshetova on
/// stack randomization in 2019. They are taken to be of that year's Intel core.
const LKML: &str = "linux-kernel";
/// Timed with `spectax run` and `spectax estimate` in KVM guests.
const OWN: &str = "spectax's own timings";

/// [`BEHRENS`] counts ticks of the time-stamp counter. These are its rate and the highest turbo
/// clock, in GHz. The cores are taken to have run halfway between the two.
const BEHRENS_CPUS: [(&str, f64, f64); 8] = [
    ("Broadwell", 2.4, 3.4),
    ("Skylake", 2.81, 3.4),
    ("Cascade Lake", 2.4, 3.2),
    ("Ice Lake client", 1.19, 3.6),
    ("Ice Lake server", 3.0, 3.6),
    ("Zen", 3.1, 3.4),
    ("Zen 2", 2.35, 3.35),
    ("Zen 3", 3.7, 4.6),
];
const NONE: f64 = f64::NAN;

#[rustfmt::skip]
const BEHRENS_TICKS: &[(Figure, [f64; 8])] = &[
    // Two swaps of CR3.
    (Pti,        [ 412.0,  382.0,  NONE,   NONE,  NONE,   NONE,   NONE,  NONE]),
    (Verw,       [ 610.0,  518.0, 458.0,   NONE,  NONE,   NONE,   NONE,  NONE]),
    // One entry in 8 to 20 takes 210 ticks more.
    (Eibrs,      [  NONE,   NONE,  17.0,   NONE,  NONE,   NONE,   NONE,  NONE]),
    (IbrsCall,   [  32.0,   15.0,  NONE,   NONE,  NONE,   NONE,   13.0,  19.0]),
    (EibrsCall,  [  NONE,   NONE,   0.0,    0.0,   1.0,   NONE,   NONE,  NONE]),
    (Retpoline,  [  28.0,   19.0,  49.0,   21.0,  50.0,   25.0,   14.0,  13.0]),
    (FencedCall, [  NONE,   NONE,  NONE,   NONE,  NONE,   28.0,    0.0,  18.0]),
    (Fence,      [  28.0,   20.0,  15.0,    8.0,  13.0,   48.0,    4.0,  30.0]),
    (Ibpb,       [5573.0, 4537.0, 340.0, 2455.0, 836.0, 7370.0, 1088.0, 808.0]),
    (RsbFill,    [ 130.0,  130.0, 120.0,   40.0,  69.0,  114.0,   68.0,  94.0]),
];

/// The figure, the core, the nanoseconds, the clock in GHz, and the source. Where a source gives no
/// clock, it is the turbo clock of that CPU model. Where it timed whole calls, a cost for one
/// return or indirect call is its difference divided by the count in `branches.tsv`.
#[rustfmt::skip]
const TIMES: &[(Figure, &str, f64, f64, &str)] = &[
    (EmptyCall, "Sandy Bridge", 57.0, 3.9, XBILL),
    (EmptyCall, "Haswell", 46.7, 3.6, FASTCALL),
    (EmptyCall, "Broadwell", 45.0, 3.5, TELEKOM),
    // RHEL 7, where the others are SLES 12 and Linux 4.14.
    (EmptyCall, "Broadwell", 90.0, 3.5, TELEKOM),
    (EmptyCall, "Skylake", 50.0, 4.7, ASTERINAS),
    (EmptyCall, "Skylake", 137.0, 3.0, SAUTHOFF),
    (EmptyCall, "Goldmont", 259.0, 2.2, SAUTHOFF),
    (EmptyCall, "Cascade Lake", 45.2, 3.8, FASTCALL),
    (EmptyCall, "Cascade Lake", 78.0, 4.1, SAUTHOFF),
    (EmptyCall, "Ice Lake server", 67.5, 3.0, FASTCALL),
    (EmptyCall, "Ice Lake server", 58.0, 3.5, FASTCALL),
    (EmptyCall, "Alder Lake", 57.4, 4.6, XBILL),
    // With its defaults, of which none runs at an entry.
    (EmptyCall, "Sapphire Rapids", 78.0, 3.2, ICHOR),
    (EmptyCall, "Zen 2", 46.0, 3.6, FASTCALL),
    (EmptyCall, "Zen 2", 59.5, 3.6, FIXBOLT),
    (EmptyCall, "Neoverse-N1", 95.4, 2.6, FASTCALL),
    (EmptyCall, "Neoverse-N1", 127.8, 2.5, FASTCALL),
    (EmptyCall, "Apple M4", 82.9, 4.5, MOGOS),
    // With its defaults, of which none runs at a fault.
    (Fault, "Ice Lake server", 1240.0, 3.1, ICHOR),
    (PipeSwitch, "Broadwell", 920.0, 3.5, TELEKOM),
    (PipeSwitch, "Broadwell", 1370.0, 3.5, TELEKOM),
    (PipeSwitch, "Skylake", 913.0, 4.7, ASTERINAS),
    (PipeSwitch, "Apple M4", 481.0, 4.5, MOGOS),

    // `getppid`, and one call of a stream through a pipe, on Linux 4.14.
    (Pti, "Broadwell", 155.0, 3.5, TELEKOM),
    (Pti, "Broadwell", 150.0, 3.5, TELEKOM),
    (PtiWithoutPcid, "Broadwell", 270.0, 3.5, TELEKOM),
    (PtiWithoutPcid, "Broadwell", 360.0, 3.5, TELEKOM),
    // RHEL 7 and SLES 12, with the microcode of January 2018.
    (Ibrs, "Broadwell", 700.0, 3.5, TELEKOM),
    (Ibrs, "Broadwell", 625.0, 3.5, TELEKOM),
    // It gives the times of whole loops. PTI and VERW add 4.70 s to that of an empty call, and take
    // 320 ns in Behrens's, which sets the scale. IBRS adds 3.75 s.
    (Ibrs, "Skylake", 255.0, 3.1, GLEIXNER),
    (Ibrs, "Zen 3", 110.0, 3.05, ICHOR),
    (VerwForTsa, "Zen 3", 224.0, 3.05, ICHOR),
    (Eibrs, "Cascade Lake", 11.4, 3.8, FASTCALL),
    (Eibrs, "Ice Lake server", 0.0, 3.0, FASTCALL),
    (BhbLoop, "Cascade Lake", 33.9, 3.6, LKP),
    (BhbLoop, "Ice Lake server", 20.7, 3.6, LKP),
    (BhbLoop, "Ice Lake server", 26.0, 3.5, OWN),
    // A loop of eight turns.
    (BhbLoop, "Apple M4", 22.4, 4.5, MOGOS),

    (Retpoline, "Haswell", 7.5, 3.6, FASTCALL),
    (Retpoline, "Broadwell", 7.2, 4.0, XDP),
    (Retpoline, "Skylake", 8.4, 4.7, PIBE),
    (Retpoline, "Zen 4", 7.5, 3.7, OWN),
    (IbrsCall, "Zen 4", 4.9, 3.7, XDP),
    (SafeRet, "Zen 2", 9.5, 3.6, FIXBOLT),
    (SafeRet, "Zen 2", 11.4, 3.6, FIXBOLT),
    (SafeRet, "Zen 3", 7.0, 3.25, OWN),
    (SafeRet, "Zen 4", 4.35, 3.7, XDP),
    (SafeRet, "Zen 4", 6.2, 3.7, OWN),
    (ReturnThunk, "Zen 4", 0.2, 3.7, OWN),
    (ReturnThunk, "Ice Lake server", 0.7, 3.1, ICHOR),
    // An empty call, and one with a chain of 30 more calls, on the scale above.
    (CallDepth, "Skylake", 1.4, 3.1, GLEIXNER),
    (CallDepth, "Skylake", 3.9, 3.1, GLEIXNER),

    // A switch takes 115 ns more, of which the sequence itself takes 23.
    (MissesAfterRsbFill, "Sapphire Rapids", 92.0, 2.9, LKP),
    (Ibpb, "Zen 2", 500.0, 3.0, ICHOR),
    (Ibpb, "Zen 3", 212.0, 4.4, INCEPTION),
    (Ibpb, "Zen 3", 514.0, 3.05, ICHOR),
    (Ibpb, "Zen 4", 236.0, 5.4, INCEPTION),
    // What a loop of simple calls and one through a pipe lose beyond Behrens's barrier.
    (MissesAfterIbpb, "Zen 2", 6.4, 3.2, INCEPTION),
    (MissesAfterIbpb, "Zen 2", 20.6, 3.2, INCEPTION),
    // What `indirect-branch` adds to each switch of `pipe-pingpong`, less the barrier.
    (MissesAfterIbpb, "Zen 3", 12.3, 3.25, OWN),
    // The firmware's two methods, on a Juno board.
    (PredictorHardening, "Cortex-A57", 386.0, 1.15, TFV_6),
    (PredictorHardening, "Cortex-A57", 770.0, 1.15, TFV_6),

    (Audit, "Haswell", 20.0, 3.0, LKML),
    (ContextTracking, "Zen 2", 162.0, 3.6, FIXBOLT),
    (StackRandomization, "Skylake", 2.9, 3.0, LKML),
    (StackRandomization, "Sapphire Rapids", 9.4, 3.2, ROBERTS),
    // An allow-all filter adds 50 ns to `getppid`, of which Safe RET takes 21.
    (FilterLookup, "Zen 3", 29.0, 3.25, OWN),
];

/// IBRS added 700 ns to `getppid`, and 1,745 ns to each call of a ping-pong through a pipe.
pub const WORST_AFTERMATH: (f64, &str) = (1745.0 / 700.0 - 1.0, TELEKOM);

pub fn rows() -> impl Iterator<Item = Row> {
    let of_behrens = BEHRENS_TICKS.iter().flat_map(|&(figure, ticks)| {
        let known = ticks.into_iter().zip(BEHRENS_CPUS).filter(|(ticks, _)| !ticks.is_nan());
        known.map(move |(ticks, (core, rate, turbo))| {
            (figure, core, ticks / rate, rate.midpoint(turbo), BEHRENS)
        })
    });
    let row = |(figure, core, nanoseconds, ghz, source): (_, _, f64, f64, _)| Row {
        figure,
        core,
        cycles: nanoseconds * ghz,
        source,
    };
    of_behrens.chain(TIMES.iter().copied()).map(row)
}
