//! The machines of a report, and the state of each configuration on them.

use crate::analysis::{Report, StateRow, StateTable};
use crate::base::collections::grouped;
use crate::base::text::listed;
use crate::record::Check;
use crate::report::document::{Block, Row, Section, Table};
use crate::report::words::word;

/// The lines under the answer, if the report is about one machine or one group of them.
pub fn context(report: &Report) -> Vec<String> {
    match &report.states[..] {
        [table] if !report.method.across_runs => about(report, table),
        _ => Vec::new(),
    }
}

/// The machine, what it pays for under the first configuration, and how the others differ in that.
fn about(report: &Report, table: &StateTable) -> Vec<String> {
    let Some(Some(first)) = table.states.first() else { return Vec::new() };
    // A group of machines is named after its CPU.
    let cpu = first.cpu.title().filter(|cpu| !table.machine.starts_with(cpu));
    let kernel = first.kernel.as_ref().map(|kernel| format!("kernel {kernel}"));
    let facts = Vec::from_iter([Some(table.machine.clone()), cpu, kernel].into_iter().flatten());
    if first.vulnerabilities.is_empty() {
        return vec![facts.join(", ")];
    }
    let usual = first.active();
    let active = if usual.is_empty() { "none".to_owned() } else { usual.join(", ") };
    let mut mitigations = format!("Mitigations under {}: {active}", table.configs[0]);
    // A breakdown names them in its own rows.
    let others =
        table.configs.iter().zip(&table.states).filter(|_| report.breakdown.parts.is_empty());
    for (config, own) in
        others.filter_map(|(config, state)| Some((config, state.as_ref()?.active())))
    {
        for (verb, has, lacks) in [("adds", &own, &usual), ("drops", &usual, &own)] {
            let ids = Vec::from_iter(has.iter().copied().filter(|id| !lacks.contains(id)));
            mitigations
                .extend((!ids.is_empty()).then(|| format!("; {config} {verb} {}", ids.join(", "))));
        }
    }
    vec![facts.join(", "), mitigations]
}

/// The machines of a report on several, and the outliers among those that were taken together.
pub fn section(report: &Report) -> Section {
    let several = report.states.iter().filter(|_| report.states.len() > 1);
    let mut items = Vec::from_iter(several.map(|table| about(report, table).join(". ")));
    items.retain(|item| !item.is_empty());
    for fleet in &report.fleets {
        let machines = listed(&fleet.machines, 20);
        items.push(format!("Each of these counts as one trial of {}: {machines}.", fleet.name));
        items.extend(fleet.outliers.iter().map(|(name, how)| format!("Outlier {name}: {how}")));
    }
    Section::new("Machines", [Block::List(items)])
}

/// What reading each configuration back showed.
pub fn configs(report: &Report) -> Section {
    let mut alike = grouped(&report.configs, |config| config.check);
    alike.sort_by_key(|same| same[0].check);
    let rows = alike.iter().map(|same| {
        let meaning = if same[0].check == Check::Same { " as the baseline" } else { "" };
        let names = Vec::from_iter(same.iter().map(|config| &config.name));
        (word(same[0].check) + meaning, listed(&names, 30))
    });
    // Commands that are only compared with each other have no setting to read back.
    let is_detail = report.configs.iter().all(|it| it.check == Check::Verified)
        && report.states.iter().all(|table| table.rows.iter().all(|row| !row.differs));
    let title = "Whether each configuration took effect";
    Section { is_detail, ..Section::new(title, [Table::of_pairs(rows).into()]) }
}

/// The items of the state that differ between the configurations, and those that do not.
pub fn states(report: &Report) -> [Section; 2] {
    let tables = |caption: &'static str, wanted: fn(&StateRow) -> bool| {
        report.states.iter().map(move |table| {
            let items = table.rows.iter().filter(|row| wanted(row));
            let rows = items.flat_map(|item| rows(table, item));
            let machine = (report.states.len() > 1).then_some(&*table.machine);
            let caption =
                Vec::from_iter(machine.into_iter().chain([caption]).filter(|it| !it.is_empty()));
            Table { grouping: 1, ..Table::new(&["", "", ""], rows).captioned(caption.join(": ")) }
                .into()
        })
    };
    let mitigations = tables("Mitigations, microcode, kernel and boot parameters", |it| {
        it.differs && it.mitigation
    });
    let others =
        tables("Other things that could explain the result", |it| it.differs && !it.mitigation);
    let differences = mitigations.chain(others);
    let differences = match report.method.across_runs {
        true => Section::new("What changed between the runs", differences),
        false => Section::new("How the configurations differ", differences).detail(),
    };
    [differences, Section::new("The rest of the state", tables("", |it| !it.differs)).detail()]
}

/// Configurations that agree share a row, so that any number of them fits on a phone.
fn rows(table: &StateTable, item: &StateRow) -> Vec<Row> {
    let alike = grouped(table.configs.iter().zip(&item.values), |(_, value)| *value);
    let row = |same: &Vec<(&String, &Option<String>)>| {
        let configs =
            Vec::from_iter(same.iter().map(|(config, _)| config).filter(|_| alike.len() > 1));
        Row::new([&*item.item, &listed(&configs, 20), same[0].1.as_deref().unwrap_or("unknown")])
    };
    alike.iter().map(row).collect()
}
