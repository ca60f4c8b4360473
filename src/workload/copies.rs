//! Several copies of a program at once, as one workload.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::barrier::{Barrier, Member, Round};
use super::metrics::direction;
use super::{App, Better, Context, Measured, ProcessConfig, Series};
use crate::launch::Launcher;

/// The work of all copies together, per second.
pub const THROUGHPUT: &str = "throughput";
const BUSY_CPUS: &str = "busy-cpus";
/// Tells a command which copy it is, from 0, so that it can keep its files apart.
const INDEX_VARIABLE: &str = "SPECTAX_COPY";
/// The shortest span over which busy CPUs are counted. The kernel counts CPU time in ticks of 10
/// ms, so a shorter span is too imprecise.
const SHORTEST_SECONDS: f64 = 0.1;
const SATURATED: f64 = 0.85;

struct Copies {
    apps: Vec<Box<dyn App>>,
    is_command: bool,
    allowed_cpus: Vec<usize>,
}

/// Opens `count` copies of a workload. Each has its own server, files and share of the default
/// thread count.
pub fn open(
    count: u32,
    is_command: bool,
    context: &Context,
    open_one: impl Fn(&Context) -> Result<Box<dyn App>>,
) -> Result<Box<dyn App>> {
    allow_descriptors(count);
    let threads = (context.threads / u64::from(count)).max(1);
    let open = |copy| open_one(&Context { threads, copy, ..context.clone() });
    Ok(Box::new(Copies {
        apps: (0..count).map(open).collect::<Result<_>>()?,
        is_command,
        allowed_cpus: context.allowed_cpus.clone(),
    }))
}

/// Raises the limit on open files. The usual 1,024 is too low for the pipes of one copy on each CPU
/// of a large machine.
pub fn allow_descriptors(count: u32) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = (256 + 16 * u64::from(count)).min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// Does `work` on each item, in a thread of its own. The first error is the result.
pub fn at_once<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let start = |item| std::thread::Builder::new().spawn_scoped(scope, || work(item));
        let threads: Vec<_> = items.into_iter().map(start).collect();
        let results = threads.into_iter().map(|thread| {
            let thread = thread.context("cannot start a thread for each copy: lower --copies")?;
            thread.join().map_err(|_| anyhow!("the thread of a copy died"))?
        });
        results.collect::<Vec<_>>().into_iter().collect()
    })
}

impl Copies {
    /// Runs `work` on all the copies at once, and returns their results and their last timed part.
    fn each<R: Send>(
        &mut self,
        process: &ProcessConfig,
        work: impl Fn(&mut dyn App, &ProcessConfig) -> Result<R> + Sync,
    ) -> Result<(Vec<R>, Round)> {
        let barrier = Arc::new(Barrier::default());
        let members: Vec<Member> = self.apps.iter().map(|_| Member::join(&barrier)).collect();
        let copies = self.apps.iter_mut().zip(members).enumerate();
        let results = at_once(copies, |(index, (app, member))| {
            let mut process = process.clone();
            if self.is_command {
                process.launcher.env.insert(INDEX_VARIABLE.into(), index.to_string());
            }
            member.during(|| work(app.as_mut(), &process))
        })?;
        Ok((results, barrier.last_round()))
    }
}

impl App for Copies {
    fn prepare(&mut self, process: &ProcessConfig) -> Result<()> {
        self.each(process, |app, process| app.prepare(process)).map(drop)
    }

    fn trial(&mut self, process: &ProcessConfig) -> Result<Measured> {
        let (copies, round) = self.each(process, |app, process| app.trial(process))?;
        let (count, (start, end)) = (copies.len(), round.span.context("no copy was timed")?);
        let (mut all, seconds) = (combined(copies), (end - start).as_secs_f64());
        if let Some(wall) = all.metrics.iter_mut().find(|series| series.name == "wall") {
            wall.samples = vec![seconds];
            if all.metrics.iter().all(|series| series.name != THROUGHPUT) {
                let rate = count as f64 / seconds;
                all.metrics.push(Series::single(THROUGHPUT, "runs/s", Better::Higher, rate));
            }
        }
        let busy = round.before.zip(round.after).map(|(before, after)| after.busy_since(&before));
        let usable = count.min(process.launcher.usable_cpus(&self.allowed_cpus).len());
        add_load(&mut all, busy.filter(|_| seconds >= SHORTEST_SECONDS), usable, &process.launcher);
        Ok(all)
    }
}

/// Combines the copies' results. Rates are added up, whether their unit is `req/s` or `IOPS`. Any
/// other metric is averaged over the copies that have it.
pub fn combined(copies: Vec<Measured>) -> Measured {
    let mut all = copies.first().cloned().unwrap_or_default();
    for series in &mut all.metrics {
        let same = copies.iter().flat_map(|it| &it.metrics).filter(|it| it.name == series.name);
        let values: Vec<f64> = same.map(|it| crate::stats::trimmed_mean(&it.samples)).collect();
        let is_rate = series.unit.ends_with("/s")
            || series.unit != "score" && direction("", &series.unit) == Some(Better::Higher);
        let parts = if is_rate { 1 } else { values.len() };
        series.samples = vec![values.iter().sum::<f64>() / parts as f64];
        series.histogram.clear();
    }
    for warning in copies.into_iter().flat_map(|copy| copy.warnings) {
        if !all.warnings.contains(&warning) {
            all.warnings.push(warning);
        }
    }
    all
}

/// Adds how many CPUs were `busy`, and a warning if that is well below the `usable` ones.
pub fn add_load(measured: &mut Measured, busy: Option<f64>, usable: usize, launcher: &Launcher) {
    // Core scheduling idles siblings on purpose: that is its cost.
    let idles = launcher.switches.get("core-sched").is_some();
    let warning = match busy {
        None => "The copies ended too soon to show that they kept the CPUs busy.",
        Some(busy) if busy < SATURATED * usable as f64 && !idles => {
            "The copies left CPUs idle, so this is not the throughput at saturation: see \
             busy-cpus, and raise --copies."
        }
        Some(_) => "",
    };
    if !warning.is_empty() && cfg!(linux) {
        measured.warnings.push(warning.into());
    }
    measured.metrics.extend(busy.map(|it| Series::single(BUSY_CPUS, "CPUs", Better::Higher, it)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_add_up_and_latencies_do_not() {
        let copy = |rate, latency| Measured {
            warnings: vec!["Slow.".into()],
            ..Measured::of(vec![
                Series::single("tps", "tx/s", Better::Higher, rate),
                Series::single("latency", "ms", Better::Lower, latency),
                Series::single("read-iops", "IOPS", Better::Higher, rate),
            ])
        };
        let all = combined(vec![copy(100.0, 2.0), copy(50.0, 4.0)]);
        assert_eq!(Vec::from_iter(all.metrics.iter().map(|it| it.samples[0])), [150.0, 3.0, 150.0]);
        assert_eq!(all.warnings, ["Slow."]);
    }
}
