//! Sums whose result is too narrow to fill a vector of the general product.

use fearless_simd::{f32x16, prelude::*};

use crate::buffer::{LANES, stride};
use surefoot_simd::{SimdLevel, with_simd};

/// Adds to `result[i][j]` the dot product of row i of `x` with row j of `weights`.
///
/// Both have `width` floats a row, zero-padded to whole vectors and [`stride`] apart.
pub(crate) fn add_dots(
    level: SimdLevel,
    x: &[f32],
    weights: &[f32],
    width: usize,
    result: &mut [f32],
    result_stride: usize,
) {
    with_simd!(level, simd => {
        let (vectors, stride) = (width.div_ceil(LANES), stride(width) / LANES);
        let (x, _) = x.as_chunks::<LANES>();
        let mut weights = weights.as_chunks::<LANES>().0;
        let mut output = 0;
        while let Some((unit, rest)) = weights.split_at_checked(stride) {
            let mut rows = x;
            let mut at = output;
            while let Some((row, rest)) = rows.split_at_checked(stride) {
                let mut sum = f32x16::splat(simd, 0.0);
                for (x, w) in row[..vectors].iter().zip(unit) {
                    sum = f32x16::load_array_ref(simd, x).mul_add(f32x16::load_array_ref(simd, w), sum);
                }
                result[at] += sum.reduce_sum();
                (rows, at) = (rest, at + result_stride);
            }
            (weights, output) = (rest, output + 1);
        }
    });
}

/// Adds every row of `rows`, which are `stride` apart, to `sums`, whose length is a multiple of [`LANES`].
pub(crate) fn add_rows(level: SimdLevel, rows: &[f32], stride: usize, sums: &mut [f32]) {
    with_simd!(level, simd => {
        let (rows, _) = rows.as_chunks::<LANES>();
        let stride = stride / LANES;
        for (column, total) in sums.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            // Four partial sums hide the latency of addition.
            let mut partial = [f32x16::splat(simd, 0.0); 4];
            let mut at = column;
            while at + 3 * stride < rows.len() {
                for (index, sum) in partial.iter_mut().enumerate() {
                    *sum += f32x16::load_array_ref(simd, &rows[at + index * stride]);
                }
                at += 4 * stride;
            }
            while at < rows.len() {
                partial[0] += f32x16::load_array_ref(simd, &rows[at]);
                at += stride;
            }
            let sum = (partial[0] + partial[1]) + (partial[2] + partial[3]);
            (f32x16::load_array_ref(simd, total) + sum).store_array(total);
        }
    });
}
