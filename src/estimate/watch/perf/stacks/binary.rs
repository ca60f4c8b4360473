//! The programs and libraries that stacks pass through: their unwind tables and their symbols.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use framehop::{ExplicitModuleSectionInfo, Module};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};

use super::go;
use super::symbols::Symbols;
use crate::state::code::{FileId, Mapping};

/// A larger section is not read, since a file may claim any size.
const LARGEST_SECTION: u64 = 256 << 20;

pub type Bytes = Arc<[u8]>;
/// Files are read and not mapped, so that one which is cut short meanwhile does no harm.
type Elf<'a> = object::File<'a, &'a ReadCache<&'a File>>;

#[derive(Default)]
pub struct Binaries {
    all: Vec<Binary>,
    indices: HashMap<FileId, usize>,
}

impl Binaries {
    /// The index of the file that a process has mapped. It is opened the first time.
    pub fn index_of(&mut self, pid: u32, mapping: &Mapping) -> usize {
        let index = *self.indices.entry(mapping.id).or_insert(self.all.len());
        if index == self.all.len() {
            let name = mapping.file.as_ref().and_then(|path| path.file_name()).unwrap_or_default();
            self.all
                .push(Binary { name: name.to_string_lossy().into_owned(), ..Binary::default() });
        }
        // The process that it was first seen in may have ended before it could be opened.
        if self.all[index].file.is_none() {
            self.all[index].open(mapping.open(pid));
        }
        index
    }

    pub fn get(&self, index: usize) -> &Binary {
        &self.all[index]
    }
}

#[derive(Default)]
pub struct Binary {
    pub name: String,
    file: Option<File>,
    /// Where each executable segment lies in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    tables: ExplicitModuleSectionInfo<Bytes>,
}

impl Binary {
    fn open(&mut self, file: Option<File>) {
        let Some(cache) = file.as_ref().map(ReadCache::new) else { return };
        if let Ok(elf) = Elf::parse(&cache) {
            let segments = elf.segments().filter(|segment| segment.permissions().executable());
            let place = |(start, size): (u64, u64)| start..start.saturating_add(size);
            self.segments = segments.map(|it| (place(it.file_range()), it.address())).collect();
            let range = |name| elf.section_by_name(name).map(|it| place((it.address(), it.size())));
            // Without unwind tables, as in Go, the unwinder follows frame pointers. It only knows
            // the registers of 64-bit programs.
            let table = |name| section(&elf, name).filter(|_| elf.is_64()).map(Bytes::from);
            self.tables = ExplicitModuleSectionInfo {
                text_svma: range(".text"),
                got_svma: range(".got"),
                eh_frame_svma: range(".eh_frame"),
                eh_frame: table(".eh_frame"),
                eh_frame_hdr_svma: range(".eh_frame_hdr"),
                eh_frame_hdr: table(".eh_frame_hdr"),
                ..Default::default()
            };
        }
        self.file = file;
    }

    /// The unwinder's view of one mapping of this file, and the distance by which loading moved it.
    pub fn loaded_at(&self, mapping: &Mapping) -> (Module<Bytes>, u64) {
        let segment = self.segments.iter().find(|(place, _)| mapping.offset < place.end);
        let skew = segment.map_or(0, |(place, address)| address.wrapping_sub(place.start));
        let shift = mapping.range.start.wrapping_sub(mapping.offset).wrapping_sub(skew);
        (Module::new(String::new(), mapping.range.clone(), shift, self.tables.clone()), shift)
    }

    /// The functions in this file, and in its separate debug file if this machine has that.
    pub fn symbols(&self) -> Symbols {
        let Some(cache) = self.file.as_ref().map(ReadCache::new) else { return Symbols::default() };
        let Ok(elf) = Elf::parse(&cache) else { return Symbols::default() };
        let mut all = functions(&elf);
        if elf.symbol_table().is_none() {
            let text = elf.section_by_name(".text").map_or(0, |text| text.address());
            let table = section(&elf, ".gopclntab").filter(|_| elf.is_64());
            all.extend(
                table
                    .and_then(|it| go::functions(it, section(&elf, ".go.module"), text))
                    .into_iter()
                    .flatten(),
            );
            let debug = debug_file(&elf);
            let cache = debug.as_ref().map(ReadCache::new);
            all.extend(cache.iter().flat_map(Elf::parse).flat_map(|debug| functions(&debug)));
        }
        Symbols::new(all)
    }
}

fn section<'a>(elf: &Elf<'a>, name: &str) -> Option<&'a [u8]> {
    elf.section_by_name(name).filter(|section| section.size() <= LARGEST_SECTION)?.data().ok()
}

/// Of several names for one function, the one with the fewest leading underscores comes last.
fn functions(elf: &Elf) -> Vec<(Range<u64>, String)> {
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let code = symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
    let named = code.filter_map(|symbol| {
        let range = symbol.address()..symbol.address().checked_add(symbol.size())?;
        Some((range, symbol.name().ok()?.to_owned()))
    });
    let mut functions = Vec::from_iter(named);
    functions.sort_by_key(|(_, name)| std::cmp::Reverse((name.find(|c| c != '_'), name.len())));
    functions
}

/// Distributions install debug symbols under the build id of the file that they belong to.
fn debug_file(elf: &Elf) -> Option<File> {
    let (first, rest) = elf.build_id().ok()??.split_first()?;
    let rest = String::from_iter(rest.iter().map(|byte| format!("{byte:02x}")));
    File::open(format!("/usr/lib/debug/.build-id/{first:02x}/{rest}.debug")).ok()
}
