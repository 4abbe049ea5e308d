//! What is known about one quantity of the observations, and the scaling that lets a network see all of it.

use serde::{Deserialize, Serialize};

use super::cluster::main_cluster;
use super::moments::Moments;
use crate::policy::normalizer::{CLIP, TAIL_START, Tails};

/// The values in each of a feature's two samples.
pub(super) const SAMPLE_SIZE: usize = 64;
/// Until it has this many values, a feature's statistics go on moving even in a run that has settled.
const MATURE_COUNT: f64 = 8192.0;
/// A feature has changed when its range has grown this many times, and a share of its values lies this many deviations out.
const CHANGE: f64 = 4.0;
const FAR_SHARE: f64 = 0.125;
/// Outliers are left out of the statistics once they make the deviation this many times too large.
const INFLATION: f64 = 3.0;

/// Rare readings lie within this of their centre, and the usual value twice as far out, so that it is no further from them than they are from each other.
const RARE_RADIUS: f64 = 3.0;

/// One feature's values in a batch.
#[derive(Clone, Copy)]
pub(super) struct Column<'a> {
    /// From the first value on, with `stride` between each and the next.
    pub values: &'a [f32],
    pub stride: usize,
    pub moments: Moments,
    /// For each place of a sample, a random number from 0 to 1 and a random row.
    pub draws: &'a [(f32, usize); SAMPLE_SIZE],
}

impl Column<'_> {
    fn every(self, nth: usize) -> impl Iterator<Item = f32> {
        self.values.iter().step_by(nth * self.stride).copied()
    }
}

/// One element's part of a [`Normalizer`](crate::policy::Normalizer).
#[derive(Clone, Copy)]
pub(super) struct Scaling {
    pub mean: f32,
    pub scale: f32,
    pub slope: f32,
    pub shift: f32,
}

/// The values that are left without sentinels and outliers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Readings {
    mean: f64,
    deviation: f64,
    /// What the feature usually is instead, if readings are rare.
    usual: Option<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Feature {
    pub moments: Moments,
    /// The range when the mean and the deviation last moved.
    range: f64,
    /// The deviation in the last scaling.
    deviation: f64,
    /// A uniform sample of the values, and one of the distinct values in the order of their [`rank`].
    sample: Vec<f32>,
    distinct: Vec<f32>,
    readings: Option<Readings>,
}

/// A random order of all numbers. The first values in it are a uniform sample of the distinct ones (Cohen and Kaplan 2007).
fn rank(value: f32) -> u32 {
    let bits = value.to_bits().wrapping_mul(0x9e37_79b1);
    (bits ^ bits >> 15).wrapping_mul(0x85eb_ca6b) ^ bits >> 19
}

impl Feature {
    pub fn new(moments: Moments) -> Self {
        let (range, deviation) =
            (moments.range().max(0.0), (moments.scatter / moments.count.max(1.0)).sqrt());
        Self { moments, range, deviation, sample: Vec::new(), distinct: Vec::new(), readings: None }
    }

    /// A feature that would have this `scaling` after `count` values.
    pub fn from_scaling(count: f64, Scaling { mean, scale, slope, shift }: Scaling) -> Self {
        // Only a constant has the scale 1 exactly.
        let deviation = if scale == 1.0 { 0.0 } else { f64::from(scale.max(f32::MIN_POSITIVE)).recip() };
        let mut moments = Moments::assumed(count, mean.into(), deviation);
        let at = |input: f32| {
            let standard = f64::from(TAIL_START + (input.abs() - TAIL_START) / slope).copysign(input.into());
            (f64::from(mean) + standard * deviation).clamp(f32::MIN.into(), f32::MAX.into()) as f32
        };
        if slope < 1.0 {
            (moments.low, moments.high) = (at(-CLIP), at(CLIP));
        }
        let readings =
            (shift != 0.0).then(|| Readings { mean: mean.into(), deviation, usual: Some(at(-shift)) });
        Self { readings, ..Self::new(moments) }
    }

    pub fn is_sound(&self) -> bool {
        [0, SAMPLE_SIZE].contains(&self.sample.len()) && self.distinct.len() <= SAMPLE_SIZE
    }

    /// Takes in a batch. Once the run `has_settled`, only a change of the feature moves its mean and deviation.
    ///
    /// It returns whether the feature is no longer the one that the policy has learned with.
    pub fn observe(&mut self, column: Column, has_settled: bool) -> bool {
        let far_share = self.far_share(column);
        let is_new = far_share > FAR_SHARE && self.moments.count >= MATURE_COUNT;
        if far_share > if self.moments.is_constant() { 0.0 } else { FAR_SHARE } {
            // The past keeps the weight of one batch, as the feature may return to it.
            let count = self.moments.count.min(column.moments.count);
            self.moments =
                Moments { count, scatter: self.moments.scatter * count / self.moments.count, ..self.moments };
            (self.distinct, self.readings) = (Vec::new(), None);
        }
        if has_settled && self.moments.count >= MATURE_COUNT {
            self.moments.widen(column.moments);
        } else {
            self.moments.merge(column.moments);
            self.range = self.moments.range();
            self.update_samples(column);
        }
        is_new
    }

