//! Figures as people read them.

pub use crate::base::number::*;
