//! Turns the name of a study, with its parameters, into the options of a plan.

use std::path::Path;

use anyhow::Result;

use super::studies::Study;
use super::{Boots, ConfigDefinition, On, PlanOptions, WorkloadRequest, file};
use crate::base::error::{unknown_name, usage};

/// The configuration that `reference=KERNEL` adds.
const OLD_KERNEL: &str = "old-kernel";
/// The memory of the guests of the PostgreSQL study at its default size. Of that size's two
/// databases, the first fits it and the second is twice as large.
const SMALL_GUEST: u64 = 512 << 20;

impl Study {
    /// The study's plan for the place that `flags` choose, with the parameters that follow its name.
    fn options(
        &self,
        params: &[(String, Vec<String>)],
        flags: &PlanOptions,
    ) -> Result<PlanOptions> {
        let mut plan = file::parse(Path::new(self.name), self.plan)?;
        let on = match &flags.on {
            Some(on) => on.clone(),
            None if self.needs_a_host => {
                return Err(usage(format!(
                    "{} reboots a real machine: add `--on ssh://root@HOST` for a spare one, or \
                     `--on reboot` for this one",
                    self.name
                )));
            }
            None if cfg!(linux) => On::parse("vm")?,
            None => On::default(),
        };
        let has_reference = self.published().any(|figure| figure.config == OLD_KERNEL);
        let mut is_original = false;
        for (key, values) in params {
            match (key.as_str(), values.join(",").as_str()) {
                ("size", size @ ("short" | "original")) => is_original = size == "original",
                ("size", other) => return Err(unknown_name("size", other, ["short", "original"])),
                ("reference", kernel) if has_reference => add_reference(&mut plan, kernel)?,
                _ => {
                    let known = ["size"].into_iter().chain(has_reference.then_some("reference"));
                    let error = unknown_name(&format!("parameter of {}", self.name), key, known);
                    return Err(usage(format!("{error} (--set changes a workload's parameter)")));
                }
            }
        }
        if !is_original {
            self.shorten(&mut plan, &on);
        }
        // A place that boots can switch the mitigations, in place of a patch between two runs.
        if plan.names == ["default"] && on.place.boots == Boots::Always {
            plan.names.insert(0, "off".to_owned());
        }
        // The study of a host and its guest gave that guest one CPU.
        let is_wanted = |name| flags.names.is_empty() || flags.names.contains(name);
        let wanted = plan.definitions.iter().filter(|config| is_wanted(&config.name));
        if wanted.flat_map(|config| &config.settings).any(|(key, _)| key == "guest") {
            plan.guest.vcpus = Some(1);
        }
        Ok(PlanOptions { on: Some(on), has_short_names: true, ..plan })
    }

    fn shorten(&self, plan: &mut PlanOptions, on: &On) {
        plan.blocks = Some(self.blocks);
        for request in &mut plan.workloads {
            let WorkloadRequest::Named { name, params } = request else { continue };
            for (_, key, values) in self.shorter.iter().filter(|(workload, ..)| workload == name) {
                params.push(((*key).to_owned(), values.iter().map(|&it| it.to_owned()).collect()));
            }
            if name == "pgbench" && on.place.is_guest {
                plan.guest.memory = Some(SMALL_GUEST);
            }
        }
    }
}

/// Makes `kernel` the baseline, booted as the plan's first configuration is.
fn add_reference(plan: &mut PlanOptions, kernel: &str) -> Result<()> {
    let mut reference = ConfigDefinition::parse(&format!("{OLD_KERNEL}:kernel={kernel}"))?;
    reference.settings.extend(plan.definitions[0].settings.iter().cloned());
    plan.definitions.insert(0, reference);
    plan.names.insert(0, OLD_KERNEL.to_owned());
    Ok(())
}

