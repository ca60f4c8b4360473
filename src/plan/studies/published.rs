//! The figures that the studies' authors published.

use super::Study;

const TABLE: &str = include_str!("published.tsv");

/// What a study measured for one workload under one configuration.
#[derive(Debug, Clone, Copy)]
pub struct Published {
    /// The built-in workload that corresponds to the study's test.
    pub workload: &'static str,
    /// `KEY=VALUE` pairs with commas between them, which its parameters or facts must have.
    conditions: &'static str,
    /// The metric, or `None` for the workload's main one.
    pub metric: Option<&'static str>,
    pub config: &'static str,
    /// The lowest and the highest value. Only ratios between the values of one test mean anything.
    pub values: [f64; 2],
}

impl Published {
    pub fn conditions(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.conditions.split(',').filter_map(|pair| pair.split_once('='))
    }

    /// The lowest and the highest change from `baseline` to this figure.
    pub fn change_from(&self, baseline: &Self) -> [f64; 2] {
        let ([low, high], [base_low, base_high]) = (self.values, baseline.values);
        [low / base_high - 1.0, high / base_low - 1.0]
    }
}

impl Study {
    /// The study's figures. Those of one test are together, and begin with its reference.
    pub fn published(&self) -> impl Iterator<Item = Published> {
        let rows = TABLE.lines().filter_map(|line| line.strip_prefix(self.name));
        rows.flat_map(|row| parse(row).into_iter().flatten())
    }
}

/// Parses what follows the study's name in a row of the table.
fn parse(row: &'static str) -> Option<Vec<Published>> {
    let mut cells = row.trim_start().split('\t');
    let (test, metric) = (cells.next()?, cells.next()?);
    let (workload, conditions) = test.split_once(':').unwrap_or((test, ""));
    let figure = |cell: &'static str| {
        let (config, values) = cell.split_once('=')?;
        let (low, high) = values.split_once("..").unwrap_or((values, values));
        let values = [low.parse().ok()?, high.parse().ok()?];
        let metric = Some(metric).filter(|&name| name != "main");
        Some(Published { workload, conditions, metric, config, values })
    };
    cells.map(figure).collect()
}

#[test]
fn every_row_of_the_table_is_read() {
    let rows = TABLE.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let written: usize = rows.map(|row| row.split('\t').count() - 3).sum();
    let read: usize = super::STUDIES.iter().map(|study| study.published().count()).sum();
    assert_eq!(read, written);
}
