//! What the user asked for, from flags and a file, and the defaults that make it a plan.

use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::auto::trust;
use super::configs::{self, ConfigDefinition, depends_on_machine};
use super::studies::Study;
use super::typed::{self, Scalar, parse_blocks};
use super::workloads::{self, ParamLists, WorkloadRequest};
use super::{
    Accel, Boot, Boots, Config, Copies, GuestOptions, MachineConfig, MachineOptions, On, Plan,
    Stop, auto,
};
use crate::base::error::{unknown_name, usage};
use crate::base::units::{parse_duration, parse_precision};
use crate::base::user;
use crate::state::State;
use crate::workload::rule::Rule;
use crate::workload::{Better, Spec, SpecKind, app};

const TIMEOUT: Duration = Duration::from_secs(600);
/// The fewest blocks in a run with `--fail-above`. A gate can rarely decide from fewer, so these
/// are taken even if they exceed the budget.
const FEWEST_GATED_BLOCKS: u32 = 5;

/// The options that are both a flag of `spectax run` and a key of a plan file are declared here
/// once. The command line and the file each fill in the skipped fields in a way of their own.
#[derive(Debug, Clone, Default, clap::Args, Deserialize, JsonSchema)]
#[command(about = None, long_about = None)]
#[serde(default)]
pub struct PlanOptions {
    /// Where to run: local, vm, reboot or ssh://HOST [default: local, or vm for a study]
    ///
    /// `local` uses this machine in its present boot. `vm` boots a QEMU guest for each set of
    /// kernel parameters. `reboot` reboots this machine. `ssh://[USER@]HOST[:PORT]` uses another
    /// machine, and reboots it if a configuration needs that.
    #[arg(long, value_name = "PLACE", value_parser = On::parse)]
    #[serde(deserialize_with = "typed::on")]
    #[schemars(with = "Option<String>")]
    #[arg(help_heading = "What to compare")]
    pub on: Option<On>,
    /// How long to measure, such as 30s [default: depends on the workloads]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with = "blocks")]
    #[serde(deserialize_with = "typed::duration")]
    #[schemars(with = "Option<Scalar>")]
    #[arg(help_heading = "How to measure")]
    pub budget: Option<Duration>,
    /// The number of blocks to run, in place of a time budget.
    ///
    /// A block measures every workload once under every configuration.
    #[arg(long, value_name = "N", value_parser = parse_blocks)]
    #[serde(deserialize_with = "typed::blocks")]
    #[schemars(with = "Option<std::num::NonZeroU32>")]
    #[arg(help_heading = "How to measure")]
    pub blocks: Option<u32>,
    /// Measure until every change is known to within this, such as 1%.
    ///
    /// A budget or a number of blocks is then an upper limit.
    #[arg(long, value_name = "PERCENT", value_parser = parse_precision)]
    #[serde(deserialize_with = "typed::precision")]
    #[schemars(with = "Option<String>")]
    #[arg(help_heading = "How to measure")]
    pub precision: Option<f64>,
    /// The seed for the random order of the trials [default: random]
    #[arg(long, value_name = "N")]
    #[arg(hide_short_help = true, help_heading = "How to measure")]
    pub seed: Option<u64>,
    /// The longest that one trial may take [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    #[serde(deserialize_with = "typed::duration")]
    #[schemars(with = "Option<Scalar>")]
    #[arg(hide_short_help = true, help_heading = "How to measure")]
    pub timeout: Option<Duration>,
    /// The CPU that microbenchmarks run on [default: the last performance core]
    #[arg(long, value_name = "CPU")]
    #[arg(hide_short_help = true, help_heading = "How to measure")]
    pub pin: Option<usize>,
    /// Run this many copies of each workload at once, to measure throughput at saturation. `all`
    /// runs one for each CPU
    #[arg(long, value_name = "N|all", value_parser = Copies::parse)]
    #[serde(deserialize_with = "typed::copies")]
    #[schemars(with = "Option<Scalar>")]
    #[arg(hide_short_help = true, help_heading = "How to measure")]
    pub copies: Option<Copies>,
    /// With `--configs auto`: also measure each mitigation with all the others off
    #[arg(long)]
    #[serde(skip)]
    #[arg(hide_short_help = true, help_heading = "What to compare")]
    pub alone: bool,
    /// The configurations that the others are compared with, if not the first
    #[arg(skip)]
    pub baselines: Vec<String>,
    /// The study that this plan repeats, such as "study-1", whose figures the report then shows
    #[arg(skip)]
    pub study: Option<String>,
    /// Whether the names of swept workloads leave out the parameters that they all share.
    #[arg(skip)]
    #[serde(skip)]
    pub has_short_names: bool,
    #[arg(skip)]
    pub machine: MachineOptions,
    #[arg(skip)]
    #[serde(skip)]
    pub guest: GuestOptions,
    #[arg(skip)]
    #[serde(skip)]
    pub workloads: Vec<WorkloadRequest>,
    #[arg(skip)]
    #[serde(skip)]
    pub overrides: ParamLists,
    /// The configurations to run, in order.
    #[arg(skip)]
    #[serde(skip)]
    pub names: Vec<String>,
    #[arg(skip)]
    #[serde(skip)]
    pub definitions: Vec<ConfigDefinition>,
    /// True if `--fail-above` will judge the run.
    #[arg(skip)]
    #[serde(skip)]
    pub is_gated: bool,
    /// Whether higher or lower is better, for the named metric, or without a name for all metrics
    /// that have no direction.
    #[arg(skip)]
    #[serde(skip)]
    pub directions: Vec<(Option<String>, Better)>,
    /// Pairs of a metric's name and its unit.
    #[arg(skip)]
    #[serde(skip)]
    pub units: Vec<(String, String)>,
}

