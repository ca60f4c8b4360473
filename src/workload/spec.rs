//! One workload of a plan, with every sweep already spread out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::app::service::Service;
use super::rule::Rule;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// Its name in reports, unique in the plan: `getppid`, `pipe-stream:size=4k`.
    pub name: String,
    #[serde(flatten)]
    pub what: What,
    /// It came with a suite or a default, so a machine that cannot run it is no failure.
    #[serde(default)]
    pub optional: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum What {
    /// `params` holds the defaults too, so that a later release cannot change their meaning.
    Builtin {
        workload: String,
        params: BTreeMap<String, String>,
    },
    Command {
        argv: Vec<String>,
        metrics: Vec<Rule>,
    },
    Service(Box<Service>),
}
