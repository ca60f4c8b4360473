//! Rates of events times costs per event.
