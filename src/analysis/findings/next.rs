//! What a run did not measure, and the commands that would.

use crate::analysis::{Report, Suggestion, Verdict};
use crate::base::text::{counted, listed, shell_join};
use crate::base::units::rough_duration;
use crate::plan::{Accel, Plan};
use crate::record::Run;
use crate::target::route::Route;
use crate::workload::{Spec, SpecKind};

/// These arguments as a command line, without the options that direct its output.
pub fn repeatable(arguments: &[String]) -> Option<String> {
    rewritten(arguments, &[], &[])
}

/// Like [`repeatable`], also without the options in `drop`, which all take a value, and with `add`.
pub(super) fn rewritten(arguments: &[String], drop: &[&str], add: &[&str]) -> Option<String> {
    let (options, command) = arguments
        .split_at(arguments.iter().position(|word| word == "--").unwrap_or(arguments.len()));
    let always = ["-o", "--output", "--format", "--runs"];
    let mut words = vec!["spectax"];
    let mut given = options.iter().map(String::as_str);
    while let Some(word) = given.next() {
        let (name, has_value) =
            word.split_once('=').map_or((word, false), |(name, _)| (name, true));
        if drop.contains(&name) || always.contains(&name) {
            given.by_ref().take(usize::from(!has_value)).for_each(std::mem::drop);
        // Whoever runs the command again must be asked for consent again.
        } else if word != "--yes" && !word.starts_with("-o") {
            words.push(word);
        }
    }
    (words.len() > 1).then(|| {
        shell_join(
            words.into_iter().chain(add.iter().copied()).chain(command.iter().map(String::as_str)),
        )
    })
}

/// The command that makes the same trials in the same order.
pub fn repeat(run: &Run) -> Option<String> {
    rewritten(&run.command, &["--seed"], &["--seed", &run.plan.as_ref()?.seed.to_string()])
}

/// Whether a plan measures a host's own mitigations, which its guests cannot switch.
pub fn is_about_host(plan: &Plan) -> bool {
    plan.is_breakdown_of_host() || plan.workloads.iter().any(Spec::runs_a_guest)
}

/// The next steps after `run`. `route` is how its machine can be booted, if that is known.
pub fn suggestions(run: &Run, report: &Report, route: Option<&Route>) -> Vec<Suggestion> {
    let Some(plan) = run.plan.as_ref().filter(|_| !run.trials.is_empty()) else {
        return Vec::new();
    };
    let mut all = Vec::new();
    let mut suggest = |what: String, command: Option<String>| {
        all.extend(command.map(|command| Suggestion { what, command }))
    };
    let main = || report.comparisons.iter().filter(|row| row.main);
    let mut more: Vec<f64> = main().filter_map(|row| row.more_seconds).collect();
    more.sort_by(f64::total_cmp);
    if let Some(typical) = more.get(more.len() / 2) {
        let which = if more.len() == 1 {
            "the inconclusive row".to_owned()
        } else {
            format!("half or more of the {}", counted(more.len(), "inconclusive row"))
        };
        let budget = rough_duration(typical + report.method.seconds.unwrap_or(0.0));
        suggest(
            format!("About {} more of measuring may settle {which}", rough_duration(*typical)),
            rewritten(
                &run.command,
                &["--budget", "--blocks", "--precision"],
                &["--budget", &budget],
            ),
        );
    } else if main().any(|row| row.interval.is_none() && row.verdict == Verdict::Inconclusive) {
        suggest(
            "An interval needs more blocks".to_owned(),
            rewritten(&run.command, &["--budget", "--blocks"], &["--blocks", "5"]),
        );
    }
    if let Some(step) = at_boot(run, plan, route) {
        suggest(step.what, Some(step.command));
    }
    if plan.guest.accel == Some(Accel::Tcg) {
        suggest(
            "For a real CPU's costs, on a machine where KVM works".to_owned(),
            rewritten(&run.command, &["--accel", "--cpu"], &["--accel", "kvm"]),
        );
    }
    if plan.on.is_local()
        && plan.workloads.iter().all(|spec| {
            matches!(spec.kind, SpecKind::Builtin { .. }) && spec.is_probe() && spec.optional
        })
    {
        suggest("For your own program".to_owned(), Some("spectax run -- COMMAND".to_owned()));
    }
    for step in all.iter_mut().filter(|step| step.command.contains("secret#")) {
        step.what += " (put your credentials back first)";
    }
    all
}

/// The step that measures the mitigations which a local run could not switch.
fn at_boot(run: &Run, plan: &Plan, route: Option<&Route>) -> Option<Suggestion> {
    // A run that compares commands does not ask about mitigations.
    let compares_commands = plan.configs.iter().any(|config| config.process.command.is_some());
    let state = run
        .machines
        .first()?
        .state
        .as_ref()
        .filter(|_| plan.on.is_local() && !compares_commands)?;
    let which = if is_about_host(plan) {
        "Most of a host's mitigations".to_owned()
    } else {
        let ids = state.active().into_iter().filter(|id| !["ssbd", "stibp"].contains(id));
        let names = Vec::from_iter(ids.filter_map(|id| Some(crate::state::mechanism(id)?.name)));
        (!names.is_empty() && !plan.boots())
            .then(|| format!("The active mitigations ({})", listed(&names, 6)))?
    };
    let replaced = ["--configs", "--config", "--on", "--budget", "--blocks", "--baseline"];
    let run_at = |place: &[&str]| match plan.is_breakdown_of_host() {
        true => rewritten(&run.command, &replaced[2..], place),
        false => rewritten(&run.command, &replaced, &[place, &["--configs", "auto"]].concat()),
    };
    let (how, command) = match route {
        Some(route) => (route.introduction("that"), route.command(run_at)?),
        None => (
            "To find out how to measure that, run this on the machine".into(),
            "sudo spectax doctor".into(),
        ),
    };
    Some(Suggestion { what: format!("{which} can only be switched at boot. {how}"), command })
}
