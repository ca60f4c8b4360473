//! Unpacks an EFI zboot image, the compressed arm64 kernel that only firmware and newer QEMU load.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::base::error::usage;
use crate::workload::app::program;

/// Unpacks `kernel` into `folder` if it is a zboot image, and returns the path of the file to boot.
pub fn unpacked(kernel: &Path, folder: &Path) -> Result<PathBuf> {
    let mut image = Vec::new();
    let mut file = File::open(kernel)?;
    file.by_ref().take(56).read_to_end(&mut image)?;
    if !image.starts_with(b"MZ") || image.get(4..8) != Some(b"zimg") {
        return Ok(kernel.to_owned());
    }
    file.read_to_end(&mut image)?;
    let refused =
        |why: &str| usage(format!("cannot unpack the kernel {}: {why}", kernel.display()));
    let (method, payload) = parts(&image).ok_or_else(|| refused("the file is cut short"))?;
    let (name, package) = match &*method {
        "gzip" => ("gzip", "gzip"),
        "zstd" | "zstd22" => ("zstd", "zstd"),
        _ => return Err(refused(&format!("it uses {method:?}; give an uncompressed Image"))),
    };
    let path = folder.join("kernel");
    fs::write(&path, payload)?;
    let output =
        Command::new(program(name, package)?).arg("-dc").stdin(File::open(&path)?).output()?;
    // Some kernels include the unpacked size, which follows the stream, in the payload. The
    // unpacker then fails on those bytes, although its output is complete.
    let is_whole = payload.ends_with(&(output.stdout.len() as u32).to_le_bytes());
    if output.stdout.is_empty() || !(output.status.success() || is_whole) {
        return Err(refused(String::from_utf8_lossy(&output.stderr).trim()));
    }
    fs::write(&path, output.stdout).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// The compression's name and the payload, as the kernel's `zboot-header.S` lays them out.
fn parts(image: &[u8]) -> Option<(String, &[u8])> {
    let number = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
    let method = image.get(24..56)?.split(|byte| *byte == 0).next()?;
    Some((String::from_utf8_lossy(method).into(), image.get(number(8)?..)?.get(..number(12)?)?))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_image_comes_out_and_a_damaged_or_foreign_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let read = |bytes: &[u8]| {
            let kernel = folder.path().join("vmlinuz");
            fs::write(&kernel, bytes).unwrap();
            let found = unpacked(&kernel, folder.path()).map_err(|error| error.to_string());
            found.map(|path| fs::read(path).unwrap())
        };
        let zboot = |method: &str, payload: &[u8]| {
            let sizes = [64, payload.len() as u32, 0, 0].map(u32::to_le_bytes).concat();
            let mut header = [b"MZ\0\0zimg", &sizes[..], method.as_bytes()].concat();
            header.resize(64, 0);
            [&header, payload, b"the rest of the EFI program"].concat()
        };
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(b"an Image").unwrap();
        let gzip = gzip.finish().unwrap();

        assert_eq!(read(&zboot("gzip", &gzip)).unwrap(), b"an Image");
        assert_eq!(read(b"MZ, and not compressed").unwrap(), b"MZ, and not compressed");
        assert!(read(&zboot("gzip", &gzip)[..70]).unwrap_err().contains("cut short"));
        assert!(read(&zboot("gzip", &gzip[..12])).unwrap_err().contains("cannot unpack"));
        assert!(read(&zboot("lzo", &gzip)).unwrap_err().contains("uncompressed Image"));
    }
}
