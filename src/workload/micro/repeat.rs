//! Makes a probe of a closure.

use std::time::Duration;

use anyhow::Result;

use crate::workload::{Args, Better, Measured, Probe, Series, time_loop};

/// The check of a probe whose parameters' types say all there is to say.
pub fn no_check(_: &Args) -> Result<()> {
    Ok(())
}

/// A probe that times a batch by calling `batch` with its length.
pub struct Batches<F> {
    batch: F,
    notes: Measured,
}

/// A probe that does its own timing, so that it can leave set-up and clean-up out.
pub fn batches<F: FnMut(u64) -> Result<Duration>>(batch: F) -> Batches<F> {
    Batches { batch, notes: Measured::default() }
}

/// A probe that times `operation`, which is compiled into the loop.
pub fn repeat<E: Into<anyhow::Error>>(
    mut operation: impl FnMut() -> Result<(), E>,
) -> Batches<impl FnMut(u64) -> Result<Duration>> {
    batches(move |count| time_loop(count, &mut operation))
}

impl<F: FnMut(u64) -> Result<Duration> + 'static> Batches<F> {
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

    fn finish(&mut self, slices: Vec<f64>) -> Result<Measured> {
        let metrics = vec![Series::new("time", "ns", Better::Lower, slices)];
        Ok(Measured { metrics, ..self.notes.clone() })
    }
}
