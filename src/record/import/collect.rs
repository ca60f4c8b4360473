//! Gathers imported values into a run.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::names::Names;
use super::{ImportOptions, quoted, units};
use crate::base::parse::units::is_relative;
use crate::record::{Check, Column, ConfigCheck, Machine, Run, Skip, Source};
use crate::state::State;
use crate::workload::{Better, Series};

/// The machine name for a file that does not name its machine.
pub const UNKNOWN_MACHINE: &str = "unknown machine";
/// The configuration name for a file that holds only one configuration.
pub const ONLY_CONFIG: &str = "default";

const MOST_SERIES: usize = 500_000;

/// What a value is a measurement of.
#[derive(Debug, Clone, Copy)]
pub struct SeriesKey<'a> {
    pub machine: &'a str,
    pub workload: &'a str,
    pub metric: &'a str,
    pub config: &'a str,
    pub unit: &'a str,
    pub better: Option<Better>,
}

impl Default for SeriesKey<'_> {
    fn default() -> Self {
        let (machine, config) = (UNKNOWN_MACHINE, ONLY_CONFIG);
        Self { machine, workload: "", metric: "value", config, unit: "", better: None }
    }
}

impl<'a> SeriesKey<'a> {
    /// For a file that holds one configuration of one machine.
    pub fn new(workload: &'a str, metric: &'a str, unit: &'a str, better: Better) -> Self {
        Self { workload, metric, unit, better: Some(better), ..Self::default() }
    }
}

/// The values collected for one [`SeriesKey`]. Each value is one trial.
#[derive(Default)]
pub struct Samples {
    /// The ids of the machine, workload, metric and configuration, in that order.
    ids: [usize; 4],
    /// An index into [`Collector::scales`].
    scale: usize,
    /// The unit that the last value came in, and its factor to the metric's unit.
    given: Option<(String, f64)>,
    samples: Vec<f64>,
    blocks: Vec<u32>,
    pub facts: BTreeMap<String, String>,
}

/// The unit and direction that all the values of one workload's metric share.
#[derive(Default)]
struct MetricUnit {
    unit: String,
    /// True if some values came without a unit. They take the unit of the other values, unless that
    /// is a percentage.
    has_plain_numbers: bool,
    better: Option<Better>,
}

pub struct Collector {
    names: [Names; 4],
    values: Vec<Samples>,
    value_index: HashMap<[u32; 4], usize>,
    /// The index of the values that were asked for last. The next request is usually for the same
    /// index or the one after it, which saves a hash lookup.
    last: usize,
    scales: Vec<MetricUnit>,
    scale_index: HashMap<[usize; 2], usize>,
    /// The machine state that the file describes, by the ids of the machine and configuration.
    states: HashMap<[usize; 2], State>,
    pub warnings: Vec<String>,
    pub skipped: Vec<Skip>,
    /// Runs that failed. They give no value, and a gate does not pass them.
    pub failures: Vec<Skip>,
}

impl Samples {
    /// Adds a value, which must be in the unit of the key last passed to [`Collector::values`] for
    /// this series. A value that is not finite, or is beyond ±1e100, is an error.
    pub fn push(&mut self, value: f64, block: Option<u32>) -> Result<(), String> {
        let value = value * self.given.as_ref().map_or(1.0, |(_, factor)| *factor);
        if !value.is_finite() || value.abs() > 1e100 {
            return Err("a value is beyond ±1e100, or is not a number".to_owned());
        }
        self.samples.push(value);
        self.blocks.extend(block);
        Ok(())
    }
}

impl Collector {
    /// If `typed` is true, names that differ only in case or spacing count as the same name.
    pub fn new(typed: bool) -> Self {
        let limits = [
            ("machines", 100_000),
            ("workloads", 100_000),
            ("metrics", 1000),
            ("configurations", 1000),
        ];
        Self {
            names: limits.map(|(kind, limit)| Names::new(kind, limit, typed)),
            values: Vec::new(),
            value_index: HashMap::new(),
            last: 0,
            scales: Vec::new(),
            scale_index: HashMap::new(),
            states: HashMap::new(),
            warnings: Vec::new(),
            skipped: Vec::new(),
            failures: Vec::new(),
        }
    }

