//! spectax measures what CPU-vulnerability mitigations cost. `docs/how-it-works/architecture.md` is the map.

mod analysis;
mod base;
mod cli;
mod estimate;
mod experiment;
mod launch;
mod plan;
mod record;
mod report;
mod rpc;
mod runner;
mod state;
mod stats;
mod target;
mod workload;

fn main() -> std::process::ExitCode {
    cli::main()
}
