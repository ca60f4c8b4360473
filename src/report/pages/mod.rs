//! One page for each verb, which turns that verb's result into a document.

pub mod doctor;
mod estimate;
mod symbols;
