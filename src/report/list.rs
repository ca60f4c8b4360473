//! What `spectax list` prints.
