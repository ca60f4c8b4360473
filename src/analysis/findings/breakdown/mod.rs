//! Attributes a workload's slowdown to the mitigations that cause it.
//!
//! A configuration's role says what it was meant to remove. What it did remove is read from the
//! states, since one parameter can take several mechanisms along, or swap one for another.

#[cfg(test)]
pub mod simulated;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use crate::analysis::comparison::ratios::{paired, pairs};
use crate::analysis::series::{Arm, Group};
use crate::analysis::{
    Breakdown, Caveat, Comparison, Figure, Origin, Part, Total, Variant, Verdict,
};
use crate::plan::{Config, Role};
use crate::state::MechanismSet;
use crate::stats::{Estimate, Ratio, influences};
use crate::workload::Better;

/// Adds nothing unless the run's configurations have roles. It takes the group's comparisons as
/// they are, so that both give the same figures and verdicts.
pub(super) fn add_to(breakdown: &mut Breakdown, group: &Group, comparisons: &[&Comparison]) {
    let rows: Vec<&Comparison> = comparisons.iter().copied().filter(|row| row.main).collect();
    let workloads = rows.chunk_by(|a, b| a.workload == b.workload);
    workloads.filter_map(|rows| design(group, rows)).for_each(|design| design.add_to(breakdown));
}

/// The design of one workload's breakdown, from that workload's comparisons in `group`.
fn design<'a>(group: &'a Group, rows: &[&'a Comparison]) -> Option<Design<'a>> {
    let mut plans = group.members.iter().filter_map(|member| member.run.plan.as_ref());
    let plan = plans.find(|plan| plan.is_breakdown())?;
    let metric = group.main_metrics().find(|metric| metric.workload == rows[0].workload)?;
    let (baseline, better) = (&plan.configs.first()?.name, metric.better?);
    let arm = |config: &str| Arm::of(metric, group.position(config)?);
    let base = arm(baseline)?;
    let case = |row: &&'a Comparison| {
        let config = plan.config(&row.config).filter(|_| row.baseline == *baseline)?;
        let (role, arm) = (config.role.clone()?, arm(&config.name)?);
        let in_guest = guest_changes(&base, &arm);
        Some(Case { row, how: how(config), role, arm, in_guest })
    };
    let cases = rows.iter().filter_map(case).collect();
    let pooled = base.trials.observations.chunk_by(|a, b| a.member == b.member).count() > 1;
    Some(Design { base, cases, better, pooled })
}

/// A host that stops mitigating can show its guests another CPU, and they then choose otherwise.
fn guest_changes(base: &Arm, other: &Arm) -> Option<MechanismSet> {
    let (before, after) = (base.guest.as_ref()?.active(), other.guest.as_ref()?.active());
    let in_one = |id: &&&str| before.contains(id) != after.contains(id);
    (before != after).then(|| before.iter().chain(&after).filter(in_one).collect())
}

fn how(config: &Config) -> String {
    let switches = config.machine.switches.iter().map(|(key, value)| format!("{key}={value}"));
    let words: Vec<String> = config.machine.boot.params.iter().cloned().chain(switches).collect();
    let is_affinity = config.process.launcher.switches.get("one-thread-per-core").is_some();
    if is_affinity {
        "affinity".to_owned()
    } else if words.is_empty() {
        "prctl".to_owned()
    } else {
        words.join(" ")
    }
}

/// One configuration's comparison with the baseline.
struct Case<'a> {
    row: &'a Comparison,
    how: String,
    role: Role,
    arm: Arm<'a>,
    in_guest: Option<MechanismSet>,
}

