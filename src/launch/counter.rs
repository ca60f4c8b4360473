//! Reads how far a load has come from the kernel's counts of its processes' input and output.

use crate::state::process::{self, IoCounts};

/// A count that the kernel keeps, and that grows by the same amount with each request of a load.
#[derive(Clone, Copy)]
pub enum Counter {
    /// The load generator's calls of `write`.
    ClientWrites,
    /// The bytes that its servers take in with `read`.
    ServerBytesRead,
}

/// Reads one program's [`Counter`].
pub(super) struct CounterReader {
    counter: Counter,
    processes: Vec<IoCounts>,
    /// What the counter read before the load began.
    start: u64,
}

impl CounterReader {
    pub fn new(counter: Counter, servers: &[u32]) -> Self {
        let mut reader = Self { counter, processes: Vec::new(), start: 0 };
        reader.find_processes(&[], servers);
        Self { start: reader.read(), ..reader }
    }

    /// Includes the descendants, because a configuration's `wrap` may run the program as its child.
    pub fn find_processes(&mut self, clients: &[u32], servers: &[u32]) {
        let roots = match self.counter {
            Counter::ClientWrites => clients,
            Counter::ServerBytesRead => servers,
        };
        let all = roots.iter().flat_map(|&root| process::family(root));
        self.processes = all.filter_map(IoCounts::of).collect();
    }

    pub fn read(&self) -> u64 {
        let counts =
            self.processes.iter().filter_map(IoCounts::read).map(|io| match self.counter {
                Counter::ClientWrites => io.syscw,
                Counter::ServerBytesRead => io.rchar,
            });
        counts.sum::<u64>().saturating_sub(self.start)
    }
}
