//! The scale in which the critic works, from the running mean and size of the targets.

use serde::{Deserialize, Serialize};

/// About how many recent targets are remembered. Targets grow as the policy improves, so old ones must fade.
const MEMORY: f64 = 32768.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunningTargets {
    count: f64,
    pub mean: f64,
    mean_square: f64,
}

impl RunningTargets {
    pub fn add(&mut self, targets: &[f32]) {
        let rows = targets.len() as f64;
        let (sum, squares) =
            targets.iter().map(|&target| f64::from(target)).fold((0.0, 0.0), |(a, b), x| (a + x, b + x * x));
        // Overflowed targets teach nothing, and must not spoil the statistics for good.
        if rows > 0.0 && squares.is_finite() {
            self.count = self.count.min(MEMORY) + rows;
            self.mean += (sum - rows * self.mean) / self.count;
            self.mean_square += (squares - rows * self.mean_square) / self.count;
        }
    }

    /// The scale on which the targets are standard, once one has been other than zero.
    pub fn scale(&self) -> Option<ValueScale> {
        // Targets that hardly differ must not have their differences magnified without limit.
        let (origin, variance) =
            (self.mean, (self.mean_square - self.mean * self.mean).max(0.01 * self.mean_square));
        (self.mean_square > 0.0)
            .then(|| ValueScale { origin: origin as f32, unit: (variance.sqrt() as f32).max(1e-20) })
    }
}

/// value = `origin` + `unit`·output
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ValueScale {
    pub origin: f32,
    pub unit: f32,
}

impl ValueScale {
    pub fn value(self, output: f32) -> f32 {
        self.origin + self.unit * output
    }
}

impl Default for ValueScale {
    fn default() -> Self {
        Self { origin: 0.0, unit: 1.0 }
    }
}
