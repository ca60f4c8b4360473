//! Errors that can be sent to another process without losing their kind.

use serde::{Deserialize, Serialize};

use crate::base::error::{BootFailed, Taken, Unavailable, Usage, unavailable, usage};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Fault {
    Unavailable(String),
    Usage(String),
    BootFailed(String),
    Taken(String),
    Failed(String),
}

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        let text = format!("{error:#}");
        match () {
            () if error.is::<Unavailable>() => Self::Unavailable(text),
            () if error.is::<Usage>() => Self::Usage(text),
            () if error.is::<BootFailed>() => Self::BootFailed(text),
            () if error.is::<Taken>() => Self::Taken(text),
            () => Self::Failed(text),
        }
    }
}

impl From<Fault> for anyhow::Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unavailable(text) => unavailable(text),
            Fault::Usage(text) => usage(text),
            Fault::BootFailed(text) => BootFailed(text).into(),
            Fault::Taken(text) => Taken(text).into(),
            Fault::Failed(text) => Self::msg(text),
        }
    }
}
