//! Tests of the built binary, as one program so that it is linked once.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod apps;
mod claims;
mod clusters;
mod commands;
mod containers;
mod copies;
mod estimate;
mod estimate_options;
mod exposure;
mod faults;
mod files;
mod fleet;
mod formats;
mod gate;
mod gate_faults;
mod guests;
mod history;
mod import;
mod layers;
mod machines;
mod manual;
mod next_steps;
mod probes;
mod prometheus;
mod resume;
mod run;
mod secrets;
mod status;
mod studies;
mod support;
mod symbols;
mod watching;
