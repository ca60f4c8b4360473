//! What `spectax status` prints.