    /// Notes a cell with no value. Its configuration keeps its place, so it stays the baseline.
    pub fn missing(&mut self, key: &SeriesKey) -> Result<(), String> {
        self.place(key).map(drop)
    }

    pub fn add(
        &mut self,
        key: &SeriesKey,
        samples: impl IntoIterator<Item = f64>,
    ) -> Result<(), String> {
        let mut samples = samples.into_iter().peekable();
        if key.workload.is_empty() && samples.peek().is_some() {
            return Err("a result has no name".to_owned());
        }
        samples.try_for_each(|sample| self.values(key)?.push(sample, None))
    }

    /// Leaves out each metric whose baseline has only empty cells, with a warning. A metric is
    /// compared with the first configuration that has it, so its changes would otherwise be
    /// mistaken for changes from the baseline.
    pub fn guard_baselines(&mut self, options: &ImportOptions) {
        let filled = || self.values.iter().filter(|values| !values.samples.is_empty());
        let used: BTreeSet<usize> = filled().map(|values| values.ids[3]).collect();
        let Some(&usual) = used.first().filter(|_| !options.one_side && !options.has_baseline)
        else {
            return;
        };
        let metric = |values: &Samples| [values.ids[0], values.ids[1], values.ids[2]];
        let mut configs: BTreeMap<_, Vec<(usize, bool)>> = BTreeMap::new();
        for values in self.values.iter().filter(|values| used.contains(&values.ids[3])) {
            configs
                .entry(metric(values))
                .or_default()
                .push((values.ids[3], values.samples.is_empty()));
        }
        // With one configuration there is nothing to compare.
        configs.retain(|_, configs| configs.iter().filter(|(_, is_gap)| !is_gap).count() > 1);
        let firsts =
            configs.into_iter().filter_map(|(ids, all)| Some((ids, all.into_iter().min()?)));
        let (gaps, moved): (BTreeMap<_, _>, BTreeMap<_, _>) = firsts
            .filter(|(_, first)| *first != (usual, false))
            .partition(|(_, (_, is_gap))| *is_gap);

        let name = |kind: usize, id| quoted(self.names[kind].spelling(id));
        if usual > 0 && used.len() > 1 {
            let (first, usual) = (name(3, 0), name(3, usual));
            self.warnings.push(format!("{first} has no value at all, so the baseline is {usual}."));
        }
        for (metrics, left_out) in [(&gaps, true), (&moved, false)] {
            let Some((&[machine, workload, _], &(config, _))) = metrics.first_key_value() else {
                continue;
            };
            let mut which = name(1, workload);
            if self.names[0].spelling(machine) != UNKNOWN_MACHINE {
                which += &format!(" on {}", name(0, machine));
            }
            let more = match metrics.len() - 1 {
                0 => String::new(),
                count => format!(" (and likewise {count} more)"),
            };
            let (config, usual) = (name(3, config), name(3, usual));
            self.warnings.push(match left_out {
                true => format!("{which} has no value for its baseline {config}, and is left out{more}; --baseline names another."),
                false => format!("{which} lacks {usual}, so its baseline is {config}{more}."),
            });
        }
        let left_out = self.values.iter_mut().filter(|values| gaps.contains_key(&metric(values)));
        left_out.for_each(|values| values.samples.clear());
    }

    pub fn describe(&mut self, machine: &str, config: &str, state: State) -> Result<(), String> {
        self.states.insert([self.names[0].id(machine)?, self.names[3].id(config)?], state);
        Ok(())
    }

