//! The mechanisms that move a probe, for the paths that many probes share.

/// Paid on the way into the kernel and out, and by its own branches; the last two at a task switch.
#[rustfmt::skip]
pub const SWITCH: &[&str] = &[
    "pti", "ibrs", "eibrs", "retpoline", "verw", "bhb-clear", "bhi-dis", "return-thunk", "safe-ret",
    "call-depth", "its-thunk", "ibpb-entry", "rsb-fill", "ibpb",
];

pub const KERNEL: &[&str] = SWITCH.split_at(SWITCH.len() - 2).0;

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
