//! The mean, variance and range of each column of a batch.

use serde::{Deserialize, Serialize};
use surefoot_nn::{Team, wide};

/// Columns that are summed together, and the bands of them that are worth a thread.
const BAND: usize = 64;
const SHARED_BANDS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Moments {
    pub count: f64,
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub scatter: f64,
    pub low: f32,
    pub high: f32,
}

#[derive(Clone)]
struct Band {
    sums: [f64; BAND],
    squares: [f64; BAND],
    lows: [f32; BAND],
    highs: [f32; BAND],
}

impl Moments {
    pub const EMPTY: Self =
        Self { count: 0.0, mean: 0.0, scatter: 0.0, low: f32::INFINITY, high: f32::NEG_INFINITY };

    /// Of values that are known only by their mean and deviation.
    pub fn assumed(count: f64, mean: f64, deviation: f64) -> Self {
        let (low, high) = ((mean - 2.0 * deviation) as f32, (mean + 2.0 * deviation) as f32);
        Self { count, mean, scatter: count * deviation * deviation, low, high }
    }

    /// Of each column from `first` on, in at least one row of `width` values.
    pub fn of_columns(team: &mut Team, values: &[f32], width: usize, first: usize) -> Vec<Self> {
        // Distances from the first row stay small even where the values are huge.
        let origins = &values[first..width];
        let (lows, highs) = ([Self::EMPTY.low; BAND], [Self::EMPTY.high; BAND]);
        let empty = Band { sums: [0.0; BAND], squares: [0.0; BAND], lows, highs };
        let mut bands = vec![empty; origins.len().div_ceil(BAND)];
        team.split(&mut bands, SHARED_BANDS, |start, bands| {
            wide::run(
                origins.len(),
                #[inline(always)]
                || {
                    for row in values.chunks_exact(width) {
                        let columns = row[first + start * BAND..].chunks(BAND);
                        for ((values, origins), band) in
                            columns.zip(origins[start * BAND..].chunks(BAND)).zip(&mut *bands)
                        {
                            for (at, (&value, &origin)) in (0..BAND).zip(values.iter().zip(origins)) {
                                let distance = f64::from(value) - f64::from(origin);
                                band.sums[at] += distance;
                                band.squares[at] += distance * distance;
                                band.lows[at] = if value < band.lows[at] { value } else { band.lows[at] };
                                band.highs[at] = if value > band.highs[at] { value } else { band.highs[at] };
                            }
                        }
                    }
                },
            )
        });
        let count = (values.len() / width) as f64;
        let column = |(index, &origin): (usize, &f32)| {
            let (band, at) = (&bands[index / BAND], index % BAND);
            let sum = band.sums[at];
            let scatter = (band.squares[at] - sum * sum / count).max(0.0);
            Self {
                count,
                mean: f64::from(origin) + sum / count,
                scatter,
                low: band.lows[at],
                high: band.highs[at],
            }
        };
        origins.iter().enumerate().map(column).collect()
    }

    /// Of a few values, if there are any.
    pub fn of(values: &[f32]) -> Option<Self> {
        (!values.is_empty()).then(|| Self::of_columns(&mut Team::default(), values, 1, 0)[0])
    }

    /// Takes in `other`, as Chan, Golub and LeVeque (1979) do.
    pub fn merge(&mut self, other: Self) {
        let (total, gap) = (self.count + other.count, other.mean - self.mean);
        self.scatter += other.scatter + gap * gap * self.count * other.count / total;
        self.mean += gap * (other.count / total);
        self.count = total;
        self.widen(other);
    }

    /// Takes in only the range of `other`.
    pub fn widen(&mut self, other: Self) {
        (self.low, self.high) = (self.low.min(other.low), self.high.max(other.high));
    }

    pub fn deviation(self) -> f64 {
        (self.scatter / self.count).sqrt()
    }

    pub fn range(self) -> f64 {
        f64::from(self.high) - f64::from(self.low)
    }

    /// The largest distance of a value from `centre`.
    pub fn farthest_from(self, centre: f64) -> f64 {
        (f64::from(self.high) - centre).max(centre - f64::from(self.low))
    }

    /// Whether the values differ by no more than rounding error, which must not be magnified.
    pub fn is_constant(self) -> bool {
        self.range() <= 1e-12
    }
}
