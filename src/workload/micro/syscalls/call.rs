//! The description of one system call, which all three ways of making it share.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::Result;

use super::raw::Name;
use crate::workload::micro::support::repeat::{Batches, batches};
use crate::workload::time_loop;

pub enum Arg {
    Word(usize),
    File(File),
    /// The address of 32 writable bytes.
    Buffer,
}

pub struct Syscall {
    pub name: Name,
    pub args: Vec<Arg>,
    /// The bits of the second argument that are flipped after each call.
    pub flip: usize,
    /// The lowest result that counts as success.
    pub least: isize,
}

impl Syscall {
    pub fn new<const N: usize>(name: Name, args: [Arg; N]) -> Self {
        Self { name, args: args.into(), flip: 0, least: 0 }
    }

    pub fn at_least(self, least: isize) -> Self {
        Self { least, ..self }
    }

    /// Makes every second call use `other` as its second argument.
    pub fn alternating(self, other: isize) -> Self {
        Self { flip: self.words(0, |_| 0)[1] ^ other as usize, ..self }
    }

    /// The arguments as registers hold them.
    pub fn words(&self, buffer: usize, descriptor: impl Fn(&File) -> usize) -> [usize; 3] {
        std::array::from_fn(|index| match self.args.get(index) {
            Some(Arg::Word(word)) => *word,
            Some(Arg::File(file)) => descriptor(file),
            Some(Arg::Buffer) => buffer,
            None => 0,
        })
    }

    /// Repeats the call through `call`, whose failures `error` explains.
    pub fn probe(
        self,
        call: impl Fn([usize; 3]) -> isize + 'static,
        error: fn(isize) -> io::Error,
    ) -> Batches<impl FnMut(u64) -> Result<Duration> + 'static> {
        batches(move |count| {
            let mut buffer = [0_u64; 4];
            let address = buffer.as_mut_ptr().expose_provenance();
            let mut words = self.words(address, |file| file.as_raw_fd() as usize);
            let (flip, least) = (self.flip, self.least);
            time_loop(count, || {
                let result = call(words);
                words[1] ^= flip;
                if result >= least { Ok(()) } else { Err(self.failed(result, error(result))) }
            })
        })
        .uniform()
    }

    #[cold]
    pub fn failed(&self, result: isize, error: io::Error) -> anyhow::Error {
        let name = format!("{:?}", self.name).to_lowercase();
        match result {
            ..0 => anyhow::anyhow!("`{name}` failed: {error}"),
            _ => anyhow::anyhow!("`{name}` returned {result}, and so did no work"),
        }
    }
}
