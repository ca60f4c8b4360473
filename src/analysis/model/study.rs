//! A run's changes beside those that a study published.

use schemars::JsonSchema;
use serde::Serialize;

use super::Figure;
use crate::record::Source;

/// The published figures only stand beside the measured ones. They are never pooled or tested.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct RepeatedStudy {
    pub name: String,
    pub title: String,
    /// Who made the study, and on which machine.
    pub credit: String,
    pub rows: Vec<StudyRow>,
    /// What is not as it was in the study.
    pub differences: Vec<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct StudyRow {
    pub machine: String,
    pub workload: String,
    pub metric: String,
    pub baseline: String,
    pub config: String,
    /// The change here. It is null if the workload ran under only one configuration.
    pub here: Option<Figure>,
    pub source: Source,
    /// The lowest and the highest change that the study gives. They are equal for a single figure.
    pub published: [f64; 2],
}
