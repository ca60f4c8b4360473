//! The page of `spectax run --dry-run`.

use serde::Serialize;

use crate::base::number;
use crate::base::text::{counted, shell_join};
use crate::base::units::rough_duration;
use crate::plan::schedule::{self, Forecast};
use crate::plan::{Plan, Stop};
use crate::record::StoredPlan;
use crate::report::Page;
use crate::report::document::{Block, Document, Section, Table};

/// A run with a budget may have any number of blocks: show only how it starts.
const LISTED: u32 = 100;
const PRINTED: usize = 8;

#[derive(Serialize)]
pub struct Preview {
    on: String,
    seed: u64,
    workloads: Vec<String>,
    configs: Vec<Entry>,
    expected: Forecast,
    /// The trials of each of the first blocks, in order.
    schedule: Vec<Vec<Step>>,
    #[serde(rename = "plan")]
    stored: StoredPlan,
    #[serde(skip)]
    plan: Plan,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    /// As `--config` takes them.
    settings: Vec<String>,
}

#[derive(Serialize)]
struct Step {
    workload: String,
    config: String,
}

impl Preview {
    pub fn new(plan: &Plan, expected: Forecast) -> Self {
        let steps = |number| {
            let rounds = schedule::block(plan, number).into_iter().flat_map(|batch| batch.rounds);
            let step = |workload: usize, config: usize| Step {
                workload: plan.workloads[workload].name.clone(),
                config: plan.configs[config].name.clone(),
            };
            rounds
                .flat_map(|round| {
                    round.configs.into_iter().map(move |config| step(round.workload, config))
                })
                .collect()
        };
        Self {
            on: plan.on.to_string(),
            seed: plan.seed,
            workloads: plan.workloads.iter().map(|spec| spec.name.clone()).collect(),
            configs: plan
                .configs
                .iter()
                .map(|config| Entry { name: config.name.clone(), settings: config.settings() })
                .collect(),
            schedule: (0..expected.blocks.min(LISTED)).map(steps).collect(),
            expected,
            stored: plan.clone().into(),
            plan: plan.clone(),
        }
    }

    fn answer(&self) -> String {
        let Forecast { blocks, visits_per_block, seconds } = self.expected;
        let about = if matches!(self.plan.stop, Stop::Blocks(_)) { "" } else { "about " };
        let boots = if self.plan.boots() {
            format!(" and {}", counted(blocks as usize * visits_per_block, "boot"))
        } else {
            String::new()
        };
        let (workloads, configs) = (
            counted(self.workloads.len(), "workload"),
            counted(self.configs.len(), "configuration"),
        );
        let (blocks, length) = (counted(blocks as usize, "block"), rough_duration(seconds));
        let place = match &self.plan.on {
            on if on.place.is_guest => "in guests".to_owned(),
            on if on.place.is_remote => format!("on {on}"),
            _ => "on this machine".to_owned(),
        };
        let mut answer = format!(
            "This would measure {workloads} under {configs} {place}, in {about}{blocks}{boots}. That takes about {length}."
        );
        if let Some(precision) = self.plan.precision.map(number::margin) {
            answer += &format!(
                " That is the limit: the run ends once every change is known to {precision}, and says after its first blocks how long that will take."
            );
        } else if self.plan.workloads.iter().any(|spec| spec.builtin().is_none()) {
            answer += " That is a guess, since nothing was run to time your own commands.";
        }
        answer
    }

    /// The order of the first trials of a block.
    fn order(&self, steps: &[Step]) -> String {
        let name = |step: &Step| match self.workloads.len() {
            1 => step.config.to_owned(),
            _ => format!("{}/{}", step.workload, step.config),
        };
        let mut names: Vec<String> = steps.iter().take(2 * PRINTED).map(name).collect();
        names.extend((steps.len() > names.len()).then(|| "...".to_owned()));
        names.join(", ")
    }
}

impl Page for Preview {
    fn document(&self) -> Document {
        let configs = self.configs.iter().map(|Entry { name, settings }| {
            let settings =
                if settings.is_empty() { "no change".to_owned() } else { shell_join(settings) };
            format!("{name}: {settings}")
        });
        let blocks = (1..).zip(&self.schedule).take(PRINTED);
        let blocks = blocks.map(|(number, steps)| (format!("block {number}"), self.order(steps)));
        let more =
            (self.expected.blocks as usize > PRINTED).then(|| ("...".to_owned(), String::new()));
        let schedule = Table::of_pairs(blocks.chain(more));
        Document {
            verb: "run --dry-run",
            answer: vec![self.answer()],
            sections: vec![
                Section::new("Workloads", [Block::Paragraph(self.workloads.join(", "))]),
                Section::new("Configurations", [Block::List(configs.collect())]),
                // A long schedule would push the answer off the screen.
                Section {
                    is_detail: self.schedule.first().is_some_and(|steps| steps.len() > PRINTED),
                    ..Section::new(format!("Schedule (--seed {})", self.seed), [schedule.into()])
                },
            ],
            ..Document::default()
        }
    }
}
