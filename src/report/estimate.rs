//! What `spectax estimate` prints.
