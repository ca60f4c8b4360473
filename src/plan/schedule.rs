//! The order of trials. A block's order follows from the seed and its number alone, so a run
//! that is resumed goes on exactly as it would have.

use std::time::Duration;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::{Plan, Stop};

/// The rounds of a block that share a machine configuration, and so a boot.
#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    pub rounds: Vec<Round>,
}

/// One trial of a workload under each of some configurations, all as indices into the plan.
#[derive(Debug, Clone, PartialEq)]
pub struct Round {
    pub workload: usize,
    pub configs: Vec<usize>,
    /// The seed for the order of the slices inside the round.
    pub seed: u64,
}

/// Groups the configurations that can share a batch. `control` gets a boot of its own, since its
/// purpose is to show how much boots differ.
pub fn groups(plan: &Plan) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (index, config) in plan.configs.iter().enumerate() {
        let alone = config.control && plan.boots();
        match groups.iter_mut().find(|group| plan.configs[group[0]].machine == config.machine) {
            Some(group) if !alone => group.push(index),
            _ => groups.push(vec![index]),
        }
    }
    groups
}

/// Every workload under every configuration once, in random order.
pub fn block(plan: &Plan, number: u32) -> Vec<Batch> {
    let mut random = ChaCha8Rng::seed_from_u64(plan.seed);
    random.set_stream(number.into());
    let mut groups = groups(plan);
    groups.shuffle(&mut random);
    let batch = |mut configs: Vec<usize>| {
        let mut workloads: Vec<usize> = (0..plan.workloads.len()).collect();
        workloads.shuffle(&mut random);
        let round = |workload| {
            configs.shuffle(&mut random);
            Round { workload, configs: configs.clone(), seed: random.next_u64() }
        };
        Batch { rounds: workloads.into_iter().map(round).collect() }
    };
    groups.into_iter().map(batch).collect()
}

/// What a plan is expected to take, before any of it has run.
#[derive(Debug, Serialize)]
pub struct Forecast {
    pub blocks: u32,
    /// Boots, or other changes of the machine, in each block.
    pub visits_per_block: usize,
    pub seconds: f64,
}

pub fn forecast(plan: &Plan, session_overhead: Duration) -> Forecast {
    let visits_per_block = groups(plan).len();
    let trials: f64 = plan.workloads.iter().map(|spec| spec.seconds()).sum();
    let block = trials * plan.configs.len() as f64
        + session_overhead.as_secs_f64() * visits_per_block as f64;
    let blocks = blocks_left(plan.stop, 0, 0.0, block);
    Forecast { blocks, visits_per_block, seconds: f64::from(blocks) * block }
}

/// Whole blocks that are still to be started.
pub fn blocks_left(stop: Stop, done: u32, elapsed: f64, block_seconds: f64) -> u32 {
    match stop {
        Stop::Blocks(blocks) => blocks.saturating_sub(done),
        Stop::Budget { time, least } => {
            let fit = ((time.as_secs_f64() - elapsed) / block_seconds.max(1e-6)) as u32;
            fit.max(least.saturating_sub(done))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::{Strategy, prop, proptest};

    use super::*;
    use crate::plan::{On, PlanOptions, WorkloadRequest};

    fn plan(names: &str, on: &str, seed: u64) -> Plan {
        let workloads =
            ["getppid", "placebo"].map(|name| WorkloadRequest::parse(name).unwrap()).into();
        let names = names.split(',').map(str::to_owned).collect();
        let draft = PlanOptions {
            workloads,
            names,
            on: On::parse(on).ok(),
            seed: Some(seed),
            ..PlanOptions::default()
        };
        draft.resolve(&Default::default()).unwrap()
    }

    const NAMES: [&str; 7] = ["off", "control", "off+ssbd", "default", "ssbd", "nopcid", "seccomp"];

    proptest! {
        #![proptest_config(crate::base::testing::seeded(200))]

        #[test]
        fn every_block_holds_every_pair_once_and_repeats_from_its_seed(
            names in prop::sample::subsequence(&NAMES[..], 1..=NAMES.len()).prop_shuffle(),
            seed: u64,
            number: u32,
        ) {
            let plan = plan(&names.join(","), "vm", seed);
            let batches = block(&plan, number);
            assert_eq!(batches, block(&plan, number));
            let mut pairs = Vec::new();
            for batch in &batches {
                let machine = &plan.configs[batch.rounds[0].configs[0]].machine;
                for round in &batch.rounds {
                    assert!(round.configs.iter().all(|&c| plan.configs[c].machine == *machine));
                    pairs.extend(round.configs.iter().map(|&config| (round.workload, config)));
                }
            }
            pairs.sort_unstable();
            let all = (0..2).flat_map(|w| (0..names.len()).map(move |c| (w, c)));
            assert_eq!(pairs, Vec::from_iter(all));
        }
    }

    #[test]
    fn a_process_switch_shares_a_boot_and_control_does_not() {
        let plan = plan("off,control,off+ssbd,default", "vm", 1);
        assert_eq!(groups(&plan), [vec![0, 2], vec![1], vec![3]]);
    }

    #[test]
    fn no_configuration_tends_to_go_first() {
        let plan = plan("default,control,seccomp", "local", 7);
        let mut firsts = [0; 3];
        (0..3000).for_each(|number| firsts[block(&plan, number)[0].rounds[0].configs[0]] += 1);
        assert!(firsts.iter().all(|count| (900..1100).contains(count)), "{firsts:?}");
    }

    /// How many blocks of `length` seconds a run takes, by a fake clock.
    fn blocks_run(stop: Stop, length: f64) -> u32 {
        (0..).find(|&done| blocks_left(stop, done, f64::from(done) * length, length) == 0).unwrap()
    }

    #[test]
    fn a_budget_is_not_overrun_except_for_its_least_blocks() {
        let budget = |least| Stop::Budget { time: Duration::from_secs(10), least };
        assert_eq!(blocks_run(budget(1), 3.0), 3);
        assert_eq!(blocks_run(budget(1), 60.0), 1);
        assert_eq!(blocks_run(budget(5), 3.0), 5);
        assert_eq!(blocks_run(Stop::Blocks(7), 1e6), 7);
    }
}
