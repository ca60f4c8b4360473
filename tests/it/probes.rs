//! The microbenchmarks: what they really do, what they refuse, and how they are listed.

mod calls;
mod guests;
mod list;
mod runs;
mod worker;
