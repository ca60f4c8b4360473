//! The firewall's connection tracking table. When it is full, the host drops every new connection.

/// How long a closed connection stays in the table, by default.
pub const LINGERS: std::time::Duration = std::time::Duration::from_secs(120);
/// About how many trials of `haproxy` fit into [`LINGERS`].
const TRIALS: u64 = 50;

#[derive(Debug, Clone, Copy)]
pub struct ConnectionTable {
    pub used: u64,
    pub most: u64,
    /// The size of the local port range, which bounds the entries that one server's clients leave.
    pub ports: u64,
}

impl ConnectionTable {
    /// The most entries that a trial through a proxy and its origin can leave.
    pub fn per_trial(self) -> u64 {
        2 * self.ports
    }

    /// Whether another trial fits, with a tenth of the table left free for the machine's own
    /// connections.
    pub fn has_room(self) -> bool {
        self.used + self.per_trial() <= self.most / 10 * 9
    }

    /// A table size at which no trial has to wait for old entries to expire.
    pub fn ample(self) -> u64 {
        (TRIALS * self.per_trial()).next_power_of_two()
    }

    pub fn suits_a_flood(self) -> bool {
        self.most >= self.ample()
    }
}
