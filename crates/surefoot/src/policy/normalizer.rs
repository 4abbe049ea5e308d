//! Standardising observations.

use serde::{Deserialize, Serialize};
use surefoot_nn::{Team, wide};

/// An outlier many deviations away would saturate the whole network.
pub(crate) const CLIP: f32 = 10.0;

/// Features that are summed together, and the bands of them that are worth a thread.
const BAND: usize = 64;
const SHARED_BANDS: usize = 2;

/// The running mean and variance of each element of the observations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Moments {
    count: f64,
    mean: Vec<f64>,
    /// The sum of squared distances from the mean.
    scatter: Vec<f64>,
}

impl Moments {
    pub fn new(width: usize) -> Self {
        Self { count: 0.0, mean: vec![0.0; width], scatter: vec![0.0; width] }
    }

    pub fn has_width(&self, width: usize) -> bool {
        self.mean.len() == width && self.scatter.len() == width
    }

    /// Takes in rows of observations, merging as Chan, Golub and LeVeque (1979) do.
    pub fn add(&mut self, team: &mut Team, observations: &[f32]) {
        let width = self.mean.len();
        let Some(origin) = observations.get(..width) else { return };
        // Distances from the first row stay small even where the values are huge.
        let mut bands = vec![[[0.0_f64; BAND]; 2]; width.div_ceil(BAND)];
        team.split(&mut bands, SHARED_BANDS, |first, bands| {
            wide::run(
                width,
                #[inline(always)]
                || {
                    for row in observations.chunks_exact(width) {
                        let columns =
                            row[first * BAND..].chunks(BAND).zip(origin[first * BAND..].chunks(BAND));
                        for ((values, origins), [sums, squares]) in columns.zip(&mut *bands) {
                            for ((&value, &origin), (sum, squares)) in
                                values.iter().zip(origins).zip(sums.iter_mut().zip(squares))
                            {
                                let distance = f64::from(value) - f64::from(origin);
                                (*sum, *squares) = (*sum + distance, *squares + distance * distance);
                            }
                        }
                    }
                },
            )
        });
        let rows = (observations.len() / width) as f64;
        let total = self.count + rows;
        for index in 0..width {
            let [sum, squares] = bands[index / BAND].each_ref().map(|band| band[index % BAND]);
            let gap = f64::from(origin[index]) + sum / rows - self.mean[index];
            self.scatter[index] +=
                (squares - sum * sum / rows).max(0.0) + gap * gap * self.count * rows / total;
            self.mean[index] += gap * (rows / total);
        }
        self.count = total;
    }

    pub fn deviation(&self, index: usize) -> f32 {
        (self.scatter[index] / self.count).sqrt() as f32
    }

    pub fn normalizer(&self) -> Normalizer {
        let scale = |(mean, scatter): (&f64, &f64)| {
            let deviation = (scatter / self.count).sqrt();
            // A constant feature has only rounding error to magnify.
            if deviation > 1e-12 + 1e-9 * mean.abs() { deviation.recip() as f32 } else { 1.0 }
        };
        Normalizer {
            count: self.count,
            mean: self.mean.iter().map(|&mean| mean as f32).collect(),
            scale: self.mean.iter().zip(&self.scatter).map(scale).collect(),
        }
    }
}

/// The moments at one instant, frozen into a policy: x ↦ clip((x − mean)·scale).
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Normalizer {
    /// The observations behind it, which tells fine-tuning how much to trust it.
    pub count: f64,
    pub mean: Vec<f32>,
    pub scale: Vec<f32>,
}

impl Normalizer {
    /// One that makes every quantity look like zero.
    pub fn blind(width: usize) -> Self {
        Self { count: 0.0, mean: vec![0.0; width], scale: vec![0.0; width] }
    }

    #[inline(always)]
    pub fn apply(value: f32, mean: f32, scale: f32) -> f32 {
        ((value - mean) * scale).clamp(-CLIP, CLIP)
    }

    /// Moments that would give this normaliser.
    pub fn moments(&self) -> Moments {
        Moments {
            count: self.count,
            mean: self.mean.iter().map(|&mean| mean.into()).collect(),
            scatter: self
                .scale
                .iter()
                .map(|&scale| self.count / f64::from(scale.max(f32::MIN_POSITIVE)).powi(2))
                .collect(),
        }
    }
}
