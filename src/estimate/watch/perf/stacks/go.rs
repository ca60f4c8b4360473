//! Reads function names from the table that Go's runtime keeps for its own tracebacks. A stripped
//! Go program has no other symbols.

use std::ffi::CStr;
use std::ops::Range;

/// The first word of the table in Go 1.18 and 1.19, and in later releases.
const MAGIC: [u32; 2] = [0xffff_fff0, 0xffff_fff1];
/// Offsets in the table's header, in a 64-bit program: the number of functions, the address of the
/// code, and where the names and the list of functions begin.
const COUNT: usize = 8;
const CODE: usize = 24;
const NAMES: usize = 32;
const FUNCTIONS: usize = 64;
/// Since Go 1.26 the address of the code is only at this offset in the section `.go.module`.
const CODE_IN_MODULE: usize = 176;

/// `table` is the section `.gopclntab`, and `text` is the address of the section `.text`.
pub fn functions(
    table: &[u8],
    module: Option<&[u8]>,
    text: u64,
) -> Option<Vec<(Range<u64>, String)>> {
    let word = |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let long = |bytes: &[u8], at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    word(table, 0).filter(|magic| MAGIC.contains(magic))?;
    // Both addresses are zero in the file where the loader fills them in.
    let stored = [long(table, CODE), module.and_then(|module| long(module, CODE_IN_MODULE))];
    let code = stored.into_iter().flatten().find(|address| *address != 0).unwrap_or(text);
    let names = table.get(long(table, NAMES)? as usize..)?;
    let list = table.get(long(table, FUNCTIONS)? as usize..)?;
    // Each entry is the offset of a function's code and that of its record, whose second word is
    // the offset of its name. One more entry gives the end of the last function.
    let function = |index: usize| {
        let address = |index: usize| code.checked_add(word(list, 8 * index)?.into());
        let record = word(list, 8 * index + 4)? as usize;
        let name =
            CStr::from_bytes_until_nul(names.get(word(list, record + 4)? as usize..)?).ok()?;
        Some((address(index)?..address(index + 1)?, name.to_string_lossy().into_owned()))
    };
    (0..long(table, COUNT)? as usize).map(function).collect()
}
