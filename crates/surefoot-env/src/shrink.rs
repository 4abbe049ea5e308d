//! Shrinking grey images by averaging over areas.

/// Shrinks images of one size to another. Each new pixel is the mean of the area that it covers.
#[derive(Clone, Debug)]
pub struct Shrinker {
    width: usize,
    rows: Taps,
    columns: Taps,
    sums: Vec<f32>,
}

/// For each new pixel along an axis, the first of the old pixels that it covers, and `count` weights from there.
#[derive(Clone, Debug)]
struct Taps {
    count: usize,
    firsts: Vec<usize>,
    weights: Vec<f32>,
}

impl Taps {
    fn new(from: usize, to: usize) -> Self {
        let count = (from.div_ceil(to) + 1).min(from);
        let firsts: Vec<usize> = (0..to).map(|new| (new * from / to).min(from - count)).collect();
        // In units of 1/`to` of an old pixel, every edge is a whole number.
        let overlap = |new: usize, old: usize| {
            ((new + 1) * from).min((old + 1) * to).saturating_sub((new * from).max(old * to))
        };
        let weights = (0..to * count)
            .map(|at| overlap(at / count, firsts[at / count] + at % count) as f32 / from as f32);
        Self { count, weights: weights.collect(), firsts }
    }

    fn each(&self) -> impl Iterator<Item = (usize, &[f32])> {
        self.firsts.iter().copied().zip(self.weights.chunks_exact(self.count))
    }
}

impl Shrinker {
    /// `from` and `to` are heights and widths, all above zero.
    pub fn new(from: (usize, usize), to: (usize, usize)) -> Self {
        Self {
            width: from.1,
            rows: Taps::new(from.0, to.0),
            columns: Taps::new(from.1, to.1),
            sums: vec![0.0; from.1],
        }
    }

    /// Writes to `small` the shrunk pixel-by-pixel maximum of two images, which hides what flickers between them.
    pub fn shrink_brighter(&mut self, [a, b]: [&[u8]; 2], small: &mut [u8]) {
        let small_rows = small.chunks_exact_mut(self.columns.firsts.len());
        for (small_row, (first, weights)) in small_rows.zip(self.rows.each()) {
            self.sums.fill(0.0);
            for (row, &weight) in (first..).zip(weights).filter(|(_, weight)| **weight > 0.0) {
                let pixels = a[row * self.width..][..self.width].iter().zip(&b[row * self.width..]);
                self.sums
                    .iter_mut()
                    .zip(pixels)
                    .for_each(|(sum, (&a, &b))| *sum += weight * f32::from(a.max(b)));
            }
            let mean = |(first, weights): (usize, &[f32])| match (weights, &self.sums[first..]) {
                // Spelled out for a ratio of up to two, as Atari's is.
                (&[u, v, w], &[x, y, z, ..]) => u * x + v * y + w * z,
                (_, sums) => weights.iter().zip(sums).map(|(weight, sum)| weight * sum).sum(),
            };
            // Adding 2²³ leaves the rounded value in the lowest bits.
            let rounded = self.columns.each().map(|taps| (mean(taps) + 8_388_608.0).to_bits() as u8);
            small_row.iter_mut().zip(rounded).for_each(|(pixel, value)| *pixel = value);
        }
    }
}
