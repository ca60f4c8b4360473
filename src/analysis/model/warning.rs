//! What qualifies a report's figures, as data. `report::words` has the sentence for each.

use super::{Comparison, Subject};

#[derive(Debug, Clone)]
#[rustfmt::skip]
pub enum Warning {
    /// A sentence that a workload, an importer or the reader of a machine's state wrote.
    Recorded(String),
    /// A warning that holds for only these machines.
    OnMachines(Vec<String>, Box<Warning>),

    // The files.
    Duplicate { file: String, first: String },
    Unfinished { file: String, trials: usize, can_resume: bool },
    NoTrials { file: String },
    FailedRuns { files: Vec<String> },

    // The machine. A share is the largest of any run, and `machines` is empty if there is only one.
    Emulated,
    Steal { share: f64, machines: Vec<String> },
    Busy { share: f64, machines: Vec<String> },
    Drifted { workloads: Vec<(String, f64)> },

    // The configurations.
    ChangedNothing { config: String },
    Unverified { config: String, reason: String },
    UnsteadyState { config: String, changes: Vec<String> },
    SecondChange { baseline: String, config: String, changes: Vec<String> },
    StillOn { config: String, mitigations: Vec<String> },
    Seccomp { config: String, cost: FilterCost },
    ApproximatesSmtOff { config: String },
    HostBreakdown,

    // The figures.
    Stalls(Box<Comparison>),
    PossibleStalls(Vec<Comparison>),
    Skewed { workloads: Vec<String> },
    NotPositive { workloads: Vec<String> },
    NoRatio { workload: String, metric: String, baseline: String },
    DirectionFromName { workloads: Vec<String> },
    UnknownDirection { metrics: Vec<String> },
    FixedWallTime { workload: String, is_main: bool },
    NotSaturated { workloads: Vec<String> },
    Unexplained { workloads: Vec<String> },
    SingleValues,
    NotInterleaved,
    /// These rows missed `--precision`, though all of them may have `settled`.
    Imprecise { asked: f64, rows: Vec<Comparison>, settled: bool },

    // The sides of a `compare`.
    FewRuns { counts: Vec<usize> },
    FewRunsOnOneSide { side: String },
    /// Each goal is a half-width of the interval, and the runs a side that would reach it.
    MoreRuns { margin: f64, goals: Vec<(f64, usize)> },
    PlaceboMoved { drift: f64 },
    NoPlacebo,
    ComparedUnder { config: String },
    UnmatchedConfigs { side: String, configs: Vec<String> },
    UnmatchedWorkloads { workloads: Vec<String> },
    MixedSources,

    // A history.
    NewestIsOutlier { subject: Box<Subject>, change: f64 },
}

/// What the cost of a configuration with a seccomp filter consists of.
#[derive(Debug, Clone, Copy)]
pub enum FilterCost {
    /// The baseline has a filter too.
    SecondFilter,
    FilterAlone,
    /// The kernel turns mitigations on for every process that has a filter.
    WithTiedMitigations,
    WithOtherChanges,
}
