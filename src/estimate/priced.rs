//! A bill as shares of CPU time, with their total.

use serde::Serialize;

use super::Range;
use super::placed::Placed;
use super::price::{Origin, UNATTRIBUTED};
use crate::record::Source;
use crate::state::MechanismSet;

#[derive(Debug, Default, Serialize)]
pub struct Priced {
    /// The fraction of CPU time, with overlaps counted once. It is null when nothing has a figure.
    pub total: Option<Range>,
    /// The largest comes first, and those that are not active come last.
    pub estimates: Vec<Share>,
    /// The active mitigations whose cost is unknown, which is not zero.
    pub not_estimated: Vec<Gap>,
    /// The CPU seconds that the total comes to.
    #[serde(skip)]
    pub seconds: Range,
}

#[derive(Debug, Serialize)]
pub struct Share {
    /// An id, several that could not be told apart joined by `+`, or `unattributed`.
    pub mechanism: MechanismSet,
    pub name: String,
    /// The fraction of the subject's CPU time.
    #[serde(flatten)]
    pub share: Range,
    pub cpu_seconds: Range,
    /// It is always `estimated`.
    pub source: Source,
    pub costs: Origin,
    /// The other microarchitectures whose figures it rests on.
    pub borrowed_from: Vec<&'static str>,
    /// For `unattributed`, the mechanisms that it may be due to, the likeliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub likely_causes: Vec<&'static str>,
    /// False for one that the subject does not have: the range is what it would add.
    pub active: bool,
    /// False too where another row holds it, and for a seccomp filter.
    pub in_total: bool,
    /// How the figure was made.
    pub basis: String,
}

#[derive(Debug, Serialize)]
pub struct Gap {
    pub mechanism: MechanismSet,
    pub reason: &'static str,
}

impl Priced {
    pub(super) fn new(placed: &Placed) -> Self {
        let (bill, there) = (placed.bill(), &placed.there);
        let mut priced = Self { seconds: bill.total.range(), ..Self::default() };
        let is_idle = placed.activity.counts.is_idle();
        for (cost, seconds) in &bill.rows {
            let (mechanism, is_rest) =
                (cost.mechanisms.clone(), cost.mechanisms.contains(UNATTRIBUTED));
            let price = match &cost.price {
                Ok(price) if !is_idle => price,
                Ok(_) if is_rest => continue,
                other => {
                    let reason = other
                        .as_ref()
                        .err()
                        .unwrap_or(&"the workload was idle while it was watched");
                    priced.not_estimated.push(Gap { mechanism, reason });
                    continue;
                }
            };
            priced.estimates.push(Share {
                name: mechanism.names(),
                mechanism,
                share: (*seconds / bill.cpu_seconds).range(),
                cpu_seconds: seconds.range(),
                source: Source::Estimated,
                costs: price.origin,
                borrowed_from: price.borrowed_from.iter().copied().collect(),
                likely_causes: there
                    .tariff
                    .likely_causes
                    .iter()
                    .copied()
                    .filter(|_| is_rest)
                    .collect(),
                active: cost.active,
                in_total: cost.in_total,
                basis: price.basis(),
            });
        }
        priced
            .estimates
            .sort_by(|a, b| b.active.cmp(&a.active).then(b.share.best.total_cmp(&a.share.best)));
        let has_none = there.state.active().is_empty() && !there.state.vulnerabilities.is_empty();
        let is_known = !is_idle && (has_none || there.tariff.prices().next().is_some());
        priced.total =
            is_known.then(|| priced.holding_its_parts((bill.total / bill.cpu_seconds).range()));
        priced
    }

    /// The rows that the total is the sum of.
    pub fn parts(&self) -> impl Iterator<Item = &Share> {
        self.estimates.iter().filter(|row| row.in_total)
    }

    /// A cost file can put a part above the whole that holds it, by noise.
    fn holding_its_parts(&self, sum: Range) -> Range {
        let measured =
            self.estimates.iter().filter(|row| row.active && row.costs == Origin::CostFile);
        let paid = measured.filter(|row| !row.mechanism.contains(super::price::SECCOMP));
        Range { high: paid.map(|row| row.share.high).fold(sum.high, f64::max), ..sum }
    }

    /// The CPUs' worth of time that the total comes to, in a watch of this length.
    pub(super) fn cores(&self, seconds: f64) -> Option<Range> {
        let is_known = self.total.is_some() || self.seconds.high > 0.0;
        (is_known && seconds > 0.0).then(|| self.seconds.times(seconds.recip()))
    }
}
