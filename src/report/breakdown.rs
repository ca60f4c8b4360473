//! Each mitigation's share of the cost.
