//! Five CPU-bound tasks on fixed inputs, none of which enters the kernel.

use std::hint::black_box;

use anyhow::{Result, ensure};
use flate2::{Compress, Compression, FlushCompress, Status};
use regex_automata::nfa::thompson::pikevm::{Cache, PikeVM};
use sha2::{Digest, Sha256};
use statrs::function::{beta::beta_reg, gamma::gamma_lr};

use crate::workload::app::support::generator::Generator;

const COMPRESSED: usize = 8 << 10;
const HASHED: usize = 64 << 10;
const SORTED: usize = 8 << 10;
const POINTS: usize = 256;
const SCANNED: usize = 2 << 10;

pub struct Task {
    pub name: &'static str,
    /// The unit of the task's rate, which is in millions of items per second.
    pub unit: &'static str,
    /// The number of items that one run processes.
    pub work: usize,
    /// Runs the task, and returns a digest of its result.
    pub run: fn(&mut Inputs) -> Result<u64>,
}

pub const TASKS: [Task; 5] = [
    Task { name: "compress", unit: "MB/s", work: COMPRESSED, run: compress },
    Task { name: "hash", unit: "MB/s", work: HASHED, run: hash },
    Task { name: "sort", unit: "Mitems/s", work: SORTED, run: sort },
    Task { name: "float", unit: "Mpoints/s", work: POINTS, run: float },
    Task { name: "interpret", unit: "MB/s", work: SCANNED, run: interpret },
];

/// Inputs and buffers, made once so that no run allocates.
pub struct Inputs {
    text: Vec<u8>,
    deflate: Compress,
    deflated: Vec<u8>,
    numbers: Vec<u32>,
    sorted: Vec<u32>,
    machine: PikeVM,
    threads: Cache,
}

impl Inputs {
    pub fn new() -> Result<Self> {
        let mut generator = Generator::default();
        let machine = PikeVM::new("([a-m][a-z]*[aeiou]) ([a-z]+(?:e|t|s))|[n-z]{3}[a-f]")?;
        Ok(Self {
            text: generator.text(HASHED),
            deflate: Compress::new(Compression::default(), false),
            deflated: vec![0; 2 * COMPRESSED],
            numbers: (0..SORTED).map(|_| generator.below(u32::MAX)).collect(),
            sorted: vec![0; SORTED],
            threads: machine.create_cache(),
            machine,
        })
    }
}

fn compress(inputs: &mut Inputs) -> Result<u64> {
    let Inputs { deflate, text, deflated, .. } = inputs;
    deflate.reset();
    let status = deflate.compress(&text[..COMPRESSED], deflated, FlushCompress::Finish)?;
    ensure!(status == Status::StreamEnd, "compression stopped early");
    Ok(deflate.total_out())
}

fn hash(inputs: &mut Inputs) -> Result<u64> {
    Ok(u64::from_be_bytes(Sha256::digest(&inputs.text)[..8].try_into()?))
}

fn sort(inputs: &mut Inputs) -> Result<u64> {
    inputs.sorted.copy_from_slice(&inputs.numbers);
    inputs.sorted.sort_unstable();
    Ok(inputs.sorted[SORTED / 2].into())
}

/// Series and continued fractions: the incomplete gamma and beta functions.
fn float(_: &mut Inputs) -> Result<u64> {
    let at = |point| black_box(point as f64 + 0.5) / POINTS as f64;
    let sum = (0..POINTS).map(at).map(|x| gamma_lr(7.5, 20.0 * x) + beta_reg(9.5, 4.5, x));
    Ok(sum.sum::<f64>().to_bits())
}

/// A virtual machine for regular expressions, which dispatches on an instruction at every step.
fn interpret(inputs: &mut Inputs) -> Result<u64> {
    Ok(inputs.machine.find_iter(&mut inputs.threads, &inputs.text[..SCANNED]).count() as u64)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn the_tasks_do_their_work() {
        let mut inputs = Inputs::new().unwrap();
        let length = compress(&mut inputs).unwrap() as usize;
        let mut back = Vec::new();
        flate2::read::DeflateDecoder::new(&inputs.deflated[..length])
            .read_to_end(&mut back)
            .unwrap();
        assert!(length < COMPRESSED * 3 / 4 && back == inputs.text[..COMPRESSED]);

        sort(&mut inputs).unwrap();
        assert!(inputs.sorted.is_sorted() && !inputs.numbers.is_sorted());
        assert!(interpret(&mut inputs).unwrap() > 20);

        // The mean of a distribution function over its range is 1 - mean / range.
        let mean = f64::from_bits(float(&mut inputs).unwrap()) / POINTS as f64;
        assert!((mean - (1.0 - 7.5 / 20.0) - (1.0 - 9.5 / 14.0)).abs() < 1e-3, "{mean}");
    }
}
