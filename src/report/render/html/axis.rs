//! Where a value lies on a chart, in percent of its width or height.

use crate::base::number::quantity;
use crate::base::text::plain;
use crate::report::document::Scale;

pub struct Axis {
    low: f64,
    high: f64,
    /// Values are placed by the logarithm of this plus the value.
    log: Option<f64>,
    pub ticks: Vec<Tick>,
}

pub struct Tick {
    pub at: f64,
    pub label: String,
}

/// The least and the greatest of the finite values.
pub fn range(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let mut values = values.into_iter().filter(|value| value.is_finite());
    let first = values.next().unwrap_or(0.0);
    values.fold((first, first), |(low, high), value| (low.min(value), high.max(value)))
}

/// Round numbers between `low` and `high`: at most `most`, and at least two.
fn round_numbers(low: f64, high: f64, most: usize) -> Vec<f64> {
    let size = 10f64.powf(((high - low) / 10.0).log10().floor());
    let numbers = |step: f64| {
        let (first, last) = ((low / step).ceil() as i64, (high / step).floor() as i64);
        (first..=last).take(200).map(|n| n as f64 * step).collect::<Vec<_>>()
    };
    let choices = [1.0, 2.0, 5.0, 10.0, 20.0, 25.0, 50.0, 100.0].map(|step| numbers(step * size));
    let enough = choices.iter().filter(|numbers| numbers.len() >= 2);
    let best = enough.clone().find(|numbers| numbers.len() <= most).or(enough.clone().next_back());
    best.cloned().unwrap_or_default()
}

/// Round numbers between `low` and `high` for a logarithmic axis.
fn round_ratios(low: f64, high: f64, most: usize) -> Vec<f64> {
    let power = |value: f64| value.log10().clamp(-300.0, 300.0) as i32;
    let powers = power(low) - 1..=power(high);
    let numbers = |digits: &[f64], every: i32| {
        let powers = powers.clone().filter(|power| power % every == 0);
        let all =
            powers.flat_map(|power| digits.iter().map(move |digit| digit * 10f64.powi(power)));
        all.filter(|number| (low..=high).contains(number)).collect::<Vec<_>>()
    };
    let choices =
        [(&[1.0, 2.0, 5.0][..], 1), (&[1.0], 1), (&[1.0], 3), (&[1.0], 10), (&[1.0], 200)];
    let mut choices = choices.into_iter().map(|(digits, every)| numbers(digits, every));
    choices.find(|numbers| numbers.len() <= most).unwrap_or_default()
}

/// A figure without the zeros that end its fraction: `1.500 ms` gives `1.5 ms`.
fn short(value: f64, unit: &str) -> String {
    let text = quantity(value, unit);
    let (number, unit) = text.split_at(text.find(' ').unwrap_or(text.len()));
    match number.contains('.') && !number.contains('e') {
        true => format!("{}{unit}", number.trim_end_matches('0').trim_end_matches('.')),
        false => text.clone(),
    }
}

impl Axis {
    /// The axis gets a margin, so that nothing is drawn on its edge.
    fn new(low: f64, high: f64, log: Option<f64>) -> Self {
        let scale = |value: f64| log.map_or(value, |shift| (value + shift).ln());
        let (low, high) = (scale(low), scale(high));
        // Four digits are shown, so a narrower range would have ticks that all read the same.
        let least = if log.is_some() { 0.0 } else { high.abs().max(low.abs()) * 0.004 };
        let margin = ((high - low) * 0.06).max((least - (high - low)) / 2.0);
        let margin = if margin > 0.0 { margin } else { 1.0 };
        Self { low: low - margin, high: high + margin, log, ticks: Vec::new() }
    }

    fn with_ticks(mut self, ticks: impl IntoIterator<Item = (f64, String)>) -> Self {
        self.ticks = ticks
            .into_iter()
            .map(|(value, label)| Tick { at: self.at(value), label: plain(&label).into() })
            .collect();
        self
    }

    /// An axis that has room for `figures`, each of which is a value with its interval. One wild
    /// interval should not squeeze all the others, so it runs off the edge instead.
    pub fn fitting(scale: &Scale, figures: &[(f64, Option<[f64; 2]>)]) -> Self {
        let values = figures.iter().map(|(value, _)| *value);
        let ends = figures.iter().filter_map(|(_, interval)| *interval).flatten();
        match scale {
            Scale::Share => Self::of_shares(range(values.chain(ends))),
            Scale::Value { unit } => Self::of_values(range(values.chain(ends)), unit, 4),
            Scale::Change { negligible } => {
                let (low, high) = range(values.chain([-negligible, *negligible]));
                let ends = ends.map(|end| end.clamp(2.0 * low - high, 2.0 * high - low));
                Self::of_changes(range(ends.chain([low, high])))
            }
        }
    }

    /// An axis for fractions of a whole, which always includes zero.
    fn of_shares((low, high): (f64, f64)) -> Self {
        let axis = Self::new(low.min(0.0), high.max(1e-4), None);
        let ticks = round_numbers(low.min(0.0), axis.high, 6).into_iter();
        axis.with_ticks(ticks.map(|share| (share, short(share * 100.0, "") + "%")))
    }

