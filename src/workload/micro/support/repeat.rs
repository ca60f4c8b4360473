//! Turns a closure into a probe.

use std::any::Any;
use std::time::Duration;

use anyhow::Result;

use crate::workload::{Better, Measured, Probe, Series, time_loop};

/// A probe that times a batch by calling `batch` with its length.
pub struct Batches<F> {
    batch: F,
    notes: Measured,
    held: Vec<Box<dyn Any>>,
    is_uniform: bool,
}

/// A probe that does its own timing, so that it can leave set-up and clean-up out.
pub fn batches<F: FnMut(u64) -> Result<Duration>>(batch: F) -> Batches<F> {
    Batches { batch, notes: Measured::default(), held: Vec::new(), is_uniform: false }
}

/// A probe that times `operation`, which is compiled into the loop.
pub fn repeat<E: Into<anyhow::Error>>(
    mut operation: impl FnMut() -> Result<(), E>,
) -> Batches<impl FnMut(u64) -> Result<Duration>> {
    batches(move |count| time_loop(count, &mut operation))
}

/// A probe whose `step` does `operations` operations at once.
pub fn repeat_many<E: Into<anyhow::Error>>(
    operations: u64,
    mut step: impl FnMut() -> Result<(), E>,
) -> Batches<impl FnMut(u64) -> Result<Duration>> {
    batches(move |count| {
        let steps = count.div_ceil(operations).max(1);
        Ok(time_loop(steps, &mut step)?.mul_f64(count as f64 / (steps * operations) as f64))
    })
}

/// A probe that has to stop for untimed work after at most `most` operations. `round` does as
/// many as it is told to, and gives the time of those alone.
pub fn rounds(
    most: u64,
    mut round: impl FnMut(u64) -> Result<Duration>,
) -> Batches<impl FnMut(u64) -> Result<Duration>> {
    batches(move |count| {
        (0..count).step_by(most as usize).map(|done| round(most.min(count - done))).sum()
    })
}

impl<F: FnMut(u64) -> Result<Duration> + 'static> Batches<F> {
    /// Keeps something alive for as long as the probe.
    pub fn holding(mut self, thing: impl Any) -> Self {
        self.held.push(Box::new(thing));
        self
    }

    /// See [`Probe::is_uniform`].
    pub fn uniform(self) -> Self {
        Self { is_uniform: true, ..self }
    }

    /// Records something about the set-up that could explain a difference between runs.
    pub fn fact(mut self, name: &str, value: Option<String>) -> Self {
        self.notes.facts.extend(value.map(|value| (name.to_owned(), value)));
        self
    }

    pub fn warning(mut self, sentence: Option<&str>) -> Self {
        self.notes.warnings.extend(sentence.map(String::from));
        self
    }

    pub fn ready(self) -> Result<Box<dyn Probe>> {
        Ok(Box::new(self))
    }
}

impl<F: FnMut(u64) -> Result<Duration>> Probe for Batches<F> {
    fn run(&mut self, count: u64) -> Result<Duration> {
        (self.batch)(count)
    }

    fn is_uniform(&self) -> bool {
        self.is_uniform
    }

    fn finish(&mut self, slices: Vec<f64>) -> Result<Measured> {
        Ok(Measured { metrics: vec![nanoseconds("time", slices)], ..self.notes.clone() })
    }
}

pub fn nanoseconds(name: &str, samples: Vec<f64>) -> Series {
    Series::new(name, "ns", Better::Lower, samples)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_do_every_operation_once_and_add_up() {
        let mut seen = Vec::new();
        let took = rounds(4, |length| {
            seen.push(length);
            Ok(Duration::from_secs(length))
        })
        .run(10);
        assert_eq!((took.unwrap().as_secs(), seen), (10, vec![4, 4, 2]));
    }

    #[test]
    fn a_step_of_many_operations_is_shared_among_them() {
        let mut steps = 0;
        let pause = Duration::from_millis(2);
        let started = std::time::Instant::now();
        let took = repeat_many(8, || {
            steps += 1;
            std::thread::sleep(pause);
            anyhow::Ok(())
        })
        .run(12)
        .unwrap();
        assert_eq!(steps, 2);
        assert!(took >= pause.mul_f64(1.5) && took <= started.elapsed().mul_f64(0.75));
    }
}
