//! Tests of whole analyses, on runs whose truth is known.
