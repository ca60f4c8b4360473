//! The user's own service, described in a plan file.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::unavailable;
use crate::workload::rule::Rule;
use crate::workload::{App, Context};

/// The keys of a `[[workload]]` table that has `run`, apart from `name`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub run: String,
    #[serde(default, rename = "metric")]
    pub metrics: Vec<Rule>,
}

impl Service {
    /// Called when the plan is read. `folder` is the plan file's own.
    pub fn settle(&mut self, _folder: &std::path::Path) -> Result<()> {
        self.metrics.iter().try_for_each(|rule| rule.compile().map(drop))
    }

    pub fn open(&self, _context: &Context) -> Result<Box<dyn App>> {
        Err(unavailable("this build cannot run services"))
    }
}
