//! Tests of machines.
