//! A point estimate with its standard error, and its interval and p-value from Student's t.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::location::{mean, middle, trim};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub center: f64,
    /// The standard error.
    pub error: f64,
    /// The degrees of freedom, which are 0 if the data say nothing about the error.
    pub df: f64,
}

impl Estimate {
    /// The trimmed mean of independent values, with the error of Tukey and McLaughlin.
    pub fn trimmed(values: &[f64]) -> Self {
        Self::cutting(values, trim(values.len()))
    }

    pub fn untrimmed(values: &[f64]) -> Self {
        Self::cutting(values, 0)
    }

    fn cutting(values: &[f64], cut: usize) -> Self {
        let center = mean(middle(&mut values.to_vec(), cut));
        let squares: f64 = winsorized(values, cut).iter().map(|part| part * part).sum();
        Self {
            center,
            error: squares.sqrt(),
            df: (values.len() - 2 * cut).saturating_sub(1) as f64,
        }
    }

    /// The difference from an independent estimate, with Welch's degrees of freedom.
    pub fn minus(self, other: Self) -> Self {
        let error = self.error.hypot(other.error);
        let share = |part: Self| (part.error / error).powi(4) / part.df;
        let df = match self.df.min(other.df) {
            fewest if fewest == 0.0 || error == 0.0 => fewest,
            _ => 1.0 / (share(self) + share(other)),
        };
        Self { center: self.center - other.center, error, df }
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self { center: self.center * factor, error: self.error * factor.abs(), ..self }
    }

    /// Widens the error of values that were collected until their confidence interval was narrow
    /// enough, since that favours a spread that is small by luck. The factor is the smallest that
    /// restored 95% coverage in simulation.
    pub fn after_stopping(self) -> Self {
        Self { error: self.error * (1.0 + 0.8 / self.df.max(1.0).sqrt()), ..self }
    }

    fn distribution(&self) -> Option<StudentsT> {
        // Beyond 2,000 degrees of freedom t is as good as normal, and its quantile is slow to find.
        StudentsT::new(0.0, 1.0, self.df.min(2000.0)).ok().filter(|_| self.error.is_finite())
    }

    /// Half the width of the interval that misses with probability `alpha`.
    pub fn margin(&self, alpha: f64) -> Option<f64> {
        self.distribution().map(|t| t.inverse_cdf(1.0 - alpha / 2.0) * self.error)
    }

    /// The 95% confidence interval.
    pub fn interval(&self) -> Option<[f64; 2]> {
        self.margin(0.05).map(|margin| [self.center - margin, self.center + margin])
    }

    /// The two-sided p-value, which is the probability of a centre this far from zero if the true
    /// value were zero.
    pub fn p_value(&self) -> Option<f64> {
        let t = self.distribution()?;
        Some(match (self.center / self.error).abs() {
            distance if distance.is_nan() => 1.0,
            distance => 2.0 * t.sf(distance.min(1e100)),
        })
    }
}

/// How far each value moves the trimmed mean. The squares add up to the square of its error.
pub fn influences(values: &[f64]) -> Vec<f64> {
    winsorized(values, trim(values.len()))
}

/// The values' influences when `cut` are trimmed at each end. For the error, a trimmed value counts
/// as the nearest one that was kept, instead of being left out.
fn winsorized(values: &[f64], cut: usize) -> Vec<f64> {
    let mut sorted = values.to_vec();
    let kept = middle(&mut sorted, cut);
    if kept.len() < 2 {
        return vec![0.0; values.len()];
    }
    let (low, high) =
        kept.iter().fold((f64::MAX, f64::MIN), |(low, high), &v| (low.min(v), high.max(v)));
    let clamped = Vec::from_iter(values.iter().map(|value| value.max(low).min(high)));
    let (center, scale) = (mean(&clamped), (kept.len() as f64 * (kept.len() - 1) as f64).sqrt());
    clamped.iter().map(|value| (value - center) / scale).collect()
}

/// The standard deviation of the values' logarithms, or 0 where there is none.
pub fn log_deviation(values: &[f64]) -> f64 {
    let logs: Vec<f64> = values.iter().map(|value| value.ln()).collect();
    let deviation = Estimate::untrimmed(&logs).error * (logs.len() as f64).sqrt();
    if deviation.is_finite() { deviation } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn close(found: f64, expected: f64) -> bool {
        (found - expected).abs() < 1e-3
    }

    #[test]
    fn a_small_sample_gets_the_textbook_t_interval() {
        let estimate = Estimate::trimmed(&[1.0, 2.0, 3.0, 4.0, 5.0]);
        let [low, high] = estimate.interval().unwrap();
        assert!(
            close(low, 1.0368) && close(high, 4.9632) && close(estimate.p_value().unwrap(), 0.0132)
        );
    }

    #[test]
    fn an_outlier_moves_neither_centre_nor_error() {
        let with = |last| Estimate::trimmed(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, last]);
        assert!(close(with(1e9).center, 5.5) && close(with(1e9).error, with(10.0).error));
    }

    #[test]
    fn welchs_degrees_of_freedom() {
        let difference =
            Estimate::trimmed(&[10.0, 14.0, 18.0]).minus(Estimate::trimmed(&[1.0, 2.0, 3.0]));
        assert!(close(difference.center, 12.0) && close(difference.df, 2.249));
    }

    #[test]
    fn one_value_has_no_interval() {
        let one = Estimate::trimmed(&[3.0]);
        assert_eq!(
            (one.interval(), one.minus(Estimate::trimmed(&[1.0, 2.0])).interval()),
            (None, None)
        );
    }
}
