//! Keeps a wide table's other columns of numbers from being taken for configurations. People give
//! them any name, such as Gain, Impact or Penalty, so they are told by their numbers.

use super::sample::{ColumnSample, listed};
use super::words;
use crate::record::import::quoted;

/// The ways in which people compare `new` with `old`, apart from the sign.
const COMPARISONS: [fn(f64, f64) -> f64; 5] = [
    |old, new| new / old,
    |old, new| new / old * 100.0,
    |old, new| new / old - 1.0,
    |old, new| (new / old - 1.0) * 100.0,
    |old, new| new - old,
];

/// Takes out of `values` a first column that only counts, and those worked out from the others.
pub fn take_derived<'a>(
    values: &mut Vec<ColumnSample<'a>>,
    has_config: bool,
    has_runs: bool,
) -> Result<Vec<ColumnSample<'a>>, String> {
    let mut derived = Vec::new();
    if let [first, others @ ..] = values.as_slice()
        && !has_runs
        && first.counts()
        && (others.len() > 1 || (others.len() == 1 && first.cells.len() > 4))
    {
        derived.push(values.remove(0));
    }
    let mut take = |is_derived: &dyn Fn(&ColumnSample) -> bool, least_left| {
        if values.iter().filter(|column| !is_derived(column)).count() >= least_left {
            derived.extend(values.extract_if(.., |column| is_derived(column)));
        }
    };
    take(&|column| has_config && !words::is_run(column.name), 2);
    take(&|column| words::is_spread(column.name), 0);
    take(&|column| !has_config && column.is_relative(), 1);
    take(&|column| words::summary(column.name).is_some(), 2);
    // Beside `config` the columns are metrics or runs, which are not compared with each other.
    for at in (1..values.len()).rev().filter(|_| !has_config) {
        // Trying only the first columns as sources keeps a very wide table quick to read.
        let (column, earlier) = (&values[at], &values[..at.min(8)]);
        if !follows_from(column, earlier) {
            continue;
        } else if earlier.iter().any(|it| column.exceeds(it, 0.5) && it.exceeds(column, 0.5)) {
            let name = quoted(column.name);
            return Err(format!(
                "{name} could be a measurement, or be worked out from the columns before it: name \
                 those to read with --columns"
            ));
        }
        derived.push(values.remove(at));
    }
    Ok(derived)
}

/// Whether `column` follows from two `earlier` columns, or from one of them and its first row.
fn follows_from(column: &ColumnSample, earlier: &[ColumnSample]) -> bool {
    let fits = |old: &ColumnSample, new: &ColumnSample| {
        let is_own = old.at == new.at;
        let row = |at| {
            Some([column.ranges[at]?, old.ranges[if is_own { 0 } else { at }]?, new.ranges[at]?])
        };
        let rows: Vec<_> = (0..column.ranges.len()).filter_map(row).collect();
        let holds = |compare: &fn(f64, f64) -> f64, sign: f64| {
            let fitting = rows.iter().filter(|&&[[least, most], old, new]| {
                let [a, b] = [compare(old[0], new[1]) * sign, compare(old[1], new[0]) * sign];
                // A whole number may be rounded too, but then any small one would fit.
                let slack = if least == most && least.abs() >= 5.0 { 0.5 } else { 1e-9 };
                a.min(b) <= most + slack && a.max(b) >= least - slack
            });
            // A row of totals, or a typing mistake, does not fit.
            fitting.count() * 2 > rows.len()
        };
        COMPARISONS.iter().any(|compare| holds(compare, 1.0) || holds(compare, -1.0))
            && rows.len() > usize::from(is_own)
    };
    earlier.iter().any(|old| earlier.iter().any(|new| fits(old, new)))
}

/// Refuses to take columns for configurations unless they seem to measure one thing.
pub fn check_alike(values: &[ColumnSample]) -> Result<(), String> {
    // Among three or more, the odd one out is most often a count or a change.
    let limit = if values.len() > 2 { 20.0 } else { 100.0 };
    let apart = values.iter().any(|column| values.iter().any(|other| column.exceeds(other, limit)));
    let has_setting = values.len() > 2 && values[0].is_sweep();
    if apart || has_setting || words::name_quantities(values.iter().map(|it| it.name)) {
        return Err(format!(
            "it is not clear that {} measure the same thing. Name the columns to read with \
             --columns, or say what they all are with --columns-are metrics or --columns-are \
             configs. If one is a setting that was varied, rename it `size` or `threads`",
            listed(values)
        ));
    }
    Ok(())
}
