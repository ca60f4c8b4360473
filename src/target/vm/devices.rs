//! The virtio devices that probes time.

use crate::workload::micro::{CARD_ADDRESSES, DISK_SERIAL};

/// QEMU's arguments for the devices that `workload` needs. The network cards share a hub that has
/// no connection outside QEMU.
pub fn qemu_args(workload: &str) -> Vec<String> {
    let card = |(index, address): (usize, &&str)| {
        format!(
            "-netdev hubport,id=card{index},hubid=0 \
             -device virtio-net-pci,netdev=card{index},mac={address},romfile="
        )
    };
    let lines = match workload {
        "virtio-disk" => vec![format!(
            "-blockdev null-co,node-name=zeros,read-zeroes=on,read-only=on \
             -device virtio-blk-pci,drive=zeros,serial={DISK_SERIAL}"
        )],
        "virtio-net" => CARD_ADDRESSES.iter().enumerate().map(card).collect(),
        _ => Vec::new(),
    };
    lines.iter().flat_map(|line| line.split(' ')).map(str::to_owned).collect()
}
