//! Unpacks an x86 kernel on the host, for QEMU to start at its PVH entry point.
//!
//! An emulated CPU spends a third of a boot on unpacking the kernel. Guests on KVM, whose timings
//! matter, still unpack it themselves, because the kernel's own unpacker also randomizes its
//! address.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

/// The magic bytes of each compression format, and the program that unpacks it.
const METHODS: [(&[u8], &str); 4] = [
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zXZ", "xz"),
    (b"\x02\x21\x4c\x18", "lz4"),
    (b"\x1f\x8b", "gzip"),
];
const PT_NOTE: usize = 4;
/// The bytes of an ELF note of type `XEN_ELFNOTE_PHYS32_ENTRY` that follow its two length fields.
const ENTRY_NOTE: &[u8] = b"\x12\0\0\0Xen\0";

/// Writes the ELF file inside the bzImage `kernel` to `path`. Returns `None` if there is no such
/// file, if it has no PVH entry point, or if the program to unpack it is missing. The caller then
/// boots the image as it is.
pub fn unpack(kernel: &Path, path: &Path) -> Option<()> {
    let image = fs::read(kernel).ok()?;
    let (payload, size) = payload(&image)?;
    let (_, program) = METHODS.iter().find(|(magic, _)| payload.starts_with(magic))?;
    let packed = path.with_extension("packed");
    // Drop the four bytes of unpacked size that follow the stream. In gzip they are part of the
    // stream.
    fs::write(&packed, &payload[..payload.len() - if *program == "gzip" { 0 } else { 4 }]).ok()?;
    let mut command = Command::new(program);
    command.arg("-dc").stdin(File::open(&packed).ok()?).stdout(File::create(path).ok()?);
    let unpacked = command.stderr(Stdio::null()).status().ok()?.success();
    let elf = File::open(path).ok()?;
    (unpacked && elf.metadata().ok()?.len() == size as u64 && has_entry(&elf)?).then_some(())
}

fn number(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    let digits = bytes.get(at..)?.get(..width)?;
    Some(digits.iter().rev().fold(0, |number, &digit| number << 8 | usize::from(digit)))
}

/// The compressed kernel and its unpacked size, where the x86 boot protocol puts them.
fn payload(image: &[u8]) -> Option<(&[u8], usize)> {
    image.get(0x202..0x206).filter(|magic| magic == b"HdrS")?;
    let start = (number(image, 0x1f1, 1)? + 1) * 512 + number(image, 0x248, 4)?;
    let payload = image.get(start..)?.get(..number(image, 0x24c, 4)?)?;
    Some((payload, number(payload, payload.len().checked_sub(4)?, 4)?))
}

fn has_entry(elf: &File) -> Option<bool> {
    let read = |at: usize, length: usize| {
        let mut bytes = vec![0; length.min(1 << 16)];
        std::os::unix::fs::FileExt::read_exact_at(elf, &mut bytes, at as u64).ok().map(|()| bytes)
    };
    let header = read(0, 64).filter(|header| header.starts_with(b"\x7fELF\x02"))?;
    let segments = read(number(&header, 32, 8)?, 56 * number(&header, 56, 2)?)?;
    let notes = segments.chunks(56).find(|segment| number(segment, 0, 4) == Some(PT_NOTE))?;
    let notes = read(number(notes, 8, 8)?, number(notes, 32, 8)?)?;
    Some(notes.windows(ENTRY_NOTE.len()).any(|window| window == ENTRY_NOTE))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// Builds an ELF file with one note, and a bzImage that holds it.
    fn kernel(note: &[u8]) -> (Vec<u8>, Vec<u8>) {
        let mut elf = [b"\x7fELF\x02", &[0; 115][..], note].concat();
        for (at, value) in [(32, 64), (56, 1), (64, PT_NOTE), (72, 120), (96, note.len())] {
            elf[at] = value as u8;
        }
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&elf).unwrap();
        let (payload, mut setup) = (gzip.finish().unwrap(), [0; 1024]);
        setup[0x202..0x206].copy_from_slice(b"HdrS");
        (setup[0x1f1], setup[0x24c]) = (1, payload.len() as u8);
        (elf, [&setup, &payload[..]].concat())
    }

    #[test]
    fn only_a_whole_kernel_with_the_entry_point_is_unpacked() {
        let folder = tempfile::tempdir().unwrap();
        let unpacked = |image: &[u8]| {
            let [kernel, elf] = ["vmlinuz", "vmlinux"].map(|name| folder.path().join(name));
            fs::write(&kernel, image).unwrap();
            unpack(&kernel, &elf).map(|()| fs::read(elf).unwrap())
        };
        let (elf, mut image) = kernel(ENTRY_NOTE);
        assert_eq!(unpacked(&image), Some(elf));
        assert_eq!(unpacked(&kernel(b"\x03\0\0\0GNU\0").1), None);
        for length in [0, 0x206, 1024, image.len() - 1] {
            assert_eq!(unpacked(&image[..length]), None, "{length} bytes");
        }
        image[1040] ^= 0xff;
        assert_eq!(unpacked(&image), None);
    }
}
