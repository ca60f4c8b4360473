//! Reads text files in any common encoding and with any line ending.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::error::usage;

/// Reads the text of `path`, or of standard input for `-`. Fails if it is over `limit` bytes.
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

/// Reads and trims a system file, such as one in `/proc`. Bytes that are not UTF-8 are replaced.
/// Returns `None` if the file cannot be read.
pub fn read_value(path: impl AsRef<Path>) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// Decodes UTF-8 or UTF-16, with or without a byte order mark, and anything else as Windows-1252.
/// Every line ending becomes `\n`.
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
