//! The mechanisms that slow a workload, for the paths that many workloads share.

/// The mechanisms that slow a whole program, which enters the kernel, is switched in and out, and
/// runs code of its own.
#[rustfmt::skip]
pub const PROGRAM: &[&str] = &[
    "pti", "ibrs", "eibrs", "retpoline", "verw", "bhb-clear", "bhi-dis", "return-thunk", "safe-ret",
    "call-depth", "its-thunk", "ibpb-entry",
    "rsb-fill", "ibpb",
    "ssbd", "stibp",
];

/// The mechanisms that cost time in the kernel and at a task switch.
pub const SWITCH: &[&str] = PROGRAM.split_at(PROGRAM.len() - 2).0;

/// The mechanisms that cost time on kernel entry and exit, and at the kernel's own branches.
pub const KERNEL: &[&str] = SWITCH.split_at(SWITCH.len() - 2).0;

/// The mechanisms that a host pays for on behalf of a guest, at VM exits and on the way to the
/// monitor or to another task.
#[rustfmt::skip]
pub const HOST: &[&str] = &[
    "l1d-flush", "verw", "verw-vm", "bhb-clear-vm", "pbrsb", "ibpb-vmexit", "reduced-speculation",
    "rsb-fill", "ibrs", "eibrs", "retpoline", "bhi-dis", "return-thunk", "safe-ret", "call-depth",
    "its-thunk",
    "ibpb-vmm", "pti", "bhb-clear", "ibpb-entry", "ibpb",
];

/// The mechanisms that slow a VM exit that stays in the host's kernel.
pub const EXIT: &[&str] = HOST.split_at(HOST.len() - 5).0;

#[cfg(test)]
mod tests {
    use crate::state::mechanism;

    #[test]
    fn workloads_name_only_mechanisms_of_the_catalog() {
        for entry in crate::workload::all() {
            for id in entry.moved_by {
                assert!(mechanism(id).is_some(), "{}: {id}", entry.name);
            }
        }
    }
}
