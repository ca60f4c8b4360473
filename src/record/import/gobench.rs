//! Go's benchmark text: `key: value` lines, `Unit` lines and `BenchmarkName N value unit …` lines.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::collect::{Collector, ONLY_CONFIG, SeriesKey, UNKNOWN_MACHINE};
use super::{ImportOptions, Importer, Loaded, ParseError, cpu_counts, error_at, quoted};
use crate::state::State;
use crate::workload::Better;

pub const IMPORTER: Importer = Importer { name: "Go", detect, read };

const MOST_KEYS: usize = 100;
/// The keys that say where a result comes from. The values of any other key that varies become
/// configurations.
const PLACES: [&str; 3] = ["pkg", "machine", "source"];

/// The `key: value` lines in force.
type GoSettings<'a> = BTreeMap<&'a str, &'a str>;

/// A benchmark's machine, workload and configuration.
type BenchmarkNames<'a> = (&'a str, String, String);

fn detect(head: &str) -> bool {
    // A table can also have names that start with `Benchmark`, but it has a header, and its first
    // unit has no slash.
    let has_keys =
        || head.lines().any(|line| line.starts_with("goos: ") || line.starts_with("Unit "));
    head.lines().filter_map(result).any(|(_, mut fields)| {
        fields.next().is_some_and(|value| value.parse::<f64>().is_ok())
            && fields.next().is_some_and(|unit| unit.contains('/') || has_keys())
    })
}

/// The name in a result line, and the fields after its count of iterations.
fn result(line: &str) -> Option<(&str, std::str::SplitAsciiWhitespace<'_>)> {
    let name = line.strip_prefix("Benchmark")?;
    let (name, rest) = name.split_once([' ', '\t'])?;
    let mut fields = rest.split_ascii_whitespace();
    fields.next()?.parse::<u64>().ok()?;
    Some((name, fields))
}

fn setting(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.starts_with(char::is_lowercase).then(|| line.split_once(':'))??;
    let spaced = value.is_empty() || value.starts_with([' ', '\t']);
    let bare = !key.contains(|c: char| c.is_whitespace() || c.is_uppercase());
    (spaced && bare).then_some((key, value.trim()))
}

/// What must be known of the whole file before its first result can be named.
#[derive(Default)]
struct Survey<'a> {
    /// Keys that have different values for one benchmark.
    varying: BTreeSet<&'a str>,
    /// Names that more than one package has.
    shared: BTreeSet<&'a str>,
    directions: HashMap<&'a str, Better>,
}

fn survey(text: &str) -> Result<Survey<'_>, ParseError> {
    let mut survey = Survey::default();
    let mut settings = Rc::new(GoSettings::new());
    let mut first = HashMap::new();
    for (index, line) in text.lines().enumerate() {
        if let Some((name, _)) =
            line.strip_prefix("Benchmark").and_then(|rest| rest.split_once([' ', '\t']))
        {
            let name = cpu_counts::split(name).0;
            let before: &Rc<GoSettings> = first.entry(name).or_insert(settings.clone());
            if Rc::ptr_eq(before, &settings) {
                continue;
            }
            if before.get("pkg") != settings.get("pkg") {
                survey.shared.insert(name);
            }
            let differs =
                |key: &&str| !PLACES.contains(key) && before.get(key) != settings.get(key);
            survey.varying.extend(settings.keys().copied().filter(differs));
        } else if let Some((key, value)) = setting(line) {
            Rc::make_mut(&mut settings).insert(key, value);
            if settings.len() > MOST_KEYS {
                return Err(error_at(index + 1, format!("there are more than {MOST_KEYS} keys")));
            }
        } else if let Some((unit, rest)) =
            line.strip_prefix("Unit ").and_then(|r| r.split_once(' '))
        {
            for (word, better) in
                [("better=lower", Better::Lower), ("better=higher", Better::Higher)]
            {
                survey.directions.extend(rest.contains(word).then_some((unit, better)));
            }
        }
    }
    Ok(survey)
}

fn read(text: &str, options: &ImportOptions) -> Result<Loaded, ParseError> {
    let mut reader = GoReader {
        survey: survey(text)?,
        settings: GoSettings::new(),
        named: HashMap::new(),
        collector: Collector::new(false),
    };
    let mut unread = Vec::new();
    for (index, line) in text.lines().enumerate() {
        if let Some((name, fields)) = result(line) {
            reader.add(name, fields).map_err(|cause| error_at(index + 1, cause))?;
        } else if let Some((key, value)) = setting(line) {
            reader.settings.insert(key, value);
            reader.named.clear();
        } else if line.starts_with("--- FAIL")
            || (line.starts_with("Benchmark") && line.trim_end().contains('\t'))
        {
            unread.push(index + 1);
        }
    }
    if let Some(first) = unread.first() {
        let count = crate::base::text::counted(unread.len(), "benchmark line");
        let warning = format!("left out {count} with no result (first on line {first}).");
        reader.collector.warnings.push(warning);
    }
    Ok(Loaded { names_cpu_count: true, ..reader.collector.finish(options.better).into() })
}