    /// The share of a batch that lies far out, if the range has grown greatly, and otherwise 0.
    fn far_share(&self, column: Column) -> f64 {
        let mut widened = self.moments;
        widened.widen(column.moments);
        if self.moments.count == 0.0 || widened.is_constant() || widened.range() <= CHANGE * self.range {
            return 0.0;
        }
        let (mean, limit) = (self.moments.mean, CHANGE * self.moments.deviation());
        let far = column.every(1).filter(|&value| (f64::from(value) - mean).abs() > limit).count();
        far as f64 / column.moments.count
    }

    fn update_samples(&mut self, column: Column) {
        let share =
            if self.sample.is_empty() { 1.0 } else { (column.moments.count / self.moments.count) as f32 };
        self.sample.resize(SAMPLE_SIZE, 0.0);
        for (value, &(chance, row)) in self.sample.iter_mut().zip(column.draws) {
            if chance < share {
                *value = column.values[row * column.stride];
            }
        }
        // Values are rare only while the sample has room, so only then is each one looked at.
        let nth = if self.distinct.len() < SAMPLE_SIZE { 1 } else { 16 };
        let Moments { low, high, .. } = self.moments;
        for value in column.every(nth).filter(|&value| value != low && value != high) {
            let key = rank(value);
            if self.distinct.get(SAMPLE_SIZE - 1).is_none_or(|&last| key < rank(last))
                && let Err(place) = self.distinct.binary_search_by_key(&key, |&known| rank(known))
            {
                self.distinct.truncate(SAMPLE_SIZE - 1);
                self.distinct.insert(place, value);
            }
        }
    }

    /// The main cluster of `values` and the feature's extremes.
    fn cluster_of(&self, values: &[f32]) -> Option<Moments> {
        let mut sorted = [values, &[self.moments.low, self.moments.high]].concat();
        sorted.sort_unstable_by(f32::total_cmp);
        sorted.dedup();
        main_cluster(&sorted).and_then(Moments::of).filter(|cluster| !cluster.is_constant())
    }

    /// The readings, if the moments of all values would hide them.
    fn find_readings(&self) -> Option<Readings> {
        let deviation = self.moments.deviation();
        // Values that gather ever closer, as they do under a good policy, can look like a cluster by chance.
        let is_steady = self.moments.count >= MATURE_COUNT
            && self.distinct.len() == SAMPLE_SIZE
            && deviation < 2.0 * self.deviation;
        if self.sample.is_empty() || is_steady && self.readings.is_none() {
            return self.readings;
        }
        self.rare_readings().or_else(|| self.clustered_readings())
    }

    /// The other values, if the feature nearly always has one, and they all lie far to one side of it.
    fn rare_readings(&self) -> Option<Readings> {
        let Moments { low, high, .. } = self.moments;
        let is_usual = |value: &f32| 8 * self.sample.iter().filter(|own| *own != value).count() < SAMPLE_SIZE;
        let usual = [low, high].into_iter().find(is_usual)?;
        let mut others = [&self.distinct[..], &[low, high]].concat();
        others.retain(|&value| value != usual);
        let others = Moments::of(&others).filter(|others| !others.is_constant())?;
        let mean = f64::from(others.low).midpoint(others.high.into());
        let is_far =
            others.farthest_from(self.moments.mean) > f64::from(TAIL_START) * self.moments.deviation();
        is_far.then_some(Readings { mean, deviation: others.range() / 2.0 / RARE_RADIUS, usual: Some(usual) })
    }

    /// The main cluster, if sentinels or outliers make the deviation much larger than its own.
    fn clustered_readings(&self) -> Option<Readings> {
        let deviation = self.moments.deviation();
        let within = |cluster: &Moments| {
            self.sample.iter().filter(|value| (cluster.low..=cluster.high).contains(value)).count()
        };
        let common = self.cluster_of(&self.sample).filter(|cluster| 2 * within(cluster) >= SAMPLE_SIZE);
        let Some(cluster) = common.or_else(|| self.cluster_of(&self.distinct)) else {
            // A sample with an outlier in it can close the gap for a while.
            let is_inflated =
                Moments::of(&self.sample).is_some_and(|sample| INFLATION * sample.deviation() < deviation);
            return self.readings.filter(|_| is_inflated);
        };
        let readings = Readings { mean: cluster.mean, deviation: cluster.deviation(), usual: None };
        (INFLATION * readings.deviation < deviation).then_some(readings)
    }

    /// Standardises the readings, and bends the tails so that the farthest value yet seen just reaches the clip.
    pub fn fit(&mut self) -> Scaling {
        self.readings = self.find_readings();
        let all = Readings { mean: self.moments.mean, deviation: self.moments.deviation(), usual: None };
        let Readings { mean, deviation, usual } = self.readings.unwrap_or(all);
        self.deviation = deviation;
        let scale = if self.moments.is_constant() || deviation == 0.0 { 1.0 } else { deviation.recip() };
        let beyond = self.moments.farthest_from(mean) * scale - f64::from(TAIL_START);
        let room = if usual.is_some() { 2.0 * RARE_RADIUS } else { CLIP.into() } - f64::from(TAIL_START);
        let (mean, scale) = (mean as f32, scale as f32);
        let slope = ((room / beyond.max(room)) as f32).max(f32::MIN_POSITIVE);
        let shift = usual.map_or(0.0, |usual| -Tails::apply((usual - mean) * scale, slope, 0.0));
        Scaling { mean, scale, slope, shift }
    }
}
