//! Orthogonal initialisation (Saxe et al. 2014).

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use crate::kernel::vector;

/// A random row-major matrix whose rows, or columns if those are fewer, are orthogonal with length `gain`.
pub(crate) fn orthogonal(rows: usize, columns: usize, gain: f32, rng: &mut impl Rng) -> Vec<f32> {
    let length = rows.max(columns);
    let mut basis: Vec<f32> = (0..rows * columns).map(|_| rng.sample(StandardNormal)).collect();
    for start in (0..basis.len()).step_by(length) {
        let (earlier, rest) = basis.split_at_mut(start);
        let current = &mut rest[..length];
        // A second round of Gram-Schmidt removes what rounding left of the first.
        for _ in 0..2 {
            for unit in earlier.chunks_exact(length) {
                vector::add_scaled(current, -vector::dot(current, unit) as f32, unit);
            }
            vector::scale(current, vector::dot(current, current).sqrt().recip() as f32);
        }
    }
    let strides = if rows <= columns { (length, 1) } else { (1, length) };
    (0..rows * columns).map(|at| gain * basis[at / columns * strides.0 + at % columns * strides.1]).collect()
}
