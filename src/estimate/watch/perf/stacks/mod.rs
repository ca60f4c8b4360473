//! Turns the registers and the copy of the stack in a sample into function names.
//!
//! A stack is unwound as soon as it is read, and only its return addresses are kept, so no data of
//! the subject's is stored. The names are looked up after the watch, in files that were opened while
//! their processes ran.

mod binary;
mod go;
mod space;
mod symbols;

use std::collections::HashMap;

use binary::Binaries;
use space::{Cache, Frame, Space};
use symbols::Symbols;

use super::registers::Registers;
use crate::state::code::GeneratedCode;

/// How much of the top of a stack each sample copies. Deeper callers are lost.
pub const STACK_BYTES: u32 = 32 << 10;
/// Reading a process's mappings is slow, so each batch of samples does it only this often.
const MOST_READINGS: usize = 16;
const MOST_SPACES: usize = 512;
/// Past this many different stacks, a new one is cut down to its innermost frames.
const MOST_STACKS: usize = 50_000;
const FRAMES_OF_A_CUT_STACK: usize = 4;
const UNKNOWN: &str = "[unknown]";

#[derive(Default)]
pub struct Stacks {
    /// Whether a stack begins with its program's name, to tell many programs apart.
    names_programs: bool,
    binaries: Binaries,
    spaces: HashMap<u32, Space>,
    /// The perf map of each process that was seen to run generated code.
    generated: HashMap<u32, Option<GeneratedCode>>,
    cache: Cache,
    /// The program's name, if it is wanted, and the frames from the innermost out.
    indices: HashMap<(Option<String>, Vec<Frame>), usize>,
    readings: usize,
}

impl Stacks {
    pub fn new(names_programs: bool) -> Self {
        Self { names_programs, ..Self::default() }
    }

    pub fn begin_batch(&mut self) {
        self.readings = 0;
        if self.spaces.len() > MOST_SPACES {
            self.spaces.clear();
        }
    }

    /// The index that a sample's stack has in [`Self::names`].
    pub fn index_of(&mut self, pid: u32, registers: &Registers, stack: &[u8]) -> usize {
        let mut unwound = self.unwind(pid, registers, stack);
        // The process may have loaded a library since its mappings were read, or another program.
        let is_stale = self.spaces.get(&pid).is_none_or(|space| space.is_stale(unwound.1));
        if is_stale && self.readings < MOST_READINGS {
            self.readings += 1;
            if let Some(space) = Space::read(pid) {
                self.spaces.insert(pid, space);
                unwound = self.unwind(pid, registers, stack);
            }
        }
        let (frames, _) = unwound;
        if frames.iter().any(|frame| matches!(frame, Frame::Generated { .. })) {
            self.generated.entry(pid).or_insert_with(|| GeneratedCode::of(pid));
        }
        let space = self.spaces.get(&pid).filter(|_| self.names_programs);
        let mut key = (space.map(|space| space.program.clone()), frames);
        if self.indices.len() >= MOST_STACKS && !self.indices.contains_key(&key) {
            key.1.truncate(FRAMES_OF_A_CUT_STACK);
        }
        let next = self.indices.len();
        *self.indices.entry(key).or_insert(next)
    }

    /// The frames from the innermost out, and whether they ended at an address with no mapping.
    fn unwind(&mut self, pid: u32, registers: &Registers, stack: &[u8]) -> (Vec<Frame>, bool) {
        match self.spaces.get_mut(&pid) {
            Some(space) => space.unwind(registers, stack, &mut self.binaries, &mut self.cache),
            None => (Vec::new(), true),
        }
    }

    /// The function names of each stack, outermost first, and notes on the names that are missing.
    pub fn names(self) -> (Vec<Vec<String>>, Vec<String>) {
        let Self { binaries, generated, indices, .. } = self;
        // A perf map is read only now, since some runtimes write theirs as they exit.
        let read = |code: Option<GeneratedCode>| Some(Symbols::of_perf_map(&code?.perf_map()?));
        let maps: HashMap<_, _> = generated.into_iter().map(|(pid, it)| (pid, read(it))).collect();
        let (mut tables, mut known) = (HashMap::new(), HashMap::new());
        let mut look_up = |frame| match frame {
            Frame::File { binary, address } => {
                let file = binaries.get(binary);
                let symbols = tables.entry(binary).or_insert_with(|| file.symbols());
                symbols.name_at(address).unwrap_or_else(|| format!("[{}]", file.name))
            }
            Frame::Generated { pid, address } => {
                let name = maps.get(&pid).and_then(|map| map.as_ref()?.name_at(address));
                name.unwrap_or_else(|| "[generated code]".to_owned())
            }
        };
        let mut stacks = vec![Vec::new(); indices.len()];
        for ((program, frames), index) in indices {
            let name =
                |frame: &Frame| known.entry(*frame).or_insert_with(|| look_up(*frame)).clone();
            let mut names = Vec::from_iter(frames.iter().rev().map(name));
            // Several functions without names, one inside the other, say no more than one.
            names.dedup_by(|a, b| a == b && a.starts_with('['));
            names.extend(frames.is_empty().then(|| UNKNOWN.to_owned()));
            stacks[index] = program.into_iter().chain(names).collect();
        }
        let mut notes = Vec::new();
        if maps.values().any(Option::is_none) {
            notes.push(
                "Some callers are code that a runtime generated, and their names need a perf map. \
                 Start Java with -XX:+PreserveFramePointer and run `jcmd PID Compiler.perfmap`, or \
                 start Node.js with --perf-basic-prof."
                    .to_owned(),
            );
        }
        let has = |name: &str| known.values().any(|known| known.starts_with(name));
        if has("_PyEval_EvalFrame") && !has("py::") {
            notes.push(
                "The callers are those of Python's interpreter. To see the Python functions, run \
                 Python 3.12 or later with -X perf."
                    .to_owned(),
            );
        }
        (stacks, notes)
    }
}
