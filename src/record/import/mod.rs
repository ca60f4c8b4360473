//! Reads other tools' results into the same records.
