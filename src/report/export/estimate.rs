//! An estimate in Prometheus's text format, for the exporter and for the textfile collector.
//!
//! The series of one metric never overlap, so that `sum()` counts nothing twice. When an estimate
//! is split by cgroup, the cgroups take the usual names, and their total is `estimate_machine_*`.

use std::collections::BTreeMap;

use crate::estimate::{Answer, Estimation, Group, Priced, Range};
use crate::report::export::prometheus::{gauge, labels};

/// The counters of a cgroup are dropped once it has used no CPU time for this many seconds.
const FORGET_AFTER: f64 = 3600.0;

/// Something that has an estimate: an example, a watched subject, or one of its cgroups.
struct Item<'a> {
    labels: Vec<(&'a str, &'a str)>,
    priced: &'a Priced,
    /// The CPUs' worth of time that it spends on mitigations.
    cores: Option<Range>,
}

/// The items of an answer, under the start of their metrics' names.
fn families(answer: &Answer) -> Vec<(&'static str, Vec<Item<'_>>)> {
    match answer {
        Answer::Overview(all) => {
            let examples = all.workloads.iter();
            let items = examples.map(|it| item(vec![("example", &it.name)], &it.priced, None));
            vec![("estimate", items.collect())]
        }
        Answer::Workload(whole) => match &whole.groups {
            None => vec![("estimate", vec![of_subject(whole)])],
            Some(groups) => vec![
                ("estimate", groups.iter().map(of_group).collect()),
                ("estimate_machine", vec![of_subject(whole)]),
            ],
        },
    }
}

fn item<'a>(
    mut labels: Vec<(&'a str, &'a str)>,
    priced: &'a Priced,
    cores: Option<Range>,
) -> Item<'a> {
    labels.push(("source", "estimated"));
    Item { labels, priced, cores }
}

fn of_subject(whole: &Estimation) -> Item<'_> {
    item(vec![("subject", &whole.subject)], &whole.priced, whole.cores())
}

/// Prometheus gives a series the `namespace`, `pod` and `container` of the exporter's own pod. It
/// keeps ours only under `honor_labels`, and then only if they are there, if empty. `pod_namespace`
/// and `pod_name` are right under any configuration.
fn of_group(group: &Group) -> Item<'_> {
    let [namespace, pod, container] =
        group.in_pod.as_ref().map_or([""; 3], |it| [&it.namespace, &it.pod, &it.container]);
    let mut names = vec![
        ("cgroup", &*group.name),
        ("namespace", namespace),
        ("pod", pod),
        ("container", container),
    ];
    if group.in_pod.is_some() {
        names.extend([("pod_namespace", namespace), ("pod_name", pod)]);
    }
    item(names, &group.priced, group.priced.total.and(Some(group.cores_range)))
}

/// One sample for the best figure, and one for each end of its range.
fn ends(pairs: &[(&str, &str)], range: Range) -> impl Iterator<Item = (String, f64)> + use<> {
    let with = |(end, value)| (labels(&[pairs, &[("end", end)]].concat()), value);
    [("low", range.low), ("best", range.best), ("high", range.high)].map(with).into_iter()
}

pub fn render(answer: &Answer) -> String {
    families(answer).iter().map(|(prefix, items)| gauges(prefix, items)).collect()
}

fn gauges(prefix: &str, items: &[Item]) -> String {
    let (mut cores, mut totals, mut parts, mut gaps) = (vec![], vec![], vec![], vec![]);
    for Item { labels: own, priced, cores: spent } in items {
        cores.extend(spent.iter().flat_map(|range| ends(own, *range)));
        totals.extend(priced.total.into_iter().flat_map(|range| ends(own, range)));
        for row in priced.parts() {
            let mechanism = row.mechanism.to_string();
            parts.extend(ends(&[&own[..], &[("mechanism", &mechanism)]].concat(), row.share));
        }
        gaps.push((labels(own), priced.not_estimated.len() as f64));
    }
    [
        ("cores", "The CPUs' worth of time spent on mitigations.", cores),
        ("ratio", "The share of CPU time spent on mitigations.", totals),
        ("mechanism_ratio", "The share of CPU time spent on one mitigation.", parts),
        ("unknown_mechanisms", "Active mitigations that have no figure.", gaps),
    ]
    .map(|(name, help, samples)| gauge(&format!("{prefix}_{name}"), help, samples.into_iter()))
    .concat()
}

/// The sums over all of an exporter's watches. A gauge shows only the latest watch, so whatever
/// happens in a watch that falls between two scrapes shows only in these.
#[derive(Default)]
pub struct Counters {
    watched_seconds: f64,
    /// By the start of a metric's name, and then by labels.
    series: BTreeMap<&'static str, BTreeMap<String, Counter>>,
}

#[derive(Default)]
struct Counter {
    cpu_seconds: f64,
    /// The value of [`Counters::watched_seconds`] when it was last added to.
    last_seen: f64,
}

impl Counters {
    pub fn add(&mut self, answer: &Answer) {
        let Answer::Workload(whole) = answer else { return };
        let seconds = whole.counts.seconds;
        self.watched_seconds += seconds;
        for (prefix, items) in families(answer) {
            let series = self.series.entry(prefix).or_default();
            let samples = items.iter().filter_map(|item| Some(ends(&item.labels, item.cores?)));
            for (labels, cores) in samples.flatten() {
                let counter = series.entry(labels).or_default();
                counter.cpu_seconds += cores * seconds;
                counter.last_seen = self.watched_seconds;
            }
            series.retain(|_, counter| self.watched_seconds - counter.last_seen < FORGET_AFTER);
        }
    }

    pub fn render(&self) -> String {
        let counter = |name: &str, help: &str, samples: String| {
            format!("# HELP {name} {help}\n# TYPE {name} counter\n{samples}")
        };
        let name = "spectax_estimate_watched_seconds_total";
        let watched = format!("{name} {}\n", self.watched_seconds);
        let mut page = counter(name, "The time that all watches have covered.", watched);
        for (prefix, series) in &self.series {
            let name = format!("spectax_{prefix}_cpu_seconds_total");
            let samples = series
                .iter()
                .map(|(labels, it)| format!("{name}{{{labels}}} {}\n", it.cpu_seconds));
            page += &counter(&name, "The CPU time spent on mitigations.", samples.collect());
        }
        page
    }
}
