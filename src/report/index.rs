//! Finds the rows of a report's flat lists that belong together.

use std::collections::HashMap;

use crate::analysis::{Comparison, Measurement, Report};
use crate::base::collections::grouped;

/// Machine, workload, metric and configuration.
type RowKey<'a> = [&'a str; 4];

/// Finds the measurements of a comparison, and the comparisons of a measurement.
pub struct Index<'a> {
    measurements: HashMap<RowKey<'a>, &'a Measurement>,
    comparisons: HashMap<RowKey<'a>, Vec<&'a Comparison>>,
}

fn key(m: &Measurement) -> RowKey<'_> {
    [&m.machine, &m.workload, &m.metric, &m.config].map(String::as_str)
}

impl<'a> Index<'a> {
    pub fn new(report: &'a Report) -> Self {
        let mut comparisons: HashMap<RowKey, Vec<_>> = HashMap::new();
        for c in &report.comparisons {
            let key = [&c.machine, &c.workload, &c.metric, &c.config].map(String::as_str);
            comparisons.entry(key).or_default().push(c);
        }
        let measurements = report.measurements.iter().map(|m| (key(m), m)).collect();
        Self { measurements, comparisons }
    }

    /// The baseline's and the configuration's value, with their unit: those that `c.figure()` is of.
    pub fn values(&self, c: &'a Comparison) -> Option<([f64; 2], &'a str)> {
        let find = |config| self.measurements.get(&[&*c.machine, &c.workload, &c.metric, config]);
        let sides = [find(&c.baseline)?, find(&c.config)?];
        Some((sides.map(|m| if c.follows_mean() { m.mean } else { m.value }), &sides[0].unit))
    }

    pub fn comparisons(&self, measurement: &'a Measurement) -> &[&'a Comparison] {
        self.comparisons.get(&key(measurement)).map_or(&[], Vec::as_slice)
    }
}

/// One metric of one workload on one machine, with a measurement for each configuration.
pub fn by_metric(report: &Report) -> Vec<Vec<&Measurement>> {
    grouped(&report.measurements, |m| (&m.machine, &m.workload, &m.metric))
}