    /// The index of the values of `key`, which are added if they are new.
    fn place(&mut self, key: &SeriesKey) -> Result<usize, String> {
        let [machines, workloads, metrics, configs] = &mut self.names;
        let ids = [
            machines.id(key.machine)?,
            workloads.id(key.workload)?,
            metrics.id(key.metric)?,
            configs.id(key.config)?,
        ];
        let is = |at: &usize| self.values.get(*at).is_some_and(|values| values.ids == ids);
        let index = [self.last, self.last + 1].into_iter().find(is).unwrap_or_else(|| {
            *self.value_index.entry(ids.map(|id| id as u32)).or_insert(self.values.len())
        });
        self.last = index;
        if index == self.values.len() {
            if index >= MOST_SERIES {
                return Err(format!(
                    "there are more than {MOST_SERIES} measurements, which is the limit"
                ));
            }
            let scale = *self.scale_index.entry([ids[1], ids[2]]).or_insert(self.scales.len());
            self.scales.resize_with(self.scale_index.len(), MetricUnit::default);
            self.values.push(Samples { ids, scale, ..Samples::default() });
        }
        Ok(index)
    }

    pub fn values(&mut self, key: &SeriesKey) -> Result<&mut Samples, String> {
        let index = self.place(key)?;
        let values = &mut self.values[index];
        let scale = &mut self.scales[values.scale];
        if values.given.as_ref().is_none_or(|(unit, _)| unit != key.unit) {
            if scale.unit.is_empty() {
                scale.unit = units::canonical(key.unit).to_owned();
            }
            scale.has_plain_numbers |= key.unit.is_empty();
            if scale.has_plain_numbers && is_relative(&scale.unit) {
                return Err(format!(
                    "{} has both plain numbers and ones in {}: remove those that are changes, or \
                     name the columns to read with --columns",
                    quoted(key.workload),
                    quoted(&scale.unit)
                ));
            }
            let factor = units::factor(key.unit, &scale.unit).ok_or_else(|| {
                let [name, now, before] = [key.workload, key.unit, &scale.unit].map(quoted);
                format!(
                    "{name} is in {now} here and in {before} elsewhere: convert one, or tell \
                     them apart in a `metric` column"
                )
            })?;
            values.given = Some((key.unit.to_owned(), factor));
        }
        match (scale.better, key.better) {
            (Some(before), Some(now)) if before != now => {
                return Err(format!(
                    "{} is marked both as better when higher and as better when lower",
                    quoted(key.workload)
                ));
            }
            (None, now) => scale.better = now,
            _ => {}
        }
        Ok(values)
    }

    pub fn is_empty(&self) -> bool {
        self.values.iter().all(|values| values.samples.is_empty())
    }

    /// `asked` is the direction of the metrics for which the file gives none.
    pub fn finish(mut self, asked: Option<Better>) -> Run {
        let [machines, workloads, metrics, configs] =
            self.names.map(|names| names.finish(&mut self.warnings));
        self.values.retain(|values| !values.samples.is_empty());
        let mut run = Run { warnings: self.warnings, skipped: self.skipped, ..Run::default() };
        (run.failures, run.complete) = (self.failures, true);

        let mut used = vec![false; configs.len()];
        let mut places = HashMap::new();
        for values in self.values {
            let [machine, workload, metric, config] = values.ids;
            used[config] = true;
            let state = self.states.get(&[machine, config]);
            let place = *places.entry((machine, state.map(|_| config))).or_insert_with(|| {
                let (name, state) = (machines[machine].clone(), state.cloned());
                run.machines.push(Machine { name, source: Source::Imported, state, host: None });
                run.machines.len() - 1
            });
            let MetricUnit { unit, better, .. } = &self.scales[values.scale];
            let paired = values.blocks.len() == values.samples.len();
            let series = Series {
                better: better.or(asked),
                ..Series::new(&metrics[metric], unit, Better::Lower, values.samples)
            };
            run.columns.push(Column {
                workload: workloads[workload].clone(),
                config: configs[config].clone(),
                machine: place,
                series,
                blocks: if paired { values.blocks } else { Vec::new() },
                means: Vec::new(),
                times: Vec::new(),
                facts: values.facts,
            });
        }
        for (name, used) in configs.into_iter().zip(used) {
            if used {
                run.configs.push(ConfigCheck { name, check: Check::Unverified, reason: None });
            } else {
                run.skipped.push(Skip { name, reason: "the file has no value for it".to_owned() });
            }
        }
        run
    }
}
