//! What an entry into the kernel costs the code that runs after it.
//!
//! Switching page tables empties the TLB, and barriers empty the branch predictors. So the code
//! between two entries runs cold, and the more of it there is, the more that costs. This times real
//! code of three sizes, and a walk over memory, each alone and with a system call after every run.

use std::hint::black_box;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::stopwatch::{Stopwatch, Timing};
use crate::estimate::Range;

/// The walk stays under the 2 MiB that a transparent huge page would cover.
const WALKED_PAGES: usize = 448;
/// No TLB holds many more pages than this, so no entry can cost more than refilling them.
const TLB_PAGES: f64 = 2048.0;
const PAGE: usize = 4096;

const REQUEST: &str =
    r#"{"id": 4211, "name": "caf\u00e9", "price": 3.75, "tags": ["a", null, true]}"#;
const PATTERN: &str = r"^(?:GET|PUT) /([a-z]+)/[0-9]{2,4}$";

/// One piece of code, and what a system call after each of its runs added beyond the call's own time.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    /// The nanoseconds of the code alone.
    pub alone: f64,
    pub added: Timing,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Aftermath {
    /// From the smallest to the largest.
    pub code: Vec<Piece>,
    pub walk: Piece,
}

/// The pieces of code, and last the walk.
pub fn pieces() -> Result<Vec<[Stopwatch; 2]>> {
    let memory: &[u8] = vec![1; WALKED_PAGES * PAGE].leak();
    // Each address depends on the last read, so that the misses cannot overlap.
    let step = move |at: &usize| Some(at + PAGE + 63 + usize::from(*memory.get(*at)?));
    Ok(vec![
        both(|| _ = black_box(format!("{:>8} {:.2}", black_box(4211), black_box(3.75))))?,
        both(|| {
            let request = serde_json::from_str::<serde_json::Value>(black_box(REQUEST));
            let _ = black_box(request.map(|value| value.to_string()));
        })?,
        both(|| _ = black_box(regex::Regex::new(black_box(PATTERN))))?,
        both(move || _ = black_box(std::iter::successors(Some(0), step).count()))?,
    ])
}

/// Stopwatches for `code` alone, and for `code` followed by an empty system call.
fn both(code: impl Fn() + Copy + 'static) -> Result<[Stopwatch; 2]> {
    let stopwatch = |with_call: bool| {
        Stopwatch::of(move || {
            code();
            black_box(with_call.then(rustix::process::getppid));
            Ok(())
        })
    };
    Ok([stopwatch(false)?, stopwatch(true)?])
}

impl Aftermath {
    /// How much of a stretch of code between two entries went to warming up again. The stretch
    /// took `seconds` in all, in a program with so many bytes of `resident` memory.
    ///
    /// At the low end the stretch is a tight loop, which is warm again at once. The best figure is
    /// for code like the pieces, and at the high end it touches as many pages as it can.
    pub fn within(&self, seconds: f64, resident: Option<u64>) -> Range {
        let of_code = |end: fn(Range) -> f64| {
            let point = |piece: &Piece| (piece.with_cold_start(), end(piece.added.seconds()));
            along(self.code.iter().map(point), seconds)
        };
        let pages = resident.map_or(TLB_PAGES, |bytes| TLB_PAGES.min(bytes as f64 / PAGE as f64));
        let walks = (seconds / self.walk.with_cold_start()).min(pages / WALKED_PAGES as f64);
        let high = of_code(|it| it.high).max(walks * self.walk.added.seconds().high);
        Range::around(0.0, of_code(|it| it.best), high)
    }
}

impl Piece {
    fn with_cold_start(&self) -> f64 {
        (self.alone + self.added.nanoseconds) * 1e-9
    }
}

/// The value at `x` of the straight lines from the origin through `points`. It stays level after
/// the last.
fn along(points: impl Iterator<Item = (f64, f64)>, x: f64) -> f64 {
    let mut last = (0.0, 0.0);
    for point in points {
        if x < point.0 {
            return last.1 + (point.1 - last.1) * (x - last.0) / (point.0 - last.0);
        }
        last = point;
    }
    last.1
}

#[test]
fn a_longer_stretch_loses_more_up_to_what_the_largest_piece_and_a_full_tlb_lose() {
    let piece = |alone, nanoseconds| Piece { alone, added: Timing { nanoseconds, error: 0.0 } };
    let code = vec![piece(100.0, 300.0), piece(1700.0, 700.0)];
    let aftermath = Aftermath { code, walk: piece(1000.0, 4480.0) };
    let within = |nanoseconds: f64, resident| {
        let Range { low, best, high } = aftermath.within(nanoseconds * 1e-9, resident).times(1e9);
        [low, best, high].map(f64::round)
    };
    assert_eq!(within(200.0, None), [0.0, 150.0, 164.0]);
    assert_eq!(within(1400.0, Some(0)), [0.0, 500.0, 500.0]);
    assert_eq!(within(4e6, Some(1 << 30)), [0.0, 700.0, 20_480.0]);
}