impl Case<'_> {
    fn origin(&self) -> Origin {
        let Comparison { machine, workload, config, source, .. } = self.row.clone();
        Origin { machine, workload, config, how: self.how.clone(), source, notes: self.notes() }
    }

    fn notes(&self) -> Vec<Caveat> {
        // A breakdown turns the figures round, so the comparison's own would mislead beside them.
        let without_figure = |caveat| match caveat {
            Caveat::ByMean(_) => Caveat::ByMean(None),
            Caveat::MayStall(_) => Caveat::MayStall(None),
            other => other,
        };
        let own = self.row.caveats().into_iter().map(without_figure);
        own.chain(self.in_guest.clone().map(Caveat::GuestChanged)).collect()
    }

    fn is_about_smt(&self) -> bool {
        matches!(&self.role, Role::Without(meant) | Role::With(meant) if meant.contains("nosmt"))
    }

    /// The time under this configuration ÷ the baseline's time − 1.
    fn slowdown(&self) -> Figure {
        let figure = self.row.figure();
        if self.row.better == Some(Better::Higher) { figure.inverted() } else { figure }
    }

    /// The verdict on the baseline, were this configuration the baseline.
    fn reversed_verdict(&self) -> Verdict {
        match self.row.verdict {
            Verdict::Slower => Verdict::Faster,
            Verdict::Faster => Verdict::Slower,
            other => other,
        }
    }
}

/// One workload under the baseline and under every configuration that has a role.
struct Design<'a> {
    base: Arm<'a>,
    cases: Vec<Case<'a>>,
    better: Better,
    /// The comparisons draw on several machines or runs.
    pooled: bool,
}