impl PlanOptions {
    /// Fills the options that the command line did not set from those of a plan file.
    pub fn or(self, file: Self) -> Self {
        fn either<T>(flags: Vec<T>, file: Vec<T>) -> Vec<T> {
            if flags.is_empty() { file } else { flags }
        }
        // --configs may leave out one of the file's baselines, which is then dropped.
        let left_out = |name: &String| {
            !self.names.is_empty() && !self.names.contains(name) && file.names.contains(name)
        };
        let file_baselines =
            file.baselines.iter().filter(|name| !left_out(name)).cloned().collect();
        let mut names = either(self.names, file.names);
        let listed = names.len();
        for ConfigDefinition { name, .. } in &self.definitions {
            if !names
                .iter()
                .any(|listed| listed == name || listed.split('+').any(|part| part == name))
            {
                names.push(name.clone());
            }
        }
        // A single --config, threat model or name of `auto` is compared with `default`.
        let definitions = [file.definitions, self.definitions].concat();
        if names.len() == 1 && (listed == 0 || depends_on_machine(&names[0], &definitions)) {
            names.insert(0, "default".into());
        }
        let length_given = self.budget.is_some() || self.blocks.is_some();
        Self {
            workloads: [file.workloads, self.workloads].concat(),
            names,
            definitions,
            on: self.on.or(file.on),
            guest: GuestOptions {
                kernel: self.guest.kernel.or(file.guest.kernel),
                accel: self.guest.accel.or(file.guest.accel),
                cpu: self.guest.cpu.or(file.guest.cpu),
                vcpus: self.guest.vcpus.or(file.guest.vcpus),
                memory: self.guest.memory.or(file.guest.memory),
            },
            machine: self.machine.or(file.machine),
            budget: if length_given { self.budget } else { file.budget },
            blocks: if length_given { self.blocks } else { file.blocks },
            precision: self.precision.or(file.precision),
            seed: self.seed.or(file.seed),
            timeout: self.timeout.or(file.timeout),
            pin: self.pin.or(file.pin),
            study: self.study.or(file.study),
            has_short_names: self.has_short_names || file.has_short_names,
            copies: self.copies.or(file.copies),
            baselines: either(self.baselines, file_baselines),
            ..self
        }
    }

