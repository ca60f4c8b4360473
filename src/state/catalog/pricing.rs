//! How a catalog entry says what its mechanism costs: which figures are paid, and for which events.
//!
//! An entry names figures and never gives their values. Those are timed on the machine, or come from
//! the table of published measurements in `estimate/published/`.

use crate::state::State;

/// An event that a workload causes, and that a mitigation can add time to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Per {
    /// A system call, fault or interrupt that comes from user mode, with the return to it.
    Entry,
    Call,
    /// A fault or an interrupt that comes from user mode.
    Trap,
    /// An interrupt that lands in kernel code or on an idle CPU.
    KernelTrap,
    Switch,
    /// A return from one of the kernel's functions.
    Return,
    /// Such a return, soon enough after a context switch that its function has not run since.
    ReturnAfterSwitch,
    IndirectCall,
    /// An exit from a guest, with the entry that follows.
    Exit,
    /// An exit that goes on to the guest's monitor, such as QEMU.
    MonitorExit,
    /// A flush of the L1 data cache on the way into a guest.
    Flush,
}

impl Per {
    pub fn words(self) -> &'static str {
        match self {
            Self::Entry => "kernel entry",
            Self::Call => "system call",
            Self::Trap => "fault or interrupt",
            Self::KernelTrap => "interrupt in the kernel",
            Self::Switch => "context switch",
            Self::Return => "return",
            Self::ReturnAfterSwitch => "return after a switch",
            Self::IndirectCall => "indirect call",
            Self::Exit => "VM exit",
            Self::MonitorExit => "exit to the monitor",
            Self::Flush => "L1D flush",
        }
    }

    pub fn is_of_guests(self) -> bool {
        matches!(self, Self::Exit | Self::MonitorExit | Self::Flush)
    }
}

/// A length of time that can be measured on a CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Figure {
    /// The two switches of page tables that PTI adds to an entry.
    Pti,
    PtiWithoutPcid,
    /// Intel's VERW, which does the same work in user mode as in the kernel.
    Verw,
    /// AMD's VERW, which takes ten times as long in the kernel as in user mode.
    VerwForTsa,
    /// The two register writes that IBRS adds to an entry.
    Ibrs,
    /// What enhanced IBRS adds to an entry.
    Eibrs,
    /// What an indirect call loses under IBRS, or under AMD's automatic IBRS.
    IbrsCall,
    EibrsCall,
    BhiDisCall,
    Retpoline,
    FencedCall,
    /// One LFENCE.
    Fence,
    ReturnThunk,
    SafeRet,
    CallDepth,
    BhbLoop,
    RsbFill,
    /// The returns that are mispredicted because the RSB was filled.
    MissesAfterRsbFill,
    Ibpb,
    /// The mispredictions after an IBPB that flushes every kind of branch, for each function run.
    MissesAfterIbpb,
    /// arm64's call to the firmware that invalidates the branch predictor.
    PredictorHardening,
    /// An empty system call with no mitigation.
    EmptyCall,
    /// The first write to an anonymous page, with no mitigation.
    Fault,
    /// A context switch with the write and read of a pipe that cause it, with no mitigation.
    PipeSwitch,
    /// What auditing adds to a system call that matches no rule.
    Audit,
    /// What `nohz_full` adds to an entry.
    ContextTracking,
    StackRandomization,
    /// What seccomp adds to a call when it need not run the filters, apart from its returns.
    FilterLookup,
}

impl Figure {
    /// Whether it is the time of plain instructions, and not that of microcode or of a stall.
    pub fn is_ordinary_code(self) -> bool {
        use Figure::*;
        matches!(self, EmptyCall | Fault | PipeSwitch | Audit | ContextTracking | FilterLookup)
    }

    /// Whether it empties a TLB, a branch predictor or a buffer that the code after it needs.
    pub fn leaves_caches_cold(self) -> bool {
        use Figure::*;
        matches!(self, Pti | PtiWithoutPcid | Verw | VerwForTsa | Ibrs | BhbLoop | Ibpb)
    }
}

/// One figure that a mechanism adds to one kind of event.
#[derive(Debug, Clone, Copy)]
pub struct Term {
    pub figure: Figure,
    pub per: Per,
    /// The least and the most times that one event pays the figure, on average.
    pub times: [f64; 2],
    /// The term applies only on machines of which this is true.
    pub provided: fn(&State) -> bool,
}

pub const fn pays(figure: Figure, per: Per) -> Term {
    Term { figure, per, times: [1.0, 1.0], provided: |_| true }
}

impl Term {
    pub const fn times(self, least: f64, most: f64) -> Self {
        Self { times: [least, most], ..self }
    }

    /// Marks a figure that anything from none to all of the events pay.
    pub const fn sometimes(self) -> Self {
        self.times(0.0, 1.0)
    }

    pub const fn provided(self, provided: fn(&State) -> bool) -> Self {
        Self { provided, ..self }
    }
}

/// How `spectax estimate` prices a mechanism.
#[derive(Debug, Clone, Copy)]
pub enum Pricing {
    Terms(&'static [Term]),
    /// It has no price, for this reason.
    Unknown(&'static str),
}

pub const NO_FIGURE: &str =
    "no measurement of it is known: measure it, and give the file to --costs";
pub const IN_USER_CODE: &str =
    "its cost is in the program's own code, which no count of events shows";
pub const IN_GUEST_CODE: &str =
    "it slows the guests' own code, which no count of exits shows: run with --configs auto+guest";

/// About how many functions the kernel runs for a context switch and the two calls that cause it,
/// as `bench/estimate-branches` counts them.
pub const FUNCTIONS_AFTER_A_SWITCH: f64 = 190.0;
