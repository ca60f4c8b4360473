//! What else affects speed and differs between two configurations, beside what they are about.

use crate::analysis::series::{Group, Member};
use crate::plan::Config;
use crate::state::SpeedChange;

/// Each difference once, as `SMT: off → on`, going from configuration `baseline` to `config`.
pub fn between(group: &Group, baseline: usize, config: usize) -> Vec<String> {
    let mut found = Vec::new();
    let mut add = |changes: Vec<String>| {
        for change in changes {
            if !found.contains(&change) {
                found.push(change);
            }
        }
    };
    let [old, new] = [baseline, config].map(|index| group.configs[index]);
    for member in &group.members {
        // In a `compare`, each run is set against the last run of the baseline.
        let before = match member.side {
            Some(side) if side != config => continue,
            Some(_) => group.machines[baseline].last().copied(),
            None => member.machines(old).first().copied(),
        };
        let Some(before) = before else { continue };
        let asked = differing_settings(member, old, new);
        for after in member.machines(new) {
            for (whose, states) in
                [("", (&before.state, &after.state)), ("host's ", (&before.host, &after.host))]
            {
                let (Some(before), Some(after)) = states else { continue };
                let changes = unintended(before.speed_changes(after), &asked);
                add(changes.iter().map(|change| format!("{whose}{change}")).collect());
            }
        }
    }
    found
}

/// The boot parameters and other settings that only one of the two configurations has.
fn differing_settings(member: &Member, old: &str, new: &str) -> Vec<String> {
    let words = |config: &Config| -> Vec<String> {
        let words = |setting: &String| match setting.split_once('=') {
            Some(("boot" | "guest", params)) => params.split(' ').map(str::to_owned).collect(),
            _ => vec![setting.clone()],
        };
        config.settings().iter().flat_map(words).collect()
    };
    let plan = member.run.plan.as_ref().filter(|_| member.side.is_none());
    let [old, new] = [old, new].map(|name| plan.and_then(|plan| plan.config(name)).map(words));
    let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
    let in_both = |word: &&String| old.contains(word) && new.contains(word);
    old.iter().chain(&new).filter(|word| !in_both(word)).cloned().collect()
}

/// `nosmt` alone is an experiment on SMT. Beside `pti=off`, it is a second change.
fn unintended(mut changes: Vec<SpeedChange>, settings: &[String]) -> Vec<SpeedChange> {
    let explained = |setting: &String| {
        changes.iter().any(|change| change.is_asked_for(std::slice::from_ref(setting)))
    };
    if settings.iter().all(explained) {
        changes.retain(|change| !change.is_asked_for(settings));
    }
    changes
}
