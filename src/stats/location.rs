//! Means, medians and percentiles. The averages give NaN for no values.

pub fn mean(values: &[f64]) -> f64 {
    values.iter().map(|value| value / values.len() as f64).sum()
}

pub fn median(values: &[f64]) -> f64 {
    middle_mean(&mut values.to_vec(), values.len().saturating_sub(1) / 2)
}

/// How many values are trimmed at each end. Fewer than eight are too few to trim.
pub(super) fn trim(count: usize) -> usize {
    match count {
        0..8 => 0,
        8..20 => count / 5,
        _ => count / 4,
    }
}

/// Moves the `cut` lowest values to the front and the `cut` highest to the back, and returns the
/// rest.
pub(super) fn middle(values: &mut [f64], cut: usize) -> &[f64] {
    let end = values.len() - cut;
    if cut > 0 {
        values.select_nth_unstable_by(end, f64::total_cmp);
        values[..end].select_nth_unstable_by(cut, f64::total_cmp);
    }
    &values[cut..end]
}

fn middle_mean(values: &mut [f64], cut: usize) -> f64 {
    if values.is_empty() { f64::NAN } else { mean(middle(values, cut)) }
}

/// The mean of the middle half: the value of a trial that has several samples.
pub fn trimmed_mean(values: &[f64]) -> f64 {
    match values {
        [only] => *only,
        _ => middle_mean(&mut values.to_vec(), (values.len() + 1) / 4),
    }
}

/// The value of a set of trials: their trimmed mean, geometric when all are positive, so that it
/// agrees with the ratios and gives the same answer for a rate as for its time.
pub fn typical(values: &[f64]) -> f64 {
    let cut = trim(values.len());
    if values.len() > 1 && values.iter().all(|&value| value > 0.0) {
        middle_mean(&mut values.iter().map(|value| value.ln()).collect::<Vec<_>>(), cut).exp()
    } else {
        mean(values)
    }
}

/// The minimum, the percentiles from 1 to 99 and the maximum. It does not sort, since a sort of millions
/// of samples would take most of a report's time.
pub fn percentiles(mut values: Vec<f64>) -> Vec<f64> {
    fn place(values: &mut [f64], offset: usize, ranks: &[usize]) {
        let Some(&rank) = ranks.get(ranks.len() / 2) else { return };
        let (below, _, above) = values.select_nth_unstable_by(rank - offset, f64::total_cmp);
        place(below, offset, &ranks[..ranks.partition_point(|&other| other < rank)]);
        place(above, rank + 1, &ranks[ranks.partition_point(|&other| other <= rank)..]);
    }
    let Some(last) = values.len().checked_sub(1) else { return Vec::new() };
    let ranks: Vec<usize> = (0..=100).map(|percent| (percent * last + 50) / 100).collect();
    place(&mut values, 0, &ranks);
    ranks.into_iter().map(|rank| values[rank]).collect()
}

/// Like [`percentiles`], for values that each have a count.
pub fn counted_percentiles(mut counted: Vec<(f64, u64)>) -> Vec<f64> {
    counted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let last = counted.iter().map(|&(_, count)| count as f64).sum::<f64>() - 1.0;
    let mut found = Vec::new();
    let mut passed = 0.0;
    for (value, count) in counted {
        passed += count as f64;
        while found.len() <= 100
            && (found.len() as f64 / 100.0 * last).round() < passed
            && count > 0
        {
            found.push(value);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_answers() {
        assert_eq!(median(&[9.0, 1.0, 2.0, 4.0]), 3.0);
        assert_eq!(trimmed_mean(&[1000.0, 2.0, 1.0]), 2.0);
        assert_eq!(trimmed_mean(&[8.0, 1.0, 3.0, 900.0, 5.0, 2.0, 4.0, 6.0]), 4.5);
        assert!((typical(&[2.0, 8.0]) - 4.0).abs() < 1e-12);
        assert_eq!(typical(&[0.0, 3.0]), 1.5);
    }

    #[test]
    fn percentiles_weigh_by_count() {
        let found = counted_percentiles(vec![(7.0, 1), (1.0, 60), (2.0, 40)]);
        assert_eq!(
            (found.len(), found[0], found[59], found[60], found[100]),
            (101, 1.0, 1.0, 2.0, 7.0)
        );
        assert!(percentiles(Vec::new()).is_empty());
        for count in [1, 2, 37, 1001] {
            let values: Vec<f64> = (0..count).map(|n| f64::from(n * 7919 % 613)).collect();
            assert_eq!(
                percentiles(values.clone()),
                counted_percentiles(values.iter().map(|&value| (value, 1)).collect())
            );
        }
    }
}
