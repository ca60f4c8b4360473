//! What fio 3 prints, as text or with `--output-format=json`.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::{Better, Reader, Tool, ToolRun, converted, each_run, sections};
use crate::base::parse::{ParseError, error_at, json, number};
use crate::base::text::regex;

pub const TOOL: Tool =
    Tool { name: "fio", programs: "fio", reader: Reader::Coded { detect, read } };

const DIRECTIONS: [&str; 3] = ["read", "write", "trim"];
const PERCENTILES: [f64; 3] = [50.0, 99.0, 99.9];

fn is_terse(text: &str) -> bool {
    regex!(r"(?m)^\d;fio-\d").is_match(text)
}

fn detect(head: &str) -> bool {
    json::has_keys(head, &["fio version"])
        || is_terse(head)
        || regex!(r": \(groupid=\d+, jobs=\d+\): err=").is_match(head)
}

fn read(text: &str) -> Result<Vec<ToolRun>, ParseError> {
    if json::has_keys(text, &["fio version"]) {
        return read_json(text);
    } else if is_terse(text) {
        return Err(error_at(1, "fio's terse output is not read: use --output-format=json"));
    }
    let first_job = regex!(r"(?m)^.*: \((g=\d+\): rw=|groupid=0, jobs=)");
    // The next run begins with its first job, or with the list of its jobs.
    let mut runs = each_run(text, [first_job, regex!(r"Run status group 0|\S\s*\z")], read_text)?;
    // `--status-interval` prints the same job again and again, each time with all its work so far.
    runs.reverse();
    let mut seen = std::collections::HashSet::new();
    runs.retain_mut(|run| {
        let process = run.settings.pop_if(|(key, _)| key == "process");
        process.is_none_or(|(_, process)| seen.insert((run.name.clone(), process)))
    });
    runs.reverse();
    Ok(runs)
}

/// Records the disks that fio's statistics name, so that runs on different disks are never pooled.
fn add_disks<'a>(jobs: &mut [ToolRun], disks: impl Iterator<Item = &'a str>) {
    let disks = Vec::from_iter(BTreeSet::from_iter(disks)).join("+");
    let disks = if disks.is_empty() { "not reported".to_owned() } else { disks };
    jobs.iter_mut().for_each(|job| job.settings.insert(0, ("disk".into(), disks.clone())));
}

/// One direction of one job. Times are in milliseconds.
struct Transfer {
    direction: &'static str,
    iops: f64,
    mebibytes: f64,
    latency: Option<f64>,
    percentiles: [Option<f64>; 3],
}

fn add_transfers(run: &mut ToolRun, transfers: &[Transfer]) {
    for Transfer { direction, iops, mebibytes, .. } in transfers {
        run.add_rate(&format!("{direction}-iops"), "IOPS", Some(*iops));
        run.add_rate(&format!("{direction}-bandwidth"), "MiB/s", Some(*mebibytes));
    }
    for Transfer { direction, latency, percentiles, .. } in transfers {
        run.add_millis(&format!("{direction}-latency"), *latency);
        for (rank, millis) in PERCENTILES.iter().zip(percentiles) {
            run.add_millis(&format!("{direction}-latency-p{rank}"), *millis);
        }
    }
    run.aborted |= transfers.is_empty();
}

/// Merges the jobs that `numjobs` cloned, which share a name. They ran at the same time, so they
/// are one trial and their rates add up.
fn merge_clones(jobs: Vec<ToolRun>) -> Vec<ToolRun> {
    let mut merged: Vec<ToolRun> = Vec::new();
    for job in jobs {
        let Some(first) = merged.last_mut().filter(|first| first.name == job.name) else {
            merged.push(job);
            continue;
        };
        first.aborted |= job.aborted;
        first.warnings =
            vec!["Without group_reporting, fio's latencies are those of its slowest job."];
        for series in &mut first.metrics {
            let (value, other) = (series.samples[0], job.value(&series.name).unwrap_or(0.0));
            series.samples[0] = if series.better == Some(Better::Higher) {
                value + other
            } else {
                value.max(other)
            };
        }
    }
    merged
}

#[derive(Deserialize)]
struct Results {
    #[serde(default)]
    timestamp: i64,
    #[serde(default, rename = "global options")]
    global: Value,
    #[serde(alias = "client_stats")]
    jobs: Vec<Value>,
    #[serde(default)]
    disk_util: Vec<Value>,
}

fn read_json(text: &str) -> Result<Vec<ToolRun>, ParseError> {
    let mut reports: Vec<Results> =
        json::documents(text)?.into_iter().map(|(_, one)| one).collect();
    // `--status-interval` prints one run again and again, each time with all its work so far.
    let elapsed =
        |report: &Results| report.jobs.first().and_then(|job| job["elapsed"].as_i64()).unwrap_or(0);
    reports.dedup_by(|later, earlier| {
        let (grew, passed) = (
            elapsed(later).saturating_sub(elapsed(earlier)),
            later.timestamp.saturating_sub(earlier.timestamp),
        );
        let was_running = earlier.jobs.first().is_some_and(|job| {
            job["eta"].as_i64().is_some_and(|eta| (1..i32::MAX.into()).contains(&eta))
        });
        let is_same_run = passed >= 0 && grew.abs_diff(passed) <= 1 && (was_running || grew > 0);
        if is_same_run {
            std::mem::swap(later, earlier);
        }
        is_same_run
    });
    let jobs = |report: &Results| {
        let mut jobs: Vec<_> =
            report.jobs.iter().map(|job| json_job(job, &report.global)).collect();
        add_disks(&mut jobs, report.disk_util.iter().filter_map(|disk| disk["name"].as_str()));
        merge_clones(jobs)
    };
    Ok(reports.iter().flat_map(jobs).collect())
}

