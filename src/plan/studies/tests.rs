use super::*;
use crate::plan::Plan;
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