    /// Whether the configurations have to be derived from the target's state.
    pub fn is_auto(&self) -> bool {
        self.has_auto() || self.names.iter().any(|name| depends_on_machine(name, &self.definitions))
    }

    fn has_auto(&self) -> bool {
        self.names.iter().any(|name| is_auto(name))
    }

    /// What `auto+NAME` adds to every derived configuration: the guest that the workloads run in.
    fn guest_of_auto(&self) -> Result<Option<Config>> {
        let mut named = self.names.iter().filter(|name| is_auto(name));
        let (Some(name), None) = (named.next(), named.next()) else {
            return Err(usage("`auto` is listed twice: a run has one breakdown"));
        };
        let rest: Vec<&str> = name.split('+').filter(|part| part.trim() != "auto").collect();
        if rest.is_empty() {
            return Ok(None);
        }
        let config = configs::resolve(&[rest.join("+")], &self.definitions)?.remove(0);
        let MachineConfig { boot, switches, guest } = &config.machine;
        if guest.is_none() || *boot != Boot::default() || !switches.is_empty() {
            return Err(usage(format!(
                "`auto` combines only with a guest on the machine as it is, as in auto+guest, and `{}` is not such a guest",
                config.name
            )));
        }
        Ok(Some(config))
    }

    /// The plan for a target in `state`.
    pub fn resolve(&self, state: &State) -> Result<Plan> {
        let on = self.on.clone().unwrap_or_default();
        let quick = [WorkloadRequest::parse("quick")?];
        let wanted = if self.workloads.is_empty() { &quick } else { self.workloads.as_slice() };
        let mut workloads = workloads::expand(wanted, &self.overrides, &state.active())?;
        if self.has_short_names {
            workloads::shorten_names(&mut workloads);
        }
        self.describe_metrics(&mut workloads)?;
        let mut configs = self.configs(&on, state, &workloads)?;
        configs.iter().try_for_each(|config| configs::check_place(config, &on))?;
        configs.iter_mut().for_each(|config| trust::fit(config, state));
        if let Some(name) = &self.study {
            Study::find(name).ok_or_else(|| unknown_name("study", name, Study::names()))?;
            // A study names what its own CPU had, such as IBRS, and another CPU may lack that.
            configs.iter_mut().skip(1).for_each(|config| config.optional = true);
        }
        if let Some(config) = configs.iter().find(|config| config.process.command.is_some())
            && let Some(spec) =
                workloads.iter().find(|spec| !matches!(spec.kind, SpecKind::Command { .. }))
        {
            return Err(usage(format!(
                "`{}` replaces a command of your own, but `{}` is not such a command: measure them in two runs",
                config.name, spec.name
            )));
        }
        let names = || configs.iter().map(|config| config.name.as_str());
        if let Some(name) = self
            .baselines
            .iter()
            .find(|name| !self.has_auto() && names().all(|known| known != *name))
        {
            return Err(unknown_name("baseline", name, names()));
        }
        if self.precision.is_some() && configs.len() < 2 && !self.is_auto() {
            return Err(usage(
                "--precision applies to the change between configurations: give two configurations or more",
            ));
        }
        let has_guests =
            on.place.is_guest || configs.iter().any(|config| config.machine.guest.is_some());
        if !has_guests && self.guest != GuestOptions::default() {
            return Err(usage(
                "--kernel, --accel, --cpu, --vcpus and --memory are for guests: add --on vm",
            ));
        }
        let slowest = workloads.iter().map(Spec::seconds).fold(0.0, f64::max);
        let cpus = match on.place {
            place if place.is_guest => Some(self.guest.cpus(&workloads).into()),
            place if place.is_remote => state.cpu.count.map(|count| count as u64),
            _ => Some(app::cpus()),
        };
        let is_app = |spec: &Spec| spec.builtin().is_some() && !spec.is_probe();
        let mut plan = Plan {
            on,
            cpus: cpus.filter(|_| workloads.iter().any(is_app)),
            guest: self.guest.clone(),
            machine: self.machine.clone(),
            seed: self.seed.unwrap_or_else(fresh_seed),
            timeout: self.timeout.unwrap_or(TIMEOUT.max(Duration::from_secs_f64(slowest * 3.0))),
            pin: self.pin,
            precision: self.precision,
            baselines: self.baselines.clone(),
            study: self.study.clone(),
            workloads,
            configs,
            ..Plan::default()
        };
        if self.alone && plan.baselines.is_empty() && plan.config("bare").is_some() {
            plan.baselines = vec!["default".into(), "bare".into()];
        }
        self.copies.map(|copies| copies.add_to(&mut plan, cpus, state)).transpose()?;
        plan.make_paths_absolute()?;
        plan.stop = match (self.blocks, self.budget) {
            (Some(blocks), _) => Stop::Blocks(blocks),
            (None, Some(time)) => Stop::Budget { time, least: 1 },
            (None, None) => default_stop(&plan),
        };
        if let (Stop::Budget { least, .. }, true) = (&mut plan.stop, self.is_gated) {
            *least = FEWEST_GATED_BLOCKS.max(*least);
        }
        Ok(plan)
    }