    /// An axis for quantities. It is logarithmic when they span more than a factor of 20.
    pub fn of_values((low, high): (f64, f64), unit: &str, most: usize) -> Self {
        let axis = Self::new(low, high, (low > 0.0 && high > low * 20.0).then_some(0.0));
        let ticks = match axis.log {
            Some(_) => round_ratios(axis.low.exp(), axis.high.exp(), most.max(4)),
            None => {
                round_numbers(if low < 0.0 { axis.low } else { axis.low.max(0.0) }, axis.high, most)
            }
        };
        // A long unit would make the labels collide, and stands in the chart's title.
        let unit = if unit.chars().count() <= 2 { unit } else { "" };
        axis.with_ticks(ticks.into_iter().map(|value| (value, short(value, unit))))
    }

    /// An axis for changes, which always includes zero. Past a factor of five it is logarithmic,
    /// and shows factors.
    fn of_changes((low, high): (f64, f64)) -> Self {
        let (low, high) = (low.min(0.0), high.max(0.0));
        if high > 4.0 && low > -1.0 {
            let axis = Self::new(low, high, Some(1.0));
            let ticks = round_ratios(axis.low.exp(), axis.high.exp(), 6).into_iter();
            return axis.with_ticks(ticks.map(|ratio| (ratio - 1.0, short(ratio, "") + "×")));
        }
        let axis = Self::new(low, high, None);
        let label = |change: f64| match change {
            0.0 => "0".to_owned(),
            _ => format!("{}{}%", if change > 0.0 { "+" } else { "" }, short(change * 100.0, "")),
        };
        // Six labels as long as `+150%` would touch each other.
        let crowded = |ticks: &Vec<f64>| ticks.iter().any(|change| label(*change).len() > 4);
        let ticks = Some(round_numbers(axis.low, axis.high, 6)).filter(|ticks| !crowded(ticks));
        let ticks = ticks.unwrap_or_else(|| round_numbers(axis.low, axis.high, 5));
        axis.with_ticks(ticks.into_iter().map(|change| (change, label(change))))
    }

    /// An axis for a parameter, with a tick at each of its rising values that has room.
    pub fn of_steps(steps: &[(f64, String)]) -> Self {
        let (low, high) = range(steps.iter().map(|(value, _)| *value));
        let mut axis = Self::new(low, high, (low > 0.0 && high >= low * 8.0).then_some(0.0));
        if low == 0.0 && steps.get(1).is_some_and(|(second, _)| high >= second * 8.0) {
            axis = Self::new(low, high, Some(steps[1].0 / 2.0));
        }
        let mut axis = axis.with_ticks(steps.iter().cloned());
        axis.ticks.dedup_by(|next, last| next.at - last.at < 11.0);
        axis
    }

    /// An axis for things in a row, which are numbered from 0 to `last`.
    pub fn of_places(last: f64, ticks: &[(f64, String)]) -> Self {
        Self::new(-0.3, last + 0.3, None).with_ticks(ticks.iter().cloned())
    }

    pub fn is_log(&self) -> bool {
        self.log.is_some()
    }

    /// The place of a value, from 0 to 100. A value beyond an end is put on that end.
    pub fn at(&self, value: f64) -> f64 {
        let value = self.log.map_or(value, |shift| (value + shift).max(f64::MIN_POSITIVE).ln());
        let share = (value - self.low) / (self.high - self.low);
        if share.is_nan() { 0.0 } else { (share.clamp(0.0, 1.0) * 1000.0).round() / 10.0 }
    }

    /// The place of a value counted from the top, as SVG counts.
    pub fn down(&self, value: f64) -> f64 {
        (1000.0 - self.at(value) * 10.0).round() / 10.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> Vec<&str> {
        axis.ticks.iter().map(|tick| tick.label.as_str()).collect()
    }

    #[test]
    fn ticks_are_round_and_lie_where_their_values_do() {
        let axis = Axis::of_changes((0.05, 0.31));
        assert_eq!(labels(&axis), ["0", "+10%", "+20%", "+30%"]);
        assert_eq!(labels(&Axis::of_changes((-0.8, 1.96))), ["0", "+100%", "+200%"]);
        assert_eq!(axis.ticks[2].at, axis.at(0.2));
        assert_eq!(labels(&Axis::of_changes((0.0, 9.7))), ["1×", "2×", "5×", "10×"]);
        assert_eq!(labels(&Axis::of_values((900.0, 2100.0), "ns", 4)), ["1 µs", "1.5 µs", "2 µs"]);
    }

    #[test]
    fn any_range_gives_places_on_the_chart() {
        for range in [
            (0.0, 0.0),
            (5.0, 5.0),
            (-1.0, 1e100),
            (1e-300, 1e100),
            (-3.0, -2.0),
            (1.0, 1.0 + 1e-15),
        ] {
            for axis in [Axis::of_values(range, "s", 4), Axis::of_changes(range)] {
                assert!((1..=8).contains(&axis.ticks.len()), "{range:?}: {:?}", labels(&axis));
                assert!(axis.at(range.0) > 0.0 && axis.at(range.1) < 100.0, "{range:?}");
            }
        }
    }
}
