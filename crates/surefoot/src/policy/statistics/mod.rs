//! The running statistics of observations, and the normaliser that they call for.

mod cluster;
mod feature;
mod moments;
mod pixels;

use feature::{Column, Feature, Scaling};
use serde::{Deserialize, Serialize};
use surefoot_env::random::{self, RngExt};
use surefoot_nn::{RowsRef, Team};

use super::Encoder;
use super::normalizer::{Normalizer, Tails};
pub(crate) use moments::Moments;

/// The rows of a batch of images that their moments take in.
const IMAGE_ROWS: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Statistics {
    batches: u64,
    /// The observations behind the means and deviations.
    count: f64,
    /// One for each of [`Encoder::quantities`].
    features: Vec<Feature>,
    /// One for each of [`Encoder::pixels`], or none if the images keep the scaling of a loaded policy.
    pixels: Vec<Moments>,
}

impl Statistics {
    /// Statistics that go on from the `encoder`'s normaliser, if it has one.
    pub fn new(encoder: &Encoder) -> Self {
        let Some(Normalizer { count, mean, scale, tails }) = &encoder.normalizer else {
            return Self::from_moments(encoder, 0.0, |_| Moments::EMPTY);
        };
        let feature = |(_, index): (usize, usize)| {
            let (slope, shift) =
                tails.as_ref().map_or((1.0, 0.0), |tails| (tails.slope[index], tails.shift[index]));
            Feature::from_scaling(*count, Scaling { mean: mean[index], scale: scale[index], slope, shift })
        };
        Self {
            batches: 0,
            count: *count,
            features: encoder.quantities().map(feature).collect(),
            pixels: Vec::new(),
        }
    }

    /// The statistics of `count` observations, given the moments of each of their elements.
    pub fn from_moments(encoder: &Encoder, count: f64, moments: impl Fn(usize) -> Moments) -> Self {
        let features = encoder.quantities().map(|(_, index)| Feature::new(moments(index))).collect();
        Self { batches: 0, count, features, pixels: encoder.pixels().map(moments).collect() }
    }

    pub fn fits(&self, encoder: &Encoder) -> bool {
        self.features.len() == encoder.quantities().count()
            && self.features.iter().all(Feature::is_sound)
            && [0, encoder.pixels().count()].contains(&self.pixels.len())
    }

    /// Takes in rows of `stored` observations. Once the run `has_settled`, only what is new to it moves the normaliser.
    ///
    /// It returns whether a feature has changed so much that the task is a new one.
    pub fn observe(
        &mut self,
        team: &mut Team,
        encoder: &Encoder,
        stored: RowsRef,
        has_settled: bool,
    ) -> bool {
        let (stride, rows) = (stored.width.floats, stored.count());
        if rows == 0 {
            return false;
        }
        let mut is_new = false;
        self.batches += 1;
        self.count += if has_settled { 0.0 } else { rows as f64 };
        if let Some((first, _)) = encoder.quantities().next() {
            let mut rng = random::stream(self.batches);
            let draws = &std::array::from_fn(|_| (rng.random(), rng.random_range(0..rows)));
            let moments = Moments::of_columns(team, stored.floats, stride, first);
            for (feature, (place, _)) in self.features.iter_mut().zip(encoder.quantities()) {
                let column = Column {
                    values: &stored.floats[place..],
                    stride,
                    moments: moments[place - first],
                    draws,
                };
                is_new |= feature.observe(column, has_settled);
            }
        }
        if !self.pixels.is_empty() {
            // With an odd gap, the rows are not the same step of each environment.
            let some = stored.gather((0..rows).step_by(rows.div_ceil(IMAGE_ROWS) | 1));
            let moments = Moments::of_columns(team, &encoder.raw(some.view()), encoder.raw_width(), 0);
            for (pixel, index) in self.pixels.iter_mut().zip(encoder.pixels()) {
                if has_settled { pixel.widen(moments[index]) } else { pixel.merge(moments[index]) }
            }
        }
        is_new
    }

    /// The normaliser for the observations so far.
    pub fn fit(&mut self, encoder: &Encoder) -> Normalizer {
        let width = encoder.raw_width();
        let mut normalizer = encoder.normalizer.clone().unwrap_or_else(|| Normalizer::zeroing(width));
        let mut tails = None;
        for (feature, (_, index)) in self.features.iter_mut().zip(encoder.quantities()) {
            let Scaling { mean, scale, slope, shift } = feature.fit();
            (normalizer.mean[index], normalizer.scale[index]) = (mean, scale);
            if slope < 1.0 || shift != 0.0 {
                let tails = tails.get_or_insert_with(|| Tails::straight(width));
                (tails.slope[index], tails.shift[index]) = (slope, shift);
            }
        }
        pixels::fit(encoder, &self.pixels, &mut normalizer);
        Normalizer { count: self.count, tails, ..normalizer }
    }
}

#[cfg(test)]
mod tests;