    /// Puts the flags' directions and units into the plan, and so into every later report.
    fn describe_metrics(&self, workloads: &mut [Spec]) -> Result<()> {
        let mut rules: Vec<&mut Rule> = workloads.iter_mut().flat_map(Spec::rules_mut).collect();
        let named = self.directions.iter().filter_map(|(name, _)| name.as_ref());
        for name in named.chain(self.units.iter().map(|(name, _)| name)) {
            if rules.iter().all(|rule| rule.name != *name) {
                return Err(unknown_name(
                    "metric of your own",
                    name,
                    rules.iter().map(|rule| &*rule.name),
                ));
            }
        }
        for rule in &mut rules {
            let direction = |name: Option<&String>| {
                self.directions
                    .iter()
                    .rfind(|(given, _)| given.as_ref() == name)
                    .map(|(_, better)| *better)
            };
            rule.better = direction(Some(&rule.name)).or(rule.better).or(direction(None));
            if let Some((_, unit)) = self.units.iter().rfind(|(name, _)| *name == rule.name) {
                rule.unit.clone_from(unit);
            }
        }
        Ok(())
    }

    fn configs(&self, on: &On, state: &State, workloads: &[Spec]) -> Result<Vec<Config>> {
        if self.alone && !self.has_auto() {
            return Err(usage("--alone needs --configs auto"));
        }
        if self.names.is_empty() {
            return configs::defaults(on, state);
        }
        let definitions = configs::with_derived(&self.names, &self.definitions, state);
        if !self.has_auto() {
            return configs::resolve(&self.names, &definitions);
        }
        let in_guest = self.guest_of_auto()?;
        let guests = match in_guest.is_some() || workloads.iter().any(Spec::runs_a_guest) {
            true if on.place.is_guest => auto::Guests::Nested,
            true => auto::Guests::OfRealMachine,
            false => auto::Guests::None,
        };
        let scope = match on.place.boots {
            // RHEL 7 can switch without a reboot, which is far quicker.
            Boots::Never | Boots::IfNeeded if state.switches.contains_key("pti_enabled") => {
                auto::Scope::Runtime
            }
            Boots::Never if guests != auto::Guests::None => auto::Scope::Runtime,
            Boots::Never => auto::Scope::Process,
            _ => auto::Scope::Boot,
        };
        let mut all = auto::propose_for(guests, state, scope, self.alone);
        all.extend(auto::smt::rows(state, on, self.copies.is_some(), user::is_root()));
        if let Some(in_guest) = &in_guest {
            // A process switch would be the guest's, and no mitigation of the host's.
            all.retain(|config| config.process == Default::default());
            for config in &mut all {
                config.machine.guest.clone_from(&in_guest.machine.guest);
                config.process.clone_from(&in_guest.process);
            }
        }
        // As with a preset, the user's own definition of a name is the one that counts.
        all.retain(|config| !configs::defined(&self.definitions, &config.name));
        let others =
            self.names.iter().filter(|name| !is_auto(name) && all.iter().all(|c| c.name != **name));
        // The baseline comes first, since `control` repeats it.
        let baseline = in_guest.map_or("default".to_owned(), |config| config.name + "+default");
        let others: Vec<String> = [baseline].into_iter().chain(others.cloned()).collect();
        all.extend(configs::resolve(&others, &definitions)?.into_iter().skip(1));
        Ok(all)
    }
}

