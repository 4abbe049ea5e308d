//! Comparing a few seeds honestly (Agarwal et al. 2021). Intervals are 95% percentile bootstrap intervals.

use serde::Serialize;
use surefoot_env::Rng;
use surefoot_env::random::{self, RngExt};

/// With fewer seeds than this, a bootstrap interval is far too narrow to be believed.
pub const MIN_SEEDS: usize = 5;
const RESAMPLES: usize = 4000;

/// A statistic of the seeds' scores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// Its value.
    pub value: f64,
    /// Its 95% interval, if there are [`MIN_SEEDS`] seeds.
    pub interval: Option<[f64; 2]>,
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The 2.5th and the 97.5th percentile.
pub(crate) fn middle_95(values: &mut [f64]) -> [f64; 2] {
    let last = (values.len() - 1) as f64;
    [0.025, 0.975]
        .map(|share| *values.select_nth_unstable_by((share * last).round() as usize, f64::total_cmp).1)
}

/// A resample of `sorted` values, itself sorted.
fn resample(sorted: &[f64], rng: &mut Rng) -> Vec<f64> {
    let mut counts = vec![0; sorted.len()];
    (0..sorted.len()).for_each(|_| counts[rng.random_range(0..sorted.len())] += 1);
    sorted.iter().zip(counts).flat_map(|(&value, count)| std::iter::repeat_n(value, count)).collect()
}

fn estimate<const N: usize>(samples: [&[f64]; N], statistic: impl Fn(&[Vec<f64>; N]) -> f64) -> Estimate {
    let mut sorted = samples.map(<[f64]>::to_vec);
    sorted.iter_mut().for_each(|sample| sample.sort_by(f64::total_cmp));
    let mut rng = random::stream(0);
    let interval = samples.iter().all(|sample| sample.len() >= MIN_SEEDS).then(|| {
        let draw = |_| statistic(&sorted.each_ref().map(|sample| resample(sample, &mut rng)));
        middle_95(&mut (0..RESAMPLES).map(draw).collect::<Vec<_>>())
    });
    Estimate { value: statistic(&sorted), interval }
}

/// The mean of the middle half of `scores`, which must not be empty.
pub fn interquartile_mean(scores: &[f64]) -> Estimate {
    estimate([scores], |[sorted]| mean(&sorted[sorted.len() / 4..sorted.len() - sorted.len() / 4]))
}

/// The chance that a seed of `a` scores above a seed of `b`. A tie counts half.
pub fn probability_of_improvement(a: &[f64], b: &[f64]) -> Estimate {
    estimate([a, b], |[a, b]| {
        let halves = |score: &f64| {
            b.partition_point(|other| other < score) + b.partition_point(|other| other <= score)
        };
        a.iter().map(halves).sum::<usize>() as f64 / (2 * a.len() * b.len()) as f64
    })
}
