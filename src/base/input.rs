//! Reads a text file as people save it: any common encoding, any line ending.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::error::usage;

/// The text of `path` (`-` is standard input), refused past `limit` bytes.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let read = if path == Path::new("-") {
        std::io::stdin().take(limit + 1).read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
    };
    read.map_err(|error| usage(format!("cannot read {}: {error}", path.display())))?;
    if bytes.len() as u64 > limit {
        let (path, limit) = (path.display(), limit >> 20);
        return Err(usage(format!(
            "{path} is over the limit of {limit} MiB: is it the right file?"
        )));
    }
    Ok(decode(&bytes))
}

/// The trimmed text of one of the system's files, which may hold any bytes, if it can be read.
pub fn read_value(path: impl AsRef<Path>) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// UTF-8 or UTF-16 with or without a BOM, else Windows-1252; line ends become `\n`.
pub fn decode(bytes: &[u8]) -> String {
    let zeroes = |from| bytes.iter().take(64).skip(from).step_by(2).filter(|&&b| b == 0).count();
    let most = bytes.len().min(64) / 4;
    let encoding = match Encoding::for_bom(bytes) {
        Some((encoding, _)) => encoding,
        None if zeroes(1) > most => UTF_16LE,
        None if zeroes(0) > most => UTF_16BE,
        None if str::from_utf8(bytes).is_ok() => UTF_8,
        None => WINDOWS_1252,
    };
    let text = encoding.decode_with_bom_removal(bytes).0;
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_encoding_gives_the_same_text() {
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        for bytes in [
            b"\xef\xbb\xbftime \xc2\xb5s\r\n1\r\n".to_vec(),
            b"time \xb5s\r1\r".to_vec(),
            utf16("\u{feff}time µs\r\n1\r\n"),
            utf16("time µs\n1\n"),
        ] {
            assert_eq!(decode(&bytes), "time µs\n1\n");
        }
    }
}