fn is_auto(name: &str) -> bool {
    name.split('+').any(|part| part.trim() == "auto")
}

/// A random seed, which is kept short so that it is easy to type again.
fn fresh_seed() -> u64 {
    use std::hash::BuildHasher;
    std::collections::hash_map::RandomState::new().hash_one(std::process::id()) % 1_000_000_000
}

fn default_stop(plan: &Plan) -> Stop {
    let budget =
        |seconds: f64, least| Stop::Budget { time: Duration::from_secs_f64(seconds), least };
    if plan.precision.is_some() {
        return budget(if plan.boots() { 3600.0 } else { 600.0 }, 5);
    }
    if plan.boots() {
        return if plan.on.place.is_guest && plan.is_breakdown() {
            // Emulation shows only which code runs, and its guests boot several at a time.
            budget(if plan.guest.accel == Some(Accel::Tcg) { 100.0 } else { 360.0 }, 5)
        } else {
            Stop::Blocks(5)
        };
    }
    let is_sliced = |spec: &&Spec| spec.is_probe() && spec.copies.is_none();
    let probes = plan.workloads.iter().filter(is_sliced).count() as f64;
    let commands =
        plan.workloads.iter().filter(|spec| matches!(spec.kind, SpecKind::Command { .. })).count()
            as f64;
    let programs: f64 =
        plan.workloads.iter().filter(|spec| !is_sliced(spec)).map(Spec::seconds).sum();
    let for_probes = (2.0 * probes).min(15.0).max(probes / 2.0);
    let for_programs = (6.0 * programs * plan.configs.len() as f64).min(200.0).max(10.0 * commands);
    budget(for_probes + for_programs, if programs > 5.0 { 3 } else { 5 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_replaces_the_derived_configuration_of_its_name() {
        let definitions = vec![ConfigDefinition::parse("bare:boot=mitigations=off").unwrap()];
        let flags =
            PlanOptions { names: vec!["auto".into()], definitions, ..PlanOptions::default() };
        let options = flags.or(PlanOptions { on: On::parse("vm").ok(), ..PlanOptions::default() });
        let plan = options.resolve(&crate::state::samples::boot("6.12_epyc_default")).unwrap();
        assert_eq!(plan.config("bare").unwrap().settings(), ["boot=mitigations=off"]);
    }

    #[test]
    fn a_resumed_run_names_the_options_that_it_does_not_take_up() {
        let (state, none) = (State::default(), PlanOptions::default);
        let first = PlanOptions { timeout: Some(TIMEOUT * 2), pin: Some(1), ..none() };
        let plan = first.resolve(&state).unwrap();
        assert!(
            plan.ignored_options(&first).is_empty() && plan.ignored_options(&none()).is_empty()
        );
        let machine = MachineOptions { boot_timeout: "1h".parse().ok(), ..Default::default() };
        for other in [
            PlanOptions { timeout: Some(TIMEOUT), ..none() },
            PlanOptions { pin: Some(0), ..none() },
            PlanOptions { machine, ..none() },
        ] {
            assert!(plan.agrees_with(&other, &state).unwrap(), "{other:?}");
            assert_eq!(plan.ignored_options(&other).len(), 1, "{other:?}");
        }
    }
}
