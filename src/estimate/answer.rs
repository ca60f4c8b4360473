//! Everything that `spectax estimate` shows. Serialized, it is the JSON output.

use serde::Serialize;

use super::Range;
use super::branches::Branches;
use super::exposure::{self, Exposure};
use super::next::Next;
use super::payers::{self, CallCost, CallerCost, Group};
use super::placed::Placed;
use super::priced::Priced;
use super::profile::{Counts, Profile};
use super::setting::Setting;
use super::watch::By;

const MOST_CALLS: usize = 10;

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Answer {
    Workload(Box<Estimation>),
    Overview(Box<Overview>),
}

impl Answer {
    pub fn setting(&mut self) -> &mut Setting {
        match self {
            Self::Workload(estimation) => &mut estimation.setting,
            Self::Overview(overview) => &mut overview.setting,
        }
    }
}

/// The estimate for one workload.
#[derive(Debug, Serialize)]
pub struct Estimation {
    /// What was watched.
    pub subject: String,
    /// True if it did too little for a share of its CPU time to mean anything.
    pub idle: bool,
    #[serde(flatten)]
    pub priced: Priced,
    /// The CPUs' worth of time that it uses in all, on the machine that it is priced on.
    pub cores_used: f64,
    /// What `--by` asked to have ranked.
    #[serde(skip)]
    pub by: Option<By>,
    /// The cgroups or processes of the watch, with those that spend the most first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Group>>,
    pub calls: Vec<CallCost>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<CallerCost>,
    /// Whether it runs the instructions that microcode slows. It is empty where none is slowed
    /// and the code was not sampled.
    pub exposure: Vec<Exposure>,
    /// What would measure the mitigations that a thread can switch for itself.
    pub next_for_user_code: Option<Next>,
    pub rates: Rates,
    pub top_syscalls: Vec<CallRate>,
    pub counts: Counts,
    pub branches: Branches,
    #[serde(flatten)]
    pub setting: Setting,
}

/// The estimates for several kinds of work, when no workload is named.
#[derive(Debug, Serialize)]
pub struct Overview {
    pub workloads: Vec<Workload>,
    /// The name of the workload that the advice, the configurations and the machines are priced for.
    pub options_for: String,
    #[serde(flatten)]
    pub setting: Setting,
}

#[derive(Debug, Serialize)]
pub struct Workload {
    pub name: String,
    /// The CPU seconds of one operation, on the machine where it ran.
    pub seconds_each: f64,
    #[serde(flatten)]
    pub priced: Priced,
}

/// Events in a second of wall time. Each is null where it could not be counted.
#[derive(Debug, Serialize)]
pub struct Rates {
    pub syscalls: Option<f64>,
    pub context_switches: Option<f64>,
    pub page_faults: Option<f64>,
    pub interrupts: Option<f64>,
    /// It is left out unless the workload ran guests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vm_exits: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct CallRate {
    pub name: String,
    /// Its fraction of all system calls, from a sample.
    pub share: f64,
    pub per_second: Option<f64>,
}

impl Estimation {
    pub(super) fn new(profile: &Profile, placed: &Placed) -> Self {
        let (mut counts, priced) = (profile.activity.counts.clone(), Priced::new(placed));
        let mut setting = Setting::new(placed, &Vec::from_iter(&priced.estimates));
        setting.date.clone_from(&profile.date);
        setting.warnings.splice(0..0, profile.warnings.iter().cloned());
        let idle = counts.is_idle();
        if counts.is_brief() {
            counts.kernel_seconds = None;
            let rough = "It used very little CPU time, so the shares are rough: watch it for \
                         longer, or under load.";
            setting.warnings.extend((!idle).then(|| rough.into()));
        }
        let rate =
            |count: Option<u64>| Some(count? as f64 / counts.seconds).filter(|r| r.is_finite());
        let calls = profile.activity.frequent_calls().into_iter().take(MOST_CALLS);
        let top_syscalls = calls.map(|(name, share)| CallRate {
            name: name.to_owned(),
            share,
            per_second: rate(counts.syscalls).map(|all| all * share),
        });
        let events = &placed.load.events;
        let has_total = priced.total.is_some();
        Self {
            subject: profile.subject.clone(),
            idle,
            priced,
            cores_used: placed.bill().cpu_seconds.best / counts.seconds,
            by: None,
            groups: None,
            calls: if has_total { payers::calls(placed) } else { Vec::new() },
            callers: if has_total { payers::callers(placed) } else { Vec::new() },
            exposure: exposure::of(profile.activity.code, &counts, &placed.there.state),
            next_for_user_code: None,
            rates: Rates {
                syscalls: rate(counts.syscalls),
                context_switches: rate(counts.context_switches),
                page_faults: rate(counts.page_faults),
                interrupts: rate(counts.interrupts),
                vm_exits: rate(counts.vm_exits.map(|exits| exits.all)),
            },
            top_syscalls: top_syscalls.collect(),
            branches: Branches {
                returns: events.returns.range(),
                indirect_calls: events.indirect_calls.range(),
            },
            counts,
            setting,
        }
    }

    /// The CPUs' worth of time that it spends on mitigations.
    pub fn cores(&self) -> Option<Range> {
        self.priced.cores(self.counts.seconds)
    }
}
