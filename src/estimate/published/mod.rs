//! Looks a figure up among published measurements, and says how far it may be off.
//!
//! The range is no chosen margin. Each row of the table is predicted from the other sources in the
//! same way as a new machine is, and the range is as wide as those predictions' errors.

#[cfg(test)]
mod replay;
mod table;

use std::collections::BTreeSet;

use super::Range;
use crate::state::catalog::pricing::Figure;
use crate::state::microarchitecture::{Vendor, place};
use crate::stats::{Estimate, mean};
use table::Row;

/// Figures are compared by their ratio, after adding this many cycles. No source resolves less, and
/// a figure of zero would have no ratio.
const RESOLUTION: f64 = 2.0;
/// With fewer errors of its own than this, a figure takes those of the whole table.
const FEWEST_ERRORS: usize = 5;

/// The CPU that a figure is wanted for. Either part may be unknown.
#[derive(Debug, Clone, Copy)]
pub struct Core {
    pub name: Option<&'static str>,
    pub vendor: Option<Vendor>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Published {
    pub cycles: Range,
    pub sources: BTreeSet<&'static str>,
    /// The microarchitectures that it is from, unless that is the one that it is wanted for.
    pub borrowed_from: BTreeSet<&'static str>,
}

#[derive(Debug)]
pub struct Table {
    rows: Vec<Row>,
    /// For each row that the other sources can predict: its figure, whether they had its core, and
    /// the logarithm of its ratio to the prediction.
    errors: Vec<(Figure, bool, f64)>,
}

fn logarithm(row: &Row) -> f64 {
    (row.cycles + RESOLUTION).ln()
}

fn center(rows: &[&Row]) -> f64 {
    mean(&Vec::from_iter(rows.iter().map(|row| logarithm(row))))
}

/// The rows of a figure that are of `core`, or else of the nearest core of its vendor, or else of
/// any core.
fn nearest<'a>(rows: impl Iterator<Item = &'a Row>, figure: Figure, core: Core) -> Vec<&'a Row> {
    use Figure::{Eibrs, EibrsCall, Ibrs, Verw, VerwForTsa};
    // One vendor's microcode says nothing of another's.
    let is_microcode = matches!(figure, Verw | VerwForTsa | Ibrs | Eibrs | EibrsCall);
    let distance = |row: &Row| match (place(row.core), core.name.map(place)) {
        _ if core.name == Some(row.core) => Some(0),
        ((vendor, _), _) if core.vendor.is_some_and(|own| own != vendor) => {
            (!is_microcode).then_some(usize::MAX)
        }
        ((_, Some(at)), Some((_, Some(own)))) => Some(own.abs_diff(at)),
        _ => Some(usize::MAX - 1),
    };
    let candidates: Vec<&Row> = rows.filter(|row| row.figure == figure).collect();
    let least = candidates.iter().filter_map(|row| distance(row)).min();
    candidates.into_iter().filter(|row| least.is_some() && distance(row) == least).collect()
}

impl Table {
    pub fn whole() -> Self {
        Self::of(table::rows().collect())
    }

    fn of(rows: Vec<Row>) -> Self {
        let error = |row: &Row| {
            let core = Core { name: Some(row.core), vendor: Some(place(row.core).0) };
            let others =
                nearest(rows.iter().filter(|it| it.source != row.source), row.figure, core);
            Some((row.figure, others.first()?.core == row.core, logarithm(row) - center(&others)))
        };
        Self { errors: rows.iter().filter_map(error).collect(), rows }
    }

    pub fn figures(&self) -> BTreeSet<Figure> {
        self.rows.iter().map(|row| row.figure).collect()
    }

    /// The most that an entry has been seen to cost the code after it, as a multiple of what the
    /// mitigations add to an empty call.
    pub fn worst_aftermath(&self) -> f64 {
        let (ratio, source) = table::WORST_AFTERMATH;
        if self.rows.iter().any(|row| row.source == source) { ratio } else { 0.0 }
    }

    pub fn find(&self, figure: Figure, core: Core) -> Option<Published> {
        let rows = nearest(self.rows.iter(), figure, core);
        let is_own = Some(rows.first()?.core) == core.name;
        let (center, margin) = (center(&rows), self.margin(figure, is_own));
        let [low, best, high] = [-margin, 0.0, margin].map(|by| (center + by).exp() - RESOLUTION);
        let measured = rows.iter().map(|row| Range::exactly(row.cycles));
        Some(Published {
            cycles: measured.fold(Range::around(low, best, high), Range::holding),
            sources: rows.iter().map(|row| row.source).collect(),
            borrowed_from: rows.iter().map(|row| row.core).filter(|_| !is_own).collect(),
        })
    }

    /// Half the width of a 95% prediction interval, as a logarithm.
    fn margin(&self, figure: Figure, is_own: bool) -> f64 {
        let alike =
            Vec::from_iter(self.errors.iter().filter(|(_, had_core, _)| *had_core == is_own));
        let has_enough = alike.iter().filter(|it| it.0 == figure).count() >= FEWEST_ERRORS;
        let used = alike.iter().filter(|it| it.0 == figure || !has_enough);
        let squares = Vec::from_iter(used.map(|(.., error)| error * error));
        let error =
            Estimate { center: 0.0, error: mean(&squares).sqrt(), df: squares.len() as f64 };
        error.margin(0.05).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(figure: Figure, name: &'static str) -> Option<Published> {
        Table::whole().find(figure, Core { name: Some(name), vendor: Some(place(name).0) })
    }

    #[test]
    fn every_x86_core_of_the_table_is_one_that_a_cpu_can_be_found_to_have() {
        let cores: BTreeSet<_> = table::rows().map(|row| row.core).collect();
        let others = cores.into_iter().filter(|core| place(core).0 == Vendor::Arm);
        assert_eq!(Vec::from_iter(others), ["Apple M4", "Cortex-A57", "Neoverse-N1"]);
    }

    #[test]
    fn a_core_without_a_row_borrows_its_neighbours_and_never_another_vendors_microcode() {
        let (own, borrowed) = (find(Figure::Pti, "Skylake"), find(Figure::Pti, "Goldmont"));
        let (own, borrowed) = (own.unwrap(), borrowed.unwrap());
        assert_eq!((own.borrowed_from.len(), borrowed.borrowed_from), (0, ["Skylake"].into()));
        assert!(borrowed.cycles.low < own.cycles.low && own.cycles.high < borrowed.cycles.high);
        assert_eq!(find(Figure::Verw, "Zen 3"), None);
    }

    #[test]
    fn eibrs_costs_an_entry_next_to_nothing_from_ice_lake_on() {
        let cycles = |core| find(Figure::Eibrs, core).unwrap().cycles;
        assert!(cycles("Ice Lake server").high < 10.0 && cycles("Cascade Lake").best > 20.0);
    }
}