struct GoReader<'a> {
    survey: Survey<'a>,
    settings: GoSettings<'a>,
    /// The names of each benchmark that has been seen under the current settings.
    named: HashMap<&'a str, Rc<BenchmarkNames<'a>>>,
    collector: Collector,
}

impl<'a> GoReader<'a> {
    fn add(
        &mut self,
        name: &'a str,
        mut fields: impl Iterator<Item = &'a str>,
    ) -> Result<(), String> {
        let known = self.named.get(name).cloned();
        let new = known.is_none();
        let names = known.map_or_else(|| self.introduce(name), Ok)?;
        let (machine, workload, config) = &*names;
        let mut count = 0;
        while let Some(value) = fields.next() {
            let unit = fields.next().ok_or(format!("{} has no unit after it", quoted(value)))?;
            let value = value.parse().map_err(|_| format!("{} is not a number", quoted(value)))?;
            let key = SeriesKey { machine, workload, config, ..self.metric(unit) };
            let values = self.collector.values(&key)?;
            values.push(value, None)?;
            if new && count == 0 {
                let fact = |key: &str| !PLACES.contains(&key) && !["cpu", "goarch"].contains(&key);
                let facts = self.settings.iter().filter(|(key, _)| fact(key));
                values.facts.extend(facts.map(|(key, value)| (key.to_string(), value.to_string())));
            }
            count += 1;
        }
        if count == 0 { Err(format!("{} has no value", quoted(name))) } else { Ok(()) }
    }

    fn introduce(&mut self, name: &'a str) -> Result<Rc<BenchmarkNames<'a>>, String> {
        let (workload, config) = self.split(name);
        let get = |key| self.settings.get(key).copied().filter(|value| !value.is_empty());
        let cpu = get("cpu").filter(|_| !self.survey.varying.contains("cpu"));
        let machine = get("machine").or(cpu).unwrap_or(UNKNOWN_MACHINE);
        if get("cpu").or(get("goarch")).is_some() {
            let mut state = State { arch: get("goarch").map(str::to_owned), ..State::default() };
            state.cpu.name = get("cpu").map(str::to_owned);
            self.collector.describe(machine, &config, state)?;
        }
        Ok(self.named.entry(name).or_insert(Rc::new((machine, workload, config))).clone())
    }

    /// The workload and the configuration of a benchmark's name.
    fn split(&self, name: &str) -> (String, String) {
        let bare = name.strip_prefix("Spectax/workload=").unwrap_or(name);
        let (mut workload, named) = match bare.rsplit_once("/config=") {
            Some((workload, config)) if !config.contains('/') => {
                (workload.to_owned(), Some(config))
            }
            _ => (bare.to_owned(), None),
        };
        if let Some(pkg) = self
            .settings
            .get("pkg")
            .filter(|_| self.survey.shared.contains(cpu_counts::split(name).0))
        {
            workload = format!("{pkg}.{workload}");
        }
        let keys = self.survey.varying.iter().filter_map(|key| self.settings.get(key).copied());
        let config = keys.chain(named).collect::<Vec<_>>().join(" ");
        (workload, if config.is_empty() { ONLY_CONFIG.to_owned() } else { config })
    }

    fn metric(&self, go_unit: &'a str) -> SeriesKey<'a> {
        let (metric, unit, usual) = match go_unit {
            "ns/op" => ("time", "ns", Some(Better::Lower)),
            "sec/op" => ("time", "s", Some(Better::Lower)),
            "MB/s" => ("throughput", "MB/s", Some(Better::Higher)),
            "B/op" => ("allocated", "B", Some(Better::Lower)),
            "allocs/op" => ("allocations", "count", Some(Better::Lower)),
            other => match other.strip_suffix("-ns/op") {
                Some(metric) => (metric, "ns", Some(Better::Lower)),
                None => (other, other, None),
            },
        };
        let better = self.survey.directions.get(go_unit).copied().or(usual);
        SeriesKey { metric, unit, better, ..SeriesKey::default() }
    }
}
