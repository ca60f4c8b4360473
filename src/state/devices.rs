//! Finds a device by its serial number or address, since its name depends on the order of
//! discovery.

use std::path::{Path, PathBuf};

use crate::base::input::read_value;

pub fn disk(serial: &str) -> Option<PathBuf> {
    Some(Path::new("/dev").join(find("/sys/block", "serial", serial)?.file_name()?))
}

/// The index of the interface with this hardware address.
pub fn network_interface(address: &str) -> Option<i32> {
    read_value(find("/sys/class/net", "address", address)?.join("ifindex"))?.parse().ok()
}

fn find(class: &str, attribute: &str, value: &str) -> Option<PathBuf> {
    let mut devices = std::fs::read_dir(class).ok()?.flatten().map(|entry| entry.path());
    devices.find(|device| read_value(device.join(attribute)).as_deref() == Some(value))
}