/// Takes a study out of the workloads that `flags` name, and returns its plan.
pub fn take_from(flags: &mut PlanOptions) -> Result<Option<PlanOptions>> {
    let as_study = |request: &WorkloadRequest| match request {
        WorkloadRequest::Named { name, params } => Some((Study::find(name)?, params.clone())),
        WorkloadRequest::Own { .. } => None,
    };
    let studies = Vec::from_iter(flags.workloads.iter().filter_map(as_study));
    flags.workloads.retain(|request| as_study(request).is_none());
    match studies.as_slice() {
        [] => Ok(None),
        [(study, params)] => study.options(params, flags).map(Some),
        _ => Err(usage("each study has configurations of its own: run one at a time")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Plan;
    use crate::plan::studies::STUDIES;
    use crate::state::State;

    fn plan(text: &str, on: Option<&str>) -> Result<Plan> {
        let mut flags = PlanOptions {
            workloads: text.split(' ').map(WorkloadRequest::parse).collect::<Result<_>>()?,
            on: on.map(On::parse).transpose()?,
            ..PlanOptions::default()
        };
        let study = take_from(&mut flags)?.unwrap_or_default();
        flags.or(study).resolve(&State::default())
    }

    fn config_names(plan: &Plan) -> Vec<&str> {
        plan.configs.iter().map(|config| config.name.as_str()).collect()
    }

    #[test]
    fn every_published_figure_has_a_workload_and_a_configuration_in_its_plan() {
        for study in &STUDIES {
            let reference = if study.name == "study-3" { ":reference=4.9.0" } else { "" };
            let plan = plan(&format!("{}{reference}", study.name), Some("reboot")).unwrap();
            assert_eq!(plan.study.as_deref(), Some(study.name));
            for figure in study.published() {
                let mut builtins = plan.workloads.iter().filter_map(|spec| spec.builtin());
                let is_planned = builtins.any(|(entry, args)| {
                    let mut parameters = figure.conditions().filter(|it| it.0 != "fits-in-memory");
                    entry.name == figure.workload
                        && parameters.all(|(key, value)| args.optional(key) == Some(value))
                });
                assert!(is_planned && plan.config(figure.config).is_some(), "{figure:?}");
            }
        }
    }

    #[test]
    fn the_original_size_is_that_of_the_example_file() {
        let has = |text, part| {
            plan(text, Some("vm")).unwrap().workloads.iter().any(|spec| spec.name.contains(part))
        };
        assert!(has("study-3:size=original", "scale=9000") && !has("study-3", "scale=9000"));
        assert!(has("study-3", "pgbench:mode=read,scale=12") && !has("study-3", "clients"));
        assert!(has("study-2:size=original", "files=100000") && !has("study-2", "files=100000"));
    }

    #[test]
    fn a_reference_kernel_becomes_the_baseline() {
        let plan = plan("study-3:reference=4.9.0", Some("ssh://host")).unwrap();
        assert_eq!(config_names(&plan), ["old-kernel", "none", "pti", "ibrs", "ibpb", "all"]);
        let [old, new] = [0, 1].map(|index| &plan.configs[index].machine.boot);
        assert_eq!((old.kernel.as_deref(), &old.params), (Some("4.9.0"), &new.params));
    }

    #[test]
    fn before_and_after_is_one_run_only_where_the_mitigations_can_be_switched() {
        assert_eq!(config_names(&plan("study-2", Some("vm")).unwrap()), ["off", "default"]);
        assert_eq!(config_names(&plan("study-2", Some("local")).unwrap()), ["default"]);
    }

    #[test]
    fn mistakes_are_named() {
        let error = |text| plan(text, Some("vm")).unwrap_err().to_string();
        assert!(error("study1").contains("did you mean `study-1`"));
        assert!(error("study-3:size=orignal").contains("did you mean `original`"));
        assert!(error("study-3:scale=1").contains("--set"));
        assert!(error("study-1:reference=4.9.0").contains("parameter of study-1"));
        assert!(error("study-1 study-5").contains("one at a time"));
    }
}