fn json_job(job: &Value, global: &Value) -> ToolRun {
    let mut run = ToolRun::named(job["jobname"].as_str().unwrap_or(TOOL.name));
    for key in ["rw", "bs", "ioengine", "iodepth", "numjobs", "direct", "rate", "rate_iops"] {
        let value = job["job options"][key].as_str().or(global[key].as_str());
        run.settings.extend(value.map(|value| (key.into(), value.to_owned())));
    }
    run.fixed_rate = run.settings.iter().any(|(key, _)| key.starts_with("rate"));
    run.aborted = job["error"].as_i64().is_some_and(|error| error != 0);
    let transfer = |direction| {
        let figures = &job[direction];
        let millis = |nanos: &Value| nanos.as_f64().map(|nanos| nanos / 1e6);
        let ranks =
            figures["clat_ns"].get("percentile").unwrap_or(&figures["lat_ns"]["percentile"]);
        Some(Transfer {
            direction,
            iops: figures["iops"].as_f64().filter(|iops| *iops > 0.0)?,
            mebibytes: figures["bw"].as_f64()? / 1024.0,
            latency: millis(&figures["lat_ns"]["mean"]),
            percentiles: PERCENTILES.map(|rank| millis(&ranks[format!("{rank:.6}")])),
        })
    };
    add_transfers(&mut run, &DIRECTIONS.into_iter().filter_map(transfer).collect::<Vec<_>>());
    run
}

fn read_text(text: &str) -> Result<Vec<ToolRun>, String> {
    let heading = regex!(r"(?m)^(.*): \(groupid=\d+, jobs=\d+\): err=\s*(-?\d+)(?:.*pid=(\d+))?");
    let mut jobs = Vec::new();
    for job in sections(heading, text) {
        let Some(found) = heading.captures(job) else { continue };
        let mut run = ToolRun::named(found[1].trim());
        run.aborted = &found[2] != "0";
        let listed = format!("{}: (g=", run.name);
        let listed =
            text.lines().find(|line| line.trim_start().starts_with(&listed)).unwrap_or_default();
        run.add_setting("rw", regex!(r"rw=(\w+)"), listed);
        run.add_setting("bs", regex!(r"bs=\(R\) ([^,]+)"), listed);
        run.add_setting("ioengine", regex!(r"ioengine=(\w+)"), listed);
        run.add_setting("iodepth", regex!(r"iodepth=(\d+)"), listed);
        run.settings.extend(found.get(3).map(|pid| ("process".into(), pid.as_str().to_owned())));
        let parts = sections(regex!(r"(?m)^\s*(\w+ ?: IOPS=|fsync/)"), job);
        let transfers = parts.iter().filter_map(|part| text_transfer(part, job).transpose());
        let transfers: Vec<_> = transfers.collect::<Result<_, _>>()?;
        if job.contains("iops=") {
            return Err("the text of fio 2 is not read: use --output-format=json".to_owned());
        }
        add_transfers(&mut run, &transfers);
        jobs.push(run);
    }
    let disks = regex!(r"(?m)^\s*(\S+): ios=").captures_iter(text);
    add_disks(&mut jobs, disks.filter_map(|disk| Some(disk.get(1)?.as_str())));
    Ok(merge_clones(jobs))
}

fn text_transfer(text: &str, job: &str) -> Result<Option<Transfer>, String> {
    let rates = regex!(r"(\w+) ?: IOPS=([\d.]+)([kM]?), BW=([\d.]+)(\S+) .*/(\d+)msec");
    let Some(rates) = rates.captures(text) else { return Ok(None) };
    let Some(index) = DIRECTIONS.iter().position(|name| *name == &rates[1]) else {
        return Ok(None);
    };
    let printed = number(&rates[2])?
        * match &rates[3] {
            "k" => 1e3,
            "M" => 1e6,
            _ => 1.0,
        };
    // The printed rate has only three digits, so the rate is computed from the exact count of
    // operations if that agrees with it.
    let counts = regex!(r"issued rwts?: total=(\d+),(\d+),(\d+)").captures(job);
    let exact = counts
        .map(|counts| Ok::<_, String>(1e3 * number(&counts[index + 1])? / number(&rates[6])?));
    let exact = exact.transpose()?.filter(|exact| (exact / printed - 1.0).abs() < 0.01);

    let mean = regex!(r"\slat \((\w+)\):.*avg=\s*([\d.]+)").captures(text);
    let mut percentiles = [None; 3];
    if let Some(table) = regex!(r"\sc?lat percentiles \((\w+)\):((?:\s*\|.*)+)").captures(text) {
        for cell in regex!(r"([\d.]+)th=\[\s*(\d+)\]").captures_iter(&table[2]) {
            if let Some(at) = PERCENTILES.iter().position(|rank| number(&cell[1]) == Ok(*rank)) {
                percentiles[at] = Some(converted(&cell[2], &table[1], "ms")?);
            }
        }
    }
    Ok(Some(Transfer {
        direction: DIRECTIONS[index],
        iops: exact.unwrap_or(printed),
        mebibytes: converted(&rates[4], &rates[5], "MiB/s")?,
        latency: mean.map(|mean| converted(&mean[2], &mean[1], "ms")).transpose()?,
        percentiles,
    }))
}