impl Design<'_> {
    fn add_to(&self, breakdown: &mut Breakdown) {
        let mut parts: Vec<Part> = self.cases.iter().filter_map(|case| self.part(case)).collect();
        parts.sort_by(|a, b| {
            b.active.cmp(&a.active).then(b.slowdown.change.total_cmp(&a.slowdown.change))
        });
        nest(&mut parts);
        breakdown.totals.extend(self.total(&parts));
        breakdown.parts.extend(parts);
        let mut variants: Vec<Variant> =
            self.cases.iter().filter_map(|c| self.variant(c)).collect();
        // Those that keep all the protection come first, and then the cheapest.
        variants.sort_by(|a, b| {
            let by_protection = b.gives_up.is_empty().cmp(&a.gives_up.is_empty());
            by_protection.then(a.slowdown.change.total_cmp(&b.slowdown.change))
        });
        breakdown.variants.extend(variants);
    }

    /// The time under `arm` over the time under `base`, for rates too.
    fn time_ratio(&self, arm: &Arm, base: &Arm) -> Option<Ratio> {
        let ratio = paired(&base.trials.observations, &arm.trials.observations)?.typical;
        ratio.logarithmic.then(|| Ratio::of_log(ratio.estimate.scaled(self.better.loss(1.0))))
    }

    /// Whether the figures come from one run's typical trials, so that more can be worked out from
    /// its blocks.
    fn has_blocks(&self) -> bool {
        !self.pooled && !self.cases.iter().any(|case| case.row.follows_mean())
    }

    fn with_role(&self, role: &Role) -> Option<&Case<'_>> {
        self.cases.iter().find(|case| case.role == *role)
    }

    fn part(&self, case: &Case) -> Option<Part> {
        let (meant, active) = match &case.role {
            Role::Without(meant) => (meant, true),
            Role::With(meant) => (meant, false),
            _ => return None,
        };
        let (with, without) =
            if active { (&self.base, &case.arm) } else { (&case.arm, &self.base) };
        let mut seen = with.mechanisms_not_in(without);
        // What follows SMT, as STIBP does, is no part of its name.
        seen.retain(|_| !case.is_about_smt());
        let mechanism = if seen.is_empty() { meant.clone() } else { seen.iter().collect() };
        Some(Part {
            origin: case.origin(),
            name: mechanism.names(),
            mechanism,
            active,
            slowdown: if active { case.slowdown().inverted() } else { case.slowdown() },
            verdict: if active { case.reversed_verdict() } else { case.row.verdict },
            saving: active.then(|| case.slowdown().negated()),
            alone: self.alone(meant, &seen).filter(|_| active && self.has_blocks()),
            within: None,
            also_within: Vec::new(),
            replaced_by: without.mechanisms_not_in(with),
            gives_up: self.base.state.given_up(&case.arm.state),
        })
    }

    fn alone(&self, meant: &MechanismSet, removed: &[&str]) -> Option<Figure> {
        let bare = &self.with_role(&Role::Bare)?.arm;
        // Of two mitigations, one alone is the other's removal, and was measured under that name.
        let has_only_it =
            |case: &&Case| !removed.is_empty() && case.arm.mechanisms_not_in(bare) == removed;
        let only = self.with_role(&Role::Only(meant.clone()));
        let only = only.or_else(|| self.cases.iter().find(has_only_it))?;
        self.time_ratio(&only.arm, bare).map(Figure::of)
    }

    fn variant(&self, case: &Case) -> Option<Variant> {
        matches!(case.role, Role::Variant(_)).then(|| Variant {
            origin: case.origin(),
            slowdown: case.slowdown(),
            verdict: case.row.verdict,
            removes: self.base.mechanisms_not_in(&case.arm),
            adds: case.arm.mechanisms_not_in(&self.base),
            gives_up: self.base.state.given_up(&case.arm.state),
        })
    }

    fn total(&self, parts: &[Part]) -> Option<Total> {
        let bare = self.with_role(&Role::Bare)?;
        // A part that lies within several others is in each one's share.
        let weighted = |part: &Part| {
            let weight = if part.within.is_some() { -(part.also_within.len() as f64) } else { 1.0 };
            let case = self.cases.iter().find(|case| case.row.config == part.origin.config)?;
            // `bare` leaves SMT as it is.
            let is_in_bare = part.active && !case.is_about_smt();
            (is_in_bare && weight != 0.0).then_some((case, weight))
        };
        let summed: Vec<(&Case, f64)> = parts.iter().filter_map(weighted).collect();
        let saving = bare.slowdown().negated();
        let center = saving.change
            + summed.iter().map(|(case, weight)| weight * case.slowdown().change).sum::<f64>();
        let error = self.remainder_error(bare, &summed).filter(|_| self.has_blocks());
        Some(Total {
            origin: bare.origin(),
            slowdown: bare.slowdown().inverted(),
            verdict: bare.reversed_verdict(),
            saving,
            remainder: Figure {
                change: center,
                interval: error.and_then(|error| Estimate { center, ..error }.interval()),
            },
            still_on: bare.arm.state.still_on(),
            gives_up: self.base.state.given_up(&bare.arm.state),
        })
    }

    /// The remainder's error. Every term divides by the same baseline trials, so their errors are
    /// added block by block, and not as independent ones would be.
    fn remainder_error(&self, bare: &Case, summed: &[(&Case, f64)]) -> Option<Estimate> {
        let mut by_block: BTreeMap<Option<u32>, f64> = BTreeMap::new();
        let mut df = f64::MAX;
        for (case, sign) in summed.iter().copied().chain([(bare, -1.0)]) {
            let ratio = self.time_ratio(&case.arm, &self.base)?;
            df = df.min(ratio.estimate.df);
            let [bases, own] = pairs(&self.base.trials.observations, &case.arm.trials.observations);
            let logs =
                Vec::from_iter(bases.iter().zip(&own).map(|(a, b)| (b.value / a.value).ln()));
            for (trial, influence) in own.iter().zip(influences(&logs)) {
                *by_block.entry(trial.block).or_default() +=
                    sign * (1.0 + ratio.change()) * influence;
            }
        }
        let error = by_block.values().map(|influence| influence * influence).sum::<f64>().sqrt();
        Some(Estimate { center: 0.0, error, df })
    }
}

/// Marks each part whose mechanisms another part removes too, along with more.
fn nest(parts: &mut [Part]) {
    let outers: Vec<MechanismSet> =
        parts.iter().filter(|part| part.active).map(|part| part.mechanism.clone()).collect();
    for part in parts.iter_mut().filter(|part| part.active) {
        let holds =
            |outer: &&MechanismSet| **outer != part.mechanism && part.mechanism.is_subset(outer);
        part.within = outers.iter().filter(holds).max_by_key(|outer| outer.iter().len()).cloned();
        let is_top = |set: &&MechanismSet| !outers.iter().any(|it| it != *set && set.is_subset(it));
        let others = outers.iter().filter(holds).filter(is_top);
        part.also_within =
            others.filter(|set| Some(*set) != part.within.as_ref()).cloned().collect();
    }
}
