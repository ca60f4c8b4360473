//! The one group of a `compare`, in which configurations of the same name are matched.

use super::{Group, Member, Replicate, members};
use crate::analysis::{Options, Warning};
use crate::base::collections::grouped;
use crate::base::text::counted;
use crate::record::Run;

/// The configurations that have trials, with `default` first: it is the machine as it stood.
fn configs<'a>(members: &[Member<'a>]) -> Vec<&'a str> {
    let all = members.iter().flat_map(|member| &member.selection).map(|(config, _)| *config);
    let mut names: Vec<&str> = grouped(all, |name| *name).iter().map(|same| same[0]).collect();
    names.sort_by_key(|name| *name != "default");
    names
}

/// The group of a `compare`. Whatever has to be left out gets a warning in `notes`.
pub fn by_side<'a>(
    sides: &[(&'a str, Vec<&'a Run>)],
    options: &Options,
    notes: &mut Vec<Warning>,
) -> Group<'a> {
    let of_side = |runs: &[&'a Run]| runs.iter().flat_map(|run| members(run)).collect::<Vec<_>>();
    let has: Vec<Vec<&str>> = sides.iter().map(|(_, runs)| configs(&of_side(runs))).collect();
    let sides_with = |config: &str| has.iter().filter(|names| names.contains(&config)).count();
    let common = has[0].iter().copied().find(|config| sides_with(config) == sides.len());
    if let Some(config) = common.filter(|config| has.iter().any(|names| names[0] != *config)) {
        notes.push(Warning::ComparedUnder { config: config.to_owned() });
    }
    let (mut kept, mut unmatched) = (Vec::new(), Vec::new());
    for (side, (name, runs)) in sides.iter().enumerate() {
        let mut left_out = Vec::new();
        for run in runs {
            let members = members(run);
            // With no name in common, the sides differ by their configurations on purpose.
            let Some(primary) = configs(&members).first().map(|first| common.unwrap_or(first))
            else {
                notes.push(Warning::NoTrials { file: run.origin.clone() });
                continue;
            };
            let is_compared =
                |config: &str| config == primary || (common.is_some() && sides_with(config) > 1);
            left_out.extend(configs(&members).into_iter().filter(|config| !is_compared(config)));
            for mut member in members {
                member.selection.retain(|(config, _)| is_compared(config));
                if !member.selection.is_empty() {
                    kept.push(Member { side: Some(side), primary: Some(primary), ..member });
                }
            }
        }
        left_out.sort_unstable();
        left_out.dedup();
        if !left_out.is_empty() {
            let configs = left_out.iter().map(|config| (*config).to_owned()).collect();
            notes.push(Warning::UnmatchedConfigs { side: (*name).to_owned(), configs });
        }
        unmatched.extend(left_out.into_iter().map(|config| (side, config)));
    }
    let group = Group::new(&sides.iter().map(|(name, _)| *name).collect::<Vec<_>>(), kept, options);
    let name = match group.machine_names().as_slice() {
        names @ ([_] | [_, _]) => names.join(" and "),
        names => counted(names.len(), "machine"),
    };
    let sides = sides.iter().map(|(_, runs)| runs.clone()).collect();
    Group { name, replicate: Replicate::Run, sides, unmatched, ..group }
}
